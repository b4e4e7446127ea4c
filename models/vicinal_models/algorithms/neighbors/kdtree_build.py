"""Building the kd-tree.

Points are split at the median of their widest column, rounded so that the leaves are full blocks of 16
points. Four levels of splits are then folded into one node, which holds the tight bounding boxes of its
16 children. A search so judges 16 boxes, or 16 points, with each vector instruction.
"""

from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.neighbors.quickselect import select
from vicinal_models.compute.arrays import Array, aligned_empty
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.parallel import THREADS, parallel_for
from vicinal_models.compute.simd import WIDTH

_SAMPLE = 64
_MISSING_KEY = 1e300
_ROUTING_LEVELS = 15
_POINTS_PER_THREAD = 8192


class KdTree(NamedTuple):
    """An implicit tree: the children of a level's node `i` are `16 i` to `16 i + 15` of the level below.

    Unused lanes hold NaN, which no comparison accepts.
    """

    blocks: Array  # (leaves, columns, 16): the points' raw values, in tree order
    boxes: Array  # (nodes, columns, 2, 16): each child's lowest and highest value
    levels: Array  # where each level starts in `boxes`, from the one above the leaves to the root


class Router(NamedTuple):
    """The top splits, in heap order. They only sort a batch of queries, so that near ones run together."""

    columns: Array
    values: Array


