"""What is recorded of each call: its metrics, its span, and a log line if it changed something or failed."""

import logging
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from vicinal.errors import VicinalError
from vicinal.wire.names import name_of
from vicinal_server.access.permissions import Caller, refs_in
from vicinal_server.monitoring.logs import event

if TYPE_CHECKING:
    from vicinal_server.monitoring.metrics import Metrics
    from vicinal_server.monitoring.traces import Traces

_CHANGES = {
    *("Train", "StartTraining", "CancelJob", "ImportModel", "AddRows", "RemoveRows", "SetTags"),
    *("SetAlias", "Rollback", "RemoveAlias", "DeleteModel", "SetRetention", "CreateKey", "RevokeKey"),
}
# After these the model may not exist, and a model's series go with it.
_TIMED_WITHOUT_MODEL = {"DeleteModel", "StartTraining", "CancelJob"}
_NOBODY = Caller("", [])


class Call:
    caller = _NOBODY
    # Only ever a model that exists, so that callers cannot multiply the metrics' series.
    model = ""
    failure: VicinalError | None = None
    span: Any = None

    def __init__(self, method: str) -> None:
        self.method, self.started = method, time.perf_counter()

    def note(self, request: Any, reply: Any) -> None:
        """A change is logged at once, since it stands even if its caller has gone."""
        if self.method in _CHANGES:
            self.model = getattr(reply, "name", "") or "".join(map(name_of, refs_in(request)))
            facts: dict[str, Any] = {
                name: getattr(reply, name, None) or None for name in ("version", "previous", "id", "label")
            }
            facts |= {"alias": getattr(request, "alias", None), "deleted": list(getattr(reply, "versions", ())) or None}
            event("Changed", method=self.method, model=self.model, key=self.caller.label, **facts)


class Watcher:
    def __init__(self, metrics: "Metrics | None", traces: "Traces | None") -> None:
        self._metrics, self._traces = metrics, traces
        self._logged: dict[tuple[str, str], float] = {}

    def began(self, method: str, headers: Mapping[str, Any]) -> Call:
        call = Call(method)
        if self._traces:
            call.span = self._traces.start(method, headers)
        return call

    def ended(self, call: Call) -> None:
        failure, now = call.failure, time.perf_counter()
        code = failure.code if failure else "OK"
        if self._metrics:
            model = "" if call.method in _TIMED_WITHOUT_MODEL else call.model
            self._metrics.timer(call.method, model, code)(now - call.started)
        if self._traces:
            self._traces.end(call.span, call.model, code)
        # A line for each of a flood of refusals would add to the overload.
        if failure and now - self._logged.get((call.method, code), -1) >= 1:
            self._logged[call.method, code] = now
            facts = {"model": call.model, "key": call.caller.label, "row": failure.row}
            event("Call failed", logging.WARNING, method=call.method, code=code, **facts)
