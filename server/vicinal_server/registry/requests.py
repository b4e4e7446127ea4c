"""Request ids: a write that is sent twice takes effect once."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection

from vicinal.errors import InvalidArgument
from vicinal_server.core.refs import check_text
from vicinal_server.registry.database import Database, now
from vicinal_server.registry.tables import requests

KEPT_SECONDS = 86400


def once(database: Database, request: Any, write: Callable[[Connection], Any]) -> Any:
    """Commit `write`, and give its outcome, which must suit JSON. A repeat gives the first outcome."""
    if not check_text(request.request_id, "A request id"):
        with database.write() as connection:
            return write(connection)
    fingerprint = _fingerprint(request)
    with database.write() as connection:
        earlier = connection.execute(requests.select().where(requests.c.id == request.request_id)).first()
        if earlier is None:
            outcome = write(connection)
            row = {"id": request.request_id, "fingerprint": fingerprint, "outcome": json.dumps(outcome)}
            connection.execute(requests.insert().values(**row, time=now(connection)))
            return outcome
    if earlier.fingerprint != fingerprint:
        raise InvalidArgument("This `request_id` was used for a different request. Give each write its own.")
    return json.loads(earlier.outcome)


def _fingerprint(request: Any) -> str:
    """Of what was asked. A repeat may come from another address, and with its table uploaded again."""
    asked = type(request)()
    asked.CopyFrom(request)
    for field in {"actor", "upload_id"} & set(asked.DESCRIPTOR.fields_by_name):
        asked.ClearField(field)
    return hashlib.sha256(asked.DESCRIPTOR.name.encode() + asked.SerializeToString(deterministic=True)).hexdigest()


def forget_old(connection: Connection) -> None:
    connection.execute(requests.delete().where(requests.c.time < now(connection) - KEPT_SECONDS))
