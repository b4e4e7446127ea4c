"""This module moves aliases, and keeps their history.

Every change to an alias is recorded as a *move*. Each move links, by `returns_to`, to the move that a rollback would
restore. The links form a stack, so repeated rollbacks walk backwards instead of toggling between two versions.

The functions that change an alias need a write transaction that has called `versions.touch` for the name. Their
argument `expected` makes the change a compare-and-set: it is the version that the alias must point at, or 0 if the
alias must not exist.
"""

from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy import Connection, Row

from vicinal.errors import Aborted, DataLoss, FailedPrecondition
from vicinal_server.core.refs import Ref
from vicinal_server.registry import tables, versions
from vicinal_server.registry.compatibility import breaking_changes
from vicinal_server.registry.database import now
from vicinal_server.registry.tables import aliases, moves, names

# A row of the table `moves`.
Move = Row[Any]


def point(
    connection: Connection, alias: Ref, version: int, actor: str, expected: int | None = None, force: bool = False
) -> Move:
    """Point an alias at a version. Unless `force` is set, a move that would break the alias's callers is refused."""
    current = _current_move(connection, alias)
    _check_expected(alias, current, expected)
    if current is None:
        return _apply_move(connection, alias, "set", actor, version=version, previous=None, returns_to=None)

    if current.version == version:
        # The alias stays where it is, so there is nothing new for a rollback to undo.
        returns_to = current.returns_to
    else:
        if not force:
            _check_compatible(connection, alias, current.version, version)
        returns_to = current.id
    return _apply_move(
        connection, alias, "set", actor, version=version, previous=current.version, returns_to=returns_to
    )


def roll_back(connection: Connection, alias: Ref, actor: str, expected: int | None) -> Move:
    """Return an alias to the latest of its earlier versions that still exists."""
    current = _require_current_move(connection, alias, expected)
    earlier = _move_to_restore(connection, current)
    if earlier is None:
        raise FailedPrecondition(f"{alias} is at version {current.version}, and has no earlier one to return to.")
    return _apply_move(
        connection,
        alias,
        "rollback",
        actor,
        version=earlier.version,
        previous=current.version,
        returns_to=earlier.returns_to,
    )


def remove(connection: Connection, alias: Ref, actor: str, expected: int | None = None) -> Move:
    """Remove an alias. Its history stays."""
    current = _require_current_move(connection, alias, expected)
    return _apply_move(connection, alias, "remove", actor, version=None, previous=current.version, returns_to=None)


def rollback_target(connection: Connection, alias: Ref) -> int | None:
    """Return the version that a rollback would restore, or None if a rollback would fail."""
    current = _current_move(connection, alias)
    if current is None:
        return None
    earlier = _move_to_restore(connection, current)
    return None if earlier is None else earlier.version


def protected_versions(connection: Connection, name: str) -> tuple[dict[str, int], dict[str, int]]:
    """Return two maps from a name's aliases: to their current versions, and to those that a rollback would restore."""
    targets = {}
    rollback_targets = {}
    for move in connection.execute(_select_current_moves(name).order_by(aliases.c.alias)).all():
        targets[move.alias] = move.version
        earlier = _move_to_restore(connection, move)
        if earlier is not None:
            rollback_targets[move.alias] = earlier.version
    return targets, rollback_targets


def history(connection: Connection, name: str, alias: str, after: int, size: int) -> list[Move]:
    """List up to `size` of a name's moves with ids above `after`, oldest first. An empty `alias` stands for all."""
    # The history outlives the name's versions, so only a name that was never used is an error.
    if connection.scalar(sa.select(names.c.name).where(names.c.name == name)) is None:
        # This raises NotFound, with a suggestion.
        versions.resolve(connection, Ref(name))
    query = moves.select().where(moves.c.name == name, moves.c.id > after)
    if alias:
        query = query.where(moves.c.alias == alias)
    return list(connection.execute(query.order_by(moves.c.id).limit(size)))


