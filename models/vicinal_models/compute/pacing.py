"""Checkpoints: the places between pieces of long work where a server may pause it or stop it.

A thread has no pace unless a server gives it one. Without one, as in training, a checkpoint does nothing.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


class Stopped(Exception):
    """Raised at a checkpoint, in work whose result is no longer wanted."""


class Pace:
    """A server's control over one call's work. This base class never pauses it, and lends it every core."""

    def checkpoint(self) -> None:
        """Return when the work may go on, or raise `Stopped`."""

    def has_spare_core(self) -> bool:
        return True

    def assist(self, take_piece: Callable[[], bool]) -> None:
        """On a helper thread: call `take_piece` until it finds none left, or until the core is needed elsewhere."""
        while take_piece():
            pass


UNPACED = Pace()


class _Current(threading.local):
    pace = UNPACED


current = _Current()


def checkpoint() -> None:
    current.pace.checkpoint()


def with_checkpoints(items: Iterable[T]) -> Iterator[T]:
    """The items, with a checkpoint before each. It is for long loops in Python."""
    check = current.pace.checkpoint
    for item in items:
        check()
        yield item


@contextmanager
def paced_by(pace: Pace) -> Iterator[None]:
    """Set this thread's pace. Work that other calls wait for, such as loading a model, needs `UNPACED`."""
    before, current.pace = current.pace, pace
    try:
        yield
    finally:
        current.pace = before
