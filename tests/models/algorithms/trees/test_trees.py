"""Single trees: CART, ID3, CHAID and model trees."""

import itertools
import math
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.support.data import PENGUINS
from tests.support.models import error_rate, fit, predict, probabilities
from vicinal_models.algorithms.trees.significance import log_chi_squared_tail, log_f_tail, log_groupings
from vicinal_models.core.errors import InputError


def tree(data, target, algorithm="cart", **params):
    return fit(data, target, algorithm=algorithm, params=params)


def noisy(rows, seed=0):
    """In float32, which is all that scikit-learn keeps."""
    rng = np.random.default_rng(seed)
    points = np.column_stack([rng.normal(size=(rows, 3)), rng.integers(0, 9, rows)]).astype(np.float32)
    return points, np.sin(points[:, 0]) + points[:, 1] * (points[:, 3] > 4) + rng.normal(0, 0.5, rows)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize("limits", [{"max_depth": 4}, {"min_rows": 15}, {"pruning": 0.004}], ids=str)
def test_cart_is_scikit_learn_s_tree(criterion, limits):
    """Random weights keep any two splits from tying."""
    (points, target), weights = noisy(2000), np.random.default_rng(1).integers(32, 128, 2000) / 64
    is_numeric = criterion == "squared_error"
    target = target if is_numeric else np.digitize(target, [-0.5, 0.5])
    options = {"max_depth": limits.get("max_depth"), "min_samples_leaf": limits.get("min_rows", 1)}
    kind = DecisionTreeRegressor if is_numeric else DecisionTreeClassifier
    oracle = kind(criterion=criterion, ccp_alpha=limits.get("pruning", 0), **options).fit(points, target, weights)
    frame = pd.DataFrame(points).add_prefix("x")
    model = fit(
        frame.assign(w=weights), target, algorithm="cart", params={"criterion": criterion, **limits}, weight_column="w"
    )
    if is_numeric:
        assert predict(model, frame) == pytest.approx(oracle.predict(points), abs=1e-6)
    else:
        assert probabilities(model, frame) == pytest.approx(oracle.predict_proba(points), abs=1e-6)
    details = model.record.details
    assert (details["leaves"], details["depth"]) == (oracle.get_n_leaves(), oracle.get_depth())
    assert list(details["importances"].values()) == pytest.approx(oracle.feature_importances_, abs=0.01)


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from([0, 2, 4]), st.sampled_from([12, 300]), st.booleans())
def test_a_stump_is_the_best_of_all_splits_with_categories_and_gaps(seed, classes, rows, as_categories):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, 7, rows)
    target = (rng.random(7)[codes] + rng.random(rows)) / 2
    outcomes = np.eye(classes)[(target * classes).astype(int)] if classes else target[:, None]
    column = pd.Series(np.where(codes == 6, np.nan, codes), dtype="category" if as_categories else float)
    subsets = [own for size in range(1, 7) for own in itertools.combinations(range(7), size)]
    subsets = [own for own in subsets if as_categories or set(own) - {6} == set(range(len(set(own) - {6})))]

    def impurity(left):
        return sum(side.var(axis=0).sum() * len(side) for side in (outcomes[left], outcomes[~left]) if len(side))

    truth, task = (outcomes.argmax(axis=1), "classification") if classes else (target, "regression")
    model = fit({"x": column}, truth, algorithm="cart", params={"max_depth": 1}, task=task)
    found = probabilities(model, {"x": column}) if classes else predict(model, {"x": column})[:, None]
    wanted = outcomes[:, outcomes.any(axis=0)]
    assert np.square(found - wanted).sum() == pytest.approx(min(impurity(np.isin(codes, own)) for own in subsets))


@pytest.mark.parametrize("algorithm", ["cart", "id3", "chaid", "random_forest", "boosting"])
@pytest.mark.parametrize("pair", [(1e-9, 3e-9), (1700000001, 1700000002), (1.0, math.nextafter(1, 2))], ids=str)
def test_close_values_are_split(algorithm, pair):
    data = {"x": [*pair] * 20, "y": ["A", "B"] * 20}
    assert predict(tree(data, "y", algorithm), {"x": list(pair) * 5}).tolist() == ["A", "B"] * 5


