"""A quotation mark that starts one cell and another that ends a later one, which swallow the records between."""

from collections.abc import Callable
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from vicinal.errors import InvalidArgument
from vicinal.files.dialect import Dialect
from vicinal.files.layout import HEAD_ROWS, are_figures, is_figure
from vicinal.files.options import File
from vicinal.files.records import has_bytes


def check_no_stray_quotes(table: pa.Table, dialect: Dialect, file: File) -> None:
    """Such a cell has line breaks, and just the separators that its lines would have as records."""
    width, separator = table.num_columns, dialect.separator

    @cache
    def test_for(place: int) -> Callable[[str], bool]:
        sample = [text.strip() for text in table.column(place)[: 10 * HEAD_ROWS].drop_null().to_pylist()]
        return is_figure if are_figures(sample[:HEAD_ROWS]) else set(sample).__contains__

    for place, column in enumerate(table.columns):
        if width == 1 or not has_bytes(column, b"\r\n"):
            continue
        breaks = pc.count_substring_regex(column, r"\r\n|\r|\n")
        is_in_step = pc.greater_equal(pc.count_substring(column, separator), pc.multiply(breaks, width - 1))
        for cell in column.filter(pc.and_(pc.greater(breaks, 0), is_in_step)).to_pylist():
            first, *lines = cell.splitlines()
            rows = [line.split(separator) for line in [separator * place + first, *lines]]
            rows[-1] += [""] * (width - 1 - place)
            if any(len(row) != width for row in rows):
                continue
            # Prose can have the right number of commas by chance, but its phrases do not suit the other columns.
            others = [(at, text.strip()) for row in rows for at, text in enumerate(row) if at != place and text.strip()]
            if separator == "\t" or 2 * sum(test_for(at)(text) for at, text in others) >= max(len(others), 1):
                raise InvalidArgument(
                    f"Cannot read {file}. A quotation mark on line {_line_of(first, dialect)}, before {first[:40]!r}, "
                    f"joins {len(rows)} lines that look like records. If quotation marks are part of the text, set "
                    "`quoting` to false (--no-quoting). If these lines are one cell, set it to true (--quoting)."
                )


def _line_of(start: str, dialect: Dialect) -> int:
    """The line that ends with the start of a quoted cell."""
    with dialect.path.open(encoding="utf-8-sig") as text:
        ending = '"' + start.replace('"', '""')
        return next((number for number, line in enumerate(text, 1) if line.rstrip("\n").endswith(ending)), 0)
