"""The log densities of independent columns, which naive Bayes and mixtures add up.

Each `add_` kernel adds to `logs`, of (tiles, classes, 16), where a class may also be a mixture's component. A missing
value adds nothing, which marginalises its column out.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import load_column, store_column
from vicinal_models.features.binning import Bins, count_below

HALF_LOG_2PI = math.log(math.tau) / 2

# Exponents stop here, so that the difference of two is never NaN.
_LARGEST_EXPONENT = 1e290
# A term of a density estimate is dropped once its logarithm is so far below that of the largest.
_NEGLIGIBLE_EXPONENT = 30


class GaussianTerms(NamedTuple):
    """Gaussians, each of whose log densities is -((value - mean) * inverse_width)^2 - log_normaliser."""

    # All are (classes, columns).
    means: Array
    inverse_widths: Array
    log_normalisers: Array

    @classmethod
    def of(cls, means: Array, variances: Array) -> Self:
        inverse_widths = np.sqrt(0.5 / variances, order="C")
        log_normalisers = np.log(variances, order="C") / 2 + HALF_LOG_2PI
        return cls(np.ascontiguousarray(means), inverse_widths, log_normalisers)


@kernel
def add_gaussian(tiles: Array, means: Array, inverse_widths: Array, log_normalisers: Array, logs: Array) -> None:
    """Add Gaussian log densities, from the fields of `GaussianTerms`. `tiles` is (tiles, columns, 16).

    The padding is treated like the rows.
    """
    for tile in range(len(tiles)):
        for label in range(len(means)):
            total = simd.splat(0.0)
            for column in range(tiles.shape[1]):
                values = load_column(tiles, tile, column)
                scaled = simd.multiply(simd.subtract(values, means[label, column]), inverse_widths[label, column])
                term = simd.multiply_add(scaled, scaled, simd.splat(log_normalisers[label, column]))
                is_present = simd.less_equal(values, np.inf)
                total = simd.where(is_present, simd.add(total, term), total)
            store_column(logs, tile, label, simd.subtract(load_column(logs, tile, label), total))


@kernel
def add_bernoulli(tiles: Array, log_off: Array, log_on: Array, logs: Array) -> None:
    """Add `log_on` for a value above 0, and `log_off` for any other. Both are (classes, columns).

    `tiles` is (tiles, columns, 16), and the padding is treated like the rows.
    """
    for tile in range(len(tiles)):
        for label in range(len(log_on)):
            total = load_column(logs, tile, label)
            for column in range(tiles.shape[1]):
                values = load_column(tiles, tile, column)
                # NaN fails both comparisons, and so gets 0.
                unless_on = simd.where(simd.less_equal(values, 0.0), log_off[label, column], 0.0)
                total = simd.add(total, simd.where(simd.less(0.0, values), log_on[label, column], unless_on))
            store_column(logs, tile, label, total)


@kernel
def add_categorical(states: Array, starts: Array, tables: Array, logs: Array) -> None:
    """Add the log probability of each column's state. The padding is left alone.

    `states`, of (columns, rows), and `starts` are from one `Bins`. `tables` is (classes, slots), with 0 in the slots
    for missing values.
    """
    for row in range(states.shape[1]):
        for label in range(len(tables)):
            total = 0.0
            for column in range(len(states)):
                total += tables[label, np.uint64(starts[column] + states[column, row])]
            logs[row // WIDTH, label, row % WIDTH] += total


@kernel
def count_slots(states: Array, starts: Array, labels: Array, weights: Array, classes: int) -> Array:
    """Return the weight of each class's rows in each slot, as (classes, slots).

    `states`, of (columns, rows), and `starts` are from one `Bins`. `labels` and `weights` are (rows,), and every label
    must be below `classes`.
    """
    counts = np.zeros((classes, starts[-1]))
    for row in range(states.shape[1]):
        label = np.uint64(labels[row])
        weight = weights[row]
        for column in range(len(states)):
            counts[label, np.uint64(starts[column] + states[column, row])] += weight
    return counts


def log_probabilities(counts: Array, bins: Bins, smoothing: float) -> Array:
    """Turn counts, whose last axis is slots, into each state's smoothed log probability within its column.

    The slots for missing values get 0.
    """
    missing_slots = bins.starts[1:] - 1
    probabilities = counts + smoothing
    probabilities[..., missing_slots] = 0
    totals = np.add.reduceat(probabilities, bins.starts[:-1], axis=-1)
    probabilities /= np.repeat(totals, bins.sizes + 1, axis=-1)
    probabilities[..., missing_slots] = 1
    return np.log(probabilities, out=probabilities)


@kernel
def add_kernel_densities(
    values: Array, indices: Array, centres: Array, masses: Array, starts: Array, bandwidths: Array, logs: Array
) -> None:
    """Add Gaussian kernel density estimates for the columns of `values` with these `indices`. Padding is left alone.

    `bandwidths` is (those columns, classes). The estimate for column c and class k has sorted `centres`, and positive
    `masses`, from `starts[c * classes + k]` to the next start. An estimate with no centres adds nothing.
    """
    classes = bandwidths.shape[1]
    for row in range(len(values)):
        for column in range(len(indices)):
            value = values[row, indices[column]]
            if np.isnan(value):
                continue
            for label in range(classes):
                first = np.int64(starts[column * classes + label])
                stop = np.int64(starts[column * classes + label + 1])
                if first < stop:
                    log_density = _log_kernel_density(value, centres, masses, first, stop, bandwidths[column, label])
                    logs[row // WIDTH, label, row % WIDTH] += log_density


@inline
def _log_kernel_density(value: float, centres: Array, masses: Array, first: int, stop: int, bandwidth: float) -> float:
    """Return one estimate's log density. Its terms are summed relative to the nearest centre's, so none underflows."""
    inverse_width = 0.5**0.5 / bandwidth
    above = first + count_below(centres, first, stop - first, value)
    distance_below = abs(value - centres[max(above - 1, first)])
    distance_above = abs(centres[min(above, stop - 1)] - value)
    least_exponent = min((min(distance_below, distance_above) * inverse_width) ** 2, _LARGEST_EXPONENT)
    total = 0.0
    downwards = (above - 1, first - 1, -1)
    upwards = (above, stop, 1)
    for start, end, step in (downwards, upwards):
        for index in range(start, end, step):
            excess = min(((value - centres[index]) * inverse_width) ** 2, _LARGEST_EXPONENT) - least_exponent
            if excess > _NEGLIGIBLE_EXPONENT:
                break
            total += masses[index] * math.exp(-excess)
    return math.log(total / bandwidth) - least_exponent - HALF_LOG_2PI
