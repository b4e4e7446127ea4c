"""Deciding the format of a training column of numbers or dates."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats import arrow_types, dates, numbers
from vicinal_formats.format import DateOrder, DecimalMark, Format, ReadOptions
from vicinal_formats.metadata import FROM_WORKBOOK, MIXED
from vicinal_formats.number_columns import Marks, Shapes, are_mostly_numbers, cast_plain
from vicinal_formats.numbers import ParsedNumber
from vicinal_models.data import decimal_marks
from vicinal_models.data.raw_column import RawColumn

# Returns the decimal marks that a training's columns prove. Few trainings need them, so they are found on demand.
TableMarks = Callable[[], frozenset[DecimalMark]]

# The first few rows mostly answer a question, which saves a pass over all of them.
_FIRST_ROWS = 4
_MARK_NAMES = {".": "point", ",": "comma"}
_ISO_PATTERN = "%Y-%m-%d"


def table_marks(table: pa.Table, names: Iterable[str]) -> TableMarks:
    """Make the function that finds the decimal marks which the named columns prove."""

    @cache
    def find_proven_marks() -> frozenset[DecimalMark]:
        proven: set[DecimalMark] = set()
        for name in names:
            column = RawColumn.of(table, name, allow_lists=True)
            if column.is_text and are_mostly_numbers(column.cells):
                proven |= Marks.of(Shapes(column.cells).texts).proven
        return frozenset(proven)

    return find_proven_marks


def declared_format(column: RawColumn) -> Format:
    """Return the part of a format that comes from the caller's options, whatever the column's kind."""
    return Format(missing=column.options.missing, first_index=column.options.first_index)


def number_format(column: RawColumn, marks: TableMarks, parsed: pa.Array | None = None) -> tuple[Format, pa.Array]:
    """Return a numeric column's format, and its cells as typed numbers.

    `parsed` is the cells as type detection left them. If they are numbers already, they are not parsed again.
    """
    text = column.text()
    if text is None:
        typed = column.cells
    else:
        column = column.with_cells(text)
        is_parsed = parsed is not None and not arrow_types.is_text(parsed.type)
        typed = parsed if is_parsed else cast_plain(text)
        if typed is None or not _is_point_surely_decimal(column):
            return _read_formatted_numbers(column, marks)
    decimal: DecimalMark | None = "." if _has_fractions(typed) else None
    return _format_with_marks(column.options, decimal, None), typed


# The columns of a wide table mostly have the same format.
@lru_cache
def _format_with_marks(options: ReadOptions, decimal: DecimalMark | None, grouping: str | None) -> Format:
    if options.decimal:
        decimal = options.decimal
        # A caller who names the decimal mark has also said what the other mark means.
        other_mark = "," if decimal == "." else "."
        grouping = grouping or other_mark
    return Format(decimal, grouping, missing=options.missing, first_index=options.first_index)


def _is_point_surely_decimal(column: RawColumn) -> bool:
    """Return whether it is clear, without reading a whole column of plain numbers, that 1.234 is not a thousand."""
    if column.options.decimal:
        return column.options.decimal == "."
    if column.options.separator == ",":
        return True
    first_cells = [cell for cell in column.cells[:_FIRST_ROWS].to_pylist() if cell]
    return bool(Marks.of(first_cells).proven)


def _has_fractions(typed: pa.Array) -> bool:
    if not pa.types.is_floating(typed.type):
        return bool(pa.types.is_decimal(typed.type) and typed.type.scale > 0)
    if any(value and value % 1 > 0 for value in typed[:_FIRST_ROWS].to_pylist()):
        return True
    values = typed.to_numpy(zero_copy_only=False)
    return bool((np.floor(values) < values).any())


class _NumberShapes:
    """A text column's distinct shapes, each parsed as a number, for questions about how the column is written."""

    def __init__(self, column: RawColumn) -> None:
        self.column = column
        self.shapes = Shapes(column.cells)
        self._row_counts = np.bincount(self.shapes.codes).tolist()
        parsed = (numbers.parse(shape.strip()) for shape in self.shapes.texts)
        self._numbers_by_code = {code: number for code, number in enumerate(parsed) if number is not None}

    def commonest_mark(self, mark_of: Callable[[ParsedNumber], str | None]) -> str | None:
        """Return the mark that `mark_of` finds in the most rows. The point wins a tie."""
        totals = Counter[str]()
        for code, number in self._numbers_by_code.items():
            mark = mark_of(number)
            if mark:
                totals[mark] += self._row_counts[code]
        return max(totals, key=lambda mark: (totals[mark], mark == "."), default=None)

    def unit(self) -> str | None:
        """Return a currency if any number has one, or a unit that most have. Any other word is a typo."""
        totals = Counter[str | None]()
        for code, number in self._numbers_by_code.items():
            if _is_bare_zero(number):
                continue
            unit = number.unit
            if unit and number.is_unit_first and not numbers.is_currency(unit):
                unit = None
            totals[unit] += self._row_counts[code]
        for unit, count in totals.most_common():
            if unit and (numbers.is_currency(unit) or count > totals[None]):
                return unit
        return None

    def refuse_any(self, is_wrong: Callable[[ParsedNumber], bool], reason: str) -> None:
        """Raise an error for the first row whose number is wrong, if there is one."""
        for code, number in self._numbers_by_code.items():
            if is_wrong(number):
                raise self.column.error(self.shapes.first_row_with(code), reason)


