"""The log line of each call that changes something."""

from typing import Any

from vicinal.wire.names import name_of
from vicinal_server.access.permissions import refs_in
from vicinal_server.monitoring.calls import Call
from vicinal_server.process.logs import event

_CHANGES = {
    *("Train", "StartTraining", "CancelJob", "ImportModel", "AddRows", "RemoveRows", "SetTags"),
    *("SetAlias", "Rollback", "RemoveAlias", "DeleteModel", "SetRetention", "CreateKey", "RevokeKey"),
}
# After these the model may not exist, and a model's series go with it.
_TIMED_WITHOUT_MODEL = {"DeleteModel", "StartTraining", "CancelJob"}


def log_change(call: Call, request: Any, reply: Any) -> None:
    """A change is logged at once, since it stands even if its caller has gone."""
    if call.method in _CHANGES:
        call.model = getattr(reply, "name", "") or "".join(map(name_of, refs_in(request)))
        call.is_timed_by_model = call.method not in _TIMED_WITHOUT_MODEL
        facts: dict[str, Any] = {
            name: getattr(reply, name, None) or None for name in ("version", "previous", "id", "label")
        }
        facts |= {"alias": getattr(request, "alias", None), "deleted": list(getattr(reply, "versions", ())) or None}
        event("Changed", method=call.method, model=call.model, key=call.caller.label, **facts)
