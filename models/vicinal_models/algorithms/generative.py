"""The base of the generative classifiers: class priors, likelihoods, and the evidence p(row)."""

from typing import Any

import numpy as np

from vicinal_models.algorithms.capabilities import AcceptsWeights, Generative
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.tiles import HUGE
from vicinal_models.core.errors import require
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.state import State, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import sample_rows

_ROWS_FOR_EVIDENCE = 1000


class GenerativeClassifier[P: Parameters](TiledPredictor[P], Generative, AcceptsWeights):
    """A classifier whose score is log p(row, class).

    A subclass stores each class's total weight as `totals` in its state, and its constructor calls `_load_priors`.
    """

    tasks = ("classification",)

    def _load_priors(self, state: State, classes: int) -> None:
        self.class_totals = stored_numbers(state, "totals", classes)
        require(self.class_totals.min() >= 0 and 0 < self.class_totals.sum() < np.inf, "totals")
        self._priors = self.class_totals / self.class_totals.sum()
        self.log_priors = _log_allowing_zero(self._priors)

    def log_joint(self, table: Table) -> Array:
        """Return tiles of log p(row, class). Override it if `score` leaves out terms that all classes share."""
        return self.score(table)

    def log_likelihoods(self, table: Table) -> Array:
        log_joints = self.in_chunks(self.log_joint, table, self.task.class_count)
        # A class with no rows has a log prior of minus infinity, which cannot be subtracted.
        logs = log_joints - np.maximum(self.log_priors, -HUGE)
        return np.fmax(logs, -HUGE)

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        """Summarise the evidence of the training rows, which shows how unusual a new row's evidence is."""
        predictor = cls.predictor(fitted, table, target)
        sample = table.take(sample_rows(_ROWS_FOR_EVIDENCE, len(table), np.random.default_rng(0)))
        evidence = log_evidence(predictor.log_likelihoods(sample), predictor._priors)
        lowest, first_percentile, median = np.quantile(evidence, [0, 0.01, 0.5]).tolist()
        return {"log_evidence": {"lowest": lowest, "percentile_1": first_percentile, "median": median}}


def log_evidence(log_likelihoods: Array, priors: Array) -> Array:
    """Return log p(row) for each row, from log p(row | class) of (rows, classes)."""
    return np.logaddexp.reduce(log_likelihoods + _log_allowing_zero(priors), axis=1)


def _log_allowing_zero(numbers: Array) -> Array:
    """Return logarithms, with minus infinity for 0 and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(numbers)
