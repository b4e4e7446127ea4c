"""How the tree algorithms split close values, categories and unseen values."""

import math

import numpy as np
import pandas as pd
import pytest

from tests.support.models import fit, predict, probabilities
from tests.support.trees import fit_tree


@pytest.mark.parametrize("algorithm", ["cart", "id3", "chaid", "random_forest", "boosting"])
@pytest.mark.parametrize("pair", [(1e-9, 3e-9), (1700000001, 1700000002), (1.0, math.nextafter(1, 2))], ids=str)
def test_close_values_are_split(algorithm, pair):
    data = {"x": [*pair] * 20, "y": ["A", "B"] * 20}
    assert predict(fit_tree(data, "y", algorithm), {"x": list(pair) * 5}).tolist() == ["A", "B"] * 5


@pytest.mark.parametrize("count", [4, 31, 32, 255, 256])
@pytest.mark.parametrize("algorithm", ["cart", "id3", "chaid"])
def test_alternating_categories_split_perfectly_at_depth_one(algorithm, count):
    codes = np.arange(count).repeat(10 + 10 * (np.arange(count) % 2))
    data = {
        "x": [f"c{code:03}" for code in codes],
        "noise": np.random.default_rng(0).random(len(codes)),
        "y": codes % 2 == 0,
    }
    model = fit_tree(data, "y", algorithm, max_depth=1)
    assert np.array_equal(predict(model, data), data["y"])
    for rows in (1, 100):
        unseen = {"x": ["new", None] * rows, "noise": [0.5] * 2 * rows}
        assert probabilities(model, unseen)[:, 1] == pytest.approx(data["y"].mean())


@pytest.mark.parametrize("algorithm", ["cart", "id3", "chaid"])
@pytest.mark.parametrize("rows", [1, 50])
def test_a_value_with_no_rule_gets_the_distribution_of_its_node(algorithm, rows):
    counts = {
        ("n", "oak", 0, "A"): 60,
        ("n", "elm", 0, "B"): 20,
        ("s", "fir", 0, "C"): 15,
        ("s", "oak", 0, "C"): 60,
        ("s", "elm", 0, "C"): 60,
        ("s", "oak", 1, "D"): 30,
        ("s", "elm", 1, "D"): 15,
    }
    cases = [case for case, count in counts.items() for _ in range(count)]
    model = fit_tree(pd.DataFrame(cases, columns=["side", "tree", "x", "y"]), "y", algorithm)
    queries = [("n", "fir", 0), ("n", None, 0), ("s", "oak", None), (None, "oak", 0)] * rows
    expected = [[0.75, 0.25, 0, 0]] * 2 + [[0, 0, 0.75, 0.25], np.array([60, 20, 135, 45]) / 260]
    found = probabilities(model, pd.DataFrame(queries, columns=["side", "tree", "x"]))
    assert found[:4] == pytest.approx(np.array(expected))


@pytest.mark.parametrize("algorithm", ["cart", "id3", "random_forest"])
def test_a_degenerate_tree_meets_no_recursion_limit(local, name, algorithm):
    points = np.arange(3000.0)[:, None]
    labels = np.arange(3000) % 2
    model = local.train(name, points, labels, algorithm=algorithm, validation=None)
    assert np.array_equal(local.predict(name, points).values, labels) or algorithm == "random_forest"
    assert model.details.get("depth", 2999) == 2999


def test_a_column_with_many_categories_does_not_always_win(public):
    model = fit(public("titanic"), "target", algorithm="random_forest", task="classification", validation=5)
    assert "Ticket" in model.record.details["importances"] and model.record.metrics["accuracy"] > 0.8
