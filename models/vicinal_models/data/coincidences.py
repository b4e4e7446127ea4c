"""Estimating how likely a row is to equal another by chance.

A row's probability is a product over its columns. Each column is conditioned on its *parent*, the earlier column that
predicts it best, so that a column which restates another does not make the row look rarer. The frequencies are those
of the distinct rows, so that copies do not make themselves look likely.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vicinal_models.compute.arrays import Array
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target

# A column with more distinct values than this is treated as continuous.
MAX_COARSE_LEVELS = 30

# Once every recurring row expects fewer matches than this, further columns cannot change the outcome.
_NEGLIGIBLE_MATCHES = 1e-7
_ROWS_TO_CHOOSE_PARENT = 10_000
_MAX_PARENT_CANDIDATES = 24
_MAX_CONTINGENCY_CELLS = 2**20


class DistinctRows(NamedTuple):
    """A table's distinct rows, numbered in the order of their hashes, so that any run of them is a random sample."""

    # For each row of the table, the number of the distinct row that it equals.
    codes: Array
    # For each distinct row: how often it occurs, the index of one occurrence, and the hash of its features alone.
    counts: Array
    examples: Array
    feature_hashes: Array


class FactorizedColumn:
    """A column as its distinct values, called levels, with each row's code among them and each level's count."""

    def __init__(self, column: Array) -> None:
        # Values are compared by their bits, as they are in the rows' hashes.
        encoded = pa.array(column.view(f"u{column.itemsize}")).dictionary_encode()
        self.codes = encoded.indices.to_numpy()
        self.levels = encoded.dictionary.to_numpy().view(column.dtype)
        self.counts = np.bincount(self.codes)
        self.level_count = len(self.counts)

    def marginal_probabilities(self) -> Array:
        """Return, for each row, the probability that another row has its value.

        In a continuous column, a value that occurs once splits its frequency with the unused values around it, at the
        column's resolution.
        """
        probabilities = self.counts / len(self.codes)
        finite = np.flatnonzero(np.isfinite(self.levels))
        if len(finite) > MAX_COARSE_LEVELS:
            order = finite[np.argsort(self.levels[finite])]
            sorted_levels = self.levels[order]
            spacings = np.gradient(sorted_levels.astype(np.float64))
            differences = np.diff(sorted_levels)
            # The floor keeps the next quotient from overflowing.
            resolution = max(differences[differences > 0].min(), 1e-30 * spacings.max())
            possible_values = np.maximum(spacings / resolution, 1)
            probabilities[order] /= np.where(self.counts[order] == 1, possible_values, 1)
        return probabilities[self.codes]


def expected_matches(table: Table, target: Target, distinct: DistinctRows, recurring: Array, row_count: int) -> Array:
    """Return, for each of the `recurring` distinct rows, how many of `row_count` rows would equal it by chance."""
    expected = np.full(len(recurring), float(row_count))
    # Where the features determine the target, an equal target is no further coincidence.
    features = FactorizedColumn(distinct.feature_hashes)
    has_several_targets = features.counts[features.codes[recurring]] > 1
    target_probabilities = FactorizedColumn(target.values[distinct.examples]).marginal_probabilities()
    expected[has_several_targets] *= target_probabilities[recurring[has_several_targets]]

    earlier_columns: list[FactorizedColumn] = []
    for values in table.to_matrix().T:
        column = FactorizedColumn(values[distinct.examples])
        if column.level_count == 1:
            continue
        expected *= _probabilities_given_best_parent(column, earlier_columns)[recurring]
        if expected.max() < _NEGLIGIBLE_MATCHES:
            break
        earlier_columns = [*earlier_columns, column][-_MAX_PARENT_CANDIDATES:]
    return expected


def _probabilities_given_best_parent(column: FactorizedColumn, candidates: list[FactorizedColumn]) -> Array:
    """Return the probability of each row's value given the candidate that fits a sample best, if any helps."""
    marginal = column.marginal_probabilities()
    sample = slice(_ROWS_TO_CHOOSE_PARENT)
    best_parent = None
    best_log_likelihood = float(np.log(marginal[sample]).sum())
    for parent in candidates:
        if parent.level_count * column.level_count > _MAX_CONTINGENCY_CELLS:
            continue
        log_likelihood = float(np.log(_conditional_probabilities(column, parent, marginal, sample)).sum())
        if log_likelihood > best_log_likelihood:
            best_parent = parent
            best_log_likelihood = log_likelihood
    if best_parent is None:
        return marginal
    return _conditional_probabilities(column, best_parent, marginal, slice(None))


def _conditional_probabilities(
    column: FactorizedColumn, parent: FactorizedColumn, marginal: Array, rows: slice
) -> Array:
    """Return each row's leave-one-out probability given its parent's value, smoothed by one row of the `marginal`."""
    parent_codes = parent.codes[rows]
    pair_codes = parent_codes * column.level_count + column.codes[rows]
    other_rows_with_pair = np.bincount(pair_codes)[pair_codes] - 1
    return (other_rows_with_pair + marginal[rows]) / np.bincount(parent_codes)[parent_codes]
