"""The record of who changed what: the actor in a request, and the log line of each change."""

from typing import Any

from vicinal.wire.names import model_name_of
from vicinal_server.access.permissions import Caller
from vicinal_server.process.logs import event
from vicinal_server.service.authorization import refs_in

_MAX_ACTOR_BYTES = 128
_LOGGED_REPLY_FIELDS = ("version", "previous", "id", "label")


def sign(caller: Caller, request: Any, peer: str) -> None:
    """Set a request's `actor`, if it has that field. It is who the request claims to be from, or else the `peer`."""
    if not hasattr(request, "actor"):
        return
    actor = request.actor or peer[:_MAX_ACTOR_BYTES]
    if caller.label:
        # The key's label comes first, since only that is proven.
        actor = f"{caller.label} ({actor})".encode()[:_MAX_ACTOR_BYTES].decode(errors="ignore")
    request.actor = actor


def changed_model(request: Any, reply: Any) -> str:
    """Return the name of the model that a call changed. It is empty if the call changed a key."""
    if name := getattr(reply, "name", ""):
        return name
    refs = refs_in(request)
    return model_name_of(refs[0]) if refs else ""


def log_change(caller: Caller, method_name: str, request: Any, reply: Any) -> None:
    facts: dict[str, Any] = {field: getattr(reply, field, None) or None for field in _LOGGED_REPLY_FIELDS}
    facts["alias"] = getattr(request, "alias", None)
    facts["deleted"] = list(getattr(reply, "versions", ())) or None
    event("Changed", method=method_name, model=changed_model(request, reply), key=caller.label, **facts)
