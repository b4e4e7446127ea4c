"""Stored state: nested names, JSON values and arrays, packed as a manifest and safetensors segments.

Nothing in it is code. The arrays of one level are laid end to end in segments of their own, so that two
versions with an equal level share its segments.
"""

import hashlib
import math
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, NonNegativeInt

from vicinal_models.kernels import Array
from vicinal_models.problems import DamagedModel, require

State = dict[str, Any]

SEGMENT_BYTES = 8 * 2**20
_HEADER_ROOM = 2**16

ElementType = Literal["bool", "uint8", "int8", "uint16", "int16", "int32", "int64", "float32", "float64"]


class Level(BaseModel):
    """One level of a state, as the manifest holds it."""

    model_config = ConfigDict(extra="forbid")

    values: dict[str, Any] = {}
    arrays: dict[str, tuple[ElementType, tuple[NonNegativeInt, ...]]] = {}
    segments: list[str] = []
    levels: dict[str, "Level"] = {}

    def array_bytes(self) -> int:
        return sum(np.dtype(kind).itemsize * math.prod(shape) for kind, shape in self.arrays.values())

    def total_bytes(self) -> int:
        return self.array_bytes() + sum(level.total_bytes() for level in self.levels.values())

    def digests(self) -> set[str]:
        return set(self.segments).union(*(level.digests() for level in self.levels.values()))


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def checked_segment(data: bytes, expected: str) -> bytes:
    if digest(data) != expected:
        raise DamagedModel(f"segment {expected[:12]} fails its checksum")
    return data


def pack(state: State, segments: dict[str, bytes]) -> Level:
    """Describe `state`, and add its segments to `segments` under their digests."""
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
    for pieces in _cut(arrays):
        data = safetensors.numpy.save(pieces)
        level.segments.append(digest(data))
        segments[level.segments[-1]] = data
    return level


def _cut(arrays: dict[str, Array]) -> Iterator[dict[str, Array]]:
    pieces: dict[str, Array] = {}
    room = SEGMENT_BYTES - _HEADER_ROOM
    for name, rest in arrays.items():
        while len(rest):
            if room < rest.itemsize:
                yield pieces
                pieces, room = {}, SEGMENT_BYTES - _HEADER_ROOM
            pieces[name], rest = rest[: room // rest.itemsize], rest[room // rest.itemsize :]
            room -= pieces[name].nbytes
    if pieces:
        yield pieces


def unpack(level: Level, read: Callable[[str], bytes]) -> State:
    """Rebuild a state. `read` gives the segment with a digest."""
    require(level.array_bytes() <= len(level.segments) * SEGMENT_BYTES, "arrays")
    require(
        all(len(shape) < 8 and math.prod(filter(None, shape)) < 2**40 for _, shape in level.arrays.values()), "arrays"
    )
    arrays = {name: np.empty(shape, kind) for name, (kind, shape) in level.arrays.items()}
    unfilled = {name: array.reshape(-1) for name, array in arrays.items()}
    for expected in level.segments:
        data = checked_segment(read(expected), expected)
        try:
            pieces = safetensors.numpy.load(data)
        except Exception:
            raise DamagedModel(f"segment {expected[:12]} is not in safetensors form") from None
        for name, piece in pieces.items():
            rest = unfilled.get(name, np.empty(0))
            require(piece.dtype == rest.dtype and piece.ndim == 1 and len(piece) <= len(rest), "segments")
            rest[: len(piece)], unfilled[name] = piece, rest[len(piece) :]
    require(not any(len(rest) for rest in unfilled.values()), "segments")
    return level.values | arrays | {name: unpack(inner, read) for name, inner in level.levels.items()}


def stored_array(state: State, name: str, kind: type, *shape: int | None) -> Array:
    """A state's array, checked for its type and shape. None stands for any length."""
    array = state.get(name)
    require(isinstance(array, np.ndarray) and array.dtype == kind and array.ndim == len(shape), name)
    assert isinstance(array, np.ndarray)
    require(all(wanted in (None, actual) for wanted, actual in zip(shape, array.shape, strict=True)), name)
    return array


def stored_numbers(state: State, name: str, *shape: int | None) -> Array:
    """A state's array of finite float64 values."""
    array = stored_array(state, name, np.float64, *shape)
    require(np.isfinite(array).all(), name)
    return array


def stored_indexes(state: State, name: str, stop: int, *shape: int | None, start: int = 0) -> Array:
    """A state's array of int32 values in `range(start, stop)`."""
    array = stored_array(state, name, np.int32, *shape)
    require(not array.size or start <= array.min() <= array.max() < stop, name)
    return array


def stored_level(state: State, name: str) -> State:
    require(isinstance(state.get(name), dict), name)
    return state[name]
