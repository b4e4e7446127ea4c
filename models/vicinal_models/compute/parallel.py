"""Running serial kernels on several cores, by splitting a range of rows into chunks.

The calling thread always works too. Between chunks is a checkpoint (`pacing.py`), where a server may pause or stop
the call.
"""

import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from vicinal_models.compute import container, pacing

# Does the work for `range(start, stop)`.
RangeWork = Callable[[int, int], object]

THREADS = max(1, int(os.environ.get("VICINAL_THREADS") or container.cores()))

# How long a served call's chunk should take. It bounds how long other calls wait, and how long abandoned work goes on.
CHUNK_SECONDS = 0.025
_MAX_CHUNK_GROWTH = 4
_POLL_SECONDS = 0.1

_pool: ThreadPoolExecutor


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(THREADS, thread_name_prefix="vicinal-kernel")


_start_pool()
if hasattr(os, "register_at_fork"):
    # A forked child has none of the pool's threads, and may have its lock in a held state.
    os.register_at_fork(after_in_child=_start_pool)


def parallel_for(work: RangeWork, count: int, chunk_size: int) -> None:
    """Call `work(start, stop)` for each chunk of `range(count)`, on this thread and on any idle ones."""
    if count <= chunk_size:
        pacing.checkpoint()
        work(0, count)
    else:
        _run_on_idle_threads(_ChunkQueue(work, count, chunk_size))


def parallel_for_timed(work: RangeWork, count: int, chunk_size: int, *, first: int, unit: int) -> None:
    """Like `parallel_for`, for work whose cost is hard to foresee and whose results do not depend on the chunks.

    In a served call, chunks start at the size `first`, and then grow or shrink to take about `CHUNK_SECONDS`. They are
    multiples of `unit`, and at most `chunk_size`.
    """
    if count <= min(first, chunk_size) or pacing.current.pace is pacing.UNPACED:
        parallel_for(work, count, chunk_size)
        return

    def allowed_size(wanted: float) -> int:
        units = max(int(wanted) // unit, 1)
        return min(units * unit, chunk_size)

    def work_and_resize(start: int, stop: int) -> None:
        started = time.perf_counter()
        work(start, stop)
        seconds = max(time.perf_counter() - started, 1e-6)
        growth = min(CHUNK_SECONDS / seconds, _MAX_CHUNK_GROWTH)
        queue.chunk_size = allowed_size((stop - start) * growth)

    queue = _ChunkQueue(work_and_resize, count, allowed_size(first))
    _run_on_idle_threads(queue)


def map_chunks[T](work: Callable[[int, int], T], count: int, chunk_size: int) -> list[T]:
    """Like `parallel_for`, and return the chunks' results in order, so that their sum ignores the thread count."""
    results: dict[int, T] = {}

    def work_and_keep(start: int, stop: int) -> None:
        results[start] = work(start, stop)

    parallel_for(work_and_keep, count, chunk_size)
    return [results[start] for start in sorted(results)]


def sum_chunks(work: Callable[[int, int], tuple[Any, ...]], count: int, chunk_size: int) -> list[Any]:
    """Sum each element of the tuple that `work` returns over all the chunks."""
    results = map_chunks(work, count, chunk_size)
    return [sum(terms) for terms in zip(*results, strict=True)]


def parallel_map[T](work: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """Return `work(item)` for each item, in order."""
    if len(items) == 0:
        return []
    return map_chunks(lambda start, _: work(items[start]), len(items), 1)


def run_with_polling[T](work: Callable[[], T], poll: Callable[[], object]) -> T:
    """Run long work that cannot call back on another thread, and call `poll` ten times a second until it ends."""
    with ThreadPoolExecutor(1, thread_name_prefix="vicinal-kernel") as thread:
        future = thread.submit(work)
        while wait([future], _POLL_SECONDS).not_done:
            poll()
        return future.result()


class _ChunkQueue:
    """A range from which several threads take one chunk at a time."""

    def __init__(self, work: RangeWork, count: int, chunk_size: int) -> None:
        self.chunk_size = chunk_size
        self._work = work
        self._count = count
        self._next = 0
        self._lock = threading.Lock()

    def chunks_left(self) -> int:
        return (self._count - self._next + self.chunk_size - 1) // self.chunk_size

    def run_next(self) -> bool:
        """Run the next chunk, and return whether there was one."""
        with self._lock:
            start = self._next
            stop = min(start + self.chunk_size, self._count)
            self._next = stop
        if start == stop:
            return False
        try:
            self._work(start, stop)
        except BaseException:
            self.drop_rest()
            raise
        return True

    def drop_rest(self) -> None:
        with self._lock:
            self._next = self._count


def _run_on_idle_threads(queue: _ChunkQueue) -> None:
    """Empty the queue. Helper threads leave when another call needs their core, and are called again afterwards."""
    pace = pacing.current.pace
    helpers: list[Future[None]] = []
    try:
        while queue.chunks_left():
            pace.checkpoint()
            for finished in [helper for helper in helpers if helper.done()]:
                helpers.remove(finished)
                finished.result()
            if pace.has_spare_core():
                wanted = min(THREADS, queue.chunks_left()) - 1 - len(helpers)
                helpers += [_pool.submit(pace.assist, queue.run_next) for _ in range(wanted)]
            queue.run_next()
        for helper in helpers:
            _join(helper, pace)
    except BaseException:
        queue.drop_rest()
        wait([helper for helper in helpers if not helper.cancel()])
        raise


def _join(helper: Future[None], pace: pacing.Pace) -> None:
    """Wait for a helper thread's last chunk, and raise its error if it had one."""
    if helper.cancel():
        return
    # That chunk may be long, and another call may need this thread's core meanwhile.
    while pace is not pacing.UNPACED and wait([helper], CHUNK_SECONDS).not_done:
        pace.checkpoint()
    helper.result()
