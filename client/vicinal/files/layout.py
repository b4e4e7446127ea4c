"""Where a delimited file's table starts, what parts its columns, and whether it has a header.

DuckDB's own sniffer takes every row above a ragged one for a title, and drops them unannounced.
"""

import csv
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from vicinal.errors import InvalidArgument
from vicinal.files.aligned import aligned_as_csv, splitter
from vicinal.files.numbers import MARKS
from vicinal.files.options import Expect, File, folded

_HEAD_ROWS = 200
_MOST_TITLE_ROWS = 30
# A number or a date, however it is spelt.
_is_figure = re.compile(r"[-+−(]?[$€£]? ?[.,]?\d[\d.,/:' -]*([eE][-+]?\d+|T[\d:.+Z-]+| ?[$€£%)])?").fullmatch  # noqa: RUF001

Row = list[str]


class Layout(NamedTuple):
    separator: str
    width: int
    lines_before_data: int
    header: Row | None


def find_layout(path: Path, file: File, folder: Path, expect: Expect) -> tuple[Path, Layout]:
    """Columns that are aligned with spaces are first copied to a file with commas."""
    heads = {each: _head(path, each) for each in ("," if file.separator == "spaces" else file.separator or "\t;|,")}
    if not any(heads.values()):
        raise InvalidArgument(f"{file} has no rows.")
    separator = max(heads, key=lambda each: _shape(heads[each])[0])
    count, width = _shape(rows := heads[separator])
    if 2 * count < len(rows) - 3 or not count:
        separator, count, width = file.separator or ",", 0, 1
        rows = heads.get(separator, rows)
    if file.separator == "spaces" or (not file.separator and count < len(rows)):
        split = splitter(path, count, is_asked=bool(file.separator))
        if split and (file.separator or not folded(rows[0][0]) <= folded(expect().names)):
            path, separator = aligned_as_csv(path, split, folder), ","
            width = _shape(rows := _head(path, separator))[1]
    separator, cells = "," if separator == "spaces" else separator, [row for row, _ in rows]

    start = _first_row(cells, width, file, expect)
    (first, end_of_first), below = rows[start], cells[start + 1 :]
    # Separators at the end of only the header, or of only the data, part nothing.
    if any(first[width:]) or any(any(row[len(first) :]) for row in below):
        width = len(first)
    if _is_header(first, below, file, expect):
        return path, Layout(separator, width, end_of_first, (first + [""] * width)[:width])
    # With no header, a lone cell in a row of full width is no title: it is data with gaps.
    first, end_of_first = next((row, line) for row, line in rows if len(row) == len(first))
    return path, Layout(separator, width, end_of_first - 1 - "".join(first).count("\n"), None)


def _head(path: Path, separator: str) -> list[tuple[Row, int]]:
    """The first rows that are not empty, each with the line that it ends on."""
    rows = []
    with path.open(encoding="utf-8-sig", newline="") as text, suppress(csv.Error):
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
        for row in islice((row for row in reader if "".join(row).strip()), _HEAD_ROWS):
            rows.append(([normalize("NFC", cell.strip()) for cell in row], reader.line_num))
    return rows


def _shape(rows: list[tuple[Row, int]]) -> tuple[int, int]:
    """How many rows have the usual number of cells, and that number."""
    widths = Counter(len(row) for row, _ in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _first_row(rows: list[Row], width: int, file: File, expect: Expect) -> int:
    """Titles are narrower than the table, or mostly empty. Unless a header follows, only lone cells can be one."""
    head, filled = rows[:_MOST_TITLE_ROWS], max(sum(map(bool, row)) for row in rows)
    full = next((at for at, row in enumerate(head) if len(row) == width and 2 * sum(map(bool, row)) > filled), 0)
    if full and file.header is not False and not any(map(_is_figure, rows[full])):
        is_sure = _evidence(rows[full], rows[full + 1 :])[0] or folded(rows[full]) & folded(expect().names)
        if is_sure:
            return full
    return next((at for at, row in enumerate(head) if any(row[1:]) and width > 1), 0)


def _evidence(first: Row, below: list[Row]) -> tuple[int, int, bool]:
    """How many words, and how many figures, stand above columns of figures; and whether any word recurs below."""
    words = figures = 0
    recurs = False
    for place, cell in enumerate(first):
        column = [row[place] for row in below if place < len(row) and row != first and row[place].lower() not in MARKS]
        if cell.lower() in MARKS:
            continue
        if _is_figure(cell):
            figures += 1
        elif cell in column:
            recurs = True
        else:
            words += 10 * sum(bool(_is_figure(each)) for each in column) > 8 * len(column)
    return words, figures, recurs


def _is_header(first: Row, below: list[Row], file: File, expect: Expect) -> bool:
    if file.header is not None:
        return file.header
    words, figures, recurs = _evidence(first, below)
    if words > figures:
        return True
    expected = expect()
    # A small number names a column by its place.
    if folded(first) & {name for name in folded(expected.names) if not (name.isdecimal() and int(name) < len(first))}:
        return True
    # pandas heads unnamed columns with their numbers.
    names = [cell for cell in first if cell]
    is_numbered = len(names) > 2 and names == [str(place) for place in range(len(names))]
    if (words and not recurs) or is_numbered:
        raise InvalidArgument(
            f"The first row of {file}, {', '.join(first[:6])[:80]!r}, could be a header or data. "
            "Set `header` (--header or --no-header)."
        )
    is_known = any(cell in categories for cell, categories in zip(first, expected.schema.values(), strict=False))
    return not (figures or recurs or is_known)
