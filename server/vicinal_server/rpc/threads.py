"""The threads that answer costly questions, and how long a queue may grow before them."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from vicinal.errors import Overloaded
from vicinal_models.kernels import THREADS

_SIZE = 2 * THREADS + 2
# So many may always wait, since a few callers with large batches are no overload.
_SHORT_QUEUE = 16
_LONGEST_WAIT = 0.04
_MOST_BYTES = 256 * 2**20


class Computing:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_SIZE, thread_name_prefix="vicinal-answer")
        self._calls = self._bytes = 0
        self._usual_seconds = 0.001

    async def run(self, work: Callable[[], Any], size: int, *, may_refuse: bool = True) -> Any:
        waiting = self._calls - _SIZE
        is_long = waiting >= _SHORT_QUEUE and waiting * self._usual_seconds / _SIZE > _LONGEST_WAIT
        if may_refuse and waiting >= 0 and (is_long or self._bytes + size > _MOST_BYTES):
            raise Overloaded("The server has more work waiting than it can do soon. Try again.")

        def timed() -> Any:
            started = time.perf_counter()
            result = work()
            self._usual_seconds += 0.1 * (time.perf_counter() - started - self._usual_seconds)
            return result

        self._calls, self._bytes = self._calls + 1, self._bytes + size
        try:
            return await on(self._threads, timed)
        finally:
            self._calls, self._bytes = self._calls - 1, self._bytes - size


def on(threads: ThreadPoolExecutor, work: Callable[[], Any]) -> "asyncio.Future[Any]":
    """If the caller gives up while the work is still queued, it is dropped."""
    return asyncio.get_running_loop().run_in_executor(threads, work)
