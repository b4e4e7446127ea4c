"""This module detects stray quotation marks in delimited text.

If one starts a cell and another ends a later cell, the records between them are swallowed into one cell, and the file
still parses.
"""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from vicinal.errors import InvalidArgument
from vicinal.files.columns import contains_any_byte
from vicinal.files.dialect import Dialect
from vicinal.files.layout import HEAD_ROWS, Row, is_mostly_numeric, is_numeric
from vicinal.files.options import File

# How many of a column's cells show what its values are like.
_SAMPLE_CELLS = 10 * HEAD_ROWS


class _ColumnSamples:
    """This tells whether a text would suit a table's column, by a sample of the column's own values."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table
        self._tests: dict[int, Callable[[str], bool]] = {}

    def suits(self, text: str, index: int) -> bool:
        """Tell whether the text is numeric like the column at this index or, for a text column, one of its values."""
        if index not in self._tests:
            cells = self._table.column(index)[:_SAMPLE_CELLS].drop_null().to_pylist()
            sample = [cell.strip() for cell in cells]
            if is_mostly_numeric(sample[:HEAD_ROWS]):
                self._tests[index] = is_numeric
            else:
                self._tests[index] = set(sample).__contains__
        return self._tests[index](text)


def check_no_stray_quotes(table: pa.Table, dialect: Dialect, file: File) -> None:
    """Refuse a table with a cell that has line breaks, and just the separators that its lines would have as records."""
    width = table.num_columns
    separator = dialect.separator
    if width == 1:
        return
    samples = _ColumnSamples(table)
    for index, column in enumerate(table.columns):
        for cell in _suspect_cells(column, separator, width):
            lines = cell.splitlines()
            rows = _split_as_records(lines, index, width, separator)
            if any(len(row) != width for row in rows):
                continue
            # Prose can have the right number of commas by chance, but its phrases do not suit the other columns.
            if separator == "\t" or _suits_other_columns(rows, index, samples):
                raise InvalidArgument(
                    f"Cannot read {file}. A quotation mark on line {_find_line(lines[0], dialect)}, "
                    f"before {lines[0][:40]!r}, joins {len(rows)} lines that look like records. "
                    "If quotation marks are part of the text, set `quoting` to false (--no-quoting). "
                    "If these lines are one cell, set it to true (--quoting)."
                )


def _split_as_records(lines: list[str], column_index: int, width: int, separator: str) -> list[Row]:
    """Split the lines of one cell as if they were records.

    The first record also has cells before this one, and the last has cells after it. Empty cells stand in for those.
    """
    rows = [line.split(separator) for line in lines]
    rows[0] = [""] * column_index + rows[0]
    rows[-1] = rows[-1] + [""] * (width - 1 - column_index)
    return rows


def _suits_other_columns(rows: list[Row], own_index: int, samples: _ColumnSamples) -> bool:
    """Tell whether at least half of the rows' cells outside the suspect column suit the columns they would be in."""
    verdicts = []
    for row in rows:
        for index, cell in enumerate(row):
            text = cell.strip()
            if text and index != own_index:
                verdicts.append(samples.suits(text, index))
    return bool(verdicts) and sum(verdicts) >= len(verdicts) / 2


def _suspect_cells(column: pa.ChunkedArray, separator: str, width: int) -> list[str]:
    """Return the cells that have line breaks, and at least a record's worth of separators for each."""
    if not contains_any_byte(column, b"\r\n"):
        return []
    breaks = pc.count_substring_regex(column, r"\r\n|\r|\n")
    has_enough_separators = pc.greater_equal(pc.count_substring(column, separator), pc.multiply(breaks, width - 1))
    return column.filter(pc.and_(pc.greater(breaks, 0), has_enough_separators)).to_pylist()


def _find_line(cell_start: str, dialect: Dialect) -> int:
    """Return the number of the line that ends with this start of a quoted cell, or 0 if there is none."""
    ending = '"' + cell_start.replace('"', '""')
    with dialect.path.open(encoding="utf-8-sig") as text:
        return next((number for number, line in enumerate(text, 1) if line.rstrip("\n").endswith(ending)), 0)
