"""Split-conformal intervals, for regressors that have no predictive distribution of their own."""

import math

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, require
from vicinal_models.core.state import State, stored_numbers
from vicinal_models.data.sampling import evenly_spaced

_MOST_RESIDUALS = 5000


def residuals_state(truth: Array, predicted: Array) -> State:
    return {"sizes": evenly_spaced(np.sort(np.fmin(np.abs(truth - predicted), 1e300)), _MOST_RESIDUALS)}


def stored_residuals(state: State) -> Array:
    sizes = stored_numbers(state, "sizes", None)
    require(len(sizes) and sizes[0] >= 0 and (np.diff(sizes) >= 0).all(), "residuals")
    return sizes


def half_width(residuals: Array | None, level: float) -> float:
    """A new residual is as likely to fall in any of the gaps between the n held-out ones, or beyond them."""
    if residuals is None:
        raise InputError(
            "An interval needs held-out errors, and this model has none. "
            "Train it with `validation`, or with `calibrate`."
        )
    count = len(residuals)
    rank = math.ceil((count + 1) * level - 1e-9)
    if rank > count:
        raise InputError(
            f"`interval` is {level}, but this model's {count:,} held-out rows support at most "
            f"{math.floor(1e4 * count / (count + 1)) / 1e4}. Ask for less, or train on more rows."
        )
    return float(residuals[max(rank, 1) - 1])
