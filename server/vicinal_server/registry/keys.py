"""Bearer keys. Only their digests are stored, and a revoked key keeps its row."""

import hashlib
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Row

from vicinal.errors import NotFound
from vicinal_models.core.errors import quote
from vicinal_server.registry.database import now
from vicinal_server.registry.tables import keys

Key = Row[Any]


def digest(token: str) -> str:
    """Tokens are long and random, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def add(connection: Connection, token: str, label: str, permissions: Sequence[str], models: Sequence[str]) -> Key:
    hashed = digest(token)
    # A repeat of a request brings the same token.
    if not connection.scalar(sa.select(keys.c.id).where(keys.c.digest == hashed)):
        grant = {"label": label, "permissions": " ".join(permissions), "models": " ".join(models)}
        connection.execute(keys.insert().values(id=hashed[:12], digest=hashed, **grant, created=now(connection)))
    return get(connection, hashed[:12])


def get(connection: Connection, key: str) -> Key:
    found = connection.execute(keys.select().where(keys.c.id == key)).first()
    if found is None:
        raise NotFound(f"There is no key with the id {quote(key[:12])}. `vicinal keys list` has the ids.")
    return found


def revoke(connection: Connection, key: str) -> Key:
    connection.execute(keys.update().where(keys.c.id == key, keys.c.revoked.is_(None)).values(revoked=now(connection)))
    return get(connection, key)


def all_of(connection: Connection) -> list[Key]:
    return list(connection.execute(keys.select().order_by(keys.c.created)))


def summary(connection: Connection) -> tuple[Any, ...]:
    """How many there are, and then figures that change whenever any key does."""
    figures = sa.func.count(), sa.func.count(keys.c.revoked), sa.func.max(keys.c.created)
    return tuple(connection.execute(sa.select(*figures).select_from(keys)).one())
