"""How numeric kernels are compiled and spread over the cores."""

import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

from vicinal_models import container, pacing
from vicinal_models.kernel_cache import KernelCache, is_cacheable

T = TypeVar("T")
Array = NDArray[Any]
# Numba checks the types of compiled calls itself, and treats Python's and NumPy's numbers alike.
Function = Callable[..., Any]

THREADS = max(1, int(os.environ.get("VICINAL_THREADS") or container.cores()))

_HELPER = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

# What a served call's piece should take. It bounds how long other calls wait, and how long abandoned work goes on.
PIECE_SECONDS = 0.025

_pool: ThreadPoolExecutor


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(THREADS, thread_name_prefix="vicinal-kernel")


_start_pool()
if hasattr(os, "register_at_fork"):
    # A forked child has none of the pool's threads, and may have its lock in a held state.
    os.register_at_fork(after_in_child=_start_pool)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It is serial and releases the GIL."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    if is_cacheable(function):
        compiled._cache = KernelCache(function)
    return compiled


def step(function: Function) -> Function:
    """Compile a helper of kernels. It may not allocate, and so is spared atomic reference counting."""
    return numba.njit(function, error_model="numpy", **_HELPER)


def loose(function: Function) -> Function:
    """Like `step`, but free to reorder its arithmetic, which lets a sum use vectors."""
    return numba.njit(function, error_model="numpy", fastmath={"reassoc", "contract", "nsz"}, **_HELPER)


def aligned(shape: tuple[int, ...], kind: type = np.float64) -> Array:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    room: Array = np.empty(size + 16, kind)
    skip = -room.ctypes.data % 64 // room.itemsize
    return room[skip : skip + size].reshape(shape)


def spread(work: Callable[[int, int], object], count: int, piece: int) -> None:
    """Call `work(start, stop)` for each piece of `range(count)`, on this thread and any idle ones.

    There is a checkpoint before each piece.
    """
    if count <= piece:
        pacing.checkpoint()
        work(0, count)
    else:
        _share(_Pieces(work, count, piece))


def spread_by_time(work: Callable[[int, int], object], count: int, piece: int, *, first: int, unit: int) -> None:
    """Like `spread`, for work whose cost is hard to foresee and whose results do not depend on the pieces.

    In a served call, pieces start at the size `first`, and then follow the measured time. They are multiples of
    `unit`, and at most `piece`.
    """
    if count <= min(first, piece) or pacing.current.pace is pacing.UNPACED:
        spread(work, count, piece)
        return

    def fitted(size: float) -> int:
        return min(max(int(size) // unit, 1) * unit, piece)

    def timed(start: int, stop: int) -> None:
        started = time.perf_counter()
        work(start, stop)
        growth = PIECE_SECONDS / max(time.perf_counter() - started, 1e-6)
        pieces.size = fitted((stop - start) * min(growth, 4))

    pieces = _Pieces(timed, count, fitted(first))
    _share(pieces)


class _Pieces:
    """A range that threads work through, `size` at a time."""

    def __init__(self, work: Callable[[int, int], object], count: int, size: int) -> None:
        self._work, self._count, self.size = work, count, size
        self._next, self._lock = 0, threading.Lock()

    def left(self) -> int:
        return -(-(self._count - self._next) // self.size)

    def take_one(self) -> bool:
        """Do the next piece. Returns whether there was one."""
        with self._lock:
            start = self._next
            stop = self._next = min(start + self.size, self._count)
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


def _share(pieces: _Pieces) -> None:
    """Work through the pieces. Helpers leave when another call needs their core, and are called again afterwards."""
    pace, helpers = pacing.current.pace, list[Future[None]]()
    try:
        while pieces.left():
            pace.checkpoint()
            for helper in [each for each in helpers if each.done()]:
                helpers.remove(helper)
                helper.result()
            if pace.has_spare_core():
                wanted = min(THREADS, pieces.left()) - 1 - len(helpers)
                helpers += [_pool.submit(pace.assist, pieces.take_one) for _ in range(wanted)]
            pieces.take_one()
        for helper in helpers:
            if not helper.cancel():
                # The helper's last piece may be long, and another call may need this thread's core meanwhile.
                while pace is not pacing.UNPACED and wait([helper], PIECE_SECONDS).not_done:
                    pace.checkpoint()
                helper.result()
    except BaseException:
        pieces.drop_rest()
        wait([helper for helper in helpers if not helper.cancel()])
        raise


def each_piece(work: Callable[[int, int], T], count: int, piece: int) -> list[T]:
    """Like `spread`, and gives the results in order: so their sum is the same at any thread count."""
    results: dict[int, T] = {}
    spread(lambda start, stop: results.__setitem__(start, work(start, stop)), count, piece)
    return [results[start] for start in sorted(results)]


def summed(work: Callable[[int, int], tuple[Any, ...]], count: int, piece: int) -> list[Any]:
    """Each of the results of `work`, summed over the pieces."""
    return [sum(parts) for parts in zip(*each_piece(work, count, piece), strict=True)]


def each(work: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    return each_piece(lambda start, _: work(items[start]), len(items), 1) if len(items) else []


def watched(work: Callable[[], T], look: Callable[[], object]) -> T:
    """Do long work that cannot call back, and `look` at how it is going every so often."""
    with ThreadPoolExecutor(1, thread_name_prefix="vicinal-kernel") as thread:
        future = thread.submit(work)
        while wait([future], 0.1).not_done:
            look()
        return future.result()
