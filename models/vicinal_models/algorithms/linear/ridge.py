"""Fitting ridge regression on a table's terms, with the covariance that its prediction intervals need."""

import math
from typing import Literal, NamedTuple, Self

import numpy as np

from vicinal_models.algorithms.linear.terms import LARGEST_TERM, PolynomialTerms
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError
from vicinal_models.core.state import State, stored_level, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.features.user_units import feature_scaler
from vicinal_models.solvers.least_squares import LeastSquares
from vicinal_models.solvers.sparse_least_squares import SparseLeastSquares

RidgePenalty = float | Literal["cv"]

# With no more residual degrees of freedom than this, the residuals say nothing about the noise.
MIN_RESIDUAL_FREEDOM = 0.5

# A training term as large as this is taken to have overflowed.
_OVERFLOW = 1e140
# The fraction of a fit's progress that computing the terms counts for.
_TERMS_PROGRESS = 0.3


class RidgeScalars(NamedTuple):
    """The single numbers of a fit. They are stored in this order, as the array `scalars`."""

    intercept: float
    # The estimated standard deviation of the noise, or 0 if it is unknown.
    noise: float
    # The residual degrees of freedom: the records, less the effective number of parameters.
    residual_freedom: float
    # Copies of a record add weight but no degrees of freedom, so they count once here.
    record_count: float


class RidgeFit(NamedTuple):
    """A fitted ridge regression."""

    penalty: float
    # One for each term.
    coefficients: Array
    scalars: RidgeScalars
    # The entries of the state that `Leverage` loads.
    covariance_state: State
    rank: int
    mean_squared_error: float


class Leverage(NamedTuple):
    """What gives the variance of the fitted value at a row, in units of the noise's variance.

    That is |covariance_factor @ terms + offsets|^2, plus either the variances of the row's sparse indicators or, if
    the model has none, the variance of the target's mean.
    """

    terms: PolynomialTerms
    # (rank, terms). The coefficients' covariance is the noise's variance times its transpose times itself.
    covariance_factor: Array
    offsets: Array
    # (1, features), with 0 for the dense ones. None if the model has no sparse indicators.
    indicator_variances: Array | None
    record_count: float

    @classmethod
    def load(cls, state: State, terms: PolynomialTerms, record_count: float) -> Self:
        """Load it from an algorithm's state, whose level `doubts` has the covariance."""
        level = stored_level(state, "doubts")
        factor = stored_numbers(level, "axes", level.get("rank", -1), len(terms.monomials))
        if "variances" not in level:
            offsets = -factor @ stored_numbers(state, "means", len(terms.monomials))
            return cls(terms, factor, offsets, None, record_count)
        variances = np.abs(stored_numbers(level, "variances", terms.design.width))
        return cls(terms, factor, stored_numbers(level, "offsets", len(factor)), variances[None], record_count)

    def of(self, table: Table) -> Array:
        """Return tiles with one column, which has each row's leverage."""
        whitened = self.terms.product(table.values, self.covariance_factor, self.offsets)
        squared_norms = np.square(np.clip(whitened, -LARGEST_TERM, LARGEST_TERM)).sum(axis=1, keepdims=True)
        if self.indicator_variances is None:
            return squared_norms + 1 / self.record_count
        return squared_norms + self.terms.design.product(table.values, self.indicator_variances, np.zeros(1))


class _DenseTerms(NamedTuple):
    """The training rows' dense terms, as the solvers get them."""

    tiles: Array
    # What each term has been divided by.
    scales: Array


def fit_ridge(terms: PolynomialTerms, table: Table, target: Target, l2: RidgePenalty, context: Context) -> RidgeFit:
    """Minimise the weighted squared error plus `l2` times the squared coefficients."""
    dense = _dense_terms(terms, table, is_penalised=l2 != 0)
    context.report(_TERMS_PROGRESS)
    if terms.design.sparse_columns:
        return _fit_sparse(terms, dense, table, target, l2, context.part(_TERMS_PROGRESS, 1))
    return _fit_dense(terms, dense, target, l2)


