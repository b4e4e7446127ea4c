"""Where the table starts in a sheet or a delimited file, and whether it has a header.

DuckDB's own sniffer takes every row above a ragged one for a title, and drops them unannounced.
"""

import re
from typing import NamedTuple

from vicinal.errors import InvalidArgument
from vicinal.files.options import Expect, File, folded
from vicinal_formats import dates, numbers
from vicinal_formats.missing import MISSING_MARKS

HEAD_ROWS = 200

_MOST_TITLE_ROWS = 30
_is_time = re.compile(r"[0-9]{1,2}([:.][0-9]{2}){1,2}").fullmatch
_is_dash = re.compile(r"[-=\u2013\u2014]+").fullmatch
_is_unit = re.compile(
    r"[(\[].*[)\]]|.{1,8}/.{1,8}|[%‰$€£¥#]|°[CF]?|[µμnmcdhkMG]?(m[23²³]?|g|s|l|L|Pa|Wh?|V|A|J|N|Hz|B|mol|bar)"
    r"|(?i:h|hrs?|min|sec|yrs?|(second|minute|hour|day|week|month|year|meter|metre|gram|degree|unit|mile|dollar)s?"
    r"|deg[CF]?|rad|percent|count|pcs|ft|in|lbs?|oz|mi|mph|kph|rpm|bpm|ppm|ppb|psi|hp|kcal|db|mmhg|sq ?ft|usd|eur|gbp)"
).fullmatch

Row = list[str]


class Layout(NamedTuple):
    width: int
    header: Row | None
    # How many of the rows that are not empty stand above the records: titles, the header and its units.
    rows_above: int
    has_units: bool = False


def is_figure(cell: str) -> bool:
    """Whether it is a number, a date or a time, however it is spelt."""
    if numbers.is_plain(cell):
        return True
    if (number := numbers.parse(cell)) is not None:
        # A word beside a number, as in x1 or 2nd, makes a name.
        return not (number.unit or "").isalpha() or (len(number.unit or "") == 3 and not number.digits.isdigit())
    return bool(_is_time(cell) or dates.parse_day(dates.day_of(cell)))


def are_figures(cells: list[str]) -> bool:
    """Whether those that are not missing nearly all are."""
    values = [cell for cell in cells if cell not in MISSING_MARKS]
    return 10 * sum(map(is_figure, values)) > 8 * len(values)


def find_layout(rows: list[Row], width: int, file: File, expect: Expect) -> Layout:
    """From the first rows that are not empty, most of which have `width` cells."""
    start = _first_row(rows, width, file, expect)
    first, below = rows[start], rows[start + 1 :]
    # Separators at the end of only the header, or of only the data, part nothing.
    if any(first[width:]) or any(any(row[len(first) :]) for row in below):
        width = len(first)
    if _is_header(first, below, file, expect):
        has_units = len(below) > 1 and _are_units(below[0], below[1:])
        return Layout(width, (first + [""] * width)[:width], start + 1 + int(has_units), has_units)
    # With no header, a lone cell in a row of full width is no title: it is data with gaps.
    return Layout(width, None, next(at for at, row in enumerate(rows) if len(row) == len(first)))


def _first_row(rows: list[Row], width: int, file: File, expect: Expect) -> int:
    """Titles are narrower than the table, or mostly empty. Unless a header follows, only lone cells can be one."""
    head, filled = rows[:_MOST_TITLE_ROWS], max(sum(map(bool, row)) for row in rows)
    full = next((at for at, row in enumerate(head) if len(row) == width and 2 * sum(map(bool, row)) > filled), 0)
    if full and file.header is not False and not any(map(is_figure, rows[full])):
        is_sure = _evidence(rows[full], rows[full + 1 :]).words or folded(rows[full]) & folded(expect().names)
        if is_sure:
            return full
    return next((at for at, row in enumerate(head) if any(row[1:]) and width > 1), 0)


class _Evidence(NamedTuple):
    """What a row's cells are, compared with the columns below them."""

    # Words above columns of figures.
    words: int
    figures: int
    # Whether any of its words comes again in its column.
    recurs: bool


def _evidence(first: Row, below: list[Row]) -> _Evidence:
    words = figures = 0
    recurs = False
    others = [row for row in below if row != first]
    for place, cell in enumerate(first):
        if cell in MISSING_MARKS:
            continue
        if is_figure(cell):
            figures += 1
        elif cell in (column := _column(others, place)):
            recurs = True
        elif are_figures(column[:30]):
            words += 1
    return _Evidence(words, figures, recurs)


def _column(rows: list[Row], place: int) -> list[str]:
    return [row[place] for row in rows if place < len(row) and row[place] not in MISSING_MARKS]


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


def _are_units(row: Row, below: list[Row]) -> bool:
    """Whether the row under a header gives units: it has no figure, and no cell that a record below has too."""
    cells = {place: cell for place, cell in enumerate(row) if cell}
    if any(map(is_figure, cells.values())):
        return False
    if any(place < len(other) and other[place] == cell for place, cell in cells.items() for other in below):
        return False
    above_figures = [cell for place, cell in cells.items() if are_figures(_column(below, place)[:30])]
    if any(_is_unit(cell) and cell not in MISSING_MARKS for cell in above_figures):
        return True
    # A lone dash may be a missing value.
    is_rule = len(above_figures) > 1 or any(cell not in MISSING_MARKS for cell in above_figures)
    return is_rule and all(map(_is_dash, cells.values()))
