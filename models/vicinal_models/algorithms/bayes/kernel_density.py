"""The naive Bayes likelihood that assumes no shape: a kernel density estimate for each column and class."""

from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.bayes.column_model import (
    ColumnModel,
    ColumnModelSpec,
    ParametersByColumn,
    parameter_by_column,
    values_by_class,
)
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import require
from vicinal_models.core.state import State, stored_indexes, stored_numbers
from vicinal_models.core.target import Target
from vicinal_models.features.moments import Moments
from vicinal_models.solvers import densities

# With more distinct values than this, those in each small fraction of a bandwidth are merged into one centre.
_MAX_EXACT_CENTRES = 256
_CENTRES_PER_BANDWIDTH = 8
# A Gaussian's interquartile range, in standard deviations.
_GAUSSIAN_IQR = 1.34


class _DensityEstimate(NamedTuple):
    """The estimate for one column and class: a Gaussian at each of the sorted centres, whose masses sum to 1."""

    centres: Array
    masses: Array
    bandwidth: float


# For a column that is constant in training. It adds nothing to any score.
_NO_ESTIMATE = _DensityEstimate(np.empty(0), np.empty(0), 1.0)


class KernelDensityColumns(ColumnModel):
    """Gaussian kernel density estimates, with Silverman's rule of thumb for the bandwidth."""

    state_key = "kernels"

    @classmethod
    def fit(cls, spec: ColumnModelSpec, values: Array, target: Target) -> State:
        moments = Moments.of(np.take(values, spec.indices, axis=1), target)
        deviations = np.sqrt(moments.regularised().variances)
        varies = moments.pooled().varies[0]
        estimates = []
        for position, index in enumerate(spec.indices):
            if varies[position]:
                estimates += _estimate_each_class(values[:, index], target, deviations[:, position])
            else:
                estimates += [_NO_ESTIMATE] * spec.class_count
        return {
            "centres": np.concatenate([estimate.centres for estimate in estimates]),
            "masses": np.concatenate([estimate.masses for estimate in estimates]),
            "starts": np.cumsum([0, *(len(estimate.centres) for estimate in estimates)]).astype(np.int32),
            "widths": np.array([estimate.bandwidth for estimate in estimates]).reshape(-1, spec.class_count),
        }

    def __init__(self, spec: ColumnModelSpec, state: State) -> None:
        self._spec = spec
        centres = stored_numbers(state, "centres", None)
        masses = stored_numbers(state, "masses", len(centres))
        self._bandwidths = stored_numbers(state, "widths", len(spec.indices), spec.class_count)
        starts = stored_indexes(state, "starts", len(centres) + 1, self._bandwidths.size + 1)
        require((np.diff(starts) >= 0).all() and (masses > 0).all() and (self._bandwidths > 0).all(), "kernels")
        self._kernel_arguments = (np.array(spec.indices, np.int32), centres, masses, starts, self._bandwidths)

    def add_log_likelihoods(self, values: Array, logs: Array) -> None:
        densities.add_kernel_densities(values, *self._kernel_arguments, logs)

    def updated_state(self, spec: ColumnModelSpec, values: Array, target: Target, old_class_indices: Array) -> State:
        raise spec.not_updatable(0)

    def parameters(self) -> ParametersByColumn:
        return parameter_by_column("bandwidth", self._spec.indices, self._bandwidths)


def _estimate_each_class(column: Array, target: Target, deviations: Array) -> list[_DensityEstimate]:
    """Estimate one column's density in each class. A class that has no value gets the values of all the classes."""
    samples = values_by_class(column, target)
    estimates = []
    for (values, weights), deviation in zip(samples, deviations, strict=True):
        if not len(values):
            values = np.concatenate([class_values for class_values, _ in samples])
            weights = np.concatenate([class_weights for _, class_weights in samples])
        estimates.append(_estimate(values, weights, deviation))
    return estimates


def _estimate(values: Array, weights: Array, deviation: float) -> _DensityEstimate:
    """Estimate the density of some values, whose standard deviation is given."""
    lower_quartile, upper_quartile = np.quantile(values, [0.25, 0.75], weights=weights, method="inverted_cdf")
    robust_deviation = (upper_quartile - lower_quartile) / _GAUSSIAN_IQR
    scale = min(deviation, robust_deviation) if robust_deviation > 0 else deviation
    scale = max(scale, 1e-9 * deviation)
    bandwidth = 0.9 * scale * max(weights.sum(), 1) ** -0.2

    # Offsets from a quartile keep their precision where the values are far from 0.
    offsets = values - lower_quartile
    distinct, centre_indices = np.unique(values, return_inverse=True)
    if len(distinct) > _MAX_EXACT_CENTRES:
        _, centre_indices = np.unique(np.floor(offsets * _CENTRES_PER_BANDWIDTH / bandwidth), return_inverse=True)
    masses = np.bincount(centre_indices, weights)
    centres = np.bincount(centre_indices, weights * offsets) / masses + lower_quartile
    return _DensityEstimate(centres, masses / masses.sum(), bandwidth)
