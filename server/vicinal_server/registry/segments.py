"""The bytes of models.

Large ones are staged ahead of their version, and unused ones are swept afterwards, each in a transaction
of its own. A sweep may take a staged segment, so the commit first checks `are_staged`, under the lock.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import sqlalchemy as sa
from sqlalchemy import Connection

from vicinal_server.registry import tables
from vicinal_server.registry.database import Database, now
from vicinal_server.registry.pacing import Pace
from vicinal_server.registry.tables import segments, version_segments

_SMALL_MODEL_BYTES = 2**20
_SWEPT_AT_ONCE = 200

# Writing over an equal digest also mends a damaged segment.
_PUT = sa.text(
    "INSERT INTO vicinal_segments (name, digest, data) VALUES (:name, :digest, :data) "
    "ON CONFLICT (name, digest) DO UPDATE SET data = excluded.data WHERE vicinal_segments.data <> excluded.data"
)
_UNUSED = ~sa.exists().where(version_segments.c.name == segments.c.name, version_segments.c.digest == segments.c.digest)


def _is_small(contents: Mapping[str, bytes]) -> bool:
    return sum(map(len, contents.values())) <= _SMALL_MODEL_BYTES


def stage(database: Database, name: str, contents: Mapping[str, bytes]) -> None:
    if _is_small(contents):
        return
    pace = Pace(database)
    for digest, data in contents.items():
        with database.read() as connection:
            connection.execute(_PUT, {"name": name, "digest": digest, "data": data})
        pace.give_way()


def are_staged(connection: Connection, name: str, contents: Mapping[str, bytes]) -> bool:
    """Whether `link` would have little or nothing left to write."""
    return _is_small(contents) or not _absent(connection, name, contents)


@contextmanager
def write_staged(database: Database, name: str, contents: Mapping[str, bytes]) -> Iterator[Connection]:
    """Stage these segments, and open a write in which they are all present."""
    while True:
        stage(database, name, contents)
        with database.write() as connection:
            if are_staged(connection, name, contents):
                yield connection
                return


def _absent(connection: Connection, name: str, digests: Iterable[str]) -> set[str]:
    wanted = set(digests)
    present = sa.select(segments.c.digest).where(segments.c.name == name, segments.c.digest.in_(wanted))
    return wanted - set(connection.scalars(present))


def link(connection: Connection, name: str, version: int, digests: set[str], contents: Mapping[str, bytes]) -> None:
    """Make a version use these segments. Those that are not in `contents`, another version uses."""
    new = contents.keys() & digests
    if not _is_small(contents):
        new = _absent(connection, name, new)
    for digest in new:
        connection.execute(_PUT, {"name": name, "digest": digest, "data": contents[digest]})
    if digests:
        links = [{"name": name, "version": version, "digest": digest} for digest in digests]
        connection.execute(version_segments.insert(), links)


def read(database: Database, name: str, digest: str) -> bytes | None:
    with database.read() as connection:
        return connection.scalar(sa.select(segments.c.data).where(segments.c.name == name, segments.c.digest == digest))


def used_by(connection: Connection, name: str, versions: Sequence[int]) -> list[str]:
    links = version_segments.c
    query = sa.select(links.digest).where(links.name == name, links.version.in_(versions))
    return list(connection.scalars(query.distinct()))


def sweep(database: Database, name: str, digests: Iterable[str]) -> None:
    """Delete those of these segments that no version uses."""
    remaining, pace = list(digests), Pace(database)
    while remaining:
        with database.write() as connection:
            freed = 0
            for _ in range(min(len(remaining), _SWEPT_AT_ONCE)):
                unused = segments.delete().where(segments.c.name == name, segments.c.digest == remaining.pop(), _UNUSED)
                freed += connection.scalar(unused.returning(sa.func.length(segments.c.data))) or 0
                if freed > _SMALL_MODEL_BYTES:
                    break
        if remaining:
            pace.give_way()


def sweep_leftovers(database: Database) -> None:
    """Delete what dead jobs staged and dead deletions left. A name that may be staging is left for later."""
    jobs, turns = tables.jobs.c, tables.turns.c
    with database.read() as connection:
        # An import that takes its name from its file has none until it ends.
        in_job = sa.exists().where(jobs.state == "running", (jobs.name == segments.c.name) | (jobs.name == ""))
        in_update = sa.exists().where(turns.name == segments.c.name, turns.lease_until > now(connection))
        query = sa.select(segments.c.name, segments.c.digest).where(_UNUSED, ~in_job, ~in_update)
        leftovers = connection.execute(query).all()
    pace = Pace(database)
    for name, digest in leftovers:
        sweep(database, name, [digest])
        pace.give_way()
