"""Weighted k-means: greedy k-means++ (Arthur and Vassilvitskii, 2007), and then Lloyd's iteration."""

import math
from typing import NamedTuple

import numpy as np

from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.parallel import sum_chunks
from vicinal_models.compute.simd import WIDTH
from vicinal_models.data.sampling import sample_rows
from vicinal_models.solvers.nearest_centroid import INDEX, SQUARED_DISTANCE, nearest_in_tile

_MAX_ITERATIONS = 300
# It stops once an iteration lowers the inertia by less than this fraction.
_TOLERANCE = 2e-5
_PRODUCTS_PER_CHUNK = 2**22
# A later candidate for a seed must be better by this fraction, so that rounding does not choose among equals.
_CLEARLY_BETTER = 1e-9


class _Assignment(NamedTuple):
    """Sums over the rows, each of which belongs to its nearest centroid."""

    # (centroids, columns): the weighted sum of the rows' offsets from their centroid.
    offsets: Array
    # (centroids,): the weight of each one's rows.
    weights: Array
    # The weighted sum of squared distances.
    inertia: float


def kmeans(tiles: Array, weights: Array, count: int, random: np.random.Generator) -> Array:
    """Return `count` centroids, or fewer if there are not so many distinct rows. `weights` is (rows,)."""
    centroids = _initial_centroids(tiles, weights, count, random)
    previous_inertia = np.inf
    for _ in range(_MAX_ITERATIONS):
        assignment = _assign(tiles, weights, centroids)
        has_rows = assignment.weights > 0
        centroids = centroids[has_rows] + assignment.offsets[has_rows] / assignment.weights[has_rows, None]
        if assignment.inertia >= previous_inertia * (1 - _TOLERANCE):
            break
        previous_inertia = assignment.inertia
    return centroids


def _initial_centroids(tiles: Array, weights: Array, count: int, random: np.random.Generator) -> Array:
    """Start a large table from the k-means of a sample, and any other from k-means++."""
    rows = len(weights)
    sample_size = max(4096, 100 * count)
    if rows > 2 * sample_size:
        sample = sample_rows(max(sample_size, rows // 16), rows, random)
        centroids = kmeans(tiling.take_as_tiles(tiles, sample), weights[sample], count, random)
        if len(centroids) == count:
            return centroids
    candidates_per_seed = 2 + int(math.log(count))
    draws = random.random((min(count, rows), candidates_per_seed))
    return _kmeans_plus_plus(tiles, tiling.pad_to_tiles(weights).ravel(), draws)


def _assign(tiles: Array, weights: Array, centroids: Array) -> _Assignment:
    def of_chunk(start: int, stop: int) -> tuple[Array, Array, float]:
        return _assign_chunk(tiles[start:stop], weights[start * WIDTH : stop * WIDTH], centroids)

    products_per_tile = WIDTH * (centroids.size + 8 * centroids.shape[1])
    chunk_tiles = max(_PRODUCTS_PER_CHUNK // products_per_tile, len(tiles) // 64, 16)
    return _Assignment(*sum_chunks(of_chunk, len(tiles), chunk_tiles))


@kernel
def _assign_chunk(tiles: Array, weights: Array, centroids: Array) -> tuple[Array, Array, float]:
    """Return the fields of `_Assignment`. Offsets are summed, and not rows, so a far origin costs no precision.

    `tiles` is (tiles, columns, 16), and `centroids` (centroids, columns). `weights` is (rows,), and the lanes past its
    end are ignored.
    """
    offsets = np.zeros(centroids.shape)
    centroid_weights = np.zeros(len(centroids))
    inertia = 0.0
    nearest = np.empty((2, WIDTH))
    for tile in range(len(tiles)):
        nearest_in_tile(tiles, tile, centroids, 0, len(centroids), nearest)
        for lane in range(min(WIDTH, len(weights) - tile * WIDTH)):
            centroid = np.uint64(nearest[INDEX, lane])
            weight = weights[tile * WIDTH + lane]
            centroid_weights[centroid] += weight
            inertia += weight * nearest[SQUARED_DISTANCE, lane]
            for column in range(tiles.shape[1]):
                offsets[centroid, column] += weight * (tiles[tile, column, lane] - centroids[centroid, column])
    return offsets, centroid_weights, inertia


@kernel
def _kmeans_plus_plus(tiles: Array, weights: Array, draws: Array) -> Array:
    """Choose distinct rows as seeds. Each is the best of a few candidates, drawn by weight times squared distance.

    `tiles` is (tiles, columns, 16). `weights` is (tiles * 16,) with 0 in the padding, which is thus never drawn.
    `draws` is (seeds, candidates), uniform from 0 to 1. There are fewer seeds if every row already lies on one.
    """
    seed_count, candidate_count = draws.shape
    width = tiles.shape[1]
    seeds = np.empty((seed_count, width))
    candidates = np.empty((candidate_count, width))
    # Each row's squared distance to its nearest seed. With ones here, the first seed is drawn by weight alone.
    nearest = np.ones(len(weights))
    cumulative = np.empty(len(weights))
    for seed in range(seed_count):
        total = 0.0
        for row in range(len(weights)):
            total += weights[row] * nearest[row]
            cumulative[row] = total
        if total == 0:
            return seeds[:seed].copy()
        for candidate in range(candidate_count):
            row = np.searchsorted(cumulative, (1 - draws[seed, candidate]) * total)
            for column in range(width):
                candidates[candidate, column] = tiles[row // WIDTH, column, row % WIDTH]

        # For each candidate: what the rows' distances to their nearest seed, and so the inertia, would be with it.
        distances = tiling.squared_distances(tiles, candidates)
        inertias = np.zeros((candidate_count, WIDTH))
        if seed > 0:
            for tile in range(len(tiles)):
                for candidate in range(candidate_count):
                    for lane in range(WIDTH):
                        row = tile * WIDTH + lane
                        distances[tile, candidate, lane] = min(distances[tile, candidate, lane], nearest[row])
                        inertias[candidate, lane] += weights[row] * distances[tile, candidate, lane]
        best = 0
        for candidate in range(candidate_count):
            if inertias[candidate].sum() < inertias[best].sum() * (1 - _CLEARLY_BETTER):
                best = candidate

        for column in range(width):
            seeds[seed, column] = candidates[best, column]
        for row in range(len(weights)):
            nearest[row] = distances[row // WIDTH, best, row % WIDTH]
    return seeds
