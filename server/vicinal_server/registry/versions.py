"""Names and their versions: finding, reading, listing, adding and tagging them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection

from vicinal.errors import DataLoss, FailedPrecondition, NotFound
from vicinal_models.core.errors import DamagedModel, NewerFormat, closest_name, quote, quote_all
from vicinal_models.core.state import digest
from vicinal_models.storage.record import Manifest
from vicinal_server.core.refs import Ref, check_tags
from vicinal_server.registry import segments
from vicinal_server.registry.database import Database, now
from vicinal_server.registry.tables import aliases, counter, names, tags, version_segments, versions

_PAGE_BYTES = 2 * 2**20

T = TypeVar("T")


class Rewritten(Exception):
    """Removed rows were erased from a version while it was being read."""


class Stored(NamedTuple):
    name: str
    version: int
    algorithm: str
    task: str
    created: float
    stored_bytes: int
    checksum: str
    manifest_bytes: bytes

    def manifest(self) -> Manifest:
        with reading(self.name, self.version):
            if digest(self.manifest_bytes) != self.checksum:
                raise DamagedModel("its manifest fails its checksum")
            return Manifest.parse(self.manifest_bytes)


class Entry(NamedTuple):
    """A version with what can change about it."""

    stored: Stored
    aliases: list[str]
    tags: dict[str, str]
    keep_last: int | None
    revision: int


@contextmanager
def reading(name: str, version: int) -> Iterator[None]:
    try:
        yield
    except DamagedModel as error:
        raise DataLoss(
            f"{name}:{version} is damaged in the database: {error}. Restore a backup, import it, or train it again."
        ) from None
    except NewerFormat as error:
        raise FailedPrecondition(f"{name}:{version} is from a later release: {error}.") from None


def touch(connection: Connection, name: str) -> int:
    """Record that a name has changed, so that every replica looks at it again. Returns the new revision."""
    raised = counter.update().values(revision=counter.c.revision + 1).returning(counter.c.revision)
    revision: int = connection.execute(raised).scalar_one()
    if not connection.execute(names.update().where(names.c.name == name).values(revision=revision)).rowcount:
        connection.execute(names.insert().values(name=name, last_version=0, revision=revision))
    return revision


def changes_since(connection: Connection, revision: int) -> tuple[int, dict[str, int]]:
    """The registry's revision, and the names that have changed since an earlier one."""
    latest = connection.execute(sa.select(counter.c.revision)).scalar_one()
    if latest == revision:
        return latest, {}
    changed = sa.select(names.c.name, names.c.revision).where(names.c.revision > revision)
    return latest, {row.name: row.revision for row in connection.execute(changed)}


def resolve(connection: Connection, ref: Ref) -> tuple[int, int]:
    """The version that a reference means, and its name's revision at that moment."""
    if ref.alias:
        version = sa.select(aliases.c.version).where(aliases.c.name == ref.name, aliases.c.alias == ref.alias)
    else:
        version = sa.select(sa.func.max(versions.c.version)).where(versions.c.name == ref.name)
        if ref.version is not None:
            version = version.where(versions.c.version == ref.version)
    found = connection.execute(
        sa.select(version.scalar_subquery(), names.c.revision).where(names.c.name == ref.name)
    ).first()
    if found is None or found[0] is None:
        raise _not_found(connection, ref)
    return found[0], found[1]


def _not_found(connection: Connection, ref: Ref) -> NotFound:
    newest = connection.scalar(sa.select(sa.func.max(versions.c.version)).where(versions.c.name == ref.name))
    if newest is None:
        in_use = sa.exists().where(versions.c.name == names.c.name)
        close = closest_name(ref.name, connection.scalars(sa.select(names.c.name).where(in_use).limit(1000)))
        return NotFound(f"There is no model {quote(ref.name)}." + (f" Did you mean {quote(close)}?" if close else ""))
    if ref.alias:
        known = list(connection.scalars(sa.select(aliases.c.alias).where(aliases.c.name == ref.name)))
        return NotFound(f"{ref.name} has no alias {quote(ref.alias)}. It has {quote_all(sorted(known)) or 'none'}.")
    return NotFound(f"{ref.name} has no version {ref.version}. Its newest is {newest}.")


def read(connection: Connection, ref: Ref) -> Stored:
    while True:
        # The version may be pruned between the two statements. Then the reference means another, or none.
        version, _ = resolve(connection, ref)
        row = connection.execute(versions.select().where(*_is(versions, ref.name, version))).first()
        if row is not None:
            return Stored(*row)


def _is(table: sa.TableClause, name: str, version: int) -> tuple[Any, Any]:
    return table.c.name == name, table.c.version == version


def entry(connection: Connection, ref: Ref) -> Entry:
    return _entries(connection, [read(connection, ref)])[0]


