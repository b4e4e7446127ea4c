"""L-BFGS, and logistic regression by it, against SciPy and scikit-learn."""

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der
from sklearn.linear_model import LogisticRegression

from vicinal_models.compute.tiles import from_rows
from vicinal_models.core.target import Target
from vicinal_models.core.task import Classification
from vicinal_models.solvers.lbfgs import lbfgs
from vicinal_models.solvers.logistic_regression import fit_logistic


class Rosenbrock:
    total_weight = 1.0
    refresh_interval = None

    def loss_and_gradient(self, coefficients):
        return rosen(coefficients), rosen_der(coefficients)

    def preconditioner(self, coefficients):
        return lambda gradient: gradient


def ignore(fraction):
    pass


def test_it_finds_the_minimum_of_rosenbrock_s_function():
    result = lbfgs(Rosenbrock(), np.zeros(5), 200, ignore)
    assert result.converged
    assert result.coefficients == pytest.approx(np.ones(5), abs=1e-4)
    assert result.losses == sorted(result.losses, reverse=True)


def test_it_says_when_it_ran_out_of_steps():
    assert not lbfgs(Rosenbrock(), np.zeros(5), 3, ignore).converged


@pytest.mark.parametrize("cuts", [[0], [-1, 1]], ids=["two classes", "three classes"])
def test_logistic_regression_is_scikit_learn_s(cuts):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(203, 3))
    labels = np.digitize(matrix @ [1, -1, 0] + random.normal(size=203), cuts).astype(np.int32)
    weights = random.uniform(0.5, 2, 203)
    target = Target(labels, Classification(range(len(cuts) + 1)), weights=weights)
    result = fit_logistic(from_rows(matrix), target, 2.0, 100, ignore)
    oracle = LogisticRegression(alpha=2, tol=1e-10).fit(matrix, labels, weights)
    expected = np.column_stack([oracle.coef_, oracle.intercept_])
    assert result.converged
    assert result.coefficients[-len(expected) :] == pytest.approx(expected, abs=1e-3)
