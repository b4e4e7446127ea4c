"""Arrow tables: building them from Python values, and reading IPC that anyone may have written."""

import struct
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from vicinal.errors import InvalidArgument, ResourceExhausted
from vicinal_formats.metadata import MIXED, ORIGIN, number_as_text

MAX_COLUMNS = 20_000

_MOST_HEADERS_PEEKED = 128

_PLAIN_TYPES = (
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

_COMMON_TYPES = {pa.float64(), pa.float32(), pa.int64(), pa.string(), pa.large_string(), pa.bool_()}

Column = tuple[pa.Field, pa.Array | pa.ChunkedArray]


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ResourceExhausted(f"The table has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")


def table_of(columns: Sequence[Column]) -> pa.Table:
    return pa.Table.from_arrays([array for _, array in columns], schema=pa.schema(field for field, _ in columns))


def column_of(name: str, values: Any) -> Column:
    """A column from a list, array or series. Values of mixed types go as text, for the server to judge."""
    if hasattr(values, "iloc") and hasattr(getattr(values.dtype, "categories", None), "left"):
        values = values.cat.rename_categories(str)  # the intervals that pandas.cut makes
    try:
        if not isinstance(values, pa.Array | pa.ChunkedArray):
            values = _to_array(values)
    except UnicodeError as error:
        raise InvalidArgument(f"Column {name!r} has text that is not valid Unicode: {error}.", name) from None
    except (pa.ArrowException, OverflowError):
        return mixed_column(name, values)
    return sendable(pa.field(name, values.type), values)


def _to_array(values: Any) -> pa.Array:
    array = pa.array(_with_plain_steps(values), from_pandas=True)
    # Arrow goes by the first value, so a date before a datetime would cost that one its time.
    has_objects = getattr(values, "dtype", object) == np.dtype(object)
    if pa.types.is_date(array.type) and has_objects and any(isinstance(value, datetime) for value in values):
        moments = [datetime.combine(value, time()) if type(value) is date else value for value in values]
        return pa.array(moments, from_pandas=True)
    return array


def mixed_column(name: str, values: Iterable[Any], origin: bytes = MIXED) -> Column:
    """Values of several types as text, in which each typed number and date has only one reading."""
    return pa.field(name, pa.string(), metadata={ORIGIN: origin}), pa.array(map(as_text, values), pa.string())


def as_text(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if str(value) in ("None", "nan", "<NA>", "NaT"):
        return None
    if isinstance(value, float | np.floating) or (isinstance(value, Decimal) and "." in str(value)):
        return number_as_text(float(value))
    return value.isoformat() if isinstance(value, date) else str(value)


def _with_plain_steps(values: Any) -> Any:
    """Arrow takes a sequence of several channels as lists, but not as a 2-D array."""
    first = next((value for value in values if value is not None), None) if len(values) else None
    return [None if each is None else list(each) for each in values] if getattr(first, "ndim", 0) == 2 else values


def sendable(field: pa.Field, array: pa.Array | pa.ChunkedArray) -> Column:
    """The column in a type that the server reads."""
    kind = field.type
    if pa.types.is_string_view(kind):
        kind = pa.large_string()
    elif pa.types.is_list(kind) and pa.types.is_null(kind.value_type):
        kind = pa.list_(pa.float64())
    elif pa.types.is_float16(kind):
        kind = pa.float32()
    elif pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        kind = pa.dictionary(kind.index_type, pa.large_string(), kind.ordered)
    return _carried(field, array) if kind == field.type else (field.with_type(kind), array.cast(kind))


def _carried(field: pa.Field, array: pa.Array | pa.ChunkedArray) -> Column:
    """Unknown types are emptied rather than refused, since the column may be one that nothing uses."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if any(is_type(kind) for is_type in _PLAIN_TYPES) or _is_sequence(field.type):
        return field, array
    empty = pa.Array.from_buffers(pa.null(), len(array), [None])
    return pa.field(field.name, pa.null(), metadata={ORIGIN: str(field.type)[:100]}), empty


def _is_sequence(kind: pa.DataType, depth: int = 0) -> bool:
    """Lists, or lists of lists, of numbers. Each number takes bytes of its own, so none of these can expand."""
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or (pa.types.is_fixed_size_list(kind) and kind.list_size):
        return depth < 2 and _is_sequence(kind.value_type, depth + 1)
    return depth > 0 and bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def write_ipc(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def read_ipc(data: bytes, *, validate: bool = True) -> pa.Table:
    """Read a caller's stream. Bad offsets would crash the process, so every kept column is validated."""
    try:
        for message in pa.ipc.MessageReader.open_stream(data):
            if message.metadata_version < pa.ipc.MetadataVersion.V5 or _is_compressed(message):
                raise InvalidArgument("`arrow` must be uncompressed, and written by Arrow 1.0 or later.")
        reader = pa.ipc.open_stream(data)
        check_width(len(reader.schema))
        table = reader.read_all()
        if validate:
            if not _COMMON_TYPES.issuperset(table.schema.types):
                table = table_of([_carried(*column) for column in zip(table.schema, table.columns, strict=True)])
            table.validate(full=True)
    except (pa.ArrowException, OSError, UnicodeError, struct.error) as error:
        raise InvalidArgument(f"`arrow` is not a valid Arrow IPC stream: {str(error)[:200]}") from None
    return table


def declared_rows(data: bytes) -> int | None:
    """A stream's rows, from its headers alone. None if it is invalid, or has too many headers to read in a moment."""
    rows = 0
    try:
        for number, message in enumerate(pa.ipc.MessageReader.open_stream(data)):
            if number == _MOST_HEADERS_PEEKED:
                return None
            if message.type == "record batch":
                header = message.metadata.to_pybytes()
                if length := _field(header, _batch(header), 0):  # RecordBatch.length
                    rows += struct.unpack_from("<Q", header, length)[0]
    except (pa.ArrowException, OSError, UnicodeError, struct.error):
        return None
    return rows


def _is_compressed(message: pa.ipc.Message) -> bool:
    """PyArrow inflates without limit and does not tell beforehand, so look in the flatbuffer header."""
    if message.type not in ("record batch", "dictionary"):
        return False
    header = message.metadata.to_pybytes()
    batch = _batch(header)
    if message.type == "dictionary":
        batch = _follow(header, batch, 1)  # DictionaryBatch.data
    return _follow(header, batch, 3) != 0  # RecordBatch.compression


def _batch(header: bytes) -> int:
    return _follow(header, struct.unpack_from("<I", header)[0], 2)  # Message.header


def _field(header: bytes, table: int, field: int) -> int:
    """Where a field of a flatbuffer's table is, or 0 if it is absent."""
    fields = table - struct.unpack_from("<i", header, table)[0]
    if 4 + 2 * field >= struct.unpack_from("<H", header, fields)[0]:
        return 0
    offset: int = struct.unpack_from("<H", header, fields + 4 + 2 * field)[0]
    return offset and table + offset


def _follow(header: bytes, table: int, field: int) -> int:
    """Where the table is that a field points to, or 0 if it is absent."""
    place = _field(header, table, field)
    return place and place + int(struct.unpack_from("<I", header, place)[0])
