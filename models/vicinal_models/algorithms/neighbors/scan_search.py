"""The scan's search: float32 lower bounds for all points, and true distances for the few that pass.

Points whose bound is within a query's k-th distance so far wait in a list. When that fills, the most
promising are measured first, which tightens the k-th distance and so discards most of the others. Only
the last few are measured again, in the order of sums that decides.
"""

import math

import numpy as np

from vicinal_models.algorithms.neighbors.products import TILE_POINTS, TILE_QUERIES, tile
from vicinal_models.algorithms.neighbors.quickselect import select
from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH

# Covers summing in another order, for any allowed number of columns.
_REORDERING = 1 + 1e-10
_STRETCH = 16 * WIDTH
_MOST_RESULTS = 2**22


@inline
def distance_to(point: Array, query: Array, weights: Array, caps: Array) -> float:
    """The same operations, in the same order, as the kd-tree's."""
    total = 0.0
    for column in range(len(query)):
        gap = (query[column] - point[column]) * weights[column]
        total += min(gap * gap, caps[column])
    return np.sqrt(total)


@inline
def _terms(point: Array, query: Array, weights: Array, caps: Array, start: int) -> Array:
    gap = simd.multiply(simd.subtract(simd.load(query, start), simd.load(point, start)), simd.load(weights, start))
    return simd.minimum(simd.load(caps, start), simd.multiply(gap, gap))


@inline
def _rough_distance(point: Array, query: Array, weights: Array, caps: Array, limit: float) -> float:
    """The same terms, summed in a quicker order. It may stop early once it is past `limit`."""
    width = len(query)
    if width < WIDTH:
        return distance_to(point, query, weights, caps)
    # The last 16 columns, but for those that the loop takes.
    total = simd.where(-1 << (WIDTH - width % WIDTH), _terms(point, query, weights, caps, width - WIDTH), 0.0)
    for start in range(0, width - WIDTH + 1, WIDTH):
        total = simd.add(total, _terms(point, query, weights, caps, start))
        if start % _STRETCH == _STRETCH - WIDTH and np.sqrt(simd.reduce_sum(total)) > limit:
            break
    return np.sqrt(simd.reduce_sum(total))


@inline
def _admit(point: int, distance: float, k: int, slack: float, points: Array, distances: Array, count: int) -> int:
    """Put a point into the sorted nearest, and drop those now beyond the k-th. Returns their number."""
    place = count
    while place > 0 and distances[np.uint64(place - 1)] > distance:
        points[np.uint64(place)] = points[np.uint64(place - 1)]
        distances[np.uint64(place)] = distances[np.uint64(place - 1)]
        place -= 1
    points[np.uint64(place)], distances[np.uint64(place)] = point, distance
    count += 1
    while count > k and distances[np.uint64(count - 1)] > distances[k - 1] * slack:
        count -= 1
    return count


@inline
def _threshold(distance: float, scale: float, own_term: float) -> float:
    """What a tile's sum may be, for a point to lie within `distance`. It is rounded up, also as a float32."""
    threshold = (distance * scale) ** 2 * _REORDERING - own_term
    return threshold + abs(threshold) * 2.0**-22 + 1e-30 + (1e-150 * scale) ** 2


@inline
def _settle(
    rows: Array,
    query: Array,
    weights: Array,
    caps: Array,
    scale: float,
    own_term: float,
    k: int,
    first: int,
    may_wait: int,
    bounds: Array,
    waiting: Array,
    points: Array,
    distances: Array,
    counts: Array,
    limit: float,
) -> float:
    """Measure waiting points, the `first` most promising and then more, until `may_wait` or fewer are left.

    `counts` has the number waiting and the number found; the latter becomes -1 if ties overflow. Returns the
    new limit: the k-th distance.
    """
    left, found = counts[0], counts[1]
    while True:
        batch = min(first, left)
        select(bounds, waiting, 0, left, batch)
        for at in range(batch):
            simd.prefetch_row_ends(rows, waiting[min(at + 2, batch - 1)])
            row = rows[np.uint64(waiting[at])]
            if bounds[at] > _threshold(limit, scale, own_term):
                continue
            distance = _rough_distance(row, query, weights, caps, limit)
            if distance <= limit:
                if found == len(points):
                    counts[1] = -1
                    return limit
                found = _admit(waiting[at], distance, k, _REORDERING, points, distances, found)
                if found >= k:
                    limit = min(limit, distances[k - 1] * _REORDERING)
        threshold, kept = _threshold(limit, scale, own_term), 0
        for at in range(batch, left):
            bounds[np.uint64(kept)], waiting[np.uint64(kept)] = bounds[at], waiting[at]
            kept += bounds[at] <= threshold
        left, first = kept, 3 * first
        if left <= may_wait:
            counts[0], counts[1] = left, found
            return limit


