"""This module stores API keys. Only the digest of a key's token is stored, and a revoked key keeps its row."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, Row

from vicinal.errors import NotFound
from vicinal_models.core.errors import quote
from vicinal_server.registry.database import now
from vicinal_server.registry.tables import keys

# A row of the table `keys`.
Key = Row[Any]

# A key's id is the start of its digest.
_ID_LENGTH = 12


class KeySummary(NamedTuple):
    """These figures change whenever a key is added or revoked, so replicas can poll them cheaply."""

    total: int
    revoked: int
    last_created: float | None


def digest(token: str) -> str:
    """Hash a token. Tokens are long and random, so a slow hash would add no safety."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def add(connection: Connection, token: str, label: str, permissions: Sequence[str], models: Sequence[str]) -> Key:
    """Store a key and return it. A retried request brings the same token, and gets the existing key."""
    token_digest = digest(token)
    key_id = token_digest[:_ID_LENGTH]
    if connection.scalar(sa.select(keys.c.id).where(keys.c.digest == token_digest)) is None:
        insert = keys.insert().values(
            id=key_id,
            digest=token_digest,
            label=label,
            permissions=" ".join(permissions),
            models=" ".join(models),
            created=now(connection),
        )
        connection.execute(insert)
    return _get(connection, key_id)


def revoke(connection: Connection, key_id: str) -> Key:
    """Revoke a key and return it. A key that is revoked already keeps its time of revocation."""
    update = keys.update().where(keys.c.id == key_id, keys.c.revoked.is_(None))
    connection.execute(update.values(revoked=now(connection)))
    return _get(connection, key_id)


def list_all(connection: Connection) -> list[Key]:
    """List all keys, including the revoked ones, oldest first."""
    return list(connection.execute(keys.select().order_by(keys.c.created)))


def summary(connection: Connection) -> KeySummary:
    query = sa.select(sa.func.count(), sa.func.count(keys.c.revoked), sa.func.max(keys.c.created)).select_from(keys)
    return KeySummary(*connection.execute(query).one())


def _get(connection: Connection, key_id: str) -> Key:
    key = connection.execute(keys.select().where(keys.c.id == key_id)).first()
    if key is None:
        raise NotFound(f"There is no key with the id {quote(key_id[:_ID_LENGTH])}. `vicinal keys list` has the ids.")
    return key
