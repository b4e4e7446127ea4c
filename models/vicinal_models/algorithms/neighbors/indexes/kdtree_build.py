"""Building the kd-tree.

Points are split at the median of their widest column, rounded so that the leaves are full blocks of 16
points. Four levels of splits are then folded into one node, which holds the tight bounding boxes of its
16 children. So a search measures 16 boxes, or 16 points, with each vector instruction.
"""

from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.neighbors.indexes.measure import Measure
from vicinal_models.algorithms.neighbors.indexes.quickselect import quickselect
from vicinal_models.compute.arrays import Array, aligned_empty
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.parallel import THREADS, parallel_for, parallel_map
from vicinal_models.compute.simd import WIDTH

_SAMPLED_PAIRS = 64
_MISSING_KEY = 1e300
_MIN_POINTS_PER_THREAD = 8192
# The router's cells are numbered in a uint16.
_MAX_ROUTER_LEVELS = 15
_POINTS_PER_ROUTER_CELL = 32
_QUERIES_PER_ROUTING_CHUNK = 8192


class KdNodes(NamedTuple):
    """An implicit tree: the children of a level's node `i` are `16 i` to `16 i + 15` of the level below.

    Unused lanes hold NaN, which no comparison accepts.
    """

    # (leaves, columns, 16): the points' unscaled values, in tree order.
    leaves: Array
    # (nodes, columns, 2, 16): each child's lowest and highest value.
    boxes: Array
    # Where each level starts in `boxes`, from the one above the leaves to the root.
    level_starts: Array


class QueryRouter(NamedTuple):
    """The top splits, in heap order from index 1. They only sort a batch of queries, so that near ones run together."""

    columns: Array
    thresholds: Array


class _SplitArrays(NamedTuple):
    """What splitting reads and reorders. Threads work on separate ranges of `members` and `keys`."""

    # (rows, columns).
    points: Array
    # int32 indices into `points`, and a float64 of scratch space for each.
    members: Array
    keys: Array


class _Subtree(NamedTuple):
    """A range of the members, and the heap index of the binary split that divides it."""

    start: int
    stop: int
    node: int


