"""An unrepresentative update does not make a linear classifier forget its other classes."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

from tests.support.models import fit, packed, predict
from tests.support.shops import shops
from vicinal._data import read_labelled_table
from vicinal_models.core.state import unpack
from vicinal_models.serving.model import Model
from vicinal_models.serving.updating import add_rows
from vicinal_models.storage.record import pack_model

pytestmark = pytest.mark.parametrize("algorithm", ["perceptron", "lms", "logistic"])


@pytest.fixture(scope="module")
def digits():
    """Return the training rows and their labels, and then the test rows and theirs."""
    points, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(1).permutation(len(labels))
    points = points[order]
    labels = np.char.add("d", labels[order].astype(str))
    return points[:1200], labels[:1200], points[1200:], labels[1200:]


def loaded(record, state):
    """Load a model from the stored form of an algorithm's state."""
    manifest, segments = pack_model(record, {"algorithm": state})
    return Model.load(manifest, segments.__getitem__)


def with_rows(model, data, labels):
    table, target, _ = read_labelled_table(data, labels, None)
    change = add_rows(model, table, target, False, False, 0)
    return loaded(change.record, change.state)


def accuracy(model, data, labels):
    return np.mean(predict(model, data) == labels)


@pytest.mark.slow
def test_a_new_class_gives_what_training_on_all_the_rows_does(algorithm, digits):
    points, labels, test_points, test_labels = digits
    is_new = labels == "d3"
    is_old = test_labels != "d3"
    model = with_rows(fit(points[~is_new], labels[~is_new], algorithm=algorithm), points[is_new], labels[is_new])
    retrained = fit(points, labels, algorithm=algorithm)
    retrained_accuracy = accuracy(retrained, test_points[is_old], test_labels[is_old])
    assert accuracy(model, test_points[is_old], test_labels[is_old]) > retrained_accuracy - 0.03
    assert accuracy(model, test_points[~is_old], test_labels[~is_old]) > 0.8


@pytest.mark.slow
def test_classes_may_come_one_at_a_time(algorithm, digits):
    points, labels, test_points, test_labels = digits
    model = fit(points[labels < "d2"], labels[labels < "d2"], algorithm=algorithm)
    for label in np.unique(labels)[2:]:
        model = with_rows(model, points[labels == label], labels[labels == label])
    assert accuracy(model, test_points, test_labels) > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("batching", ["one class", "one class, row by row", "sorted by class"])
def test_an_unrepresentative_batch_does_no_harm(algorithm, batching, digits):
    points, labels, test_points, test_labels = digits
    original = fit(points[:600], labels[:600], algorithm=algorithm)
    eights = 600 + np.flatnonzero(labels[600:] == "d8")
    batches = {
        "one class": [eights],
        "one class, row by row": eights[:30, None],
        "sorted by class": [600 + np.argsort(labels[600:], kind="stable")],
    }
    model = original
    for rows in batches[batching]:
        model = with_rows(model, points[rows], labels[rows])
    assert accuracy(model, test_points, test_labels) > accuracy(original, test_points, test_labels) - 0.03


def test_a_version_with_no_summary_takes_a_new_class(algorithm, digits):
    points, labels, test_points, test_labels = digits
    is_new = labels == "d3"
    is_old = test_labels != "d3"
    manifest, segments = packed(points[~is_new], labels[~is_new], algorithm=algorithm)
    state = unpack(manifest.state, segments.__getitem__)["algorithm"]
    del state["summary"]
    model = with_rows(loaded(manifest.record, state), points[is_new], labels[is_new])
    assert accuracy(model, test_points[is_old], test_labels[is_old]) > 0.8
    assert accuracy(model, test_points[~is_old], "d3") > 0.8


@pytest.mark.slow
def test_a_new_class_may_bring_many_new_categories(algorithm):
    frame, effects = shops(4000, 400)
    labels = np.array(["low", "middle", "high"])[np.digitize(effects, [-0.5, 0.5])]
    is_new = labels == "middle"
    model = with_rows(fit(frame[~is_new], labels[~is_new], algorithm=algorithm), frame[is_new], labels[is_new])
    assert accuracy(model, frame, labels) > 0.97


def test_rare_and_common_classes_of_a_large_table_both_survive(algorithm):
    labels = np.tile(np.repeat([0, 1, 2, 3], [60, 60, 1, 9]), 200)
    points = 6 * np.eye(4)[labels] + np.random.default_rng(0).normal(size=(len(labels), 4))
    names = np.array(list("abcd"))[labels]
    is_new = labels == 3
    model = with_rows(fit(points[~is_new], names[~is_new], algorithm=algorithm), points[is_new], names[is_new])
    assert accuracy(model, points, names) > 0.98
    assert accuracy(model, points[labels == 2], "c") > 0.8
