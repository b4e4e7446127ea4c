"""Cancelling a call from outside the thread that makes it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from vicinal.errors import Cancelled

T = TypeVar("T")


class Cancellation:
    """The RPCs of one call of the SDK. `cancel` ends those in flight, and forbids any more."""

    def __init__(self) -> None:
        self._cancelled, self._lock = threading.Event(), threading.Lock()
        self._in_flight: list[Callable[[], object]] = []

    def run(self, work: Callable[[], T]) -> T:
        """Do work on this thread, as a part of the call."""
        self.check()
        token = CANCELLATION.set(self)
        try:
            return work()
        finally:
            CANCELLATION.reset(token)

    def cancel(self) -> None:
        with self._lock:
            self._cancelled.set()
            in_flight = list(self._in_flight)
        for cancel in in_flight:
            cancel()

    def check(self, pause: float = 0) -> None:
        """Raise `Cancelled` if the call has been cancelled, or is within `pause` seconds."""
        if self._cancelled.is_set() or (pause and self._cancelled.wait(pause)):
            raise Cancelled("The call was cancelled.")

    @contextmanager
    def covering(self, cancel: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            self._in_flight.append(cancel)
        try:
            self.check()
            yield
        finally:
            with self._lock:
                self._in_flight.remove(cancel)


CANCELLATION: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


@contextmanager
def in_flight(cancel: Callable[[], object]) -> Iterator[None]:
    """Work that `cancel` ends: when the present call is cancelled, and in any case when the block is left."""
    cancellation = CANCELLATION.get()
    try:
        if cancellation is None:
            yield
        else:
            with cancellation.covering(cancel):
                yield
    finally:
        cancel()