def build(points: Array, members: Array, measure: Measure) -> tuple[KdNodes, QueryRouter]:
    """Index `points[members]`, and put `members` into tree order."""
    count = len(members)
    router_size = 2 ** min(_MAX_ROUTER_LEVELS, (count // _POINTS_PER_ROUTER_CELL).bit_length())
    router = QueryRouter(np.zeros(router_size, np.int32), np.zeros(router_size))
    arrays = _SplitArrays(points, members, np.empty(count))
    leaves = aligned_empty((_blocks_for(count), points.shape[1], WIDTH))

    def halve(subtree: _Subtree) -> list[_Subtree]:
        start, stop, node = subtree
        middle = _split(arrays, measure, router, start, stop, node)
        return [_Subtree(start, middle, 2 * node), _Subtree(middle, stop, 2 * node + 1)]

    def finish(subtree: _Subtree) -> None:
        start, stop, node = subtree
        _split_into_leaves(arrays, measure, router, start, stop, node)
        _fill_leaves(points, members, start, stop, leaves)

    # Each round halves every subtree, until there are enough of them to keep the threads busy.
    subtrees = [_Subtree(0, count, 1)]
    while len(subtrees) < 2 * THREADS and all(each.stop - each.start > _MIN_POINTS_PER_THREAD for each in subtrees):
        subtrees = [half for halves in parallel_map(halve, subtrees) for half in halves]
    parallel_map(finish, subtrees)
    return _with_boxes(leaves, count), router


def _blocks_for(count: int) -> int:
    """Return how many blocks of 16 it takes to hold `count` things."""
    return (count + WIDTH - 1) // WIDTH


def _with_boxes(leaves: Array, point_count: int) -> KdNodes:
    """Build the levels of bounding boxes, from the leaves up."""
    level_sizes = [_blocks_for(len(leaves))]
    while level_sizes[-1] > 1:
        level_sizes.append(_blocks_for(level_sizes[-1]))
    level_starts = np.cumsum([0, *level_sizes[:-1]])
    boxes = aligned_empty((sum(level_sizes), leaves.shape[1], 2, WIDTH))

    children = leaves[:, :, None, :]
    used_lanes = point_count
    for start, size in zip(level_starts, level_sizes, strict=True):
        level = boxes[start : start + size]
        _fill_boxes(np.ascontiguousarray(children), used_lanes, level)
        used_lanes = len(children)
        children = level
    return KdNodes(leaves, boxes, level_starts)


@inline
def _sort_key(value: float) -> float:
    """Return a finite key. A missing value, which only Gower's distance leaves in, sorts last."""
    return value if value < _MISSING_KEY else _MISSING_KEY


@inline
def _widest_column(points: Array, members: Array, measure: Measure, totals: Array) -> int:
    """Return the column that adds most to the distances between some pairs of the members.

    There are at least two members. `totals` is scratch space of (columns,).
    """
    weights = measure.weights
    caps = measure.caps
    pairs = min(_SAMPLED_PAIRS, len(members) // 2)
    stride = len(members) // 2 // pairs
    for column in range(len(totals)):
        totals[column] = 0
    for pair in range(pairs):
        one = np.uint64(members[pair * stride])
        other = np.uint64(members[len(members) - 1 - pair * stride])
        for column in range(len(totals)):
            difference = _sort_key(points[one, column]) - _sort_key(points[other, column])
            term = abs(difference * weights[column])
            totals[column] += term if term < caps[column] else caps[column]
    widest = 0
    for column in range(len(totals)):
        if totals[column] > totals[widest]:
            widest = column
    return widest


@inline
def _partition_on(arrays: _SplitArrays, column: int, start: int, stop: int, middle: int) -> float:
    """Reorder a range of the members so that the lesser values in a column come before `middle`. Return its key."""
    points, members, keys = arrays
    for index in range(np.uint64(start), np.uint64(stop)):
        keys[index] = _sort_key(points[np.uint64(members[index]), np.uint64(column)])
    quickselect(keys, members, start, stop, middle)
    return keys[middle]


@kernel
def _split(arrays: _SplitArrays, measure: Measure, router: QueryRouter, start: int, stop: int, node: int) -> int:
    """Split a range of over 16 members in two, and return where the second part starts.

    The first part's size is a multiple of the largest power of 16 below the range's. So only the last node of a level
    can have unused lanes. The split is noted in `router`, if `node` is within it.
    """
    child_size = WIDTH
    while child_size * WIDTH < stop - start:
        child_size *= WIDTH
    child_count = (stop - start + child_size - 1) // child_size
    middle = start + (child_count + 1) // 2 * child_size
    column = _widest_column(arrays.points, arrays.members[start:stop], measure, np.empty(len(measure.weights)))
    threshold = _partition_on(arrays, column, start, stop, middle)
    if node < len(router.columns):
        router.columns[node] = column
        router.thresholds[node] = threshold
    return middle


@kernel
def _split_into_leaves(
    arrays: _SplitArrays, measure: Measure, router: QueryRouter, start: int, stop: int, node: int
) -> None:
    """Split a range of the members again and again, until no part has over 16."""
    stack = [(start, stop, node)]
    while stack:
        start, stop, node = stack.pop()
        while stop - start > WIDTH:
            middle = _split(arrays, measure, router, start, stop, node)
            stack.append((middle, stop, 2 * node + 1))
            stop = middle
            node = 2 * node


@kernel
def _fill_leaves(points: Array, members: Array, start: int, stop: int, leaves: Array) -> None:
    """Copy `points[members[start:stop]]` into `leaves`, of (leaves, columns, 16). The last leaf is padded with NaN."""
    padded_stop = (stop + WIDTH - 1) // WIDTH * WIDTH
    for index in range(start, padded_stop):
        for column in range(points.shape[1]):
            leaves[index // WIDTH, column, index % WIDTH] = points[members[index], column] if index < stop else np.nan


@kernel
def _fill_boxes(children: Array, used_lanes: int, boxes: Array) -> None:
    """Fill one level's `boxes`, of (nodes, columns, 2, 16), with the bounds of the level below. NaN pads the last node.

    `children` is (children, columns, 2, 16) for nodes, and (children, columns, 1, 16) for leaves. Its first
    `used_lanes` lanes are in use. A missing value could be anything, so it makes its box infinitely wide.
    """
    for child in range(len(boxes) * WIDTH):
        for column in range(boxes.shape[1]):
            low = high = np.nan
            if child < len(children):
                low = np.inf
                high = -np.inf
                for lane in range(min(WIDTH, used_lanes - child * WIDTH)):
                    lane_low = children[child, column, 0, lane]
                    lane_high = children[child, column, -1, lane]
                    low = min(low, -np.inf if np.isnan(lane_low) else lane_low)
                    high = max(high, np.inf if np.isnan(lane_high) else lane_high)
            boxes[child // WIDTH, column, 0, child % WIDTH] = low
            boxes[child // WIDTH, column, 1, child % WIDTH] = high


def locality_order(router: QueryRouter, queries: Array) -> Array:
    """Return an order of the queries in which each mostly needs the leaves that the one before left in the cache."""
    cells = np.empty(len(queries), np.uint16)

    def route(start: int, stop: int) -> None:
        _route(router.columns, router.thresholds, queries[start:stop], cells[start:stop])

    parallel_for(route, len(queries), _QUERIES_PER_ROUTING_CHUNK)
    return np.argsort(cells, kind="stable")


@kernel
def _route(columns: Array, thresholds: Array, queries: Array, cells: Array) -> None:
    """Set `cells`, of (queries,), to the heap index that each query reaches below a router's last level.

    All the queries descend one level at a time and without a branch, so that their loads overlap.
    """
    cells[:] = 1
    level_size = 1
    while level_size < len(columns):
        for query in range(len(queries)):
            node = cells[query]
            goes_right = queries[query, np.uint32(columns[node])] >= thresholds[node]
            cells[query] = 2 * node + int(goes_right)
        level_size *= 2
