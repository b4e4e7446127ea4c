"""Admission control: a call's key and the limit on its kind of calls are checked before its message is read."""

import asyncio
import time

from vicinal.errors import Overloaded, VicinalError
from vicinal_server.access.keyring import Keyring
from vicinal_server.monitoring.calls import CallMonitor, CallRecord
from vicinal_server.service.methods import Admission

MAX_STREAMS = 1000
# It is enough for every queued job to have a caller waiting on it, with some to spare.
MAX_REGISTRY_CALLS = 256

# Refusals beyond this rate and burst are delayed.
_REFUSALS_PER_SECOND = 50
_REFUSAL_BURST = 20
_MAX_DELAY_SECONDS = 1.0
# A delayed call's request stays in memory, so past these limits it is refused at once.
_MAX_DELAYED_CALLS = 2000
_MAX_DELAYED_BYTES = 64 * 2**20


class _ConcurrencyLimit:
    """The slots for one kind of call. Each kind has its own, so that long calls cannot shut predictions out."""

    def __init__(self, slots: int, kind: str) -> None:
        self.free = slots
        self.message = f"The server has {slots:,} {kind} under way, which is its limit. Try again."


class AdmissionControl:
    """The limits of one serving process, which all its transports share. Only the event loop's thread uses it."""

    def __init__(self, keyring: Keyring, monitor: CallMonitor, max_calls: int) -> None:
        self._keyring = keyring
        self._monitor = monitor
        registry_limit = _ConcurrencyLimit(MAX_REGISTRY_CALLS, "calls to the registry")
        self._limits = {
            Admission.PREDICTION: _ConcurrencyLimit(max_calls, "predictions"),
            Admission.STREAM: _ConcurrencyLimit(MAX_STREAMS, "streams"),
            Admission.REGISTRY: registry_limit,
            Admission.BATCH: registry_limit,
        }
        self._next_refusal_time = 0.0
        self._delayed_calls = 0
        self._delayed_bytes = 0

    def admit(self, call: CallRecord, authorization: str, permission: str, admission: Admission) -> None:
        """Set a call's caller from its `authorization` header, and give it a slot; or raise why it is refused.

        The call keeps its slot until the current task ends. Its end is then reported, as a refusal is at once.
        """
        limit = self._limits[admission]
        try:
            call.caller = self._keyring.authenticate(authorization)
            call.caller.require(permission, call.method)
            if limit.free <= 0:
                raise Overloaded(limit.message)
        except VicinalError as error:
            call.failure = error
            self._monitor.end(call)
            raise

        def end(_: object) -> None:
            limit.free += 1
            self._monitor.end(call)

        limit.free -= 1
        task = asyncio.current_task()
        assert task is not None
        task.add_done_callback(end)

    async def delay_refusal(self, admission: Admission, request_bytes: int, seconds_left: float | None) -> None:
        """Wait before refusing an admitted call, if there is a flood of such. `seconds_left` is until its deadline.

        Callers that retry at once would otherwise keep the event loop busy refusing, and every other call waiting.
        """
        delay = self._next_delay()
        if seconds_left is not None:
            # The caller must learn the cause in time to try elsewhere.
            delay = min(delay, seconds_left / 2)
        is_full = self._delayed_calls >= _MAX_DELAYED_CALLS or self._delayed_bytes + request_bytes > _MAX_DELAYED_BYTES
        if delay <= 0 or is_full:
            return
        # Meanwhile its slot is free for another call.
        limit = self._limits[admission]
        limit.free += 1
        self._delayed_calls += 1
        self._delayed_bytes += request_bytes
        try:
            await asyncio.sleep(delay)
        finally:
            limit.free -= 1
            self._delayed_calls -= 1
            self._delayed_bytes -= request_bytes

    def _next_delay(self) -> float:
        """Schedule a refusal by a leaky bucket, and return the seconds until it is due. They may be negative."""
        now = time.monotonic()
        earliest = now - _REFUSAL_BURST / _REFUSALS_PER_SECOND
        due = max(self._next_refusal_time, earliest) + 1 / _REFUSALS_PER_SECOND
        self._next_refusal_time = min(due, now + _MAX_DELAY_SECONDS)
        return self._next_refusal_time - now