@pytest.mark.parametrize("count", [4, 31, 32, 255, 256])
@pytest.mark.parametrize("algorithm", ["cart", "id3", "chaid"])
def test_alternating_categories_split_perfectly_at_depth_one(algorithm, count):
    codes = np.arange(count).repeat(10 + 10 * (np.arange(count) % 2))
    data = {
        "x": [f"c{code:03}" for code in codes],
        "noise": np.random.default_rng(0).random(len(codes)),
        "y": codes % 2 == 0,
    }
    model = tree(data, "y", algorithm, max_depth=1)
    assert np.array_equal(predict(model, data), data["y"])
    for rows in (1, 100):
        strangers = {"x": ["new", None] * rows, "noise": [0.5] * 2 * rows}
        assert probabilities(model, strangers)[:, 1] == pytest.approx(data["y"].mean())


@pytest.mark.parametrize("algorithm", ["cart", "id3", "chaid"])
@pytest.mark.parametrize("rows", [1, 50])
def test_a_value_with_no_rule_gets_its_node_s_own_distribution(algorithm, rows):
    cases = [("n", "oak", 0, "A")] * 60 + [("n", "elm", 0, "B")] * 20 + [("s", "fir", 0, "C")] * 15
    cases += (
        [("s", "oak", 0, "C")] * 60
        + [("s", "elm", 0, "C")] * 60
        + [("s", "oak", 1, "D")] * 30
        + [("s", "elm", 1, "D")] * 15
    )
    model = tree(pd.DataFrame(cases, columns=["side", "tree", "x", "y"]), "y", algorithm)
    queries = [("n", "fir", 0), ("n", None, 0), ("s", "oak", None), (None, "oak", 0)] * rows
    expected = [[0.75, 0.25, 0, 0]] * 2 + [[0, 0, 0.75, 0.25], np.array([60, 20, 135, 45]) / 260]
    assert probabilities(model, pd.DataFrame(queries, columns=["side", "tree", "x"]))[:4] == pytest.approx(
        np.array(expected)
    )


@pytest.mark.parametrize("algorithm", ["cart", "id3", "random_forest"])
def test_a_degenerate_tree_meets_no_recursion_limit(local, name, algorithm):
    points, labels = np.arange(3000.0)[:, None], np.arange(3000) % 2
    model = local.train(name, points, labels, algorithm=algorithm, validation=None)
    assert np.array_equal(local.predict(name, points).values, labels) or algorithm == "random_forest"
    assert model.details.get("depth", 2999) == 2999


def test_a_column_of_ticket_numbers_does_not_win(public):
    model = fit(public("titanic"), "target", algorithm="random_forest", task="classification", validation=5)
    assert "Ticket" in model.record.details["importances"] and model.record.metrics["accuracy"] > 0.8


def test_pruned_cart_on_spambase(public):
    model = tree(public("spambase.train"), "target", pruning="cv")
    assert error_rate(model, public("spambase.test")) <= 0.095
    assert model.record.details["leaves"] < tree(public("spambase.train"), "target").record.details["leaves"]
    assert model.record.params["pruning"] in model.record.details["pruning_curve"]["pruning"]


def test_id3_builds_quinlan_s_tree(public):
    table = public("play_tennis")
    details = tree(table, "target", "id3").record.details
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
        tree(data, labels, "id3", criterion=each).record.details["rules"][0].split()[1]
        for each in ("gain", "gain_ratio")
    ]
    assert roots == ["day", "hint"]


def test_rules_are_in_the_user_s_terms_and_say_what_the_tree_does():
    birds = pd.read_csv(PENGUINS).dropna()
    model, covered = tree(birds, "species"), 0
    for rule in model.record.details["rules"]:
        conditions, label, count = re.fullmatch(
            r"if (.*) then species = '(\w+)' \(100% of (\d+) rows?\)", rule
        ).groups()
        rows = birds.query(conditions.replace(" = ", " == ").replace("{", "[").replace("}", "]"))
        assert set(predict(model, rows)) == {label} and len(rows) == int(count)
        covered += len(rows)
    assert covered == len(birds)
    when = {"t": pd.to_datetime(["2020-01-01", "2020-01-03", None]), 'a"\\N': [1, 1, 1], "y": ['"]&lt;\n', "b", "b"]}
    details = tree(when, "y").record.details
    assert details["rules"][1].startswith("if (t > 2020-01-02T00:00:00.000000Z or missing) then y = 'b'")
    assert r'''label="y = '\"]&amp;lt;\\n'\n100% of 1 row"''' in details["graphviz"]


