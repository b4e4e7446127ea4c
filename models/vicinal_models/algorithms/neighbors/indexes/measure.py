"""How an index adds up the columns' differences, sixteen points or boxes at a time.

A column's term comes from `(a - b) * weight` and is held to its cap. That is how a category, stored as its
code, costs the same for any mismatch. Every operation is monotonic, rounding included, so the distance to
a box's nearest corner never exceeds that to a point inside it.
"""

from typing import NamedTuple

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline
from vicinal_models.compute.simd import WIDTH

# The ways to combine the columns' terms: those of the Euclidean, Manhattan, Minkowski, Chebyshev and Gower distances.
SUM_OF_SQUARES = 0
SUM_OF_ABSOLUTES = 1
SUM_OF_POWERS = 2
MAXIMUM = 3
MEAN_OF_PRESENT = 4

# The C library's `pow` is not promised to be monotonic, so a box's sum of powers is shrunk by this factor.
_POWER_MARGIN = 1 - 2.0**-40


class Measure(NamedTuple):
    """The distance that an index uses. It reports the root of SUM_OF_SQUARES, and the other forms as they are."""

    # Both are float64 of (columns,). A column with no cap has an infinite one.
    weights: Array
    caps: Array
    form: int
    # The exponent of SUM_OF_POWERS.
    power: float


@inline
def _differences(data: Array, start: int, value: float, are_boxes: bool) -> Array:
    """Return a query's value in one column minus that of 16 points, or of the nearest places in 16 boxes."""
    nearest = simd.load(data, start)
    if are_boxes:
        highs = simd.load(data, start + WIDTH)
        nearest = simd.minimum(highs, simd.maximum(value, nearest))
    return simd.subtract(value, nearest)


@inline
def _raise_to(base: Array, power: float) -> Array:
    """Return `base ** power`. A whole power is worked out by multiplying, which is far quicker."""
    if power != np.floor(power):
        return simd.power(base, power)
    result = base
    for _ in range(int(power) - 1):
        result = simd.multiply(result, base)
    return result


@inline
def reduced_distances(data: Array, index: int, are_boxes: bool, query: Array, measure: Measure) -> Array:
    """Return the distances, before any root is taken, from a query to the 16 points or boxes of `data[index]`.

    `data` is (leaves, columns, 16) for points, and (nodes, columns, 2, 16) for boxes. An unused lane holds NaN and
    gives NaN, except that MEAN_OF_PRESENT takes an unused point for one with only missing values.
    """
    weights = measure.weights
    caps = measure.caps
    form = measure.form
    stride = 2 * WIDTH if are_boxes else WIDTH
    first = index * len(query) * stride
    total = simd.splat(0.0)
    if form == SUM_OF_SQUARES:
        for column in range(len(query)):
            differences = _differences(data, first + column * stride, query[column], are_boxes)
            scaled = simd.multiply(differences, weights[column])
            total = simd.add(total, simd.minimum(caps[column], simd.multiply(scaled, scaled)))
        return total

    present_weight = simd.splat(0.0)
    for column in range(len(query)):
        differences = _differences(data, first + column * stride, query[column], are_boxes)
        term = simd.absolute(simd.multiply(differences, weights[column]))
        if form == SUM_OF_POWERS:
            term = _raise_to(term, measure.power)
        term = simd.minimum(caps[column], term)
        if form == MEAN_OF_PRESENT:
            # Only NaN fails this comparison. Here a column's cap is also its weight in the mean.
            is_present = simd.less_equal(term, np.inf)
            total = simd.where(is_present, simd.add(total, term), total)
            present_weight = simd.where(is_present, simd.add(present_weight, caps[column]), present_weight)
        elif form == MAXIMUM:
            total = simd.maximum(total, term)
        else:
            total = simd.add(total, term)

    if form == MEAN_OF_PRESENT:
        total = simd.where(simd.less(0.0, present_weight), simd.divide(total, present_weight), 1.0)
        if are_boxes:
            is_used = simd.less_equal(simd.load(data, first), np.inf)
            total = simd.where(is_used, total, np.nan)
    elif form == SUM_OF_POWERS and are_boxes:
        total = simd.multiply(total, _POWER_MARGIN)
    return total
