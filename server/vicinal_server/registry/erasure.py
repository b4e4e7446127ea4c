"""Erasing removed rows from the database, once no version answers with them.

Their batch is written again without them, and takes the old one's place in the manifests that had it.
No version's answers change.
"""

from collections.abc import Callable
from contextlib import suppress

import sqlalchemy as sa

from vicinal.errors import DataLoss, FailedPrecondition
from vicinal_models.problems import DamagedModel
from vicinal_models.record import Manifest
from vicinal_models.state import Level
from vicinal_models.stored_rows import batches_of, cases_level, erasures, with_levels
from vicinal_server.registry import segments, versions
from vicinal_server.registry.database import Database
from vicinal_server.registry.tables import names


def due(database: Database) -> list[str]:
    with database.read() as connection:
        return list(connection.scalars(sa.select(names.c.name).where(names.c.erasure_due.is_not(None))))


def erase(database: Database, name: str) -> None:
    with database.read() as connection:
        mark = connection.scalar(sa.select(names.c.erasure_due).where(names.c.name == name))
        if mark is None:
            return
        manifests = _readable(versions.all_of(connection, name))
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
    segments.stage(database, name, contents)
    with database.write() as connection:
        for version, manifest in _readable(versions.all_of(connection, name)).items():
            # One that was updated from a judged version meanwhile has removed at least as much.
            if manifest.record.lineage and manifest.record.lineage.parent in judged:
                judged.add(version)
            batches = batches_of(manifest)
            if version in judged and old in batches.values():
                batches = {key: new if level == old else level for key, level in batches.items()}
                rewritten = with_levels(manifest, manifest.record, cases=cases_level(batches))
                versions.rewrite(connection, name, version, rewritten, contents)
    segments.sweep(database, name, old.digests() | new.digests())
