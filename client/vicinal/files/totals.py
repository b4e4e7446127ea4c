"""This module refuses a last row that sums up the others, which would be learned from or predicted like any record."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from vicinal.errors import InvalidArgument
from vicinal.files.options import File

_is_total_word = re.compile(r"(?i)((grand|sub) ?)?totals?:?|(gesamt(summe)?|summe):?").fullmatch
# These words are also ordinary values, so they count only at the start of a row.
_is_summary_word = re.compile(r"(?i)(sum|average):?").fullmatch
# A row of totals has at least this many rows above it.
_MIN_ROWS_SUMMED = 2


def check_no_totals(table: pa.Table, is_empty: pa.ChunkedArray | None, first_row: int, file: File) -> None:
    """Raise `InvalidArgument` if the last row that is not empty has a label such as "Total".

    `table` is the file's last part, and `first_row` is that part's offset in the file. `is_empty` marks its empty
    rows, and is None if it has none.
    """
    last_row = _last_filled_row(table, is_empty)
    if last_row is None or last_row < _MIN_ROWS_SUMMED:
        return
    is_at_start = True
    for name, column in zip(table.column_names, table.columns, strict=True):
        cell = column[last_row].as_py()
        if _is_total_label(cell, is_at_start):
            # If an earlier row has the same word, it is an ordinary value.
            occurs_above = pc.any(pc.equal(column[:last_row], cell)).as_py()
            if not occurs_above:
                message = f"The last row of {file} has {cell!r}, and seems to sum up the others. Delete that row."
                raise InvalidArgument(message, name, first_row + last_row)
        if cell not in (None, ""):
            is_at_start = False


def _is_total_label(cell: object, is_at_start: bool) -> bool:
    if not isinstance(cell, str):
        return False
    if _is_total_word(cell):
        return True
    return is_at_start and bool(_is_summary_word(cell))


def _last_filled_row(table: pa.Table, is_empty: pa.ChunkedArray | None) -> int | None:
    """Return the index of the last row that is not empty, or None if there is no such row."""
    if is_empty is None:
        return len(table) - 1 if len(table) else None
    filled_rows = pc.indices_nonzero(pc.invert(is_empty))
    return filled_rows[-1].as_py() if len(filled_rows) else None
