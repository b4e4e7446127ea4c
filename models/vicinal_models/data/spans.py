"""Refusing training columns whose numbers all lie too close together.

Algorithms square differences, and such squares would underflow. A few tiny values among ordinary ones do no harm.
"""

import numpy as np
import pyarrow as pa

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, quote
from vicinal_models.core.schema import LARGEST, Column
from vicinal_models.data import cells

SMALLEST_SPAN = 1 / LARGEST


def check_span(name: str, numbers: Array) -> None:
    """`numbers` has NaN for a missing one. A constant column passes."""
    low, high = np.fmin.reduce(numbers, initial=np.inf), np.fmax.reduce(numbers, initial=-np.inf)
    if 0 < high - low < SMALLEST_SPAN:
        raise InputError(
            f"The values of column {quote(name)} differ by at most {high - low:.3g}, which is below the limit of "
            f"{SMALLEST_SPAN:g}. Multiply them by a constant, or take their logarithms.",
            name,
        )


def check_column_span(column: Column, array: pa.Array, rows: Array) -> None:
    """For the `rows` that are trained on, of a column of numbers or of sequences. Each channel is judged alone."""
    if len(rows) < len(array):
        array = array.take(rows)
    while cells.is_list(array.type):
        array = array.flatten()
    # No other type holds such small numbers.
    if array.type == pa.float64():
        numbers, channels = array.to_numpy(zero_copy_only=False), column.channels or 1
        for channel in range(channels):
            check_span(column.name, numbers[channel::channels])
