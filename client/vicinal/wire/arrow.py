"""This module builds Arrow tables from Python values, and safely reads Arrow IPC that anyone may have written."""

import struct
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from vicinal.errors import InvalidArgument, ResourceExhausted
from vicinal.wire.arrow_types import ArrowColumn, blank_if_unsupported, to_sendable
from vicinal.wire.ipc_headers import batch_rows, is_compressed
from vicinal_formats.metadata import MIXED, ORIGIN, number_as_text

MAX_COLUMNS = 20_000

_MAX_HEADERS_PEEKED = 128
# A table that has only these types needs no look at each column.
_COMMON_TYPES = {pa.float64(), pa.float32(), pa.int64(), pa.string(), pa.large_string(), pa.bool_()}
# How the missing values of Python, NumPy and pandas print. Testing the text spares importing pandas.
_PRINTED_MISSING_VALUES = ("None", "nan", "<NA>", "NaT")
_IPC_ERRORS = (pa.ArrowException, OSError, UnicodeError, struct.error)


def check_width(columns: int) -> None:
    """Refuse a table that has too many columns."""
    if columns > MAX_COLUMNS:
        raise ResourceExhausted(f"The table has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")


def build_table(columns: Sequence[ArrowColumn]) -> pa.Table:
    """Build a table from columns, which keep their fields' metadata."""
    schema = pa.schema(field for field, _ in columns)
    return pa.Table.from_arrays([array for _, array in columns], schema=schema)


def build_column(name: str, values: Any) -> ArrowColumn:
    """Build a column from a list, an array or a series. Values of mixed types go as text, for the server to read."""
    if _has_interval_categories(values):
        values = values.cat.rename_categories(str)
    try:
        if not isinstance(values, pa.Array | pa.ChunkedArray):
            values = _to_array(values)
    except UnicodeError as error:
        raise InvalidArgument(f"Column {name!r} has text that is not valid Unicode: {error}.", name) from None
    except pa.ArrowException, OverflowError:
        return mixed_column(name, values)
    return to_sendable(pa.field(name, values.type), values)


def _has_interval_categories(values: Any) -> bool:
    """Tell whether the values are a pandas Series of bins, such as `pandas.cut` makes."""
    is_series = hasattr(values, "iloc")
    if not is_series:
        return False
    categories = getattr(values.dtype, "categories", None)
    return hasattr(categories, "left")


def _to_array(values: Any) -> pa.Array:
    """Convert values of one type. Arrow raises an error if they have several."""
    array = pa.array(_matrices_as_lists(values), from_pandas=True)
    # Arrow takes the type from the first value. If that is a date, any later datetime would lose its time of day.
    has_objects = getattr(values, "dtype", object) == np.dtype(object)
    if pa.types.is_date(array.type) and has_objects and any(isinstance(value, datetime) for value in values):
        moments = [datetime.combine(value, time()) if type(value) is date else value for value in values]
        return pa.array(moments, from_pandas=True)
    return array


def _matrices_as_lists(values: Any) -> Any:
    """Turn cells that are 2-D arrays into lists of rows. Arrow takes a sequence of several channels only as lists."""
    if len(values) == 0:
        return values
    first = next((value for value in values if value is not None), None)
    if getattr(first, "ndim", 0) != 2:
        return values
    return [None if matrix is None else list(matrix) for matrix in values]


def mixed_column(name: str, values: Iterable[Any], origin: bytes = MIXED) -> ArrowColumn:
    """Build a text column from values of several types. Numbers and dates are written unambiguously."""
    field = pa.field(name, pa.string(), metadata={ORIGIN: origin})
    return field, pa.array(map(cell_as_text, values), pa.string())


def cell_as_text(value: Any) -> str | None:
    """Return the text that stands for a value in a column of mixed types, or None if the value is missing."""
    if isinstance(value, str):
        return value
    if str(value) in _PRINTED_MISSING_VALUES:
        return None
    is_decimal_fraction = isinstance(value, Decimal) and "." in str(value)
    if isinstance(value, float | np.floating) or is_decimal_fraction:
        return number_as_text(float(value))
    return value.isoformat() if isinstance(value, date) else str(value)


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
            # PyArrow would inflate a compressed message without limit. Versions before V5 declare compression in
            # another way, which `is_compressed` does not see.
            if message.metadata_version < pa.ipc.MetadataVersion.V5 or is_compressed(message):
                raise InvalidArgument("`arrow` must be uncompressed, and written by Arrow 1.0 or later.")
        reader = pa.ipc.open_stream(data)
        check_width(len(reader.schema))
        table = reader.read_all()
        if validate:
            if not _COMMON_TYPES.issuperset(table.schema.types):
                columns = zip(table.schema, table.columns, strict=True)
                table = build_table([blank_if_unsupported(field, array) for field, array in columns])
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
