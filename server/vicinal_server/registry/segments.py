"""This module stores segments: the blobs that hold a model's arrays, addressed by their digests.

A large model's segments are *staged* before its version is committed, one to a transaction, so that the write lock is
never held for long. Segments that no version uses are *swept* afterwards. A sweep may delete a staged segment, so a
commit must first check `are_staged` while it holds the lock.

Throughout, `contents` maps the digests of a model's new segments to their bytes.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import sqlalchemy as sa
from sqlalchemy import Connection

from vicinal_server.registry.database import Database, now
from vicinal_server.registry.tables import jobs, segments, turns, version_segments
from vicinal_server.registry.throttle import WriteThrottle

# Up to this size, segments are written in their version's own transaction. A sweep commits once it has freed more.
_TRANSACTION_BYTES = 2**20
_SWEEP_BATCH_SIZE = 200

# Overwriting a segment that has the same digest but other data repairs it.
_UPSERT = sa.text(
    "INSERT INTO vicinal_segments (name, digest, data) VALUES (:name, :digest, :data) "
    "ON CONFLICT (name, digest) DO UPDATE SET data = excluded.data WHERE vicinal_segments.data <> excluded.data"
)
_IS_UNUSED = ~sa.exists().where(
    version_segments.c.name == segments.c.name, version_segments.c.digest == segments.c.digest
)


def stage(database: Database, name: str, contents: Mapping[str, bytes]) -> None:
    """Write a large model's segments ahead of its version. A small model needs no staging."""
    if _is_small(contents):
        return
    throttle = WriteThrottle(database)
    for digest, data in contents.items():
        # A single upsert needs no write lock.
        with database.read() as connection:
            connection.execute(_UPSERT, {"name": name, "digest": digest, "data": data})
        throttle.pause()


def are_staged(connection: Connection, name: str, contents: Mapping[str, bytes]) -> bool:
    """Tell whether `link` would have little or nothing left to write."""
    return _is_small(contents) or not _missing(connection, name, contents)


@contextmanager
def write_staged(database: Database, name: str, contents: Mapping[str, bytes]) -> Iterator[Connection]:
    """Stage the segments, and open a write transaction in which none of them has been swept."""
    while True:
        stage(database, name, contents)
        with database.write() as connection:
            if are_staged(connection, name, contents):
                yield connection
                return


def link(connection: Connection, name: str, version: int, digests: set[str], contents: Mapping[str, bytes]) -> None:
    """Record that a version uses these segments, and write those that were not staged.

    A digest that is not in `contents` must belong to another version of the name.
    """
    to_write = contents.keys() & digests
    if not _is_small(contents):
        to_write = _missing(connection, name, to_write)
    for digest in to_write:
        connection.execute(_UPSERT, {"name": name, "digest": digest, "data": contents[digest]})
    if digests:
        links = [{"name": name, "version": version, "digest": digest} for digest in digests]
        connection.execute(version_segments.insert(), links)


def read(database: Database, name: str, digest: str) -> bytes | None:
    """Return a segment's bytes, or None if it does not exist."""
    query = sa.select(segments.c.data).where(segments.c.name == name, segments.c.digest == digest)
    with database.read() as connection:
        return connection.scalar(query)


def used_by(connection: Connection, name: str, versions: Sequence[int]) -> list[str]:
    """List the digests of the segments that any of these versions uses."""
    links = version_segments.c
    query = sa.select(links.digest).where(links.name == name, links.version.in_(versions))
    return list(connection.scalars(query.distinct()))


def sweep(database: Database, name: str, digests: Iterable[str]) -> None:
    """Delete those of the given segments that no version uses, in short transactions."""
    remaining = list(digests)
    throttle = WriteThrottle(database)
    while remaining:
        with database.write() as connection:
            freed_bytes = 0
            for _ in range(min(len(remaining), _SWEEP_BATCH_SIZE)):
                freed_bytes += _delete_if_unused(connection, name, remaining.pop())
                if freed_bytes > _TRANSACTION_BYTES:
                    break
        if remaining:
            throttle.pause()


def sweep_leftovers(database: Database) -> None:
    """Delete the segments that interrupted jobs and deletions left. A name that may be staging now is skipped."""
    with database.read() as connection:
        # An import that takes its name from its file has an empty name until it ends, so it may be staging any.
        may_use_name = (jobs.c.name == segments.c.name) | (jobs.c.name == "")
        has_running_job = sa.exists().where(jobs.c.state == "running", may_use_name)
        has_queued_update = sa.exists().where(turns.c.name == segments.c.name, turns.c.lease_until > now(connection))
        query = sa.select(segments.c.name, segments.c.digest).where(_IS_UNUSED, ~has_running_job, ~has_queued_update)
        orphans = connection.execute(query).all()
    throttle = WriteThrottle(database)
    for name, digest in orphans:
        sweep(database, name, [digest])
        throttle.pause()


def _is_small(contents: Mapping[str, bytes]) -> bool:
    return sum(map(len, contents.values())) <= _TRANSACTION_BYTES


def _missing(connection: Connection, name: str, digests: Iterable[str]) -> set[str]:
    """Return those of the digests that have no segment in the database."""
    wanted = set(digests)
    present = sa.select(segments.c.digest).where(segments.c.name == name, segments.c.digest.in_(wanted))
    return wanted - set(connection.scalars(present))


def _delete_if_unused(connection: Connection, name: str, digest: str) -> int:
    """Delete a segment unless a version uses it, and return how many bytes that freed."""
    delete = segments.delete().where(segments.c.name == name, segments.c.digest == digest, _IS_UNUSED)
    return connection.scalar(delete.returning(sa.func.length(segments.c.data))) or 0
