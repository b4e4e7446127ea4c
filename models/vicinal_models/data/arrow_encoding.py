"""Encoding Arrow arrays a whole column at a time, which is the quickest way for a large table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats import arrow_types, dates
from vicinal_formats.format import Unreadable
from vicinal_formats.number_columns import Marks, Shapes, cast_plain
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.parallel import parallel_for
from vicinal_models.core.schema import Column
from vicinal_models.data import cells, decimal_marks
from vicinal_models.data.cell_readers import CellReader, format_of, is_plausible_seconds, timestamp_reader
from vicinal_models.data.raw_column import RawColumn

# Reads one column. It is called in the column's turn, so that the first bad column is the one that is reported.
_DeferredRead = Callable[[], Array]

# Eight float64 columns fill one cache line of each row.
_COLUMNS_AT_ONCE = 8
_ROWS_AT_ONCE = 2**14


class ArrowEncoder:
    """The encoder for Arrow arrays. `readers` has one reader for each column, for values that Arrow cannot convert."""

    def __init__(self, columns: Sequence[Column], readers: list[CellReader]) -> None:
        self._columns = columns
        self._readers = readers
        self._formats = [format_of(column) for column in columns]
        self._numeric_indices = [index for index, column in enumerate(columns) if column.kind == "numeric"]

    def encode(self, raw_columns: list[RawColumn]) -> Array:
        """Return float64 of (rows, columns), from one raw column for each of the model's, in order."""
        raw_columns = [self._apply_schema(index, raw) for index, raw in enumerate(raw_columns)]
        text_reads = self._plan_numbers_in_text(raw_columns)

        def encode_one(index: int) -> Array:
            if index in text_reads:
                return text_reads[index]()
            return _encode_array(self._columns[index], self._readers[index], raw_columns[index])

        width = len(raw_columns)
        values = np.empty((len(raw_columns[0].cells), width))
        for first in range(0, width, _COLUMNS_AT_ONCE):
            indices = range(first, min(first + _COLUMNS_AT_ONCE, width))
            _write_columns([encode_one(index) for index in indices], values, first)
        return values

    def _apply_schema(self, index: int, raw: RawColumn) -> RawColumn:
        """Give a raw column the model's name for it, and null for the values that its format declares missing."""
        name = self._columns[index].name
        if raw.name != name:
            raw = raw._replace(name=name)
        return raw.with_marks_as_null(self._formats[index].missing)

    def _plan_numbers_in_text(self, raw_columns: list[RawColumn]) -> dict[int, _DeferredRead]:
        """Decide how to read each numeric column that came as text. They are judged together, for their marks."""
        texts = {}
        plain_numbers = {}
        for index in self._numeric_indices:
            text = raw_columns[index].text()
            if text is None:
                continue
            texts[index] = text
            parsed = cast_plain(text)
            if parsed is not None:
                plain_numbers[index] = parsed
        if not texts:
            return {}

        reads: dict[int, _DeferredRead] = {
            index: partial(cells.to_floats, parsed) for index, parsed in plain_numbers.items()
        }
        formats = [self._formats[index] for index in self._numeric_indices]
        separator = raw_columns[min(texts)].options.separator
        stored_marks = {format.decimal for format in formats}
        given_marks = {raw_columns[index].options.decimal for index in texts}
        may_have_decimal_comma = separator == ";" or "," in stored_marks | given_marks
        if len(plain_numbers) == len(texts) and not may_have_decimal_comma:
            return reads

        shapes = {index: Shapes(text) for index, text in texts.items()}
        column_marks = [Marks.of(shapes[index].texts) if index in texts else Marks() for index in self._numeric_indices]
        decimals = decimal_marks.resolve_for_request(formats, column_marks, separator)
        for index, marks, decimal in zip(self._numeric_indices, column_marks, decimals, strict=True):
            is_read_already = index in plain_numbers and not marks.ambiguous
            if index in texts and not is_read_already:
                raw = raw_columns[index]
                format = replace(self._formats[index], decimal=raw.options.decimal or decimal)
                reads[index] = partial(raw.read_numbers, shapes[index], format)
        return reads


def _encode_array(column: Column, read: CellReader, raw: RawColumn) -> Array:
    if column.kind == "timestamp":
        return _encode_timestamps(column, read, raw)
    if column.kind == "numeric" and _is_integer_or_float(raw.cells.type):
        return cells.to_floats(raw.cells)
    return _encode_distinct_values(read, raw)


def _encode_timestamps(column: Column, read: CellReader, raw: RawColumn) -> Array:
    format = format_of(column)
    if raw.options.date_order:
        format = replace(format, date_order=raw.options.date_order)
        read = timestamp_reader(format)

    typed = raw.cells
    if raw.is_text:
        typed = dates.cast_dates(raw.cells, format.date_order)
        if typed is None:
            typed = cast_plain(raw.cells)
    if typed is not None and arrow_types.is_date_or_timestamp(typed.type):
        zone = getattr(typed.type, "tz", None)
        microseconds = pc.cast(typed, pa.timestamp("us", zone), safe=False).cast(pa.int64())
        return cells.to_floats(microseconds) / 1e6
    if typed is not None and _is_integer_or_float(typed.type):
        seconds = cells.to_floats(typed)
        if is_plausible_seconds(seconds).all():
            return seconds
    # The column mixes forms, or has a bad cell that the reader will find.
    return _encode_distinct_values(read, raw)


def _encode_distinct_values(read: CellReader, raw: RawColumn) -> Array:
    """Encode a column of any type, by reading each distinct value once."""
    values, codes = cells.distinct(raw.as_written())
    encoded = np.full(len(values), np.nan)
    for code in cells.used_codes(codes):
        try:
            encoded[code] = read(values[code])
        except Unreadable as reason:
            raise raw.error(cells.first_true(codes == code), reason) from None
    return encoded[codes]


def _is_integer_or_float(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(data_type) or pa.types.is_floating(data_type))


def _write_columns(arrays: list[Array], values: Array, first_column: int) -> None:
    """Write up to `_COLUMNS_AT_ONCE` arrays into consecutive columns of `values`."""
    # A tuple's length and its arrays' writability are part of its type. With both fixed, one compiled kernel serves.
    views = [_read_only_view(array) for array in arrays]
    padding = [views[0]] * (_COLUMNS_AT_ONCE - len(views))
    parallel_for(partial(_interleave, (*views, *padding), values, first_column), len(values), _ROWS_AT_ONCE)


def _read_only_view(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


@kernel
def _interleave(arrays: tuple[Array, ...], values: Array, first_column: int, start: int, stop: int) -> None:
    """Copy rows `start` to `stop` of each array into `values`, from `first_column` on.

    Each array is (rows,), and `values` is (rows, columns). Arrays that would fall past its last column are padding,
    and are not read.
    """
    for row in range(start, stop):
        for offset in range(min(len(arrays), values.shape[1] - first_column)):
            values[row, first_column + offset] = arrays[offset][row]
