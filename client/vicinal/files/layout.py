"""This module finds where the table starts in a sheet or a delimited file, and whether it has a header.

DuckDB's own sniffer would not do: it takes every row above a ragged one for a title, and drops them unannounced.
"""

import re
from typing import NamedTuple

from vicinal.errors import InvalidArgument
from vicinal.files.options import ExpectedColumns, File, GetExpected, fold_names
from vicinal_formats import dates, numbers
from vicinal_formats.missing import MISSING_MARKS

# How many of a file's first rows are looked at to find its layout.
HEAD_ROWS = 200

Row = list[str]

_MAX_TITLE_ROWS = 30
# How many of a column's cells decide whether it is numeric.
_SAMPLE_CELLS = 30
_MIN_NUMERIC_FRACTION = 0.8
_CURRENCY_CODE_LENGTH = 3

_is_time = re.compile(r"[0-9]{1,2}([:.][0-9]{2}){1,2}").fullmatch
_is_dash = re.compile(r"[-=\u2013\u2014]+").fullmatch
# A unit is a text in brackets, a ratio, a symbol, an SI unit with its prefix, or a common unit's name.
_is_unit = re.compile(
    r"[(\[].*[)\]]|.{1,8}/.{1,8}|[%‰$€£¥#]|°[CF]?|[µμnmcdhkMG]?(m[23²³]?|g|s|l|L|Pa|Wh?|V|A|J|N|Hz|B|mol|bar)"
    r"|(?i:h|hrs?|min|sec|yrs?|(second|minute|hour|day|week|month|year|meter|metre|gram|degree|unit|mile|dollar)s?"
    r"|deg[CF]?|rad|percent|count|pcs|ft|in|lbs?|oz|mi|mph|kph|rpm|bpm|ppm|ppb|psi|hp|kcal|db|mmhg|sq ?ft|usd|eur|gbp)"
).fullmatch


class TableLayout(NamedTuple):
    """A layout says where a file's table starts, and what its columns are called."""

    width: int
    header: Row | None
    # How many of the rows that are not empty stand above the records: titles, the header and its units.
    rows_above: int
    has_units: bool = False


class _HeaderEvidence(NamedTuple):
    """The evidence on whether a row is a header, from comparing its cells with the columns below them."""

    # A word at the top of a numeric column suggests a header.
    words_above_numbers: int
    # A number, or a word that comes again further down its column, suggests data.
    numeric_cells: int
    has_recurring_word: bool


def is_numeric(cell: str) -> bool:
    """Tell whether a cell is a number, a date or a time, however it is spelt. None of them is likely to be a name."""
    if numbers.is_plain(cell):
        return True
    number = numbers.parse(cell)
    if number is None:
        return bool(_is_time(cell) or dates.parse_day(dates.day_of(cell)))
    unit = number.unit or ""
    # A word beside a number, as in x1 or 2nd, makes a name. But 12.50 EUR is an amount.
    is_amount = len(unit) == _CURRENCY_CODE_LENGTH and not number.digits.isdigit()
    return is_amount or not unit.isalpha()


def is_mostly_numeric(cells: list[str]) -> bool:
    """Tell whether nearly all of the cells that are not missing are numeric."""
    values = [cell for cell in cells if cell not in MISSING_MARKS]
    if not values:
        return False
    return sum(map(is_numeric, values)) / len(values) > _MIN_NUMERIC_FRACTION


def find_layout(rows: list[Row], width: int, file: File, get_expected: GetExpected) -> TableLayout:
    """Find the layout from a file's first rows that are not empty, most of which have `width` cells."""
    start = _count_title_rows(rows, width, file, get_expected)
    first = rows[start]
    below = rows[start + 1 :]
    # The first row may be wider or narrower than the rest. If the surplus cells are all empty, they are only trailing
    # separators. If any has a value, the first row sets the width, and the rows that differ from it are refused later.
    has_surplus_above = any(first[width:])
    has_surplus_below = any(any(row[len(first) :]) for row in below)
    if has_surplus_above or has_surplus_below:
        width = len(first)
    if not _is_header(first, below, file, get_expected):
        # With no header, a lone cell in a row of full width is no title: it is data with missing values.
        first_full_row = next(index for index, row in enumerate(rows) if len(row) == len(first))
        return TableLayout(width, header=None, rows_above=first_full_row)
    padded = first + [""] * width
    header = padded[:width]
    has_units = len(below) > 1 and _is_units_row(below[0], below[1:])
    header_rows = 2 if has_units else 1
    return TableLayout(width, header, rows_above=start + header_rows, has_units=has_units)


