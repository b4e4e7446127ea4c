"""Tasks: the kinds of answer that a model gives.

A task owns how its target is encoded, the form of its answers, and its own loss and metrics. Code that works for every
task asks the task, and does not branch on its kind.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa

from vicinal_models.compute.arrays import Array

TaskName = Literal["classification", "regression", "clustering", "lookup"]
Label = bool | int | float | str

# Errors are capped here, so that their squares can be summed without overflow.
_LARGEST_ERROR = 1e130
_LOWEST_R2 = -1e300


@dataclass(frozen=True)
class Task:
    """What a model is asked to do. The default methods are for answers that are numbers."""

    name: ClassVar[TaskName]
    # Whether an answer is one of `labels`, which is then encoded as its int32 index. Otherwise it is a float64.
    has_classes: ClassVar[bool] = False
    dtype: ClassVar[type] = np.float64

    labels: Sequence[Label] = ()

    @property
    def class_count(self) -> int:
        """The number of classes, which is 0 where the answers are numbers."""
        return len(self.labels)

    @property
    def output_count(self) -> int:
        """The number of scores that a model computes for a row: one for each class, or else one."""
        return len(self.labels) or 1

    def decode(self, values: Array) -> pa.Array:
        """Turn encoded targets or answers into the values that a user would write."""
        if self.has_classes:
            return pa.array(self.labels).take(values)
        return pa.array(values)

    def decode_one(self, value: Any) -> Label:
        """Turn one encoded target or answer into the value that a user would write."""
        return self.labels[value] if self.has_classes else value

    def indices_of(self, labels: Sequence[Label]) -> Array:
        """Encode labels that this task has."""
        index_of = {label: index for index, label in enumerate(self.labels)}
        return np.array([index_of[label] for label in labels], np.int32)


class SupervisedTask(Task, ABC):
    """A task with a target, against which answers can be scored. The arrays are encoded, with one entry a row."""

    # The name of `error` on a leaderboard.
    error_name: ClassVar[str]

    @abstractmethod
    def error(self, truth: Array, answers: Array, weights: Array) -> float:
        """Return the task's usual loss. Lower is better."""

    @abstractmethod
    def metrics(self, truth: Array, answers: Array, weights: Array) -> dict[str, float]:
        """Return the headline metrics, by their names in the API."""

    @abstractmethod
    def prior(self, values: Array, weights: Array) -> Array:
        """Return the best scores for a row of which nothing is known, as (output_count,). Baselines answer by them."""


class Classification(SupervisedTask):
    """Predicting one of some labels. A stored version's labels are sorted."""

    name = "classification"
    has_classes = True
    dtype = np.int32
    error_name = "error_rate"

    def error(self, truth: Array, answers: Array, weights: Array) -> float:
        return weighted_mean((answers != truth).astype(np.float64), weights)

    def metrics(self, truth: Array, answers: Array, weights: Array) -> dict[str, float]:
        return {"accuracy": weighted_mean(answers == truth, weights)}

    def prior(self, values: Array, weights: Array) -> Array:
        return np.bincount(values, weights, self.class_count) / weights.sum()


class Regression(SupervisedTask):
    """Predicting one number."""

    name = "regression"
    error_name = "rmse"

    def error(self, truth: Array, answers: Array, weights: Array) -> float:
        return math.sqrt(weighted_mean(_absolute_errors(truth, answers) ** 2, weights))

    def metrics(self, truth: Array, answers: Array, weights: Array) -> dict[str, float]:
        errors = _absolute_errors(truth, answers)
        mean_squared_error = weighted_mean(errors**2, weights)
        variance = weighted_mean((truth - weighted_mean(truth, weights)) ** 2, weights)
        # A constant target's variance may be a rounding error, and not 0.
        if variance and np.ptp(truth) > 0:
            r2 = max(1 - mean_squared_error / variance, _LOWEST_R2)
        else:
            r2 = 1.0 if mean_squared_error == 0 else 0.0
        return {"rmse": math.sqrt(mean_squared_error), "mae": weighted_mean(errors, weights), "r2": r2}

    def prior(self, values: Array, weights: Array) -> Array:
        return np.array([weights @ values]) / weights.sum()


class Clustering(Task):
    """Finding groups of rows, with no target. Its labels are the clusters' numbers, which only the fit can tell."""

    name = "clustering"
    has_classes = True
    dtype = np.int32


class Lookup(Task):
    """Finding the nearest stored rows, with no target and no predictions."""

    name = "lookup"


TASKS: dict[TaskName, type[Task]] = {task.name: task for task in (Classification, Regression, Clustering, Lookup)}
REGRESSION = Regression()


def is_supervised(name: TaskName) -> bool:
    return issubclass(TASKS[name], SupervisedTask)


def weighted_mean(values: Array, weights: Array) -> float:
    """Return the weighted mean, or 0 if no row has any weight."""
    return float(np.average(values, weights=weights)) if weights.any() else 0.0


def _absolute_errors(truth: Array, answers: Array) -> Array:
    """An answer that is NaN gets the largest error."""
    return np.fmin(np.abs(answers - truth), _LARGEST_ERROR)
