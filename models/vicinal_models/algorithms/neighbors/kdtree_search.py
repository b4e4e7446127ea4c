"""Searching the kd-tree: depth first, nearest box first, wholly in float64.

A box is measured with the same operations as a point, so no margin is needed, and the results are bit for
bit those of brute force.
"""

import numpy as np

from vicinal_models.algorithms.neighbors.measure import SQUARES, to_sixteen
from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH

# Squares this close may have one root, and so tie.
_SAME_ROOT = 1 + 2.0**-50
# After this many fruitless leaves the bound has settled, and their order no longer repays its cost.
_PATIENCE = 4


@inline
def _merge(best: Array, filled: int, distances: Array) -> None:
    """Merge 16 distances into the sorted `best[:filled]`, without a branch. If it is full, 16 fall out."""
    carried = simd.sort(distances)
    last = min(filled, len(best) - WIDTH)
    for start in range(0, last, WIDTH):
        held = simd.load(best, start)
        simd.store(best, start, simd.lower_half(held, carried))
        carried = simd.upper_half(held, carried)
    simd.store(best, last, carried if last == filled else simd.lower_half(simd.load(best, last), carried))


@inline
def _walk(
    blocks: Array,
    boxes: Array,
    levels: Array,
    alive: Array,
    query: Array,
    weights: Array,
    caps: Array,
    form: int,
    power: float,
    k: int,
    bound: float,
    best: Array,
    pending: Array,
    reach: Array,
    seen_leaves: Array,
    seen_distances: Array,
) -> tuple[int, int]:
    """Leave the least distances in `best`, and list each leaf that had a point within the bound at the time.

    Returns how many leaves were listed, or -1 if they did not fit, and how many such points they had. For
    each level of the current path, `reach` holds the children's distances and `pending` has a bit for each
    child not yet visited.
    """
    seen, points, misses = 0, 0, 0
    root = len(levels) - 1
    level, node = root, 0
    to_children = to_sixteen(boxes, levels[root], True, query, weights, caps, form, power)
    waiting = simd.less_equal(to_children, bound)
    while True:
        while waiting == 0:
            if level == root:
                return seen, points
            level, node = level + 1, node // WIDTH
            to_children = simd.load(reach, level * WIDTH)
            waiting = pending[level] & simd.less_equal(to_children, bound)
        # A box that holds the query is the nearest, with no need to compare.
        choice = waiting & simd.less_equal(to_children, 0.0)
        if choice == 0:
            choice = waiting
            if level > 0 or misses < _PATIENCE:
                choice &= simd.less_equal(to_children, simd.reduce_min(simd.where(waiting, to_children, np.inf)))
        lane = simd.lowest_bit(choice)
        waiting ^= 1 << lane
        child = node * WIDTH + lane
        if level > 0:
            simd.store(reach, level * WIDTH, to_children)
            pending[level] = waiting
            level, node = level - 1, child
            to_children = to_sixteen(boxes, levels[level] + node, True, query, weights, caps, form, power)
            waiting = simd.less_equal(to_children, bound)
            continue
        distances = to_sixteen(blocks, child, False, query, weights, caps, form, power)
        hits = simd.less_equal(distances, bound) & np.int64(alive[np.uint64(child)])
        if hits == 0:
            misses += 1
            continue
        if seen == len(seen_leaves):
            return -1, 0
        seen_leaves[np.uint64(seen)] = child
        simd.store(seen_distances, seen * WIDTH, simd.where(hits, distances, np.nan))
        _merge(best, (points + WIDTH - 1) // WIDTH * WIDTH, simd.where(hits, distances, np.inf))
        seen, points = seen + 1, points + simd.count_bits(hits)
        if points >= k:
            bound = min(bound, best[np.uint64(k - 1)] * _SAME_ROOT)
            waiting &= simd.less_equal(to_children, bound)


@inline
def _keep_nearest(
    best: Array,
    k: int,
    rooted: bool,
    seen_leaves: Array,
    seen_distances: Array,
    taken: Array,
    points: Array,
    distances: Array,
) -> int:
    """Write out the k nearest points of the listed leaves and all that tie with the last, nearest first."""
    for start in range(0, k, WIDTH):
        reduced = simd.load(best, start)
        simd.store(distances, start, simd.sqrt(reduced) if rooted else reduced)
    for rank in range(k):
        taken[rank] = rank
    found = k
    for at in range(len(seen_leaves)):
        hits = simd.less_equal(simd.load(seen_distances, at * WIDTH), best[k - 1] * _SAME_ROOT)
        while hits:
            lane = simd.lowest_bit(hits)
            hits &= hits - 1
            point, distance = seen_leaves[at] * WIDTH + lane, seen_distances[np.uint64(at * WIDTH + lane)]
            # Its rank is the number of lesser distances; equals take the places after it.
            rank = 0
            for start in range(0, k, WIDTH):
                rank += simd.count_bits(simd.less(simd.load(best, start), distance))
            if rank < k and taken[np.uint64(rank)] < k:
                points[np.uint64(taken[np.uint64(rank)])] = point
                taken[np.uint64(rank)] += 1
            elif (np.sqrt(distance) if rooted else distance) == distances[k - 1]:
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
    form: int,
    power: float,
    alive: Array,
    queries: Array,
    order: Array,
    k: int,
    limits: Array,
) -> tuple[Array, Array, Array]:
    """As `Index.search` describes."""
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
            simd.prefetch_row_ends(queries, order[min(done + 2, len(order) - 1)])
            limit = limits[done] if len(limits) else np.inf
            seen, within = _walk(
                blocks, boxes, levels, alive, queries[order[done]], weights, caps, form, power,
                k, limit * limit * _SAME_ROOT + 5e-324 if form == SQUARES else limit,
                best, pending, reach, seen_leaves, seen_distances,
            )  # fmt: skip
            if seen < 0:
                break
            end = starts[done]
            if seen:
                end += _keep_nearest(
                    best, min(k, within), form == SQUARES, seen_leaves[:seen], seen_distances, taken,
                    points[end:], distances[end:],
                )  # fmt: skip
            done += 1
            starts[done] = end
        if done > 0 or len(order) == 0:
            return starts[: done + 1], points, distances
        leaves *= 8


@kernel
def to_all(data: Array, are_boxes: bool, weights: Array, caps: Array, form: int, power: float, query: Array) -> Array:
    """The query's distance to every point of `blocks`, or every box of `boxes`, as `search` reports it."""
    distances = np.empty(len(data) * WIDTH)
    for index in range(len(data)):
        reduced = to_sixteen(data, index, are_boxes, query, weights, caps, form, power)
        simd.store(distances, index * WIDTH, simd.sqrt(reduced) if form == SQUARES else reduced)
    return distances
