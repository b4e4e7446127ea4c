"""The objective: the score by which training chooses among candidates, and by which it reports on the winner."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.target import Estimate, Target
from vicinal_models.core.task import SupervisedTask


class Score(NamedTuple):
    """A candidate's result on held-out rows."""

    # The RMSE, the expected cost, or the error rate.
    error: float
    brier: float | None = None

    @property
    def loss(self) -> float:
        """The figure that choices go by. Unlike the error rate, the Brier score sees a rare class get likelier."""
        return self.error if self.brier is None else self.brier

    def to_details(self) -> dict[str, float]:
        if self.brier is None:
            return {"error": self.error}
        return {"error": self.error, "brier": self.brier}


def best_index(scores: Sequence[Score]) -> int:
    """Return the index of the lowest loss, and the first of those that are equal."""
    return int(np.argmin([score.loss for score in scores]))


def as_curves(scores: Sequence[Score]) -> dict[str, list[float]]:
    """Turn the scores of successive candidates into one list for each figure, for a model's details."""
    entries = [score.to_details() for score in scores]
    return {name: [entry[name] for entry in entries] for name in entries[0]}


class Objective:
    """An objective that scores answers by their task's own loss and metrics.

    Regression uses it as it is. `ClassificationObjective` adds probabilities, calibration and the decision rule.
    """

    # Whether the stored version will calibrate its algorithm's scores.
    calibrates: bool = False

    @property
    def needs_scores(self) -> bool:
        """Whether `score` needs each class's probability or score, and not only the answers."""
        return False

    def for_algorithm(self, has_probabilities: bool, calibrate: bool | None) -> Self:
        """Return this objective for an algorithm with or without probabilities, under the caller's `calibrate`."""
        return self

    def error_name(self, truth: Target) -> str:
        """Return the name of `Score.error`."""
        return _task_of(truth).error_name

    def score(self, truth: Target, estimate: Estimate) -> Score:
        return Score(_task_of(truth).error(truth.values, estimate.values, truth.row_weights()))

    def metrics(self, truth: Target, estimate: Estimate) -> dict[str, float]:
        return _task_of(truth).metrics(truth.values, estimate.values, truth.row_weights())

    def reporting_weights(self, truth: Target) -> Array:
        """Return the rows' weights in reported metrics."""
        return truth.row_weights()


def _task_of(truth: Target) -> SupervisedTask:
    assert isinstance(truth.task, SupervisedTask), "only answers with a target can be scored"
    return truth.task
