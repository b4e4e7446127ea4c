"""This module writes single values and dense arrays into messages, and reads them back.

The writers raise TypeError or ValueError for a value that a message cannot hold.
"""

import math
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

from vicinal.errors import InvalidArgument
from vicinal.v1 import table_pb2

Array = NDArray[Any]

_FIELDS_BY_TYPE = {float: "number", str: "text", int: "integer", bool: "boolean"}
_DTYPES_BY_CODE: dict[table_pb2.Array.Type, np.dtype[Any]] = {
    table_pb2.Array.FLOAT64: np.dtype("<f8"),
    table_pb2.Array.FLOAT32: np.dtype("<f4"),
    table_pb2.Array.INT64: np.dtype("<i8"),
    table_pb2.Array.INT32: np.dtype("<i4"),
    table_pb2.Array.UINT8: np.dtype("u1"),
}
# A global is quicker to look up than the attribute of a message class.
_TEXT = table_pb2.Array.TEXT
_CODES_BY_DTYPE = {dtype: code for code, dtype in _DTYPES_BY_CODE.items()}

# The end of the error message for a `Value` that has no field set.
UNSET_ADVICE = 'has nothing set. Use one of "number", "integer", "text", "boolean" or "null": true.'


def write_scalar(message: table_pb2.Value, value: Any) -> None:
    """Write a number, a text, a boolean or None. A date goes as its text in ISO 8601."""
    field = _FIELDS_BY_TYPE.get(type(value))
    if field:
        setattr(message, field, value)
    elif value is None:
        message.null = True
    elif isinstance(value, np.number | np.bool_ | np.str_) and type(value.item()) in _FIELDS_BY_TYPE:
        write_scalar(message, value.item())
    elif isinstance(value, date):
        # pandas' NaT is a date that, like NaN, differs from itself.
        is_not_a_time = value != value
        write_scalar(message, None if is_not_a_time else value.isoformat())
    else:
        raise TypeError(f"a {type(value).__name__} cannot be sent")


def write_value(message: table_pb2.Value, value: Any) -> None:
    """Write a scalar, or a list or dict of values at any depth."""
    if isinstance(value, Mapping):
        message.map.SetInParent()
        write_map(message.map.entries, value)
    elif isinstance(value, list | tuple | range | np.ndarray):
        message.list.SetInParent()
        for item in value:
            write_value(message.list.values.add(), item)
    else:
        write_scalar(message, value)


def write_scalars(messages: Any, values: Iterable[Any]) -> None:
    """Append scalars to a repeated field of `Value` messages."""
    add = messages.add
    for value in values:
        write_scalar(add(), value)


def write_map(messages: Mapping[str, table_pb2.Value], values: Mapping[str, Any]) -> None:
    """Write a dict into a map field of `Value` messages."""
    for name, value in values.items():
        write_value(messages[name], value)


def read_value(message: table_pb2.Value, what: str = "A value") -> Any:
    """Return the Python value in a message. `what` names the value in the error, if the message is empty."""
    kind = message.WhichOneof("kind")
    if kind is None:
        raise InvalidArgument(f"{what} {UNSET_ADVICE}")
    if kind == "list":
        return [read_value(item, what) for item in message.list.values]
    if kind == "map":
        return read_map(message.map.entries)
    return None if kind == "null" else getattr(message, kind)


def read_map(messages: Mapping[str, table_pb2.Value]) -> dict[str, Any]:
    """Return a map of values as a dict. It is sorted by name, since a protobuf map has no order."""
    return {name: read_value(messages[name], repr(name[:60])) for name in sorted(messages)}


def optional(message: Message, field: str) -> Any:
    """Return an optional field's value, or None if it is not set."""
    return getattr(message, field) if message.HasField(field) else None


def write_array(message: table_pb2.Array, array: Array) -> None:
    """Write a dense array of numbers, or of texts if its type is `object`."""
    message.shape.extend(array.shape)
    if array.dtype == object:
        message.type = _TEXT
        message.texts.extend(array.ravel().tolist())
    else:
        message.type = _CODES_BY_DTYPE[array.dtype]
        message.data = array.tobytes()


def read_array(message: table_pb2.Array) -> Array:
    """Return the array in a message. An array of numbers is a read-only view of the message's bytes."""
    # A slice copies a repeated field into a list in one step, which is quicker than iterating over the field.
    shape = message.shape[:]
    code = message.type
    if code == _TEXT:
        return np.array(message.texts[:], object).reshape(shape)
    dtype = _DTYPES_BY_CODE[code]
    data = message.data
    needed_bytes = math.prod(shape) * dtype.itemsize
    if len(data) != needed_bytes:
        raise InvalidArgument(
            f"A {dtype.name} matrix of shape {shape} needs {needed_bytes} bytes, but `data` has {len(data)}."
        )
    return np.ndarray(shape, dtype, data)
