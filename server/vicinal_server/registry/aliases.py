"""Aliases and their history. The caller holds the registry's lock, and has touched the name."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Row

from vicinal.errors import Aborted, DataLoss, FailedPrecondition
from vicinal_models.core.errors import quote, quote_all
from vicinal_models.storage.record import Record
from vicinal_server.core.refs import Ref
from vicinal_server.registry import versions
from vicinal_server.registry.database import now
from vicinal_server.registry.tables import aliases, moves, names
from vicinal_server.registry.tables import versions as version_rows

Move = Row[Any]


def point(
    connection: Connection, alias: Ref, version: int, actor: str, expected: int | None = None, force: bool = False
) -> Move:
    current = _current(connection, alias, expected)
    if current is None:
        return _record(connection, alias, "set", version, None, None, actor)
    if current.version == version:
        # Setting it where it is leaves no step for a rollback to waste.
        return _record(connection, alias, "set", version, version, current.returns_to, actor)
    if not force and (differences := _differences(connection, alias.name, current.version, version)):
        raise FailedPrecondition(
            f"Moving {alias} from version {current.version} would break its callers: {'; '.join(differences)}. "
            "Nothing was changed. If they are ready for that, set the alias with `force`."
        )
    return _record(connection, alias, "set", version, current.version, current.id, actor)


def roll_back(connection: Connection, alias: Ref, actor: str, expected: int | None) -> Move:
    current = _existing(connection, alias, expected)
    earlier = _fallback(connection, current)
    if earlier is None:
        raise FailedPrecondition(f"{alias} is at version {current.version}, and has no earlier one to return to.")
    return _record(connection, alias, "rollback", earlier.version, current.version, earlier.returns_to, actor)


def remove(connection: Connection, alias: Ref, actor: str, expected: int | None = None) -> Move:
    return _record(connection, alias, "remove", None, _existing(connection, alias, expected).version, None, actor)


def rollback_target(connection: Connection, alias: Ref) -> int | None:
    current = _current(connection, alias, None)
    earlier = None if current is None else _fallback(connection, current)
    return None if earlier is None else earlier.version


def needs(connection: Connection, name: str) -> tuple[dict[str, int], dict[str, int]]:
    """By alias: the version that it points at, and the one that it would roll back to."""
    current = connection.execute(_in_force(name).order_by(aliases.c.alias)).all()
    earlier = [_fallback(connection, move) for move in current]
    return (
        {move.alias: move.version for move in current},
        {move.alias: move.version for move in earlier if move is not None},
    )


def history(connection: Connection, name: str, alias: str, after: int, size: int) -> list[Move]:
    if connection.scalar(sa.select(names.c.name).where(names.c.name == name)) is None:
        versions.resolve(connection, Ref(name))
    query = moves.select().where(moves.c.name == name, moves.c.id > after).order_by(moves.c.id).limit(size)
    return list(connection.execute(query.where(moves.c.alias == alias) if alias else query))


def get_move(connection: Connection, move: int) -> Move:
    return connection.execute(moves.select().where(moves.c.id == move)).one()


def in_use(connection: Connection) -> list[tuple[Ref, int]]:
    """Every alias, the latest moved first, with its version's stored size."""
    same = sa.and_(version_rows.c.name == aliases.c.name, version_rows.c.version == aliases.c.version)
    query = sa.select(aliases.c.name, aliases.c.alias, version_rows.c.stored_bytes).where(same)
    rows = connection.execute(query.order_by(aliases.c.move.desc()))
    return [(Ref(name, alias=alias), size) for name, alias, size in rows]


def _in_force(name: str) -> sa.Select[Any]:
    return moves.select().where(moves.c.id == aliases.c.move, aliases.c.name == name)


