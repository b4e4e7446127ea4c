"""Exact search among a few points, such as prototypes, where measuring them all beats any index."""

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import four_sums, store_column


@inline
def nearest_in_block(tiles: Array, block: int, points: Array, start: int, stop: int, found: Array) -> None:
    """Of `points[start:stop]`: `found[0]` gets each row's least squared distance, and `found[1]` the first so near."""
    least, best = simd.splat(np.inf), simd.splat(float(start))
    for first in range(start, stop, 4):
        distances = four_sums(tiles, block, points, first, tiles.shape[1], True)
        for at in range(4):
            if first + at < stop:
                best = simd.where(simd.below(distances[at], least), float(first + at), best)
                least = simd.minimum(distances[at], least)
    simd.store(found, 0, least)
    simd.store(found, WIDTH, best)


@kernel
def nearest_points(tiles: Array, points: Array) -> Array:
    """For each row and its padding, the place of the nearest point."""
    places, found = np.empty(len(tiles) * WIDTH, np.int32), np.empty((2, WIDTH))
    for block in range(len(tiles)):
        nearest_in_block(tiles, block, points, 0, len(points), found)
        for lane in range(WIDTH):
            places[block * WIDTH + lane] = found[1, lane]
    return places


@kernel
def nearness_to_runs(tiles: Array, points: Array, starts: Array) -> Array:
    """Tiles of minus the distance to the nearest of each run of points, from `starts[i]` to `starts[i + 1]`."""
    results, found = np.empty((len(tiles), len(starts) - 1, WIDTH)), np.empty((2, WIDTH))
    for block in range(len(tiles)):
        for run in range(len(starts) - 1):
            nearest_in_block(tiles, block, points, starts[run], starts[run + 1], found)
            store_column(results, block, run, simd.subtract(0.0, simd.root(simd.load(found, 0))))
    return results
