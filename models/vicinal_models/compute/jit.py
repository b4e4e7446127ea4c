"""The decorators that compile numeric code with Numba.

A *kernel* is a compiled function that Python calls. It is serial and releases the GIL; `parallel.py` runs it on several
cores. Compiled code checks no array bounds, so stored state must be validated before a kernel reads it.
"""

from collections.abc import Callable
from typing import Any

import numba

from vicinal_models.compute.kernel_cache import KernelCache, is_cacheable

# Numba checks the types of compiled calls itself, and treats Python's and NumPy's numbers alike.
Function = Callable[..., Any]

# Without Numba's runtime (`_nrt`), passing an array costs no atomic reference count, but nothing can be allocated.
_INLINE_OPTIONS = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache the result on disk."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    if is_cacheable(function):
        compiled._cache = KernelCache(function)
    return compiled


def inline(function: Function) -> Function:
    """Compile a helper that is inlined into kernels. It may not allocate, and Python may not call it."""
    return numba.njit(function, error_model="numpy", **_INLINE_OPTIONS)


def inline_fastmath(function: Function) -> Function:
    """Like `inline`, but the compiler may reorder the arithmetic, which lets a sum use vector instructions."""
    return numba.njit(function, error_model="numpy", fastmath={"reassoc", "contract", "nsz"}, **_INLINE_OPTIONS)
