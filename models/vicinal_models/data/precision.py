"""Refusing training columns whose values float64 arithmetic could not tell apart."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats import arrow_types
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, quote
from vicinal_models.core.schema import LARGEST, Column
from vicinal_models.data.raw_column import RawColumn

# Algorithms square differences, and the squares of smaller ones could underflow.
_SMALLEST_RANGE = 1 / LARGEST
# From here on, float64 no longer has every whole number.
_EXACT_INTEGER_LIMIT = 2**53

_is_long_integer = re.compile(r"\s*[+-]?[0-9]{16,100}\s*").fullmatch


def check_range(name: str, numbers: Array) -> None:
    """Refuse numbers that all lie too close together, unless they are constant. NaN is a missing value.

    A few tiny values among ordinary ones do no harm.
    """
    low = np.fmin.reduce(numbers, initial=np.inf)
    high = np.fmax.reduce(numbers, initial=-np.inf)
    if 0 < high - low < _SMALLEST_RANGE:
        raise InputError(
            f"The values of column {quote(name)} differ by at most {high - low:.3g}, which is below the limit of "
            f"{_SMALLEST_RANGE:g}. Multiply them by a constant, or take their logarithms.",
            name,
        )


def check_column_range(column: Column, array: pa.Array, training_rows: Array) -> None:
    """Apply `check_range` to the training rows of a numeric column, or to each channel of a sequence column."""
    if len(training_rows) < len(array):
        array = array.take(training_rows)
    while arrow_types.is_list(array.type):
        array = array.flatten()
    # No other type holds such small numbers.
    if array.type != pa.float64():
        return
    numbers = array.to_numpy(zero_copy_only=False)
    channels = column.channels or 1
    for channel in range(channels):
        check_range(column.name, numbers[channel::channels])


def may_have_rounded_integers(raw: RawColumn, numbers: pa.Array) -> bool:
    """Return whether the caller's cells, which were read as `numbers`, may hold integers that float64 rounds."""
    data_type = raw.cells.type
    is_wide = (pa.types.is_integer(data_type) or pa.types.is_decimal(data_type)) and data_type.bit_width >= 64
    if not (is_wide or raw.is_text):
        return False
    extremes = pc.min_max(numbers).as_py().values()
    return any(extreme is not None and abs(extreme) >= _EXACT_INTEGER_LIMIT for extreme in extremes)


def check_integers_stay_distinct(raw: RawColumn, numbers: pa.Array) -> None:
    """Refuse a column in which two different integers round to the same float64."""
    if not may_have_rounded_integers(raw, numbers):
        return
    first_integer_by_float: dict[float, int] = {}
    for value in pc.unique(raw.cells).drop_null().to_pylist():
        if not _is_long_integer(str(value)):
            continue
        first_integer = first_integer_by_float.setdefault(float(value), int(value))
        if first_integer != int(value):
            row = pc.index(raw.cells, pa.scalar(value, raw.cells.type)).as_py()
            raise raw.error(
                row,
                f"is too large to be told from {first_integer}, since numbers have about 16 digits. "
                "Subtract a constant from the column, or train with it declared categorical.",
            )
