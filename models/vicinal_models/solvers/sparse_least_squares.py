"""Weighted ridge regression on a few dense columns and very many indicators.

The indicators are eliminated first (the Frisch-Waugh-Lovell theorem), which leaves a small dense problem.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array

# Penalties are in units of the mean row's weight. The least stands in for 0, and gives the least-norm solution.
_LEAST_PENALTY = 1e-10
_PENALTIES = np.concatenate([[0], np.logspace(-2, 4, 13)])
# For conjugate gradients.
_TOLERANCE = 1e-11
_MAX_STEPS = 1000


class SparseFit(NamedTuple):
    """The solution for one penalty. In `coefficients` and `covariance_factor`, the dense columns come first.

    In units of the mean weight, a row's leverage is |covariance_factor @ row + covariance_offsets|^2 plus the
    `indicator_variances` of its indicators. That is exact for one categorical column, and for more it ignores their
    covariances.
    """

    coefficients: Array
    intercept: float
    covariance_factor: Array
    covariance_offsets: Array
    indicator_variances: Array
    residual_squares: float
    # The effective number of parameters.
    degrees_of_freedom: float


class SparseLeastSquares:
    """One regression problem, which can be solved for any penalty."""

    def __init__(self, dense: Array, indicators: Any, categorical_columns: int, targets: Array, weights: Array) -> None:
        """`dense` is (rows, columns). `indicators` is a SciPy sparse array, the one-hot form of so many columns."""
        # The number of observations, for the degrees of freedom.
        self.rows = len(targets)
        self.total_weight = float(weights.sum())
        self._indicators = indicators
        self._categorical_columns = categorical_columns
        self._weights = weights
        self._indicator_weights = weights @ indicators
        # The centred dense columns, a column of ones for the intercept, and the centred target.
        self._augmented = np.column_stack([dense, np.ones(len(dense)), targets])
        centres = np.average(self._augmented, 0, weights)
        centres[-2] = 0
        self._augmented -= centres
        self._means = centres[:-2]
        self._target_mean = centres[-1]

    def solve(self, penalty: float, report: Callable[[float], None]) -> SparseFit:
        """Fit with this penalty on the squared coefficients."""
        width = len(self._means)
        mean_weight = self.total_weight / self.rows
        is_penalised = penalty > _LEAST_PENALTY * mean_weight
        penalty = max(penalty, _LEAST_PENALTY * mean_weight)

        # Eliminate the indicators, and reduce what they leave unexplained to its triangular factor.
        effects = self._regress_on_indicators(penalty, report)
        unexplained = self._augmented - self._indicators @ effects
        unexplained *= np.sqrt(self._weights)[:, None]
        factor = np.asarray(np.linalg.qr(unexplained, mode="r"))

        # Solve for the dense columns and the intercept. Further rows stand for the penalties on both kinds of column.
        stacked = np.vstack([factor, penalty**0.5 * effects, penalty**0.5 * np.eye(width, width + 2)])
        left_vectors, singular_values, right_vectors = np.linalg.svd(stacked[:, :-1], full_matrices=False)
        inverse_root = right_vectors / singular_values[:, None]
        solution = stacked[:, -1] @ left_vectors @ inverse_root
        indicator_coefficients = effects[:, -1] - effects[:, :-1] @ solution

        # How much of each direction the rows determine. Those that only the least penalty does have no covariance.
        determined = np.square(left_vectors[: len(factor)]).sum(axis=0)
        is_kept = (determined > 1e-4) | is_penalised
        roots = inverse_root[is_kept] * mean_weight**0.5
        indicator_weights = self._indicator_weights
        indicator_freedom = indicator_weights / (indicator_weights + penalty)
        # Every categorical column's indicators sum to the same column of ones, which counts only once.
        redundant_freedom = (self._categorical_columns - 1) * indicator_freedom.max()
        return SparseFit(
            coefficients=np.append(solution[:-1], indicator_coefficients),
            intercept=float(solution[-1] + self._target_mean - solution[:-1] @ self._means),
            covariance_factor=np.hstack([roots[:, :-1], -roots @ effects[:, :-1].T]),
            covariance_offsets=roots[:, -1] - roots[:, :-1] @ self._means,
            indicator_variances=np.where(indicator_weights > 0, mean_weight / (indicator_weights + penalty), 0),
            residual_squares=float(np.square(factor[:, -1] - factor[:, :-1] @ solution).sum()),
            degrees_of_freedom=float(determined.sum() + indicator_freedom.sum() - redundant_freedom),
        )

    def best_penalty(self, report: Callable[[float], None]) -> float:
        """Choose a penalty by generalised cross-validation. With too few rows to tell, it takes the largest."""
        penalties = _PENALTIES * self.total_weight / self.rows
        errors = []
        for penalty in penalties:
            fit = self.solve(penalty, report)
            spare_rows = self.rows - fit.degrees_of_freedom
            errors.append(fit.residual_squares / spare_rows**2 if spare_rows > 0.5 else np.inf)
        best = np.argmin(errors) if min(errors) < np.inf else -1
        return float(penalties[best])

    def _regress_on_indicators(self, penalty: float, report: Callable[[float], None]) -> Array:
        """Return the ridge coefficients of each augmented column on the indicators, as (indicators, those columns).

        It uses conjugate gradients with a diagonal preconditioner. One categorical column's indicators are orthogonal,
        so for that the first step is exact.
        """
        indicators = self._indicators
        weights = self._weights[:, None]
        diagonal = (self._indicator_weights + penalty)[:, None]
        residuals = indicators.T @ (weights * self._augmented)
        effects = np.zeros(residuals.shape)
        direction = residuals / diagonal
        squared_norms = _column_products(residuals, direction)
        small_enough = _TOLERANCE**2 * (self._weights @ np.square(self._augmented))
        for step in range(_MAX_STEPS):
            is_active = squared_norms > small_enough
            if not is_active.any():
                break
            image = indicators.T @ (weights * (indicators @ direction)) + penalty * direction
            step_lengths = _ratios(squared_norms, _column_products(direction, image), is_active)
            effects += step_lengths * direction
            residuals -= step_lengths * image
            preconditioned = residuals / diagonal
            previous_norms = squared_norms
            squared_norms = _column_products(residuals, preconditioned)
            direction = preconditioned + _ratios(squared_norms, previous_norms, is_active) * direction
            report(1 - 0.98**step)
        return effects


def _column_products(left: Array, right: Array) -> Array:
    """Return the inner product of each pair of columns."""
    return np.einsum("ij,ij->j", left, right)


def _ratios(numerators: Array, denominators: Array, is_active: Array) -> Array:
    """Divide, with 0 for the columns that have converged."""
    return np.divide(numerators, denominators, out=np.zeros(len(numerators)), where=is_active)
