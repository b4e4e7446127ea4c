"""This module tracks lineages. A lineage is a trained version with all the versions that updates have derived from it.

Each stored row has a serial number. Updates through an alias can make a lineage branch, so the next serial number is
kept here, where two branches cannot give the same one to different rows.
"""

from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from vicinal_server.registry.tables import lineages, names


class LineageTip(NamedTuple):
    """The tip is the state of a lineage after its latest update, on whichever branch."""

    version: int
    next_serial: int
    # Whether any update in the lineage has removed rows.
    has_removals: bool


def tip(connection: Connection, name: str, trained: int) -> LineageTip | None:
    """Return the tip of the lineage that starts at version `trained`, or None if that has never been updated."""
    query = sa.select(lineages.c.last_version, lineages.c.next_serial, lineages.c.removals)
    row = connection.execute(query.where(lineages.c.name == name, lineages.c.trained == trained)).first()
    if row is None:
        return None
    return LineageTip(row.last_version, row.next_serial, bool(row.removals))


def advance(connection: Connection, name: str, trained: int, to: LineageTip) -> None:
    """Store the new tip of the lineage that starts at version `trained`."""
    values = {"last_version": to.version, "next_serial": to.next_serial, "removals": int(to.has_removals)}
    update = lineages.update().where(lineages.c.name == name, lineages.c.trained == trained).values(**values)
    if connection.execute(update).rowcount == 0:
        connection.execute(lineages.insert().values(name=name, trained=trained, **values))


def schedule_erasure(connection: Connection, name: str) -> None:
    """Mark a name for erasure after a version was deleted, if any of its lineages has removed rows.

    The deleted version may have been the last to use a row that later versions removed.
    """
    has_removals = sa.exists().where(lineages.c.name == name, lineages.c.removals == 1)
    connection.execute(names.update().where(names.c.name == name, has_removals).values(erasure_due=names.c.revision))
