"""Columns with many categories: memory grows only with the rows, and models still learn from those columns."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

from tests.support.models import assert_damage_is_refused, fit, packed, predict, probabilities, raw
from tests.support.shops import shops
from vicinal_models.algorithms.catalogue import ALGORITHMS
from vicinal_models.features import design_matrix
from vicinal_models.serving.model import Model
from vicinal_models.serving.predicting import predict_rows

SPARSE = ["linear", "polynomial", "logistic", "perceptron", "lms"]
ENCODED = ["svm", "mlp", "lvq", "kmeans_prototypes", "rbf_network", "bayesian_svm", "model_tree"]
COUNTED = ["aode", "bayes_net", "gaussian_mixture"]


def target_for(algorithm, numbers):
    return numbers > 0 if "classification" in ALGORITHMS[algorithm].tasks else numbers


def quality(model, frame, truth):
    """Return a classifier's accuracy, or a regressor's r²."""
    found = predict(model, frame)
    return np.mean(found == truth) if model.record.classes else 1 - np.mean((found - truth) ** 2) / truth.var()


def one_hot(frame):
    numbers = frame.select_dtypes("number")
    return pd.concat(
        [(numbers - numbers.mean()) / numbers.std(ddof=0), pd.get_dummies(frame.drop(columns=list(numbers)))], axis=1
    ).to_numpy(float)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", SPARSE + ENCODED + COUNTED)
def test_an_informative_column_is_learned_in_little_memory(algorithm):
    small, effects = shops(900, 300)
    predict(fit(small, target_for(algorithm, effects), algorithm=algorithm, validation="auto"), small)
    (frame, effects), (later, later_effects) = shops(12_000, 2000), shops(4000, 2000, seed=1)
    tracemalloc.start()
    try:
        model = fit(frame, target_for(algorithm, effects), algorithm=algorithm, validation="auto")
        found = quality(model, later, target_for(algorithm, later_effects))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # Indicators alone would take 192 MB. An SVM's cache of 34 MB does not depend on the categories.
    assert peak < 70e6 and found > 0.95


def test_an_uninformative_column_does_not_harm_a_model_tree():
    (frame, _), (later, _) = shops(3000, 1000), shops(3000, 1000, seed=1)
    rng = np.random.default_rng(2)
    targets, truth = (each["a"].abs().to_numpy() + rng.normal(0, 0.5, 3000) for each in (frame, later))
    with_shops, without = (
        quality(fit(each, targets, algorithm="model_tree"), later, truth)
        for each in (frame, frame.drop(columns="shop"))
    )
    assert with_shops > without - 0.025


@pytest.mark.parametrize("algorithm", ["svm", "mlp", "lvq", "rbf_network"])
def test_an_uninformative_column_does_no_harm(algorithm):
    (frame, _), (later, _) = shops(3000, 1000), shops(3000, 1000, seed=1)
    rng = np.random.default_rng(2)
    labels, truth = (each["a"].to_numpy() + rng.normal(size=3000) > 0 for each in (frame, later))
    with_shops = quality(fit(frame, labels, algorithm=algorithm), later, truth)
    assert with_shops > quality(fit(frame.drop(columns="shop"), labels, algorithm=algorithm), later, truth) - 0.025


@pytest.mark.parametrize("algorithm", ["svm", "mlp"])
def test_a_category_that_only_sets_a_slope_is_learned(algorithm):
    (frame, effects), (later, later_effects) = shops(6000, 300), shops(2000, 300, seed=1)
    model = fit(frame, effects * frame["b"].to_numpy() > 0, algorithm=algorithm)
    assert quality(model, later, later_effects * later["b"].to_numpy() > 0) > 0.9


def test_many_classes_are_told_apart_by_their_shops():
    (frame, effects), (later, later_effects) = shops(4000, 400), shops(1000, 400, seed=1)
    labels, truth = (np.char.add("c", (each * 1e6 % 40).astype(int).astype(str)) for each in (effects, later_effects))
    assert quality(fit(frame, labels, algorithm="lvq"), later, truth) > 0.98


@pytest.mark.parametrize("l2", [0, 3])
@pytest.mark.parametrize("second", [False, True])
def test_sparse_least_squares_is_scikit_learn_s(l2, second):
    frame, effects = shops(2400, 300)
    if second:
        frame["seller"] = shops(2400, 280, seed=2)[0]["shop"]
    target = 50 + effects + frame["a"].to_numpy() + np.random.default_rng(3).normal(size=2400)
    oracle = (Ridge(l2) if l2 else LinearRegression()).fit(one_hot(frame), target)
    model = fit(frame, target, algorithm="linear", params={"l2": l2})
    assert predict(model, frame) == pytest.approx(oracle.predict(one_hot(frame)), abs=1e-5)


def test_sparse_logistic_regression_is_scikit_learn_s():
    frame, effects = shops(2400, 300)
    for labels in (effects + frame["a"] > 0, np.digitize(effects + frame["a"], [-1, 1])):
        oracle = LogisticRegression(tol=1e-10, max_iter=2000).fit(one_hot(frame), labels)
        model = fit(frame, np.asarray(labels), algorithm="logistic", task="classification")
        assert probabilities(model, frame) == pytest.approx(oracle.predict_proba(one_hot(frame)), abs=3e-3)


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [("linear", {}), ("polynomial", {}), ("linear", {"l2": 2}), ("lms", {}), ("lms", {"batch_size": 20, "l2": 1})],
)
def test_sparse_rows_give_the_model_that_dense_ones_do(algorithm, params, monkeypatch):
    frame, effects = shops(1800, 300)
    frame.loc[::50, ["shop", "b"]] = None
    target = effects + frame["a"].to_numpy() ** 2 + np.random.default_rng(3).normal(size=1800)
    later = shops(200, 300, seed=1)[0]
    later.loc[:9, "shop"] = "unseen"

    def answers():
        model = fit(frame, target, algorithm=algorithm, params=params)
        upper = [] if algorithm == "lms" else predict_rows(model, raw(later[10:]), False, interval=0.9).extras["upper"]
        return [*predict(model, later), *upper, *model.record.details["coefficients"].values()]

    sparse = answers()
    monkeypatch.setattr(design_matrix, "high_cardinality", lambda columns: [])
    assert sparse == pytest.approx(answers(), abs=0.05 if algorithm == "lms" else 2e-3)


@pytest.mark.parametrize("algorithm", ["logistic", "mlp", "svm", "linear"])
def test_a_version_that_was_stored_with_dense_indicators_keeps_its_answers(algorithm, monkeypatch):
    frame, effects = shops(900, 300)
    with monkeypatch.context() as patch:
        patch.setattr(design_matrix, "high_cardinality", lambda columns: [])
        manifest, segments = packed(frame, target_for(algorithm, effects), algorithm=algorithm)
        answer = probabilities if manifest.record.classes else predict
        before = answer(Model.load(manifest, segments.__getitem__), frame)
    assert answer(Model.load(manifest, segments.__getitem__), frame) == pytest.approx(before, abs=1e-12)


@pytest.mark.parametrize("algorithm", ["linear", "logistic", "lvq", "aode"])
def test_damage_is_refused(algorithm):
    frame, effects = shops(3300, 1100)
    assert_damage_is_refused(*packed(frame, target_for(algorithm, effects), algorithm=algorithm))


@pytest.mark.parametrize("algorithm", SPARSE + ENCODED + COUNTED)
def test_the_shop_may_be_the_only_column(algorithm):
    frame, effects = shops(6000, 1200)
    target = target_for(algorithm, effects)
    model = fit(frame[["shop"]], target, algorithm=algorithm)
    assert quality(model, frame, target) > 0.95
    assert len(predict(model, {"shop": ["unseen", None]})) == 2


@pytest.mark.slow
def test_a_recurrent_network_learns_from_a_shop_beside_its_sequence():
    pytest.importorskip("jax")
    frame, effects = shops(1800, 300)
    data = {"steps": frame[["a", "b"]].to_numpy().tolist(), "shop": frame["shop"].tolist()}
    assert quality(fit(data, effects > 0, algorithm="rnn", params={"epochs": 3, "hidden": 8}), data, effects > 0) > 0.95


def test_shops_are_learned_when_validation_holds_out_whole_regions():
    frame, effects = shops(2400, 400)
    frame = frame.assign(region=frame["shop"].str[-1], y=effects > 0)
    assert quality(fit(frame, "y", algorithm="svm", group_column="region"), frame, frame["y"]) > 0.98


def test_clustering_takes_many_categories_without_a_target():
    frame, _ = shops(600, 300)
    model = fit(frame, None, algorithm="support_vector_clustering")
    assert len(predict(model, frame)) == len(frame)
