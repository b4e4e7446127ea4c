"""The transport of `Client.local`, which dispatches each call to a service in the same process."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import URL

from vicinal.errors import FailedPrecondition, InvalidArgument, VicinalError
from vicinal.support.settings import Settings
from vicinal_server.access.permissions import OWNER
from vicinal_server.core.failures import for_caller
from vicinal_server.service.methods import METHODS
from vicinal_server.service.service import Service


def in_folder(folder: Path) -> LocalTransport:
    """Return a transport to the SQLite registry in a folder, which is made if it does not exist."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidArgument(f"Cannot use {folder} as a folder: {error.strerror}.") from None
    url = URL.create("sqlite", database=str(folder.resolve() / "vicinal.db"))
    return LocalTransport(Settings(url.render_as_string()))


def on_database(url: str) -> LocalTransport:
    """Return a transport to a server's own database, to manage keys without one. It leaves the jobs to the servers."""
    return LocalTransport(Settings(url, job_workers=0))


class LocalTransport:
    """The SDK's `Transport` interface, over a service of its own.

    A fork leaves the service's threads and workers with the parent, so a child starts another at its first call.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._is_closed = False
        # This is true in a forked child, until it has a service of its own.
        self._is_inherited = False
        self._lock = threading.Lock()
        self._start_service()
        _transports.add(self)

    def call(self, method: str, request: Any) -> Any:
        if self._is_closed:
            raise FailedPrecondition("This client has been closed.")
        try:
            if self._is_inherited:
                self._restart_after_fork()
            return self._service.dispatcher.dispatch(OWNER, METHODS[method], request)
        except VicinalError:
            raise
        except Exception as error:
            raise for_caller(error) from None

    def send(self, method: str, requests: Callable[[], Iterator[Any]]) -> Any:
        return self.call(method, requests())

    def receive[T](self, method: str, request: Any, use: Callable[[Iterator[Any]], T]) -> T:
        return use(self.call(method, request))

    def converse(self, method: str, requests: Iterator[Any]) -> Iterator[Any]:
        return (self.call(method, request) for request in requests)

    def is_ready(self) -> bool:
        return not self._is_closed

    def close(self) -> None:
        self._is_closed = True
        self._stop_service()

    def note_fork(self) -> None:
        """In a forked child, leave the parent's service alone. Most children never call, so this starts nothing."""
        self._stop_service.detach()
        self._is_inherited = True
        # Another thread may have held the old one at the fork.
        self._lock = threading.Lock()

    def _start_service(self) -> None:
        # The log belongs to the user's program, which knows what it changes.
        self._service = Service(self._settings, logs_changes=False)
        # This also runs when the client is dropped, or the interpreter exits.
        self._stop_service = weakref.finalize(self, self._service.close)

    def _restart_after_fork(self) -> None:
        with self._lock:
            if self._is_inherited:
                # Loaded models stay in memory that is shared with the parent.
                models = self._service.cache.all()
                self._start_service()
                self._service.routes.adopt(models)
                self._is_inherited = False


def _note_fork() -> None:
    for transport in _transports:
        transport.note_fork()


_transports: weakref.WeakSet[LocalTransport] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
