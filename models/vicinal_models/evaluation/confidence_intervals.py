"""95% confidence intervals for metrics of weighted rows."""

import math
from typing import NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array

# The 97.5th percentile of the standard normal distribution.
_Z = 1.959963984540054


class ConfidenceInterval(NamedTuple):
    """The two ends of a 95% confidence interval."""

    low: float
    high: float


def proportion_within(low: float, high: float) -> ConfidenceInterval:
    """Return an interval for a metric that lies between 0 and 1, cut to that range."""
    return ConfidenceInterval(max(low, 0), min(high, 1))


def mean_interval(values: Array, weights: Array, lowest: float = -math.inf) -> ConfidenceInterval:
    """Return the normal interval for a weighted mean that cannot be below `lowest`. One row gives no bounds."""
    sample_size = _effective_sample_size(weights)
    if sample_size < 2:
        return ConfidenceInterval(lowest, math.inf)
    mean = np.average(values, weights=weights)
    variance = np.average((values - mean) ** 2, weights=weights)
    margin = _Z * math.sqrt(variance / (sample_size - 1))
    return ConfidenceInterval(max(float(mean - margin), lowest), float(mean + margin))


def wilson_interval(proportion: float, weights: Array) -> ConfidenceInterval:
    """Return Wilson's score interval for a proportion of rows with these weights."""
    sample_size = _effective_sample_size(weights)
    centre = proportion * sample_size + _Z**2 / 2
    margin = _Z * math.sqrt(sample_size * proportion * (1 - proportion) + _Z**2 / 4)
    denominator = sample_size + _Z**2
    return proportion_within((centre - margin) / denominator, (centre + margin) / denominator)


def mean_of_proportions_interval(proportions: Array, sample_sizes: Array) -> ConfidenceInterval:
    """Return an interval for the plain mean of independent proportions, as balanced accuracy is of the recalls.

    As Agresti and Coull (1998) do, it adds two successes and two failures to each sample, so that a proportion of 0 or
    1 still has some variance.
    """
    adjusted_sizes = sample_sizes + 4
    adjusted = (proportions * sample_sizes + 2) / adjusted_sizes
    variances = adjusted * (1 - adjusted) / adjusted_sizes
    margin = _Z * math.sqrt(variances.sum()) / len(proportions)
    mean = float(proportions.mean())
    return proportion_within(mean - margin, mean + margin)


def _effective_sample_size(weights: Array) -> float:
    """Return Kish's effective sample size: the number of equally weighted rows that would be as precise as these."""
    if not weights.any():
        return 0.0
    return float(weights.sum() ** 2 / (weights @ weights))
