"""The one way in. It checks a call's key and whether there is room for it, before its message is read."""

import asyncio
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn

import grpc
from google.rpc import error_details_pb2, status_pb2

from vicinal.errors import Cancelled, Overloaded, Unavailable, VicinalError
from vicinal_models.compute.pacing import Stopped
from vicinal_server.access.keyring import Keyring
from vicinal_server.core.failures import for_caller
from vicinal_server.monitoring.calls import Call, Watcher
from vicinal_server.rpc.cores import traffic
from vicinal_server.service.service import QUESTIONS

MAX_STREAMS = 1000
# Enough for every queued job to have a caller waiting on it, with some to spare.
MAX_OTHER_CALLS = 256

# Refusals past this rate are delayed, by at most `_LONGEST_DELAY`, while few enough are held to take little memory.
_REFUSALS_PER_SECOND, _REFUSALS_AT_ONCE, _LONGEST_DELAY = 50, 20, 1.0
_MOST_HELD, _MOST_HELD_BYTES = 2000, 64 * 2**20

CALL: ContextVar[Call] = ContextVar("call")

_HEALTH = {
    *(f"/grpc.health.v1.Health/{method}" for method in ("Check", "List", "Watch")),
    *("/inference.GRPCInferenceService/ServerLive", "/inference.GRPCInferenceService/ServerReady"),
}


class _Lane:
    """Each kind of call has its own room, so that long ones cannot shut predictions out."""

    def __init__(self, room: int, what: str) -> None:
        self.free, self.refusal = room, f"The server has {room:,} {what} under way, which is its limit. Try again."


class Gate(grpc.aio.ServerInterceptor):
    def __init__(self, keyring: Keyring, max_calls: int, watcher: Watcher) -> None:
        self._caller, self._watcher = keyring.caller, watcher
        self._lanes = dict.fromkeys(QUESTIONS, _Lane(max_calls, "predictions"))
        self._lanes["PredictStream"] = _Lane(MAX_STREAMS, "streams")
        self._others = _Lane(MAX_OTHER_CALLS, "calls to the registry")
        self._next_refusal = 0.0
        self._held = self._held_bytes = 0

    async def intercept_service(self, continuation: Callable[..., Any], handler_call_details: Any) -> Any:
        traffic.last_arrival = time.perf_counter()
        path, handler = handler_call_details.method, await continuation(handler_call_details)
        if handler is None or path in _HEALTH:
            return handler
        method, headers = path.rpartition("/")[2], dict(handler_call_details.invocation_metadata)
        call, lane = self._watcher.began(method, path.removeprefix("/"), headers), self._lanes.get(method, self._others)
        CALL.set(call)
        try:
            call.caller = self._caller(headers.get("authorization", ""))
            call.caller.check_method(method)
            if lane.free <= 0:
                raise Overloaded(lane.refusal)
        except VicinalError as error:
            return self._refusing(call, error)

        def leave(_: object) -> None:
            lane.free += 1
            self._watcher.ended(call)

        lane.free -= 1
        # The handler runs in this task, which ends however the call does.
        asyncio.current_task().add_done_callback(leave)  # type: ignore[union-attr]
        return handler

    async def turn_away(self, context: Any, error: Overloaded, size: int) -> NoReturn:
        """Refuse a question whose message of `size` bytes has been read, after a delay if there is a flood of them.

        Callers that retry at once would otherwise keep the event loop busy refusing, and every other call waiting.
        """
        now = time.monotonic()
        earliest = now - _REFUSALS_AT_ONCE / _REFUSALS_PER_SECOND
        self._next_refusal = min(max(self._next_refusal, earliest) + 1 / _REFUSALS_PER_SECOND, now + _LONGEST_DELAY)
        delay = self._next_refusal - now
        if (remaining := context.time_remaining()) is not None:
            # In time for the caller to learn the cause, and to try elsewhere.
            delay = min(delay, remaining / 2)
        if delay > 0 and self._held < _MOST_HELD and self._held_bytes + size <= _MOST_HELD_BYTES:
            call = CALL.get()
            call.failure, lane = error, self._lanes[call.method]
            # Meanwhile its room is free for another call.
            lane.free += 1
            self._held, self._held_bytes = self._held + 1, self._held_bytes + size
            try:
                await asyncio.sleep(delay)
            finally:
                lane.free -= 1
                self._held, self._held_bytes = self._held - 1, self._held_bytes - size
        await abort(context, error)

    def _refusing(self, call: Call, error: VicinalError) -> Any:
        async def refuse(_: Any, context: Any) -> None:
            await abort(context, error)

        call.failure = error
        self._watcher.ended(call)
        # A handler for a stream is called before any message is read.
        return grpc.stream_unary_rpc_method_handler(refuse)


async def abort(context: Any, error: BaseException) -> NoReturn:
    """End the call with the status for an error."""
    if not isinstance(error, Exception) or context.cancelled() or context.done():
        CALL.get().failure = Cancelled("The caller gave up.")
        raise asyncio.CancelledError
    if isinstance(error, Stopped):
        error = Unavailable("This call waited for the work of another, whose caller gave up. Try again.")
    failure = CALL.get().failure = for_caller(error)
    code = grpc.StatusCode[failure.code]
    where = {key: str(value) for key in ("column", "row") if (value := getattr(failure, key)) is not None}
    reason = "OVERLOADED" if isinstance(failure, Overloaded) else failure.code
    status = status_pb2.Status(code=code.value[0], message=str(failure))
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain="vicinal", metadata=where))
    await context.abort(code, str(failure), (("grpc-status-details-bin", status.SerializeToString()),))
    raise AssertionError("abort raises")