def _current(connection: Connection, alias: Ref, expected: int | None) -> Move | None:
    current = connection.execute(_in_force(alias.name).where(aliases.c.alias == alias.alias)).first()
    if expected is not None and expected != (current.version if current else 0):
        actual = f"is at version {current.version}" if current else "does not exist"
        wanted = f"at version {expected}" if expected else "not to exist"
        raise Aborted(f"{alias} {actual}, but was expected {wanted}. Nothing was changed.")
    return current


def _existing(connection: Connection, alias: Ref, expected: int | None) -> Move:
    versions.resolve(connection, alias)
    current = _current(connection, alias, expected)
    assert current is not None
    return current


def _fallback(connection: Connection, current: Move) -> Move | None:
    """The nearest move down the stack whose version is another, and still exists."""
    exists = sa.exists().where(version_rows.c.name == moves.c.name, version_rows.c.version == moves.c.version)
    move = current
    while move.returns_to is not None:
        move = connection.execute(sa.select(moves, exists.label("kept")).where(moves.c.id == move.returns_to)).one()
        if move.kept and move.version != current.version:
            return move
    return None


def _record(
    connection: Connection,
    alias: Ref,
    action: str,
    version: int | None,
    previous: int | None,
    returns_to: int | None,
    actor: str,
) -> Move:
    key = {"name": alias.name, "alias": alias.alias}
    revision = sa.select(names.c.revision).where(names.c.name == alias.name).scalar_subquery()
    values = {"action": action, "version": version, "previous": previous, "returns_to": returns_to, "actor": actor}
    insert = moves.insert().values(**key, **values, time=now(connection), revision=revision)
    move = connection.execute(insert.returning(*moves.c)).one()
    connection.execute(aliases.delete().where(aliases.c.name == alias.name, aliases.c.alias == alias.alias))
    if version is not None:
        connection.execute(aliases.insert().values(**key, version=version, move=move.id))
    return move


def _differences(connection: Connection, name: str, old_version: int, new_version: int) -> list[str]:
    new = versions.read(connection, Ref(name, new_version)).manifest().record
    try:
        old = versions.read(connection, Ref(name, old_version)).manifest().record
    except DataLoss:
        return []
    return _breaking_changes(old, new)


def _breaking_changes(old: Record, new: Record) -> list[str]:
    was, will_be = ({column.name.casefold(): column.kind for column in record.columns} for record in (old, new))
    changes = []
    if old.task != new.task:
        changes.append(f"the task changes from {old.task} to {new.task}")
    elif old.classes and type(old.classes[0]) is not type(new.classes[0]):
        changes.append(f"labels change their type, from {quote(old.classes[0])} to {quote(new.classes[0])}")
    if added := [column.name for column in new.columns if column.name.casefold() not in was]:
        changes.append(f"it newly requires {quote_all(added)}")
    elif len(was) == len(will_be) and list(was) != list(will_be):
        changes.append(f"its columns come in another order, {quote_all(will_be)}, so unnamed ones would be misread")
    retyped = [name for name in will_be if was.get(name, will_be[name]) != will_be[name]]
    changes += [f"column {quote(name)} changes from {was[name]} to {will_be[name]}" for name in retyped[:5]]
    changes += _changed_formats(old, new)[:5]
    dropped = [part for part, value in old.policy if value is not None and getattr(new.policy, part) is None]
    if dropped and old.task == new.task:
        changes.append(
            f"it decides without the stored {' and '.join(f'`{part}`' for part in dropped)}, which `retrain` keeps"
        )
    return changes


def _changed_formats(old: Record, new: Record) -> list[str]:
    """Where the same text would be read as another value."""
    formats = {column.name.casefold(): column.format for column in old.columns}
    changes = []
    for column in new.columns:
        for field in ("decimal", "date_order", "unit"):
            before, after = (
                getattr(formats.get(column.name.casefold()), field, None),
                getattr(column.format, field, None),
            )
            if before and after and before != after:
                changes.append(f"the `{field}` of column {quote(column.name)} changes from {before!r} to {after!r}")
    return changes
