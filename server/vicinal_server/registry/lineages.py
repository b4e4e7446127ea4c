"""For each trained version that has been updated: the last version made from it, and the next row number.

Updates through an alias can branch. Counting here keeps the branches from giving one number to two rows.
"""

from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from vicinal_server.registry.tables import lineages, names


class Tip(NamedTuple):
    version: int
    next_serial: int
    has_removals: bool


def tip(connection: Connection, name: str, trained: int) -> Tip | None:
    columns = sa.select(lineages.c.last_version, lineages.c.next_serial, lineages.c.removals)
    row = connection.execute(columns.where(lineages.c.name == name, lineages.c.trained == trained)).first()
    return row and Tip(row.last_version, row.next_serial, bool(row.removals))


def advance(connection: Connection, name: str, trained: int, to: Tip) -> None:
    values = {"last_version": to.version, "next_serial": to.next_serial, "removals": int(to.has_removals)}
    update = lineages.update().where(lineages.c.name == name, lineages.c.trained == trained)
    if not connection.execute(update.values(**values)).rowcount:
        connection.execute(lineages.insert().values(name=name, trained=trained, **values))


def note_deletion(connection: Connection, name: str) -> None:
    """The deleted version may have been the last to answer with a row that later ones removed."""
    has_removals = sa.exists().where(lineages.c.name == name, lineages.c.removals == 1)
    connection.execute(names.update().where(names.c.name == name, has_removals).values(erasure_due=names.c.revision))
