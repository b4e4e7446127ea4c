"""Estimating the memory that a loaded model holds, for the server's cache budget."""

import sys
from typing import Any

import numpy as np
import pyarrow as pa

from vicinal_models.serving.model import Model

_LARGE_ARRAY_BYTES = 4096
_ARRAY_HEADER_BYTES = 112
# A longer list holds names. It is estimated from its first, being too long to visit for each version of a stream.
_LONG_LIST = 64
# For each such name, in the tables that look it up.
_LOOKUP_BYTES = 100


def memory_by_holder(model: Model) -> dict[int, int]:
    """Return the bytes that a model holds, by the `id` of the object that holds them, since versions share some."""
    holders: dict[int, int] = {}
    holders[id(model)] = _small_bytes(vars(model), set(), holders)
    return holders


def _small_bytes(value: Any, visited: set[int], large: dict[int, int]) -> int:
    """Return the size of the small objects that `value` reaches. Large ones are entered in `large` instead."""
    if isinstance(value, np.ndarray) and isinstance(value.base, np.ndarray):
        value = value.base
    if id(value) in visited or callable(value):
        return 0
    visited.add(id(value))
    if isinstance(value, np.ndarray | pa.Array):
        if value.nbytes < _LARGE_ARRAY_BYTES:
            return _ARRAY_HEADER_BYTES + int(value.nbytes)
        large[id(value)] = value.nbytes
        return 0
    content = getattr(value, "__dict__", value)
    if isinstance(content, dict):
        parts = list(content.values())
    elif not isinstance(content, list | tuple):
        parts = []
    elif len(content) <= _LONG_LIST:
        parts = list(content)
    else:
        large[id(value)] = len(content) * (sys.getsizeof(content[0]) + _LOOKUP_BYTES)
        return 0
    return sys.getsizeof(content) + sum(_small_bytes(part, visited, large) for part in parts)
