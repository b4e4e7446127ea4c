"""The transport of `Client.local`: the service, called directly."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL

from vicinal.errors import FailedPrecondition, InvalidArgument, VicinalError
from vicinal.support.settings import Settings
from vicinal_server.core.failures import for_caller
from vicinal_server.service.service import Service

T = TypeVar("T")


def in_folder(folder: Path) -> "Local":
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidArgument(f"Cannot use {folder} as a folder: {error.strerror}.") from None
    return Local(Settings(URL.create("sqlite", database=str(folder.resolve() / "vicinal.db")).render_as_string()))


def on_database(url: str) -> "Local":
    """For managing keys without one. It leaves the jobs to the servers."""
    return Local(Settings(url, job_workers=0))


class Local:
    """A fork leaves the service's threads and workers with the parent, so a child starts a service of its own."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._is_closed = settings, False
        self._is_inherited, self._lock = False, threading.Lock()
        self._start()
        _clients.add(self)

    def _start(self) -> None:
        self._service = Service(self._settings)
        # Also when the client is dropped, or the interpreter exits.
        self._stop = weakref.finalize(self, self._service.close)

    def close(self) -> None:
        self._is_closed = True
        self._stop()

    def note_fork(self) -> None:
        """In a child: leave the parent's service alone. Most children never call, so they start nothing yet."""
        self._stop.detach()
        self._is_inherited, self._lock = True, threading.Lock()

    def _start_after_fork(self) -> None:
        with self._lock:
            if self._is_inherited:
                # Loaded models stay in memory that is shared with the parent.
                models = self._service.cache.all()
                self._start()
                self._service.routes.adopt(models)
                self._is_inherited = False

    def call(self, method: str, request: Any) -> Any:
        if self._is_closed:
            raise FailedPrecondition("This client has been closed.")
        try:
            if self._is_inherited:
                self._start_after_fork()
            return self._service.calls[method](request)
        except VicinalError:
            raise
        except Exception as error:
            raise for_caller(error) from None

    def send(self, method: str, requests: Callable[[], Iterator[Any]]) -> Any:
        return self.call(method, requests())

    def receive(self, method: str, request: Any, use: Callable[[Iterator[Any]], T]) -> T:
        return use(self.call(method, request))

    def converse(self, method: str, requests: Iterator[Any]) -> Iterator[Any]:
        return (self.call(method.removesuffix("Stream"), request) for request in requests)

    def is_ready(self) -> bool:
        return not self._is_closed


def _note_fork() -> None:
    for client in _clients:
        client.note_fork()


_clients: weakref.WeakSet[Local] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
