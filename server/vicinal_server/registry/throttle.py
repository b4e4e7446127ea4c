"""This module pauses between the transactions of a long write, so that other writers are not starved.

SQLite has no queue for its lock: a waiting process just polls. PostgreSQL has one, and needs no pauses.
"""

import time

from vicinal_server.registry.database import Database

_SHORT_PAUSE_SECONDS = 0.005
# A process that waits for SQLite's lock polls as seldom as every 0.1 s, so it can miss any shorter pause.
_LONG_PAUSE_SECONDS = 0.11
_LONG_PAUSE_INTERVAL_SECONDS = 0.3


def pause_briefly(database: Database) -> None:
    """Give other writers a chance to take the lock. Call this between transactions."""
    if database.is_sqlite:
        time.sleep(_SHORT_PAUSE_SECONDS)


class WriteThrottle:
    """A throttle paces a run of transactions. Now and then it pauses for so long that a waiting process must notice."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._last_long_pause = time.monotonic()

    def pause(self) -> None:
        """Let other writers take the lock. Call this between transactions."""
        if self._database.is_sqlite and time.monotonic() - self._last_long_pause > _LONG_PAUSE_INTERVAL_SECONDS:
            time.sleep(_LONG_PAUSE_SECONDS)
            self._last_long_pause = time.monotonic()
        else:
            pause_briefly(self._database)
