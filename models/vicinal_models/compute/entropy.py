"""The function x log2(x), from which entropies and information gains are summed."""

import math

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline


def x_log_x_table(max_count: int) -> Array:
    """Return x log2(x) for each whole number from 0 to `max_count`, as (max_count + 1,)."""
    counts = np.arange(max_count + 1.0)
    return counts * np.log2(np.maximum(counts, 1))


@inline
def x_log_x(x: float, table: Array) -> float:
    """Return x log2(x), or 0 unless x is positive. Whole numbers are looked up in an `x_log_x_table` of any length."""
    if x == np.floor(x) and 0 <= x < len(table):
        return table[np.uint64(x)]
    return x * math.log2(x) if x > 0 else 0.0
