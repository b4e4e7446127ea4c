"""This module splits a table's rows into parts that each fit in one message."""

from collections.abc import Iterator

import pyarrow as pa

from vicinal.wire.tables import Cells

_PART_BYTES = 4 * 2**20
_PART_CELLS = 2**21
# Parts are sized by the average row. One that comes out larger than this is split again.
_OVERSIZED_BYTES = 4 * _PART_BYTES
_SHRINK_FACTOR = 4


def split_into_parts(cells: Cells, start: int = 0, max_rows: int = 2**31) -> Iterator[tuple[int, Cells]]:
    """Yield the rows from `start` on in parts of about equal size, each with the index of its first row."""
    rows = len(cells)
    if isinstance(cells, list):
        for first_row in range(start, rows, max_rows):
            yield first_row, cells[first_row : first_row + max_rows]
        return
    rows_by_bytes = _PART_BYTES * rows // max(cells.nbytes, 1)
    rows_by_cells = _PART_CELLS // max(cells.shape[1], 1)
    rows_that_fit = max(min(rows_by_bytes, rows_by_cells, max_rows), 1)
    part_count = max(_divide_up(rows - start, rows_that_fit), 1)
    part_rows = max(_divide_up(rows - start, part_count), 1)
    # A table with no rows still gives one part, which has its columns.
    for first_row in range(start, max(rows, start + 1), part_rows):
        part = cells[first_row : first_row + part_rows]
        if part.nbytes > _OVERSIZED_BYTES and 1 < len(part) < rows:
            for offset, smaller in split_into_parts(_compact_dictionaries(part)):
                yield first_row + offset, smaller
        else:
            yield first_row, part


def first_part(cells: Cells) -> Cells:
    """Return the first rows of a table: as many as go in one message."""
    _, part = next(split_into_parts(cells))
    return part


def smaller_part_size(rows: int) -> int:
    """Return how many rows to try next, once the server has refused this many as too large."""
    return max(rows // _SHRINK_FACTOR, 1)


def _divide_up(dividend: int, divisor: int) -> int:
    return (dividend + divisor - 1) // divisor


def _compact_dictionaries(part: pa.Table) -> pa.Table:
    """Drop the unused values of dictionary columns, since a slice of one still holds the whole dictionary."""
    for index, field in enumerate(part.schema):
        if pa.types.is_dictionary(field.type) and not field.type.ordered:
            column = part.column(index).cast(field.type.value_type).dictionary_encode().cast(field.type)
            part = part.set_column(index, field, column)
    return part
