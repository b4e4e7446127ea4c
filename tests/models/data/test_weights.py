"""A weight counts as that many rows, except that weights which average under 1 are scaled up."""

import numpy as np
import pandas as pd
import pytest

from tests.support.models import fit, predict, probabilities
from vicinal_models.algorithms.capabilities import AcceptsWeights
from vicinal_models.algorithms.catalogue import ALGORITHMS

WEIGHTED_ALGORITHMS = [
    name for name, algorithm in ALGORITHMS.items() if issubclass(algorithm, AcceptsWeights) and not algorithm.extra
]


def make_frame(task="classification", rows=300):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    signal = frame.a + rng.normal(0, 0.5, rows)
    if task == "classification":
        return frame.assign(y=np.where(signal > 0.5, "high", "low"))
    return frame.assign(y=signal)


def fit_and_predict(frame, **options):
    """Train on a frame, and return the probabilities or the predicted numbers for its rows."""
    model = fit(frame, "y", **options)
    if model.record.classes:
        return probabilities(model, frame)
    return predict(model, frame)


@pytest.mark.parametrize("algorithm", WEIGHTED_ALGORITHMS)
def test_equal_tiny_weights_give_the_same_model_as_no_weights(algorithm):
    frame = make_frame(ALGORITHMS[algorithm].tasks[0])
    weighted = fit_and_predict(frame.assign(w=1 / len(frame)), algorithm=algorithm, weight_column="w")
    assert np.array_equal(weighted, fit_and_predict(frame, algorithm=algorithm))


@pytest.mark.parametrize("algorithm", ["logistic", "chaid"])
@pytest.mark.parametrize("unit", [1e-3, 1e-200])
def test_unequal_tiny_weights_keep_their_ratios(algorithm, unit):
    frame = make_frame()
    weights = np.tile([0.5, 1.5], 150)
    options = {"algorithm": algorithm, "weight_column": "w", "class_weights": {"high": 3}}
    expected = fit_and_predict(frame.assign(w=weights), **options)
    assert fit_and_predict(frame.assign(w=weights * unit), **options) == pytest.approx(expected, abs=1e-6)


def test_tiny_class_weights_are_scaled_up_too():
    options = {"algorithm": "logistic", "class_weights": {"high": 1e-4, "low": 1e-4}}
    assert np.array_equal(fit_and_predict(make_frame(), **options), fit_and_predict(make_frame(), algorithm="logistic"))


def test_a_weight_of_3_counts_as_three_rows():
    frame = make_frame()
    expected = fit_and_predict(pd.concat([frame] * 3), algorithm="logistic")[: len(frame)]
    assert fit_and_predict(frame.assign(w=3), algorithm="logistic", weight_column="w") == pytest.approx(
        expected, abs=1e-4
    )


def test_the_weights_of_added_rows_are_scaled_as_those_of_the_training_were(local, name):
    frame = make_frame().assign(w=1 / 200)
    options = {"algorithm": "naive_bayes", "validation": None}
    local.train(name, frame[:200], "y", weights="w", **options)
    local.add_rows(name, frame[200:].assign(w=3 / 200))
    after_adding = local.predict(name, frame, probabilities=True).probabilities
    local.train(name, frame, "y", features=list("abc"), weights=[1] * 200 + [3] * 100, **options)
    assert after_adding == pytest.approx(local.predict(name, frame, probabilities=True).probabilities)
