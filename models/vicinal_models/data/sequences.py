"""Columns whose cells are lists: of numbers, or of steps that each have the same number of channels.

In a table's matrix, such a column holds its cells' lengths. The steps are in the table's `SequenceBlock`.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, cell_error, check_size, quote
from vicinal_models.core.schema import LARGEST, Column
from vicinal_models.data import cells

MAX_STEPS, MAX_CHANNELS = 10_000, 20_000
MAX_CELLS = 2**28


def channels_of(name: str, array: pa.Array) -> int:
    if not cells.is_list(array.type.value_type):
        return 1
    channels = int(_lengths(array.flatten()[:1]).max(initial=1))
    check_size(channels, f"One step of column {quote(name)}", "Use fewer channels.", MAX_CHANNELS)
    return channels


def read_cells(column: Column, rows: list[object], first_row: int) -> pa.Array:
    for row, cell in enumerate(rows):
        if cell is not None and not isinstance(cell, list):
            raise cell_error(column.name, first_row + row, cell, "is not a list. The model takes a sequence here.")
    try:
        return pa.array(rows)
    except (pa.ArrowException, OverflowError):
        raise InputError(f"Column {quote(column.name)} must hold lists of numbers.", column.name) from None


def encode(columns: Sequence[Column], arrays: Sequence[pa.Array], first_row: int) -> tuple[Array, Array]:
    """The lengths, as (rows, columns), and the steps, as (rows, steps, channels)."""
    parts = [_parts(column, array, first_row) for column, array in zip(columns, arrays, strict=True)]
    lengths = np.column_stack([own for own, _ in parts])
    shape = len(lengths), int(lengths.max(initial=0)), sum(column.channels for column in columns)
    check_size(np.prod(shape, dtype=float), "The sequences, filled to the longest,", "Send fewer at once.", MAX_CELLS)
    steps, first = np.full(shape, np.nan), 0
    for own, numbers in parts:
        steps[..., first : first + numbers.shape[1]][np.arange(shape[1]) < own[:, None]] = numbers
        first += numbers.shape[1]
    return lengths, steps


def _parts(column: Column, array: pa.Array, first_row: int) -> tuple[Array, Array]:
    """Each cell's length, and all their steps in turn."""
    if pa.types.is_null(array.type):
        return np.zeros(len(array), np.int64), np.empty((0, column.channels))
    if not cells.is_list(array.type):
        raise cell_error(column.name, first_row, array[0].as_py(), "is not a list. The model takes a sequence here.")
    lengths, numbers = _lengths(array), array.flatten()
    rows = first_row + np.repeat(np.arange(len(array)), lengths)
    widths = _lengths(numbers) if cells.is_list(numbers.type) else np.ones(len(numbers), np.int64)
    numbers = numbers.flatten() if cells.is_list(numbers.type) else numbers

    def refuse(row: int, reason: str) -> InputError:
        return InputError(f"Column {quote(column.name)}, row {row} (counting from 0): {reason}", column.name, int(row))

    for row in np.flatnonzero(lengths > MAX_STEPS)[:1]:
        raise refuse(first_row + row, f"it has {lengths[row]:,} steps; the limit is {MAX_STEPS:,}. Thin it out.")
    for step in np.flatnonzero(widths != column.channels)[:1]:
        raise refuse(rows[step], f"a step has {widths[step]} values, but each must have {column.channels}.")
    if not (cells.is_number(numbers.type) or pa.types.is_null(numbers.type)):
        raise InputError(f"Column {quote(column.name)} must hold lists of numbers.", column.name)
    steps = numbers.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False).reshape(-1, column.channels)
    for step in np.flatnonzero((np.abs(steps) > LARGEST).any(axis=1))[:1]:
        raise refuse(rows[step], f"a value is infinite or beyond {LARGEST:g}. Send null for a missing one.")
    return lengths, steps


def _lengths(lists: pa.Array) -> Array:
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)
