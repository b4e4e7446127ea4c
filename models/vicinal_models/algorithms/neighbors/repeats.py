"""Finding equal rows. Where rows repeat much, equal ones are indexed once, and so cost a search nothing."""

from typing import Any

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.data.sampling import row_hashes


def distinct_rows(rows: Array, tags: Array) -> tuple[Array, Array | None]:
    """The rows to index. And, unless that is all of them, for each row the next one equal to it, or -1."""
    hashes = row_hashes(rows, tags)
    if _has_many_repeats(hashes):
        return _find_twins(rows.view(np.uint64), tags, hashes)
    return np.arange(len(rows), dtype=np.int32), None


@inline
def _bucket(hashed: Any, buckets: int) -> Any:
    return (hashed >> np.uint64(32)) * np.uint64(buckets) >> np.uint64(32)


@kernel
def _has_many_repeats(hashes: Array) -> bool:
    """Whether some row may stand about 50 times or more. A few repeats cost less to search than to find."""
    counts = np.zeros(len(hashes) // 8 + 1, np.uint8)
    for hashed in hashes:
        bucket = _bucket(hashed, len(counts))
        counts[bucket] += 1
        if counts[bucket] == 56:
            return True
    return False


@kernel
def _find_twins(bits: Array, tags: Array, hashes: Array) -> tuple[Array, Array]:
    table = np.full(2 * len(bits), -1, np.int32)
    twins = np.full(len(bits), -1, np.int32)
    is_first = np.ones(len(bits), np.bool_)
    for row in range(len(bits) - 1, -1, -1):
        place = np.int64(_bucket(hashes[row], len(table)))
        while table[place] >= 0:
            other = table[place]
            equal = hashes[other] == hashes[row] and (len(tags) == 0 or tags[other] == tags[row])
            if equal:
                for column in range(bits.shape[1]):
                    equal &= bits[other, column] == bits[row, column]
            if equal:
                twins[row], is_first[other] = other, False
                break
            place = place + 1 if place + 1 < len(table) else 0  # type: ignore[assignment]
        table[place] = row
    firsts, count = np.empty(len(bits), np.int32), 0
    for row in range(len(bits)):
        firsts[count] = row
        count += is_first[row]
    return firsts[:count], twins


@kernel
def lay_out(points: Array, twins: Array) -> tuple[Array, Array]:
    """The rows in slots, point after point and rising within each; and where each point's slots start."""
    first_slots, rows = np.zeros(len(points) + 1, np.int32), np.empty(len(twins), np.int32)
    slot = 0
    for point in range(len(points)):
        row = points[point]
        while row >= 0:
            rows[slot], row = row, twins[row]
            slot += 1
        first_slots[point + 1] = slot
    return first_slots, rows


@inline
def slots_of(first_slots: Array, point: int) -> tuple[int, int]:
    """The range of a point's slots. `first_slots` is empty where each row is a point of its own."""
    if len(first_slots) == 0:
        return np.int64(point), np.int64(point) + 1  # type: ignore[return-value]
    at = np.uint64(point)
    return np.int64(first_slots[at]), np.int64(first_slots[at + np.uint64(1)])  # type: ignore[return-value]


@inline
def rows_at(first_slots: Array, point: int) -> int:
    """How many rows a point stands for. This holds even where merged findings' slots have wrapped round."""
    first, end = slots_of(first_slots, point)
    return (end - first) & 0xFFFFFFFF
