"""The scaler in the form that distances use: rows keep their own units, and their differences are weighted."""

from typing import NamedTuple, Self

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.core.errors import require
from vicinal_models.core.schema import LARGEST
from vicinal_models.core.state import State, stored_array
from vicinal_models.core.table import Table
from vicinal_models.features.scaling import ColumnStatistics, Scale, Scaler, categorical_mask

# The code that makes a missing category a category of its own.
_MISSING_CATEGORY = -2.0


class DistanceScaling(NamedTuple):
    """Each column's imputed value and weight. The fields' names are the keys of its stored state."""

    # What replaces a missing value: a number's mean, or a category of its own.
    fills: Array
    # A difference of raw values, times its weight, is in scaled units. A constant column has no unit, and weighs 0.
    weights: Array

    @classmethod
    def fit(cls, table: Table, scale: Scale) -> Self:
        statistics = ColumnStatistics.order_free(table.values)
        is_category = categorical_mask(table.columns)
        scaler = Scaler.fit(statistics, is_category, scale)
        fills = np.where(is_category, _MISSING_CATEGORY, statistics.means)
        return cls(fills, np.where(is_category, 1.0, scaler.factors))

    @classmethod
    def load(cls, state: State, width: int) -> Self:
        fills = stored_array(state, "fills", np.float64, width)
        weights = stored_array(state, "weights", np.float64, width)
        require((np.abs(fills) <= LARGEST).all(), "scales")
        require((np.isfinite(weights) & (weights >= 0)).all(), "scales")
        return cls(fills, weights)

    def impute(self, values: Array) -> Array:
        """Return the rows with their missing values filled in. If none is missing, the result is not a copy."""
        return _impute(values, self.fills)


@kernel
def _impute(values: Array, fills: Array) -> Array:
    """Replace NaN in `values`, of (rows, columns), from `fills`, of (columns,). `values` itself is never changed."""
    has_missing = False
    for value in values.reshape(-1):
        has_missing |= np.isnan(value)
    if not has_missing:
        return values
    imputed = np.empty_like(values)
    for row in range(len(values)):
        for column in range(len(fills)):
            value = values[row, column]
            imputed[row, column] = fills[column] if np.isnan(value) else value
    return imputed
