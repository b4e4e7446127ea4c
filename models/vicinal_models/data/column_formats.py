"""Deciding the format of a training column of numbers or dates."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats import dates, numbers
from vicinal_formats.format import DecimalMark, Format, ReadOptions
from vicinal_formats.metadata import FROM_WORKBOOK, MIXED
from vicinal_formats.number_columns import Marks, Shapes, are_mostly_numbers, cast_plain
from vicinal_models.data import cells, decimal_marks
from vicinal_models.data.raw_column import RawColumn

# The decimal marks that a training's columns prove. Few trainings need them, so they are found on demand.
TableMarks = Callable[[], frozenset[DecimalMark]]

# The first few rows mostly settle a question, and spare a look at all.
_FEW_ROWS = 4
_MARK_NAMES = {".": "point", ",": "comma"}


def table_marks(table: pa.Table, used: Iterable[str]) -> TableMarks:
    @cache
    def proven() -> frozenset[DecimalMark]:
        columns = (RawColumn.of(table, name, lists=True) for name in used)
        figures = (column.cells for column in columns if column.is_text and are_mostly_numbers(column.cells))
        return frozenset(mark for text in figures for mark in Marks.of(Shapes(text).texts).proven)

    return proven


def declared_format(column: RawColumn) -> Format:
    """What the caller's options add to a format of any kind."""
    return Format(missing=column.options.missing, first_index=column.options.first_index)


def number_format(column: RawColumn, elsewhere: TableMarks, parsed: pa.Array | None = None) -> tuple[Format, pa.Array]:
    """The column's format, and its cells as typed numbers. `parsed` is what `cast_plain` gave, if it has been tried."""
    typed = column.cells
    if (text := column.text()) is not None:
        column = column._replace(cells=text)
        typed = parsed if parsed is not None and not cells.is_text(parsed.type) else cast_plain(column.cells)
        if typed is None or not _has_decimal_point(column):
            return _read_text_numbers(column, elsewhere)
    return _with_marks(column.options, "." if _has_fractions(typed) else None, None), typed


@lru_cache
def _with_marks(options: ReadOptions, decimal: DecimalMark | None, grouping: str | None) -> Format:
    """A caller who names the decimal mark has also said what the other mark means."""
    if options.decimal:
        decimal, grouping = options.decimal, grouping or ("," if options.decimal == "." else ".")
    return Format(decimal, grouping, missing=options.missing, first_index=options.first_index)


def _has_decimal_point(column: RawColumn) -> bool:
    """For plain numbers: whether it is sure, without a look at them all, that 1.234 would be no thousand."""
    if column.options.decimal:
        return column.options.decimal == "."
    return column.options.separator == "," or bool(Marks.of(filter(None, column.cells[:_FEW_ROWS].to_pylist())).proven)


def _has_fractions(typed: pa.Array) -> bool:
    if not pa.types.is_floating(typed.type):
        return bool(pa.types.is_decimal(typed.type) and typed.type.scale > 0)
    if any(value and value % 1 > 0 for value in typed[:_FEW_ROWS].to_pylist()):
        return True
    values = typed.to_numpy(zero_copy_only=False)
    return bool((np.floor(values) < values).any())


def _read_text_numbers(column: RawColumn, elsewhere: TableMarks) -> tuple[Format, pa.Array]:
    shapes = Shapes(column.cells)
    found = [numbers.parse(shape.strip()) for shape in shapes.texts]
    rows = np.bincount(shapes.codes).tolist()

    def commonest(feature: Callable[[numbers.Number], str | None]) -> str | None:
        totals = Counter[str]()
        for number, count in zip(found, rows, strict=True):
            if number and (value := feature(number)):
                totals[value] += count
        return max(totals, key=lambda value: (totals[value], value == "."), default=None)

    def refuse_any(is_odd: Callable[[numbers.Number], object], reason: str) -> None:
        for code, number in enumerate(found):
            if number and is_odd(number):
                raise column.error(int(np.argmax(shapes.codes == code)), reason)

    decimal, own = column.options.decimal, Marks.of(shapes.texts)
    if decimal is None and own.proven:
        decimal = "," if commonest(lambda number: number.proven_mark) == "," else "."
        refuse_any(
            lambda number: number.proven_mark not in (None, decimal),
            f"is not a plain number, and others in its column have a decimal {_MARK_NAMES[decimal]}. "
            f"Correct it. {numbers.DECIMAL_ADVICE} to take both.",
        )
    elif decimal is None and own.ambiguous:
        decimal = decimal_marks.for_new_column(own, elsewhere(), column.options.separator)

    unit = _unit_of(found, rows)
    if unit == "%" and column.origin not in (FROM_WORKBOOK, MIXED):
        refuse_any(
            lambda number: number.unit is None and number.digits != "0",
            "has no %, but others in its column have. Add the sign, so that 5 is not taken for 500%.",
        )
    grouping = commonest(lambda number: number.grouping(decimal))
    format = replace(_with_marks(column.options, decimal, grouping), unit=unit)
    return format, pa.array(column.read_numbers(shapes, format))


def _unit_of(found: list[numbers.Number | None], rows: list[int]) -> str | None:
    """A currency, if any number has one; or a unit that most have. Any other word beside a number is a typo."""
    totals = Counter[str | None]()
    for number, count in zip(found, rows, strict=True):
        if number and (number.unit or number.digits != "0"):
            is_unit = number.unit and (not number.is_unit_first or numbers.is_currency(number.unit))
            totals[number.unit if is_unit else None] += count
    for unit, count in totals.most_common():
        if unit and (numbers.is_currency(unit) or count > totals[None]):
            return unit
    return None


def date_format(column: RawColumn, parsed: pa.Array | None = None) -> tuple[Format, pa.Array]:
    """The column's format, and its cells for the encoder. `parsed` is what `cast_iso` gave, if it has been tried."""
    format = replace(declared_format(column), date_order=column.options.date_order)
    if parsed is not None and cells.is_moment(parsed.type):
        return format, parsed
    if (text := column.text()) is None:
        return format, column.cells
    # Neither ISO 8601 nor seconds since 1970 have a format to find.
    for cast in (dates.cast_iso, cast_plain):
        if (typed := cast(text)) is not None:
            return format, typed
    days = pc.value_counts(dates.split_column(text)[0].drop_null())
    format = _with_pattern(format, zip(*(part.to_pylist() for part in days.flatten()), strict=True))
    return format, text


def _with_pattern(format: Format, days: Iterable[tuple[str, int]]) -> Format:
    """With the one order that reads the most rows, if there is one, and with the commonest pattern."""
    found = [(day.readings, rows) for text, rows in days if (day := dates.parse_day(text))]
    order = format.date_order
    if order is None:
        readable = {each: sum(rows for readings, rows in found if each in readings) for each in dates.ORDERS}
        in_some_order = sum(rows for readings, rows in found if readings and None not in readings)
        best = [each for each in dates.ORDERS if readable[each] == max(readable.values())]
        # Where no order reads them all, as with 13/04/2026 and 04/13/2026, choosing one gets the misfit reported.
        if len(best) == 1 or readable[best[0]] < in_some_order:
            order = best[0]
    patterns = Counter[str]()
    for readings, rows in found:
        if reading := readings.get(order) or readings.get(None):
            patterns[reading[1]] += rows
    pattern = max(sorted(patterns), key=patterns.__getitem__, default=None)
    return replace(format, date_order=order, date_pattern=None if pattern == "%Y-%m-%d" else pattern)