def build(points: Array, members: Array, weights: Array, caps: Array) -> tuple[KdTree, Router]:
    """Index `points[members]`, and put `members` into tree order."""
    count, width = len(members), points.shape[1]
    routing_levels = min(_ROUTING_LEVELS, (count // 32).bit_length())
    router = Router(np.zeros(1 << routing_levels, np.int32), np.zeros(1 << routing_levels))
    keys = np.empty(count)
    blocks = aligned_empty((-(-count // WIDTH), width, WIDTH))

    # Each round halves every range, until there are enough of them to keep the threads busy.
    ranges = [(0, count, 1)]
    while len(ranges) < 2 * THREADS and min(stop - start for start, stop, _ in ranges) > _POINTS_PER_THREAD:
        ranges = _halve_all(ranges, (points, members, keys, weights, caps, *router))

    def finish(index: int, _: int) -> None:
        start, stop, _ = ranges[index]
        _split_down(points, members, keys, weights, caps, *router, *ranges[index])
        _fill_blocks(points, members, start, stop, blocks)

    parallel_for(finish, len(ranges), 1)
    return KdTree(blocks, *_bounding_boxes(blocks, count)), router


def _halve_all(ranges: list[tuple[int, int, int]], arrays: tuple[Array, ...]) -> list[tuple[int, int, int]]:
    halves = []

    def halve(index: int, _: int) -> None:
        start, stop, node = ranges[index]
        middle = _split(*arrays, start, stop, node)
        halves.extend([(start, middle, 2 * node), (middle, stop, 2 * node + 1)])

    parallel_for(halve, len(ranges), 1)
    return halves


def _bounding_boxes(blocks: Array, count: int) -> tuple[Array, Array]:
    sizes = [-(-len(blocks) // WIDTH)]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // WIDTH))
    starts = np.cumsum([0, *sizes])
    boxes = aligned_empty((starts[-1], blocks.shape[1], 2, WIDTH))
    children = blocks[:, :, None, :]
    for start, size in zip(starts, sizes, strict=False):
        _enclose(np.ascontiguousarray(children), count, boxes[start : start + size])
        children, count = boxes[start : start + size], len(children)
    return boxes, starts[:-1]


@inline
def _key(value: float) -> float:
    """A missing value, which only Gower's distance leaves in, sorts last."""
    return value if value < _MISSING_KEY else _MISSING_KEY


@inline
def _widest_column(points: Array, members: Array, weights: Array, caps: Array, totals: Array) -> int:
    """The column that adds most to the distances between some pairs of the members."""
    pairs = min(_SAMPLE, len(members) // 2)
    stride = len(members) // 2 // pairs
    for column in range(len(totals)):
        totals[column] = 0
    for pair in range(pairs):
        one, other = np.uint64(members[pair * stride]), np.uint64(members[len(members) - 1 - pair * stride])
        for column in range(len(totals)):
            size = abs((_key(points[one, column]) - _key(points[other, column])) * weights[column])
            totals[column] += size if size < caps[column] else caps[column]
    widest = 0
    for column in range(len(totals)):
        widest = column if totals[column] > totals[widest] else widest
    return widest


@kernel
def _split(
    points: Array,
    members: Array,
    keys: Array,
    weights: Array,
    caps: Array,
    route_columns: Array,
    route_values: Array,
    start: int,
    stop: int,
    node: int,
) -> int:
    """Split a range in two, between whole subtrees. Returns where the second part starts."""
    subtree = WIDTH
    while subtree * WIDTH < stop - start:
        subtree *= WIDTH
    middle = start + ((stop - start + subtree - 1) // subtree + 1) // 2 * subtree
    column = _widest_column(points, members[start:stop], weights, caps, np.empty(len(weights)))
    for at in range(np.uint64(start), np.uint64(stop)):
        keys[at] = _key(points[np.uint64(members[at]), np.uint64(column)])
    select(keys, members, start, stop, middle)
    if node < len(route_columns):
        route_columns[node], route_values[node] = column, keys[middle]
    return middle


@kernel
def _split_down(
    points: Array,
    members: Array,
    keys: Array,
    weights: Array,
    caps: Array,
    route_columns: Array,
    route_values: Array,
    start: int,
    stop: int,
    node: int,
) -> None:
    waiting = [(start, stop, node)]
    while waiting:
        start, stop, node = waiting.pop()
        while stop - start > WIDTH:
            middle = _split(points, members, keys, weights, caps, route_columns, route_values, start, stop, node)
            waiting.append((middle, stop, 2 * node + 1))
            stop, node = middle, 2 * node


@kernel
def _fill_blocks(points: Array, members: Array, start: int, stop: int, blocks: Array) -> None:
    for at in range(start, (stop + WIDTH - 1) // WIDTH * WIDTH):
        for column in range(points.shape[1]):
            blocks[at // WIDTH, column, at % WIDTH] = points[members[at], column] if at < stop else np.nan


@kernel
def _enclose(children: Array, count: int, boxes: Array) -> None:
    """Fill one level's boxes from `count` lanes below, which are boxes (low and high) or points (one value).

    A missing value could be anything, so it opens its box wide.
    """
    for child in range(len(boxes) * WIDTH):
        for column in range(boxes.shape[1]):
            low = high = np.nan
            if child < len(children):
                low, high = np.inf, -np.inf
                for lane in range(min(WIDTH, count - child * WIDTH)):
                    lower, higher = children[child, column, 0, lane], children[child, column, -1, lane]
                    low = min(low, lower if lower == lower else -np.inf)
                    high = max(high, higher if higher == higher else np.inf)
            boxes[child // WIDTH, column, 0, child % WIDTH] = low
            boxes[child // WIDTH, column, 1, child % WIDTH] = high


def nearby_order(router: Router, queries: Array) -> Array:
    """An order of the queries in which each mostly needs the leaves that the last one left in cache."""
    cells = np.empty(len(queries), np.uint16)
    parallel_for(lambda start, stop: _route(*router, queries[start:stop], cells[start:stop]), len(queries), 8192)
    return np.argsort(cells, kind="stable")


@kernel
def _route(columns: Array, values: Array, queries: Array, cells: Array) -> None:
    cells[:] = 1
    reached = 1
    while reached < len(columns):
        for query in range(len(queries)):
            node = cells[query]
            cells[query] = 2 * node + (queries[query, np.uint32(columns[node])] >= values[node])
        reached *= 2
