"""The Bayesian SVM: its accuracy, its tuning and its uncertainty."""

import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import log_loss
from sklearn.svm import SVC

from tests.support.models import fit, predict, probabilities, raw
from vicinal_models.serving.predicting import predict_rows

POINTS, LABELS = make_moons(600, noise=0.25, random_state=0)


@pytest.fixture(scope="module")
def model():
    return fit(POINTS, LABELS, algorithm="bayesian_svm")


def elbos(model):
    return model.record.details["learning_curve"]["bound"]


def test_it_is_as_accurate_as_an_svm_and_gives_good_probabilities(model):
    queries, truth = make_moons(600, noise=0.25, random_state=1)
    svm_accuracy = SVC(C=10).fit(POINTS, LABELS).score(queries, truth)
    assert np.mean(predict(model, queries) == truth) > svm_accuracy - 0.015
    assert log_loss(truth, probabilities(model, queries)) < 0.18


def test_every_iteration_raises_the_evidence_lower_bound(model):
    assert (np.diff(elbos(model)) > 0).all()


@pytest.mark.parametrize("factor", [0.05, 20])
@pytest.mark.parametrize("parameter", ["gamma", "c"])
def test_a_tuned_parameter_has_a_higher_bound_than_distant_values(model, parameter, factor):
    params = model.record.params | {parameter: model.record.params[parameter] * factor}
    detuned = fit(POINTS, LABELS, algorithm="bayesian_svm", params=params)
    assert elbos(detuned)[-1] < elbos(model)[-1]


def test_it_is_unsure_far_from_the_training_rows(model):
    answer = predict_rows(model, raw([[0.0, 1.0], [30.0, 30.0]]), True, interval=0.9)
    near_width, far_width = answer.extras["upper"] - answer.extras["lower"]
    assert near_width < 0.1
    assert far_width > 0.8
    assert answer.estimate.probabilities[1].max() < 0.7
