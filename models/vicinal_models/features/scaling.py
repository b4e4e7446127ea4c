"""The scaler, which makes numeric columns comparable. The design matrix and distances both use it."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.parallel import parallel_for
from vicinal_models.core.schema import Column
from vicinal_models.core.target import Target
from vicinal_models.features.moments import Moments
from vicinal_models.features.summation import order_free_sum

Scale = Literal["auto", "standard", "minmax", "shared", "none"]
ScaleParameter = Annotated[Scale, Field(description="How numeric columns are made comparable. Auto is standard.")]

_CELLS_PER_CHUNK = 200_000
# A column with less spread than this counts as constant.
_SMALLEST_SPREAD = 1e-200


def categorical_mask(columns: Sequence[Column]) -> Array:
    """Return whether each column is categorical. Booleans and ordinals are scaled and split as numbers."""
    return np.array([column.kind == "categorical" for column in columns])


class ColumnStatistics(NamedTuple):
    """What a scaler is fitted from, over the values that are present. A column with none has zeros."""

    means: Array
    deviations: Array
    minimums: Array
    ranges: Array

    @classmethod
    def weighted(cls, values: Array, target: Target | None = None) -> Self:
        """Summarise the columns of a matrix, with the target's row weights. The last bits depend on the row order."""
        moments = Moments.of(values, target, by_class=False)
        means = moments.means[0]
        varies = moments.varies[0]
        return cls(
            means,
            deviations=np.where(varies, np.sqrt(moments.variances[0]), 0.0),
            minimums=np.where(varies, moments.lows[0], means),
            ranges=np.where(varies, moments.highs[0] - moments.lows[0], 0.0),
        )

    @classmethod
    def order_free(cls, values: Array) -> Self:
        """Summarise the columns without weights, in a slower way that gives the same bits for any order of the rows.

        Neighbour search needs that, since a last bit can decide which of two equally near rows comes first.
        """
        rows, width = values.shape
        statistics = np.empty((len(cls._fields), width))

        def summarise(start: int, stop: int) -> None:
            _order_free_statistics(values, start, stop, statistics)

        parallel_for(summarise, width, max(1, _CELLS_PER_CHUNK // rows))
        return cls(*statistics)


class Scaler(NamedTuple):
    """A value is scaled as (value - centre) * factor. A column with no spread to divide by has a factor of 0."""

    centres: Array
    factors: Array

    @classmethod
    def fit(cls, statistics: ColumnStatistics, is_category: Array, scale: Scale, *, centred: bool = False) -> Self:
        """Fit one kind of scaling. What it gives for categorical columns has no meaning.

        `standard` and `shared` subtract the mean, `minmax` the minimum, and `none` nothing. With `centred`, all of
        them subtract the mean.
        """
        spreads = _spreads(statistics, is_category, scale)
        factors = np.divide(1.0, spreads, out=np.zeros(len(spreads)), where=spreads > _SMALLEST_SPREAD)
        if scale == "minmax" and not centred:
            return cls(statistics.minimums, factors)
        if scale == "none" and not centred:
            return cls(np.zeros(len(factors)), factors)
        return cls(statistics.means, factors)

    def transform(self, values: Array) -> Array:
        return (values - self.centres) * self.factors


def _spreads(statistics: ColumnStatistics, is_category: Array, scale: Scale) -> Array:
    """Return the difference in each column that scaling turns into 1."""
    deviations = np.where(is_category, 0.0, statistics.deviations)
    if scale == "minmax":
        return statistics.ranges
    if scale == "shared":
        return np.full(len(deviations), np.sqrt(np.mean(deviations**2)))
    if scale == "none":
        return np.ones(len(deviations))
    return deviations


@kernel
def _order_free_statistics(values: Array, start: int, stop: int, statistics: Array) -> None:
    """Summarise the columns from `start` to `stop` of `values`, which is (rows, columns) with NaN for missing values.

    `statistics` is (4, columns), in the order of `ColumnStatistics`. No result depends on the order of the rows.
    """
    present = np.empty(len(values))
    for column in range(start, stop):
        count = 0
        low = np.inf
        high = -np.inf
        for value in values[:, column]:
            if not np.isnan(value):
                present[count] = value
                count += 1
                low = min(low, value)
                high = max(high, value)
        if count == 0:
            low = high = 0.0
        extent = high - low
        mean = low
        deviation = 0.0
        if extent > 0:
            # Values are measured from the minimum and in units of the range, so that the fixed point loses little.
            for index in range(count):
                present[index] -= low
            offset = order_free_sum(present[:count]) / count
            for index in range(count):
                present[index] = ((present[index] - offset) / extent) ** 2
            mean = low + offset
            deviation = extent * math.sqrt(order_free_sum(present[:count]) / count)
        statistics[0, column] = mean
        statistics[1, column] = deviation
        statistics[2, column] = low
        statistics[3, column] = extent
