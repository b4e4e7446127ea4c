"""Aligning a buffer that a kernel allocates for itself, where `compute.arrays.aligned_empty` cannot be called."""

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline

_CACHE_LINE_BYTES = 64
_FLOAT_BYTES = 8
# A buffer needs so many spare elements to be aligned.
FLOATS_PER_CACHE_LINE = _CACHE_LINE_BYTES // _FLOAT_BYTES


@inline
def first_aligned_index(buffer: Array) -> int:
    """Return the index of the first element of a float64 buffer that starts a cache line."""
    bytes_to_next_line = -np.int64(buffer.ctypes.data) % _CACHE_LINE_BYTES
    return int(bytes_to_next_line // _FLOAT_BYTES)
