"""glibc keeps freed memory in a heap for each thread, which would put the cache far past its budget."""

import ctypes
import platform

_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8


def use_one_heap() -> None:
    if _LIBC:
        _LIBC.mallopt(_M_ARENA_MAX, 1)


def give_back() -> None:
    if _LIBC:
        _LIBC.malloc_trim(0)
