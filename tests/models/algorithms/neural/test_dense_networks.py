"""The multilayer perceptron and the RBF network."""

import jax
import numpy as np
import pytest

from tests.support.models import error_rate, fit, predict
from vicinal_models.core.target import Target
from vicinal_models.core.task import REGRESSION, Classification
from vicinal_models.solvers.descent_settings import LOG_LOSS, SQUARED_ERROR
from vicinal_models.solvers.gradient_descent import GradientDescent
from vicinal_models.solvers.layers import ACTIVATIONS, Layers, logit_count


@pytest.mark.slow
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("task", [REGRESSION, Classification(range(2)), Classification(range(3))], ids=str)
def test_a_step_follows_the_gradient_that_jax_finds(activation, task):
    rows = 700
    l2 = 30
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(rows, 3)).astype(np.float32)
    row_weights = rng.uniform(0.5, 2, rows)
    values = rng.integers(0, task.class_count, rows).astype(np.int32) if task.has_classes else rng.normal(size=rows)
    layers = Layers([3, 5, 4, logit_count(task.class_count)])
    layers.parameters[:] = rng.normal(0, 0.5, len(layers.parameters))

    def row_losses(outputs):
        if not task.has_classes:
            return (outputs[:, 0] - values) ** 2 / 2
        if task.class_count == 2:
            # The first class's logit is 0.
            outputs = jax.numpy.pad(outputs, [(0, 0), (1, 0)])
        return -jax.nn.log_softmax(outputs)[np.arange(rows), values]

    def mean_loss(weights_and_biases):
        activations = matrix
        for weights, biases in weights_and_biases:
            outputs = activations @ weights.T + biases
            activations = getattr(jax.nn, activation)(outputs)
        penalty = l2 / 2 * sum((weights**2).sum() for weights, _ in weights_and_biases)
        return (row_losses(outputs) @ row_weights + penalty) / row_weights.sum()

    gradients = jax.grad(mean_loss)(layers.weights_and_biases())
    expected = np.concatenate([gradient.ravel() for gradient in jax.tree.leaves(gradients)])

    before = layers.parameters.copy()
    target = Target(values, task, weights=row_weights)
    loss = LOG_LOSS if task.has_classes else SQUARED_ERROR
    descent = GradientDescent(
        layers, matrix, target, loss, batch_size="all", rate=1, l2=l2, activation=ACTIVATIONS[activation]
    )
    descent.epoch(np.arange(rows))
    assert before - layers.parameters == pytest.approx(expected, abs=1e-5)


def test_the_mlp_on_spambase_stops_early(public):
    model = fit(public("spambase.train"), "target", algorithm="mlp")
    assert error_rate(model, public("spambase.test")) <= 0.062
    assert model.record.details["converged"]
    held_out_losses = model.record.details["learning_curve"]["held_out_loss"]
    assert held_out_losses[-1] > min(held_out_losses)


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [
        ("mlp", {"hidden": [16, 16, 16]}),
        ("mlp", {"hidden": 30, "activation": "tanh", "optimizer": "momentum"}),
        ("mlp", {"activation": "sigmoid", "batch_size": 1, "learning_rate": 0.01}),
        ("mlp", {"batch_size": "all", "learning_rate": 0.02}),
        ("rbf_network", {}),
    ],
    ids=str,
)
def test_networks_learn_a_saddle_from_unscaled_columns(algorithm, params):
    points = np.random.default_rng(0).uniform(-1, 1, (1200, 2))
    target = points.prod(axis=1)
    train_points, test_points = np.split(points * [1e-5, 1e5] + [1, 1e9], 2)
    train_target, test_target = np.split(target, 2)

    regressor = fit(train_points, train_target * 1e7, algorithm=algorithm, params=params)
    assert np.std(predict(regressor, test_points) / 1e7 - test_target) < 0.15 * target.std()
    classifier = fit(train_points, train_target > 0, algorithm=algorithm, params=params)
    assert np.mean(predict(classifier, test_points) == (test_target > 0)) > 0.95
