"""The float64 Euclidean distance from a query to one point, for the points that pass the scan's filter."""

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline
from vicinal_models.compute.simd import WIDTH

# `quick_distance` is within this factor of `exact_distance`, for any allowed number of columns.
REORDERING_TOLERANCE = 1 + 1e-10

_COLUMNS_BETWEEN_CHECKS = 16 * WIDTH


@inline
def exact_distance(point: Array, query: Array, weights: Array, caps: Array) -> float:
    """Return the distance by the same operations, in the same order, as the kd-tree. All arrays are (columns,)."""
    total = 0.0
    for column in range(len(query)):
        scaled = (query[column] - point[column]) * weights[column]
        total += min(scaled * scaled, caps[column])
    return np.sqrt(total)


@inline
def _terms(point: Array, query: Array, weights: Array, caps: Array, start: int) -> Array:
    """Return the terms of the 16 columns from `start`."""
    differences = simd.subtract(simd.load(query, start), simd.load(point, start))
    scaled = simd.multiply(differences, simd.load(weights, start))
    return simd.minimum(simd.load(caps, start), simd.multiply(scaled, scaled))


@inline
def quick_distance(point: Array, query: Array, weights: Array, caps: Array, limit: float) -> float:
    """Return the distance with its terms summed in a quicker order. The sum may stop early once it is past `limit`."""
    width = len(query)
    if width < WIDTH:
        return exact_distance(point, query, weights, caps)
    # An overlapping tail load: the last 16 columns, without the lanes that the loop below takes too.
    tail_lanes = -1 << (WIDTH - width % WIDTH)
    total = simd.where(tail_lanes, _terms(point, query, weights, caps, width - WIDTH), 0.0)
    for start in range(0, width - WIDTH + 1, WIDTH):
        total = simd.add(total, _terms(point, query, weights, caps, start))
        is_check_due = start % _COLUMNS_BETWEEN_CHECKS == _COLUMNS_BETWEEN_CHECKS - WIDTH
        if is_check_due and np.sqrt(simd.reduce_sum(total)) > limit:
            break
    return np.sqrt(simd.reduce_sum(total))
