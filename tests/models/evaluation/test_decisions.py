"""Priors, costs, the reject option, calibration and weights, through the client."""

import math

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB

import vicinal

# With k=10, every query has P(A, B, C) = 0.7, 0.2, 0.1.
TEN_ROWS = {"x": [0.0] * 10, "y": list("AAAAAAABBC")}
COSTLY_TO_MISS_C = {"C": {"A": 20, "B": 20}}
FORMS = {"rows": [[0.0], [1.0]], "matrix": np.array([[0.0], [1.0]]), "arrow": {"x": [0.0, 1.0]}}


def two_gaussians(rows, positive_rate, seed=0):
    """Return points of two classes, whose unit Gaussians are 1.5 apart, and their labels."""
    rng = np.random.default_rng(seed)
    labels = (rng.random(rows) < positive_rate).astype(int)
    return rng.normal(size=(rows, 2)) + labels[:, None] * [1.5, 0], labels


@pytest.mark.parametrize("form", FORMS)
def test_least_risk_and_rejection_work_for_every_form_of_input(client, name, form):
    client.train(name, TEN_ROWS, "y", params={"k": 10}, validation=None)
    plain = client.predict(name, FORMS[form])
    assert (plain.values.tolist(), plain.risk, plain.rejected.tolist()) == (["A", "A"], None, [False, False])
    costly = client.predict(name, FORMS[form], costs=COSTLY_TO_MISS_C)
    assert (costly.values.tolist(), costly.risk.tolist()) == (["C", "C"], pytest.approx([0.9, 0.9]))
    rejecting = client.predict(name, FORMS[form], reject_cost=0.25, probabilities=True)
    assert (rejecting.values.tolist(), rejecting.rejected.tolist()) == ([None, None], [True, True])
    assert rejecting.risk.tolist() == [0.25, 0.25] and rejecting.probabilities[0] == pytest.approx([0.7, 0.2, 0.1])
    # A row is rejected only if that is strictly cheaper than deciding.
    assert client.predict(name, FORMS[form], reject_cost=0.3).values.tolist() == ["A", "A"]


def test_a_stored_policy_rolls_back_and_each_part_can_be_overridden(client, name):
    options = {"params": {"k": 10}, "validation": None, "alias": "live"}
    model = client.train(name, TEN_ROWS, "y", costs=COSTLY_TO_MISS_C, reject_cost=0.8, **options)
    assert (model.costs, model.reject_cost, model.priors) == (COSTLY_TO_MISS_C, 0.8, None)

    def answer(**overrides):
        return client.predict(f"{name}@live", [[0.0]], **overrides).values[0]

    assert [answer(), answer(reject_cost=math.inf), answer(costs={}), answer()] == [None, "C", "A", None]
    client.set_alias(client.train(name, TEN_ROWS, "y", **options | {"alias": None}), "live", force=True)
    assert answer() == "A"
    client.rollback(name, "live")
    assert answer() is None


@pytest.mark.parametrize("labels", [[False, True], [0, 1], [0.5, 2.0], [2**53, 2**53 + 1], ["007", "7"]], ids=str)
def test_labels_of_any_type_name_costs_and_survive_rejection(local, name, labels):
    first, second = labels
    data = {"x": [0.0, 0.0, 0.0, 9.0, 9.0, 9.0], "y": [first, first, second, second, second, second]}
    model = local.train(name, data, "y", task="classification", params={"k": 3}, costs={second: {first: 5}})
    assert model.costs == {second: {first: 5}}
    assert list(map(repr, local.predict(name, [[0.0]]).values.tolist())) == [repr(second)]
    found = local.predict(name, np.array([[0.0], [9.0]] * 1000), reject_cost=0.1)
    assert list(map(repr, found.values[-2:])) == ["None", repr(second)]
    assert list(found.to_pandas()) == ["prediction", "rejected", "risk"]


@pytest.mark.parametrize("weights", [None, "balanced", {1: 3}])
def test_priors_give_the_posteriors_of_a_model_fitted_with_them_whatever_the_class_weights(local, name, weights):
    points, labels = two_gaussians(500, 0.1)
    local.train(name, points, labels, algorithm="naive_bayes", weights=weights)
    for priors, normalised in [("uniform", [0.5, 0.5]), ({0: 20, 1: 80}, [0.2, 0.8])]:
        oracle = GaussianNB(priors=normalised, var_smoothing=0).fit(points, labels)
        found = local.predict(name, points, priors=priors, probabilities=True)
        assert found.probabilities == pytest.approx(oracle.predict_proba(points))
        assert np.array_equal(found.values, oracle.predict(points))


