"""What is recorded of each call: its metrics, its span, and a log line if it failed."""

import logging
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from vicinal.errors import VicinalError
from vicinal_server.access.permissions import Caller
from vicinal_server.process.logs import event

if TYPE_CHECKING:
    from vicinal_server.monitoring.metrics import Metrics
    from vicinal_server.monitoring.traces import Traces

_NOBODY = Caller("", [])


class Call:
    caller = _NOBODY
    # Only ever a model that exists, so that callers cannot multiply the metrics' series.
    model = ""
    # Off after a call that may leave no such model, since a model's series go with it.
    is_timed_by_model = True
    failure: VicinalError | None = None
    span: Any = None

    def __init__(self, method: str) -> None:
        self.method, self.started = method, time.perf_counter()


class Watcher:
    def __init__(self, metrics: "Metrics | None", traces: "Traces | None") -> None:
        self._metrics, self._traces = metrics, traces
        self._logged: dict[tuple[str, str], float] = {}

    def began(self, method: str, full_name: str, headers: Mapping[str, Any]) -> Call:
        call = Call(method)
        if self._traces:
            call.span = self._traces.start(full_name, headers)
        return call

    def ended(self, call: Call) -> None:
        failure, now = call.failure, time.perf_counter()
        code = failure.code if failure else "OK"
        if self._metrics:
            model = call.model if call.is_timed_by_model else ""
            self._metrics.timer(call.method, model, code)(now - call.started)
        if self._traces:
            self._traces.end(call.span, call.model, code)
        # A line for each of a flood of refusals would add to the overload.
        if failure and now - self._logged.get((call.method, code), -1) >= 1:
            self._logged[call.method, code] = now
            facts = {"model": call.model, "key": call.caller.label, "row": failure.row}
            event("Call failed", logging.WARNING, method=call.method, code=code, **facts)
