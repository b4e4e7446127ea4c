"""The transport of `Client.local`: the service, called directly."""

import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL

from vicinal.errors import FailedPrecondition, InvalidArgument, VicinalError
from vicinal_server.failures import for_caller
from vicinal_server.service import Service
from vicinal_server.settings import Settings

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
    def __init__(self, settings: Settings) -> None:
        self._service = Service(settings)
        # Also when the client is dropped, or the interpreter exits.
        self.close = weakref.finalize(self, self._service.close)

    def call(self, method: str, request: Any) -> Any:
        if not self.close.alive:
            raise FailedPrecondition("This client has been closed.")
        try:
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
        return self.close.alive
