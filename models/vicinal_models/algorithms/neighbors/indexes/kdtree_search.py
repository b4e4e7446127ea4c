"""Searching the kd-tree: depth first, nearest box first, wholly in float64.

A box is measured with the same operations as a point, so no margin is needed, and the results are bit for
bit those of brute force. The walk keeps only the least distances, which a sorting network does without a branch, and
notes the leaves that they came from. A second pass over those leaves finds the points.

Until they are written out, all distances are *reduced*: a Euclidean one is still squared.
"""

from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.neighbors.alignment import FLOATS_PER_CACHE_LINE, first_aligned_index
from vicinal_models.algorithms.neighbors.fields import Fields
from vicinal_models.algorithms.neighbors.indexes.kdtree_build import KdNodes
from vicinal_models.algorithms.neighbors.indexes.measure import SUM_OF_SQUARES, Measure, reduced_distances
from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH

# Two squares within this factor may have the same root, and so tie.
_SAME_ROOT = 1 + 2.0**-50
_SMALLEST_FLOAT = 5e-324
# After so many leaves without a hit the bound has settled, and visiting leaves in order no longer repays its cost.
_MAX_ORDERED_MISSES = 4
# The number of hit leaves that `_walk` returns if they did not fit in the workspace.
_OVERFLOW = -1
_GROWTH_ON_OVERFLOW = 8


class _KdWorkspace(NamedTuple):
    """Scratch space for one query at a time. A *hit* is a live point that was within the bound when it was measured."""

    # The least distances so far, sorted, for k rounded up to whole vectors.
    best: Array
    # For each level of the current path: the 16 children's distances, and a mask of those not yet visited.
    child_distances: Array
    unvisited: Array
    # The leaves that had hits, and 16 distances for each, with NaN in the lanes that were no hit.
    hit_leaves: Array
    hit_distances: Array
    # (k,): where the next point with the distance of each rank is written.
    next_position: Array


@inline
def _round_up_to_vectors(count: int) -> int:
    return (count + WIDTH - 1) // WIDTH * WIDTH


@inline
def _merge(best: Array, filled: int, distances: Array) -> None:
    """Merge 16 distances into the sorted `best[:filled]`, of whole vectors. If it is full, the greatest 16 drop out."""
    carried = simd.sort(distances)
    last = min(filled, len(best) - WIDTH)
    for start in range(0, last, WIDTH):
        held = simd.load(best, start)
        simd.store(best, start, simd.lower_half(held, carried))
        carried = simd.upper_half(held, carried)
    if last != filled:
        carried = simd.lower_half(simd.load(best, last), carried)
    simd.store(best, last, carried)


@inline
def _next_lane(to_children: Array, waiting: int, nearest_first: bool) -> int:
    """Choose which child to visit next, of those in the mask `waiting`."""
    # A box that holds the query is the nearest, with no need to compare.
    choice = waiting & simd.less_equal(to_children, 0.0)
    if choice == 0:
        choice = waiting
        if nearest_first:
            least = simd.reduce_min(simd.where(waiting, to_children, np.inf))
            choice &= simd.less_equal(to_children, least)
    return simd.lowest_bit(choice)


@inline
def _walk(
    nodes: KdNodes, measure: Measure, live: Array, query: Array, k: int, bound: float, work: _KdWorkspace
) -> tuple[int, int]:
    """Visit every leaf that may hold one of the k nearest points within `bound`, and record the hits in `work`.

    Return the number of leaves with hits, or _OVERFLOW, and the number of hits. The bound only falls, and never below
    the k-th distance, so every neighbour and every tie is a hit.
    """
    leaves, boxes, level_starts = nodes
    leaf_count = 0
    hit_count = 0
    misses = 0
    root = len(level_starts) - 1
    level = root
    node = 0
    to_children = reduced_distances(boxes, level_starts[root], True, query, measure)
    waiting = simd.less_equal(to_children, bound)
    while True:
        # Climb to the nearest ancestor that still has a child within the bound.
        while waiting == 0:
            if level == root:
                return leaf_count, hit_count
            level += 1
            node //= WIDTH
            to_children = simd.load(work.child_distances, level * WIDTH)
            waiting = work.unvisited[level] & simd.less_equal(to_children, bound)

        lane = _next_lane(to_children, waiting, level > 0 or misses < _MAX_ORDERED_MISSES)
        waiting ^= 1 << lane
        child = node * WIDTH + lane
        if level > 0:
            simd.store(work.child_distances, level * WIDTH, to_children)
            work.unvisited[level] = waiting
            level -= 1
            node = child
            to_children = reduced_distances(boxes, level_starts[level] + node, True, query, measure)
            waiting = simd.less_equal(to_children, bound)
            continue

        distances = reduced_distances(leaves, child, False, query, measure)
        hits = simd.less_equal(distances, bound) & np.int64(live[np.uint64(child)])
        if hits == 0:
            misses += 1
            continue
        if leaf_count == len(work.hit_leaves):
            return _OVERFLOW, 0
        work.hit_leaves[np.uint64(leaf_count)] = child
        simd.store(work.hit_distances, leaf_count * WIDTH, simd.where(hits, distances, np.nan))
        _merge(work.best, _round_up_to_vectors(hit_count), simd.where(hits, distances, np.inf))
        leaf_count += 1
        hit_count += simd.count_bits(hits)
        if hit_count >= k:
            bound = min(bound, work.best[np.uint64(k - 1)] * _SAME_ROOT)
            waiting &= simd.less_equal(to_children, bound)


