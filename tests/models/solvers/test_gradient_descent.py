"""Gradient descent, against scikit-learn. The neural networks' tests hold backpropagation to JAX's gradients."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge, SGDClassifier

from vicinal_models.core.context import Context
from vicinal_models.core.errors import Diverged
from vicinal_models.core.target import Target
from vicinal_models.core.task import Classification
from vicinal_models.solvers import gradient_descent
from vicinal_models.solvers.descent_settings import ADAM, LOG_LOSS, PERCEPTRON, SQUARED_ERROR
from vicinal_models.solvers.gradient_descent import GradientDescent
from vicinal_models.solvers.layers import Layers
from vicinal_models.solvers.training_loop import run_descent

ROWS = 1200
RANDOM = np.random.default_rng(0)
MATRIX = RANDOM.normal(size=(ROWS, 3)).astype(np.float32)
NUMBERS = Target(MATRIX @ [1, -2, 0] + 0.5 + RANDOM.normal(0, 0.3, ROWS))
LABELS = Target((NUMBERS.values > 0).astype(np.int32), Classification(range(2)))


@pytest.mark.parametrize("averaged", [False, True])
@pytest.mark.parametrize(("loss", "name"), [(PERCEPTRON, "perceptron"), (LOG_LOSS, "log_loss")])
def test_an_online_epoch_is_scikit_learn_s(loss, name, averaged):
    descent = GradientDescent(Layers([3, 1]), MATRIX, LABELS, loss, batch_size=1, rate=0.1, l2=0, averaged=averaged)
    descent.epoch(np.arange(ROWS))
    oracle = SGDClassifier(name, penalty=None, learning_rate="constant", eta0=0.1, shuffle=False, average=averaged)
    oracle.partial_fit(MATRIX.astype(np.float64), LABELS.values, classes=[0, 1])
    assert descent.result().parameters == pytest.approx(np.append(oracle.coef_, oracle.intercept_), abs=1e-3)


@pytest.mark.parametrize("batch_size", [1, 50, "all"])
def test_it_converges_to_ridge_regression_at_its_own_rate(batch_size):
    descent = GradientDescent(Layers([3, 1]), MATRIX, NUMBERS, SQUARED_ERROR, batch_size=batch_size, rate=None, l2=50)
    assert run_descent(descent, 1000, Context())["converged"]
    oracle = Ridge(50).fit(MATRIX, NUMBERS.values)
    assert descent.result().parameters == pytest.approx(np.append(oracle.coef_, oracle.intercept_), abs=0.02)


def test_too_high_a_rate_diverges():
    descent = GradientDescent(Layers([3, 1]), MATRIX, NUMBERS, SQUARED_ERROR, batch_size="all", rate=10, l2=0)
    with pytest.raises(Diverged):
        run_descent(descent, 1000, Context())


def test_batches_in_parts_take_the_same_steps_as_whole_ones(monkeypatch):
    def after_an_epoch():
        layers = Layers([3, 8, 1])
        layers.parameters[:] = np.random.default_rng(1).normal(size=len(layers.parameters))
        descent = GradientDescent(layers, MATRIX, LABELS, LOG_LOSS, batch_size=1100, rate=0.1, l2=1, optimiser=ADAM)
        loss = descent.epoch(np.arange(ROWS))
        return [loss, *layers.parameters]

    whole = after_an_epoch()
    monkeypatch.setattr(gradient_descent, "_PRODUCTS_FOR_THREADS", 0)
    assert after_an_epoch() == pytest.approx(whole, abs=1e-5)