def test_two_classes_give_the_likelihood_ratio_test(local, name):
    points, labels = two_gaussians(500, 0.3)
    local.train(name, points, labels, algorithm="naive_bayes")
    found = local.predict(name, points, costs=[[0, 2], [7, 0]], likelihoods=True)
    threshold = np.log(2 * np.mean(labels == 0) / (7 * np.mean(labels == 1)))
    assert np.array_equal(found.values, np.diff(found.log_likelihoods)[:, 0] > threshold)


def test_the_published_costs_lower_the_held_out_cost_of_credit_g(local, name, public):
    frame = public("credit_g").to_pandas().sample(frac=1, random_state=0)
    costs = {"bad": {"good": 5}}
    total_cost = {"map": 0, "least risk": 0}
    for fold in range(5):
        held_out = frame[fold::5]
        local.train(name, frame.drop(held_out.index), "target", algorithm="naive_bayes", validation=None)
        for rule, given in [("map", None), ("least risk", costs)]:
            wrong = local.predict(name, held_out, costs=given).values != held_out.target
            total_cost[rule] += np.where(held_out.target == "bad", 5, 1)[wrong].sum()
    assert total_cost["least risk"] <= 0.85 * total_cost["map"]
    model = local.train(name, frame, "target", algorithm="naive_bayes", costs=costs)
    assert model.metrics["expected_cost"] == pytest.approx(total_cost["least risk"] / 1000, abs=0.05)


@pytest.mark.parametrize("params", [{"k": [1, 25]}, {"k": "auto"}], ids=str)
def test_parameters_are_chosen_by_the_costs(local, name, params):
    """Close pairs make one neighbour the most accurate, but it cannot see a risk."""
    points, labels = two_gaussians(400, 0.3)
    points = np.vstack([points, points[:300] + 1e-6])
    labels = np.concatenate([labels, labels[:300]])
    assert local.train(name, points, labels, params=params).params["k"] <= 2
    assert local.train(name, points, labels, params=params, costs={1: {0: 50}}).params["k"] > 5


def test_the_metrics_of_a_model_with_the_reject_option(local, name):
    points, labels = two_gaussians(2000, 0.5)
    plain = local.train(name, points, labels, algorithm="naive_bayes").metrics
    careful = local.train(name, points, labels, algorithm="naive_bayes", reject_cost=0.2).metrics
    assert careful["accuracy"] > plain["accuracy"] + 0.05 and 0.3 < careful["rejected"] < 0.7
    errors = (1 - careful["accuracy"]) * (1 - careful["rejected"])
    assert careful["expected_cost"] == pytest.approx(errors + 0.2 * careful["rejected"])


@pytest.mark.parametrize(
    ("algorithm", "params", "copies"), [("naive_bayes", {}, 8), ("kmeans_prototypes", {"prototypes": 1}, 1)]
)
def test_calibrated_probabilities_are_nearly_as_good_as_the_true_ones(local, name, algorithm, params, copies):
    points, labels = two_gaussians(4000, 0.15)
    queries, truth = two_gaussians(20_000, 0.15, seed=1)
    best = log_loss(truth, 1 / (1 + 0.85 / 0.15 * np.exp(1.125 - 1.5 * queries[:, 0])))
    found = []
    for validation in (None, 3):
        options = {"algorithm": algorithm, "params": params, "validation": validation, "calibrate": True}
        assert local.train(name, np.tile(points, copies), labels, **options).calibrated
        found.append(local.predict(name, np.tile(queries, copies), probabilities=True).probabilities)
    assert log_loss(truth, found[0]) < best + 0.02 and np.array_equal(*found)


def test_calibration_is_out_of_fold(local, name):
    """On its own rows, one neighbour is always right; on noise it knows nothing."""
    rng = np.random.default_rng(0)
    local.train(name, rng.random((600, 2)), rng.integers(0, 2, 600), params={"k": 1}, calibrate=True, validation=None)
    assert local.predict(name, rng.random((50, 2)), probabilities=True).probabilities.max() < 0.6


def test_tiny_classes_keep_their_labels_and_get_no_certainty(local, name):
    local.train(name, {"x": [0.0, 1, 2, 10, 11, 12, 30], "y": list("aaabbbc")}, "y", algorithm="kmeans_prototypes")
    found = local.predict(name, [[1.0], [11.0], [30.0]], probabilities=True)
    assert found.values.tolist() == ["a", "b", "c"] and found.probabilities.max() < 1


