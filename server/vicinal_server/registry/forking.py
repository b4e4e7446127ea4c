"""Keeps a fork from happening in the middle of a transaction.

SQLite notes in the process's memory which locks it holds. A child that inherited such a note would have no thread
to clear it, and could never write.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_WAIT = 30


class _Transactions:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        # The thread of each open transaction.
        self._open: list[int] = []
        self._forks = 0
        self._changed = threading.Condition()

    @contextmanager
    def one(self) -> Iterator[None]:
        thread = threading.get_ident()
        with self._changed:
            # New ones wait for a fork, which busy threads would otherwise starve. A nested one must go on.
            self._changed.wait_for(lambda: not self._forks or thread in self._open)
            self._open.append(thread)
        try:
            yield
        finally:
            with self._changed:
                self._open.remove(thread)
                self._changed.notify_all()

    def pause(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: not self._open, _LONGEST_WAIT)

    def resume(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()


_transactions = _Transactions()
no_fork = _transactions.one

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_transactions.pause, after_in_parent=_transactions.resume, after_in_child=_transactions.reset
    )