def test_a_large_tree_shows_its_heaviest_branches():
    details = tree(*noisy(3000)).record.details
    assert (details["leaves"], len(details["rules"])) == (3000, 500) and "splits further" in "".join(details["rules"])


@given(st.floats(0.01, 1200), st.integers(1, 400), st.integers(2, 30), st.integers(1, 5000))
def test_log_p_values_are_scipy_s(statistic, freedom, groups, spare):
    assert log_chi_squared_tail(statistic, float(freedom)) == pytest.approx(
        stats.chi2.logsf(statistic, freedom), abs=1e-9
    )
    expected = stats.f.logsf(statistic / (groups - 1), groups - 1, spare)
    assert log_f_tail(statistic, float(spare), float(groups), float(groups + spare)) == pytest.approx(
        expected, abs=1e-8
    )


def test_log_p_values_past_underflow_and_bonferroni_s_multipliers():
    assert log_chi_squared_tail(1e6, 1.0) == pytest.approx(math.log(2) + special.log_ndtr(-1000))
    assert log_f_tail(3e5, 1e5, 3.0, 100_003.0) == pytest.approx(50_000 * math.log(0.25))
    counts = [math.exp(log_groupings(7, 3, *kind)) for kind in [(False, False), (True, False), (True, True)]]
    assert counts == pytest.approx([special.stirling2(7, 3), math.comb(6, 2), 5 + 3 * math.comb(5, 2)])


def test_chaid_ranks_splits_whose_p_values_underflow():
    rng = np.random.default_rng(0)
    labels = rng.random(20_000) < 0.5
    data = {
        name: labels ^ (rng.random(20_000) < noise) for name, noise in [("fair", 0.2), ("good", 0.05), ("poor", 0.3)]
    }
    details = tree(data, labels, "chaid", max_depth=1).record.details
    assert max(details["root_log10_p"].values()) < -400 and details["rules"][0].startswith("if good")
    statistic = stats.chi2_contingency(pd.crosstab(data["good"], labels), correction=False).statistic
    assert details["root_log10_p"]["good"] == pytest.approx(
        (math.log(2) + special.log_ndtr(-(statistic**0.5))) / math.log(10)
    )


@pytest.mark.parametrize("as_numbers", [False, True])
def test_chaid_merges_any_categories_but_only_adjacent_ordinals(as_numbers):
    codes = np.arange(5).repeat(200)
    target = np.where(np.isin(codes, [0, 1, 4]), np.arange(1000) % 10 < 2, np.arange(1000) % 10 < 8) + 0.5 * as_numbers

    def groups(ordered):
        column = pd.Categorical.from_codes(codes, list("abcde"), ordered)
        rules = tree({"x": column}, target if as_numbers else target > 0, "chaid").record.details["rules"]
        return ["".join(re.findall(r"'(.)'", rule)) for rule in rules]

    assert (groups(False), groups(True)) == (["abe", "cd"], ["ab", "cd", "e"])
    noise = np.random.default_rng(0).permutation(target)
    assert tree({"x": codes}, noise if as_numbers else noise > 0, "chaid").record.details["leaves"] == 1


def test_a_model_tree_finds_a_bend_and_a_change_of_slope():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": rng.uniform(0, 10, 2000), "z": rng.normal(1e6, 1, 2000), "kind": rng.choice(list("abc"), 2000)}
    )
    truth = np.abs(data.x - 4) + (data.z - 1e6) * np.where(data.kind == "b", 3, -1)
    model = tree(data[:1500], (truth + rng.normal(0, 0.05, 2000))[:1500], "model_tree")
    assert np.sqrt(np.mean((predict(model, data[1500:]) - truth[1500:]) ** 2)) < 0.02
    assert model.record.details["leaves"] <= 6


def test_a_model_tree_of_a_plane_is_its_equation():
    points = np.random.default_rng(0).normal([5, 100], [1, 20], (300, 2))
    model = tree({"a": points[:, 0], "b": points[:, 1]}, 7 + points @ [2, -0.5], "model_tree")
    assert model.record.details["rules"] == ["target = 7 + 2 * a - 0.5 * b (300 rows)"]


def test_a_criterion_must_suit_the_task():
    with pytest.raises(InputError, match="gini `criterion` is not for regression"):
        tree(*noisy(20), criterion="gini")
