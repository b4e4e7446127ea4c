"""Small operations on a column of cells in an Arrow array."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_models.compute.arrays import Array


def fullmatch(text: pa.Array, pattern: str) -> pa.Array:
    """Return, for each cell, whether all of it matches the regular expression."""
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def to_floats(numbers: pa.Array) -> Array:
    """Convert numbers of any Arrow type to float64, with NaN for null. The result may share the array's memory."""
    if numbers.type != pa.float64():
        numbers = pc.cast(numbers, pa.float64(), safe=False)
    return numbers.to_numpy(zero_copy_only=False)


def distinct(array: pa.Array) -> tuple[list[Any], Array]:
    """Return a column's distinct Python values, and each row's code among them.

    The last value is always None, for null. There may be values that no row has.
    """
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    values = [*array.dictionary.to_pylist(), None]
    codes = array.indices.cast(pa.int64())
    if codes.null_count:
        codes = pc.fill_null(codes, len(values) - 1)
    return values, codes.to_numpy()


def used_codes(codes: Array) -> list[int]:
    """Return the codes that some row has, in ascending order."""
    return np.flatnonzero(np.bincount(codes)).tolist()


def first_true(mask: Array) -> int:
    """Return the index of the first true element. There must be one."""
    return int(np.argmax(mask))
