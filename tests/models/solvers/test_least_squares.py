"""Dense and sparse ridge regression, against NumPy and scikit-learn."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge

from vicinal_models.compute.tiles import from_rows
from vicinal_models.solvers.least_squares import LeastSquares
from vicinal_models.solvers.sparse_least_squares import SparseLeastSquares

RANDOM = np.random.default_rng(0)
MATRIX = RANDOM.normal(3, 1, (101, 4))
TARGETS = MATRIX @ [1, -2, 0, 3] + RANDOM.normal(size=101)
WEIGHTS = RANDOM.uniform(0.5, 2, 101)


@pytest.mark.parametrize("penalty", [0, 5])
def test_ridge_is_scikit_learn_s(penalty):
    problem = LeastSquares.fit(from_rows(MATRIX), TARGETS, WEIGHTS)
    coefficients, intercept = problem.solve(penalty)
    oracle = Ridge(penalty).fit(MATRIX, TARGETS, WEIGHTS)
    assert coefficients == pytest.approx(oracle.coef_)
    assert intercept == pytest.approx(oracle.intercept_)
    squares, _ = problem.squares_and_degrees_of_freedom(np.array([penalty]))
    assert squares == pytest.approx([WEIGHTS @ (oracle.predict(MATRIX) - TARGETS) ** 2])


@pytest.mark.parametrize("difference", [0, 1e-7], ids=["collinear", "nearly collinear"])
def test_collinear_columns_get_numpy_s_least_norm_solution(difference):
    matrix = np.column_stack([MATRIX, MATRIX[:, 0] + difference * WEIGHTS])
    coefficients, _ = LeastSquares.fit(from_rows(matrix), TARGETS, np.ones(101)).solve(0)
    expected, *_ = np.linalg.lstsq(matrix - matrix.mean(axis=0), TARGETS - TARGETS.mean())
    assert coefficients == pytest.approx(expected, rel=1e-5)


def test_sparse_ridge_is_scikit_learn_s():
    indicators = np.hstack([np.eye(20)[np.arange(101) % 20], np.eye(7)[np.arange(101) % 7]])
    fit = SparseLeastSquares(MATRIX, csr_array(indicators), 2, TARGETS, WEIGHTS).solve(2, lambda fraction: None)
    oracle = Ridge(2).fit(np.hstack([MATRIX, indicators]), TARGETS, WEIGHTS)
    assert fit.coefficients == pytest.approx(oracle.coef_)
    assert fit.intercept == pytest.approx(oracle.intercept_)
