"""Partial sorting of keys, with the members that they belong to."""

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline


@inline
def _partition(keys: Array, members: Array, start: int, stop: int, pivot: float) -> int:
    """Move the keys below `pivot` to the front, without a branch. Returns where the others begin."""
    front = np.uint64(start)
    for at in range(np.uint64(start), np.uint64(stop)):
        key, member = keys[at], members[at]
        keys[at], members[at] = keys[front], members[front]
        keys[front], members[front] = key, member
        front += np.uint64(key < pivot)
    return np.int64(front)  # type: ignore[return-value]


@inline
def select(keys: Array, members: Array, start: int, stop: int, middle: int) -> None:
    """Afterwards no key before `middle` exceeds any key from `middle` on. Keys must be finite."""
    state = np.uint64(start + 31 * stop)
    while start < middle < stop:
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        size = np.uint64(stop - start)
        a = keys[np.uint64(start) + ((state >> np.uint64(32)) * size >> np.uint64(32))]
        b = keys[np.uint64(start) + ((state >> np.uint64(16) & np.uint64(0xFFFFFFFF)) * size >> np.uint64(32))]
        c = keys[middle]
        pivot = max(min(a, b), min(max(a, b), c))
        edge = _partition(keys, members, start, stop, pivot)
        if edge == start:
            # The pivot is the least key. Its equals are set aside at once, or repeats would take for ever.
            start = _partition(keys, members, start, stop, np.nextafter(pivot, np.inf))
        elif edge <= middle:
            start = edge
        else:
            stop = edge
