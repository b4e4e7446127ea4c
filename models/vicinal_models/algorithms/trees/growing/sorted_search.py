"""Finding a node's best cut by sorting its rows. This is exact, for any impurity and any number of rows."""

from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.growing.impurity import NO_SPLIT, NodeStatistics, run_start, run_term, side_score
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline

# A row is sorted as one *entry*: `(key - low) << _KEY_SHIFT | row`.
_KEY_SHIFT = 32
_ROW_MASK = (1 << _KEY_SHIFT) - 1

_MIN_DIGIT_BITS = 4
_MAX_DIGIT_BITS = 11


class SortedSearchWorkspace(NamedTuple):
    # (2, rows): the radix sort moves the entries back and forth between these.
    entries: Array
    buckets: Array
    # For each row of the node, its run.
    row_runs: Array
    right_run_sums: Array

    @classmethod
    def allocate(cls, rows: int, max_runs: int) -> SortedSearchWorkspace:
        return cls(
            entries=np.empty((2, rows), np.int64),
            buckets=np.empty(2**_MAX_DIGIT_BITS, np.int32),
            row_runs=np.empty(rows, np.int32),
            right_run_sums=np.empty(max_runs),
        )


@inline
def prepare_sorted_search(node: NodeStatistics, workspace: SortedSearchWorkspace) -> None:
    """Note each row's run. This is needed once for a node, before any of its columns is searched by sorting."""
    for run in range(len(node.run_stops)):
        for row in range(run_start(node, run), node.run_stops[run]):
            workspace.row_runs[row] = run


@inline
def search_by_sorting(
    keys: Array, low: float, high: float, node: NodeStatistics, workspace: SortedSearchWorkspace
) -> tuple[float, float]:
    """Return the best score and its cut, for `keys` of (rows,). Of equal scores, the lowest cut wins.

    All rows start on the left, and move right one by one from the highest key down. So the rows with the key `low`,
    which in a sparse column are most, need neither be sorted nor moved.
    """
    entries, count = _sort_rows_above(keys, low, high, workspace)
    right_sums = workspace.right_run_sums
    left_terms = 0.0
    for run in range(len(node.run_sums)):
        right_sums[run] = 0
        left_terms += run_term(node.run_sums[run], node)
    right_terms = 0.0
    right_weight = 0.0
    best_score = NO_SPLIT
    best_key = 0
    for moved in range(1, min(count, len(keys) - node.min_rows) + 1):
        entry = entries[np.uint64(count - moved)]
        row = np.uint64(entry & _ROW_MASK)
        next_key = entries[np.uint64(count - moved - 1)] >> _KEY_SHIFT if moved < count else 0
        row_run = np.uint64(workspace.row_runs[row])
        run_sum = node.run_sums[row_run]
        before = right_sums[row_run]
        after = before + node.weighted_targets[row]
        right_sums[row_run] = after
        right_terms += run_term(after, node) - run_term(before, node)
        left_terms += run_term(run_sum - after, node) - run_term(run_sum - before, node)
        right_weight += node.weights[row]
        if entry >> _KEY_SHIFT != next_key and moved >= node.min_rows:
            left_weight = node.total_weight - right_weight
            score = side_score(right_terms, right_weight, node) + side_score(left_terms, left_weight, node)
            if score >= best_score:
                best_score = score
                best_key = next_key
    return best_score, best_key + low


@inline
def _sort_rows_above(keys: Array, low: float, high: float, workspace: SortedSearchWorkspace) -> tuple[Array, int]:
    """Radix sort the rows whose keys are above `low`. Return an array that starts with their entries, and the count."""
    source = workspace.entries[0]
    destination = workspace.entries[1]
    count = 0
    for row in range(len(keys)):
        # Branchless compaction.
        source[np.uint64(count)] = np.int64(keys[row] - low) << _KEY_SHIFT | row
        count += int(keys[row] > low)

    key_bits = 1
    while 1 << key_bits <= high - low:
        key_bits += 1
    # Aim for about as many buckets as rows, and then share the key's bits evenly among the passes.
    digit_bits = _MIN_DIGIT_BITS
    while digit_bits < _MAX_DIGIT_BITS and 1 << digit_bits < count:
        digit_bits += 1
    passes = -(-key_bits // digit_bits)
    digit_bits = -(-key_bits // passes)

    for shift in range(_KEY_SHIFT, _KEY_SHIFT + passes * digit_bits, digit_bits):
        _sort_by_digit(source, destination, count, shift, digit_bits, workspace.buckets)
        source, destination = destination, source
    return source, count


@inline
def _sort_by_digit(source: Array, destination: Array, count: int, shift: int, digit_bits: int, buckets: Array) -> None:
    """Do one stable counting sort of the first `count` entries."""
    digit_mask = (1 << digit_bits) - 1
    for bucket in range(digit_mask + 1):
        buckets[bucket] = 0
    for index in range(count):
        buckets[np.uint64(source[index] >> shift & digit_mask)] += 1
    # Turn each bucket's size into its start.
    total = 0
    for bucket in range(digit_mask + 1):
        size = buckets[bucket]
        buckets[bucket] = total
        total += size
    for index in range(count):
        digit = np.uint64(source[index] >> shift & digit_mask)
        destination[np.uint64(buckets[digit])] = source[index]
        buckets[digit] += 1
