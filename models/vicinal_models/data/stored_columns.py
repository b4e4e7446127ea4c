"""The stored form of an id column or a kept column, which is int64, float64, boolean or text."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_models.core.errors import require
from vicinal_models.core.state import State, stored_array

STORED_TEXT = pa.large_string()
ID_TYPES = (pa.int64(), STORED_TEXT)


def column_to_state(array: pa.Array) -> State:
    """Convert a column to plain arrays: a mask of its nulls if it has any, and its values or its UTF-8 text."""
    state: State = {}
    if array.null_count:
        state["missing"] = array.is_null().to_numpy(zero_copy_only=False)
    if array.type == STORED_TEXT:
        # Concatenating makes a copy whose buffers start at its first row, which those of a slice do not.
        _, offset_buffer, text_buffer = pa.concat_arrays([array.fill_null("")]).buffers()
        offsets = np.frombuffer(offset_buffer, np.int64, len(array) + 1)
        state["offsets"] = offsets
        state["text"] = np.frombuffer(text_buffer, np.uint8, offsets[-1])
    else:
        zero = pa.scalar(0).cast(array.type)
        state["values"] = array.fill_null(zero).to_numpy(zero_copy_only=False)
    return state


def column_from_state(state: Any, row_count: int) -> pa.Array:
    """Validate a stored column, and convert it back to Arrow."""
    require(isinstance(state, dict), "columns")
    array = _values_from_state(state, row_count) if "values" in state else _text_from_state(state, row_count)
    if "missing" in state:
        return pc.if_else(stored_array(state, "missing", np.bool_, row_count), None, array)
    return array


def _values_from_state(state: State, row_count: int) -> pa.Array:
    dtype: Any = getattr(state["values"], "dtype", None)
    require(dtype in (np.int64, np.float64, np.bool_), "columns")
    return pa.array(stored_array(state, "values", dtype, row_count))


def _text_from_state(state: State, row_count: int) -> pa.Array:
    offsets = stored_array(state, "offsets", np.int64, row_count + 1)
    text = stored_array(state, "text", np.uint8, None)
    try:
        array = pa.LargeStringArray.from_buffers(row_count, pa.py_buffer(offsets), pa.py_buffer(text))
        array.validate(full=True)
    except pa.ArrowException:
        array = None
    require(array is not None, "texts")
    return array
