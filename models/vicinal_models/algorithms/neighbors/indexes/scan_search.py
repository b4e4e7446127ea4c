"""The scan's search: float32 lower bounds for all points, and true distances for the few that pass.

Points whose bound is within a query's k-th distance so far wait in a list. When that fills, the most
promising are measured first, which tightens the k-th distance and so discards most of the others. Only
the last few are measured again, in the order of sums that decides.
"""

import math
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.neighbors.fields import Fields
from vicinal_models.algorithms.neighbors.indexes.base import POINTS_PER_WORD
from vicinal_models.algorithms.neighbors.indexes.quickselect import quickselect
from vicinal_models.algorithms.neighbors.indexes.scan_distance import (
    REORDERING_TOLERANCE,
    exact_distance,
    quick_distance,
)
from vicinal_models.algorithms.neighbors.indexes.scan_tile import TILE_POINTS, TILE_QUERIES, multiply_tile
from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel

_WORDS_PER_TILE = TILE_POINTS // POINTS_PER_WORD
_GOLDEN_FRACTION = 0.618
_BATCH_GROWTH = 3
_SPARE_FOR_TIES = 16
_GROWTH_ON_OVERFLOW = 8
_MAX_RESULTS = 2**22


class ScanPoints(NamedTuple):
    """The points of a scan."""

    # float64 of (points, columns).
    values: Array
    # float32 of (tiles, depth + 1, TILE_POINTS): the sketches, and then their squared norms. Padding is never live.
    tiles: Array
    # Those of the `Measure`.
    weights: Array
    caps: Array
    # A distance times this is in the sketches' units.
    scale: float
    # About how many points pass the bound for each neighbour.
    passes_per_neighbor: int


class _ScanQueries(NamedTuple):
    """The queries of one search, and how far each of them still has to look."""

    # float64 of (queries, columns).
    values: Array
    # float32 of (tiles, depth, TILE_QUERIES): the sketches times -2.
    tiles: Array
    squared_norms: Array
    # Each query's k-th distance so far, with the tolerance added.
    limits: Array
    # float32: the limits as `_threshold` gives them. Those of the padding are minus infinity.
    thresholds: Array


class _WaitingLists(NamedTuple):
    """Each query's points that have passed its threshold, and have not been measured."""

    # Both are (queries, capacity + TILE_POINTS), so a list that is not full has space for a whole tile.
    points: Array
    bounds: Array
    counts: Array
    capacity: int
    # How many of the most promising are measured before the rest are filtered again.
    first_batch: int


class _NearestSoFar(NamedTuple):
    """Each query's k nearest measured points, and those that may tie with the k-th, sorted by `quick_distance`."""

    # Both are (queries, k and some more).
    points: Array
    distances: Array
    counts: Array
    k: int


@inline
def _insert(point: int, distance: float, k: int, tolerance: float, points: Array, distances: Array, count: int) -> int:
    """Insert a point into a sorted list of `count`, drop those now beyond the k-th's distance, and return the count."""
    position = count
    while position > 0 and distances[np.uint64(position - 1)] > distance:
        points[np.uint64(position)] = points[np.uint64(position - 1)]
        distances[np.uint64(position)] = distances[np.uint64(position - 1)]
        position -= 1
    points[np.uint64(position)] = point
    distances[np.uint64(position)] = distance
    count += 1
    while count > k and distances[np.uint64(count - 1)] > distances[k - 1] * tolerance:
        count -= 1
    return count


@inline
def _threshold(distance: float, scale: float, squared_norm: float) -> float:
    """Return the greatest sum that `multiply_tile` can give for a point within `distance` of a query."""
    threshold = (distance * scale) ** 2 * REORDERING_TOLERANCE - squared_norm
    # The margins are for rounding to float32, for underflow in float32, and for underflow in the exact distance.
    return threshold + abs(threshold) * 2.0**-22 + 1e-30 + (1e-150 * scale) ** 2


