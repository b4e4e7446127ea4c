"""The additive model behind target encoding, with a random intercept and a few random slopes for each category.

Each output is a quadratic in each covariate, plus one effect for each categorical column. It is fitted by backfitting,
and the effects are shrunk towards 0 by empirical Bayes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array

_BACKFITTING_ROUNDS = 4
# So many of the first covariates get a squared term, and are tried for random slopes.
_LEADING_COVARIATES = 24
_MOST_SLOPES = 4
# A slope is kept if categories differ in it by this many standard errors more than they would by chance.
_SIGNIFICANT = 5.0


class Grouping(NamedTuple):
    """One categorical column."""

    # Each row's category, from 0 to `size - 1`.
    codes: Array
    size: int


class RandomSlope(NamedTuple):
    """An output, and a covariate on which its slope differs among the categories."""

    output: int
    covariate: int


class RandomEffects(NamedTuple):
    """The result of a fit. Both lists have an item for each grouping."""

    # (categories, outputs + slopes): each output's intercept, and then each slope.
    effects: list[Array]
    slopes: list[list[RandomSlope]]


class RandomEffectsModel:
    """The model of one set of rows. `outputs` and `covariates` are standardised, with the strongest covariate first."""

    def __init__(self, outputs: Array, covariates: Array, groupings: Sequence[Grouping]) -> None:
        self._outputs = outputs
        self._groupings = groupings
        self._leading = covariates[:, :_LEADING_COVARIATES]
        self._fixed_terms = np.column_stack([np.ones(len(outputs)), covariates, np.square(self._leading)])

    def fit(self, weights: Array, slopes: list[list[RandomSlope]] | None = None) -> RandomEffects:
        """Fit on the rows that have weight. Unless `slopes` says which random slopes to fit, they are chosen here."""
        intercepts, residuals = self._backfit(weights)
        result = RandomEffects([], [])
        for index, grouping in enumerate(self._groupings):
            partial = residuals + intercepts[index][grouping.codes]
            chosen = self._significant_slopes(partial, weights, grouping) if slopes is None else slopes[index]
            slope_effects = [self._fit_slope(slope, partial, weights, grouping).means for slope in chosen]
            result.effects.append(np.column_stack([intercepts[index], *slope_effects]))
            result.slopes.append(chosen)
        return result

    def _backfit(self, weights: Array) -> tuple[list[Array], Array]:
        """Return each grouping's intercepts, as (categories, outputs), and the residuals."""
        terms = self._fixed_terms
        ridge_inverse = np.linalg.inv((terms.T * weights) @ terms + np.eye(terms.shape[1]))
        intercepts = [np.zeros((grouping.size, self._outputs.shape[1])) for grouping in self._groupings]
        residuals = self._outputs.copy()
        for _ in range(_BACKFITTING_ROUNDS):
            residuals -= terms @ (ridge_inverse @ (terms.T @ (residuals * weights[:, None])))
            for index, grouping in enumerate(self._groupings):
                residuals += intercepts[index][grouping.codes]
                means = [_shrunk_means(output, weights, grouping).means for output in residuals.T]
                intercepts[index] = np.column_stack(means)
                residuals -= intercepts[index][grouping.codes]
        return intercepts, residuals

    def _fit_slope(self, slope: RandomSlope, residuals: Array, weights: Array, grouping: Grouping) -> _ShrunkMeans:
        """Estimate each category's slope. On a standardised covariate, that is its mean product with the residuals."""
        products = residuals[:, slope.output] * self._leading[:, slope.covariate]
        return _shrunk_means(products, weights, grouping)

    def _significant_slopes(self, residuals: Array, weights: Array, grouping: Grouping) -> list[RandomSlope]:
        """Choose the random slopes. A category may change how another column acts, and leave the mean alone."""
        candidates = [
            RandomSlope(output, covariate)
            for output in range(residuals.shape[1])
            for covariate in range(self._leading.shape[1])
        ]
        scores = np.array([self._fit_slope(slope, residuals, weights, grouping).significance for slope in candidates])
        best = np.argsort(-scores, kind="stable")[:_MOST_SLOPES]
        return [candidates[index] for index in best if scores[index] > _SIGNIFICANT]


class _ShrunkMeans(NamedTuple):
    means: Array
    # How far the F ratio is above 1, in standard errors.
    significance: float


def _shrunk_means(values: Array, weights: Array, grouping: Grouping) -> _ShrunkMeans:
    """Return each category's best linear unbiased predictor, with variances from a one-way analysis of variance."""
    no_effects = _ShrunkMeans(np.zeros(grouping.size), 0.0)
    category_weights = np.bincount(grouping.codes, weights, grouping.size)
    total_weight = category_weights.sum()
    rows = np.count_nonzero(weights)
    categories = np.count_nonzero(category_weights)
    if not 1 < categories < rows:
        return no_effects

    centred = values - weights @ values / total_weight
    sums = np.bincount(grouping.codes, weights * centred, grouping.size)
    is_seen = category_weights > 0
    explained_squares = float(sums[is_seen] ** 2 @ (1 / category_weights[is_seen]))
    mean_square_between = explained_squares / (categories - 1)
    mean_square_within = (weights @ np.square(centred) - explained_squares) / (rows - categories)
    mean_square_within = max(mean_square_within, 1e-6 * mean_square_between, 1e-12)
    # The effective weight of one category, where they are unequal.
    usual_weight = (total_weight - category_weights @ category_weights / total_weight) / (categories - 1)
    if mean_square_between <= mean_square_within or usual_weight <= 0:
        return no_effects

    # The noise's variance over the effects' variance.
    shrinkage = mean_square_within * usual_weight / (mean_square_between - mean_square_within)
    standard_error = np.sqrt(2 / (categories - 1) + 2 / (rows - categories))
    significance = (mean_square_between / mean_square_within - 1) / standard_error
    return _ShrunkMeans(sums / (category_weights + shrinkage), float(significance))
