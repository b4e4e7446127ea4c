"""Erasing removed rows from the database, once no version answers with them.

Their batch is written again without them, and takes the old one's place in the manifests that had it.
No version's answers change.
"""

import time
from collections.abc import Callable
from contextlib import suppress

import sqlalchemy as sa
from sqlalchemy import Connection

from vicinal.errors import DataLoss, FailedPrecondition
from vicinal_models.core.errors import DamagedModel
from vicinal_models.core.state import Level
from vicinal_models.storage.record import Manifest
from vicinal_models.storage.stored_rows import batches_of, cases_level, erasures, with_levels
from vicinal_server.registry import segments, tables, versions
from vicinal_server.registry.database import Database
from vicinal_server.registry.pacing import Pace
from vicinal_server.registry.tables import names

# How long one transaction goes on rewriting manifests.
_WRITE_SECONDS = 0.05


def due(database: Database) -> list[str]:
    with database.read() as connection:
        return list(connection.scalars(sa.select(names.c.name).where(names.c.erasure_due.is_not(None))))


def erase(database: Database, name: str) -> None:
    with database.read() as connection:
        mark = connection.scalar(sa.select(names.c.erasure_due).where(names.c.name == name))
        if mark is None:
            return
        stored = versions.all_of(connection, name)
    manifests = _readable(stored)
    # If a segment has gone, another replica is at this too. If it is damaged, its versions must be deleted.
    with suppress(DamagedModel):
        for old, new, contents in erasures(list(manifests.values()), _reader(database, name)):
            _replace(database, name, set(manifests), old, new, contents)
        with database.write() as connection:
            done = names.update().where(names.c.name == name, names.c.erasure_due == mark)
            connection.execute(done.values(erasure_due=None))


def _reader(database: Database, name: str) -> Callable[[str], bytes]:
    return lambda digest: segments.read(database, name, digest) or b""


def _readable(stored: list[versions.Stored]) -> dict[int, Manifest]:
    manifests = {}
    for each in stored:
        with suppress(DataLoss, FailedPrecondition):
            manifests[each.version] = each.manifest()
    return manifests


def _replace(
    database: Database, name: str, judged: set[int], old: Level, new: Level, contents: dict[str, bytes]
) -> None:
    """Put `new` in the place of `old`, oldest version first, in as many short transactions as it takes.

    An update meanwhile adds a later version, which is reached in its turn.
    """
    segments.stage(database, name, contents)
    last, pace = 0, Pace(database)
    while True:
        with database.write() as connection:
            is_staged, deadline = segments.are_staged(connection, name, contents), time.monotonic() + _WRITE_SECONDS
            stored = _next_version(connection, name, last)
            while stored and is_staged:
                _replace_in(connection, stored, judged, old, new, contents)
                last, stored = stored.version, _next_version(connection, name, stored.version)
                if time.monotonic() > deadline:
                    break
        if stored is None:
            break
        if not is_staged:
            segments.stage(database, name, contents)
        pace.give_way()
    segments.sweep(database, name, old.digests() | new.digests())


def _next_version(connection: Connection, name: str, after: int) -> versions.Stored | None:
    stored = tables.versions
    later = stored.select().where(stored.c.name == name, stored.c.version > after)
    row = connection.execute(later.order_by(stored.c.version).limit(1)).first()
    return None if row is None else versions.Stored(*row)


def _replace_in(
    connection: Connection,
    stored: versions.Stored,
    judged: set[int],
    old: Level,
    new: Level,
    contents: dict[str, bytes],
) -> None:
    manifest = _readable([stored]).get(stored.version)
    if manifest is None:
        return
    # One that was updated from a judged version meanwhile has removed at least as much.
    if manifest.record.lineage and manifest.record.lineage.parent in judged:
        judged.add(stored.version)
    batches = batches_of(manifest)
    if stored.version in judged and old in batches.values():
        batches = {key: new if level == old else level for key, level in batches.items()}
        rewritten = with_levels(manifest, manifest.record, cases=cases_level(batches))
        versions.rewrite(connection, stored.name, stored.version, rewritten, contents)
