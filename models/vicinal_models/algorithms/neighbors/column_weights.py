"""Learning how much each column should count in a distance."""

from collections.abc import Callable

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.features.binning import Ties, bin_indices, equal_frequency_cuts

_ROWS_PER_JOINT_BIN = 20
_MIN_BINS = 2
_MAX_BINS = 32

# Coordinate descent drops, halves and doubles each weight in turn.
_DROP = 0.0
_HALVE = 0.5
_DOUBLE = 2.0
_PASSES = 2
_MAX_TRIALS = 400
# A dropped column is tried again at this fraction of the largest weight.
_RESTORED_FRACTION = 0.25


def by_mutual_information(table: Table, target: Target) -> Array:
    """Return weights under which a column's squared differences count by its mutual information with the target."""
    bins = int(np.clip(np.sqrt(len(table) / _ROWS_PER_JOINT_BIN), _MIN_BINS, _MAX_BINS))
    target_codes = target.values if target.task.has_classes else _discretise(target.values, bins)
    information = np.empty(len(table.columns))
    for index, column in enumerate(table.columns):
        # With as many bins as rows, each category gets its own.
        column_bins = len(table) if column.kind == "categorical" else bins
        information[index] = _mutual_information(_discretise(table.values[:, index], column_bins), target_codes)
    if not information.any():
        return np.ones(len(information))
    return np.sqrt(information / information.max())


def _discretise(values: Array, bins: int) -> Array:
    """Return each value's equal-frequency bin. Missing values have one more."""
    return bin_indices(values, equal_frequency_cuts(values, bins, Ties.MIDDLE_RANK))


def _mutual_information(first: Array, second: Array) -> float:
    """Return the mutual information of two arrays of codes, less that of the same codes when paired at random.

    The marginal entropies are the same for both pairings, so only the joint ones are needed.
    """
    first_offsets = first.astype(np.int64) * (second.max() + 1)
    pairs = first_offsets + second
    random_pairs = np.sort(first_offsets) + np.random.default_rng(0).permutation(np.sort(second))
    return max(_entropy(random_pairs) - _entropy(pairs), 0.0)


def _entropy(codes: Array) -> float:
    _, counts = np.unique(codes, return_counts=True)
    probabilities = counts / len(codes)
    return float(-(probabilities * np.log(probabilities)).sum())


def by_coordinate_descent(start: Array, loss: Callable[[Array], float], report: Callable[[float], None]) -> Array:
    """Change one weight at a time, the largest first, and keep each change that lowers the loss."""
    weights = start
    best_loss = loss(start)
    columns = np.argsort(-start, kind="stable").tolist()
    one_pass = [(column, factor) for column in columns for factor in (_DROP, _HALVE, _DOUBLE)]
    trials = (one_pass * _PASSES)[:_MAX_TRIALS]
    for done, (column, factor) in enumerate(trials):
        trial = weights.copy()
        if weights[column] > 0:
            trial[column] *= factor
        elif factor == _DOUBLE:
            trial[column] = weights.max() * _RESTORED_FRACTION
        if trial.any() and trial[column] != weights[column]:
            trial_loss = loss(trial)
            if trial_loss < best_loss:
                weights = trial
                best_loss = trial_loss
        report(done / len(trials))
    return weights / weights.max()
