"""Finding equal rows. Where rows repeat much, equal ones are indexed as one point, and so cost a search nothing."""

from typing import Any, NamedTuple

import numpy as np

from vicinal_models.algorithms.neighbors.indexes.quickselect import scale_to_range
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.data.sampling import row_hashes

_NO_ROW = -1
_ROWS_PER_BUCKET = 8
# By chance alone, a bucket practically never gets so many rows.
_CROWDED_BUCKET = 56


class Duplicates(NamedTuple):
    """The sets of equal rows, each as a linked list in rising order. Both arrays are int32."""

    # The first row of each set.
    first_rows: Array
    # For each row, the next one that equals it, or -1.
    next_rows: Array


def find_duplicates(points: Array, classes: Array | None) -> Duplicates | None:
    """Find the rows with the same point and the same class, or return None if too few repeat to repay the work."""
    hashes = row_hashes(points, classes)
    if not _has_many_repeats(hashes):
        return None
    if classes is None:
        classes = np.zeros(len(points), np.int32)
    return Duplicates(*_link_equal_rows(points.view(np.uint64), classes, hashes))


@inline
def _bucket(row_hash: Any, bucket_count: int) -> int:
    return np.int64(scale_to_range(row_hash >> np.uint64(32), bucket_count))  # type: ignore[return-value]


@kernel
def _has_many_repeats(hashes: Array) -> bool:
    """Return whether some uint64 hash may occur about 50 times or more."""
    counts = np.zeros(len(hashes) // _ROWS_PER_BUCKET + 1, np.uint8)
    for row_hash in hashes:
        bucket = np.uint64(_bucket(row_hash, len(counts)))
        counts[bucket] += 1
        if counts[bucket] == _CROWDED_BUCKET:
            return True
    return False


@inline
def _are_equal(bits: Array, classes: Array, hashes: Array, row: int, other: int) -> bool:
    if hashes[row] != hashes[other] or classes[row] != classes[other]:
        return False
    are_equal = True
    for column in range(bits.shape[1]):
        are_equal &= bits[row, column] == bits[other, column]
    return are_equal


@kernel
def _link_equal_rows(bits: Array, classes: Array, hashes: Array) -> tuple[Array, Array]:
    """Return the fields of `Duplicates`. `bits` is the points as uint64, of (rows, columns).

    The rows go into a hash table with linear probing, from the last to the first. So the table always holds the
    earliest row so far of each set.
    """
    table = np.full(2 * len(bits), _NO_ROW, np.int32)
    next_rows = np.full(len(bits), _NO_ROW, np.int32)
    is_first = np.ones(len(bits), np.bool_)
    for row in range(len(bits) - 1, -1, -1):
        bucket = _bucket(hashes[row], len(table))
        while table[bucket] != _NO_ROW:
            other = table[bucket]
            if _are_equal(bits, classes, hashes, row, other):
                next_rows[row] = other
                is_first[other] = False
                break
            bucket = bucket + 1 if bucket + 1 < len(table) else 0
        table[bucket] = row

    # A branchless filter: every row is written, and the end advances only past a first one.
    first_rows = np.empty(len(bits), np.int32)
    count = 0
    for row in range(len(bits)):
        first_rows[count] = row
        count += int(is_first[row])
    return first_rows[:count], next_rows


@kernel
def list_rows_by_point(first_rows: Array, next_rows: Array) -> tuple[Array, Array]:
    """Lay the linked lists of `Duplicates` end to end, in the order of `first_rows`.

    Return where each list starts, as int32 of (lists + 1,), and the rows.
    """
    row_starts = np.zeros(len(first_rows) + 1, np.int32)
    rows = np.empty(len(next_rows), np.int32)
    count = 0
    for point in range(len(first_rows)):
        row = first_rows[point]
        while row != _NO_ROW:
            rows[count] = row
            count += 1
            row = next_rows[row]
        row_starts[point + 1] = count
    return row_starts, rows
