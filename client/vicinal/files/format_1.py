"""How a version of format 1 reads a file's numbers and dates.

Such a version has no formats. It took one decimal mark and one date order from the whole file, and it must keep its
answers. So these are worked out here, and sent as if the caller had given them.
"""

import re
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from vicinal.files.options import Expected, folded
from vicinal.files.records import Part
from vicinal_formats import dates
from vicinal_formats.format import DateOrder, DecimalMark, ReadOptions
from vicinal_formats.metadata import with_options
from vicinal_formats.number_columns import Marks, Shapes, are_mostly_numbers

_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy")


def with_guessed_options(parts: Iterable[Part], expected: Expected) -> Iterator[Part]:
    """Earlier parts tell how to read later ones."""
    marks, orders, verbatim = set[DecimalMark](), set[DateOrder](), folded(expected.verbatim)
    does_order_matter = False
    for part in parts:
        table = part.table
        names = table.column_names
        if not part.is_named and len(names) == len(expected.schema):
            names = list(expected.schema)
        for name, column in zip(names, table.columns, strict=True):
            if not pa.types.is_string(column.type) or folded([name]) <= verbatim:
                continue
            text = column.cast(pa.large_string()).combine_chunks()
            if are_mostly_numbers(text):
                # Points alone proved no comma.
                marks |= Marks.of(each for each in Shapes(text).texts if "," in each or each.count(".") < 2).proven
            for day, readings in _days(text):
                does_order_matter |= readings.get("dmy") != readings.get("mdy")
                if len(readings) == 1 and not re.fullmatch(r"\d\d?-\d\d?-\d\d", day):
                    orders |= set(readings)
        decimal: DecimalMark | None = "," if marks == {","} else "." if marks else None
        order = next(iter(orders)) if len(orders) == 1 else None if does_order_matter else _ORDERS[0]
        yield part._replace(table=with_options(table, ReadOptions(decimal, order)))


def _days(text: pa.Array) -> Iterator[tuple[str, dict[DateOrder, object]]]:
    """If it is a column of dates: each day, and its readings with the day first and with the month first."""
    sample = [dates.parse_day(dates.day_of(value)) for value in text.drop_null()[:50].to_pylist() if len(value) > 4]
    if 2 * sum(day is not None for day in sample) <= len(sample) or dates.cast_iso(text) is not None:
        return
    for value in pc.unique(dates.split_column(text)[0]).drop_null().to_pylist():
        if day := dates.parse_day(value):
            yield value, {order: day.readings[order][0] for order in _ORDERS if order in day.readings}
