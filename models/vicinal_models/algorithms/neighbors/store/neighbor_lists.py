"""Neighbours in the form that voting needs: distances and outcomes, with no ids."""

from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.neighbors.fields import Fields
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.features.summation import order_free_sum

_LOW_32_BITS = 0xFFFFFFFF


class NeighborLists(NamedTuple):
    """A list of points for each of some queries, nearest first: at least its k nearest rows, and all that tie.

    List i is the *entries* from `starts[i]` to `starts[i + 1]`. No list is empty.
    """

    # int64: for each list, the index of its query in the whole batch.
    queries: Array
    starts: Array
    # By entry: int32 and float64. Both may have unused entries at the end.
    points: Array
    distances: Array
    # By point, as in `PointRows`.
    has_duplicates: bool
    row_starts: Array
    outcomes: Array


@inline
def outcome_at(lists: NeighborLists, entry: int) -> float:
    """Return the class of an entry's rows, or the sum of their targets."""
    return lists.outcomes[np.uint64(lists.points[np.uint64(entry)])]


@inline
def row_count_at(lists: NeighborLists, entry: int) -> int:
    """Return how many rows an entry stands for."""
    if not lists.has_duplicates:
        return 1
    point = np.int64(lists.points[np.uint64(entry)])
    difference = np.int64(lists.row_starts[np.uint64(point + 1)]) - np.int64(lists.row_starts[np.uint64(point)])
    # Modular subtraction: in lists that `_append` wrote, the int32 running total may have wrapped round.
    return difference & _LOW_32_BITS  # type: ignore[return-value]


@inline
def end_of_tie(distances: Array, start: int, stop: int) -> int:
    """Return the first entry after `start` that is farther than it, or `stop`."""
    end = start + 1
    while end < stop and distances[np.uint64(end)] == distances[np.uint64(start)]:
        end += 1
    return end


@kernel
def _allocate(like: NeighborLists, size: int) -> NeighborLists:
    """Return lists for the same queries with space for `size` entries, each of which will be a point of its own."""
    return NeighborLists(
        queries=like.queries,
        starts=np.zeros(len(like.queries) + 1, np.int64),
        points=np.empty(size, np.int32),
        distances=np.empty(size),
        has_duplicates=np.bool_(True),  # type: ignore[arg-type]
        row_starts=np.zeros(size + 1, np.int32),
        outcomes=np.empty(size, like.outcomes.dtype),
    )


@inline
def _append(lists: NeighborLists, count: int, distance: float, outcome: float, rows: int) -> int:
    """Add an entry after the first `count`, unless it stands for no rows, and return the new count."""
    if rows <= 0:
        return count
    lists.points[count] = count
    lists.distances[count] = distance
    lists.outcomes[count] = outcome
    lists.row_starts[count + 1] = lists.row_starts[count] + rows
    return count + 1


@inline
def _append_entry(lists: NeighborLists, count: int, source: NeighborLists, entry: int) -> int:
    """Like `_append`, for an entry of other lists."""
    return _append(lists, count, source.distances[entry], outcome_at(source, entry), row_count_at(source, entry))


def merge(first: NeighborLists, second: NeighborLists) -> NeighborLists:
    """Merge the lists that two groups gave for the same queries. Here alone, a list may be empty."""
    return NeighborLists(*_merge(tuple(first), tuple(second)))


@kernel
def _merge(first_fields: Fields, second_fields: Fields) -> Fields:
    """Merge two `NeighborLists` list by list, keeping every entry and the order by distance."""
    first = NeighborLists(*first_fields)
    second = NeighborLists(*second_fields)
    list_count = len(first.queries)
    merged = _allocate(first, first.starts[list_count] + second.starts[list_count])
    count = 0
    for index in range(list_count):
        left = first.starts[index]
        right = second.starts[index]
        left_stop = first.starts[index + 1]
        right_stop = second.starts[index + 1]
        while left < left_stop or right < right_stop:
            if right == right_stop or (left < left_stop and first.distances[left] <= second.distances[right]):
                count = _append_entry(merged, count, first, left)
                left += 1
            else:
                count = _append_entry(merged, count, second, right)
                right += 1
        merged.starts[index + 1] = count
    # In compiled code, a slice is how a named tuple becomes a plain one.
    return merged[:]


@kernel
def leave_out_classes(lists: NeighborLists, own_classes: Array, copies: Array) -> NeighborLists:
    """Return a classifier's lists for queries that are stored rows, as if each had been left out with its copies.

    `own_classes` and `copies` are by query. A row counts among its own copies, which all tie for nearest.
    """
    result = _allocate(lists, lists.starts[len(lists.queries)])
    count = 0
    for index in range(len(lists.queries)):
        own_class = own_classes[lists.queries[index]]
        to_remove = copies[lists.queries[index]]
        start = lists.starts[index]
        stop = lists.starts[index + 1]
        nearest_stop = end_of_tie(lists.distances, start, stop)
        for entry in range(start, stop):
            label = outcome_at(lists, entry)
            rows = row_count_at(lists, entry)
            if entry < nearest_stop and label == own_class:
                removed = min(rows, to_remove)
                rows -= removed
                to_remove -= removed
            count = _append(result, count, lists.distances[entry], label, rows)
        result.starts[index + 1] = count
    return result


@kernel
def leave_out_targets(lists: NeighborLists, own_targets: Array, copies: Array) -> NeighborLists:
    """Like `leave_out_classes`, for a regressor. A sum does not tell whose it is, so the nearest entries become one."""
    size = lists.starts[len(lists.queries)]
    result = _allocate(lists, size)
    sums = np.empty(size)
    count = 0
    for index in range(len(lists.queries)):
        query = lists.queries[index]
        start = lists.starts[index]
        stop = lists.starts[index + 1]
        nearest_stop = end_of_tie(lists.distances, start, stop)
        rows = 0
        for entry in range(start, nearest_stop):
            rows += row_count_at(lists, entry)
            sums[entry] = outcome_at(lists, entry)
        others_sum = order_free_sum(sums[start:nearest_stop]) - copies[query] * own_targets[query]
        count = _append(result, count, lists.distances[start], others_sum, rows - copies[query])
        for entry in range(nearest_stop, stop):
            count = _append_entry(result, count, lists, entry)
        result.starts[index + 1] = count
    return result
