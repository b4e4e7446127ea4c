"""Cross-fitted target encoding: a few numbers for each category, in place of an indicator for each.

The numbers are the category's random effects in an additive model of the target, so what the other columns explain
is not mistaken for the category's doing. They are shrunk towards 0 by empirical Bayes.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import TooFewRows
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import evenly_spaced, shuffled_order
from vicinal_models.evaluation.validation import held_out_folds, training_rows

# A column's table of effects starts with a row for an unseen category and a row for a missing value.
RESERVED_ROWS = 2

_FOLDS, _BACKFITTING_ROUNDS = 5, 4
_MOST_OUTPUTS, _MOST_SLOPES = 16, 4
# Of the other columns, this many take part in the additive model, and this many are tried for slopes.
_MOST_COVARIATES, _MOST_TRIED = 48, 24
_ROWS_FOR_CHOOSING = 2000
# A slope is kept if categories differ in it by this many standard errors more than chance would have it.
_SIGNIFICANT = 5.0
# A column that sets the target should outweigh a few standardised columns that do not.
_GAIN = 2.0

# From rows of the table to the design matrix of its other columns.
Design = Callable[[Array], Array]
# An output, and a covariate on which its slope differs among the categories.
Slope = tuple[int, int]


class Encoding(NamedTuple):
    """`effects` has a table for each encoded column, as (1 + folds, table rows, effects).

    The first is from all the rows. Each other one is from the rows outside a fold, and `folds` says which is each
    training row's. An algorithm that trained on effects which contain a row's own target would trust them too much.
    """

    effects: list[Array]
    folds: Array


def table_rows(codes: Array, size: int) -> Array:
    """Where a column's values are in a table of effects with `size` rows."""
    is_known = (codes >= 0) & (codes < size - RESERVED_ROWS)
    return np.where(is_known, codes + RESERVED_ROWS, np.isnan(codes)).astype(np.intp)


def fit_encoding(table: Table, target: Target, places: Sequence[int], design: Design) -> Encoding:
    """For the columns at `places`."""
    sizes = [len(table.columns[place].categories) + RESERVED_ROWS for place in places]
    if np.ptp(target.stored_values()) == 0:
        effects = [_random_codes(size, place) for size, place in zip(sizes, places, strict=True)]
        return Encoding(effects, np.zeros(len(table.values), np.intp))
    codes = [table_rows(table.values[:, place], size) for place, size in zip(places, sizes, strict=True)]
    weights = target.row_weights() / target.row_weights().mean()
    model = _AdditiveModel(_outputs(target, weights), _covariates(table, target, design), codes, sizes)
    whole, slopes = model.fit(weights, None)
    if target.groups is not None and any(_is_nested(own, target.groups) for own in codes):
        # Folds of whole groups would leave no row a known category, and so nothing to learn from.
        target = target._replace(groups=None)
    parts, folds = _parts(table, target), np.full(len(weights), 1, np.intp)
    # Rows in no part, which are the earliest of a time series, get the effects of no rows at all.
    fits = [whole, [np.zeros_like(effects) for effects in whole]]
    for part in parts:
        rest, rest_weights = training_rows(target, part), np.zeros(len(weights))
        rest_weights[rest], folds[part] = weights[rest], len(fits)
        fits.append(model.fit(rest_weights, slopes)[0])
    return Encoding([_GAIN * np.stack(each) for each in zip(*fits, strict=True)], folds)


def _random_codes(size: int, seed: int) -> Array:
    """With no target: random unit vectors, which are about as far from each other as indicators are."""
    codes = np.random.default_rng(seed).normal(size=(1, size, _MOST_OUTPUTS))
    codes /= np.linalg.norm(codes, axis=2, keepdims=True)
    codes[:, 0] = 0
    return codes


def _is_nested(codes: Array, groups: Array) -> bool:
    """Whether most rows have a category that occurs in only one group."""
    lows, highs = np.full(codes.max() + 1, np.inf), np.full(codes.max() + 1, -np.inf)
    np.minimum.at(lows, codes, groups)
    np.maximum.at(highs, codes, groups)
    return bool(np.mean((lows == highs)[codes]) > 0.5)


def _parts(table: Table, target: Target) -> list[Array]:
    for count in range(_FOLDS, 1, -1):
        try:
            return held_out_folds(table, target, count, 0)[0]
        except TooFewRows:
            continue
    return []


def _outputs(target: Target, weights: Array) -> Array:
    """The standardised target: its numbers, each class's indicator, or a random projection of many such."""
    if not target.class_count:
        outputs = target.values[:, None]
    elif target.class_count <= _MOST_OUTPUTS:
        outputs = np.eye(target.class_count)[target.values, 1 if target.class_count == 2 else 0 :]
    else:
        outputs = np.random.default_rng(0).normal(size=(target.class_count, _MOST_OUTPUTS))[target.values]
    return _standardised(outputs, weights)


