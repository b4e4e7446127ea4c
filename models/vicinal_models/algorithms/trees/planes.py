"""The split after which a plane on each side fits best. Splitting by the targets' variance would miss a bend."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.form import ANY_NUMBER, LEFT, NO_RULE, RIGHT, Writer
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.core.schema import Column
from vicinal_models.core.table import Table
from vicinal_models.features.binning import midpoints
from vicinal_models.features.design_matrix import DesignMatrix

# The trial planes are over the split's own column, and this many of those that matter most.
_MOST_SLOPES = 8
_CUTS_AT_ONCE = 16


class Split(NamedTuple):
    column: int
    threshold: float
    missing: int
    left_codes: Array | None = None

    def write(self, writer: Writer, columns: Sequence[Column], values: Array) -> Array:
        """Given all the node's values; returns which go left."""
        is_missing = np.isnan(values)
        missing = self.missing if is_missing.any() else NO_RULE
        if self.left_codes is None:
            writer.threshold(self.column, self.threshold, missing)
            return np.where(is_missing, missing == LEFT, values <= self.threshold)
        right = np.setdiff1d(values[~is_missing], self.left_codes)
        writer.subsets(self.column, map(int, self.left_codes), map(int, right), missing)
        return np.where(is_missing, missing == LEFT, np.isin(values, self.left_codes))


def best_split(
    table: Table, design: DesignMatrix, matrix: Array, slopes: Array, residuals: Array, weights: Array, min_rows: int
) -> Split | None:
    centred = matrix - matrix.mean(axis=0)
    spreads = centred.std(axis=0)
    standard = centred / np.where(spreads > 1e-9, spreads, np.inf)
    leading = np.argsort(-np.round(np.abs(slopes) * spreads, 9), kind="stable")[:_MOST_SLOPES].tolist()
    best = np.inf
    winner: Any = None
    for place, column in enumerate(table.columns):
        own = sorted({*leading, *([] if column.kind == "categorical" else [design.starts[place]])})
        terms = np.column_stack([np.ones(len(matrix)), standard[:, own], residuals]) * np.sqrt(weights)[:, None]
        values = table.values[:, place]
        for keys in _orders(column, values, residuals, standard[:, leading[0]]):
            order = np.argsort(keys, kind="stable")
            error, count = _best_cut(keys[order], terms[order], min_rows)
            if error < best * (1 - 1e-9):
                best, winner = error, (place, values, keys, *keys[order[count - 1 : count + 1]])
    if winner is None:
        return None
    place, values, keys, under, over = winner
    is_missing = np.isnan(values)
    missing = LEFT if (keys[is_missing] <= under).any() else RIGHT
    if table.columns[place].kind == "categorical":
        return Split(place, 0, missing, np.unique(values[(keys <= under) & ~is_missing]))
    threshold = -ANY_NUMBER if under == -np.inf else ANY_NUMBER if over == np.inf else float(midpoints(under, over))
    return Split(place, threshold, missing)


def _orders(column: Column, values: Array, residuals: Array, leading: Array) -> Iterator[Array]:
    """Keys to cut by. Categories are ordered by how they shift the plane, and by how they tilt it."""
    is_missing = np.isnan(values)
    if column.kind == "categorical":
        codes = np.unique(values, return_inverse=True)[1]
        for effect in (residuals, residuals * leading):
            means = np.round(np.bincount(codes, effect) / np.bincount(codes), 9)
            yield np.argsort(np.argsort(means, kind="stable"))[codes].astype(np.float64)
    else:
        for end in (np.inf, -np.inf)[: 1 + int(is_missing.any())]:
            yield np.where(is_missing, end, values)


@kernel
def _best_cut(keys: Array, terms: Array, min_rows: int) -> tuple[float, int]:
    """The least squared error, and how many of the sorted rows go left. It closes in from evenly spaced cuts."""
    counts = np.array([count for count in range(min_rows, len(keys) - min_rows + 1) if keys[count - 1] < keys[count]])
    width = terms.shape[1]
    whole, before, best, winner = np.zeros((width, width)), np.zeros((width, width)), np.inf, 0
    _add_products(terms, 0, len(terms) if len(counts) else 0, whole)
    low, high, done = 0, len(counts), 0
    while low < high:
        stride = -(-(high - low) // _CUTS_AT_ONCE)
        _add_products(terms, done, counts[low], before)
        left, done = before.copy(), counts[low]
        for at in range(low, high, stride):
            _add_products(terms, counts[max(at - stride, low)], counts[at], left)
            error = _unexplained(left.copy()) + _unexplained(whole - left)
            if error < best * (1 - 1e-9):
                best, winner = error, at
        low, high = max(winner - stride + 1, low), min(winner + stride, high) if stride > 1 else 0
    return best, counts[winner] if len(counts) else 0


@kernel
def _add_products(terms: Array, start: int, stop: int, sums: Array) -> None:
    for row in range(start, stop):
        for i in range(len(sums)):
            for j in range(len(sums)):
                sums[i, j] += terms[np.uint64(row), i] * terms[np.uint64(row), j]


@kernel
def _unexplained(sums: Array) -> float:
    """The last column's sum of squares, once the others are eliminated. A slight ridge lets any be flat."""
    ridge = 1e-9 * sums[0, 0]
    for pivot in range(len(sums) - 1):
        for i in range(pivot + 1, len(sums)):
            factor = sums[pivot, i] / (sums[pivot, pivot] + ridge)
            for j in range(i, len(sums)):
                sums[i, j] -= factor * sums[pivot, j]
    return max(sums[-1, -1], 0)
