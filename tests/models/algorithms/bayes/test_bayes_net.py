"""Bayesian networks. The outside figures are from Weka 3.6.14, behind its supervised Discretize filter."""

import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.data import ROOT
from tests.support.models import error_rate, fit, likelihoods, predict, probabilities, raw
from vicinal_models.core.errors import InputError
from vicinal_models.serving.predicting import predict_rows

# With -Q TAN -S ENTROPY, and SimpleEstimator -A 1, on complete rows. Each entry has the index of each column's
# parent, and then the first class's probability for rows 2, 70 and 133.
WEKA_TAN = {
    "house_votes": (
        [11, 12, 7, 4, 8, 4, 7, 4, None, 12, 13, 4, 5, 5, 7, 6],
        [0.99997694336259, 9.446617392866517e-4, 0.9998999320894341],
    ),
    "iris": ([2, 0, None, 2], [0.9972793253567943, 0.006097544052466077, 0.014827573468294586]),
}


def network(data, structure, target="y", **params):
    return fit(data, target, algorithm="bayes_net", params={"structure": structure, **params})


@pytest.mark.parametrize("name", WEKA_TAN)
def test_tan_agrees_with_weka(public, name):
    """The tree is the same as Weka's. Any column can be its root, so probabilities are compared with Weka's root."""
    table = public(name).drop_null()
    parents, expected = WEKA_TAN[name]
    names = table.drop_columns("target").column_names
    edges = [[names[parent], child] for child, parent in zip(names, parents, strict=True) if parent is not None]
    edges += [["target", child] for child in names]
    assert set(map(frozenset, network(table, "tan", "target").record.details["edges"])) == set(map(frozenset, edges))
    assert probabilities(network(table, edges, "target"), table)[[2, 70, 133], 0] == pytest.approx(expected, rel=1e-9)


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_inference_with_any_missing_values_equals_summing_the_joint_table(seed):
    rng = np.random.default_rng(seed)
    names = ["a", "b", "c", "d", "e", "y"]
    states = {name: list("pqr"[: rng.integers(2, 4)]) for name in names}
    data = pd.DataFrame({name: rng.choice(values, 200) for name, values in states.items()})
    edges = [list(pair) for pair in itertools.combinations(rng.permutation(names).tolist(), 2) if rng.random() < 0.5]
    edges = edges or [["y", "a"]]
    joint = pd.DataFrame(itertools.product(*states.values()), columns=names).assign(p=1.0)
    for child in names:
        parents = [parent for parent, other in edges if other == child]
        same_parents = (joint[parents].to_numpy()[:, None] == data[parents].to_numpy()).all(axis=2)
        same_family = same_parents & (joint[child].to_numpy()[:, None] == data[child].to_numpy())
        joint["p"] *= (same_family.sum(axis=1) + 1) / (same_parents.sum(axis=1) + len(states[child]))
    queries = data[:12].drop(columns="y").mask(rng.random((12, 5)) < np.linspace(0, 1, 12)[:, None])
    answer = predict_rows(network(data, edges), raw(queries), True, likelihoods=True)
    for row, (_, query) in enumerate(queries.iterrows()):
        known = query.dropna()
        sums = joint[(joint[known.index] == known).all(axis=1)].groupby("y").p.sum().to_numpy()
        assert answer.estimate.probabilities[row] == pytest.approx(sums / sums.sum())
        assert answer.extras["log_evidence"][row] == pytest.approx(np.log(sums.sum()), abs=1e-9)


def test_impossible_evidence_gets_a_smoothed_answer():
    data = pd.DataFrame(itertools.product([0, 1], [0, 1], ["no", "yes"]), columns=["A", "B", "y"])
    model = network(data.assign(C=data.A | data.B), ["A->C", "B -> C", "y->A"])
    assert probabilities(model, [{"A": 0, "B": 0, "C": 1}])[0] == pytest.approx([0.5, 0.5])
    assert np.isfinite(likelihoods(model, [{"A": 0, "B": 0, "C": 1}])).all()


@pytest.mark.parametrize("algorithm", ["aode", "bayes_net"])
def test_exclusive_or_is_learned(algorithm):
    points = np.random.default_rng(0).integers(0, 2, (200, 3))
    model = fit(points, points[:, 0] ^ points[:, 2], algorithm=algorithm)
    assert np.array_equal(predict(model, points), points[:, 0] ^ points[:, 2])


def test_a_search_finds_the_network_that_drew_the_data():
    rng = np.random.default_rng(0)
    a, b, noise = rng.random((3, 5000)) < 0.5
    y = (a | b) ^ (rng.random(5000) < 0.1)
    c = y ^ (rng.random(5000) < 0.2)
    data = {"a": a, "b": b, "noise": noise, "c": c, "d": c ^ (rng.random(5000) < 0.2), "y": y}
    edges = network(data, "learn").record.details["edges"]
    assert {frozenset(edge) for edge in edges} >= set(map(frozenset, ["ay", "by", "yc", "cd"]))
    assert len(edges) <= 5 and not any("noise" in edge for edge in edges)


def test_a_learned_network_is_a_usable_classifier(public):
    assert error_rate(network(public("satellite.train"), "learn", "target"), public("satellite.test")) < 0.21


@pytest.mark.slow
def test_identical_columns_give_one_graph_whatever_the_hash_seed():
    script = (
        "import numpy as np; from tests.support.models import fit;"
        "x = np.random.default_rng(0).choice(list('pqr'), (2, 300));"
        "data = {'one': x[0], 'two': x[0], 'three': x[1], 'y': x[0] == x[1]};"
        "models = [fit(data, 'y', algorithm='bayes_net', params={'structure': s}) for s in ('tan', 'learn')];"
        "print([model.record.details for model in models])"
    )
    runs = [
        subprocess.run(
            ["env", f"PYTHONHASHSEED={seed}", sys.executable, "-c", script], cwd=ROOT, capture_output=True, check=True
        )
        for seed in range(5)
    ]
    assert len({run.stdout for run in runs}) == 1


def test_bad_graphs_are_refused():
    rng = np.random.default_rng(0)
    data = {f"c{index}": rng.integers(0, 30, 500).astype(str) for index in range(49)}
    data["y"] = rng.choice(["a", "b"], 500)
    grid = [[f"c{index}", f"c{index + step}"] for index in range(49) for step in (1, 7) if index + step < 49]
    for edges, message in [
        (["c0->c1", "c1->y", "y->c0"], "a cycle: 'c0' -> 'c1' -> 'y' -> 'c0'"),
        (["c0->c0"], "a cycle: 'c0' -> 'c0'"),
        (["c0->Y"], "Did you mean 'y'"),
        ([[f"c{index}", "y"] for index in range(6)], "tables would take .* 'y', whose parents are 'c0', "),
        (grid, "Exact inference"),
    ]:
        with pytest.raises(InputError, match=message):
            network(data, edges)
