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

# The sum of squares, of absolute values and of powers; the greatest; and the mean over columns present.
SQUARES, ABSOLUTES, POWERS, GREATEST, MEAN_OF_PRESENT = range(5)


class Measure(NamedTuple):
    """An index reports the root of SQUARES, and the other forms as they are."""

    weights: Array
    caps: Array
    form: int
    power: float


@inline
def _gap(data: Array, start: int, value: float, are_boxes: bool) -> Array:
    nearest = simd.load(data, start)
    if are_boxes:
        nearest = simd.minimum(simd.load(data, start + WIDTH), simd.maximum(value, nearest))
    return simd.subtract(value, nearest)


@inline
def _raised(size: Array, power: float) -> Array:
    if power != np.floor(power):
        return simd.power(size, power)
    result = size
    for _ in range(int(power) - 1):
        result = simd.multiply(result, size)
    return result


@inline
def to_sixteen(
    data: Array, index: int, are_boxes: bool, query: Array, weights: Array, caps: Array, form: int, power: float
) -> Array:
    """From the query to a leaf's points or a node's boxes, before any root is taken."""
    stride = 2 * WIDTH if are_boxes else WIDTH
    first = index * len(query) * stride
    total = simd.splat(0.0)
    if form == SQUARES:
        for column in range(len(query)):
            gap = simd.multiply(_gap(data, first + column * stride, query[column], are_boxes), weights[column])
            total = simd.add(total, simd.minimum(caps[column], simd.multiply(gap, gap)))
        return total
    present = simd.splat(0.0)
    for column in range(len(query)):
        size = simd.absolute(
            simd.multiply(_gap(data, first + column * stride, query[column], are_boxes), weights[column])
        )
        term = simd.minimum(caps[column], _raised(size, power) if form == POWERS else size)
        if form == MEAN_OF_PRESENT:
            # Here a column's cap is also its share of the mean.
            is_present = simd.less_equal(term, np.inf)
            total = simd.where(is_present, simd.add(total, term), total)
            present = simd.where(is_present, simd.add(present, caps[column]), present)
        else:
            total = simd.maximum(total, term) if form == GREATEST else simd.add(total, term)
    if form == MEAN_OF_PRESENT:
        total = simd.where(simd.less(0.0, present), simd.divide(total, present), 1.0)
        if are_boxes:
            total = simd.where(simd.less_equal(simd.load(data, first), np.inf), total, np.nan)
    elif form == POWERS and are_boxes:
        total = simd.multiply(total, 1 - 2.0**-40)  # the C library's `pow` is not promised to be monotonic
    return total
