"""This module reads a file's numbers and dates for a version in storage format 1.

Such a version has no column formats. It took one decimal mark and one date order from the whole file, and it must keep
its answers. So these two are worked out here, and sent as if the caller had given them.
"""

import re
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from vicinal.files.columns import is_text
from vicinal.files.options import ExpectedColumns, fold_names
from vicinal.files.parts import RecordsPart
from vicinal_formats import dates
from vicinal_formats.format import DateOrder, DecimalMark, ReadOptions
from vicinal_formats.number_columns import Marks, Shapes, are_mostly_numbers

_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy")
_SAMPLE_CELLS = 50
_MIN_DATE_LENGTH = 5
# Such a day could also have its year first, so it proves neither order.
_may_start_with_year = re.compile(r"\d\d?-\d\d?-\d\d").fullmatch


class _OptionGuesser:
    """This gathers the evidence for a decimal mark and a date order, from all the columns that it is shown."""

    def __init__(self) -> None:
        self._proven_marks: set[DecimalMark] = set()
        self._proven_orders: set[DateOrder] = set()
        self._does_order_matter = False

    def observe(self, text: pa.Array) -> None:
        """Take note of what one column's numbers or dates prove."""
        if are_mostly_numbers(text):
            # In format 1, points alone, as in 1.234.567, do not prove a decimal comma.
            shapes = (shape for shape in Shapes(text).texts if "," in shape or shape.count(".") < 2)
            self._proven_marks |= Marks.of(shapes).proven
        for day, readings in _read_days(text):
            if readings.get("dmy") != readings.get("mdy"):
                self._does_order_matter = True
            if len(readings) == 1 and not _may_start_with_year(day):
                self._proven_orders.update(readings)

    def decimal_mark(self) -> DecimalMark | None:
        """Return the proven decimal mark, or None if no number shows it. If both are proven, the point wins."""
        if not self._proven_marks:
            return None
        return "," if self._proven_marks == {","} else "."

    def date_order(self) -> DateOrder | None:
        """Return the proven date order, or any order if all give the same dates. Return None if it is in doubt."""
        if len(self._proven_orders) == 1:
            return next(iter(self._proven_orders))
        return None if self._does_order_matter else _ORDERS[0]


def with_guessed_options(parts: Iterable[RecordsPart], expected: ExpectedColumns) -> Iterator[RecordsPart]:
    """Yield each part with the decimal mark and the date order that it and the parts before it show."""
    guesser = _OptionGuesser()
    verbatim = fold_names(expected.verbatim)
    for part in parts:
        names = part.table.column_names
        if not part.is_named and len(names) == len(expected.schema):
            names = list(expected.schema)
        for name, column in zip(names, part.table.columns, strict=True):
            is_verbatim = fold_names([name]) <= verbatim
            if is_text(column) and not is_verbatim:
                guesser.observe(column.cast(pa.large_string()).combine_chunks())
        options = ReadOptions(guesser.decimal_mark(), guesser.date_order())
        yield part.with_options(options)


def _read_days(text: pa.Array) -> Iterator[tuple[str, dict[DateOrder, object]]]:
    """Yield each distinct day of a column, with its readings with the day first and with the month first.

    It yields nothing unless the column has mostly dates, and some that are not in ISO 8601.
    """
    sample = [cell for cell in text.drop_null()[:_SAMPLE_CELLS].to_pylist() if len(cell) >= _MIN_DATE_LENGTH]
    date_count = sum(dates.parse_day(dates.day_of(cell)) is not None for cell in sample)
    if date_count <= len(sample) / 2 or dates.cast_iso(text) is not None:
        return
    days, _ = dates.split_column(text)
    for day_text in pc.unique(days).drop_null().to_pylist():
        day = dates.parse_day(day_text)
        if day is not None:
            readings: dict[DateOrder, object] = {
                order: day.readings[order][0] for order in _ORDERS if order in day.readings
            }
            yield day_text, readings