def test_an_update_keeps_the_policy_and_changes_the_class_frequencies(local, name):
    local.train(name, TEN_ROWS, "y", params={"k": 10, "scale": "none"}, priors="uniform", validation=None)
    local.add_rows(name, {"x": [50.0] * 10, "y": ["A"] * 9 + ["D"]})
    posteriors = local.predict(name, [[0.0]], probabilities=True).probabilities[0]
    assert posteriors == pytest.approx(np.array([7 / 16, 1, 1, 0]) / (2 + 7 / 16))
    local.train(name, TEN_ROWS, "y", priors={"A": 1, "B": 1, "C": 1})
    with pytest.raises(vicinal.InvalidArgument, match="lack the new class 'D'"):
        local.add_rows(name, {"x": [1.0], "y": ["D"]})


def test_a_whole_weight_counts_as_that_many_rows_and_zero_as_none(client, name):
    points, labels = two_gaussians(60, 0.4)
    frame = pd.DataFrame({"u": points[:, 0], "v": points[:, 1] > 0, "y": [9, *labels[1:]]})
    weights = np.arange(60) % 4

    def probabilities_after(data, **options):
        model = client.train(name, data, "y", algorithm="naive_bayes", **options)
        assert (list(model.schema), model.classes) == (["u", "v"], [0, 1])
        return client.predict(name, frame, probabilities=True).probabilities

    expected = probabilities_after(frame.loc[frame.index.repeat(weights)])
    assert probabilities_after(frame, weights=weights) == pytest.approx(expected)
    assert probabilities_after(frame.assign(w=weights), weights="w") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": {"c": {"A": 2}}}, "no class 'c'. Did you mean 'C'"),
        ({"costs": {"A": {"Z": 2}}}, "no class 'Z'"),
        ({"costs": {"A": {"B": math.nan}}}, "finite"),
        ({"costs": {"A": 5}}, r"costs\[true\]\[decided\]"),
        ({"priors": {"A": 1}}, "lacks 'B', 'C'"),
        ({"priors": {"A": -1, "B": 1, "C": 1}}, "0 or more"),
        ({"priors": {"A": 0, "B": 0, "C": 0}}, "more than 0"),
        ({"priors": "unifrom"}, "Did you mean 'uniform'"),
        ({"priors": {}}, "a number for each class"),
        ({"reject_cost": -1}, "0 or more"),
        ({"reject_cost": "low"}, "a number"),
    ],
    ids=str,
)
def test_a_bad_policy_is_refused_in_training_and_in_a_call(local, name, options, message):
    with pytest.raises(vicinal.InvalidArgument, match=message):
        local.train(name, TEN_ROWS, "y", **options)
    assert local.train(name, TEN_ROWS, "y").version == 1
    with pytest.raises(vicinal.InvalidArgument, match=message):
        local.predict(name, [[0.0]], **options)


def test_what_does_not_apply_is_refused(local, name):
    numbers = {"x": [0.0, 1, 2, 3], "y": [0.5, 1.5, 2.5, 3.5]}
    local.train(name, numbers, "y")
    local.train(f"{name}-scores", TEN_ROWS, "y", algorithm="lvq", calibrate=False)
    bayes = {"algorithm": "naive_bayes"}
    for call, message in [
        (lambda: local.train(name, numbers, "y", reject_cost=1), "for classification"),
        (lambda: local.predict(name, [[0]], priors="uniform"), "for classification"),
        (lambda: local.predict(name, [[0]], likelihoods=True), "no likelihoods. These have: 'naive_bayes'"),
        (lambda: local.predict(f"{name}-scores", [[0]], reject_cost=1), "`calibrate` off"),
        (lambda: local.predict(f"{name}-scores", [[0]], interval=0.9), "for regression"),
        (lambda: local.train(name, TEN_ROWS, "y", weights=[1] * 9 + [-1], **bayes), "row 9 .* is no weight"),
        (lambda: local.train(name, TEN_ROWS, "y", weights=[1] * 9 + [None], **bayes), "row 9 .* is no weight"),
        (lambda: local.train(name, TEN_ROWS, "y", weights=[1], **bayes), "`weights` has 1 values"),
        (lambda: local.train(name, TEN_ROWS, "y", weights={"Z": 2}, **bayes), "no class 'Z'"),
    ]:
        with pytest.raises(vicinal.InvalidArgument, match=message):
            call()


def test_many_classes_are_decided_in_chunks(local, name):
    points = np.arange(5000.0)[:, None]
    local.train(name, points, points[:, 0].astype(int), task="classification", params={"k": 1}, validation=None)
    found = local.predict(name, points + np.arange(5000)[:, None] % 2 / 2, reject_cost=0.4)
    assert found.rejected[:-1].tolist() == [False, True] * 2499 + [False]
    assert found.values[::2].tolist() == list(range(0, 5000, 2))
