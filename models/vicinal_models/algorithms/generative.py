"""What the generative classifiers share: their likelihoods, and the evidence."""

from typing import Any

import numpy as np

from vicinal_models.algorithms.capabilities import AcceptsWeights, Generative
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.tiles import HUGE
from vicinal_models.core.errors import require
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.parameters import P
from vicinal_models.core.state import State, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import sample_rows

_ROWS_FOR_EVIDENCE = 1000


class GenerativeClassifier(TiledPredictor[P], Generative, AcceptsWeights):
    """Its score is log p(row, class). Its state has `totals`, the weight of each class."""

    tasks = ("classification",)

    def _read_priors(self, state: State, classes: int) -> None:
        self.totals = stored_numbers(state, "totals", classes)
        require(self.totals.min() >= 0 and 0 < self.totals.sum() < np.inf, "totals")
        self.log_priors = log_of(self.totals / self.totals.sum())

    def joint(self, table: Table) -> Array:
        """As `score`, which may skip what is the same for every class."""
        return self.score(table)

    def log_likelihoods(self, table: Table) -> Array:
        logs = self.in_chunks(self.joint, table, self.task.class_count) - np.maximum(self.log_priors, -HUGE)
        return np.fmax(logs, -HUGE)

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        """The evidence of training rows, against which a new row's can be read."""
        predictor = cls.predictor(fitted, table, target)
        rows = sample_rows(_ROWS_FOR_EVIDENCE, len(table.values), np.random.default_rng(0))
        evidence = log_evidence(predictor.log_likelihoods(table.take(rows)), predictor.totals / predictor.totals.sum())
        lowest, low, median = np.quantile(evidence, [0, 0.01, 0.5]).tolist()
        return {"log_evidence": {"lowest": lowest, "percentile_1": low, "median": median}}


def log_of(numbers: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(numbers)


def log_evidence(log_likelihoods: Array, priors: Array) -> Array:
    return np.logaddexp.reduce(log_likelihoods + log_of(priors), axis=1)
