"""Support vector classification and regression, against LIBSVM as scikit-learn wraps it."""

import numpy as np
import pytest
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, SVR

from tests.support.data import public_arrays
from tests.support.models import error_rate, fit, predict, probabilities
from vicinal_models.core.table import Table

KERNELS = [
    {"kernel": "rbf"},
    {"kernel": "linear"},
    {"kernel": "poly", "degree": 2, "coef0": 1},
    {"kernel": "sigmoid", "gamma": 0.02, "coef0": -0.5},
]


def noisy_sine(rows, seed=0):
    """Return points of four columns, and a target that depends on two of them."""
    rng = np.random.default_rng(seed)
    points = rng.normal(1, 1, (rows, 4))
    return points, np.sin(2 * points[:, 0]) + points[:, 1] + rng.normal(0, 0.4, rows)


def fit_like_libsvm(points, target, weights=None, **params):
    """Fit an SVM with neither scaling nor calibration."""
    data = {f"x{index}": column for index, column in enumerate(points.T)}
    options = {"calibrate": False}
    if weights is not None:
        data["w"] = weights
        options["weight_column"] = "w"
    return fit(data, target, algorithm="svm", params={"scale": "none", **params}, **options)


def decision_values(model, points):
    return model.predictor.predict(Table(model.record.columns, points), True).probabilities


@pytest.mark.parametrize("rows", [300, 3500])
@pytest.mark.parametrize("params", KERNELS, ids=lambda params: params["kernel"])
def test_classification_and_regression_reach_the_optimum_of_libsvm(params, rows):
    """The larger problem goes in rounds, with shrinking; or, if it is linear, by coordinate descent."""
    points, target = noisy_sine(rows)
    queries, _ = noisy_sine(200, seed=1)
    weights = np.random.default_rng(2).uniform(0.5, 2, rows)

    classifier = fit_like_libsvm(points, target > 1, weights, c=2, **params)
    oracle = SVC(C=2, **params).fit(points, target > 1, weights)
    assert decision_values(classifier, queries)[:, 1] == pytest.approx(oracle.decision_function(queries), abs=0.03)
    assert classifier.record.details["support_vectors"] == pytest.approx(len(oracle.support_), rel=0.02)

    regressor = fit_like_libsvm(points, target + 50, c=2, epsilon=0.2, **params)
    oracle = SVR(C=2, epsilon=0.2, **params).fit(points, target + 50)
    assert predict(regressor, queries) == pytest.approx(oracle.predict(queries), abs=0.02)
    assert regressor.record.details["converged"]


def test_a_hard_problem_with_many_free_support_vectors_matches_libsvm():
    points, target = noisy_sine(2500)
    queries, _ = noisy_sine(200, seed=1)
    oracle = SVC(C=300, gamma=1.5).fit(points, target > 1)
    model = fit_like_libsvm(points, target > 1, c=300, gamma=1.5)
    assert decision_values(model, queries)[:, 1] == pytest.approx(oracle.decision_function(queries), abs=0.03)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_one_against_the_rest_scores_each_class_by_its_own_machine(public, kernel):
    points, labels = public_arrays("vowel.train")
    queries, _ = public_arrays("vowel.test")
    expected = OneVsRestClassifier(SVC(kernel=kernel)).fit(points, labels).decision_function(queries)
    model = fit_like_libsvm(points, labels, multiclass="ovr", kernel=kernel)
    assert decision_values(model, queries) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_one_against_one_scores_each_class_by_its_smallest_margin(public, kernel):
    points, labels = public_arrays("vowel.train")
    queries, _ = public_arrays("vowel.test")
    by_pair = SVC(kernel=kernel, decision_function_shape="ovo").fit(points, labels).decision_function(queries)
    first, second = np.triu_indices(11, 1)
    margins = np.full((len(queries), 11, 11), np.inf)
    margins[:, first, second] = by_pair
    margins[:, second, first] = -by_pair
    model = fit_like_libsvm(points, labels, kernel=kernel)
    assert decision_values(model, queries) == pytest.approx(margins.min(axis=2), abs=0.02)


def test_it_reads_handwritten_digits(public):
    model = fit(public("zip.train"), "target", algorithm="svm", params={"scale": "none", "c": 10})
    assert error_rate(model, public("zip.test")) <= 0.05


@pytest.mark.parametrize("classes", [2, 3])
def test_across_the_boundary_the_label_is_the_most_probable_class(classes):
    points = np.array([[0.0], [1], [4], [5], [6], [9], [10], [13], [14]])[: 3 * classes]
    model = fit(points, np.arange(3 * classes) // 3, algorithm="svm")
    sweep = np.linspace(-2, 16, 4001)[:, None]
    labels = predict(model, sweep)
    assert np.array_equal(labels, probabilities(model, sweep).argmax(axis=1))
    assert len(set(labels)) == classes


def test_an_ill_scaled_polynomial_ends_and_says_whether_it_converged():
    points = np.array([[3, 5e5], [4, 5e5]] * 3)
    labels = ["A", "B"] * 3
    unscaled = fit_like_libsvm(points, labels, kernel="polynomial", gamma=1).record
    warning_codes = [warning.code for warning in unscaled.warnings]
    assert unscaled.details["converged"] == ("not_converged" not in warning_codes)
    scaled = fit(points, labels, algorithm="svm", params={"kernel": "polynomial"})
    assert predict(scaled, points[:2]).tolist() == ["A", "B"]
