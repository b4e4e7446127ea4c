"""This module deletes versions, on request or by a name's retention rule.

Their segments stay, since deleting those can take long. The caller sweeps them once its transaction has committed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from vicinal.errors import FailedPrecondition
from vicinal_server.core.refs import Ref
from vicinal_server.registry import aliases, lineages, segments
from vicinal_server.registry.tables import names, versions

# This is well within either database's limit on a statement's parameters.
_DELETE_BATCH_SIZE = 2000


class DeletedVersions(NamedTuple):
    """These are the numbers of the deleted versions, and the digests of the segments that they used."""

    versions: list[int]
    digests: list[str]


def delete(connection: Connection, name: str, version: int | None, force: bool, actor: str) -> DeletedVersions:
    """Delete one version of a name. If `version` is None, delete them all, and the retention rule too.

    It takes `force` to delete a version that an alias points at or would roll back to. An alias goes with its version.
    """
    to_delete = _numbers_newest_first(connection, name) if version is None else [version]
    targets, rollback_targets = aliases.protected_versions(connection, name)
    for alias, target in targets.items():
        if target not in to_delete:
            continue
        if not force:
            raise FailedPrecondition(
                f"{name}@{alias} points at {name}:{target}. Move or remove the alias first, or delete with `force`."
            )
        aliases.remove(connection, Ref(name, alias=alias), actor)
    for alias, target in rollback_targets.items():
        if target in to_delete and not force:
            raise FailedPrecondition(
                f"A rollback of {name}@{alias} would return to {name}:{target}. To give that up, delete with `force`."
            )
    if version is None:
        set_retention(connection, name, None)
    return _delete_versions(connection, name, to_delete)


def set_retention(connection: Connection, name: str, keep_last: int | None) -> None:
    """Set how many of a name's newest versions `prune` keeps. None keeps them all."""
    connection.execute(names.update().where(names.c.name == name).values(keep_last=keep_last))


def prune(connection: Connection, name: str) -> DeletedVersions:
    """Apply a name's retention rule. Versions that an alias points at or would roll back to are always kept."""
    keep_last = connection.scalar(sa.select(names.c.keep_last).where(names.c.name == name))
    if not keep_last:
        return DeletedVersions([], [])
    expired = _numbers_newest_first(connection, name)[keep_last:]
    if not expired:
        return DeletedVersions([], [])
    targets, rollback_targets = aliases.protected_versions(connection, name)
    protected = {*targets.values(), *rollback_targets.values()}
    return _delete_versions(connection, name, [version for version in expired if version not in protected])


def _numbers_newest_first(connection: Connection, name: str) -> list[int]:
    query = sa.select(versions.c.version).where(versions.c.name == name).order_by(versions.c.version.desc())
    return list(connection.scalars(query))


def _delete_versions(connection: Connection, name: str, numbers: Sequence[int]) -> DeletedVersions:
    digests = set()
    for start in range(0, len(numbers), _DELETE_BATCH_SIZE):
        batch = numbers[start : start + _DELETE_BATCH_SIZE]
        digests.update(segments.used_by(connection, name, batch))
        # This cascades to the versions' tags, and to their links to segments.
        connection.execute(versions.delete().where(versions.c.name == name, versions.c.version.in_(batch)))
    if numbers:
        lineages.schedule_erasure(connection, name)
    return DeletedVersions(sorted(numbers), sorted(digests))
