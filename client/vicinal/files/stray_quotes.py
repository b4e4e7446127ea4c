"""This module detects stray quotation marks in delimited text.

If one starts a cell and another ends a later cell, the records between them are swallowed into one cell, and the file
still parses.
"""

from collections.abc import Callable
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from vicinal.errors import InvalidArgument
from vicinal.files.dialect import Dialect
from vicinal.files.layout import HEAD_ROWS, Row, is_mostly_numeric, is_numeric
from vicinal.files.options import File
from vicinal.files.records import contains_any_byte

# How many of a column's cells show what its values are like.
_SAMPLE_CELLS = 10 * HEAD_ROWS


def check_no_stray_quotes(table: pa.Table, dialect: Dialect, file: File) -> None:
    """Refuse a table with a cell that has line breaks, and just the separators that its lines would have as records."""
    width = table.num_columns
    separator = dialect.separator
    if width == 1:
        return

    @cache
    def value_test(index: int) -> Callable[[str], bool]:
        """Return a test of whether a text would suit the column at this index."""
        sample = [text.strip() for text in table.column(index)[:_SAMPLE_CELLS].drop_null().to_pylist()]
        return is_numeric if is_mostly_numeric(sample[:HEAD_ROWS]) else set(sample).__contains__

    def suits_other_columns(rows: list[Row], own_index: int) -> bool:
        cells = [(index, text.strip()) for row in rows for index, text in enumerate(row) if index != own_index]
        suits = [value_test(index)(text) for index, text in cells if text]
        return bool(suits) and sum(suits) >= len(suits) / 2

    for index, column in enumerate(table.columns):
        for cell in _suspect_cells(column, separator, width):
            first_line, *later_lines = cell.splitlines()
            # The first and the last record also have cells outside this one, for which empty ones stand in.
            rows = [line.split(separator) for line in [separator * index + first_line, *later_lines]]
            rows[-1] += [""] * (width - 1 - index)
            if any(len(row) != width for row in rows):
                continue
            # Prose can have the right number of commas by chance, but its phrases do not suit the other columns.
            if separator == "\t" or suits_other_columns(rows, index):
                raise InvalidArgument(
                    f"Cannot read {file}. A quotation mark on line {_find_line(first_line, dialect)}, "
                    f"before {first_line[:40]!r}, joins {len(rows)} lines that look like records. "
                    "If quotation marks are part of the text, set `quoting` to false (--no-quoting). "
                    "If these lines are one cell, set it to true (--quoting)."
                )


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
