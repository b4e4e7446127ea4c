"""How an index adds up the columns' differences, sixteen points or boxes at a time.

A column's term comes from `(a - b) * weight` and is held to its cap. That is how a category, stored as its
code, costs the same for any mismatch. Every operation is monotonic, rounding included, so the distance to
a box's nearest corner never exceeds that to a point inside it.
"""

from typing import NamedTuple

import numpy as np

from vicinal_models import lanes
from vicinal_models.kernels import Array, step
from vicinal_models.lanes import WIDTH

# The sum of squares, of absolute values and of powers; the greatest; and the mean over columns present.
SQUARES, ABSOLUTES, POWERS, GREATEST, MEAN_OF_PRESENT = range(5)


class Measure(NamedTuple):
    """An index reports the root of SQUARES, and the other forms as they are."""

    weights: Array
    caps: Array
    form: int
    power: float


@step
def _gap(data: Array, start: int, value: float, are_boxes: bool) -> Array:
    nearest = lanes.load(data, start)
    if are_boxes:
        nearest = lanes.minimum(lanes.load(data, start + WIDTH), lanes.maximum(value, nearest))
    return lanes.subtract(value, nearest)


@step
def _raised(size: Array, power: float) -> Array:
    if power != np.floor(power):
        return lanes.power(size, power)
    result = size
    for _ in range(int(power) - 1):
        result = lanes.multiply(result, size)
    return result


@step
def to_sixteen(
    data: Array, index: int, are_boxes: bool, query: Array, weights: Array, caps: Array, form: int, power: float
) -> Array:
    """From the query to a leaf's points or a node's boxes, before any root is taken."""
    stride = 2 * WIDTH if are_boxes else WIDTH
    first = index * len(query) * stride
    total = lanes.splat(0.0)
    if form == SQUARES:
        for column in range(len(query)):
            gap = lanes.multiply(_gap(data, first + column * stride, query[column], are_boxes), weights[column])
            total = lanes.add(total, lanes.minimum(caps[column], lanes.multiply(gap, gap)))
        return total
    present = lanes.splat(0.0)
    for column in range(len(query)):
        size = lanes.absolute(
            lanes.multiply(_gap(data, first + column * stride, query[column], are_boxes), weights[column])
        )
        term = lanes.minimum(caps[column], _raised(size, power) if form == POWERS else size)
        if form == MEAN_OF_PRESENT:
            # Here a column's cap is also its share of the mean.
            is_present = lanes.at_most(term, np.inf)
            total = lanes.where(is_present, lanes.add(total, term), total)
            present = lanes.where(is_present, lanes.add(present, caps[column]), present)
        else:
            total = lanes.maximum(total, term) if form == GREATEST else lanes.add(total, term)
    if form == MEAN_OF_PRESENT:
        total = lanes.where(lanes.below(0.0, present), lanes.divide(total, present), 1.0)
        if are_boxes:
            total = lanes.where(lanes.at_most(lanes.load(data, first), np.inf), total, np.nan)
    elif form == POWERS and are_boxes:
        total = lanes.multiply(total, 1 - 2.0**-40)  # the C library's `pow` is not promised to be monotonic
    return total
