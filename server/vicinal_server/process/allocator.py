"""Controls for glibc's memory allocator. With any other C library they do nothing.

glibc keeps freed memory in a heap for each thread, which would take the model cache far past its budget.
"""

import ctypes
import platform

_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
# The `mallopt` parameter that limits the number of heaps, from malloc.h.
_M_ARENA_MAX = -8


def use_one_heap() -> None:
    """Make all threads allocate from the same heap."""
    if _LIBC:
        _LIBC.mallopt(_M_ARENA_MAX, 1)


def release_free_memory() -> None:
    """Return the heap's free pages to the operating system."""
    if _LIBC:
        _LIBC.malloc_trim(0)