def _standardised(matrix: Array, weights: Array) -> Array:
    centred = matrix - np.average(matrix, 0, weights)
    deviations = np.sqrt(np.average(np.square(centred), 0, weights))
    return np.divide(centred, deviations, out=np.zeros(centred.shape), where=deviations > 0)


def _covariates(table: Table, target: Target, design: Design) -> Array:
    """The design columns that are most correlated with the target, standardised, the strongest first."""
    some = evenly_spaced(shuffled_order(table.to_matrix(), target.stored_values()), _ROWS_FOR_CHOOSING)
    weights = target.row_weights()[some]
    sample = _standardised(design(table.values[some]), weights)
    correlations = (sample.T * weights) @ _outputs(target.take(some), weights) / weights.sum()
    chosen = np.argsort(-np.square(correlations).sum(axis=1).round(12), kind="stable")[:_MOST_COVARIATES]
    starts = range(0, len(table.values), _ROWS_FOR_CHOOSING)
    matrix = np.vstack([design(table.values[start : start + _ROWS_FOR_CHOOSING])[:, chosen] for start in starts])
    return np.clip(_standardised(matrix, target.row_weights()), -5, 5)


class _AdditiveModel:
    """outputs = a quadratic in each covariate + an effect of each category, by backfitting."""

    def __init__(self, outputs: Array, covariates: Array, codes: list[Array], sizes: list[int]) -> None:
        self._outputs, self._codes, self._sizes = outputs, codes, sizes
        self._covariates = covariates[:, :_MOST_TRIED]
        self._terms = np.column_stack([np.ones(len(outputs)), covariates, np.square(self._covariates)])

    def fit(self, weights: Array, slopes: list[list[Slope]] | None) -> tuple[list[Array], list[list[Slope]]]:
        """Each column's effects; and which slopes follow its intercepts among them, unless `slopes` says."""
        terms, effects = self._terms, [np.zeros((size, self._outputs.shape[1])) for size in self._sizes]
        inverse = np.linalg.inv((terms.T * weights) @ terms + np.eye(terms.shape[1]))
        residuals = self._outputs.copy()
        for _ in range(_BACKFITTING_ROUNDS):
            residuals -= terms @ (inverse @ (terms.T @ (residuals * weights[:, None])))
            for column, (codes, size) in enumerate(zip(self._codes, self._sizes, strict=True)):
                residuals += effects[column][codes]
                effects[column] = np.column_stack([_shrunk_means(own, weights, codes, size)[0] for own in residuals.T])
                residuals -= effects[column][codes]
        found, chosen = [], []
        for column, (codes, size) in enumerate(zip(self._codes, self._sizes, strict=True)):
            partial = residuals + effects[column][codes]
            pairs = self._telling_slopes(partial, weights, codes, size) if slopes is None else slopes[column]
            tilts = [_shrunk_means(self._products(partial, pair), weights, codes, size)[0] for pair in pairs]
            found.append(np.column_stack([effects[column], *tilts]))
            chosen.append(pairs)
        return found, chosen

    def _products(self, residuals: Array, pair: Slope) -> Array:
        return residuals[:, pair[0]] * self._covariates[:, pair[1]]

    def _telling_slopes(self, residuals: Array, weights: Array, codes: Array, size: int) -> list[Slope]:
        """A category may change how another column bears on the target, and leave the target's mean alone."""
        pairs = [(output, other) for output in range(residuals.shape[1]) for other in range(self._covariates.shape[1])]
        scores = np.array([_shrunk_means(self._products(residuals, pair), weights, codes, size)[1] for pair in pairs])
        return [pairs[at] for at in np.argsort(-scores, kind="stable")[:_MOST_SLOPES] if scores[at] > _SIGNIFICANT]


def _shrunk_means(values: Array, weights: Array, codes: Array, size: int) -> tuple[Array, float]:
    """Each category's best linear unbiased predictor, with variances from a one-way analysis of variance.

    Also how far the F ratio is above 1, in standard errors.
    """
    totals, rows = np.bincount(codes, weights, size), np.count_nonzero(weights)
    total, groups = totals.sum(), np.count_nonzero(totals)
    if not 1 < groups < rows:
        return np.zeros(size), 0.0
    centred = values - weights @ values / total
    sums = np.bincount(codes, weights * centred, size)
    explained = float(sums[totals > 0] ** 2 @ (1 / totals[totals > 0]))
    between = explained / (groups - 1)
    within = max((weights @ np.square(centred) - explained) / (rows - groups), 1e-6 * between, 1e-12)
    usual_total = (total - totals @ totals / total) / (groups - 1)
    if between <= within or usual_total <= 0:
        return np.zeros(size), 0.0
    score = (between / within - 1) / np.sqrt(2 / (groups - 1) + 2 / (rows - groups))
    return sums / (totals + within * usual_total / (between - within)), float(score)
