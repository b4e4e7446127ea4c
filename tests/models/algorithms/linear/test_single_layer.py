"""Logistic regression, the perceptron and LMS: their fits, and their updates."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import scale

import vicinal
from tests.models.algorithms.linear.support import fit_with, noisy_plane
from tests.support.data import public_arrays
from tests.support.models import error_rate, fit, predict, probabilities


def separable_classes(class_count, rows=150):
    """Return points and labels, with each class in its own square around a circle."""
    labels = np.arange(rows) % class_count
    centres = 4 * np.column_stack([np.cos(1.5 * labels), np.sin(1.5 * labels)])
    return np.random.default_rng(0).uniform(-1, 1, (rows, 2)) + centres, labels


def weights_and_bias(details):
    return np.array([*details["coefficients"].values(), details["intercept"]])


@pytest.mark.parametrize(("dataset", "l2"), [("spambase.train", 1), ("satellite.train", 0.1), ("iris", 1)])
def test_logistic_reaches_the_same_optimum_as_scikit_learn(public, dataset, l2):
    points, labels = public_arrays(dataset)
    oracle = LogisticRegression(alpha=l2, solver="newton-cholesky", tol=1e-12).fit(scale(points), labels)
    model = fit_with("logistic", points, labels, l2=l2)
    assert probabilities(model, points) == pytest.approx(oracle.predict_proba(scale(points)), abs=2e-3)

    details = model.record.details
    equations = [details["coefficients"]] if len(oracle.coef_) == 1 else details["coefficients"].values()
    coefficients = np.array([list(equation.values()) for equation in equations])
    assert coefficients * points.std(axis=0) == pytest.approx(oracle.coef_, abs=0.02)
    assert details["converged"]
    assert (np.diff(details["learning_curve"]["loss"]) < 0).all()


def test_logistic_on_spambase(public):
    assert error_rate(fit_with("logistic", public("spambase.train"), "target"), public("spambase.test")) <= 0.079


@pytest.mark.parametrize("batch_size", [1, 32, "all"])
def test_lms_nears_the_least_squares_solution(batch_size):
    points, target = noisy_plane(1500)
    rescaled = points * [1, 1e4, 1e-4]
    model = fit_with("lms", rescaled, target, batch_size=batch_size)
    assert predict(model, rescaled) == pytest.approx(LinearRegression().fit(points, target).predict(points), abs=0.03)
    assert model.record.details["converged"]


@pytest.mark.parametrize("batch_size", [1, 32, "all"])
def test_logistic_by_gradient_descent_nears_the_lbfgs_solution(batch_size):
    points, target = noisy_plane(1500)
    labels = np.digitize(target + np.random.default_rng(1).logistic(size=1500), [3, 5])
    by_lbfgs = fit_with("logistic", points, labels)
    by_descent = fit_with("logistic", points, labels, batch_size=batch_size)
    assert probabilities(by_descent, points) == pytest.approx(probabilities(by_lbfgs, points), abs=0.03)
    assert by_descent.record.params["solver"] == "descent"


@pytest.mark.parametrize("class_count", [2, 4])
def test_the_perceptron_separates_separable_classes(class_count):
    points, labels = separable_classes(class_count)
    model = fit(points, labels, algorithm="perceptron", calibrate=False)
    assert np.array_equal(predict(model, points), labels)
    assert {warning.code for warning in model.record.warnings} <= {"leaking_column"}
    assert model.record.details["learning_curve"]["mistakes"][-1] == 0


@pytest.mark.parametrize("class_count", [2, 4])
def test_the_perceptron_stops_early_on_inseparable_classes(class_count):
    points, labels = separable_classes(class_count)
    record = fit_with("perceptron", points, np.random.default_rng(0).permutation(labels)).record
    assert [warning.code for warning in record.warnings] == ["not_converged"]
    assert record.details["epochs"] < 1000


@pytest.mark.parametrize("averaged", [False, True])
def test_added_rows_follow_the_perceptron_rule(local, name, averaged):
    """Training on the first two rows gives the weights (2, 0) in either order. The others are then added in order."""
    rng = np.random.default_rng(0)
    points = rng.integers(-5, 6, (60, 2))
    signs = rng.choice([-1, 1], 60)
    points[:2] = [[1, 0], [-1, 0]]
    signs[:2] = [1, -1]
    params = {"scale": "none", "averaged": averaged}
    first = local.train(
        name, points[:2], signs[:2], algorithm="perceptron", params=params, task="classification", calibrate=False
    )

    weights = np.array([2.0, 0, 0])
    steps = 2 * first.details["epochs"]
    weight_sum = steps * weights_and_bias(first.details)
    for point, sign in zip(np.column_stack([points, np.ones(60)])[2:], signs[2:], strict=True):
        if sign * (weights @ point) <= 0:
            weights += sign * point
        weight_sum += weights
        steps += 1
    expected = weight_sum / steps if averaged else weights

    local.add_rows(name, points[2:30], signs[2:30])
    details = local.add_rows(name, points[30:], signs[30:]).details
    assert weights_and_bias(details) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("algorithm", ["perceptron", "lms", "logistic"])
def test_added_rows_may_bring_a_new_class_and_a_new_category(local, name, algorithm):
    points, labels = separable_classes(3, 3000)
    kinds = np.where(labels == 0, "new", "old")
    frame = pd.DataFrame({"kind": kinds, "u": points[:, 0], "v": points[:, 1], "y": labels})
    local.train(name, frame[labels > 0][:200], "y", algorithm=algorithm)
    model = local.add_rows(name, frame)
    prediction = local.predict(name, frame, probabilities=True)
    assert model.classes == [0, 1, 2]
    assert np.mean(prediction.values == labels) > 0.98
    assert not prediction.warnings
    assert model.details["coefficients"]["0"]["kind=new"] > 0


def test_lms_follows_a_drifting_target(local, name):
    points, target = noisy_plane(2000)
    local.train(name, points, target, algorithm="lms")
    assert local.add_rows(name, points, target + 3).details["intercept"] == pytest.approx(7, abs=0.1)


@pytest.mark.parametrize(("algorithm", "params"), [("lms", {}), ("mlp", {"optimizer": "momentum"})])
def test_a_fit_that_diverges_registers_nothing(local, name, algorithm, params):
    points, target = noisy_plane()
    with pytest.raises(vicinal.InvalidArgument, match="diverged"):
        local.train(name, points, target * 1e12, algorithm=algorithm, params=params | {"learning_rate": 100})
    assert not list(local.list_models(name))
    assert local.train(name, points, target * 1e12, algorithm=algorithm).metrics["r2"] > 0.95


@pytest.mark.parametrize("algorithm", ["lms", "mlp"])
def test_a_fit_with_too_few_epochs_warns(local, name, algorithm):
    points, target = noisy_plane()
    model = local.train(name, points, target, algorithm=algorithm, params={"epochs": 2})
    assert [warning.code for warning in model.warnings] == ["not_converged"]
    assert not model.details["converged"]
