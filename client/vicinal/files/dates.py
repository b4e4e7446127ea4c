"""Dates in other spellings, rewritten in ISO 8601. Those that stay ambiguous are left for the server to refuse."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

_MONTHS = "january february march april may june july august september october november december"
_DATE = (
    r"[0-9]{1,4}[/.-][0-9]{1,2}[/.-][0-9]{1,4}"
    r"|[0-9]{1,2}[a-z]{0,2}[ ./-]+[A-Za-z]{3,9}[ .,/-]+[0-9]{2,4}"
    r"|[A-Za-z]{3,9}[ .]+[0-9]{1,2}[a-z]{0,2},? [0-9]{4}"
)
_MOMENT = rf"^(?P<date>{_DATE})(?:,? +(?P<time>[0-9]{{1,2}}:[0-9]{{2}}.*))?$"
_is_moment, _is_iso = re.compile(_MOMENT).match, re.compile(r"\d{4}-\d\d-\d\d($|.\d\d:[^AP]*$)").match
_TIME = re.compile(r"(\d\d?):(\d\d)(:\d\d(?:\.\d+)?)?(?:\s?([AaPp])\.?[Mm]\.?)?")


def are_dates(column: pa.ChunkedArray) -> bool:
    sample = [text for text in column[:50].to_pylist() if text and len(text) > 4] or column.drop_null()[:50].to_pylist()
    return 2 * sum(bool(_is_moment(text)) for text in sample) > len(sample) and not all(map(_is_iso, sample))


def proven_orders(column: pa.ChunkedArray) -> set[str]:
    """The orders in which alone some of its dates can be read. A dashed 24-03-15 proves nothing."""
    days = [
        text
        for text in pc.unique(_part(column, "date")).drop_null().to_pylist()
        if not re.fullmatch(r"\d\d?-\d\d?-\d\d", text)
    ]
    readings = [{order for order in ("dmy", "mdy") if _iso_date(text, order)} for text in days]
    return {order for orders in readings if len(orders) == 1 for order in orders}


def in_iso(column: pa.ChunkedArray, order: str | None) -> pa.ChunkedArray:
    def iso_date(text: str) -> str | None:
        readings = {_iso_date(text, each) for each in ([order] if order else ["dmy", "mdy"])}
        return readings.pop() if len(readings) == 1 else None

    days = _mapped(written := _part(column, "date"), iso_date)
    # With no order, a column is rewritten wholly or not at all.
    if (
        order is None
        and days.null_count > written.null_count
        and not pc.any(pc.match_substring_regex(written, r"[A-Za-z]|^\d{4}")).as_py()
    ):
        return column
    return pc.coalesce(pc.binary_join_element_wise(days, _mapped(_part(column, "time"), _iso_time), ""), column)


def _part(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    return pc.struct_field(pc.extract_regex(column, _MOMENT), name)


def _mapped(column: pa.ChunkedArray, change: Callable[[str], str | None]) -> pa.ChunkedArray:
    distinct = pc.unique(column).drop_null()
    return pc.take(pa.array(map(change, distinct.to_pylist()), pa.string()), pc.index_in(column, distinct))


def _iso_date(text: str, order: str) -> str | None:
    numbers, name = re.findall(r"\d+", text), re.search("[a-z]{3,}", text.lower())
    if name:
        month = next((at for at, each in enumerate(_MONTHS.split(), 1) if each.startswith(name[0])), 0)
        parts = {"d": numbers[0], "m": str(month), "y": numbers[1]}
    else:
        parts = dict(zip("ymd" if len(numbers[0]) == 4 else order, numbers, strict=True))
    # Years of two digits are read as POSIX does: from 1969 to 2068.
    year = int(parts["y"]) + (0 if len(parts["y"]) == 4 else 1900 if int(parts["y"]) >= 69 else 2000)
    with suppress(ValueError):
        return date(year, int(parts["m"]), int(parts["d"])).isoformat() if len(parts["y"]) in (2, 4) else None
    return None


def _iso_time(text: str) -> str | None:
    if not (found := _TIME.fullmatch(text)):
        return text and f"T{text}"
    hour, minute, seconds, half = found.groups("")
    return f"T{int(hour) % 12 + 12 * (half in 'Pp') if half else int(hour):02}:{minute}{seconds or ':00'}"