def _dense_terms(terms: PolynomialTerms, table: Table, *, is_penalised: bool) -> _DenseTerms:
    tiles = terms.expand(terms.dense_design.parallel_tiles(table.values))
    scales = np.ones(tiles.shape[1])
    if terms.degree == 1 or tiles.shape[1] == 0:
        return _DenseTerms(tiles, scales)
    magnitudes = np.maximum(tiles.max(axis=(0, 2)), -tiles.min(axis=(0, 2)))
    # NaN fails the comparison too.
    if not magnitudes.max() < _OVERFLOW:
        raise InputError("The powers of these values overflow. Leave `scale` out, or lower `degree`.")
    if not is_penalised:
        # Terms of one magnitude are better conditioned. With a penalty, rescaling them would change the answer.
        scales = np.where(magnitudes > 0, magnitudes, 1)
        tiles /= scales[:, None]
    return _DenseTerms(tiles, scales)


def _fit_dense(terms: PolynomialTerms, dense: _DenseTerms, target: Target, l2: RidgePenalty) -> RidgeFit:
    """Fit by one singular value decomposition."""
    # A column that is far from 0 has lost its last digits, and centring does not bring them back.
    scaler = feature_scaler(terms.design)
    features = slice(terms.design.width)
    rounding_errors = np.zeros(len(dense.scales))
    rounding_errors[features] = np.finfo(float).eps * np.abs(scaler.centres * scaler.factors) / dense.scales[features]

    problem = LeastSquares.fit(dense.tiles, target.values, target.row_weights(), rounding_errors)
    problem = problem._replace(rows=target.record_count())
    penalty = problem.best_penalty()[0] if l2 == "cv" else l2
    coefficients, intercept = problem.solve(penalty)

    squares, degrees_of_freedom = problem.squares_and_degrees_of_freedom(np.array([penalty]))
    residual_squares = float(squares[0])
    residual_freedom = problem.rows - float(degrees_of_freedom[0])
    mean_weight = problem.total_weight / problem.rows
    noise = _noise(residual_squares / mean_weight, residual_freedom)
    deviations = np.sqrt(mean_weight / (problem.singular_values**2 + penalty))
    covariance_factor = problem.right_vectors * deviations[:, None] / dense.scales
    return RidgeFit(
        penalty=penalty,
        coefficients=coefficients / dense.scales,
        scalars=RidgeScalars(intercept, noise, residual_freedom, problem.rows),
        covariance_state={
            "means": problem.means * dense.scales,
            "doubts": {"rank": len(covariance_factor), "axes": covariance_factor},
        },
        rank=len(covariance_factor),
        mean_squared_error=residual_squares / problem.total_weight,
    )


def _fit_sparse(
    terms: PolynomialTerms, dense: _DenseTerms, table: Table, target: Target, l2: RidgePenalty, context: Context
) -> RidgeFit:
    """Fit a table that has columns with many categories, whose indicators stay sparse."""
    design = terms.design
    matrix = tiling.to_rows(dense.tiles, len(table))
    indicators = design.sparse(table.values).to_csr()[:, np.flatnonzero(design.is_sparse_feature())]
    problem = SparseLeastSquares(matrix, indicators, len(design.sparse_columns), target.values, target.row_weights())
    problem.rows = target.record_count()
    penalty = problem.best_penalty(context.report) if l2 == "cv" else l2
    solution = problem.solve(penalty, context.report)

    # The solver has the dense terms first, and then the indicators.
    terms_in_solver_order = np.argsort(~terms.is_dense, kind="stable")
    solver_indices = np.argsort(terms_in_solver_order)
    scales = np.append(dense.scales, np.ones(indicators.shape[1]))
    variances = np.append(np.zeros(len(dense.scales)), solution.indicator_variances)
    covariance = {
        "rank": len(solution.covariance_factor),
        "axes": np.take(solution.covariance_factor / scales, solver_indices, axis=1),
        "offsets": solution.covariance_offsets,
        "variances": variances[solver_indices[: design.width]],
    }

    residual_freedom = problem.rows - solution.degrees_of_freedom
    noise = _noise(solution.residual_squares * problem.rows / problem.total_weight, residual_freedom)
    return RidgeFit(
        penalty=penalty,
        coefficients=(solution.coefficients / scales)[solver_indices],
        scalars=RidgeScalars(solution.intercept, noise, residual_freedom, problem.rows),
        covariance_state={"doubts": covariance},
        rank=round(solution.degrees_of_freedom) - 1,
        mean_squared_error=solution.residual_squares / problem.total_weight,
    )


def _noise(residual_squares: float, residual_freedom: float) -> float:
    """Estimate the noise's standard deviation, from the residual sum of squares with weights that average 1."""
    if residual_freedom > MIN_RESIDUAL_FREEDOM:
        return math.sqrt(residual_squares / residual_freedom)
    return 0.0
