"""Weighted ridge regression on a few dense columns and very many indicators.

The indicators are eliminated first (Frisch, Waugh and Lovell), which leaves a small dense problem.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array

# In units of a row's weight. No penalty is taken as the least one, whose limit is the shortest solution.
_LEAST_PENALTY = 1e-10
_PENALTIES = np.concatenate([[0], np.logspace(-2, 4, 13)])
_TOLERANCE, _MOST_STEPS = 1e-11, 1000


class SparseFit(NamedTuple):
    """A row's leverage, in units of the mean weight, is |axes @ row + offsets|^2 plus the `variances` of its
    indicators. That is exact for one categorical column, and for more it ignores their covariances.

    The dense columns come first in `slopes` and `axes`.
    """

    slopes: Array
    intercept: float
    axes: Array
    offsets: Array
    variances: Array
    squares: float  # the residual sum of squares
    freedom: float  # the effective number of parameters


class SparseLeastSquares:
    """`indicators` is a SciPy sparse matrix, of so many categorical `columns`."""

    def __init__(self, dense: Array, indicators: Any, columns: int, targets: Array, weights: Array) -> None:
        self.rows, self.weight = len(targets), float(weights.sum())
        self._indicators, self._columns, self._weights = indicators, columns, weights
        self._totals = weights @ indicators
        # The dense columns, a column of ones for the intercept, and the target.
        self._known = np.column_stack([dense, np.ones(len(dense)), targets])
        self._centres = np.average(self._known, 0, weights)
        self._centres[-2] = 0
        self._known -= self._centres

    def solve(self, penalty: float, report: Callable[[float], None]) -> SparseFit:
        width, mean_weight = self._known.shape[1] - 2, self.weight / self.rows
        penalty = max(penalty, _LEAST_PENALTY * mean_weight)
        effects = self._regress_on_indicators(penalty, report)
        unexplained = self._known - self._indicators @ effects
        unexplained *= np.sqrt(self._weights)[:, None]
        rest = np.asarray(np.linalg.qr(unexplained, mode="r"))
        # What the indicators leave unexplained, and the penalties on their effects and on the dense slopes.
        stacked = np.vstack([rest, penalty**0.5 * effects, penalty**0.5 * np.eye(width, width + 2)])
        left, singular_values, axes = np.linalg.svd(stacked[:, :-1], full_matrices=False)
        inverse_root = axes / singular_values[:, None]
        line = stacked[:, -1] @ left @ inverse_root
        slopes = np.append(line[:-1], effects[:, -1] - effects[:, :-1] @ line)
        intercept = line[-1] + self._centres[-1] - line[:-1] @ self._centres[:-2]
        squares = float(np.square(rest[:, -1] - rest[:, :-1] @ line).sum())

        # The share of each direction that the rows determine. The others are flat, and are left out of intervals.
        determined = np.square(left[: len(rest)]).sum(axis=0)
        is_kept = (determined > 1e-4) | (penalty > _LEAST_PENALTY * mean_weight)
        roots = inverse_root[is_kept] * mean_weight**0.5
        shrunk = self._totals / (self._totals + penalty)
        # Each categorical column's indicators sum to the same ones.
        freedom = determined.sum() + shrunk.sum() - (self._columns - 1) * shrunk.max()
        variances = np.where(self._totals > 0, mean_weight / (self._totals + penalty), 0)
        return SparseFit(
            slopes,
            float(intercept),
            np.hstack([roots[:, :-1], -roots @ effects[:, :-1].T]),
            roots[:, -1] - roots[:, :-1] @ self._centres[:-2],
            variances,
            squares,
            float(freedom),
        )

    def best_penalty(self, report: Callable[[float], None]) -> float:
        """By generalised cross-validation."""
        penalties, errors = _PENALTIES * self.weight / self.rows, []
        for penalty in penalties:
            fit = self.solve(penalty, report)
            spare = self.rows - fit.freedom
            errors.append(fit.squares / spare**2 if spare > 0.5 else np.inf)
        return float(penalties[np.argmin(errors) if min(errors) < np.inf else -1])

    def _regress_on_indicators(self, penalty: float, report: Callable[[float], None]) -> Array:
        """The ridge coefficients of each known column, by conjugate gradients with a diagonal preconditioner.

        One categorical column's indicators are orthogonal, so for that the first step is exact.
        """
        indicators, weights, diagonal = self._indicators, self._weights[:, None], (self._totals + penalty)[:, None]
        residuals = indicators.T @ (weights * self._known)
        effects, direction = np.zeros(residuals.shape), residuals / diagonal
        sizes = np.einsum("ij,ij->j", residuals, direction)
        small = _TOLERANCE**2 * (self._weights @ np.square(self._known))
        for step in range(_MOST_STEPS):
            if not (is_open := sizes > small).any():
                break
            image = indicators.T @ (weights * (indicators @ direction)) + penalty * direction
            lengths = np.divide(sizes, np.einsum("ij,ij->j", direction, image), out=0 * sizes, where=is_open)
            effects += lengths * direction
            residuals -= lengths * image
            before, sizes = sizes, np.einsum("ij,ij->j", residuals, residuals / diagonal)
            direction = residuals / diagonal + np.divide(sizes, before, out=0 * sizes, where=is_open) * direction
            report(1 - 0.98**step)
        return effects
