"""Encoding sequence columns, whose cells are lists of steps. A step is a number, or a list with one for each channel.

A table's dense values hold each sequence's length, and its `SequenceBlock` holds the steps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats import arrow_types
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, cell_error, check_size, quote
from vicinal_models.core.schema import LARGEST, Column
from vicinal_models.data import cells

MAX_STEPS = 10_000
MAX_CHANNELS = 20_000
MAX_CELLS = 2**28

_NOT_A_LIST = "is not a list. The model takes a sequence here."


class _FlatSequences(NamedTuple):
    """One column's sequences, joined end to end."""

    # (rows,)
    lengths: Array
    # (the sum of the lengths, channels)
    steps: Array


def count_channels(name: str, array: pa.Array) -> int:
    """Return the number of channels of a training column, which its first step shows."""
    if not arrow_types.is_list(array.type.value_type):
        return 1
    first_step = array.flatten()[:1]
    channels = int(_list_lengths(first_step).max(initial=1))
    check_size(channels, f"One step of column {quote(name)}", "Use fewer channels.", MAX_CHANNELS)
    return channels


def lists_to_arrow(column: Column, lists: list[object], first_row: int) -> pa.Array:
    """Convert a column of Python lists to an Arrow array."""
    for row, cell in enumerate(lists):
        if cell is not None and not isinstance(cell, list):
            raise cell_error(column.name, first_row + row, cell, _NOT_A_LIST)
    try:
        return pa.array(lists)
    except pa.ArrowException, OverflowError:
        raise _not_numbers(column) from None


def encode_sequences(columns: Sequence[Column], arrays: Sequence[pa.Array], first_row: int) -> tuple[Array, Array]:
    """Return the lengths as (rows, columns), and the steps as (rows, steps, channels), padded with NaN."""
    flat_columns = [_flatten(column, array, first_row) for column, array in zip(columns, arrays, strict=True)]
    lengths = np.column_stack([flat.lengths for flat in flat_columns])
    longest = int(lengths.max(initial=0))
    shape = (len(lengths), longest, sum(column.channels for column in columns))
    check_size(np.prod(shape, dtype=float), "The sequences, filled to the longest,", "Send fewer at once.", MAX_CELLS)

    steps = np.full(shape, np.nan)
    first_channel = 0
    for column, flat in zip(columns, flat_columns, strict=True):
        column_steps = steps[..., first_channel : first_channel + column.channels]
        is_present = np.arange(longest) < flat.lengths[:, None]
        column_steps[is_present] = flat.steps
        first_channel += column.channels
    return lengths, steps


def _flatten(column: Column, array: pa.Array, first_row: int) -> _FlatSequences:
    """Check one column's sequences, and join them. A missing sequence is an empty one."""
    if pa.types.is_null(array.type):
        return _FlatSequences(np.zeros(len(array), np.int64), np.empty((0, column.channels)))
    if not arrow_types.is_list(array.type):
        raise cell_error(column.name, first_row, array[0].as_py(), _NOT_A_LIST)

    lengths = _list_lengths(array)
    is_too_long = lengths > MAX_STEPS
    if is_too_long.any():
        row = cells.first_true(is_too_long)
        reason = f"it has {lengths[row]:,} steps; the limit is {MAX_STEPS:,}. Thin it out."
        raise _row_error(column, first_row + row, reason)

    def step_error(step: int, reason: str) -> InputError:
        row = int(np.searchsorted(np.cumsum(lengths), step, side="right"))
        return _row_error(column, first_row + row, reason)

    numbers = array.flatten()
    if arrow_types.is_list(numbers.type):
        step_widths = _list_lengths(numbers)
        numbers = numbers.flatten()
    else:
        step_widths = np.ones(len(numbers), np.int64)
    has_wrong_width = step_widths != column.channels
    if has_wrong_width.any():
        step = cells.first_true(has_wrong_width)
        raise step_error(step, f"a step has {step_widths[step]} values, but each must have {column.channels}.")
    if not (arrow_types.is_number(numbers.type) or pa.types.is_null(numbers.type)):
        raise _not_numbers(column)

    steps = cells.to_floats(numbers).reshape(-1, column.channels)
    has_huge_value: Array = np.any(np.abs(steps) > LARGEST, axis=1)
    if has_huge_value.any():
        reason = f"a value is infinite or beyond {LARGEST:g}. Send null for a missing one."
        raise step_error(cells.first_true(has_huge_value), reason)
    return _FlatSequences(lengths, steps)


def _list_lengths(lists: pa.Array) -> Array:
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)


def _row_error(column: Column, row: int, reason: str) -> InputError:
    return InputError(f"Column {quote(column.name)}, row {row} (counting from 0): {reason}", column.name, row)


def _not_numbers(column: Column) -> InputError:
    return InputError(f"Column {quote(column.name)} must hold lists of numbers.", column.name)
