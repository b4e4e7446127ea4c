"""How numeric kernels are compiled and spread over the cores."""

import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

from vicinal_models.kernel_cache import KernelCache, is_cacheable

T = TypeVar("T")
Array = NDArray[Any]
# Numba checks the types of compiled calls itself, and treats Python's and NumPy's numbers alike.
Function = Callable[..., Any]

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREADS = max(1, int(os.environ.get("VICINAL_THREADS") or _CORES))

_HELPER = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

_pool = ThreadPoolExecutor(THREADS, thread_name_prefix="vicinal-kernel")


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
    """Call `work(start, stop)` for each piece of `range(count)`, on this thread and any idle ones."""
    if count <= piece:
        work(0, count)
        return
    starts = iter(range(0, count, piece))
    lock = threading.Lock()

    def take_pieces() -> None:
        while True:
            with lock:
                start = next(starts, None)
            if start is None:
                return
            work(start, min(start + piece, count))

    helpers = [_pool.submit(take_pieces) for _ in range(min(THREADS, -(-count // piece)) - 1)]
    try:
        take_pieces()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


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
