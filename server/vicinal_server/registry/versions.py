"""This module resolves, reads, lists, adds and tags the versions of models."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from vicinal.errors import DataLoss, FailedPrecondition, NotFound
from vicinal_models.core.errors import DamagedModel, NewerFormat, closest_name, quote, quote_all
from vicinal_models.core.state import digest
from vicinal_models.storage.record import Manifest
from vicinal_server.core.refs import Ref, check_tags
from vicinal_server.registry import segments
from vicinal_server.registry.database import Database, now
from vicinal_server.registry.pagination import select_page
from vicinal_server.registry.tables import (
    aliases,
    counter,
    names,
    of_version,
    of_versions,
    tags,
    version_segments,
    versions,
)

# This takes a segment's digest, and returns its bytes.
SegmentReader = Callable[[str], bytes]

_MAX_NAMES_TO_SUGGEST_FROM = 1000


class VersionRewritten(Exception):
    """An erasure rewrote a version while it was being read. Reading it again from the start will work."""


class StoredVersion(NamedTuple):
    """This is a version's row in the table `versions`."""

    name: str
    version: int
    algorithm: str
    task: str
    created: float
    stored_bytes: int
    checksum: str
    manifest_bytes: bytes

    def manifest(self) -> Manifest:
        """Verify the manifest's checksum, and parse it."""
        with translated_read_errors(self.name, self.version):
            if digest(self.manifest_bytes) != self.checksum:
                raise DamagedModel("its manifest fails its checksum")
            return Manifest.parse(self.manifest_bytes)


class VersionEntry(NamedTuple):
    """This is a version with its mutable metadata. `keep_last` and `revision` belong to its name."""

    stored: StoredVersion
    aliases: list[str]
    tags: dict[str, str]
    keep_last: int | None
    revision: int


def bump_revision(connection: Connection, name: str) -> int:
    """Increment the registry's revision, stamp the name with it, and return it. A new name gets its row here.

    Replicas poll the revision, so a transaction must call this if it changes what a reference means.
    """
    increment = counter.update().values(revision=counter.c.revision + 1).returning(counter.c.revision)
    revision: int = connection.execute(increment).scalar_one()
    stamp = names.update().where(names.c.name == name).values(revision=revision)
    if connection.execute(stamp).rowcount == 0:
        connection.execute(names.insert().values(name=name, last_version=0, revision=revision))
    return revision


def changes_since(connection: Connection, revision: int) -> tuple[int, dict[str, int]]:
    """Return the registry's latest revision, and the revision of each name that has changed since `revision`."""
    latest = connection.execute(sa.select(counter.c.revision)).scalar_one()
    if latest == revision:
        return latest, {}
    changed = sa.select(names.c.name, names.c.revision).where(names.c.revision > revision)
    return latest, {row.name: row.revision for row in connection.execute(changed)}


def resolve(connection: Connection, ref: Ref) -> tuple[int, int]:
    """Return the version that a reference means, and its name's revision at that moment, or raise `NotFound`."""
    if ref.alias:
        target = sa.select(aliases.c.version).where(aliases.c.name == ref.name, aliases.c.alias == ref.alias)
    elif ref.version is not None:
        target = _select_newest(ref.name).where(versions.c.version == ref.version)
    else:
        target = _select_newest(ref.name)
    # One statement reads both, so that they are consistent without a lock.
    query = sa.select(target.scalar_subquery(), names.c.revision).where(names.c.name == ref.name)
    row = connection.execute(query).first()
    if row is None or row[0] is None:
        raise _not_found(connection, ref)
    version, revision = row
    return version, revision


def _select_newest(name: str) -> sa.Select[Any]:
    return sa.select(sa.func.max(versions.c.version)).where(versions.c.name == name)


def _select_names_in_use() -> sa.Select[Any]:
    return sa.select(names.c.name).where(sa.exists().where(versions.c.name == names.c.name))


