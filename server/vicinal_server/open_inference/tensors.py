"""Tensors, with raw or typed contents, to and from arrays. BYTES are text, in arrays of objects."""

import json
import math
import struct
from typing import Any

import numpy as np

from vicinal.errors import InvalidArgument, ResourceExhausted
from vicinal.wire.tables import MAX_CELLS
from vicinal.wire.values import Array
from vicinal_models.core.errors import quote, suggest
from vicinal_server.open_inference.parameters import holds_json

_TYPES: dict[str, tuple[np.dtype[Any], str]] = {
    "BOOL": (np.dtype(bool), "bool_contents"),
    "BYTES": (np.dtype(object), "bytes_contents"),
    **{f"INT{bits}": (np.dtype(f"<i{bits // 8}"), f"int{'64' * (bits == 64)}_contents") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": (np.dtype(f"<u{bits // 8}"), f"uint{'64' * (bits == 64)}_contents") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": (np.dtype(f"<f{bits // 8}"), f"fp{max(bits, 32)}_contents") for bits in (16, 32, 64)},
}
NAMES = {dtype: name for name, (dtype, _) in _TYPES.items()}

_LENGTH = struct.Struct("<I")


def read_tensor(tensor: Any, raw: bytes | None) -> Array:
    shape, datatype = tensor.shape[:], tensor.datatype
    if datatype not in _TYPES:
        raise InvalidArgument(f"There is no datatype {quote(datatype)}. {suggest(datatype, _TYPES)}")
    (dtype, field), count = _TYPES[datatype], math.prod(shape[:4])
    if not 0 < len(shape) <= 4 or min(shape) < 1:
        raise InvalidArgument(f"Input {quote(tensor.name)} needs 1 to 4 dimensions, each of 1 or more.")
    if count > MAX_CELLS:
        raise ResourceExhausted(f"Input {quote(tensor.name)} has {count:,} values; the limit is {MAX_CELLS:,}.")
    try:
        if datatype == "BYTES":
            texts = getattr(tensor.contents, field) if raw is None else _split(raw, count)
            decode = _json_text if holds_json(tensor) else bytes.decode
            return np.array([decode(text) for text in texts], object).reshape(shape)
        if raw is None:
            return np.array(getattr(tensor.contents, field)[:], dtype).reshape(shape)
        return np.frombuffer(raw, dtype).reshape(shape)
    except (ValueError, OverflowError, struct.error):
        kind = "UTF-8 texts" if datatype == "BYTES" else f"{datatype} values"
        raise InvalidArgument(f"Input {quote(tensor.name)} must hold {count:,} {kind}, for its shape.") from None


def _json_text(cell: bytes) -> str:
    """The text in a JSON string. Null is a missing value, as empty text is."""
    if cell == b"null":
        return ""
    if not cell.startswith(b'"'):
        raise ValueError
    # A lone surrogate is valid JSON, but no UTF-8.
    return json.loads(cell).encode().decode()


def _split(raw: bytes, count: int) -> list[bytes]:
    texts, end = [], 0
    for _ in range(count):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(raw, end)[0]
        texts.append(raw[start:end])
    if end != len(raw):
        raise ValueError
    return texts


def write_tensor(reply: Any, name: str, array: Array, as_raw: bool) -> None:
    datatype = NAMES[array.dtype]
    tensor = reply.outputs.add(name=name, datatype=datatype, shape=array.shape)
    if datatype == "BYTES":
        texts = [text.encode() for text in array.tolist()]
        if as_raw:
            reply.raw_output_contents.append(b"".join(_LENGTH.pack(len(text)) + text for text in texts))
        else:
            tensor.contents.bytes_contents.extend(texts)
    elif as_raw:
        reply.raw_output_contents.append(array.tobytes())
    else:
        getattr(tensor.contents, _TYPES[datatype][1]).extend(array.ravel().tolist())
