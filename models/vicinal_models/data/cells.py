"""What a single value means, as a number, a truth value or a moment; and what an Arrow type holds."""

import math
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats import dates, numbers
from vicinal_formats.categories import A_LIST, BOOLEANS
from vicinal_formats.format import Format, Unreadable
from vicinal_formats.missing import MISSING_MARKS

_PLAIN_NUMBERS = Format(decimal=".")


def to_number(format: Format, value: Any) -> float:
    if value is None:
        return math.nan
    if isinstance(value, str):
        return float(numbers.in_plain_form(value, format))
    if isinstance(value, list):
        raise Unreadable(A_LIST)
    if isinstance(value, date):
        raise numbers.not_a_number()
    return float(value)


def to_boolean(value: Any) -> float:
    if isinstance(value, str):
        value = BOOLEANS.get(value.strip().lower(), value)
    try:
        number = to_number(_PLAIN_NUMBERS, value)
    except Unreadable:
        number = -1
    if number in (0, 1) or math.isnan(number):
        return number
    raise Unreadable("is neither true nor false. Correct it, or leave it empty if it is missing.")


def to_seconds(format: Format, value: Any) -> float:
    """Seconds since 1970. A time with no zone is taken as UTC, and a number as seconds already."""
    if isinstance(value, date):
        value = value.isoformat()
    if isinstance(value, str) and value.strip() not in MISSING_MARKS and not numbers.is_plain(value.strip()):
        return dates.read_date(value, format.date_order)
    seconds = to_number(_PLAIN_NUMBERS, value)
    if not is_plausible_seconds(seconds):
        raise Unreadable(f"is not a date, nor seconds since 1970. {dates.ISO_ADVICE}.")
    return seconds


def is_plausible_seconds(number: Any) -> Any:
    """A year, or a spreadsheet's day number, is too small, and milliseconds are too large."""
    return (number != number) | (number == 0) | ((abs(number) >= 1e8) & (abs(number) < 1e11))


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def is_moment(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def distinct(array: pa.Array) -> tuple[list[Any], Any]:
    """A column's distinct values, and each row's place among them. Null is the last value."""
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    values = [*array.dictionary.to_pylist(), None]
    places = array.indices.cast(pa.int64())
    return values, (pc.fill_null(places, len(values) - 1) if places.null_count else places).to_numpy()