def _is_bare_zero(number: ParsedNumber) -> bool:
    """Return whether the number is a 0 with no unit, which is the same in every unit."""
    return number.unit is None and number.digits == "0"


def _read_formatted_numbers(column: RawColumn, marks: TableMarks) -> tuple[Format, pa.Array]:
    """Find the format of numbers that may have thousands separators, decimal commas or units, and read them."""
    parsed = _NumberShapes(column)
    decimal = column.options.decimal or _detect_decimal_mark(parsed, marks)
    unit = parsed.unit()
    # A workbook's typed 0.05 is rightly 5%.
    if unit == "%" and column.origin not in (FROM_WORKBOOK, MIXED):
        parsed.refuse_any(
            lambda number: number.unit is None and not _is_bare_zero(number),
            "has no %, but others in its column have. Add the sign, so that 5 is not taken for 500%.",
        )
    grouping = parsed.commonest_mark(lambda number: number.thousands_separator(decimal))
    format = replace(_format_with_marks(column.options, decimal, grouping), unit=unit)
    return format, pa.array(column.read_numbers(parsed.shapes, format))


def _detect_decimal_mark(parsed: _NumberShapes, marks: TableMarks) -> DecimalMark | None:
    """Return the column's decimal mark, or None if it needs none or the evidence is not enough."""
    column_marks = Marks.of(parsed.shapes.texts)
    if column_marks.proven:
        commonest = parsed.commonest_mark(lambda number: number.proven_mark)
        decimal: DecimalMark = "," if commonest == "," else "."
        parsed.refuse_any(
            lambda number: number.proven_mark not in (None, decimal),
            f"is not a plain number, and others in its column have a decimal {_MARK_NAMES[decimal]}. "
            f"Correct it. {numbers.DECIMAL_ADVICE} to take both.",
        )
        return decimal
    if column_marks.ambiguous:
        return decimal_marks.resolve_for_training(column_marks, marks(), parsed.column.options.separator)
    return None


def date_format(column: RawColumn, parsed: pa.Array | None = None) -> tuple[Format, pa.Array]:
    """Return a timestamp column's format, and its cells in the form that the encoder reads most quickly.

    `parsed` is the cells as type detection left them. If they are timestamps already, they are not parsed again.
    """
    format = replace(declared_format(column), date_order=column.options.date_order)
    if parsed is not None and arrow_types.is_date_or_timestamp(parsed.type):
        return format, parsed
    text = column.text()
    if text is None:
        return format, column.cells
    # Neither ISO 8601 nor seconds since 1970 have a format to find.
    for cast in (dates.cast_iso, cast_plain):
        typed = cast(text)
        if typed is not None:
            return format, typed

    counted_days = _count_days(text)
    order = format.date_order or _detect_date_order(counted_days)
    pattern = _commonest_pattern(counted_days, order)
    if pattern == _ISO_PATTERN:
        pattern = None
    return replace(format, date_order=order, date_pattern=pattern), text


def _count_days(text: pa.Array) -> list[tuple[dates.ParsedDay, int]]:
    """Return each distinct day of a column, with the number of rows that have it."""
    day_texts, _ = dates.split_column(text)
    distinct_texts, row_counts = pc.value_counts(day_texts.drop_null()).flatten()
    counted_days = []
    for day_text, count in zip(distinct_texts.to_pylist(), row_counts.to_pylist(), strict=True):
        day = dates.parse_day(day_text)
        if day is not None:
            counted_days.append((day, count))
    return counted_days


def _detect_date_order(counted_days: list[tuple[dates.ParsedDay, int]]) -> DateOrder | None:
    """Return the date order that reads the most rows, or None if several read them all."""
    readable_rows = {
        order: sum(count for day, count in counted_days if order in day.readings) for order in dates.DATE_ORDERS
    }
    most = max(readable_rows.values())
    best_orders = [order for order, count in readable_rows.items() if count == most]
    rows_that_need_order = sum(count for day, count in counted_days if day.readings and None not in day.readings)
    # If no order reads every row, as with 13/04/2026 and 04/13/2026, choosing one gets the other rows reported.
    if len(best_orders) == 1 or most < rows_that_need_order:
        return best_orders[0]
    return None


def _commonest_pattern(counted_days: list[tuple[dates.ParsedDay, int]], order: DateOrder | None) -> str | None:
    totals = Counter[str]()
    for day, count in counted_days:
        reading = day.readings.get(order) or day.readings.get(None)
        if reading is not None:
            totals[reading.pattern] += count
    # Sorting breaks ties in a way that ignores the order of the rows.
    return max(sorted(totals), key=lambda pattern: totals[pattern], default=None)
