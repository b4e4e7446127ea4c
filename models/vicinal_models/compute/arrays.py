"""The array type, and arrays that are laid out for vector instructions."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_CACHE_LINE_BYTES = 64
# Enough to reach the next cache line with elements of 4 bytes or more.
_SPARE_ELEMENTS = 16


def aligned_empty(shape: tuple[int, ...], dtype: type = np.float64) -> Array:
    """Allocate an array that starts on a cache line, so that no vector load straddles two lines."""
    size = math.prod(shape)
    buffer: Array = np.empty(size + _SPARE_ELEMENTS, dtype)
    bytes_to_next_line = -buffer.ctypes.data % _CACHE_LINE_BYTES
    start = bytes_to_next_line // buffer.itemsize
    return buffer[start : start + size].reshape(shape)
