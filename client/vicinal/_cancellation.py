"""This module cancels a call from outside the thread that makes it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from vicinal.errors import Cancelled


class Cancellation:
    """The cancellation scope of one SDK call, which may make several RPCs on several threads."""

    def __init__(self) -> None:
        self._cancelled = threading.Event()
        self._lock = threading.Lock()
        self._callbacks: list[Callable[[], object]] = []

    def run[T](self, work: Callable[[], T]) -> T:
        """Do work on this thread, within this scope."""
        self.raise_if_cancelled()
        token = CURRENT_CANCELLATION.set(self)
        try:
            return work()
        finally:
            CURRENT_CANCELLATION.reset(token)

    def cancel(self) -> None:
        """End the RPCs that are in flight, and forbid any more."""
        with self._lock:
            self._cancelled.set()
            callbacks = list(self._callbacks)
        for callback in callbacks:
            callback()

    def raise_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled("The call was cancelled.")

    def sleep(self, seconds: float) -> None:
        """Sleep, but raise `Cancelled` as soon as the call is cancelled."""
        self._cancelled.wait(seconds)
        self.raise_if_cancelled()

    @contextmanager
    def on_cancel(self, callback: Callable[[], object]) -> Iterator[None]:
        """Have `cancel` call the callback for as long as the block runs."""
        with self._lock:
            self._callbacks.append(callback)
        try:
            self.raise_if_cancelled()
            yield
        finally:
            with self._lock:
                self._callbacks.remove(callback)


CURRENT_CANCELLATION: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


@contextmanager
def cancellable(cancel: Callable[[], object]) -> Iterator[None]:
    """Run a block whose work `cancel` ends. It is called if the current call is cancelled, and always at the end."""
    cancellation = CURRENT_CANCELLATION.get()
    try:
        if cancellation is None:
            yield
        else:
            with cancellation.on_cancel(cancel):
                yield
    finally:
        cancel()