def _not_found(connection: Connection, ref: Ref) -> NotFound:
    """Make the error that says which part of a reference does not exist, and what does."""
    newest = connection.scalar(_select_newest(ref.name))
    if newest is None:
        known_names = connection.scalars(_select_names_in_use().limit(_MAX_NAMES_TO_SUGGEST_FROM))
        suggestion = closest_name(ref.name, known_names)
        hint = f" Did you mean {quote(suggestion)}?" if suggestion else ""
        return NotFound(f"There is no model {quote(ref.name)}.{hint}")
    if ref.alias:
        known_aliases = sorted(connection.scalars(sa.select(aliases.c.alias).where(aliases.c.name == ref.name)))
        return NotFound(f"{ref.name} has no alias {quote(ref.alias)}. It has {quote_all(known_aliases) or 'none'}.")
    return NotFound(f"{ref.name} has no version {ref.version}. Its newest is {newest}.")


def read(connection: Connection, ref: Ref) -> StoredVersion:
    """Return the version that a reference means."""
    # Retention may delete the version between the two statements. The reference then means another, or none.
    while True:
        version, _ = resolve(connection, ref)
        row = connection.execute(versions.select().where(of_version(versions, ref.name, version))).first()
        if row is not None:
            return StoredVersion(*row)


def read_all(connection: Connection, name: str) -> list[StoredVersion]:
    """Return all versions of a name, oldest first."""
    rows = connection.execute(versions.select().where(versions.c.name == name).order_by(versions.c.version))
    return [StoredVersion(*row) for row in rows]


def read_next(connection: Connection, name: str, after: int) -> StoredVersion | None:
    """Return a name's first version with a number above `after`, if there is one."""
    later = versions.select().where(versions.c.name == name, versions.c.version > after)
    row = connection.execute(later.order_by(versions.c.version).limit(1)).first()
    return None if row is None else StoredVersion(*row)


def entry(connection: Connection, ref: Ref) -> VersionEntry:
    """Return the version that a reference means, with its aliases and tags."""
    return _with_metadata(connection, [read(connection, ref)])[0]


def page(
    connection: Connection, equal: Mapping[str, str], tagged: Mapping[str, str], after: Ref | None, size: int
) -> tuple[list[VersionEntry], Ref | None]:
    """Return up to `size` versions that follow `after`, and the `after` of the next page if there is one.

    `equal` has the values that columns must have, where "" allows any. `tagged` has the tags that a version must have.
    """
    keys, cursor = select_page(connection, equal, tagged, after, size)
    rows = connection.execute(versions.select().where(of_versions(versions, keys))).all()
    return _with_metadata(connection, sorted(StoredVersion(*row) for row in rows)), cursor


def _with_metadata(connection: Connection, listed: Sequence[StoredVersion]) -> list[VersionEntry]:
    query = sa.select(names.c.name, names.c.keep_last, names.c.revision)
    query = query.where(names.c.name.in_({stored.name for stored in listed}))
    name_rows = {row.name: row for row in connection.execute(query)}
    entries = {}
    for stored in listed:
        name_row = name_rows[stored.name]
        entries[stored.name, stored.version] = VersionEntry(stored, [], {}, name_row.keep_last, name_row.revision)

    keys = list(entries)
    for row in connection.execute(aliases.select().where(of_versions(aliases, keys)).order_by(aliases.c.alias)):
        entries[row.name, row.version].aliases.append(row.alias)
    for row in connection.execute(tags.select().where(of_versions(tags, keys))):
        entries[row.name, row.version].tags[row.key] = row.value
    return list(entries.values())


def names_in_use(connection: Connection) -> set[str]:
    """Return the names that have at least one version."""
    return set(connection.scalars(_select_names_in_use()))


def with_numbers(connection: Connection, numbers: set[int | None]) -> set[Ref]:
    """Return the versions, of any name, that have one of these numbers."""
    query = sa.select(versions.c.name, versions.c.version).where(versions.c.version.in_(numbers))
    return {Ref(name, version) for name, version in connection.execute(query)}


