"""Split-conformal prediction intervals, for regressors that have no predictive distribution of their own.

A version stores the sorted absolute residuals of its held-out rows. An interval is the prediction plus or minus one of
their quantiles.
"""

import math

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, require
from vicinal_models.core.state import State, stored_numbers
from vicinal_models.data.sampling import evenly_spaced

_MAX_STORED_RESIDUALS = 5000
# A larger residual, or one that is NaN, is stored as this.
_LARGEST_RESIDUAL = 1e300
# It keeps a rank that is whole but for rounding from being raised to the next.
_RANK_TOLERANCE = 1e-9


def residuals_state(truth: Array, predicted: Array) -> State:
    """Return the state to store for some held-out predictions."""
    residuals = np.fmin(np.abs(truth - predicted), _LARGEST_RESIDUAL)
    return {"sizes": evenly_spaced(np.sort(residuals), _MAX_STORED_RESIDUALS)}


def stored_residuals(state: State) -> Array:
    """Validate what `residuals_state` returned, and return its sorted absolute residuals."""
    residuals = stored_numbers(state, "sizes", None)
    is_sorted = (np.diff(residuals) >= 0).all()
    require(len(residuals) and residuals[0] >= 0 and is_sorted, "residuals")
    return residuals


def half_width(residuals: Array | None, level: float) -> float:
    """Return the distance from a prediction to each end of an interval that holds the truth with probability `level`.

    A new residual is equally likely to take any of the n + 1 ranks among n held-out ones. So it is at most the r-th
    smallest of them with probability r / (n + 1).
    """
    if residuals is None:
        raise InputError(
            "An interval needs held-out errors, and this model has none. "
            "Train it with `validation`, or with `calibrate`."
        )
    count = len(residuals)
    rank = max(math.ceil((count + 1) * level - _RANK_TOLERANCE), 1)
    if rank > count:
        highest_level = math.floor(1e4 * count / (count + 1)) / 1e4
        raise InputError(
            f"`interval` is {level}, but this model's {count:,} held-out rows support at most {highest_level}. "
            "Ask for less, or train on more rows."
        )
    return float(residuals[rank - 1])