@kernel
def search(
    tiles: Array,
    rows: Array,
    weights: Array,
    caps: Array,
    scale: float,
    slack: int,
    alive: Array,
    queries: Array,
    sketches: Array,
    own_terms: Array,
    k: int,
    given_limits: Array,
) -> tuple[Array, Array, Array]:
    """As `Index.search` describes. `slack` is about how many points pass the bound for each neighbour."""
    room, count = k + WIDTH, len(queries)
    first, capacity = k * min(slack, 2), min(6 * k * slack, 4 * k + 1024) if slack > 1 else 4 * k
    sums, masks = np.empty((TILE_QUERIES, TILE_POINTS), np.float32), np.empty(TILE_QUERIES, np.int64)
    while True:
        bounds, waiting = np.empty((count, capacity + TILE_POINTS)), np.empty((count, capacity + TILE_POINTS), np.int32)
        points, distances = np.empty((count, room), np.int32), np.empty((count, room))
        counts, limits = np.zeros((count, 2), np.int64), np.empty(count)
        thresholds = np.full(len(sketches) * TILE_QUERIES, -np.inf, np.float32)
        for query in range(count):
            limits[query] = given_limits[query] * _REORDERING if len(given_limits) else np.inf
            thresholds[query] = _threshold(limits[query], scale, own_terms[query])
        if _sweep(
            tiles, rows, weights, caps, scale, alive, queries, sketches, own_terms, k, first, capacity,
            sums, masks, bounds, waiting, points, distances, counts, limits, thresholds,
        ):  # fmt: skip
            break
        room *= 8
        count = max(1, min(count, _MOST_RESULTS // room))
    starts = np.zeros(count + 1, np.int64)
    flat_points, flat_distances = points.reshape(-1), distances.reshape(-1)
    for query in range(count):
        start, found = starts[query], 0
        for rank in range(counts[query, 1]):
            point = points[query, rank]
            distance = distance_to(rows[point], queries[query], weights, caps)
            found = _admit(point, distance, k, 1.0, flat_points[start:], flat_distances[start:], found)
        starts[query + 1] = start + found
    return starts, flat_points, flat_distances


@inline
def _sweep(
    tiles: Array,
    rows: Array,
    weights: Array,
    caps: Array,
    scale: float,
    alive: Array,
    queries: Array,
    sketches: Array,
    own_terms: Array,
    k: int,
    first: int,
    capacity: int,
    sums: Array,
    masks: Array,
    bounds: Array,
    waiting: Array,
    points: Array,
    distances: Array,
    counts: Array,
    limits: Array,
    thresholds: Array,
) -> bool:
    """Each tile of points meets all the queries while it is in the cache. False if ties overflow."""
    # Rows often come sorted. Taken by leaps, each part of them is met early, and the limits soon settle.
    # A few queries wait for memory instead, which is quickest read in order.
    block, leap = 0, int(0.618 * len(tiles)) + 1 if len(limits) > TILE_QUERIES else 1
    while math.gcd(leap, len(tiles)) > 1:
        leap += 1
    for visited in range(len(tiles) + 1):
        block, is_end, living = (block + leap) % len(tiles), visited == len(tiles), 0
        for part in range(0 if is_end else TILE_POINTS // WIDTH):
            living |= np.int64(alive[block * (TILE_POINTS // WIDTH) + part]) << (WIDTH * part)  # type: ignore[assignment]
        for base in range(0, len(limits), TILE_QUERIES):
            if is_end:
                passed = (1 << min(TILE_QUERIES, len(limits) - base)) - 1
            else:
                passed = tile(tiles[block], sketches[base // TILE_QUERIES], thresholds[base:], sums, masks)
            while passed:
                member = simd.lowest_bit(passed)
                passed &= passed - 1
                query = np.uint64(base + member)
                hits, left = masks[np.uint64(member)] & living, counts[query, 0]
                while hits:
                    lane = simd.lowest_bit(hits)
                    hits &= hits - 1
                    bounds[query, np.uint64(left)] = sums[np.uint64(member), np.uint64(lane)]
                    waiting[query, np.uint64(left)] = block * TILE_POINTS + lane
                    left += 1
                counts[query, 0] = left
                if left >= capacity or is_end:
                    limits[query] = _settle(
                        rows, queries[query], weights, caps, scale, own_terms[query], k, first,
                        0 if is_end else capacity // 2, bounds[query], waiting[query],
                        points[query], distances[query], counts[query], limits[query],
                    )  # fmt: skip
                    if counts[query, 1] < 0:
                        return False
                    thresholds[query] = _threshold(limits[query], scale, own_terms[query])
    return True


@kernel
def to_all(rows: Array, weights: Array, caps: Array, query: Array) -> Array:
    distances = np.empty(len(rows))
    for point in range(len(rows)):
        distances[point] = distance_to(rows[point], query, weights, caps)
    return distances
