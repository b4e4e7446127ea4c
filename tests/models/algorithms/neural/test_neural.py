"""The MLP, the RBF network, and the deep networks."""

import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest

import vicinal
from tests.support.data import ROOT
from tests.support.models import error_rate, fit, predict, probabilities, raw
from vicinal_models.algorithms.neural.deep_training import _library
from vicinal_models.core.errors import InputError
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import REGRESSION, Classification
from vicinal_models.serving.predicting import predict_rows
from vicinal_models.solvers import descent_settings
from vicinal_models.solvers.gradient_descent import GradientDescent
from vicinal_models.solvers.layers import ACTIVATIONS, Layers, logit_count


def rises_and_falls(rows, seed=0):
    """Sequences of 3 to 12 steps, whose second channel goes up or down."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 2, rows)
    steps = [np.linspace(-1, 1, rng.integers(3, 13)) * (2 * label - 1) for label in labels]
    return [np.column_stack([rng.normal(size=len(own)), 1e3 * own + 5e4]) for own in steps], labels


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_step_follows_the_gradient_that_jax_finds(activation, classes):
    rng, sizes = np.random.default_rng(0), [3, 5, 4, logit_count(classes)]
    matrix, weights = rng.normal(size=(700, 3)).astype(np.float32), rng.uniform(0.5, 2, 700)
    values = rng.integers(0, classes, 700).astype(np.int32) if classes else rng.normal(size=700)
    layers = Layers(sizes)
    layers.parameters[:] = rng.normal(0, 0.5, len(layers.parameters))

    def loss(tiers):
        signals = matrix
        for own, biases in tiers:
            sums = signals @ own.T + biases
            signals = getattr(jax.nn, activation)(sums)
        logs = jax.nn.log_softmax(jax.numpy.pad(sums, [(0, 0), (int(classes == 2), 0)]))
        each = -logs[np.arange(700), values] if classes else (sums[:, 0] - values) ** 2 / 2
        return (each @ weights + 30 / 2 * sum((own**2).sum() for own, _ in tiers)) / weights.sum()

    expected, before = (
        np.concatenate([each.ravel() for each in jax.tree.leaves(jax.grad(loss)(layers.weights_and_biases()))]),
        layers.parameters.copy(),
    )
    kind, target = (
        descent_settings.LOG_LOSS if classes else descent_settings.SQUARED_ERROR,
        Target(values, Classification(range(classes)) if classes else REGRESSION, weights=weights),
    )
    GradientDescent(
        layers, matrix, target, kind, batch_size="all", rate=1, l2=30, activation=ACTIVATIONS[activation]
    ).epoch(np.arange(700))
    assert before - layers.parameters == pytest.approx(expected, abs=1e-5)


def test_the_mlp_on_spambase_stops_early(public):
    model = fit(public("spambase.train"), "target", algorithm="mlp")
    assert error_rate(model, public("spambase.test")) <= 0.062
    curve = model.record.details["learning_curve"]
    assert model.record.details["converged"] and curve["held_out_loss"][-1] > min(curve["held_out_loss"])


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [
        ("mlp", {"hidden": [16, 16, 16]}),
        ("mlp", {"hidden": 30, "activation": "tanh", "optimizer": "momentum"}),
        ("mlp", {"activation": "sigmoid", "batch_size": 1, "learning_rate": 0.01}),
        ("mlp", {"batch_size": "all", "learning_rate": 0.02}),
        ("rbf_network", {}),
    ],
    ids=str,
)
def test_networks_learn_a_saddle_from_raw_units(algorithm, params):
    points = np.random.default_rng(0).uniform(-1, 1, (1200, 2))
    target, points = points.prod(axis=1), points * [1e-5, 1e5] + [1, 1e9]
    numbers, signs = (
        fit(points[:600], own[:600], algorithm=algorithm, params=params) for own in (target * 1e7, target > 0)
    )
    assert np.std(predict(numbers, points[600:]) / 1e7 - target[600:]) < 0.15 * target.std()
    assert np.mean(predict(signs, points[600:]) == (target[600:] > 0)) > 0.95


def test_the_cnn_on_zip(public):
    model = fit(public("zip.train"), "target", algorithm="cnn", params={"image_shape": [16, 16]})
    assert error_rate(model, public("zip.test")) <= 0.04 and not model.record.warnings


def test_the_rnn_on_japanese_vowels(public):
    def utterances(part):
        groups = public(f"japanese_vowels.{part}").to_pandas().groupby("sequence")
        return {"sound": [own.filter(regex=r"c\d").to_numpy() for _, own in groups]}, groups.target.first().to_numpy()

    (data, labels), (queries, truth) = utterances("train"), utterances("test")
    assert np.mean(predict(fit(data, labels, algorithm="rnn"), queries) != truth) <= 0.059


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [
        ("cnn", {"image_shape": [5, 4, 3]}),
        *(("rnn", {"cell": cell, "channels": 3}) for cell in ("simple", "gru", "lstm")),
    ],
    ids=str,
)
def test_numpy_serves_what_jax_trained(algorithm, params):
    points = np.random.default_rng(0).normal(size=(200, 60))
    labels = points[:, 30::3].sum(axis=1) > 0
    model = fit(points, labels, algorithm=algorithm, params=params)
    served = model.predictor
    logits = served.network.forward(
        _library(jax.random.key(0), 0), served._weights, *served.inputs(Table(model.record.columns, points))
    )
    assert probabilities(model, points) == pytest.approx(np.array(jax.nn.softmax(logits)), abs=1e-4)
    assert np.mean(predict(model, points) == labels) > 0.9


def test_sequences_in_every_form_and_any_company(client, name):
    (sequences, labels), (queries, truth) = rises_and_falls(200), rises_and_falls(40, seed=1)
    model = client.train(name, {"s": sequences, "site": ["a", "b"] * 100}, labels, algorithm="rnn", validation=None)
    assert [column.type for column in model.schema.values()] == ["sequence", "categorical"]
    together = client.predict(name, pd.DataFrame({"site": "a", "s": queries}), probabilities=True)
    assert np.array_equal(together.values, truth)
    alone = [
        client.predict(name, [{"s": own.tolist(), "site": "a"}], probabilities=True).probabilities[0]
        for own in queries[:5]
    ]
    assert alone == pytest.approx(together.probabilities[:5], rel=1e-9)
    for odd in (None, [], [[None, 5e4]], np.tile(queries[0], (50, 1))):
        assert client.predict(
            name, [{"s": odd, "site": None}], probabilities=True
        ).probabilities.sum() == pytest.approx(1)
    for bad, words in [
        ([[1, 2], [3]], r"'s', row 1 \(counting from 0\): a step has 1 values, but each must have 2"),
        ([[1, np.inf]], "row 1 .* infinite"),
        ([[0, 0]] * 10_001, "10,001 steps"),
    ]:
        with pytest.raises(vicinal.InvalidArgument, match=words):
            client.predict(name, {"s": [[[0.0, 0.0]], bad], "site": ["a", "a"]})
    with pytest.raises(vicinal.InvalidArgument, match="is not a list"):
        client.predict(name, [{"s": 5, "site": "a"}])


def test_a_list_for_each_channel_and_plain_rows():
    sequences, labels = rises_and_falls(200)
    data = {"noise": [own[:, 0] for own in sequences], "level": [own[:, 1].tolist() for own in sequences]}
    model = fit(data, labels, algorithm="rnn")
    rows = raw({"noise": [0], "level": [0]})._replace(
        cells=[[[0, 0, 0], [49_000, 50_000, 51_000]], [[0, 0], [51_000, 49_000]]]
    )
    assert predict_rows(model, rows, False).estimate.values.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("algorithm", "params", "words"),
    [
        ("cnn", {"image_shape": [3, 3]}, "has 9 values, but there are 4 features"),
        ("rnn", {"channels": 3}, "does not divide"),
        ("rnn", {"learning_rate": 1e6}, "diverged"),
    ],
)
def test_what_does_not_fit_is_refused(algorithm, params, words):
    points = np.random.default_rng(0).normal(size=(64, 4))
    with pytest.raises(InputError, match=words):
        fit(points, points[:, 0], algorithm=algorithm, params=params)


def test_without_jax_the_deep_networks_serve_but_say_how_to_train_them(local, name, tmp_path):
    points = np.random.default_rng(0).normal(size=(40, 4))
    model = local.train(name, points, points[:, 0], algorithm="cnn", validation=None)
    local.export_model(model, tmp_path / "model")
    script = f"""
import sys
sys.modules["jax"] = None
import vicinal
with vicinal.Client.local({str(tmp_path)!r}) as client:
    print([each.name for each in client.list_algorithms() if each.unavailable])
    print(client.predict(client.import_model({str(tmp_path / "model")!r}), [[1, 2, 3, 4]]).values[0])
    client.train("m", [[1.0], [2.0]], [0.5, 1.5], algorithm="rnn")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    listed, answer = done.stdout.splitlines()
    assert (listed, float(answer)) == ("['cnn', 'rnn']", pytest.approx(local.predict(model, [[1, 2, 3, 4]]).values[0]))
    assert 'pip install ".[deep]"' in done.stderr
