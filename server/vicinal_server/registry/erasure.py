"""This module erases removed rows from the database, once no version uses them any more.

A model stores its rows in batches, which the versions of a lineage share. Removing a row only marks it as removed,
because older versions still need it. When the last of those has been deleted, the row's batch is written again without
it, and replaces the old batch in every manifest that lists it. No version's answers change.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from vicinal.errors import DataLoss, FailedPrecondition
from vicinal_models.core.errors import DamagedModel
from vicinal_models.core.state import Level
from vicinal_models.storage.record import Manifest
from vicinal_models.storage.stored_rows import batches_of, cases_level, erasures, with_levels
from vicinal_server.registry import segments, versions
from vicinal_server.registry.database import Database
from vicinal_server.registry.tables import names
from vicinal_server.registry.throttle import WriteThrottle

# A transaction that has rewritten manifests for this long commits, to release the write lock.
_TRANSACTION_SECONDS = 0.05


class _PlannedErasure(NamedTuple):
    """This pairs a stored batch with the same batch less its erased rows."""

    old: Level
    new: Level
    # The new batch's segments, by digest.
    contents: dict[str, bytes]


def pending_names(database: Database) -> list[str]:
    """List the names that are marked for erasure."""
    with database.read() as connection:
        return list(connection.scalars(sa.select(names.c.name).where(names.c.erasure_due.is_not(None))))


def erase(database: Database, name: str) -> None:
    """Erase the rows that no version of a name uses, if the name is marked for erasure."""
    with database.read() as connection:
        marked_at = connection.scalar(sa.select(names.c.erasure_due).where(names.c.name == name))
        if marked_at is None:
            return
        all_versions = versions.read_all(connection, name)
    manifests = _readable_manifests(all_versions)

    def read_segment(digest: str) -> bytes:
        # A missing segment then fails its checksum, as a damaged one does.
        return segments.read(database, name, digest) or b""

    # If a segment has gone, another replica is erasing too. If it is damaged, its versions must be deleted first.
    with suppress(DamagedModel):
        for old, new, contents in erasures(list(manifests.values()), read_segment):
            _replace_in_all_versions(database, name, _PlannedErasure(old, new, contents), set(manifests))
        with database.write() as connection:
            # If a deletion has marked the name again meanwhile, that mark stays.
            update = names.update().where(names.c.name == name, names.c.erasure_due == marked_at)
            connection.execute(update.values(erasure_due=None))


def _readable_manifests(stored_versions: Sequence[versions.StoredVersion]) -> dict[int, Manifest]:
    """Return the manifests by version number, leaving out those that are damaged or from a later release."""
    manifests = {}
    for stored in stored_versions:
        with suppress(DataLoss, FailedPrecondition):
            manifests[stored.version] = stored.manifest()
    return manifests


def _replace_in_all_versions(database: Database, name: str, replacement: _PlannedErasure, eligible: set[int]) -> None:
    """Replace a batch in the `eligible` versions, which are those known not to use the erased rows.

    It goes from the oldest version to the newest, in as many short transactions as it takes. A concurrent update adds
    a later version, so that is reached too.
    """
    segments.stage(database, name, replacement.contents)
    last_visited = 0
    throttle = WriteThrottle(database)
    while True:
        with database.write() as connection:
            is_staged = segments.are_staged(connection, name, replacement.contents)
            deadline = time.monotonic() + _TRANSACTION_SECONDS
            pending = versions.read_next(connection, name, after=last_visited)
            while pending is not None and is_staged:
                _replace_in_version(connection, pending, replacement, eligible)
                last_visited = pending.version
                pending = versions.read_next(connection, name, after=last_visited)
                if time.monotonic() > deadline:
                    break
        if pending is None:
            break
        if not is_staged:
            segments.stage(database, name, replacement.contents)
        throttle.pause()
    # The new segments are unused too if their versions have been deleted meanwhile.
    segments.sweep(database, name, replacement.old.digests() | replacement.new.digests())


def _replace_in_version(
    connection: Connection, stored: versions.StoredVersion, replacement: _PlannedErasure, eligible: set[int]
) -> None:
    """Replace the batch in one version if that is eligible. A child of an eligible version is added to `eligible`."""
    manifest = _readable_manifests([stored]).get(stored.version)
    if manifest is None:
        return
    # An update keeps its parent's removals, so a version that was derived meanwhile does not use the rows either.
    lineage = manifest.record.lineage
    if lineage is not None and lineage.parent in eligible:
        eligible.add(stored.version)
    batches = batches_of(manifest)
    if stored.version not in eligible or replacement.old not in batches.values():
        return
    new_batches = {key: replacement.new if batch == replacement.old else batch for key, batch in batches.items()}
    new_manifest = with_levels(manifest, manifest.record, cases=cases_level(new_batches))
    versions.rewrite(connection, stored.name, stored.version, new_manifest, replacement.contents)