def numbers_from(connection: Connection, name: str, first: int) -> tuple[set[int], int]:
    """Return the numbers of a name's versions from `first` on, and a revision that they are at least as recent as."""
    revision = connection.scalar(sa.select(names.c.revision).where(names.c.name == name)) or 0
    query = sa.select(versions.c.version).where(versions.c.name == name, versions.c.version >= first)
    return set(connection.scalars(query)), revision


def next_number(connection: Connection, name: str) -> int:
    """Return the number that `add` will give to a name's next version."""
    return connection.execute(sa.select(names.c.last_version + 1).where(names.c.name == name)).scalar_one()


def add(connection: Connection, name: str, manifest: Manifest, contents: Mapping[str, bytes]) -> int:
    """Add a name's next version, and return its number. The transaction must have called `bump_revision`."""
    increment = names.update().where(names.c.name == name).values(last_version=names.c.last_version + 1)
    version: int = connection.execute(increment.returning(names.c.last_version)).scalar_one()
    insert = versions.insert().values(
        name=name,
        version=version,
        algorithm=manifest.record.algorithm,
        task=manifest.record.task,
        created=now(connection),
        **_manifest_columns(manifest),
    )
    connection.execute(insert)
    segments.link(connection, name, version, manifest.state.digests(), contents)
    return version


def rewrite(connection: Connection, name: str, version: int, manifest: Manifest, contents: Mapping[str, bytes]) -> None:
    """Replace a version's manifest and segments with others, which must give the same answers."""
    update = versions.update().where(of_version(versions, name, version))
    connection.execute(update.values(**_manifest_columns(manifest)))
    connection.execute(version_segments.delete().where(of_version(version_segments, name, version)))
    segments.link(connection, name, version, manifest.state.digests(), contents)


def _manifest_columns(manifest: Manifest) -> dict[str, Any]:
    data = manifest.to_bytes()
    return {"manifest": data, "checksum": digest(data), "stored_bytes": len(data) + manifest.state.total_bytes()}


def set_tags(
    connection: Connection, name: str, version: int, changes: Mapping[str, str], remove: Sequence[str] = ()
) -> None:
    """Remove a version's tags with the keys in `remove`, and then set those in `changes`."""
    delete = tags.delete().where(of_version(tags, name, version)).returning(tags.c.key, tags.c.value)
    kept = {key: value for key, value in connection.execute(delete) if key not in remove}
    new_tags = check_tags(kept | dict(changes))
    if new_tags:
        rows = [{"name": name, "version": version, "key": key, "value": value} for key, value in new_tags.items()]
        connection.execute(tags.insert(), rows)


@contextmanager
def translated_read_errors(name: str, version: int) -> Iterator[None]:
    """Translate a failure to read a stored version into an error that names the version."""
    try:
        yield
    except DamagedModel as error:
        raise DataLoss(
            f"{name}:{version} is damaged in the database: {error}. Restore a backup, import it, or train it again."
        ) from None
    except NewerFormat as error:
        raise FailedPrecondition(f"{name}:{version} is from a later release: {error}.") from None


def segment_reader(database: Database, stored: StoredVersion) -> SegmentReader:
    """Return a function that reads a version's segments, each in a transaction of its own.

    It raises `NotFound` if the version has been deleted meanwhile, and `VersionRewritten` if it has been rewritten.
    """

    def read_segment(segment_digest: str) -> bytes:
        data = segments.read(database, stored.name, segment_digest)
        if data is not None:
            return data
        with database.read() as connection:
            current = read(connection, Ref(stored.name, stored.version))
            if current.checksum != stored.checksum:
                raise VersionRewritten
        raise DamagedModel(f"segment {segment_digest[:12]} is missing")

    return read_segment


def use_stored[T](database: Database, ref: Ref, use: Callable[[StoredVersion, Manifest, SegmentReader], T]) -> T:
    """Return `use(version, manifest, read_segment)`. If the version is rewritten meanwhile, `use` is called again."""
    while True:
        with database.read() as connection:
            stored = read(connection, ref)
        with suppress(VersionRewritten), translated_read_errors(stored.name, stored.version):
            return use(stored, stored.manifest(), segment_reader(database, stored))
