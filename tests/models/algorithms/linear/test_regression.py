"""Linear and polynomial regression, and prediction intervals."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.preprocessing import PolynomialFeatures

import vicinal
from tests.models.algorithms.linear.support import fit_with, noisy_plane
from tests.support.models import fit, predict, raw
from vicinal_models.core.errors import InputError
from vicinal_models.serving.predicting import predict_rows

# The coefficients by degree, from table 1.1 of Bishop's Pattern Recognition and Machine Learning.
BISHOP_COEFFICIENTS = {
    3: [0.31, 7.99, -25.43, 17.37],
    9: [0.35, 232.37, -5321.83, 48568.31, -231639.30, 640042.26, -1061800.52, 1042400.18, -557682.99, 125201.43],
}
NOT_GAUSSIAN = pytest.mark.xfail(reason="the errors have heavy tails, so a Gaussian interval covers 92.1%")


def equation(model):
    """Return the intercept, followed by the coefficients."""
    return [model.record.details["intercept"], *model.record.details["coefficients"].values()]


@pytest.mark.parametrize("degree", BISHOP_COEFFICIENTS)
def test_polynomials_reproduce_the_coefficients_in_bishop(public, degree):
    model = fit_with("polynomial", public("prml_curvefitting"), "target", degree=degree)
    assert equation(model) == pytest.approx(BISHOP_COEFFICIENTS[degree], rel=1e-5, abs=0.005)
    assert list(model.record.details["coefficients"])[:3] == ["x", "x^2", "x^3"]


@settings(max_examples=30)
@given(st.lists(st.integers(-60, 60), min_size=4, max_size=4), st.integers(0, 9))
def test_least_squares_is_right_at_any_magnitude_and_offset(unit_exponents, offset_exponent):
    points, target = noisy_plane()
    column_units = 10.0 ** np.array(unit_exponents[:3])
    target_unit = 10.0 ** unit_exponents[3]
    offset = 10**offset_exponent
    moved = (points + offset) * column_units
    model = fit_with("linear", moved, (target + offset) * target_unit)
    oracle = LinearRegression().fit(points, target)
    assert equation(model)[1:] * column_units / target_unit == pytest.approx(oracle.coef_, abs=1e-6)
    assert predict(model, moved) / target_unit - offset == pytest.approx(oracle.predict(points), abs=1e-5)


def test_collinear_columns_share_their_coefficient():
    points, target = noisy_plane()
    first, *others = LinearRegression().fit(points, target).coef_
    model = fit_with("linear", np.column_stack([points, points[:, 0] + 1e9, np.ones(300)]), target)
    assert equation(model)[1:] == pytest.approx([first / 2, *others, first / 2, 0], abs=1e-5)


def test_nearly_collinear_columns_are_told_apart():
    points, _ = noisy_plane()
    close = np.column_stack([points[:, 0], points[:, 0] + 1e-9 * points[:, 1]])
    assert predict(fit_with("linear", close, points[:, 1]), close) == pytest.approx(points[:, 1], abs=1e-5)


def test_more_columns_than_rows_fit_exactly():
    _, target = noisy_plane()
    wide = np.random.default_rng(0).normal(size=(5, 20))
    assert predict(fit_with("linear", wide, target[:5]), wide) == pytest.approx(target[:5])


@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize("l2", [0, 25])
def test_ridge_and_polynomials_agree_with_scikit_learn(degree, l2):
    points, target = noisy_plane()
    weights = 3 * np.random.default_rng(1).random(300)
    frame = pd.DataFrame(points + 3, columns=list("abc"))
    params = {"degree": degree, "l2": l2, "scale": "none"}
    model = fit(frame.assign(w=weights), target, algorithm="polynomial", params=params, weight_column="w")
    terms = PolynomialFeatures(degree, include_bias=False)
    oracle = Ridge(l2, solver="svd").fit(terms.fit_transform(frame), target, weights)
    assert equation(model) == pytest.approx([oracle.intercept_, *oracle.coef_], rel=1e-6, abs=1e-8)
    names = [name.replace(" ", " * ") for name in terms.get_feature_names_out()]
    assert list(model.record.details["coefficients"]) == names


def test_categories_get_a_coefficient_each():
    data = pd.DataFrame({"x": np.arange(12.0), "tree": ["oak", "elm", None] * 4})
    details = fit_with("linear", data, 2 * data.x + np.tile([10, 4, 1], 4) + 0.5).record.details
    assert details["coefficients"] == pytest.approx({"x": 2, "tree is missing": -4, "tree=elm": -1, "tree=oak": 5})


def test_cross_validation_chooses_the_degree_and_the_penalty():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 200)
    exact = fit_with("polynomial", {"x": x}, x**3 - x, degree="cv")
    noisy = fit_with("polynomial", {"x": x}, x**3 - x + rng.normal(0, 0.3, 200), degree="cv")
    assert exact.record.params["degree"] == 3
    assert noisy.record.params["degree"] in (3, 4)

    points = rng.normal(size=(2060, 50))
    target = points @ rng.normal(0, 0.2, 50) + rng.normal(size=2060)
    unpenalised = fit_with("linear", points[:60], target[:60], l2=0)
    penalised = fit_with("linear", points[:60], target[:60], l2="cv")
    assert np.std(predict(penalised, points) - target) < 0.7 * np.std(predict(unpenalised, points) - target)


def test_too_many_terms_are_refused_at_once():
    with pytest.raises(InputError, match="lower `degree`"):
        fit_with("polynomial", np.random.default_rng(0).random((20, 300)), np.arange(20) / 3, degree=20)


def test_a_linear_interval_is_the_textbook_t_interval(client, name):
    points, target = noisy_plane(20)
    client.train(name, points, target, algorithm="linear")
    queries = np.array([[0.0, 0, 0], [9, 9, 9]])

    design = np.column_stack([np.ones(20), points])
    query_design = np.column_stack([np.ones(2), queries])
    coefficients, (residual_squares,), *_ = np.linalg.lstsq(design, target)
    residual_freedom = 20 - 4
    leverages = np.diag(query_design @ np.linalg.inv(design.T @ design) @ query_design.T)
    standard_errors = np.sqrt(residual_squares / residual_freedom * (1 + leverages))
    expected = np.array(stats.t.interval(0.9, residual_freedom, query_design @ coefficients, standard_errors))

    for form in (queries, queries.tolist(), pd.DataFrame(queries)):
        prediction = client.predict(name, form, interval=0.9)
        assert np.array([prediction.lower, prediction.upper]) == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "algorithm", ["linear", pytest.param("polynomial", marks=NOT_GAUSSIAN), "knn", "random_forest", "boosting", "mlp"]
)
def test_intervals_cover_california_housing(public, algorithm):
    frame = public("california_housing").to_pandas().sample(frac=1, random_state=0)
    model = fit(frame[:15_000], "target", algorithm=algorithm, validation="auto")
    held_out = frame[15_000:]
    bounds = predict_rows(model, raw(held_out), False, interval=0.9).extras
    assert 0.88 <= held_out.target.between(bounds["lower"], bounds["upper"]).mean() <= 0.92


def test_an_interval_that_cannot_be_given_says_why(local, name):
    points, target = noisy_plane(30)
    for options, level, message in [
        ({}, 90, "between 0 and 1"),
        ({}, 0.99, "30 held-out rows support at most 0.9677"),
        ({"validation": None}, 0.9, "Train it with `validation`"),
        ({"algorithm": "polynomial", "params": {"degree": 5}}, 0.9, "as many terms as rows"),
    ]:
        local.train(name, points, target, **options)
        with pytest.raises(vicinal.InvalidArgument, match=message):
            local.predict(name, points, interval=level)


def test_a_calibrated_model_keeps_its_intervals_after_added_rows(local, name):
    points, target = noisy_plane(30)
    local.train(name, points, target, validation=None, calibrate=True)
    prediction = local.predict(local.add_rows(name, points, target), points, interval=0.9)
    assert (prediction.lower < prediction.values).all()
    assert list(prediction.to_pandas()) == ["prediction", "lower", "upper"]
