"""This module makes writes idempotent: a request that is sent twice with the same request id takes effect once."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection

from vicinal.errors import InvalidArgument
from vicinal_server.core.refs import check_text
from vicinal_server.registry.database import Database, now
from vicinal_server.registry.tables import requests

_RETENTION_SECONDS = 24 * 3600
# A retry may come from another address, and with its table uploaded again.
_FIELDS_THAT_VARY_ON_RETRY = ("actor", "upload_id")


def write_once(database: Database, request: Any, write: Callable[[Connection], Any]) -> Any:
    """Run `write` in a write transaction and return its outcome, which must be serializable as JSON.

    If the protobuf message `request` repeats an earlier one, `write` is not run, and the earlier outcome is returned as
    JSON gives it back. A request without a request id always runs.
    """
    request_id = check_text(request.request_id, "A request id")
    if not request_id:
        with database.write() as connection:
            return write(connection)

    fingerprint = _fingerprint(request)
    with database.write() as connection:
        earlier = connection.execute(requests.select().where(requests.c.id == request_id)).first()
        if earlier is None:
            outcome = write(connection)
            insert = requests.insert().values(
                id=request_id, fingerprint=fingerprint, outcome=json.dumps(outcome), time=now(connection)
            )
            connection.execute(insert)
            return outcome
    if earlier.fingerprint != fingerprint:
        raise InvalidArgument("This `request_id` was used for a different request. Give each write its own.")
    return json.loads(earlier.outcome)


def delete_expired(connection: Connection) -> None:
    """Delete the outcomes that are past their retention period."""
    connection.execute(requests.delete().where(requests.c.time < now(connection) - _RETENTION_SECONDS))


def _fingerprint(request: Any) -> str:
    """Hash what a request asks for, to tell a retry from another request with the same id."""
    stripped = type(request)()
    stripped.CopyFrom(request)
    for field in _FIELDS_THAT_VARY_ON_RETRY:
        if field in stripped.DESCRIPTOR.fields_by_name:
            stripped.ClearField(field)
    message_type = stripped.DESCRIPTOR.name.encode()
    return hashlib.sha256(message_type + stripped.SerializeToString(deterministic=True)).hexdigest()
