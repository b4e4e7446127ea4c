"""Quickselect: partly sorting keys, together with the members that they belong to."""

from typing import Any

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline

# Pivots are drawn by Knuth's linear congruential generator (MMIX).
_LCG_MULTIPLIER = np.uint64(6364136223846793005)
_LCG_INCREMENT = np.uint64(1442695040888963407)
_LOW_32_BITS = np.uint64(0xFFFFFFFF)


@inline
def scale_to_range(bits: Any, size: int) -> Any:
    """Map 32 random bits, held in a uint64, to `range(size)`. This is Lemire's multiply-shift, with no division."""
    return (bits * np.uint64(size)) >> np.uint64(32)


@inline
def _partition(keys: Array, members: Array, start: int, stop: int, pivot: float) -> int:
    """Move the keys below `pivot` to the front of the range, and return where the others begin.

    This is a branchless Lomuto partition: every key is swapped, and the front advances only past a lesser one.
    """
    front = np.uint64(start)
    for index in range(np.uint64(start), np.uint64(stop)):
        key = keys[index]
        member = members[index]
        keys[index] = keys[front]
        members[index] = members[front]
        keys[front] = key
        members[front] = member
        front += np.uint64(key < pivot)
    return np.int64(front)  # type: ignore[return-value]


@inline
def quickselect(keys: Array, members: Array, start: int, stop: int, middle: int) -> None:
    """Reorder a range of both arrays, so that no key before `middle` exceeds any key from `middle` on.

    The keys must be finite. The order that results depends only on the arguments.
    """
    state = np.uint64(start + 31 * stop)
    while start < middle < stop:
        state = state * _LCG_MULTIPLIER + _LCG_INCREMENT
        a = keys[np.uint64(start) + scale_to_range(state >> np.uint64(32), stop - start)]
        b = keys[np.uint64(start) + scale_to_range((state >> np.uint64(16)) & _LOW_32_BITS, stop - start)]
        c = keys[middle]
        median_of_three = max(min(a, b), min(max(a, b), c))
        boundary = _partition(keys, members, start, stop, median_of_three)
        if boundary == start:
            # The pivot is the least key. Its equals are set aside at once, or repeated keys would never finish.
            start = _partition(keys, members, start, stop, np.nextafter(median_of_three, np.inf))
        elif boundary <= middle:
            start = boundary
        else:
            stop = boundary
