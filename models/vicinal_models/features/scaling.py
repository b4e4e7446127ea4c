"""Each column's scale, and the value that stands in where one is missing."""

import math
from typing import Literal, NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.parallel import parallel_for
from vicinal_models.core.errors import require
from vicinal_models.core.schema import LARGEST
from vicinal_models.core.state import State, stored_array
from vicinal_models.core.table import Table

Scale = Literal["auto", "standard", "minmax", "shared", "none"]

_MISSING_CATEGORY = -2.0
_WORD = 2.0**31


class Scaling(NamedTuple):
    """`fills` replaces missing values. A difference of raw values, times `weights`, is in scaled units.

    A missing number becomes the mean, and a missing category is a category of its own.
    """

    fills: Array
    weights: Array

    @classmethod
    def fit(cls, table: Table, scale: Scale) -> "Scaling":
        moments = np.empty((len(table.columns), 3))
        piece = max(1, 200_000 // len(table.values))
        parallel_for(lambda start, stop: _moments(table.values, start, stop, moments), len(moments), piece)
        means, deviations, ranges = moments.T
        categorical = np.array([column.kind == "categorical" for column in table.columns])
        shared = np.full(len(means), np.sqrt(np.mean(np.where(categorical, 0, deviations) ** 2)))
        widths = {"standard": deviations, "minmax": ranges, "shared": shared, "none": np.ones(len(means))}[scale]
        # A constant column has no unit of its own, and says nothing about who is nearest.
        weights = np.divide(1.0, widths, out=np.zeros(len(widths)), where=widths > 1e-200)
        return cls(np.where(categorical, _MISSING_CATEGORY, means), np.where(categorical, 1.0, weights))

    @classmethod
    def load(cls, state: State, width: int) -> "Scaling":
        fills, weights = (stored_array(state, name, np.float64, width) for name in cls._fields)
        require((np.abs(fills) <= LARGEST).all() and (np.isfinite(weights) & (weights >= 0)).all(), "scales")
        return cls(fills, weights)

    def fill(self, values: Array) -> Array:
        """`values` with nothing missing: the same array if nothing was."""
        return _filled(values, self.fills)


@inline
def order_free_sum(values: Array) -> float:
    """A sum that is the same in any order: taken in 62-bit fixed point, where addition is exact."""
    largest = 0.0
    for value in values:
        largest = max(largest, abs(value))
    unit = math.ldexp(1.0, max(math.frexp(largest)[1], -900) - 31)
    high = low = 0
    for value in values:
        units = value * (1 / unit)
        high += int(units)
        low += int((units - int(units)) * _WORD)
    return (high + low / _WORD) * unit


@kernel
def _moments(values: Array, start: int, stop: int, moments: Array) -> None:
    """The mean, standard deviation and range of the values present in some columns."""
    room = np.empty(len(values))
    for column in range(start, stop):
        count, low, high = 0, np.inf, -np.inf
        for value in values[:, column]:
            if value == value:
                room[count] = value
                count, low, high = count + 1, min(low, value), max(high, value)
        mean, deviation, extent = low if count else 0.0, 0.0, 0.0
        if low < high:
            extent = high - low
            for at in range(count):
                room[at] -= low
            offset = order_free_sum(room[:count]) / count
            for at in range(count):
                room[at] = ((room[at] - offset) / extent) ** 2
            mean, deviation = low + offset, extent * math.sqrt(order_free_sum(room[:count]) / count)
        moments[column, 0], moments[column, 1], moments[column, 2] = mean, deviation, extent


@kernel
def _filled(values: Array, fills: Array) -> Array:
    missing = False
    for value in values.reshape(-1):
        missing |= value != value
    if not missing:
        return values
    filled = np.empty_like(values)
    for row in range(len(values)):
        for column in range(len(fills)):
            value = values[row, column]
            filled[row, column] = value if value == value else fills[column]
    return filled
