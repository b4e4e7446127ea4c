"""The parts of a running service that a handler may use."""

import threading
from typing import NamedTuple
from weakref import WeakValueDictionary

from vicinal.support.settings import Settings
from vicinal_server.access.keyring import Keyring
from vicinal_server.jobs.runner import JobRunner
from vicinal_server.registry.database import Database
from vicinal_server.serving.routes import Routes


class NameLocks:
    """A lock for each model name. It lasts for as long as anyone refers to it."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def for_name(self, name: str) -> threading.Lock:
        with self._lock:
            return self._locks.setdefault(name, threading.Lock())


class Backend(NamedTuple):
    """What every handler gets as its first argument."""

    settings: Settings
    database: Database
    keyring: Keyring
    routes: Routes
    runner: JobRunner
    # A name's updates take turns in this process, so as not to compute changes that cannot all be committed.
    update_locks: NameLocks
    # This is set while the server reports itself ready.
    ready: threading.Event
    # This is set once the service has stopped its jobs, for good.
    stopped: threading.Event
