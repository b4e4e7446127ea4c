"""Choosing k, other parameters, columns and column weights by cross-validation."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.support import brute_force
from tests.support.models import fit, predict, probabilities
from vicinal_models.algorithms.base import Algorithm
from vicinal_models.algorithms.neighbors.knn import Knn, KnnParameters
from vicinal_models.core.context import Context
from vicinal_models.core.schema import Column
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Classification
from vicinal_models.evaluation.decision import DecisionPolicy


def two_useful_columns(rows=600, noise=8, seed=0):
    """Return points whose first two columns decide their labels, with `noise` more columns; and the labels."""
    points = np.random.default_rng(seed).normal(size=(rows, 2 + noise))
    return points, points[:, 0] + points[:, 1] > 0


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("levels", [2, 5, 10**6])
@pytest.mark.parametrize("classify", [True, False])
def test_auto_k_is_leave_one_out_by_brute_force(weights, levels, classify):
    rng = np.random.default_rng(0)
    points = rng.integers(0, levels, (250, 2 if levels > 2 else 1)) * 1.0
    signal = points[:, 0] / levels + rng.normal(0, 0.3, len(points))
    targets, answer = (signal > 0.4, brute_force.winner) if classify else (signal, brute_force.mean)
    record = fit(points, targets, params={"k": "auto", "weights": weights, "scale": "none"}).record
    curve = record.details["k_curve"]
    assert curve["k"] == list(range(1, 31))
    assert record.params["k"] == np.argmin(curve["brier" if classify else "error"]) + 1
    for k in (1, 2, 7, 30):
        answers = []
        for row, point in enumerate(points):
            distance = np.delete(brute_force.distances(points, point), row)
            # A tie among the nearest goes by how common the classes are in all the rows.
            others = np.delete(targets, row).tolist()
            if classify:
                others.append(targets[row])
            answers.append(answer(distance, others, k, weights == "distance"))
        expected = np.mean(answers != targets) if classify else np.sqrt(np.mean((answers - targets) ** 2))
        assert curve["error"][k - 1] == pytest.approx(expected)


def test_sqrt_is_the_root_of_the_row_count():
    assert fit(*two_useful_columns(400), params={"k": "sqrt"}).record.params["k"] == 20


@pytest.mark.parametrize("k", ["all", 9])
def test_gaussian_weights_give_the_nadaraya_watson_estimate(k):
    rng = np.random.default_rng(0)
    x, queries = rng.normal(size=12_000), np.array([0.1, -2, 1e6])
    model = fit({"x": x}, np.sin(x), params={"k": k, "weights": "gaussian", "bandwidth": 0.3, "scale": "none"})
    for query, found in zip(queries, predict(model, {"x": queries}), strict=True):
        rows = np.argsort(abs(x - query))[: None if k == "all" else k]
        squares = (x[rows] - query) ** 2
        assert found == pytest.approx(np.average(np.sin(x[rows]), weights=np.exp((squares[0] - squares) / 0.18)))


def test_all_rows_vote_by_distance():
    model = fit({"x": [1, 2, -4]}, list("abb"), params={"k": "all", "weights": "distance"})
    assert probabilities(model, {"x": [0, 2]}) == pytest.approx(np.array([[4 / 7, 3 / 7], [0, 1]]))


def test_the_default_bandwidth_follows_the_data():
    x = np.arange(200.0)
    for unit in (1, 1000):
        params = fit({"x": x * unit}, x / 2, params={"weights": "gaussian", "scale": "none"}).record.params
        assert params["bandwidth"] == 3 * unit


def test_candidates_are_cross_validated_and_the_best_is_kept():
    points, labels = two_useful_columns(noise=0)
    points[:, 0] *= 1000
    record = fit(points, labels, params={"k": [3, 25, 600], "scale": ["none", "standard"]}).record
    assert record.params["scale"] == "standard"
    tried = record.details["candidates"]
    assert [each["error"] is None for each in tried] == [False] * 4 + [True] * 2
    assert min(tried[:4], key=lambda each: each["brier"])["params"] == {"k": record.params["k"], "scale": "standard"}


def test_any_algorithms_parameters_take_candidates():
    x = np.random.default_rng(0).uniform(0, 20, 400)
    assert fit({"x": x}, np.sin(x), algorithm="local_linear", params={"k": [300, 10]}).record.params["k"] == 10


def test_candidates_that_share_one_search_answer_as_separate_fits_do():
    points, labels = two_useful_columns()
    table = Table([Column(name=f"x{index}", kind="numeric") for index in range(10)], np.round(points[:500]))
    candidates = [
        KnnParameters(k=k, weights=weights, metric="euclidean")
        for k in (1, 4, 9)
        for weights in ("uniform", "gaussian")
    ]
    target = Target(labels[:500].astype(np.int32), Classification([0, 1]))
    arguments = (candidates, table, target, Table(table.columns, np.round(points[500:])), Context())
    shared = Knn.try_candidates(*arguments)
    separate = Algorithm.try_candidates.__func__(Knn, *arguments)
    assert np.array_equal([each.values for each in shared], [each.values for each in separate])


def test_forward_selection_finds_the_useful_columns():
    points, labels = two_useful_columns()
    model = fit(points, labels, select_features=True, validation="auto")
    assert [column.name for column in model.record.columns] == ["x0", "x1"]
    assert model.record.metrics["accuracy"] > fit(points, labels, validation="auto").record.metrics["accuracy"] + 0.05


@pytest.mark.slow
def test_reported_metrics_are_free_of_selection_bias():
    chosen_on, reported = [], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        record = fit(rng.normal(size=(60, 100)), np.arange(60) % 2, select_features=True, validation=5).record
        chosen_on.append(1 - record.details["selected_features"][-1]["error"])
        reported.append(record.metrics["accuracy"])
    assert np.mean(chosen_on) > 0.7 and np.mean(reported) < 0.6


@pytest.mark.parametrize("how", ["mutual_information", "cross_validation"])
def test_learned_column_weights_are_low_for_noise(how):
    points, labels = two_useful_columns()
    queries, truth = two_useful_columns(seed=1)
    model = fit(points, labels, params={"column_weights": how})
    weights = list(model.record.params["column_weights"].values())
    assert min(weights[:2]) > 2 * max(weights[2:])
    assert np.mean(predict(model, queries) == truth) > np.mean(predict(fit(points, labels), queries) == truth) + 0.05


def test_a_category_with_many_values_earns_no_weight_by_chance():
    points, labels = two_useful_columns(2000, 0)
    table = {"a": points[:, 0], "code": [f"c{code}" for code in np.random.default_rng(1).integers(0, 800, 2000)]}
    assert (
        fit(table, labels, params={"column_weights": "mutual_information"}).record.params["column_weights"]["code"]
        < 0.4
    )


def test_choices_and_metrics_ignore_row_order():
    points, labels = two_useful_columns(noise=2)
    options = {"params": {"k": ["auto", 3], "column_weights": "mutual_information"}, "validation": "auto"}
    one = fit(points, labels, **options).record
    other = fit(points[::-1], labels[::-1], **options).record
    assert (one.params, one.metrics, one.details) == (other.params, other.metrics, other.details)


def test_the_cover_hart_bounds_hold_the_bayes_error():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, 20_000)
    bounds = fit({"x": 2 * labels + rng.normal(size=len(labels))}, labels).record.details["cover_hart"]
    assert bounds["asymptotic"] and bounds["lower"] < 0.1587 < bounds["upper"] == bounds["one_nn_error"]
    assert 2 * bounds["lower"] * (1 - bounds["lower"]) == pytest.approx(bounds["one_nn_error"])


def rare_class(rows, seed=0):
    """The rare class is never the likelier, so no choice can lower the error rate. Two of five columns tell it."""
    rng = np.random.default_rng(seed)
    points = rng.integers(0, 3, (rows, 5)).astype(float)
    labels = rng.random(rows) < 0.01 + 0.05 * points[:, 3] * points[:, 4]
    return {f"x{index}": column for index, column in enumerate(points.T)}, labels


@pytest.mark.parametrize("policy", [{}, {"costs": {"True": {"False": 1.5}}}, {"priors": "uniform"}], ids=str)
@pytest.mark.parametrize(
    "options",
    [
        {"select_features": True},
        {"algorithm": "logistic", "select_features": True},
        {"algorithm": "cart", "params": {"pruning": "cv"}},
        {"algorithm": "cart", "params": {"pruning": [1.0, 0.0005]}},
    ],
    ids=str,
)
def test_a_rare_class_moves_every_choice(options, policy):
    model = fit(*rare_class(4000), policy=DecisionPolicy(**policy), **options)
    queries, truth = rare_class(8000, seed=1)
    assert {"x3", "x4"} <= {column.name for column in model.record.columns}
    assert roc_auc_score(truth, probabilities(model, queries)[:, 1]) > 0.74


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"select_features": True}, {"algorithm": "cart", "params": {"pruning": "cv"}}])
def test_choices_keep_the_weak_signal_of_insurance_lapses(public, options):
    table = public("suite/insurance_lapse")
    model = fit(table[:17_000], "target", **options)
    unseen = table[17_000:]
    assert roc_auc_score(unseen["target"].to_numpy(), probabilities(model, unseen)[:, 1]) > 0.56
