"""A model tree's search for the split after which a linear fit on each side is best.

Splitting by the variance of the targets, as a regression tree does, would miss a change of slope.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.form.stored import LEFT, MAX_THRESHOLD, NO_RULE, RIGHT
from vicinal_models.algorithms.trees.form.writer import TreeWriter
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.core.schema import Column
from vicinal_models.core.table import Table
from vicinal_models.features.binning import midpoints
from vicinal_models.features.design_matrix import DesignMatrix

# The trial fits use the split's own column, and this many of the terms that matter most.
_MAX_LEADING_TERMS = 8
_CUTS_PER_ROUND = 16
# A split must beat an earlier one by more than a rounding error.
_MIN_IMPROVEMENT = 1 - 1e-9


class NodeSample(NamedTuple):
    """Some rows of a node."""

    table: Table
    # Their design matrix, of (rows, terms).
    matrix: Array
    # What the node's own equation leaves unexplained.
    residuals: Array
    weights: Array


class ModelTreeSplit(NamedTuple):
    """A split by a threshold or, if it has `left_codes`, by a subset of categories."""

    column: int
    missing_side: int
    threshold: float = 0.0
    left_codes: Array | None = None

    def goes_left(self, values: Array) -> Array:
        is_left = values <= self.threshold if self.left_codes is None else np.isin(values, self.left_codes)
        return np.where(np.isnan(values), self.missing_side == LEFT, is_left)

    def write(self, writer: TreeWriter, values: Array) -> None:
        """Add the split to a tree. Only what is among `values`, which are all the node's, gets a rule."""
        is_missing = np.isnan(values)
        missing_side = self.missing_side if is_missing.any() else NO_RULE
        if self.left_codes is None:
            writer.add_numeric_split(self.column, self.threshold, missing_side)
        else:
            right_codes = np.setdiff1d(values[~is_missing], self.left_codes)
            writer.add_categorical_split(self.column, map(int, self.left_codes), map(int, right_codes), missing_side)


class _KeyCut(NamedTuple):
    """A cut of the rows in the order of some keys, which were made from one column."""

    column: int
    keys: Array
    highest_left_key: Array
    lowest_right_key: Array


def find_split(sample: NodeSample, design: DesignMatrix, coefficients: Array, min_rows: int) -> ModelTreeSplit | None:
    """Return the split with the least squared error, or None if no split leaves `min_rows` on each side."""
    centred = sample.matrix - sample.matrix.mean(axis=0)
    deviations = centred.std(axis=0)
    # Dividing by infinity turns a constant term into 0.
    standardised = centred / np.where(deviations > 1e-9, deviations, np.inf)
    # Rounding keeps the order the same on every processor.
    importances = np.round(np.abs(coefficients) * deviations, 9)
    leading_terms = np.argsort(-importances, kind="stable")[:_MAX_LEADING_TERMS].tolist()
    ones = np.ones(len(sample.table))
    root_weights = np.sqrt(sample.weights)[:, None]

    best_error = np.inf
    best_cut = None
    for index, column in enumerate(sample.table.columns):
        terms = set(leading_terms)
        if column.kind != "categorical":
            terms.add(design.starts[index])
        system = np.column_stack([ones, standardised[:, sorted(terms)], sample.residuals]) * root_weights
        values = sample.table.values[:, index]
        for keys in _orderings(column, values, sample.residuals, standardised[:, leading_terms[0]]):
            order = np.argsort(keys, kind="stable")
            error, left_count = _best_cut(keys[order], system[order], min_rows)
            if error < best_error * _MIN_IMPROVEMENT:
                best_error = error
                best_cut = _KeyCut(index, keys, keys[order[left_count - 1]], keys[order[left_count]])
    return None if best_cut is None else _to_split(best_cut, sample.table)