def page(
    connection: Connection, equal: Mapping[str, str], tagged: Mapping[str, str], after: Ref | None, size: int
) -> tuple[list[Entry], Ref | None]:
    """The versions that follow `after` and pass the filters; and where to go on, if there are more."""
    keys = sa.select(versions.c.name, versions.c.version, sa.func.length(versions.c.manifest))
    keys = keys.where(*(versions.c[column] == value for column, value in equal.items() if value))
    for key, value in tagged.items():
        having = sa.select(tags.c.name, tags.c.version).where(tags.c.key == key, tags.c.value == value)
        keys = keys.where(_key(versions).in_(having))
    if after is not None:
        same_name = equal.get("name") == after.name
        keys = keys.where(versions.c.version > after.version if same_name else _key(versions) > after[:2])
    found = connection.execute(keys.order_by(versions.c.name, versions.c.version).limit(size + 1)).all()
    wanted: list[tuple[str, int]] = []
    room = _PAGE_BYTES
    for name, version, length in found[:size]:
        if wanted and length > room:
            break
        wanted.append((name, version))
        room -= length
    rows = connection.execute(versions.select().where(*_among(versions, wanted))).all()
    listed = sorted(Stored(*row) for row in rows)
    return _entries(connection, listed), Ref(*wanted[-1]) if len(found) > len(wanted) else None


def _key(table: sa.TableClause) -> Any:
    return sa.tuple_(table.c.name, table.c.version)


def _among(table: sa.TableClause, keys: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
    """SQLite scans the table for a list of pairs, but uses the index for two lists."""
    pairs = [key[:2] for key in keys]
    return (
        table.c.name.in_({name for name, _ in pairs}),
        table.c.version.in_({version for _, version in pairs}),
        _key(table).in_(pairs),
    )


def _entries(connection: Connection, listed: Sequence[Stored]) -> list[Entry]:
    rules = sa.select(names.c.name, names.c.keep_last, names.c.revision)
    rules = rules.where(names.c.name.in_({stored.name for stored in listed}))
    by_name = {name: rest for name, *rest in connection.execute(rules)}
    entries = {stored[:2]: Entry(stored, [], {}, *by_name[stored.name]) for stored in listed}
    for row in connection.execute(aliases.select().where(*_among(aliases, listed)).order_by(aliases.c.alias)):
        entries[row.name, row.version].aliases.append(row.alias)
    for row in connection.execute(tags.select().where(*_among(tags, listed))):
        entries[row.name, row.version].tags[row.key] = row.value
    return list(entries.values())


def all_of(connection: Connection, name: str) -> list[Stored]:
    rows = connection.execute(versions.select().where(versions.c.name == name).order_by(versions.c.version))
    return [Stored(*row) for row in rows]


def numbers_from(connection: Connection, name: str, first: int) -> tuple[set[int], int]:
    """Which of a name's versions exist from `first` on, as of at least the revision given with them."""
    revision = connection.scalar(sa.select(names.c.revision).where(names.c.name == name)) or 0
    query = sa.select(versions.c.version).where(versions.c.name == name, versions.c.version >= first)
    return set(connection.scalars(query)), revision


def next_number(connection: Connection, name: str) -> int:
    return connection.execute(sa.select(names.c.last_version + 1).where(names.c.name == name)).scalar_one()


def add(connection: Connection, name: str, manifest: Manifest, contents: Mapping[str, bytes]) -> int:
    """Add the next version of a name that this transaction has touched."""
    numbered = names.update().where(names.c.name == name).values(last_version=names.c.last_version + 1)
    version: int = connection.execute(numbered.returning(names.c.last_version)).scalar_one()
    kind = {"algorithm": manifest.record.algorithm, "task": manifest.record.task}
    row = {"name": name, "version": version, **kind, **_manifest_columns(manifest)}
    connection.execute(versions.insert().values(**row, created=now(connection)))
    segments.link(connection, name, version, manifest.state.digests(), contents)
    return version


def rewrite(connection: Connection, name: str, version: int, manifest: Manifest, contents: Mapping[str, bytes]) -> None:
    """Store a version in another way that gives the same answers."""
    connection.execute(versions.update().where(*_is(versions, name, version)).values(**_manifest_columns(manifest)))
    connection.execute(version_segments.delete().where(*_is(version_segments, name, version)))
    segments.link(connection, name, version, manifest.state.digests(), contents)


def _manifest_columns(manifest: Manifest) -> dict[str, Any]:
    text = manifest.to_bytes()
    return {"manifest": text, "checksum": digest(text), "stored_bytes": len(text) + manifest.state.total_bytes()}


def reader(database: Database, stored: Stored) -> Callable[[str], bytes]:
    def read_segment(digest: str) -> bytes:
        data = segments.read(database, stored.name, digest)
        if data is not None:
            return data
        with database.read() as connection:
            # This raises NotFound if the version was deleted while it was being read.
            if read(connection, Ref(stored.name, stored.version)).checksum != stored.checksum:
                raise Rewritten
        raise DamagedModel(f"segment {digest[:12]} is missing")

    return read_segment


def use_stored(database: Database, ref: Ref, use: Callable[[Stored, Manifest, Callable[[str], bytes]], T]) -> T:
    """Call `use` with a version and a function that reads its segments; again, if it is rewritten meanwhile."""
    while True:
        with database.read() as connection:
            stored = read(connection, ref)
        with suppress(Rewritten), reading(stored.name, stored.version):
            return use(stored, stored.manifest(), reader(database, stored))


def set_tags(
    connection: Connection, name: str, version: int, changes: Mapping[str, str], remove: Sequence[str] = ()
) -> None:
    old = connection.execute(tags.delete().where(*_is(tags, name, version)).returning(tags.c.key, tags.c.value))
    new = check_tags({key: value for key, value in old if key not in remove} | dict(changes))
    if new:
        rows = [{"name": name, "version": version, "key": key, "value": value} for key, value in new.items()]
        connection.execute(tags.insert(), rows)
