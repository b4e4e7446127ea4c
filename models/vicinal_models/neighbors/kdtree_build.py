"""Building the kd-tree.

Points are split at the median of their widest column, rounded so that the leaves are full blocks of 16
points. Four levels of splits are then folded into one node, which holds the tight bounding boxes of its
16 children. A search so judges 16 boxes, or 16 points, with each vector instruction.
"""

from typing import NamedTuple

import numpy as np

from vicinal_models.kernels import THREADS, Array, kernel, spread, step
from vicinal_models.lanes import WIDTH

_SAMPLE = 64
_ROUTING_LEVELS = 12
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
    routing_levels = min(_ROUTING_LEVELS, (count // 256).bit_length())
    router = Router(np.zeros(1 << routing_levels, np.int32), np.zeros(1 << routing_levels))
    keys = np.empty(count)
    blocks = aligned((-(-count // WIDTH), width, WIDTH))

    # Each round halves every range, until there are enough of them to keep the threads busy.
    ranges = [(0, count, 1)]
    while len(ranges) < 2 * THREADS and min(stop - start for start, stop, _ in ranges) > _POINTS_PER_THREAD:
        ranges = _halve_all(ranges, (points, members, keys, weights, caps, *router))

    def finish(index: int, _: int) -> None:
        start, stop, _ = ranges[index]
        _split_down(points, members, keys, weights, caps, *router, *ranges[index])
        _fill_blocks(points, members, start, stop, blocks)

    spread(finish, len(ranges), 1)
    return KdTree(blocks, *_bounding_boxes(blocks)), router


def aligned(shape: tuple[int, ...]) -> Array:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    room = np.empty(size + 7)
    skip = -room.ctypes.data % 64 // 8
    return room[skip : skip + size].reshape(shape)


def _halve_all(ranges: list[tuple[int, int, int]], arrays: tuple[Array, ...]) -> list[tuple[int, int, int]]:
    halves = []

    def halve(index: int, _: int) -> None:
        start, stop, node = ranges[index]
        middle = _split(*arrays, start, stop, node)  # type: ignore[call-arg, arg-type]
        halves.extend([(start, middle, 2 * node), (middle, stop, 2 * node + 1)])

    spread(halve, len(ranges), 1)
    return halves


def _bounding_boxes(blocks: Array) -> tuple[Array, Array]:
    sizes = [-(-len(blocks) // WIDTH)]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // WIDTH))
    starts = np.cumsum([0, *sizes])
    boxes = aligned((starts[-1], blocks.shape[1], 2, WIDTH))
    children = blocks[:, :, None, :]
    for start, size in zip(starts, sizes, strict=False):
        _enclose(np.ascontiguousarray(children), boxes[start : start + size])
        children = boxes[start : start + size]
    return boxes, starts[:-1]


@step
def _widest_column(points: Array, members: Array, weights: Array, caps: Array, start: int, stop: int) -> int:
    """The column that adds most to the distances between some pairs of the points."""
    pairs = min(_SAMPLE, (stop - start) // 2)
    stride = (stop - start) // 2 // pairs
    widest, greatest = 0, -1.0
    for column in range(points.shape[1]):
        total = 0.0
        for pair in range(pairs):
            gap = points[members[start + pair * stride], column]
            gap -= points[members[stop - 1 - pair * stride], column]
            total += min(abs(gap * weights[column]), caps[column])
        if total > greatest:
            widest, greatest = column, total
    return widest


@step
def _partition(keys: Array, members: Array, start: int, stop: int, pivot: float) -> int:
    """Move the keys below `pivot` to the front, without a branch. Returns where the others begin."""
    front = np.uint64(start)
    for at in range(np.uint64(start), np.uint64(stop)):
        key, member = keys[at], members[at]
        keys[at], members[at] = keys[front], members[front]
        keys[front], members[front] = key, member
        front += np.uint64(key < pivot)
    return np.int64(front)  # type: ignore[return-value]


@step
def _select(keys: Array, members: Array, start: int, stop: int, middle: int) -> None:
    """Quickselect: afterwards no key before `middle` exceeds any key from `middle` on."""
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
    column = _widest_column(points, members, weights, caps, start, stop)
    for at in range(np.uint64(start), np.uint64(stop)):
        keys[at] = points[np.uint64(members[at]), np.uint64(column)]
    _select(keys, members, start, stop, middle)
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
def _enclose(children: Array, boxes: Array) -> None:
    """Fill one level's boxes from its children, which are boxes (low and high) or points (one value)."""
    for child in range(len(boxes) * WIDTH):
        for column in range(boxes.shape[1]):
            low = high = np.nan
            if child < len(children):
                low, high = np.inf, -np.inf
                for lane in range(WIDTH):
                    lower, higher = children[child, column, 0, lane], children[child, column, -1, lane]
                    low = lower if lower < low else low
                    high = higher if higher > high else high
            boxes[child // WIDTH, column, 0, child % WIDTH] = low
            boxes[child // WIDTH, column, 1, child % WIDTH] = high


def nearby_order(router: Router, queries: Array) -> Array:
    """An order of the queries in which each mostly needs the leaves that the last one left in cache."""
    cells = np.empty(len(queries), np.uint16)
    spread(lambda start, stop: _route(*router, queries[start:stop], cells[start:stop]), len(queries), 8192)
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