@inline
def _measure_waiting(
    points: ScanPoints, queries: _ScanQueries, waiting: _WaitingLists, nearest: _NearestSoFar, query: int, leave: int
) -> bool:
    """Measure a query's waiting points, the most promising first, until at most `leave` are left, and lower its limit.

    Return False if the ties do not fit in `nearest`.
    """
    query_values = queries.values[query]
    squared_norm = queries.squared_norms[query]
    limit = queries.limits[query]
    candidates = waiting.points[query]
    bounds = waiting.bounds[query]
    waiting_count = waiting.counts[query]
    found = nearest.points[query]
    distances = nearest.distances[query]
    found_count = nearest.counts[query]
    k = nearest.k
    batch_size = waiting.first_batch
    while True:
        batch = min(batch_size, waiting_count)
        quickselect(bounds, candidates, 0, waiting_count, batch)
        for index in range(batch):
            simd.prefetch_row_ends(points.values, candidates[min(index + 2, batch - 1)])
            if bounds[index] > _threshold(limit, points.scale, squared_norm):
                continue
            point = candidates[index]
            distance = quick_distance(points.values[np.uint64(point)], query_values, points.weights, points.caps, limit)
            if distance <= limit:
                if found_count == len(found):
                    return False
                found_count = _insert(point, distance, k, REORDERING_TOLERANCE, found, distances, found_count)
                if found_count >= k:
                    limit = min(limit, distances[k - 1] * REORDERING_TOLERANCE)

        # A branchless filter: every entry is copied, and the end advances only past one that still passes.
        threshold = _threshold(limit, points.scale, squared_norm)
        kept = 0
        for index in range(batch, waiting_count):
            bound = bounds[index]
            bounds[np.uint64(kept)] = bound
            candidates[np.uint64(kept)] = candidates[index]
            kept += int(bound <= threshold)
        waiting_count = kept
        batch_size *= _BATCH_GROWTH
        if waiting_count <= leave:
            waiting.counts[query] = waiting_count
            nearest.counts[query] = found_count
            queries.limits[query] = limit
            queries.thresholds[query] = threshold
            return True


@inline
def _tile_stride(tile_count: int, query_count: int) -> int:
    """Return the step from one tile to the next. It is coprime to their number, so each is visited once."""
    # A few queries are bound by memory, which is quickest read in order.
    if query_count <= TILE_QUERIES:
        return 1
    # Points often come sorted. With golden-ratio strides every part of them is met early, and the limits soon settle.
    stride = int(_GOLDEN_FRACTION * tile_count) + 1
    while math.gcd(stride, tile_count) > 1:
        stride += 1
    return stride


@inline
def _live_lanes(live: Array, tile: int) -> int:
    """Return the mask of one tile's live points."""
    lanes = 0
    for word in range(_WORDS_PER_TILE):
        lanes |= np.int64(live[tile * _WORDS_PER_TILE + word]) << (POINTS_PER_WORD * word)  # type: ignore[assignment]
    return lanes


