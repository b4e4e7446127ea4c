"""Explanations against hand calculation and scikit-learn; and the report."""

import base64
import itertools
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.tree import DecisionTreeRegressor

from tests.support.data import PENGUINS

POINTS = np.random.default_rng(0).normal(size=(300, 3))


def test_a_linear_models_evidence_is_its_coefficients_times_the_distance_from_the_mean(client, name):
    client.train(name, POINTS, POINTS @ [2, -3, 0] + 5, algorithm="linear")
    found = client.explain(name, np.tile(POINTS, (10, 1)))
    assert np.allclose(found.contributions[-300:], (POINTS - POINTS.mean(axis=0)) * [2, -3, 0])
    assert (found.method, list(found.to_pandas())[:4]) == ("evidence", ["x0", "x1", "x2", "x0_value"])


def test_naive_bayes_evidence_is_each_columns_log_likelihood_ratio(local, name):
    labels = POINTS[:, 0] > 0.5
    local.train(name, POINTS, labels, algorithm="naive_bayes")
    found, (yes, no) = local.explain(name, [[2.0, 1, None]]), (POINTS[labels], POINTS[~labels])
    ratios = norm.logpdf([2, 1, 0], yes.mean(0), yes.std(0)) - norm.logpdf([2, 1, 0], no.mean(0), no.std(0))
    assert np.allclose(found.contributions, ratios * [1, 1, 0], rtol=1e-5)
    assert (found.labels, found.against, found.base) == ([True], [False], pytest.approx(np.log(len(yes) / len(no))))


def test_a_trees_contributions_follow_scikit_learns_path(local, name):
    target = POINTS[:, 0] * POINTS[:, 1] + POINTS[:, 2]
    local.train(name, POINTS, target, algorithm="cart", params={"max_depth": 3, "min_rows": 10})
    peer, found = (
        DecisionTreeRegressor(max_depth=3, min_samples_leaf=10).fit(POINTS, target),
        local.explain(name, POINTS[:20]),
    )
    for row, path in enumerate(peer.decision_path(POINTS[:20]).tolil().rows):
        columns = peer.tree_.feature[path[:-1]]
        assert np.allclose(found.contributions[row], np.bincount(columns, np.diff(peer.tree_.value[path, 0, 0]), 3))
        assert [re.search(r"x(\d)", step)[1] for step in found.paths[row]] == list(map(str, columns))


def test_perturbation_gives_the_shapley_values_of_a_quadratic(local, name):
    local.train(name, POINTS, POINTS[:, 0] * POINTS[:, 1] + POINTS[:, 2], algorithm="polynomial")
    exact = np.zeros(3)
    for order in itertools.permutations(range(3)):
        rows = [[[1.0, 2.0, 3.0][at] if at in order[:count] else None for at in range(3)] for count in range(4)]
        exact[list(order)] += np.diff(local.predict(name, rows).values) / 6
    assert np.allclose(local.explain(name, [[1, 2, 3]]).contributions, exact)


def test_evidence_is_in_the_users_own_terms(local, name):
    rows = {"grams": [100, 100, 100, 900], "colour": ["red"] * 3 + ["green"], "fruit": ["plum", "plum", "fig", "melon"]}

    def explained(query, **options):
        return local.explain(local.train(name, rows, "fruit", **options), query)

    (tied,) = explained({"grams": 110, "colour": "red"}, params={"k": 1}).neighbors
    assert [(each["id"], each["target"], each["vote"]) for each in tied] == [
        (at, rows["fruit"][at], 1 / 3) for at in range(3)
    ]
    nearest = explained({"grams": 800, "colour": "green"}, algorithm="kmeans_prototypes", calibrate=False).prototypes[0]
    assert (nearest["class"], nearest["row"]) == ("melon", {"grams": pytest.approx(900), "colour": "green"})
    paths = explained({"colour": ["green", "blue"]}, algorithm="id3", features=["colour"]).paths
    assert paths == [["colour = 'green'"], ["no rule for this colour"]]


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))


@pytest.mark.parametrize(
    ("options", "pictures"),
    [
        ({"params": {"k": "auto"}}, ["Confusion", "Calibration", "Error by k", "Decision regions"]),
        (
            {"algorithm": "cart", "reject_cost": 0.01},
            ["Confusion", "Calibration", "Importance", "Decision regions", "The tree"],
        ),
        ({"algorithm": "bayes_net", "validation": None}, ["Decision regions", "The network"]),
        (
            {"algorithm": "mlp", "target": "body_mass_g", "task": "regression"},
            ["Residuals", "Learning curve", "Decision regions"],
        ),
        ({"target": None}, []),
    ],
)
def test_a_report_stands_alone_and_keeps_text_as_text(remote, name, tmp_path, options, pictures):
    odd = '<script>"$\\x{$\x01 鳥'
    birds = pd.read_csv(PENGUINS).replace({"Adelie": odd, "Dream": odd}).rename(columns={"flipper_length_mm": odd})
    model = remote.train(name, birds, **{"target": "species", "tags": {odd: odd}, **options})
    remote.report(model, tmp_path / "page.html")
    tags = Tags((tmp_path / "page.html").read_text()).found + Tags(model._repr_html_()).found
    assert not {"script", "link", "a"} & {tag for tag, _ in tags}
    assert [each["alt"] for tag, each in tags if tag == "img"] == pictures
    for source in (each["src"] for _, each in tags if "src" in each):
        drawing = ElementTree.fromstring(base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")))
        assert not [each for each in drawing.iter() if each.tag.endswith("script")]


@pytest.mark.parametrize("algorithm", ["logistic", "naive_bayes", "cart", "boosting", "svm", "mlp"])
def test_a_frame_of_two_classes_is_for_one_named_class_and_has_the_values(local, name, algorithm):
    x = np.linspace(-2, 2, 80)
    rows = {"x": x, "base": ["p", "q"] * 40, "y": np.where(x > 0, "yes", "no")}
    model = local.train(name, rows, "y", algorithm=algorithm)
    found = local.explain(model, {"x": ["-1.5", "1.5"], "base": ["P", None]})
    frame = found.to_pandas()
    assert (frame["class"].tolist(), frame.prediction.tolist()) == (["yes", "yes"], ["no", "yes"])
    assert frame.x_value.tolist() == [-1.5, 1.5] and frame.base_value.fillna("").tolist() == ["p", ""]
    assert frame.x[0] < frame.x[1] and frame.score[0] < frame.score[1]
    assert np.allclose(frame.x + frame.base + frame.base_, frame.score)
