"""Deleting versions, on request or by a name's retention rule. The caller then sweeps their segments."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from vicinal.errors import FailedPrecondition
from vicinal_server.core.refs import Ref
from vicinal_server.registry import aliases, lineages, segments
from vicinal_server.registry.tables import names, versions

# Well within either database's limit on a statement's parameters.
_VERSIONS_AT_ONCE = 2000


class Removed(NamedTuple):
    versions: list[int]
    digests: list[str]


def delete(connection: Connection, name: str, version: int | None, force: bool, actor: str) -> Removed:
    """Delete one version, or all of them."""
    doomed = _newest_first(connection, name) if version is None else [version]
    pointing, falling_back = aliases.needs(connection, name)
    for alias, needed in pointing.items():
        if needed in doomed and not force:
            raise FailedPrecondition(
                f"{name}@{alias} points at {name}:{needed}. Move or remove the alias first, or delete with `force`."
            )
        if needed in doomed:
            aliases.remove(connection, Ref(name, alias=alias), actor)
    for alias, needed in falling_back.items():
        if needed in doomed and not force:
            raise FailedPrecondition(
                f"A rollback of {name}@{alias} would return to {name}:{needed}. To give that up, delete with `force`."
            )
    if version is None:
        set_retention(connection, name, None)
    return _remove(connection, name, doomed)


def set_retention(connection: Connection, name: str, keep_last: int | None) -> None:
    connection.execute(names.update().where(names.c.name == name).values(keep_last=keep_last))


def prune(connection: Connection, name: str) -> Removed:
    keep_last = connection.scalar(sa.select(names.c.keep_last).where(names.c.name == name))
    older = _newest_first(connection, name)[keep_last:] if keep_last else []
    if not older:
        return Removed([], [])
    needed = {version for by_alias in aliases.needs(connection, name) for version in by_alias.values()}
    return _remove(connection, name, [version for version in older if version not in needed])


def _newest_first(connection: Connection, name: str) -> list[int]:
    query = sa.select(versions.c.version).where(versions.c.name == name).order_by(versions.c.version.desc())
    return list(connection.scalars(query))


def _remove(connection: Connection, name: str, doomed: Sequence[int]) -> Removed:
    digests = set()
    for start in range(0, len(doomed), _VERSIONS_AT_ONCE):
        some = doomed[start : start + _VERSIONS_AT_ONCE]
        digests.update(segments.used_by(connection, name, some))
        connection.execute(versions.delete().where(versions.c.name == name, versions.c.version.in_(some)))
    if doomed:
        lineages.note_deletion(connection, name)
    return Removed(sorted(doomed), sorted(digests))
