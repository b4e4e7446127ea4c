"""Reading one Python value as the float that stands for it in a typed table.

A one-row prediction calls a reader for each of its cells, so readers are made once for a model and do little.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from functools import lru_cache, partial
from typing import Any

from vicinal_formats import dates, numbers
from vicinal_formats.categories import BOOLEANS, LIST_REASON
from vicinal_formats.category_index import CategoryIndex, ExactCategoryIndex
from vicinal_formats.format import Format, Unreadable
from vicinal_formats.missing import MISSING_MARKS, declared_marks
from vicinal_models.core.schema import Column

# Returns NaN for a missing value, and raises Unreadable for one that does not suit the column.
CellReader = Callable[[Any], float]

_DEFAULT_FORMAT = Format()
_PLAIN_NUMBERS = Format(decimal=".")
_NOT_A_BOOLEAN = "is neither true nor false. Correct it, or leave it empty if it is missing."


def format_of(column: Column) -> Format:
    """Return a column's format, or the default one for a version in storage format 1, which has none."""
    return column.format or _DEFAULT_FORMAT


def cell_reader(column: Column) -> CellReader:
    """Make the reader for a column's cells.

    It raises AmbiguousNumber for a number with two readings, even if the column has a decimal mark, because the rest
    of the request must be checked against that mark first.
    """
    format = format_of(column)
    if column.kind == "numeric":
        return number_reader(_without_decimal_mark(format))
    if column.kind == "timestamp":
        return timestamp_reader(format)
    if column.kind == "boolean":
        return _with_declared_marks(format, _read_boolean)
    if column.format is None:
        return ExactCategoryIndex(column.categories, column.kind == "ordinal").find
    return _with_declared_marks(format, CategoryIndex(column.categories, format).find)


def number_reader(format: Format) -> CellReader:
    return _with_declared_marks(format, partial(_read_number, format))


def timestamp_reader(format: Format) -> CellReader:
    return _with_declared_marks(format, partial(_read_timestamp, format))


# The columns of a wide table mostly have the same format.
@lru_cache
def _without_decimal_mark(format: Format) -> Format:
    return replace(format, decimal=None)


def _with_declared_marks(format: Format, read: CellReader) -> CellReader:
    """Wrap a reader so that it takes the format's declared marks for missing values."""
    if not format.missing:
        return read
    is_mark = declared_marks(format.missing).matches
    return lambda value: read(None if is_mark(value) else value)


def _read_number(format: Format, value: Any) -> float:
    if value is None:
        return math.nan
    if isinstance(value, str):
        return float(numbers.to_plain(value, format))
    if isinstance(value, list):
        raise Unreadable(LIST_REASON)
    if isinstance(value, date):
        raise numbers.not_a_number()
    return float(value)


def _read_boolean(value: Any) -> float:
    if isinstance(value, str):
        value = BOOLEANS.get(value.strip().lower(), value)
    try:
        number = _read_number(_PLAIN_NUMBERS, value)
    except Unreadable:
        raise Unreadable(_NOT_A_BOOLEAN) from None
    if number in (0, 1) or math.isnan(number):
        return number
    raise Unreadable(_NOT_A_BOOLEAN)


def _read_timestamp(format: Format, value: Any) -> float:
    """Return seconds since 1970. A time with no zone is taken as UTC, and a number as seconds already."""
    if isinstance(value, date):
        value = value.isoformat()
    if isinstance(value, str):
        text = value.strip()
        if text not in MISSING_MARKS and not numbers.is_plain(text):
            return dates.read_date(text, format.date_order)
    seconds = _read_number(_PLAIN_NUMBERS, value)
    if not is_plausible_seconds(seconds):
        raise Unreadable(f"is not a date, nor seconds since 1970. {dates.ISO_ADVICE}.")
    return seconds


def is_plausible_seconds(number: Any) -> Any:
    """Return whether a number, or each one in an array, is missing or could be seconds since 1970.

    A year or a spreadsheet's day number is too small, and milliseconds are too large.
    """
    is_missing = number != number
    magnitude = abs(number)
    return is_missing | (number == 0) | ((magnitude >= 1e8) & (magnitude < 1e11))
