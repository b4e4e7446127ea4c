"""CART and ID3."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.support.models import error_rate, fit, predict, probabilities
from tests.support.trees import fit_tree, noisy_table
from vicinal_models.core.errors import InputError


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize("limits", [{"max_depth": 4}, {"min_rows": 15}, {"pruning": 0.004}], ids=str)
def test_cart_matches_scikit_learn(criterion, limits):
    """Random weights keep any two splits from tying."""
    points, target = noisy_table(2000)
    weights = np.random.default_rng(1).integers(32, 128, 2000) / 64
    is_regression = criterion == "squared_error"
    target = target if is_regression else np.digitize(target, [-0.5, 0.5])
    options = {"max_depth": limits.get("max_depth"), "min_samples_leaf": limits.get("min_rows", 1)}
    estimator = DecisionTreeRegressor if is_regression else DecisionTreeClassifier
    oracle = estimator(criterion=criterion, ccp_alpha=limits.get("pruning", 0), **options)
    oracle.fit(points, target, weights)
    frame = pd.DataFrame(points).add_prefix("x")
    model = fit(
        frame.assign(w=weights), target, algorithm="cart", params={"criterion": criterion, **limits}, weight_column="w"
    )
    if is_regression:
        assert predict(model, frame) == pytest.approx(oracle.predict(points), abs=1e-6)
    else:
        assert probabilities(model, frame) == pytest.approx(oracle.predict_proba(points), abs=1e-6)
    details = model.record.details
    assert (details["leaves"], details["depth"]) == (oracle.get_n_leaves(), oracle.get_depth())
    assert list(details["importances"].values()) == pytest.approx(oracle.feature_importances_, abs=0.01)


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from([0, 2, 4]), st.sampled_from([12, 300]), st.booleans())
def test_a_stump_is_the_best_split_with_categories_and_missing_values(seed, classes, rows, as_categories):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, 7, rows)
    target = (rng.random(7)[codes] + rng.random(rows)) / 2
    outcomes = np.eye(classes)[(target * classes).astype(int)] if classes else target[:, None]
    column = pd.Series(np.where(codes == 6, np.nan, codes), dtype="category" if as_categories else float)
    subsets = [subset for size in range(1, 7) for subset in itertools.combinations(range(7), size)]

    def is_below_a_threshold(subset):
        numbers = set(subset) - {6}
        return numbers == set(range(len(numbers)))

    if not as_categories:
        subsets = [subset for subset in subsets if is_below_a_threshold(subset)]

    def impurity(left):
        return sum(side.var(axis=0).sum() * len(side) for side in (outcomes[left], outcomes[~left]) if len(side))

    truth = outcomes.argmax(axis=1) if classes else target
    task = "classification" if classes else "regression"
    model = fit({"x": column}, truth, algorithm="cart", params={"max_depth": 1}, task=task)
    found = probabilities(model, {"x": column}) if classes else predict(model, {"x": column})[:, None]
    wanted = outcomes[:, outcomes.any(axis=0)]
    least_impurity = min(impurity(np.isin(codes, subset)) for subset in subsets)
    assert np.square(found - wanted).sum() == pytest.approx(least_impurity)


def test_pruned_cart_on_spambase(public):
    model = fit_tree(public("spambase.train"), "target", pruning="cv")
    assert error_rate(model, public("spambase.test")) <= 0.095
    assert model.record.details["leaves"] < fit_tree(public("spambase.train"), "target").record.details["leaves"]
    assert model.record.params["pruning"] in model.record.details["pruning_curve"]["pruning"]


def test_a_criterion_must_suit_the_task():
    with pytest.raises(InputError, match="gini `criterion` is not for regression"):
        fit_tree(*noisy_table(20), criterion="gini")


def test_id3_builds_the_published_tennis_tree(public):
    table = public("play_tennis")
    details = fit_tree(table, "target", "id3").record.details
    gains = {"outlook": 0.247, "humidity": 0.152, "windy": 0.048, "temperature": 0.029}
    assert details["root_gains"] == pytest.approx(gains, abs=0.001)
    assert details["rules"] == [
        "if outlook = 'overcast' then target = 'yes' (100% of 4 rows)",
        "if outlook = 'rainy' and windy = False then target = 'yes' (100% of 3 rows)",
        "if outlook = 'rainy' and windy = True then target = 'no' (100% of 2 rows)",
        "if outlook = 'sunny' and humidity = 'high' then target = 'no' (100% of 3 rows)",
        "if outlook = 'sunny' and humidity = 'normal' then target = 'yes' (100% of 2 rows)",
    ]
    assert details["depth"] == 2 and details["graphviz"].count("n0 -> ") == 3


def test_the_gain_ratio_does_not_favour_many_values():
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2
    data = {
        "day": [f"d{row % 200}" for row in range(400)],
        "hint": labels ^ (rng.random(400) < 0.05),
        "noise": rng.random(400),
    }
    roots = [
        fit_tree(data, labels, "id3", criterion=each).record.details["rules"][0].split()[1]
        for each in ("gain", "gain_ratio")
    ]
    assert roots == ["day", "hint"]
