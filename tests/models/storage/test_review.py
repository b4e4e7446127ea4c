"""What a review stores, and what it refuses to load."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from vicinal_models.core.errors import DamagedModel
from vicinal_models.core.state import pack, unpack
from vicinal_models.core.target import Estimate, Target
from vicinal_models.core.task import REGRESSION, Classification
from vicinal_models.evaluation.decision import REJECTED
from vicinal_models.storage.review import Review

PROFILES = np.array([[0, 1, 2, 0.5], [np.nan, np.nan, np.nan, 0]])


def classifier_review():
    truth = Target(np.array([0, 1, 1], np.int32), Classification(["a", "b"]), weights=np.array([1, 2, 0.5]))
    answers = Estimate(np.array([0, REJECTED, 1], np.int32), np.array([[1, 0], [0.5, 0.5], [0.25, 0.75]]))
    return Review(PROFILES, np.array([0.3, 0.7]), ["a", "b"], (truth, answers), None)


def stored_and_loaded(review):
    segments = {}
    level = pack(review.to_state(), segments)
    return Review.load(unpack(level, segments.__getitem__), len(PROFILES))


def test_a_classifiers_held_out_answers_come_back_with_their_weights_and_rejections():
    review = classifier_review()
    truth, answers = review.held_out
    loaded_truth, loaded_answers = stored_and_loaded(review).held_out
    assert loaded_truth.task == truth.task
    assert_array_equal(loaded_truth.values, truth.values)
    assert_array_equal(loaded_truth.weights, truth.weights)
    assert_array_equal(loaded_answers.values, answers.values)
    assert_array_equal(loaded_answers.probabilities, answers.probabilities)


def test_many_held_out_rows_are_thinned_in_pairs():
    values = np.arange(50_000.0)
    review = Review(PROFILES, np.zeros(1), [], (Target(values), Estimate(-values)), None)
    truth, answers = stored_and_loaded(review).held_out
    assert truth.task == REGRESSION
    assert len(truth.values) == 20_000
    assert_array_equal(answers.values, -truth.values)


@pytest.mark.parametrize(
    ("array", "value"), [("truth", REJECTED), ("answers", 2), ("weights", 0), ("probabilities", np.nan)]
)
def test_a_held_out_value_out_of_range_is_refused(array, value):
    state = classifier_review().to_state()
    state["held_out"][array][0] = value
    with pytest.raises(DamagedModel, match=array):
        Review.load(state, len(PROFILES))
