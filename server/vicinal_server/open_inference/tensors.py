"""Conversions between tensors and arrays. A BYTES tensor holds text, and is an array of objects.

A tensor's values are either *typed*, in a field of its `contents`, or *raw*, as bytes beside it in the message.
"""

import json
import math
import struct
from typing import Any, NamedTuple

import numpy as np

from vicinal.errors import InvalidArgument, ResourceExhausted
from vicinal.wire.tables import MAX_CELLS
from vicinal.wire.values import Array
from vicinal_models.core.errors import quote, suggest
from vicinal_server.open_inference.parameters import holds_json


class _Datatype(NamedTuple):
    dtype: np.dtype[Any]
    # The field of `contents` that has its typed values.
    field: str


_DATATYPES = {
    "BOOL": _Datatype(np.dtype(bool), "bool_contents"),
    "BYTES": _Datatype(np.dtype(object), "bytes_contents"),
    "INT8": _Datatype(np.dtype("<i1"), "int_contents"),
    "INT16": _Datatype(np.dtype("<i2"), "int_contents"),
    "INT32": _Datatype(np.dtype("<i4"), "int_contents"),
    "INT64": _Datatype(np.dtype("<i8"), "int64_contents"),
    "UINT8": _Datatype(np.dtype("<u1"), "uint_contents"),
    "UINT16": _Datatype(np.dtype("<u2"), "uint_contents"),
    "UINT32": _Datatype(np.dtype("<u4"), "uint_contents"),
    "UINT64": _Datatype(np.dtype("<u8"), "uint64_contents"),
    "FP16": _Datatype(np.dtype("<f2"), "fp32_contents"),
    "FP32": _Datatype(np.dtype("<f4"), "fp32_contents"),
    "FP64": _Datatype(np.dtype("<f8"), "fp64_contents"),
}
DATATYPE_NAMES = {datatype.dtype: name for name, datatype in _DATATYPES.items()}

_MAX_DIMENSIONS = 4
# In raw contents, each text follows its length.
_TEXT_LENGTH = struct.Struct("<I")


def read_tensor(tensor: Any, raw: bytes | None) -> Array:
    """Return an input tensor's values, from `raw` or, if that is None, from its typed contents."""
    shape = tensor.shape[:]
    datatype = tensor.datatype
    if datatype not in _DATATYPES:
        raise InvalidArgument(f"There is no datatype {quote(datatype)}. {suggest(datatype, _DATATYPES)}")
    if not 0 < len(shape) <= _MAX_DIMENSIONS or min(shape) < 1:
        raise InvalidArgument(f"Input {quote(tensor.name)} needs 1 to {_MAX_DIMENSIONS} dimensions, each of 1 or more.")
    count = math.prod(shape)
    if count > MAX_CELLS:
        raise ResourceExhausted(f"Input {quote(tensor.name)} has {count:,} values; the limit is {MAX_CELLS:,}.")
    dtype, field = _DATATYPES[datatype]
    try:
        if datatype == "BYTES":
            texts = getattr(tensor.contents, field) if raw is None else _split_texts(raw, count)
            decode = _decode_json_text if holds_json(tensor) else bytes.decode
            return np.array([decode(text) for text in texts], object).reshape(shape)
        if raw is None:
            return np.array(getattr(tensor.contents, field)[:], dtype).reshape(shape)
        return np.frombuffer(raw, dtype).reshape(shape)
    except ValueError, OverflowError, struct.error:
        expected = "UTF-8 texts" if datatype == "BYTES" else f"{datatype} values"
        raise InvalidArgument(f"Input {quote(tensor.name)} must hold {count:,} {expected}, for its shape.") from None


def write_tensor(reply: Any, name: str, array: Array, as_raw: bool) -> None:
    """Add an output tensor to a reply, with raw or typed contents."""
    datatype = DATATYPE_NAMES[array.dtype]
    tensor = reply.outputs.add(name=name, datatype=datatype, shape=array.shape)
    if datatype == "BYTES":
        texts = [text.encode() for text in array.tolist()]
        if as_raw:
            reply.raw_output_contents.append(b"".join(_TEXT_LENGTH.pack(len(text)) + text for text in texts))
        else:
            tensor.contents.bytes_contents.extend(texts)
    elif as_raw:
        reply.raw_output_contents.append(array.tobytes())
    else:
        getattr(tensor.contents, _DATATYPES[datatype].field).extend(array.ravel().tolist())


def _decode_json_text(cell: bytes) -> str:
    """Return the text in a JSON string. Null becomes empty text, which is a missing value."""
    if cell == b"null":
        return ""
    if not cell.startswith(b'"'):
        raise ValueError("not a JSON string")
    # Encoding raises for a lone surrogate, which is valid JSON but not valid UTF-8.
    return json.loads(cell).encode().decode()


def _split_texts(raw: bytes, count: int) -> list[bytes]:
    texts = []
    end = 0
    for _ in range(count):
        (length,) = _TEXT_LENGTH.unpack_from(raw, end)
        start = end + _TEXT_LENGTH.size
        end = start + length
        texts.append(raw[start:end])
    if end != len(raw):
        raise ValueError("the texts do not fill the contents exactly")
    return texts
