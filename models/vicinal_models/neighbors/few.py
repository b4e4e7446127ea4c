"""Exact search among a few points, such as prototypes, where measuring them all beats any index."""

import numpy as np

from vicinal_models import lanes
from vicinal_models.kernels import Array, kernel, step
from vicinal_models.lanes import WIDTH
from vicinal_models.tiles import four_sums, put


@step
def nearest_in_block(tiles: Array, block: int, points: Array, start: int, stop: int, found: Array) -> None:
    """Of `points[start:stop]`: `found[0]` gets each row's least squared distance, and `found[1]` the first so near."""
    least, best = lanes.splat(np.inf), lanes.splat(float(start))
    for first in range(start, stop, 4):
        distances = four_sums(tiles, block, points, first, tiles.shape[1], True)
        for at in range(4):
            if first + at < stop:
                best = lanes.where(lanes.below(distances[at], least), float(first + at), best)
                least = lanes.minimum(distances[at], least)
    lanes.store(found, 0, least)
    lanes.store(found, WIDTH, best)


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
            put(results, block, run, lanes.subtract(0.0, lanes.root(lanes.load(found, 0))))
    return results
