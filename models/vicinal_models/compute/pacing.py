"""Checkpoints: the points between chunks of long work at which a server may pause it or cancel it.

Each thread has a *pace*, which says what its checkpoints do. Unless a server sets one, they do nothing, as in training.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager


class Stopped(Exception):
    """The error that a checkpoint raises in work whose result is no longer wanted."""


class Pace:
    """A server's control over one call's work. This base class never pauses it, and lends it every core."""

    def checkpoint(self) -> None:
        """Return when the work may go on, or raise `Stopped`."""

    def has_spare_core(self) -> bool:
        """Return whether the work may start a helper thread now."""
        return True

    def assist(self, run_next_chunk: Callable[[], bool], /) -> None:
        """Work on a helper thread, until `run_next_chunk` finds no chunk left or the core is needed elsewhere."""
        while run_next_chunk():
            pass


UNPACED = Pace()


class _ThreadPace(threading.local):
    """The holder of each thread's own pace."""

    pace = UNPACED


current = _ThreadPace()


def checkpoint() -> None:
    """Let this thread's pace pause the work here, or end it by raising `Stopped`."""
    current.pace.checkpoint()


def with_checkpoints[T](items: Iterable[T]) -> Iterator[T]:
    """Yield the items, with a checkpoint before each. It is for long loops in Python."""
    pace = current.pace
    for item in items:
        pace.checkpoint()
        yield item


@contextmanager
def paced_by(pace: Pace) -> Iterator[None]:
    """Set this thread's pace. Work that other calls wait for, such as loading a model, needs `UNPACED`."""
    previous = current.pace
    current.pace = pace
    try:
        yield
    finally:
        current.pace = previous
