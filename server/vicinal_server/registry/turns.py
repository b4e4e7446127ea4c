"""This module keeps a first-in, first-out queue for the updates of each name, shared by all replicas.

Updates are optimistic: one that is overtaken starts again. Without the queue, quick updates would starve a slow one.
A ticket in the queue is leased, so a dead holder delays the others only briefly. The queue gives only fairness, not
mutual exclusion: each commit still checks that the version it builds on is current.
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

_LEASE_SECONDS = 5.0
_HEARTBEAT_SECONDS = 1.0
# An expired ticket is kept for this long, since a holder that was only delayed may yet renew it.
_EXPIRED_RETENTION_SECONDS = 3600

_MIN_POLL_SECONDS = 0.002
_MAX_POLL_SECONDS = 0.05
_POLL_BACKOFF = 1.5


class UpdateTicket:
    """This is one update's ticket in its name's queue. It joins at the first `wait`, and leaves when `with` ends."""

    def __init__(self, database: Database, name: str) -> None:
        self._database = database
        self._name = name
        self._number: int | None = None
        self._released = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        if self._number is not None:
            # If this fails, the lease expires instead.
            with suppress(VicinalError), self._database.write() as connection:
                connection.execute(turns.delete().where(turns.c.number == self._number))

    def is_first(self, connection: Connection) -> bool:
        """Tell whether no other update is ahead of this one. Until it joins the queue, all that are in it are ahead."""
        ahead = sa.select(turns.c.number).where(turns.c.name == self._name, turns.c.lease_until > now(connection))
        if self._number is not None:
            ahead = ahead.where(turns.c.number < self._number)
        return connection.scalar(ahead.limit(1)) is None

    def wait(self) -> None:
        """Join the queue, unless this update is already in it, and block until it is first."""
        if self._number is None:
            self._enqueue()
        delay = _MIN_POLL_SECONDS
        while True:
            with self._database.read() as connection:
                if self.is_first(connection):
                    return
            time.sleep(delay)
            delay = min(_POLL_BACKOFF * delay, _MAX_POLL_SECONDS)

    def _enqueue(self) -> None:
        with self._database.write() as connection:
            long_expired = turns.c.lease_until < now(connection) - _EXPIRED_RETENTION_SECONDS
            connection.execute(turns.delete().where(long_expired))
            insert = turns.insert().values(name=self._name, lease_until=now(connection) + _LEASE_SECONDS)
            self._number = connection.execute(insert.returning(turns.c.number)).scalar_one()
        threading.Thread(target=self._send_heartbeats, daemon=True).start()

    def _send_heartbeats(self) -> None:
        """Renew the lease until the ticket is released."""
        while not self._released.wait(_HEARTBEAT_SECONDS):
            with suppress(VicinalError), self._database.write() as connection:
                update = turns.update().where(turns.c.number == self._number)
                connection.execute(update.values(lease_until=now(connection) + _LEASE_SECONDS))
