"""k-means: greedy k-means++ (Arthur and Vassilvitskii, 2007), then Lloyd's iteration."""

import math
from typing import Any

import numpy as np

from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.parallel import sum_chunks
from vicinal_models.compute.simd import WIDTH
from vicinal_models.data.sampling import sample_rows
from vicinal_models.solvers.nearest_centroid import nearest_in_block

_MOST_ROUNDS = 300
# It stops once a round lowers the summed squared distances by less than this share.
_TOLERANCE = 2e-5
_PRODUCTS_AT_ONCE = 2**22


def kmeans(tiles: Array, weights: Array, count: int, random: np.random.Generator) -> Array:
    """At most `count` centres: fewer if there are not that many different rows. A large table starts from a sample."""
    sample_size = max(4096, 100 * count)
    centres = np.empty((0, 0))
    if len(weights) > 2 * sample_size:
        some = sample_rows(max(sample_size, len(weights) // 16), len(weights), random)
        centres = kmeans(tiling.take_as_tiles(tiles, some), weights[some], count, random)
    if len(centres) < count:
        draws = random.random((min(count, len(weights)), 2 + int(math.log(count))))
        centres = _seeds(tiles, tiling.pad_to_tiles(weights).ravel(), draws)
    previous = np.inf
    for _ in range(_MOST_ROUNDS):
        shifts, masses, inertia = _round(tiles, weights, centres)
        # A centre that has no rows is dropped.
        centres = centres[masses > 0] + shifts[masses > 0] / masses[masses > 0, None]
        if inertia >= previous * (1 - _TOLERANCE):
            break
        previous = inertia
    return centres


def _round(tiles: Array, weights: Array, centres: Array) -> list[Any]:
    def some(start: int, stop: int) -> tuple[Array, Array, float]:
        return _assign(tiles[start:stop], weights[start * WIDTH : stop * WIDTH], centres)

    piece = max(_PRODUCTS_AT_ONCE // (WIDTH * (centres.size + 8 * centres.shape[1])), len(tiles) // 64, 16)
    return sum_chunks(some, len(tiles), piece)


@kernel
def _assign(tiles: Array, weights: Array, centres: Array) -> tuple[Array, Array, float]:
    """For each centre: the weighted sum of its rows' offsets from it, and their weight. And the inertia."""
    shifts, masses, inertia = np.zeros(centres.shape), np.zeros(len(centres)), 0.0
    found = np.empty((2, WIDTH))
    for block in range(len(tiles)):
        nearest_in_block(tiles, block, centres, 0, len(centres), found)
        for lane in range(min(WIDTH, len(weights) - block * WIDTH)):
            centre, weight = np.uint64(found[1, lane]), weights[block * WIDTH + lane]
            masses[centre] += weight
            inertia += weight * found[0, lane]
            for column in range(tiles.shape[1]):
                shifts[centre, column] += weight * (tiles[block, column, lane] - centres[centre, column])
    return shifts, masses, inertia


@kernel
def _seeds(tiles: Array, weights: Array, draws: Array) -> Array:
    """Each is the best of a few rows, drawn by their squared distance from the seeds so far."""
    seeds, tried = np.empty((len(draws), tiles.shape[1])), np.empty((draws.shape[1], tiles.shape[1]))
    nearest, running = np.ones(len(weights)), np.empty(len(weights))
    for count in range(len(seeds)):
        total = 0.0
        for row in range(len(weights)):
            total += weights[row] * nearest[row]
            running[row] = total
        if total == 0:
            return seeds[:count].copy()
        for trial in range(len(tried)):
            row = np.searchsorted(running, (1 - draws[count, trial]) * total)
            for column in range(tiles.shape[1]):
                tried[trial, column] = tiles[row // WIDTH, column, row % WIDTH]
        distances, left = tiling.squared_distances(tiles, tried), np.zeros((len(tried), WIDTH))
        for block in range(len(tiles) if count else 0):
            for trial in range(len(tried)):
                for lane in range(WIDTH):
                    row = block * WIDTH + lane
                    distances[block, trial, lane] = min(distances[block, trial, lane], nearest[row])
                    left[trial, lane] += weights[row] * distances[block, trial, lane]
        best = 0
        for trial in range(len(tried)):
            best = trial if left[trial].sum() < left[best].sum() * (1 - 1e-9) else best
        for column in range(tiles.shape[1]):
            seeds[count, column] = tried[best, column]
        for row in range(len(weights)):
            nearest[row] = distances[row // WIDTH, best, row % WIDTH]
    return seeds
