"""Searching the kd-tree: depth first, nearest box first, wholly in float64.

A box's distance is taken with the same operations, in the same order, as a point's, on the box's nearest
corner. Rounding is monotonic, so it never exceeds the distance of a point inside, and no margin is needed:
the results are bit for bit those of brute force.

Distances are compared in reduced form (squared, for Euclidean), and the root is taken at the end.
"""

import numpy as np

from vicinal_models import lanes
from vicinal_models.kernels import Array, kernel, step
from vicinal_models.lanes import WIDTH

# Squares this close may have one root, and so tie.
_SAME_ROOT = 1 + 2.0**-50
# After this many fruitless leaves the bound has settled, and their order no longer repays its cost.
_PATIENCE = 4


@step
def _add_term(total: Array, gap: Array, weight: float, cap: float, squared: bool) -> Array:
    gap = lanes.multiply(gap, weight)
    term = lanes.multiply(gap, gap) if squared else lanes.absolute(gap)
    return lanes.add(total, lanes.minimum(cap, term))  # type: ignore[no-any-return]


@step
def _to_points(blocks: Array, leaf: int, query: Array, weights: Array, caps: Array, squared: bool) -> Array:
    total = lanes.splat(0.0)
    for column in range(len(query)):
        values = lanes.load(blocks, (leaf * len(query) + column) * WIDTH)
        total = _add_term(total, lanes.subtract(query[column], values), weights[column], caps[column], squared)
    return total  # type: ignore[no-any-return]


@step
def _to_boxes(boxes: Array, node: int, query: Array, weights: Array, caps: Array, squared: bool) -> Array:
    total = lanes.splat(0.0)
    for column in range(len(query)):
        start = (node * len(query) + column) * 2 * WIDTH
        low, high = lanes.load(boxes, start), lanes.load(boxes, start + WIDTH)
        corner = lanes.minimum(high, lanes.maximum(query[column], low))
        total = _add_term(total, lanes.subtract(query[column], corner), weights[column], caps[column], squared)
    return total  # type: ignore[no-any-return]


@step
def _merge(best: Array, distances: Array) -> None:
    """Merge 16 distances into the sorted `best`, without a branch. The 16 greatest fall out."""
    carried = lanes.sort(distances)
    last = len(best) - WIDTH
    for start in range(0, last, WIDTH):
        held = lanes.load(best, start)
        lanes.store(best, start, lanes.lower_half(held, carried))
        carried = lanes.upper_half(held, carried)
    lanes.store(best, last, lanes.lower_half(lanes.load(best, last), carried))


@step
def _walk(
    blocks: Array,
    boxes: Array,
    levels: Array,
    query: Array,
    weights: Array,
    caps: Array,
    squared: bool,
    k: int,
    best: Array,
    pending: Array,
    reach: Array,
    seen_leaves: Array,
    seen_distances: Array,
) -> int:
    """Leave the least distances in `best`, and list each leaf that had a point within the k-th at the time.

    Returns how many were listed, or -1 if they did not fit. For each level of the current path, `reach`
    holds the children's distances and `pending` has a bit for each child not yet visited.
    """
    for start in range(0, len(best), WIDTH):
        lanes.store(best, start, lanes.splat(np.inf))
    bound, seen, misses = np.inf, 0, 0
    root = len(levels) - 1
    level, node = root, 0
    to_children = _to_boxes(boxes, levels[root], query, weights, caps, squared)
    waiting = lanes.at_most(to_children, bound)
    while True:
        while waiting == 0:
            if level == root:
                return seen
            level, node = level + 1, node // WIDTH
            to_children = lanes.load(reach, level * WIDTH)
            waiting = pending[level] & lanes.at_most(to_children, bound)
        # A box that holds the query is the nearest, with no need to compare.
        choice = waiting & lanes.at_most(to_children, 0.0)
        if choice == 0:
            choice = waiting
            if level > 0 or misses < _PATIENCE:
                choice &= lanes.at_most(to_children, lanes.smallest(lanes.where(waiting, to_children)))
        lane = lanes.lowest_bit(choice)
        waiting ^= 1 << lane
        child = node * WIDTH + lane
        if level > 0:
            lanes.store(reach, level * WIDTH, to_children)
            pending[level] = waiting
            level, node = level - 1, child
            to_children = _to_boxes(boxes, levels[level] + node, query, weights, caps, squared)
            waiting = lanes.at_most(to_children, bound)
            continue
        distances = _to_points(blocks, child, query, weights, caps, squared)
        hits = lanes.at_most(distances, bound)
        if hits == 0:
            misses += 1
            continue
        if seen == len(seen_leaves):
            return -1
        seen_leaves[np.uint64(seen)] = child
        lanes.store(seen_distances, seen * WIDTH, distances)
        seen += 1
        if seen == 1:
            lanes.store(best, 0, lanes.sort(lanes.where(hits, distances)))
        else:
            _merge(best, lanes.where(hits, distances))
        bound = best[np.uint64(k - 1)] * _SAME_ROOT
        waiting &= lanes.at_most(to_children, bound)


