"""Least squares, intervals, and the single-layer learners."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.preprocessing import PolynomialFeatures, scale

import vicinal
from tests.support.data import public_arrays
from tests.support.models import error_rate, fit, predict, probabilities, raw
from vicinal_models.core.errors import InputError
from vicinal_models.serving.predicting import predict_rows

TABLE_1_1 = {
    3: [0.31, 7.99, -25.43, 17.37],
    9: [0.35, 232.37, -5321.83, 48568.31, -231639.30, 640042.26, -1061800.52, 1042400.18, -557682.99, 125201.43],
}
NOT_GAUSSIAN = pytest.mark.xfail(reason="the errors have heavy tails, so a Gaussian interval covers 92.1%")


def learn(algorithm, data, target, **params):
    return fit(data, target, algorithm=algorithm, params=params)


def line(model):
    return [model.record.details["intercept"], *model.record.details["coefficients"].values()]


def plane(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(rows, 3))
    return points, 4 + points @ [1, -2, 0.5] + rng.normal(0, 0.3, rows)


def separable(classes, rows=150, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.arange(rows) % classes
    return rng.uniform(-1, 1, (rows, 2)) + 4 * np.column_stack([np.cos(1.5 * labels), np.sin(1.5 * labels)]), labels


@pytest.mark.parametrize("degree", TABLE_1_1)
def test_bishop_s_table(public, degree):
    model = learn("polynomial", public("prml_curvefitting"), "target", degree=degree)
    assert line(model) == pytest.approx(TABLE_1_1[degree], rel=1e-5, abs=0.005)
    assert list(model.record.details["coefficients"])[:3] == ["x", "x^2", "x^3"]


@settings(max_examples=30)
@given(st.lists(st.integers(-60, 60), min_size=4, max_size=4), st.integers(0, 9))
def test_least_squares_is_right_at_any_magnitude_and_offset(powers, offset):
    (points, target), units = plane(), 10.0 ** np.array(powers)
    moved = (points + 10**offset) * units[:3]
    model, oracle = learn("linear", moved, (target + 10**offset) * units[3]), LinearRegression().fit(points, target)
    assert line(model)[1:] * units[:3] / units[3] == pytest.approx(oracle.coef_, abs=1e-6)
    assert predict(model, moved) / units[3] - 10**offset == pytest.approx(oracle.predict(points), abs=1e-5)


def test_collinear_columns_share_their_coefficient_and_close_ones_are_told_apart():
    points, target = plane()
    oracle = LinearRegression().fit(points, target)
    model = learn("linear", np.column_stack([points, points[:, 0] + 1e9, np.ones(300)]), target)
    assert line(model)[1:] == pytest.approx([oracle.coef_[0] / 2, *oracle.coef_[1:], oracle.coef_[0] / 2, 0], abs=1e-5)
    close = np.column_stack([points[:, 0], points[:, 0] + 1e-9 * points[:, 1]])
    assert predict(learn("linear", close, points[:, 1]), close) == pytest.approx(points[:, 1], abs=1e-5)
    wide = np.random.default_rng(0).normal(size=(5, 20))
    assert predict(learn("linear", wide, target[:5]), wide) == pytest.approx(target[:5])


@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize("l2", [0, 25])
def test_ridge_and_polynomials_agree_with_scikit_learn(degree, l2):
    (points, target), weights = plane(), 3 * np.random.default_rng(1).random(300)
    frame, terms = pd.DataFrame(points + 3, columns=list("abc")), PolynomialFeatures(degree, include_bias=False)
    params = {"degree": degree, "l2": l2, "scale": "none"}
    model = fit(frame.assign(w=weights), target, algorithm="polynomial", params=params, weight_column="w")
    oracle = Ridge(l2, solver="svd").fit(terms.fit_transform(frame), target, weights)
    assert line(model) == pytest.approx([oracle.intercept_, *oracle.coef_], rel=1e-6, abs=1e-8)
    names = [name.replace(" ", " * ") for name in terms.get_feature_names_out()]
    assert list(model.record.details["coefficients"]) == names


def test_categories_get_a_coefficient_each():
    data = pd.DataFrame({"x": np.arange(12.0), "tree": ["oak", "elm", None] * 4})
    details = learn("linear", data, 2 * data.x + np.tile([10, 4, 1], 4) + 0.5).record.details
    assert details["coefficients"] == pytest.approx({"x": 2, "tree is missing": -4, "tree=elm": -1, "tree=oak": 5})


def test_degree_and_penalty_by_cross_validation():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 200)
    assert learn("polynomial", {"x": x}, x**3 - x, degree="cv").record.params["degree"] == 3
    assert learn("polynomial", {"x": x}, x**3 - x + rng.normal(0, 0.3, 200), degree="cv").record.params["degree"] in (
        3,
        4,
    )
    points = rng.normal(size=(2060, 50))
    target = points @ rng.normal(0, 0.2, 50) + rng.normal(size=2060)
    plain, chosen = (learn("linear", points[:60], target[:60], l2=l2) for l2 in (0, "cv"))
    assert np.std(predict(chosen, points) - target) < 0.7 * np.std(predict(plain, points) - target)


def test_a_linear_interval_is_the_textbook_s(client, name):
    points, target = plane(20)
    client.train(name, points, target, algorithm="linear")
    queries, design = np.array([[0.0, 0, 0], [9, 9, 9]]), np.column_stack([np.ones(20), points])
    slopes, (squares,), *_ = np.linalg.lstsq(design, target)
    rows = np.column_stack([np.ones(2), queries])
    spreads = np.sqrt(squares / 16 * (1 + np.diag(rows @ np.linalg.inv(design.T @ design) @ rows.T)))
    for form in (queries, queries.tolist(), pd.DataFrame(queries)):
        found = client.predict(name, form, interval=0.9)
        assert np.array([found.lower, found.upper]) == pytest.approx(
            np.array(stats.t.interval(0.9, 16, rows @ slopes, spreads))
        )


@pytest.mark.parametrize(
    "algorithm", ["linear", pytest.param("polynomial", marks=NOT_GAUSSIAN), "knn", "random_forest", "boosting", "mlp"]
)
def test_intervals_cover_california_housing(public, algorithm):
    frame = public("california_housing").to_pandas().sample(frac=1, random_state=0)
    model, held_out = fit(frame[:15_000], "target", algorithm=algorithm, validation="auto"), frame[15_000:]
    bounds = predict_rows(model, raw(held_out), False, interval=0.9).extras
    assert 0.88 <= held_out.target.between(bounds["lower"], bounds["upper"]).mean() <= 0.92


def test_an_interval_that_cannot_be_given_says_why(local, name):
    points, target = plane(30)
    for options, level, words in [
        ({}, 90, "between 0 and 1"),
        ({}, 0.99, "30 held-out rows support at most 0.9677"),
        ({"validation": None}, 0.9, "Train it with `validation`"),
        ({"algorithm": "polynomial", "params": {"degree": 5}}, 0.9, "as many terms as rows"),
    ]:
        local.train(name, points, target, **options)
        with pytest.raises(vicinal.InvalidArgument, match=words):
            local.predict(name, points, interval=level)
    local.train(name, points, target, validation=None, calibrate=True)
    found = local.predict(local.add_rows(name, points, target), points, interval=0.9)
    assert (found.lower < found.values).all() and list(found.to_pandas()) == ["prediction", "lower", "upper"]


@pytest.mark.parametrize(("name", "l2"), [("spambase.train", 1), ("satellite.train", 0.1), ("iris", 1)])
def test_logistic_reaches_scikit_learn_s_optimum(public, name, l2):
    points, labels = public_arrays(name)
    oracle = LogisticRegression(C=1 / l2, solver="newton-cholesky", tol=1e-12).fit(scale(points), labels)
    model = learn("logistic", points, labels, l2=l2)
    assert probabilities(model, points) == pytest.approx(oracle.predict_proba(scale(points)), abs=2e-3)
    details = model.record.details
    slopes = [details["coefficients"]] if len(oracle.coef_) == 1 else details["coefficients"].values()
    assert np.array([list(each.values()) for each in slopes]) * points.std(axis=0) == pytest.approx(
        oracle.coef_, abs=0.02
    )
    assert details["converged"] and (np.diff(details["learning_curve"]["loss"]) < 0).all()


def test_logistic_on_spambase(public):
    assert error_rate(learn("logistic", public("spambase.train"), "target"), public("spambase.test")) <= 0.079


@pytest.mark.parametrize("batch_size", [1, 32, "all"])
def test_each_kind_of_descent_nears_the_optimum(batch_size):
    points, target = plane(1500)
    model = learn("lms", points * [1, 1e4, 1e-4], target, batch_size=batch_size)
    assert predict(model, points * [1, 1e4, 1e-4]) == pytest.approx(
        LinearRegression().fit(points, target).predict(points), abs=0.03
    )
    labels = np.digitize(target + np.random.default_rng(1).logistic(size=1500), [3, 5])
    best, descended = learn("logistic", points, labels), learn("logistic", points, labels, batch_size=batch_size)
    assert probabilities(descended, points) == pytest.approx(probabilities(best, points), abs=0.03)
    assert model.record.details["converged"] and descended.record.params["solver"] == "descent"


@pytest.mark.parametrize("classes", [2, 4])
def test_the_perceptron_separates_what_can_be_and_stops_on_what_cannot(classes):
    points, labels = separable(classes)
    model = fit(points, labels, algorithm="perceptron", calibrate=False)
    assert np.array_equal(predict(model, points), labels)
    assert {each.code for each in model.record.warnings} <= {"leaking_column"}
    assert model.record.details["learning_curve"]["mistakes"][-1] == 0
    stuck = learn("perceptron", points, np.random.default_rng(0).permutation(labels)).record
    assert [each.code for each in stuck.warnings] == ["not_converged"] and stuck.details["epochs"] < 1000


@pytest.mark.parametrize("averaged", [False, True])
def test_added_rows_follow_rosenblatt_s_rule(local, name, averaged):
    """The first row is learned at once, and passed once more; the rest go by in order."""
    rng = np.random.default_rng(0)
    points, signs = rng.integers(-5, 6, (60, 2)), rng.choice([-1, 1], 60)
    points[:2], signs[:2] = [[1, 0], [-1, 0]], [1, -1]
    params = {"scale": "none", "averaged": averaged}
    first = local.train(
        name, points[:2], signs[:2], algorithm="perceptron", params=params, task="classification", calibrate=False
    )
    weights, steps = np.array([2.0, 0, 0]), 2 * first.details["epochs"]
    total = steps * np.array([*first.details["coefficients"].values(), first.details["intercept"]])
    for point, sign in zip(np.column_stack([points, np.ones(60)])[2:], signs[2:], strict=True):
        weights = weights + sign * point * (sign * (weights @ point) <= 0)
        total, steps = total + weights, steps + 1
    local.add_rows(name, points[2:30], signs[2:30])
    details = local.add_rows(name, points[30:], signs[30:]).details
    assert [*details["coefficients"].values(), details["intercept"]] == pytest.approx(
        total / steps if averaged else weights, abs=1e-4
    )


@pytest.mark.parametrize("algorithm", ["perceptron", "lms", "logistic"])
def test_added_rows_bring_a_class_and_a_category(local, name, algorithm):
    points, labels = separable(3, 3000)
    frame = pd.DataFrame(
        {"kind": np.where(labels == 0, "new", "old"), "u": points[:, 0], "v": points[:, 1], "y": labels}
    )
    local.train(name, frame[labels > 0][:200], "y", algorithm=algorithm)
    model = local.add_rows(name, frame)
    found = local.predict(name, frame, probabilities=True)
    assert model.classes == [0, 1, 2] and np.mean(found.values == labels) > 0.98 and not found.warnings
    assert model.details["coefficients"]["0"]["kind=new"] > 0


def test_lms_follows_a_drift(local, name):
    points, target = plane(2000)
    local.train(name, points, target, algorithm="lms")
    assert local.add_rows(name, points, target + 3).details["intercept"] == pytest.approx(7, abs=0.1)


@pytest.mark.parametrize("algorithm", ["lms", "mlp"])
def test_a_fit_that_diverges_registers_nothing_and_one_cut_short_says_so(local, name, algorithm):
    points, target = plane()
    params = {"learning_rate": 100} | ({"optimizer": "momentum"} if algorithm == "mlp" else {})
    with pytest.raises(vicinal.InvalidArgument, match="diverged"):
        local.train(name, points, target * 1e12, algorithm=algorithm, params=params)
    assert not list(local.list_models(name))
    assert local.train(name, points, target * 1e12, algorithm=algorithm).metrics["r2"] > 0.95
    short = local.train(name, points, target, algorithm=algorithm, params={"epochs": 2})
    assert [each.code for each in short.warnings] == ["not_converged"] and not short.details["converged"]


def test_too_many_terms_are_refused_at_once():
    with pytest.raises(InputError, match="lower `degree`"):
        learn("polynomial", np.random.default_rng(0).random((20, 300)), np.arange(20) / 3, degree=20)
