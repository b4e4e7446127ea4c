"""Exact search among a few centroids or prototypes, where measuring them all is quicker than any index."""

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import four_sums, store_column

# The rows of the array that `nearest_in_tile` fills.
SQUARED_DISTANCE = 0
INDEX = 1


@inline
def nearest_in_tile(tiles: Array, tile: int, centroids: Array, start: int, stop: int, nearest: Array) -> None:
    """Find the nearest of `centroids[start:stop]` to each row of one tile. Of equally near ones, the first wins.

    `nearest` is float64 of (2, 16), and gets each one's SQUARED_DISTANCE and INDEX.
    """
    least = simd.splat(np.inf)
    best = simd.splat(float(start))
    for first in range(start, stop, 4):
        distances = four_sums(tiles, tile, centroids, first, tiles.shape[1], True)
        for offset in range(4):
            if first + offset < stop:
                best = simd.where(simd.less(distances[offset], least), float(first + offset), best)
                least = simd.minimum(distances[offset], least)
    simd.store(nearest, SQUARED_DISTANCE * WIDTH, least)
    simd.store(nearest, INDEX * WIDTH, best)


@kernel
def nearest_centroids(tiles: Array, centroids: Array) -> Array:
    """Return the index of each row's nearest centroid, as (tiles * 16,), with a valid one for the padding too.

    `tiles` is (tiles, columns, 16), and `centroids` is (at least one, columns).
    """
    indices = np.empty(len(tiles) * WIDTH, np.int32)
    nearest = np.empty((2, WIDTH))
    for tile in range(len(tiles)):
        nearest_in_tile(tiles, tile, centroids, 0, len(centroids), nearest)
        for lane in range(WIDTH):
            indices[tile * WIDTH + lane] = nearest[INDEX, lane]
    return indices


@kernel
def negative_distances_to_groups(tiles: Array, centroids: Array, starts: Array) -> Array:
    """Return minus each row's distance to the nearest centroid of each group, as (tiles, groups, 16), with the padding.

    Group i is `centroids[starts[i] : starts[i + 1]]`. An empty group gives minus infinity.
    """
    groups = len(starts) - 1
    results = np.empty((len(tiles), groups, WIDTH))
    nearest = np.empty((2, WIDTH))
    for tile in range(len(tiles)):
        for group in range(groups):
            nearest_in_tile(tiles, tile, centroids, starts[group], starts[group + 1], nearest)
            distances = simd.sqrt(simd.load(nearest, SQUARED_DISTANCE * WIDTH))
            store_column(results, tile, group, simd.subtract(0.0, distances))
    return results