@inline
def _write_nearest(
    work: _KdWorkspace, leaf_count: int, k: int, take_root: bool, points: Array, distances: Array
) -> int:
    """Write the k nearest hits and all that tie with the k-th, nearest first, and return their number.

    There are at least k hits. `points` and `distances` have space for 16 entries for each leaf with hits.
    """
    best = work.best
    next_position = work.next_position
    for start in range(0, k, WIDTH):
        reduced = simd.load(best, start)
        simd.store(distances, start, simd.sqrt(reduced) if take_root else reduced)
    for rank in range(k):
        next_position[rank] = rank
    count = k
    for leaf in range(leaf_count):
        hits = simd.less_equal(simd.load(work.hit_distances, leaf * WIDTH), best[k - 1] * _SAME_ROOT)
        while hits:
            lane = simd.lowest_bit(hits)
            hits &= hits - 1  # Clear the lowest set bit.
            point = work.hit_leaves[leaf] * WIDTH + lane
            distance = work.hit_distances[np.uint64(leaf * WIDTH + lane)]
            # A point's rank is the number of lesser distances. Equal ones take the positions after it.
            rank = 0
            for start in range(0, k, WIDTH):
                rank += simd.count_bits(simd.less(simd.load(best, start), distance))
            if rank < k and next_position[np.uint64(rank)] < k:
                points[np.uint64(next_position[np.uint64(rank)])] = point
                next_position[np.uint64(rank)] += 1
                continue
            if take_root:
                distance = np.sqrt(distance)
            if distance == distances[k - 1]:
                points[count] = point
                distances[count] = distances[k - 1]
                count += 1
    return count


@kernel
def search(
    node_fields: Fields, measure_fields: Fields, live: Array, queries: Array, order: Array, k: int, limits: Array
) -> tuple[Array, Array, Array]:
    """Search as `Index.search` describes, and return the fields of `FoundPoints`.

    It stops at the first query whose ties do not fit. If that is the very first, it starts again with more space.
    """
    nodes = KdNodes(*node_fields)
    measure = Measure(*measure_fields)
    is_squared = measure.form == SUM_OF_SQUARES
    level_count = len(nodes.level_starts)
    best_size = _round_up_to_vectors(k)
    path_size = level_count * WIDTH
    starts = np.zeros(len(order) + 1, np.int64)
    max_leaves = 4 * k + 64
    done = 0
    while True:
        max_hits = max_leaves * WIDTH
        vectors = np.empty(best_size + path_size + max_hits + FLOATS_PER_CACHE_LINE)
        vectors = vectors[first_aligned_index(vectors) :]
        work = _KdWorkspace(
            best=vectors[:best_size],
            child_distances=vectors[best_size : best_size + path_size],
            unvisited=np.empty(level_count, np.int64),
            hit_leaves=np.empty(max_leaves, np.int64),
            hit_distances=vectors[best_size + path_size :],
            next_position=np.empty(k, np.int64),
        )
        capacity = 2 * k * len(order) + max_hits
        points = np.empty(capacity, np.int32)
        distances = np.empty(capacity)
        while done < len(order) and starts[done] + max_hits <= capacity:
            simd.prefetch_row_ends(queries, order[min(done + 2, len(order) - 1)])
            bound = limits[done]
            if is_squared:
                # The square is rounded up, also where it underflows.
                bound = bound * bound * _SAME_ROOT + _SMALLEST_FLOAT
            leaf_count, hit_count = _walk(nodes, measure, live, queries[order[done]], k, bound, work)
            if leaf_count == _OVERFLOW:
                break
            end = starts[done]
            if leaf_count > 0:
                end += _write_nearest(work, leaf_count, min(k, hit_count), is_squared, points[end:], distances[end:])
            done += 1
            starts[done] = end
        if done > 0 or len(order) == 0:
            return starts[: done + 1], points, distances
        max_leaves *= _GROWTH_ON_OVERFLOW


@kernel
def distances_to_all(data: Array, are_boxes: bool, measure: Measure, query: Array) -> Array:
    """Return a query's distance, as `search` reports it, to every lane of a tree's leaves or of its boxes."""
    distances = np.empty(len(data) * WIDTH)
    for index in range(len(data)):
        reduced = reduced_distances(data, index, are_boxes, query, measure)
        simd.store(distances, index * WIDTH, simd.sqrt(reduced) if measure.form == SUM_OF_SQUARES else reduced)
    return distances