@inline
def _sweep(
    points: ScanPoints,
    live: Array,
    queries: _ScanQueries,
    waiting: _WaitingLists,
    nearest: _NearestSoFar,
    sums: Array,
    masks: Array,
) -> bool:
    """Fill `nearest` from all the live points, or return False if the ties do not fit in it.

    Each tile of points meets all the queries while it is in the cache. `sums` and `masks` are for `multiply_tile`.
    """
    query_count = len(queries.limits)
    tile_count = len(points.tiles)
    stride = _tile_stride(tile_count, query_count)
    tile = 0
    for _ in range(tile_count):
        tile = (tile + stride) % tile_count
        live_lanes = _live_lanes(live, tile)
        for first_query in range(0, query_count, TILE_QUERIES):
            query_tile = queries.tiles[first_query // TILE_QUERIES]
            with_hits = multiply_tile(points.tiles[tile], query_tile, queries.thresholds[first_query:], sums, masks)
            while with_hits:
                query_lane = simd.lowest_bit(with_hits)
                with_hits &= with_hits - 1  # Clear the lowest set bit.
                query = np.uint64(first_query + query_lane)
                hits = masks[np.uint64(query_lane)] & live_lanes
                count = waiting.counts[query]
                while hits:
                    lane = simd.lowest_bit(hits)
                    hits &= hits - 1
                    waiting.bounds[query, np.uint64(count)] = sums[np.uint64(query_lane), np.uint64(lane)]
                    waiting.points[query, np.uint64(count)] = tile * TILE_POINTS + lane
                    count += 1
                waiting.counts[query] = count
                if count < waiting.capacity:
                    continue
                if not _measure_waiting(points, queries, waiting, nearest, query, waiting.capacity // 2):
                    return False
    for index in range(query_count):
        # With the types of the call above, the helper is compiled only once.
        if not _measure_waiting(points, queries, waiting, nearest, np.uint64(index), np.int64(0)):
            return False
    return True


@inline
def _rank_exactly(
    points: ScanPoints, queries: Array, nearest: _NearestSoFar, found: Array, distances: Array, starts: Array
) -> None:
    """Sort each query's nearest by `exact_distance`, and lay them end to end as `FoundPoints` describes.

    `found` and `distances` are flat views of `nearest`'s own arrays. No entry is overwritten before it has been read.
    """
    for query in range(len(nearest.counts)):
        start = starts[query]
        count = 0
        for rank in range(nearest.counts[query]):
            point = nearest.points[query, rank]
            distance = exact_distance(points.values[point], queries[query], points.weights, points.caps)
            count = _insert(point, distance, nearest.k, 1.0, found[start:], distances[start:], count)
        starts[query + 1] = start + count


@kernel
def search(
    point_fields: Fields, live: Array, queries: Array, query_tiles: Array, squared_norms: Array, k: int, limits: Array
) -> tuple[Array, Array, Array]:
    """Search for all of `queries` as `Index.search` describes, and return the fields of `FoundPoints`.

    `_ScanQueries` has the shapes. If ties do not fit, it starts again with more space, and perhaps fewer queries.
    """
    points = ScanPoints(*point_fields)
    first_batch = k
    capacity = 4 * k
    if points.passes_per_neighbor > 1:
        first_batch = 2 * k
        capacity = min(6 * k * points.passes_per_neighbor, 4 * k + 1024)
    sums = np.empty((TILE_QUERIES, TILE_POINTS), np.float32)
    masks = np.empty(TILE_QUERIES, np.int64)
    count = len(queries)
    max_found = k + _SPARE_FOR_TIES
    while True:
        query_limits = np.empty(count)
        thresholds = np.full(len(query_tiles) * TILE_QUERIES, -np.inf, np.float32)
        for query in range(count):
            query_limits[query] = limits[query] * REORDERING_TOLERANCE
            thresholds[query] = _threshold(query_limits[query], points.scale, squared_norms[query])
        scan_queries = _ScanQueries(queries, query_tiles, squared_norms, query_limits, thresholds)
        waiting = _WaitingLists(
            points=np.empty((count, capacity + TILE_POINTS), np.int32),
            bounds=np.empty((count, capacity + TILE_POINTS)),
            counts=np.zeros(count, np.int64),
            capacity=capacity,
            first_batch=first_batch,
        )
        nearest = _NearestSoFar(
            points=np.empty((count, max_found), np.int32),
            distances=np.empty((count, max_found)),
            counts=np.zeros(count, np.int64),
            k=k,
        )
        if _sweep(points, live, scan_queries, waiting, nearest, sums, masks):
            break
        max_found *= _GROWTH_ON_OVERFLOW
        count = max(1, min(count, _MAX_RESULTS // max_found))

    starts = np.zeros(count + 1, np.int64)
    found = nearest.points.reshape(-1)
    distances = nearest.distances.reshape(-1)
    _rank_exactly(points, queries, nearest, found, distances, starts)
    return starts, found, distances


@kernel
def distances_to_all(points: ScanPoints, query: Array) -> Array:
    """Return the exact distance from a query, of (columns,), to every point."""
    values = points.values
    weights = points.weights
    caps = points.caps
    distances = np.empty(len(values))
    for point in range(len(values)):
        distances[point] = exact_distance(values[point], query, weights, caps)
    return distances