def _count_title_rows(rows: list[Row], width: int, file: File, get_expected: GetExpected) -> int:
    """Count the titles above the table, which are narrower than it, or mostly empty.

    Unless a header surely follows, only a row with one lone cell can be a title.
    """
    head = rows[:_MAX_TITLE_ROWS]
    most_filled = max(map(_count_filled, rows))
    full_rows = (index for index, row in enumerate(head) if len(row) == width and _count_filled(row) > most_filled / 2)
    first_full = next(full_rows, 0)
    if first_full > 0 and _is_surely_header(rows[first_full], rows[first_full + 1 :], file, get_expected):
        return first_full
    if width <= 1:
        return 0
    rows_past_first_column = (index for index, row in enumerate(head) if any(row[1:]))
    return next(rows_past_first_column, 0)


def _is_surely_header(row: Row, below: list[Row], file: File, get_expected: GetExpected) -> bool:
    """Tell whether a row has only words, and either stands above numbers or has a name that the call expects."""
    if file.header is False or any(map(is_numeric, row)):
        return False
    if _gather_evidence(row, below).words_above_numbers:
        return True
    return not fold_names(row).isdisjoint(fold_names(get_expected().names))


def _count_filled(row: Row) -> int:
    return len(row) - row.count("")


def _gather_evidence(first: Row, below: list[Row]) -> _HeaderEvidence:
    """Compare each cell of a row that may be the header with the column below it."""
    words_above_numbers = 0
    numeric_cells = 0
    has_recurring_word = False
    # A header may be repeated further down, which does not make its words data.
    other_rows = [row for row in below if row != first]
    for index, cell in enumerate(first):
        if cell in MISSING_MARKS:
            continue
        if is_numeric(cell):
            numeric_cells += 1
            continue
        column = _column_values(other_rows, index)
        if cell in column:
            has_recurring_word = True
        elif is_mostly_numeric(column[:_SAMPLE_CELLS]):
            words_above_numbers += 1
    return _HeaderEvidence(words_above_numbers, numeric_cells, has_recurring_word)


def _column_values(rows: list[Row], index: int) -> list[str]:
    """Return the cells of one column that are not missing."""
    return [row[index] for row in rows if index < len(row) and row[index] not in MISSING_MARKS]


def _is_header(first: Row, below: list[Row], file: File, get_expected: GetExpected) -> bool:
    """Tell whether the table's first row is a header. If it could as well be data, ask the caller to say."""
    if file.header is not None:
        return file.header
    evidence = _gather_evidence(first, below)
    if evidence.words_above_numbers > evidence.numeric_cells:
        return True
    expected = get_expected()
    if _has_expected_name(first, expected):
        return True
    is_mixed = evidence.words_above_numbers > 0 and not evidence.has_recurring_word
    if is_mixed or _is_numbered(first):
        preview = ", ".join(first[:6])[:80]
        raise InvalidArgument(
            f"The first row of {file}, {preview!r}, could be a header or data. Set `header` (--header or --no-header)."
        )
    if evidence.numeric_cells or evidence.has_recurring_word:
        return False
    cells_with_categories = zip(first, expected.schema.values(), strict=False)
    has_known_category = any(cell in categories for cell, categories in cells_with_categories)
    return not has_known_category


def _has_expected_name(row: Row, expected: ExpectedColumns) -> bool:
    """Tell whether a row has the name of a column that the call expects."""

    def is_column_index(name: str) -> bool:
        return name.isdecimal() and int(name) < len(row)

    # A small number names a column by its index, so it is not looked for in the row.
    names = {name for name in fold_names(expected.names) if not is_column_index(name)}
    return not names.isdisjoint(fold_names(row))


def _is_numbered(row: Row) -> bool:
    """Tell whether a row counts 0, 1, 2 and so on, which is the header that pandas writes for unnamed columns."""
    cells = [cell for cell in row if cell]
    return len(cells) > 2 and cells == [str(index) for index in range(len(cells))]


def _is_units_row(row: Row, below: list[Row]) -> bool:
    """Tell whether the row under a header has units, or is a rule of dashes.

    Such a row has no numeric cell, and no cell that a record below has too.
    """
    cells = {index: cell for index, cell in enumerate(row) if cell}
    if any(map(is_numeric, cells.values())):
        return False
    for index, cell in cells.items():
        if any(index < len(record) and record[index] == cell for record in below):
            return False
    above_numbers = [
        cell for index, cell in cells.items() if is_mostly_numeric(_column_values(below, index)[:_SAMPLE_CELLS])
    ]
    if any(_is_unit(cell) and cell not in MISSING_MARKS for cell in above_numbers):
        return True
    # A lone dash may be a missing value.
    may_be_rule = len(above_numbers) > 1 or any(cell not in MISSING_MARKS for cell in above_numbers)
    return may_be_rule and all(map(_is_dash, cells.values()))
