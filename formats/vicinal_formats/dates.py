"""Reading dates and times from text: ISO 8601, 31/03/2026 2:30 PM, March 31, 2026, 14JAN2023 and the like.

A value is a day and perhaps a time. A column has few distinct days, so each goes through Python's `strptime` once.
Arrow's and DuckDB's own `strptime` would read 3/4/26 as the year 26, and cost far more for a single row.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache, partial
from typing import NamedTuple, get_args

import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats.format import DateOrder, Unreadable
from vicinal_formats.missing import marks_to_null
from vicinal_formats.number_columns import Shapes, try_cast
from vicinal_formats.numbers import TO_ASCII

DATE_ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)
ORDER_ADVICE = "For a file or a training, set `date_order` (--date-order) to 'dmy', 'mdy' or 'ymd'"
ISO_ADVICE = "Write it as 2026-03-31 or 2026-03-31T14:30:00+02:00"

# Longer text is not parsed, which bounds the time that the patterns take and the size of the cache.
_MAX_LENGTH = 80
_MANY_CELLS = 1000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905

# A day's *layout* has a letter for each field: Y for four digits, N for one or two, and M for a month's name.
# These are each layout's `strptime` patterns, by date order. The key None is for a layout that shows its own order.
_PATTERNS_BY_LAYOUT: dict[str, dict[DateOrder | None, str]] = {
    "YNN": {None: "%Y %m %d"},
    "NNY": {"dmy": "%d %m %Y", "mdy": "%m %d %Y"},
    "NNN": {"dmy": "%d %m %y", "mdy": "%m %d %y", "ymd": "%y %m %d"},
    "NMY": {None: "%d %b %Y"},
    "NMN": {None: "%d %b %y"},
    "MNY": {None: "%b %d %Y"},
    "MNN": {None: "%b %d %y"},
    "YMN": {None: "%Y %b %d"},
    "YN": {None: "%Y %m"},
    "NY": {None: "%m %Y"},
    "MY": {None: "%b %Y"},
    "MN": {None: "%b %y"},
}
_LETTER_BY_DIGIT_COUNT = {1: "N", 2: "N", 4: "Y"}

_DAY_AND_TIME_PATTERN = r"^(?P<day>.+?)(?:(?:T|,? +|:)(?P<time>[0-9]{1,2}:[0-9]{2}.*))?$"
_FIELD = re.compile(r"[0-9]+|[A-Za-z]+")
# A weekday, the ending of 1st or 2nd, and the Chinese and Japanese sign for the day.
_DECORATION = re.compile(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+|(?<=[0-9])(st|nd|rd|th)\b|日$")
_looks_like_day = re.compile(
    r"[0-9]{1,4}([/.-]) ?[0-9]{1,2}\1 ?[0-9]{1,4}"  # 31/03/2026
    r"|(19|20)[0-9]{2}[/-][0-9]{2}|[0-9]{1,2}[/-](19|20)[0-9]{2}"  # 2026-03 or 3/2026
    r"|[0-9]{1,4}[ ./-]*[A-Za-z]{3,9}[ .,/-]*[0-9]{1,4}"  # 31 Mar 2026
    r"|[A-Za-z]{3,9}[ ./-]+[0-9]{1,2}[ ,/-]+[0-9]{2,4}"  # March 31, 2026
    r"|[A-Za-z]{3,9}([ ./-]*(19|20)[0-9]{2}|-[0-9]{2})"  # March 2026 or Mar-26
).fullmatch
_split_day_and_time = re.compile(_DAY_AND_TIME_PATTERN, re.DOTALL).match
_split_time = re.compile(
    r"(?i)(?P<hour>[0-9]{1,2})"
    r"(?P<after_hour>:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?)"
    r" ?(?:(?P<meridiem>[AP])\.?M\.?)?"
    r" ?(?:Z|UTC|GMT)?"
    r" ?(?P<offset>[+-][0-9:]{2,8})?"
).fullmatch
_starts_like_iso = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ]|$)").match


class DayReading(NamedTuple):
    """The date that a text stands for under one date order, and the `strftime` pattern that describes the text."""

    day: date
    pattern: str


class ParsedDay(NamedTuple):
    """A text that is laid out as a day, with its possible meanings."""

    layout: str
    # One for each date order under which it is a real day. The key None is for a layout that shows its own order.
    readings: dict[DateOrder | None, DayReading]


def parse_day(text: str) -> ParsedDay | None:
    """Parse a day, or return None if the text is not laid out as one. 31/04/2026 is, but has no reading."""
    return _parse_short_day(text) if len(text) <= _MAX_LENGTH else None


@lru_cache(maxsize=4096)
def _parse_short_day(text: str) -> ParsedDay | None:
    text = re.sub("[年月]", "-", text.translate(TO_ASCII))
    text = _DECORATION.sub("", text)
    if not _looks_like_day(text):
        return None
    layout = ""
    numeric_fields = []
    for field in _FIELD.findall(text):
        if field.isdigit():
            letter = _LETTER_BY_DIGIT_COUNT.get(len(field))
            digits: str | None = field
        else:
            # Months go on as numbers, since `strptime` reads their names in the process's locale.
            letter = "M"
            digits = _month_number(field)
        if letter is None or digits is None:
            return None
        layout += letter
        numeric_fields.append(digits)
    if layout not in _PATTERNS_BY_LAYOUT:
        return None

    readings = {}
    for order, pattern in _PATTERNS_BY_LAYOUT[layout].items():
        with suppress(ValueError):
            day = datetime.strptime(" ".join(numeric_fields), pattern.replace("%b", "%m")).date()
            pattern_with_separators = _FIELD.sub("{}", text).format(*pattern.split())
            readings[order] = DayReading(day, pattern_with_separators)
    return ParsedDay(layout, readings)


def _month_number(abbreviation: str) -> str | None:
    for number, name in enumerate(_MONTHS, 1):
        if name.startswith(abbreviation.lower()):
            return str(number)
    return None


def day_of(text: str) -> str:
    """Return the part of a text before its time of day, or "" if the text is too long to be a date."""
    parts = _split_day_and_time(text) if len(text) <= _MAX_LENGTH else None
    return parts["day"] if parts else ""


def read_date(text: str, order: DateOrder | None) -> float:
    """Return one date as seconds since 1970, or raise Unreadable. A time with no zone is taken as UTC."""
    text = text.strip()
    if _starts_like_iso(text):
        with suppress(ValueError):
            return float(_epoch_microseconds(datetime.fromisoformat(text))) / 1e6
    parts = _split_day_and_time(text) if len(text) <= _MAX_LENGTH else None
    if parts is None:
        raise _not_a_date()
    microseconds = _day_microseconds(parts["day"], order) + _time_microseconds(parts["time"] or "")
    return float(microseconds) / 1e6


def _day_microseconds(text: str, order: DateOrder | None) -> int:
    """Return the microseconds from 1970 to the start of a day, which must have just one meaning under `order`."""
    parsed = parse_day(text)
    if parsed is None or not parsed.readings:
        raise _not_a_date()
    days = [reading.day for key, reading in parsed.readings.items() if order is None or key in (None, order)]
    if not days:
        raise Unreadable(f"looks like a date, but not in the order {order!r}. Correct it. {ORDER_ADVICE}.")
    if len(set(days)) > 1:
        meanings = " or ".join(day.isoformat() for day in days)
        raise Unreadable(
            f"looks like a date, but could be {meanings}. {ORDER_ADVICE}. Otherwise write it as 2026-03-31."
        )
    return _epoch_microseconds(datetime.combine(days[0], time()))


def _time_microseconds(text: str) -> int:
    """Return the microseconds from midnight UTC to a time of day. Empty text is midnight."""
    if not text:
        return 0
    parts = _split_time(text.translate(TO_ASCII))
    if parts is None:
        raise _not_a_date()
    hour = int(parts["hour"])
    if parts["meridiem"]:
        hour %= 12
        if parts["meridiem"].upper() == "P":
            hour += 12
    iso_text = f"1970-01-01T{hour:02}{parts['after_hour']}{parts['offset'] or ''}"
    try:
        return _epoch_microseconds(datetime.fromisoformat(iso_text))
    except ValueError:
        raise _not_a_date() from None


def _epoch_microseconds(timestamp: datetime) -> int:
    with_zone = timestamp.replace(tzinfo=timestamp.tzinfo or UTC)
    return (with_zone - _EPOCH) // timedelta(microseconds=1)


def _not_a_date() -> Unreadable:
    return Unreadable(f"is not a date that can be read. {ISO_ADVICE}, or train with the column declared categorical.")


def cast_iso(text: pa.Array) -> pa.Array | None:
    """Return the column as timestamps if each cell is missing or ISO 8601, all with a zone or all without."""
    timestamps = try_cast(text, pa.timestamp("us"))
    if timestamps is None:
        return try_cast(text, pa.timestamp("us", "UTC"))
    return timestamps


def cast_dates(text: pa.Array, order: DateOrder | None) -> pa.Array | None:
    """Return the column as timestamps if each cell is missing or a date in any known form, and otherwise None."""
    timestamps = cast_iso(text)
    if timestamps is not None:
        return timestamps
    days, times = split_column(text)
    try:
        day_microseconds = _map_distinct(days, partial(_day_microseconds, order=order))
        time_microseconds = _time_column_microseconds(times)
    except Unreadable:
        return None
    return pc.add(day_microseconds, time_microseconds).cast(pa.timestamp("us"))


def split_column(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Split each cell into its day and its time, as text. A missing value has null for both."""
    text = marks_to_null(pc.utf8_trim_whitespace(text))
    # Finding the first space is several times quicker than matching the pattern.
    if len(text) > _MANY_CELLS and _splits_at_first_space(text):
        # An added space gives a second part to the cells that have no time.
        with_final_space = pc.utf8_replace_slice(text, _MAX_LENGTH, _MAX_LENGTH, " ")
        parts = pc.split_pattern(with_final_space, " ", max_splits=1)
        return pc.list_element(parts, 0), pc.ascii_trim_whitespace(pc.list_element(parts, 1))
    parts = pc.extract_regex(text, f"(?s){_DAY_AND_TIME_PATTERN}")
    return pc.struct_field(parts, "day"), pc.struct_field(parts, "time")


def _splits_at_first_space(text: pa.Array) -> bool:
    return all(day_of(shape) == shape.partition(" ")[0] for shape in Shapes(text).texts)


def _time_column_microseconds(times: pa.Array) -> pa.Array:
    """Read a column of times of day. It may have very many distinct ones, so Arrow reads them where it can."""
    on_epoch_day = cast_iso(pc.utf8_replace_slice(times, 0, 0, "1970-01-01T"))
    if on_epoch_day is None:
        return _map_distinct(times, _time_microseconds)
    return on_epoch_day.cast(pa.int64())


def _map_distinct(text: pa.Array, read: Callable[[str], int]) -> pa.Array:
    """Return `read(cell)` for each cell, calling it once for each distinct value."""
    encoded = text.dictionary_encode()
    results = [read(value) for value in encoded.dictionary.to_pylist()]
    return pa.array(results, pa.int64()).take(encoded.indices)
