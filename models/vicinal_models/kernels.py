"""How numeric kernels are compiled and spread over the cores."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREADS = max(1, int(os.environ.get("VICINAL_THREADS") or _CORES))

_pool = ThreadPoolExecutor(THREADS, thread_name_prefix="vicinal-kernel")


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It is serial and releases the GIL."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    # Where no folder is writable, each process compiles for itself.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """Compile a helper of kernels. It may not allocate, and so is spared atomic reference counting."""
    options = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, error_model="numpy", **options))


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