@step
def _keep_nearest(
    best: Array,
    k: int,
    squared: bool,
    seen_leaves: Array,
    seen_distances: Array,
    seen: int,
    taken: Array,
    points: Array,
    distances: Array,
) -> int:
    """Write out the k nearest points of the listed leaves and all that tie with the last, nearest first."""
    for start in range(0, len(best), WIDTH):
        reduced = lanes.load(best, start)
        lanes.store(distances, start, lanes.root(reduced) if squared else reduced)
    for rank in range(k):
        taken[rank] = rank
    found = k
    for at in range(seen):
        hits = lanes.at_most(lanes.load(seen_distances, at * WIDTH), best[k - 1] * _SAME_ROOT)
        while hits:
            lane = lanes.lowest_bit(hits)
            hits &= hits - 1
            point, distance = seen_leaves[at] * WIDTH + lane, seen_distances[np.uint64(at * WIDTH + lane)]
            # Its rank is the number of lesser distances; equals take the places after it.
            rank = 0
            for start in range(0, len(best), WIDTH):
                rank += lanes.count_bits(lanes.below(lanes.load(best, start), distance))
            if rank < k and taken[np.uint64(rank)] < k:
                points[np.uint64(taken[np.uint64(rank)])] = point
                taken[np.uint64(rank)] += 1
            elif (np.sqrt(distance) if squared else distance) == distances[k - 1]:
                points[found], distances[found] = point, distances[k - 1]
                found += 1
    return found


@kernel
def search(
    blocks: Array,
    boxes: Array,
    levels: Array,
    weights: Array,
    caps: Array,
    squared: bool,
    queries: Array,
    order: Array,
    k: int,
) -> tuple[Array, Array, Array]:
    """The k nearest points, with ties, of `queries[order]`; k may not exceed the number of points.

    Returns where each query's results start, the points' places in tree order, and their distances. So
    that ties cannot exhaust memory, it may stop after fewer queries than it was given, but never none.
    """
    kept = (k + WIDTH - 1) // WIDTH * WIDTH
    taken, pending = np.empty(k, np.int64), np.empty(len(levels), np.int64)
    starts = np.zeros(len(order) + 1, np.int64)
    leaves = 4 * k + 64
    done = 0
    while True:
        seen_leaves = np.empty(leaves, np.int64)
        scratch = np.empty(kept + (len(levels) + leaves + 1) * WIDTH)
        scratch = scratch[-np.int64(scratch.ctypes.data) % 64 // 8 :]
        best, reach, seen_distances = scratch[:kept], scratch[kept:], scratch[kept + len(levels) * WIDTH :]
        room = 2 * k * len(order) + leaves * WIDTH
        points, distances = np.empty(room, np.int32), np.empty(room)
        while done < len(order) and starts[done] + leaves * WIDTH <= room:
            lanes.prefetch(queries, order[min(done + 2, len(order) - 1)])
            seen = _walk(
                blocks, boxes, levels, queries[order[done]], weights, caps, squared,
                k, best, pending, reach, seen_leaves, seen_distances,
            )  # fmt: skip
            if seen < 0:
                break
            start = starts[done]
            starts[done + 1] = start + _keep_nearest(
                best, k, squared, seen_leaves, seen_distances, seen, taken, points[start:], distances[start:]
            )
            done += 1
        if done > 0 or len(order) == 0:
            return starts[: done + 1], points, distances
        leaves *= 8
