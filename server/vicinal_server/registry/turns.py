"""A first-come, first-served queue for the updates of one name, shared by all replicas.

Without it, a slow update would always be overtaken by quick ones. A place in the queue is leased, so a dead
holder delays the others only briefly. The queue gives fairness alone: each commit still checks its own basis.
"""

import threading
import time
from contextlib import suppress
from typing import Self

import sqlalchemy as sa
from sqlalchemy import Connection

from vicinal.errors import VicinalError
from vicinal_server.registry.database import Database, now
from vicinal_server.registry.tables import turns

LEASE_SECONDS = 5.0

_RENEW_SECONDS = 1.0
_SHORTEST_POLL, _LONGEST_POLL = 0.002, 0.05


class Turn:
    """One update's place in its name's queue. It has none until `wait` is called, and gives it up on exit."""

    def __init__(self, database: Database, name: str) -> None:
        self._database, self._name = database, name
        self._number: int | None = None
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if self._number is not None:
            # If this fails, the lease runs out.
            with suppress(VicinalError), self._database.write() as connection:
                connection.execute(turns.delete().where(turns.c.number == self._number))

    def is_due(self, connection: Connection) -> bool:
        """Whether no other update is ahead of this one. With no place, all that are queued are ahead."""
        ahead = sa.select(turns.c.number).where(turns.c.name == self._name, turns.c.lease_until > now(connection))
        if self._number is not None:
            ahead = ahead.where(turns.c.number < self._number)
        return connection.scalar(ahead.limit(1)) is None

    def wait(self) -> None:
        """Join the queue, unless already in it, and return when it is this update's turn."""
        if self._number is None:
            self._join()
        pause = _SHORTEST_POLL
        while True:
            with self._database.read() as connection:
                if self.is_due(connection):
                    return
            time.sleep(pause)
            pause = min(1.5 * pause, _LONGEST_POLL)

    def _join(self) -> None:
        with self._database.write() as connection:
            # A lease that has only just run out may yet be renewed, by a holder that was held up.
            connection.execute(turns.delete().where(turns.c.lease_until < now(connection) - 3600))
            place = turns.insert().values(name=self._name, lease_until=now(connection) + LEASE_SECONDS)
            self._number = connection.execute(place.returning(turns.c.number)).scalar_one()
        threading.Thread(target=self._keep_leased, daemon=True).start()

    def _keep_leased(self) -> None:
        while not self._ended.wait(_RENEW_SECONDS):
            with suppress(VicinalError), self._database.write() as connection:
                own = turns.update().where(turns.c.number == self._number)
                connection.execute(own.values(lease_until=now(connection) + LEASE_SECONDS))
