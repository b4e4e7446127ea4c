"""Dates and times in text: ISO 8601, 31/03/2026 2:30 PM, March 31, 2026, 14JAN2023 and the like.

A value is a day and perhaps a time. A column has few distinct ones of either, so each goes through `strptime` once.
Arrow's and DuckDB's own `strptime` would read 3/4/26 as the year 26, and cost far more for a single row.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache, partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats.format import DateOrder, Unreadable
from vicinal_formats.missing import without_marks
from vicinal_formats.number_columns import Shapes
from vicinal_formats.numbers import TO_ASCII

ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
ORDER_ADVICE = "For a file or a training, set `date_order` (--date-order) to 'dmy', 'mdy' or 'ymd'"
ISO_ADVICE = "Write it as 2026-03-31 or 2026-03-31T14:30:00+02:00"

_LONGEST = 80
_MANY_CELLS = 1000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_DAY_AND_TIME = r"^(?P<day>.+?)(?:(?:T|,? +|:)(?P<time>[0-9]{1,2}:[0-9]{2}.*))?$"

# By the fields of a day: Y has four digits, N one or two, and M is a month's name. The key None is for any order.
_PATTERNS: dict[str, dict[DateOrder | None, str]] = {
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

_FIELD = re.compile(r"[0-9]+|[A-Za-z]+")
_NOISE = re.compile(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+|(?<=[0-9])(st|nd|rd|th)\b|日$")
_is_day = re.compile(
    r"[0-9]{1,4}([/.-]) ?[0-9]{1,2}\1 ?[0-9]{1,4}"
    r"|(19|20)[0-9]{2}[/-][0-9]{2}|[0-9]{1,2}[/-](19|20)[0-9]{2}"
    r"|[0-9]{1,4}[ ./-]*[A-Za-z]{3,9}[ .,/-]*[0-9]{1,4}"
    r"|[A-Za-z]{3,9}[ ./-]+[0-9]{1,2}[ ,/-]+[0-9]{2,4}"
    r"|[A-Za-z]{3,9}([ ./-]*(19|20)[0-9]{2}|-[0-9]{2})"
).fullmatch
_split = re.compile(_DAY_AND_TIME, re.DOTALL).match
_split_time = re.compile(
    r"(?i)([0-9]{1,2})(:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?) ?(?:([AP])\.?M\.?)? ?(?:Z|UTC|GMT)? ?([+-][0-9:]{2,8})?"
).fullmatch
_is_iso = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ]|$)").match


class Day(NamedTuple):
    """Text that is laid out as a day."""

    layout: str
    # The date and the strftime pattern, for each order under which it is a real day. The key None is for any order.
    readings: dict[DateOrder | None, tuple[date, str]]


@lru_cache(maxsize=4096)
def _parse_day(text: str) -> Day | None:
    text = _NOISE.sub("", re.sub("[年月]", "-", text.translate(TO_ASCII)))
    if not _is_day(text):
        return None
    layout, fields = "", []
    for field in _FIELD.findall(text):
        if field.isdigit():
            layout += {1: "N", 2: "N", 4: "Y"}.get(len(field), "?")
            fields.append(field)
        else:
            months = [str(month) for month, name in enumerate(_MONTHS, 1) if name.startswith(field.lower())]
            layout += "M" if months else "?"
            fields += months[:1]
    if layout not in _PATTERNS:
        return None
    readings = {}
    for order, pattern in _PATTERNS[layout].items():
        # Months go as numbers, since strptime reads their names in the process's locale.
        with suppress(ValueError):
            day = datetime.strptime(" ".join(fields), pattern.replace("%b", "%m")).date()
            readings[order] = day, _FIELD.sub("{}", text).format(*pattern.split())
    return Day(layout, readings)


def parse_day(text: str) -> Day | None:
    """None if the text is not laid out as a day. 31/04/2026 is, but has no reading."""
    return _parse_day(text) if len(text) <= _LONGEST else None


def day_of(text: str) -> str:
    """The text before its time."""
    parts = _split(text) if len(text) <= _LONGEST else None
    return parts["day"] if parts else ""


def _day_microseconds(text: str, order: DateOrder | None) -> int:
    day = parse_day(text)
    if day is None or not day.readings:
        raise _not_a_date()
    readings = {key: reading for key, (reading, _) in day.readings.items() if order is None or key in (None, order)}
    if not readings:
        raise Unreadable(f"looks like a date, but not in the order {order!r}. Correct it. {ORDER_ADVICE}.")
    if len(set(readings.values())) > 1:
        options = " or ".join(reading.isoformat() for reading in readings.values())
        raise Unreadable(
            f"looks like a date, but could be {options}. {ORDER_ADVICE}. Otherwise write it as 2026-03-31."
        )
    return _microseconds(datetime.combine(next(iter(readings.values())), time()))


def _time_microseconds(text: str) -> int:
    if not text:
        return 0
    parts = _split_time(text.translate(TO_ASCII))
    if parts is None:
        raise _not_a_date()
    hour, rest, half, zone = parts.groups("")
    hours = int(hour) % 12 + (12 if half.upper() == "P" else 0) if half else int(hour)
    try:
        return _microseconds(datetime.fromisoformat(f"1970-01-01T{hours:02}{rest}{zone}"))
    except ValueError:
        raise _not_a_date() from None


def _microseconds(moment: datetime) -> int:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def _not_a_date() -> Unreadable:
    return Unreadable(f"is not a date that can be read. {ISO_ADVICE}, or train with the column declared categorical.")


def read_date(text: str, order: DateOrder | None) -> float:
    """Seconds since 1970. A time with no zone is taken as UTC."""
    text = text.strip()
    if _is_iso(text):
        with suppress(ValueError):
            return float(_microseconds(datetime.fromisoformat(text))) / 1e6
    parts = _split(text) if len(text) <= _LONGEST else None
    if parts is None:
        raise _not_a_date()
    return float(_day_microseconds(parts["day"], order) + _time_microseconds(parts["time"] or "")) / 1e6


def cast_iso(text: pa.Array) -> pa.Array | None:
    """The column as timestamps, if every cell is marked missing or in ISO 8601, all with a zone or all without."""
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            # A failing cast is slow, so a few cells go first.
            pc.cast(without_marks(text[:16]), kind)
            return pc.cast(without_marks(text), kind)
    return None


def split_column(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each cell's day and time, as text. A missing value has null for both."""
    text = without_marks(pc.utf8_trim_whitespace(text))
    # Most columns part at their first space, which is several times quicker to find than the pattern.
    if len(text) > _MANY_CELLS and all(day_of(shape) == shape.partition(" ")[0] for shape in Shapes(text).texts):
        parts = pc.split_pattern(pc.utf8_replace_slice(text, _LONGEST, _LONGEST, " "), " ", max_splits=1)
        return pc.list_element(parts, 0), pc.ascii_trim_whitespace(pc.list_element(parts, 1))
    parts = pc.extract_regex(text, f"(?s){_DAY_AND_TIME}")
    return pc.struct_field(parts, "day"), pc.struct_field(parts, "time")


def cast_dates(text: pa.Array, order: DateOrder | None) -> pa.Array | None:
    """The column as timestamps, if every cell is marked missing, or is a day and perhaps a time."""
    if (moments := cast_iso(text)) is not None:
        return moments
    days, times = split_column(text)
    try:
        total = pc.add(_mapped(days, partial(_day_microseconds, order=order)), _times_microseconds(times))
    except Unreadable:
        return None
    return total.cast(pa.timestamp("us"))


def _times_microseconds(times: pa.Array) -> pa.Array:
    """A day has many more distinct times than a column has days, so Arrow reads them where it can."""
    moments = cast_iso(pc.utf8_replace_slice(times, 0, 0, "1970-01-01T"))
    return _mapped(times, _time_microseconds) if moments is None else moments.cast(pa.int64())


def _mapped(text: pa.Array, read: Callable[[str], int]) -> pa.Array:
    coded = text.dictionary_encode()
    return pa.array([read(value) for value in coded.dictionary.to_pylist()], pa.int64()).take(coded.indices)
