"""Kernels that add columns' log likelihoods, for each class or component, to tiles. A missing value adds nothing."""

import math

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import load_column, store_column
from vicinal_models.features.binning import Bins, count_below

HALF_LOG_TAU = math.log(math.tau) / 2


def gaussian_terms(means: Array, variances: Array) -> tuple[Array, Array, Array]:
    """What `add_gaussians` takes, from arrays of (classes, columns)."""
    return (
        np.ascontiguousarray(means),
        np.sqrt(0.5 / variances, order="C"),
        np.log(variances, order="C") / 2 + HALF_LOG_TAU,
    )


@kernel
def add_gaussians(tiles: Array, means: Array, sharpness: Array, log_norms: Array, logs: Array) -> None:
    for block in range(len(tiles)):
        for label in range(len(means)):
            total = simd.splat(0.0)
            for column in range(tiles.shape[1]):
                values = load_column(tiles, block, column)
                z = simd.multiply(simd.subtract(values, means[label, column]), sharpness[label, column])
                term = simd.multiply_add(z, z, simd.splat(log_norms[label, column]))
                total = simd.where(simd.at_most(values, np.inf), simd.add(total, term), total)
            store_column(logs, block, label, simd.subtract(load_column(logs, block, label), total))


@kernel
def add_switches(tiles: Array, off: Array, on: Array, logs: Array) -> None:
    """`on[class, column]` where a value is above 0, and `off` where it is not."""
    for block in range(len(tiles)):
        for label in range(len(on)):
            total = load_column(logs, block, label)
            for column in range(tiles.shape[1]):
                values = load_column(tiles, block, column)
                otherwise = simd.where(simd.at_most(values, 0.0), off[label, column], 0.0)
                total = simd.add(total, simd.where(simd.below(0.0, values), on[label, column], otherwise))
            store_column(logs, block, label, total)


@kernel
def add_lookups(states: Array, starts: Array, tables: Array, logs: Array) -> None:
    """`tables` is (classes, slots)."""
    for row in range(states.shape[1]):
        for label in range(len(tables)):
            total = 0.0
            for column in range(len(states)):
                total += tables[label, np.uint64(starts[column] + states[column, row])]
            logs[row // WIDTH, label, row % WIDTH] += total


@kernel
def count_slots(states: Array, starts: Array, labels: Array, weights: Array, classes: int) -> Array:
    """(classes, slots): the weight of the rows in each."""
    counts = np.zeros((classes, starts[-1]))
    for row in range(states.shape[1]):
        label, weight = np.uint64(labels[row]), weights[row]
        for column in range(len(states)):
            counts[label, np.uint64(starts[column] + states[column, row])] += weight
    return counts


def log_shares(counts: Array, bins: Bins, smoothing: float) -> Array:
    """Along the last axis, of slots: each state's smoothed share of its column. The slot for missing gets 0."""
    counts, missing = counts + smoothing, bins.starts[1:] - 1
    counts[..., missing] = 0
    totals = np.add.reduceat(counts, bins.starts[:-1], axis=-1)
    counts /= np.repeat(totals, bins.sizes + 1, axis=-1)
    counts[..., missing] = 1
    return np.log(counts, out=counts)


@kernel
def add_kernel_densities(
    values: Array, places: Array, centres: Array, masses: Array, starts: Array, widths: Array, logs: Array
) -> None:
    """Column c and class k have the sorted centres from `starts[c * classes + k]`, and bandwidth `widths[c, k]`.

    The sum is taken relative to the nearest centre's term, so that it cannot vanish.
    """
    classes = widths.shape[1]
    for row in range(len(values)):
        for column in range(len(places)):
            value = values[row, places[column]]
            for label in range(classes if value == value else 0):
                first, stop = starts[column * classes + label], starts[column * classes + label + 1]
                if first == stop:
                    continue
                above, sharpness = (
                    first + count_below(centres, first, stop - first, value),
                    0.5**0.5 / widths[column, label],
                )
                gap = min(abs(value - centres[max(above - 1, first)]), abs(centres[min(above, stop - 1)] - value))
                least, total = min((gap * sharpness) ** 2, 1e290), 0.0
                for start, end, direction in ((above - 1, first - 1, -1), (above, np.int64(stop), 1)):
                    for at in range(start, end, direction):
                        excess = min(((value - centres[at]) * sharpness) ** 2, 1e290) - least
                        if excess > 30:
                            break
                        total += masses[at] * math.exp(-excess)
                logs[row // WIDTH, label, row % WIDTH] += math.log(total / widths[column, label]) - least - HALF_LOG_TAU