def _orderings(column: Column, values: Array, residuals: Array, leading_term: Array) -> Iterator[Array]:
    """Yield each set of keys by which to sort the rows and cut them."""
    if column.kind == "categorical":
        codes = np.unique(values, return_inverse=True)[1]
        # Categories are ordered by how they shift the intercept, and then by how they change the leading slope.
        for effects in (residuals, residuals * leading_term):
            means = np.round(np.bincount(codes, effects) / np.bincount(codes), 9)
            positions = np.argsort(np.argsort(means, kind="stable"))
            yield positions[codes].astype(np.float64)
        return
    is_missing = np.isnan(values)
    yield np.where(is_missing, np.inf, values)
    if is_missing.any():
        yield np.where(is_missing, -np.inf, values)


def _to_split(cut: _KeyCut, table: Table) -> ModelTreeSplit:
    values = table.values[:, cut.column]
    is_missing = np.isnan(values)
    is_left = cut.keys <= cut.highest_left_key
    missing_side = LEFT if is_left[is_missing].any() else RIGHT
    if table.columns[cut.column].kind == "categorical":
        return ModelTreeSplit(cut.column, missing_side, left_codes=np.unique(values[is_left & ~is_missing]))
    if cut.highest_left_key == -np.inf:
        threshold = -MAX_THRESHOLD
    elif cut.lowest_right_key == np.inf:
        threshold = MAX_THRESHOLD
    else:
        threshold = float(midpoints(cut.highest_left_key, cut.lowest_right_key))
    return ModelTreeSplit(cut.column, missing_side, threshold)


@kernel
def _best_cut(keys: Array, system: Array, min_rows: int) -> tuple[float, int]:
    """Return the least squared error and how many rows then go left, or infinity and 0 if no cut is allowed.

    `keys` is sorted, of (rows,). `system` is (rows, terms + 1) in the same order, with the residuals last. Each round
    tries evenly spaced cuts from `low` to `high`, and then narrows that range to the best one's neighbours.
    """
    rows, width = system.shape
    left_counts = np.array([count for count in range(min_rows, rows - min_rows + 1) if keys[count - 1] < keys[count]])
    if len(left_counts) == 0:
        return np.inf, 0
    total_gram = np.zeros((width, width))
    _add_to_gram(system, 0, rows, total_gram)
    # The Gram matrix of the first `prefix_rows`, which are left of every cut still in the range.
    prefix_gram = np.zeros((width, width))
    prefix_rows = 0
    best_error = np.inf
    best = 0
    low = 0
    high = len(left_counts)
    while low < high:
        stride = -(-(high - low) // _CUTS_PER_ROUND)
        _add_to_gram(system, prefix_rows, left_counts[low], prefix_gram)
        prefix_rows = left_counts[low]
        left_gram = prefix_gram.copy()
        for cut in range(low, high, stride):
            previous_cut = max(cut - stride, low)
            _add_to_gram(system, left_counts[previous_cut], left_counts[cut], left_gram)
            error = _residual_sum_of_squares(left_gram.copy()) + _residual_sum_of_squares(total_gram - left_gram)
            if error < best_error * _MIN_IMPROVEMENT:
                best_error = error
                best = cut
        if stride == 1:
            break
        low = max(best - stride + 1, low)
        high = min(best + stride, high)
    return best_error, left_counts[best]


@kernel
def _add_to_gram(system: Array, start: int, stop: int, gram: Array) -> None:
    """Add the outer products of the rows from `start` to `stop` to `gram`, of (width, width)."""
    for row in range(start, stop):
        for i in range(len(gram)):
            for j in range(len(gram)):
                gram[i, j] += system[np.uint64(row), i] * system[np.uint64(row), j]


@kernel
def _residual_sum_of_squares(gram: Array) -> float:
    """Return the error of regressing the last column on the others, by Gaussian elimination, which overwrites `gram`.

    A slight ridge allows for a term that is constant on one side.
    """
    ridge = 1e-9 * gram[0, 0]
    for pivot in range(len(gram) - 1):
        for i in range(pivot + 1, len(gram)):
            factor = gram[pivot, i] / (gram[pivot, pivot] + ridge)
            for j in range(i, len(gram)):
                gram[i, j] -= factor * gram[pivot, j]
    return max(gram[-1, -1], 0)
