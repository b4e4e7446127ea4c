"""The convolutional and the recurrent network."""

import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest

import vicinal
from tests.support.data import ROOT
from tests.support.models import error_rate, fit, predict, probabilities, raw
from vicinal_models.algorithms.neural.deep_training import jax_backend
from vicinal_models.core.errors import InputError
from vicinal_models.core.table import Table
from vicinal_models.serving.predicting import predict_rows


def rising_or_falling(rows, seed=0):
    """Return sequences of 3 to 12 steps, and labels. The first channel is noise, and the second rises for label 1."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 2, rows)
    ramps = [np.linspace(-1, 1, rng.integers(3, 13)) * (2 * label - 1) for label in labels]
    return [np.column_stack([rng.normal(size=len(ramp)), 1e3 * ramp + 5e4]) for ramp in ramps], labels


@pytest.mark.slow
def test_the_cnn_on_zip(public):
    model = fit(public("zip.train"), "target", algorithm="cnn", params={"image_shape": [16, 16]})
    assert error_rate(model, public("zip.test")) <= 0.04
    assert not model.record.warnings


@pytest.mark.slow
def test_the_rnn_on_japanese_vowels(public):
    def utterances(part):
        groups = public(f"japanese_vowels.{part}").to_pandas().groupby("sequence")
        sounds = [frames.filter(regex=r"c\d").to_numpy() for _, frames in groups]
        return {"sound": sounds}, groups.target.first().to_numpy()

    data, labels = utterances("train")
    queries, truth = utterances("test")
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
    network = model.predictor
    inputs = network.encoder.encode(Table(model.record.columns, points))
    logits = network.architecture.forward(jax_backend(jax.random.key(0), dropout_rate=0), network.weights, inputs)
    assert probabilities(model, points) == pytest.approx(np.array(jax.nn.softmax(logits)), abs=1e-4)
    assert np.mean(predict(model, points) == labels) > 0.9


@pytest.mark.slow
def test_a_sequence_column_beside_another_takes_odd_cells_and_refuses_bad_ones(client, name):
    sequences, labels = rising_or_falling(200)
    queries, truth = rising_or_falling(40, seed=1)
    model = client.train(name, {"s": sequences, "site": ["a", "b"] * 100}, labels, algorithm="rnn", validation=None)
    assert [column.type for column in model.schema.values()] == ["sequence", "categorical"]

    def row_probabilities(sequence, site):
        return client.predict(name, [{"s": sequence, "site": site}], probabilities=True).probabilities[0]

    batch = client.predict(name, pd.DataFrame({"site": "a", "s": queries}), probabilities=True)
    assert np.array_equal(batch.values, truth)
    one_by_one = [row_probabilities(query.tolist(), "a") for query in queries[:5]]
    assert one_by_one == pytest.approx(batch.probabilities[:5], rel=1e-9)

    very_long = np.tile(queries[0], (50, 1))
    for odd in (None, [], [[None, 5e4]], very_long):
        assert row_probabilities(odd, None).sum() == pytest.approx(1)

    for bad, message in [
        ([[1, 2], [3]], r"'s', row 1 \(counting from 0\): a step has 1 values, but each must have 2"),
        ([[1, np.inf]], "row 1 .* infinite"),
        ([[0, 0]] * 10_001, "10,001 steps"),
    ]:
        with pytest.raises(vicinal.InvalidArgument, match=message):
            client.predict(name, {"s": [[[0.0, 0.0]], bad], "site": ["a", "a"]})
    with pytest.raises(vicinal.InvalidArgument, match="is not a list"):
        client.predict(name, [{"s": 5, "site": "a"}])


@pytest.mark.slow
def test_each_channel_may_be_a_list_column_of_its_own():
    sequences, labels = rising_or_falling(200)
    data = {"noise": [steps[:, 0] for steps in sequences], "level": [steps[:, 1].tolist() for steps in sequences]}
    model = fit(data, labels, algorithm="rnn")
    rising = [[0, 0, 0], [49_000, 50_000, 51_000]]
    falling = [[0, 0], [51_000, 49_000]]
    rows = raw({"noise": [0], "level": [0]})._replace(cells=[rising, falling])
    assert predict_rows(model, rows, False).estimate.values.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("algorithm", "params", "message"),
    [
        ("cnn", {"image_shape": [3, 3]}, "has 9 values, but there are 4 features"),
        ("rnn", {"channels": 3}, "does not divide"),
        ("rnn", {"learning_rate": 1e6}, "diverged"),
    ],
)
def test_parameters_that_do_not_suit_the_table_are_refused(algorithm, params, message):
    points = np.random.default_rng(0).normal(size=(64, 4))
    with pytest.raises(InputError, match=message):
        fit(points, points[:, 0], algorithm=algorithm, params=params)


@pytest.mark.slow
def test_without_jax_the_deep_networks_serve_but_say_how_to_train_them(local, name, tmp_path):
    points = np.random.default_rng(0).normal(size=(40, 4))
    model = local.train(name, points, points[:, 0], algorithm="cnn", validation=None)
    local.export_model(model, tmp_path / "model")
    script = f"""
import sys
sys.modules["jax"] = None
import vicinal
with vicinal.Client.local({str(tmp_path)!r}) as client:
    print([algorithm.name for algorithm in client.list_algorithms() if algorithm.unavailable])
    print(client.predict(client.import_model({str(tmp_path / "model")!r}), [[1, 2, 3, 4]]).values[0])
    client.train("m", [[1.0], [2.0]], [0.5, 1.5], algorithm="rnn")
"""
    process = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    unavailable, answer = process.stdout.splitlines()
    assert unavailable == "['cnn', 'rnn']"
    assert float(answer) == pytest.approx(local.predict(model, [[1, 2, 3, 4]]).values[0])
    assert 'pip install ".[deep]"' in process.stderr
