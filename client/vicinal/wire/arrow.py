"""This module builds Arrow tables from Python values, and safely reads Arrow IPC that anyone may have written."""

import struct
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from vicinal.errors import InvalidArgument, ResourceExhausted
from vicinal.wire.ipc_headers import batch_rows, is_compressed
from vicinal_formats.metadata import MIXED, ORIGIN, number_as_text

MAX_COLUMNS = 20_000

ArrowColumn = tuple[pa.Field, pa.Array | pa.ChunkedArray]

_MAX_HEADERS_PEEKED = 128
_MAX_SEQUENCE_DEPTH = 2
_SCALAR_TYPE_TESTS = (
    pa.types.is_floating,
    pa.types.is_integer,
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_boolean,
    pa.types.is_timestamp,
    pa.types.is_date,
    pa.types.is_decimal,
    pa.types.is_null,
)
# A table that has only these types needs no look at each column.
_COMMON_TYPES = {pa.float64(), pa.float32(), pa.int64(), pa.string(), pa.large_string(), pa.bool_()}
# How the missing values of Python, NumPy and pandas print. Testing the text spares importing pandas.
_PRINTED_MISSING_VALUES = ("None", "nan", "<NA>", "NaT")
_IPC_ERRORS = (pa.ArrowException, OSError, UnicodeError, struct.error)


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ResourceExhausted(f"The table has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")


def table_of(columns: Sequence[ArrowColumn]) -> pa.Table:
    return pa.Table.from_arrays([array for _, array in columns], schema=pa.schema(field for field, _ in columns))


def column_of(name: str, values: Any) -> ArrowColumn:
    """Build a column from a list, an array or a series. Values of mixed types go as text, for the server to read."""
    has_interval_categories = hasattr(values, "iloc") and hasattr(getattr(values.dtype, "categories", None), "left")
    if has_interval_categories:
        # These are the categories that `pandas.cut` makes.
        values = values.cat.rename_categories(str)
    try:
        if not isinstance(values, pa.Array | pa.ChunkedArray):
            values = _to_array(values)
    except UnicodeError as error:
        raise InvalidArgument(f"Column {name!r} has text that is not valid Unicode: {error}.", name) from None
    except (pa.ArrowException, OverflowError):
        return mixed_column(name, values)
    return to_sendable(pa.field(name, values.type), values)


def _to_array(values: Any) -> pa.Array:
    array = pa.array(_matrices_as_lists(values), from_pandas=True)
    # Arrow goes by the first value, so a date before a datetime would cost that one its time.
    has_objects = getattr(values, "dtype", object) == np.dtype(object)
    if pa.types.is_date(array.type) and has_objects and any(isinstance(value, datetime) for value in values):
        moments = [datetime.combine(value, time()) if type(value) is date else value for value in values]
        return pa.array(moments, from_pandas=True)
    return array


def _matrices_as_lists(values: Any) -> Any:
    """Turn cells that are 2-D arrays into lists of rows. Arrow takes a sequence of several channels only as lists."""
    first = next((value for value in values if value is not None), None) if len(values) else None
    if getattr(first, "ndim", 0) != 2:
        return values
    return [None if matrix is None else list(matrix) for matrix in values]


def mixed_column(name: str, values: Iterable[Any], origin: bytes = MIXED) -> ArrowColumn:
    """Build a text column from values of several types. Each typed number and date has only one reading in it."""
    field = pa.field(name, pa.string(), metadata={ORIGIN: origin})
    return field, pa.array(map(cell_as_text, values), pa.string())


def cell_as_text(value: Any) -> str | None:
    """Return the text that stands for a value in a column of mixed types, or None if the value is missing."""
    if isinstance(value, str):
        return value
    if str(value) in _PRINTED_MISSING_VALUES:
        return None
    if isinstance(value, float | np.floating) or (isinstance(value, Decimal) and "." in str(value)):
        return number_as_text(float(value))
    return value.isoformat() if isinstance(value, date) else str(value)


def to_sendable(field: pa.Field, array: pa.Array | pa.ChunkedArray) -> ArrowColumn:
    """Return the column in a type that the server reads."""
    data_type = field.type
    if pa.types.is_string_view(data_type):
        data_type = pa.large_string()
    elif pa.types.is_list(data_type) and pa.types.is_null(data_type.value_type):
        data_type = pa.list_(pa.float64())
    elif pa.types.is_float16(data_type):
        data_type = pa.float32()
    elif pa.types.is_dictionary(data_type) and pa.types.is_string_view(data_type.value_type):
        data_type = pa.dictionary(data_type.index_type, pa.large_string(), data_type.ordered)
    else:
        return _blank_if_unsupported(field, array)
    return field.with_type(data_type), array.cast(data_type)


def _blank_if_unsupported(field: pa.Field, array: pa.Array | pa.ChunkedArray) -> ArrowColumn:
    """Replace a column of an unknown type with nulls. It is not refused, since it may be one that nothing uses."""
    value_type = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if any(is_type(value_type) for is_type in _SCALAR_TYPE_TESTS) or _is_sequence(field.type):
        return field, array
    nulls = pa.Array.from_buffers(pa.null(), len(array), [None])
    return pa.field(field.name, pa.null(), metadata={ORIGIN: str(field.type)[:100]}), nulls


def _is_sequence(data_type: pa.DataType, depth: int = 0) -> bool:
    """Tell whether a type is a list of numbers, or a list of such lists.

    Each number takes bytes of its own, so none of these types can declare more than it holds.
    """
    is_list = (
        pa.types.is_list(data_type)
        or pa.types.is_large_list(data_type)
        or (pa.types.is_fixed_size_list(data_type) and data_type.list_size > 0)
    )
    if is_list:
        return depth < _MAX_SEQUENCE_DEPTH and _is_sequence(data_type.value_type, depth + 1)
    return depth > 0 and bool(pa.types.is_floating(data_type) or pa.types.is_integer(data_type))


def write_ipc(table: pa.Table) -> bytes:
    """Return the table as an Arrow IPC stream."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def read_ipc(data: bytes, *, validate: bool = True) -> pa.Table:
    """Read a caller's IPC stream. Bad offsets would crash the process, so every column that is kept is validated."""
    try:
        for message in pa.ipc.MessageReader.open_stream(data):
            # PyArrow would inflate a compressed message without limit.
            if message.metadata_version < pa.ipc.MetadataVersion.V5 or is_compressed(message):
                raise InvalidArgument("`arrow` must be uncompressed, and written by Arrow 1.0 or later.")
        reader = pa.ipc.open_stream(data)
        check_width(len(reader.schema))
        table = reader.read_all()
        if validate:
            if not _COMMON_TYPES.issuperset(table.schema.types):
                columns = zip(table.schema, table.columns, strict=True)
                table = table_of([_blank_if_unsupported(field, array) for field, array in columns])
            table.validate(full=True)
    except _IPC_ERRORS as error:
        raise InvalidArgument(f"`arrow` is not a valid Arrow IPC stream: {str(error)[:200]}") from None
    return table


def declared_rows(data: bytes) -> int | None:
    """Count a stream's rows from its headers alone. Return None if it is invalid, or has too many headers to scan."""
    rows = 0
    try:
        for index, message in enumerate(pa.ipc.MessageReader.open_stream(data)):
            if index == _MAX_HEADERS_PEEKED:
                return None
            if message.type == "record batch":
                rows += batch_rows(message)
    except _IPC_ERRORS:
        return None
    return rows
