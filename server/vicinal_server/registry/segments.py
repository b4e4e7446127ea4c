"""The bytes of models.

Large ones are staged ahead of their version, and unused ones are swept afterwards, each in a transaction
of its own. The two cannot race to any harm: `link` puts back whatever is absent, under the lock.
"""

from collections.abc import Iterable, Mapping

import sqlalchemy as sa
from sqlalchemy import Connection

from vicinal_server.registry import tables
from vicinal_server.registry.database import Database
from vicinal_server.registry.tables import segments, version_segments

_SMALL_MODEL_BYTES = 2**20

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
    for digest, data in contents.items():
        with database.read() as connection:
            connection.execute(_PUT, {"name": name, "digest": digest, "data": data})
        database.give_way()


def link(connection: Connection, name: str, version: int, digests: set[str], contents: Mapping[str, bytes]) -> None:
    """Make a version use these segments. Those that are not in `contents`, another version uses."""
    new = contents.keys() & digests
    if not _is_small(contents):
        new -= set(connection.scalars(sa.select(segments.c.digest).where(segments.c.name == name)))
    for digest in new:
        connection.execute(_PUT, {"name": name, "digest": digest, "data": contents[digest]})
    if digests:
        links = [{"name": name, "version": version, "digest": digest} for digest in digests]
        connection.execute(version_segments.insert(), links)


def read(database: Database, name: str, digest: str) -> bytes | None:
    with database.read() as connection:
        return connection.scalar(sa.select(segments.c.data).where(segments.c.name == name, segments.c.digest == digest))


def used_by(connection: Connection, name: str, version: int) -> list[str]:
    links = version_segments.c
    return list(connection.scalars(sa.select(links.digest).where(links.name == name, links.version == version)))


def sweep(database: Database, name: str, digests: Iterable[str]) -> None:
    """Delete those of these segments that no version uses."""
    remaining = list(digests)
    while remaining:
        with database.write() as connection:
            freed = 0
            while remaining and freed <= _SMALL_MODEL_BYTES:
                unused = segments.delete().where(segments.c.name == name, segments.c.digest == remaining.pop(), _UNUSED)
                freed += connection.scalar(unused.returning(sa.func.length(segments.c.data))) or 0
        if remaining:
            database.give_way()


def sweep_leftovers(database: Database) -> None:
    """Delete what dead jobs staged and dead deletions left. A name with a running job waits its turn."""
    jobs = tables.jobs.c
    in_work = sa.exists().where(jobs.state == "running", jobs.name == segments.c.name)
    with database.read() as connection:
        leftovers = connection.execute(sa.select(segments.c.name, segments.c.digest).where(_UNUSED, ~in_work)).all()
    for name, digest in leftovers:
        sweep(database, name, [digest])
