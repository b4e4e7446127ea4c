"""Learning how much each column should count in a distance."""

from collections.abc import Callable

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.features.binning import Ties, bin_indices, equal_frequency_cuts

_PASSES = 2
_MOST_TRIALS = 400


def by_mutual_information(table: Table, target: Target) -> Array:
    """Squared differences count in proportion to the information that a column has about the target."""
    bins = int(np.clip(np.sqrt(len(target.values) / 20), 2, 32))
    outcomes = target.values if target.class_count else _binned(target.values, bins)
    information = np.array(
        [
            _mutual_information(_binned(values, len(values) if column.kind == "categorical" else bins), outcomes)
            for column, values in zip(table.columns, table.values.T, strict=True)
        ]
    )
    return np.sqrt(information / information.max()) if information.any() else np.ones(len(information))


def _binned(values: Array, bins: int) -> Array:
    """Codes of about equal frequency, with missing values in one more."""
    return bin_indices(values, equal_frequency_cuts(values, bins, Ties.MIDDLE_RANK))


def _mutual_information(first: Array, second: Array) -> float:
    """Less what chance gives: that of the same values when paired at random."""

    def entropy(codes: Array) -> float:
        shares = np.unique(codes, return_counts=True)[1] / len(codes)
        return float(-(shares * np.log(shares)).sum())

    spaced = first.astype(np.int64) * (second.max() + 1)
    at_random = np.sort(spaced) + np.random.default_rng(0).permutation(np.sort(second))
    return max(entropy(at_random) - entropy(spaced + second), 0.0)


def by_cross_validation(start: Array, loss: Callable[[Array], float], report: Callable[[float], None]) -> Array:
    """Drop, halve or double one weight at a time, and keep each change that lowers the held-out loss."""
    weights, least = start, loss(start)
    columns = np.argsort(-start, kind="stable").tolist()
    trials = [(column, factor) for column in columns for factor in (0, 0.5, 2)] * _PASSES
    for done, (column, factor) in enumerate(trials[:_MOST_TRIALS]):
        trial = weights.copy()
        trial[column] = weights[column] * factor if weights[column] else weights.max() / 4 * (factor == 2)
        if trial.any() and trial[column] != weights[column] and (found := loss(trial)) < least:
            weights, least = trial, found
        report(done / min(len(trials), _MOST_TRIALS))
    return weights / weights.max()
