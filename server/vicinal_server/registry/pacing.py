"""Pauses in a long run of writes, so that other processes get the database's lock too."""

import time

from vicinal_server.registry.database import Database

_BUSY_SECONDS = 0.3
# A process that waits for SQLite's lock tries as seldom as every 0.1 s, so it can miss any shorter pause.
_FREE_SECONDS = 0.11


class Pace:
    def __init__(self, database: Database) -> None:
        self._database, self._rested = database, time.monotonic()

    def give_way(self) -> None:
        """Call this between transactions."""
        if self._database.is_sqlite and time.monotonic() - self._rested > _BUSY_SECONDS:
            time.sleep(_FREE_SECONDS)
            self._rested = time.monotonic()
        else:
            self._database.give_way()
