"""x log x, which every entropy is a sum of."""

import math

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline


def x_log_x_table(most: int) -> Array:
    counts = np.arange(most + 1.0)
    return counts * np.log2(np.maximum(counts, 1))


@inline
def x_log_x(x: float, table: Array) -> float:
    """In bits. `table` has the answers for the first whole numbers."""
    if x == np.floor(x) and 0 <= x < len(table):
        return table[np.uint64(x)]
    return x * math.log2(x) if x > 0 else 0.0
