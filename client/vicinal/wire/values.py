"""Single values and dense arrays."""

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

_FIELDS = {float: "number", str: "text", int: "integer", bool: "boolean"}
_ARRAY_TYPES: dict[table_pb2.Array.Type, np.dtype[Any]] = {
    table_pb2.Array.FLOAT64: np.dtype("<f8"),
    table_pb2.Array.FLOAT32: np.dtype("<f4"),
    table_pb2.Array.INT64: np.dtype("<i8"),
    table_pb2.Array.INT32: np.dtype("<i4"),
    table_pb2.Array.UINT8: np.dtype("u1"),
}
_TEXT = table_pb2.Array.TEXT
_ARRAY_CODES = {dtype: code for code, dtype in _ARRAY_TYPES.items()}

UNSET = 'has nothing set. Use one of "number", "integer", "text", "boolean" or "null": true.'


def write_scalar(message: table_pb2.Value, value: Any) -> None:
    """Raises TypeError or ValueError for what a Value cannot hold."""
    if field := _FIELDS.get(type(value)):
        setattr(message, field, value)
    elif value is None:
        message.null = True
    elif isinstance(value, np.number | np.bool_ | np.str_) and type(value.item()) in _FIELDS:
        write_scalar(message, value.item())
    elif isinstance(value, date):
        write_scalar(message, value.isoformat() if value == value else None)
    else:
        raise TypeError(f"a {type(value).__name__} cannot be sent")


def write_value(message: table_pb2.Value, value: Any) -> None:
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
    add = messages.add
    for value in values:
        write_scalar(add(), value)


def write_map(messages: Mapping[str, table_pb2.Value], values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        write_value(messages[name], value)


def read_value(message: table_pb2.Value, what: str = "A value") -> Any:
    kind = message.WhichOneof("kind")
    if kind is None:
        raise InvalidArgument(f"{what} {UNSET}")
    if kind == "list":
        return [read_value(item, what) for item in message.list.values]
    if kind == "map":
        return read_map(message.map.entries)
    return None if kind == "null" else getattr(message, kind)


def read_map(messages: Mapping[str, table_pb2.Value]) -> dict[str, Any]:
    return {name: read_value(messages[name], repr(name[:60])) for name in sorted(messages)}


def optional(message: Message, field: str) -> Any:
    return getattr(message, field) if message.HasField(field) else None


def write_array(message: table_pb2.Array, array: Array) -> None:
    message.shape.extend(array.shape)
    if array.dtype == object:
        message.type = _TEXT
        message.texts.extend(array.ravel().tolist())
    else:
        message.type = _ARRAY_CODES[array.dtype]
        message.data = array.tobytes()


def read_array(message: table_pb2.Array) -> Array:
    """A read-only view of the message's bytes."""
    shape, kind = message.shape[:], message.type
    if kind == _TEXT:
        return np.array(message.texts[:], object).reshape(shape)
    dtype, data = _ARRAY_TYPES[kind], message.data
    if len(data) != (needed := math.prod(shape) * dtype.itemsize):
        raise InvalidArgument(
            f"A {dtype.name} matrix of shape {shape} needs {needed} bytes, but `data` has {len(data)}."
        )
    return np.ndarray(shape, dtype, data)
