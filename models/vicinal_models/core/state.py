"""Stored state: nested dicts of JSON values and arrays, packed as a manifest and safetensors segments.

Nothing in it is code. Each dict is a *level*. A level's arrays are laid end to end in segments of their own, which are
named by their SHA-256, so two versions with an equal level share its segments.
"""

import hashlib
import math
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, NonNegativeInt

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import DamagedModel, require

State = dict[str, Any]

SEGMENT_BYTES = 8 * 2**20

# The rest of a segment is left for the safetensors header.
_PAYLOAD_BYTES = SEGMENT_BYTES - 2**16
_MAX_DIMENSIONS = 7
_MAX_ELEMENTS = 2**40

ElementType = Literal["bool", "uint8", "int8", "uint16", "int16", "int32", "int64", "float32", "float64"]


class Level(BaseModel):
    """One dict of a state, as the manifest holds it."""

    model_config = ConfigDict(extra="forbid")

    values: dict[str, Any] = {}
    # Each array's element type and shape.
    arrays: dict[str, tuple[ElementType, tuple[NonNegativeInt, ...]]] = {}
    # The digests of the segments that hold the arrays, in order.
    segments: list[str] = []
    levels: dict[str, Level] = {}

    def array_bytes(self) -> int:
        """Return the size of this level's own arrays."""
        return sum(np.dtype(dtype).itemsize * math.prod(shape) for dtype, shape in self.arrays.values())

    def total_bytes(self) -> int:
        """Return the size of the arrays in this level and in all those below it."""
        return self.array_bytes() + sum(level.total_bytes() for level in self.levels.values())

    def digests(self) -> set[str]:
        """Return the digests of the segments in this level and in all those below it."""
        return set(self.segments).union(*(level.digests() for level in self.levels.values()))


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def checked_segment(data: bytes, expected: str) -> bytes:
    """Return a segment if it has the expected digest."""
    if digest(data) != expected:
        raise DamagedModel(f"segment {expected[:12]} fails its checksum")
    return data


def pack(state: State, segments: dict[str, bytes]) -> Level:
    """Describe `state` for a manifest, and add its segments to `segments` under their digests."""
    level = Level()
    arrays = {}
    for name, value in state.items():
        if isinstance(value, np.ndarray):
            arrays[name] = np.ascontiguousarray(value).reshape(-1)
            level.arrays[name] = (value.dtype.name, value.shape)
        elif isinstance(value, dict):
            level.levels[name] = pack(value, segments)
        else:
            level.values[name] = value
    for pieces in _split_into_segments(arrays):
        segment = safetensors.numpy.save(pieces)
        key = digest(segment)
        level.segments.append(key)
        segments[key] = segment
    return level


def _split_into_segments(arrays: dict[str, Array]) -> Iterator[dict[str, Array]]:
    """Yield the contents of each segment. A flat array that does not fit in one goes on in the next."""
    pieces: dict[str, Array] = {}
    free_bytes = _PAYLOAD_BYTES
    for name, rest in arrays.items():
        while len(rest):
            if free_bytes < rest.itemsize:
                yield pieces
                pieces = {}
                free_bytes = _PAYLOAD_BYTES
            count = free_bytes // rest.itemsize
            pieces[name] = rest[:count]
            rest = rest[count:]
            free_bytes -= pieces[name].nbytes
    if pieces:
        yield pieces


def unpack(level: Level, read: Callable[[str], bytes]) -> State:
    """Rebuild a state from its level in a manifest. `read` returns the segment that has a digest."""
    # A manifest may come from any file, so it is checked before anything is allocated.
    require(level.array_bytes() <= len(level.segments) * SEGMENT_BYTES, "arrays")
    for _, shape in level.arrays.values():
        nonzero_lengths = [length for length in shape if length]
        require(len(shape) <= _MAX_DIMENSIONS and math.prod(nonzero_lengths) < _MAX_ELEMENTS, "arrays")
    arrays = {name: np.empty(shape, dtype) for name, (dtype, shape) in level.arrays.items()}
    unfilled = {name: array.reshape(-1) for name, array in arrays.items()}
    for key in level.segments:
        for name, piece in _load_segment(read(key), key).items():
            rest = unfilled.get(name, np.empty(0))
            require(piece.dtype == rest.dtype and piece.ndim == 1 and len(piece) <= len(rest), "segments")
            rest[: len(piece)] = piece
            unfilled[name] = rest[len(piece) :]
    require(not any(len(rest) for rest in unfilled.values()), "segments")
    levels = {name: unpack(inner, read) for name, inner in level.levels.items()}
    return level.values | arrays | levels


def _load_segment(segment: bytes, key: str) -> dict[str, Array]:
    checked_segment(segment, key)
    try:
        return safetensors.numpy.load(segment)
    except Exception:
        raise DamagedModel(f"segment {key[:12]} is not in safetensors form") from None


def stored_array(state: State, name: str, dtype: type, *shape: int | None) -> Array:
    """Return a state's array, checked for its type and shape. None in the shape stands for any length."""
    array = state.get(name)
    require(isinstance(array, np.ndarray) and array.dtype == dtype and array.ndim == len(shape), name)
    assert isinstance(array, np.ndarray)
    require(all(wanted in (None, actual) for wanted, actual in zip(shape, array.shape, strict=True)), name)
    return array


def stored_numbers(state: State, name: str, *shape: int | None) -> Array:
    """Return a state's array of finite float64 values."""
    array = stored_array(state, name, np.float64, *shape)
    require(np.isfinite(array).all(), name)
    return array


def stored_indexes(state: State, name: str, stop: int, *shape: int | None, start: int = 0) -> Array:
    """Return a state's array of int32 values in `range(start, stop)`."""
    array = stored_array(state, name, np.int32, *shape)
    require(array.size == 0 or start <= array.min() <= array.max() < stop, name)
    return array


def stored_level(state: State, name: str) -> State:
    """Return a state's nested dict."""
    require(isinstance(state.get(name), dict), name)
    return state[name]
