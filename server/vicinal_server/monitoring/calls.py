"""This module records each call: its duration in the metrics, its span in a trace, and a log line if it failed."""

import logging
import math
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from vicinal.errors import VicinalError
from vicinal_server.access.permissions import Caller
from vicinal_server.process.logs import event

# A server imports the libraries behind these only if it exports metrics or traces.
if TYPE_CHECKING:
    from vicinal_server.monitoring.metrics import Metrics
    from vicinal_server.monitoring.traces import Traces

_UNIDENTIFIED = Caller("", [])
# Each method and status code gets one log line in this time, since logging a flood of refusals would add to the load.
_LOG_INTERVAL_SECONDS = 1


class CallRecord:
    """This holds what is known of one call. Those who handle it fill in the attributes as they learn them."""

    caller = _UNIDENTIFIED
    # This only ever names a model that exists, so that callers cannot create metric series at will.
    model = ""
    # This is off if the model may not exist after the call, since a deleted model's series are dropped.
    is_timed_by_model = True
    failure: VicinalError | None = None
    span: Any = None

    def __init__(self, method: str) -> None:
        self.method = method
        self.started = time.perf_counter()


class CallMonitor:
    """This is told when each call begins and ends, and passes that on to the metrics, the traces and the log."""

    def __init__(self, metrics: Metrics | None, traces: Traces | None) -> None:
        self._metrics = metrics
        self._traces = traces
        # The keys are (method, status code).
        self._last_logged: dict[tuple[str, str], float] = {}

    def begin(self, method: str, full_name: str, headers: Mapping[str, Any]) -> CallRecord:
        """Start the record of a call. `full_name` includes the service, as in `vicinal.v1.ModelService/Predict`."""
        call = CallRecord(method)
        if self._traces is not None:
            call.span = self._traces.start_span(full_name, headers)
        return call

    def end(self, call: CallRecord) -> None:
        """Record how a call ended."""
        now = time.perf_counter()
        code = "OK" if call.failure is None else call.failure.code
        if self._metrics is not None:
            model = call.model if call.is_timed_by_model else ""
            self._metrics.observe_call(call.method, model, code, now - call.started)
        if self._traces is not None:
            self._traces.end_span(call.span, call.model, code)
        if call.failure is not None:
            self._log_failure(call, call.failure, now)

    def _log_failure(self, call: CallRecord, failure: VicinalError, now: float) -> None:
        kind = (call.method, failure.code)
        if now - self._last_logged.get(kind, -math.inf) < _LOG_INTERVAL_SECONDS:
            return
        self._last_logged[kind] = now
        # The error's message is left out, since it may quote the caller's data.
        event(
            "Call failed",
            logging.WARNING,
            method=call.method,
            code=failure.code,
            model=call.model,
            key=call.caller.label,
            row=failure.row,
        )
