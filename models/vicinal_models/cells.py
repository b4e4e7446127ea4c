"""What a single value means: as a number, a truth value, a moment or a category."""

import math
import re
import unicodedata
from datetime import UTC, date, datetime, timedelta
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

# These mean "missing" only where the rest of the column is not text: elsewhere NA is Namibia.
_MARKS = ["", "?", "-", "--", ".", "NA", "N/A", "#N/A", "<NA>", "NaN", "NaT", "null", "None", "\\N"]
MISSING_MARKS = frozenset(spelling for mark in _MARKS for spelling in (mark, mark.lower(), mark.upper()))
BOOLEANS = {"true": True, "false": False}

DATE_ADVICE = (
    "If a file's day and month could be either way round, set `date_order` (--date-order) to 'dmy' or 'mdy'. "
    "Otherwise write dates as 2026-03-31"
)

NUMBER = r"[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?|(?i:inf|infinity))"
ZERO_PADDED = r"0[0-9]+"
MOMENT = r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}.*)?"

_is_number = re.compile(NUMBER).fullmatch
_is_zero_padded = re.compile(ZERO_PADDED).fullmatch
_has_comma = re.compile(r"[+-]?[0-9.]+,[0-9.,]+").fullmatch
_is_moment = re.compile(MOMENT).fullmatch
_A_LIST = "is a list, but a cell of this column holds one value."
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Unreadable(ValueError):
    """Why a value does not suit its column; the words follow the value in an error."""


def to_number(value: Any) -> float:
    if value is None:
        return math.nan
    if isinstance(value, str):
        text = value.strip()
        if text in MISSING_MARKS:
            return math.nan
        if _is_number(text):
            return float(text)
        if _has_comma(text):
            raise Unreadable(
                "is not a plain number. Correct it or, in a file, set `decimal` (--decimal) to '.' or ','."
            )
    elif isinstance(value, list):
        raise Unreadable(_A_LIST)
    elif not isinstance(value, date):
        return float(value)
    raise Unreadable(
        "is not a number. Correct it, leave it empty if it is missing, or train with the column declared categorical."
    )


def to_boolean(value: Any) -> float:
    try:
        number = to_number(BOOLEANS.get(value.strip().lower(), value) if isinstance(value, str) else value)
    except Unreadable:
        number = -1
    if number in (0, 1) or math.isnan(number):
        return number
    raise Unreadable("is neither true nor false. Correct it, or leave it empty if it is missing.")


def to_seconds(value: Any) -> float:
    """Seconds since 1970. A time with no zone is taken as UTC, and a number as seconds already."""
    text = value.isoformat() if isinstance(value, date) else value
    try:
        if not isinstance(text, str) or not _is_moment(text.strip()):
            number = to_number(text)
            if not is_plausible_seconds(number):
                raise ValueError
            return number
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise Unreadable(
            f"is not a date that can be read. {DATE_ADVICE}, 2026-03-31T14:30:00Z, or seconds since 1970."
        ) from None
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return float(since // timedelta(microseconds=1)) / 1e6


def is_plausible_seconds(number: Any) -> Any:
    """A year, or a spreadsheet's day number, is too small, and milliseconds are too large."""
    return (number != number) | (number == 0) | ((abs(number) >= 1e8) & (abs(number) < 1e11))


def category_name(value: Any) -> str | None:
    """The text that stands for a value in a categorical column, so that 2.0 is 2. None if it is missing."""
    if isinstance(value, str):
        return value or None
    if isinstance(value, list):
        raise Unreadable(_A_LIST)
    if value is None or value != value:
        return None
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, date):
        return value.isoformat()
    return str(int(value)) if math.isfinite(value) and value == int(value) else str(value)


def plain_name(name: str) -> str:
    """The name that a category would have had if it had come typed: 2.0 is 2, and TRUE is true."""
    if name.lower() in BOOLEANS:
        return name.lower()
    if _is_number(name) and not _is_zero_padded(name) and abs(float(name)) < 2**53:
        return category_name(float(name)) or name
    return unicodedata.normalize("NFC", name)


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


def without_marks(text: pa.Array) -> pa.Array:
    is_mark = pc.is_in(text, _marks())
    return pc.if_else(is_mark, None, text) if is_mark.true_count else text


@cache
def _marks() -> pa.Array:
    return pa.array(sorted(MISSING_MARKS))


def parse_numbers(text: pa.Array) -> pa.Array | None:
    """The column as float64, if every cell is a number or marked missing."""
    return _parsed(text, pa.float64())


def parse_moments(text: pa.Array) -> pa.Array | None:
    """The column as timestamps, if every cell is marked missing or in ISO 8601, all with a zone or none."""
    plain = _parsed(text, pa.timestamp("us"))
    return _parsed(text, pa.timestamp("us", "UTC")) if plain is None else plain


def _parsed(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    # A failing cast is slow, so a few cells go first.
    for part in (text[:16], text):
        try:
            parsed = pc.cast(without_marks(part), kind)
        except pa.ArrowInvalid:
            return None
    return parsed


def distinct(array: pa.Array) -> tuple[list[Any], Any]:
    """A column's distinct values, and each row's place among them. Null is the last value."""
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    values = [*array.dictionary.to_pylist(), None]
    places = array.indices.cast(pa.int64())
    return values, (pc.fill_null(places, len(values) - 1) if places.null_count else places).to_numpy()
