"""Weights that average under 1 are scaled up, and others count as rows."""

import numpy as np
import pandas as pd
import pytest

from tests.support.models import fit, predict, probabilities
from vicinal_models.algorithms.capabilities import AcceptsWeights
from vicinal_models.algorithms.catalogue import ALGORITHMS


def sample(task="classification", rows=300):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    signal = frame.a + rng.normal(0, 0.5, rows)
    return frame.assign(y=np.where(signal > 0.5, "high", "low") if task == "classification" else signal)


def answers(frame, **recipe):
    model = fit(frame, "y", **recipe)
    return (probabilities if model.record.classes else predict)(model, frame)


@pytest.mark.parametrize(
    "algorithm", [name for name, each in ALGORITHMS.items() if issubclass(each, AcceptsWeights) and not each.extra]
)
def test_equal_tiny_weights_give_what_no_weights_give(algorithm):
    frame = sample(ALGORITHMS[algorithm].tasks[0])
    weighted = answers(frame.assign(w=1 / len(frame)), algorithm=algorithm, weight_column="w")
    assert np.array_equal(weighted, answers(frame, algorithm=algorithm))


@pytest.mark.parametrize("algorithm", ["logistic", "chaid"])
@pytest.mark.parametrize("unit", [1e-3, 1e-200])
def test_unequal_tiny_weights_keep_their_ratios(algorithm, unit):
    frame, weights = sample(), np.tile([0.5, 1.5], 150)
    options = {"algorithm": algorithm, "weight_column": "w", "class_weights": {"high": 3}}
    expected = answers(frame.assign(w=weights), **options)
    assert answers(frame.assign(w=weights * unit), **options) == pytest.approx(expected, abs=1e-6)


def test_tiny_class_weights_are_scaled_up_too():
    options = {"algorithm": "logistic", "class_weights": {"high": 1e-4, "low": 1e-4}}
    assert np.array_equal(answers(sample(), **options), answers(sample(), algorithm="logistic"))


def test_a_weight_of_3_is_three_rows():
    frame = sample()
    expected = answers(pd.concat([frame] * 3), algorithm="logistic")[: len(frame)]
    assert answers(frame.assign(w=3), algorithm="logistic", weight_column="w") == pytest.approx(expected, abs=1e-4)


def test_added_rows_are_scaled_as_the_training_was(local, name):
    frame, options = sample().assign(w=1 / 200), {"algorithm": "naive_bayes", "validation": None}
    local.train(name, frame[:200], "y", weights="w", **options)
    local.add_rows(name, frame[200:].assign(w=3 / 200))
    found = local.predict(name, frame, probabilities=True).probabilities
    local.train(name, frame, "y", features=list("abc"), weights=[1] * 200 + [3] * 100, **options)
    assert found == pytest.approx(local.predict(name, frame, probabilities=True).probabilities)
