"""This module keeps the process from forking in the middle of a transaction.

SQLite records in the process's memory which locks it holds. A child that inherited such a record would have no thread
to clear it, and could never write.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# After this long, a fork goes ahead although transactions are still open.
_FORK_TIMEOUT_SECONDS = 30


class _ForkGuard:
    """The guard is a readers-writer lock, in which transactions are the readers and forks are the writers."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        # A thread is listed once for each transaction that it has open.
        self._transaction_threads: list[int] = []
        self._pending_forks = 0
        self._changed = threading.Condition()

    @contextmanager
    def block_forks(self) -> Iterator[None]:
        """Make any fork wait until this block has ended."""
        thread = threading.get_ident()
        with self._changed:
            # A pending fork goes first, or busy threads would starve it. But a nested transaction must go on,
            # since the fork is waiting for the outer one.
            self._changed.wait_for(lambda: self._pending_forks == 0 or thread in self._transaction_threads)
            self._transaction_threads.append(thread)
        try:
            yield
        finally:
            with self._changed:
                self._transaction_threads.remove(thread)
                self._changed.notify_all()

    def before_fork(self) -> None:
        with self._changed:
            self._pending_forks += 1
            self._changed.wait_for(lambda: not self._transaction_threads, _FORK_TIMEOUT_SECONDS)

    def after_fork(self) -> None:
        with self._changed:
            self._pending_forks -= 1
            self._changed.notify_all()


_guard = _ForkGuard()
block_forks = _guard.block_forks

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_guard.before_fork, after_in_parent=_guard.after_fork, after_in_child=_guard.reset)