def get_move(connection: Connection, move_id: int) -> Move:
    return connection.execute(moves.select().where(moves.c.id == move_id)).one()


def in_use(connection: Connection) -> list[tuple[Ref, int]]:
    """List the aliases of all names, the most recently moved first, each with its version's stored size in bytes."""
    target = tables.versions.c
    query = sa.select(aliases.c.name, aliases.c.alias, target.stored_bytes)
    query = query.where(target.name == aliases.c.name, target.version == aliases.c.version)
    rows = connection.execute(query.order_by(aliases.c.move.desc()))
    return [(Ref(row.name, alias=row.alias), row.stored_bytes) for row in rows]


def _select_current_moves(name: str) -> sa.Select[Any]:
    return moves.select().where(moves.c.id == aliases.c.move, aliases.c.name == name)


def _current_move(connection: Connection, alias: Ref) -> Move | None:
    """Return the move that put an alias where it is, or None if the alias does not exist."""
    return connection.execute(_select_current_moves(alias.name).where(aliases.c.alias == alias.alias)).first()


def _require_current_move(connection: Connection, alias: Ref, expected: int | None) -> Move:
    """Return the current move of an alias that must exist, and must be where it is expected."""
    # This raises NotFound if there is no such alias.
    versions.resolve(connection, alias)
    current = _current_move(connection, alias)
    assert current is not None
    _check_expected(alias, current, expected)
    return current


def _check_expected(alias: Ref, current: Move | None, expected: int | None) -> None:
    current_version = 0 if current is None else current.version
    if expected is None or expected == current_version:
        return
    actual = f"is at version {current_version}" if current_version else "does not exist"
    wanted = f"at version {expected}" if expected else "not to exist"
    raise Aborted(f"{alias} {actual}, but was expected {wanted}. Nothing was changed.")


def _check_compatible(connection: Connection, alias: Ref, old_version: int, new_version: int) -> None:
    new = versions.read(connection, Ref(alias.name, new_version)).manifest().record
    try:
        old = versions.read(connection, Ref(alias.name, old_version)).manifest().record
    except DataLoss:
        # An alias may always leave a damaged version.
        return
    changes = breaking_changes(old, new)
    if changes:
        raise FailedPrecondition(
            f"Moving {alias} from version {old_version} would break its callers: {'; '.join(changes)}. "
            "Nothing was changed. If they are ready for that, set the alias with `force`."
        )


def _move_to_restore(connection: Connection, current: Move) -> Move | None:
    """Return the nearest move down the stack whose version differs from the current one, and still exists."""
    target = tables.versions.c
    version_exists = sa.exists().where(target.name == moves.c.name, target.version == moves.c.version)
    move = current
    while move.returns_to is not None:
        query = sa.select(moves, version_exists.label("kept")).where(moves.c.id == move.returns_to)
        move = connection.execute(query).one()
        if move.kept and move.version != current.version:
            return move
    return None


def _apply_move(
    connection: Connection,
    alias: Ref,
    action: Literal["set", "rollback", "remove"],
    actor: str,
    *,
    version: int | None,
    previous: int | None,
    returns_to: int | None,
) -> Move:
    """Append a move to the history, and point the alias at `version`, or remove it if that is None."""
    insert = moves.insert().values(
        name=alias.name,
        alias=alias.alias,
        action=action,
        version=version,
        previous=previous,
        returns_to=returns_to,
        actor=actor,
        time=now(connection),
        revision=sa.select(names.c.revision).where(names.c.name == alias.name).scalar_subquery(),
    )
    move = connection.execute(insert.returning(*moves.c)).one()
    connection.execute(aliases.delete().where(aliases.c.name == alias.name, aliases.c.alias == alias.alias))
    if version is not None:
        connection.execute(aliases.insert().values(name=alias.name, alias=alias.alias, version=version, move=move.id))
    return move
