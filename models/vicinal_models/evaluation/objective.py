"""How good some held-out answers are: the metrics that are reported, and the loss that choices are made by."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.target import Estimate, Target
from vicinal_models.evaluation.calibration import Calibration
from vicinal_models.evaluation.decision import REJECTED, DecisionRule

# With more classes, every candidate's probabilities for every held-out row would take too much memory.
MOST_CLASSES_FOR_BRIER = 200

# A class whose errors are free keeps this share of the dearest one's importance, so that the score stays strict.
_LEAST_IMPORTANCE = 1e-4


class Score(NamedTuple):
    """A candidate's held-out result."""

    # The RMSE, the expected cost, or the error rate.
    error: float
    brier: float | None = None

    @property
    def loss(self) -> float:
        """What choices are made by. Unlike the error rate, the Brier score moves when a rare class gets likelier."""
        return self.error if self.brier is None else self.brier

    def entry(self) -> dict[str, float]:
        """For a model's details."""
        return {"error": self.error} if self.brier is None else {"error": self.error, "brier": self.brier}


def best_index(scores: Sequence[Score]) -> int:
    """The index of the lowest loss, and of equals the first."""
    return int(np.argmin([score.loss for score in scores]))


def as_curves(scores: Sequence[Score]) -> dict[str, list[float]]:
    entries = [score.entry() for score in scores]
    return {name: [entry[name] for entry in entries] for name in entries[0]}


class ClassificationObjective(NamedTuple):
    """It decides as the stored version will. `rule` is None where that is by the most probable class."""

    rule: DecisionRule | None = None
    calibrates: bool = False
    has_probabilities: bool = True
    class_weights: Array | None = None
    # Whether the stored calibration has biases, once that is known.
    biased: bool | None = None
    # Whether choices go by the Brier score, and not by the error.
    by_brier: bool = False
    # Whether the caller gave weights. Later rows may then bring their own, even if these were all equal.
    is_weighted: bool = False

    @property
    def needs_scores(self) -> bool:
        """Whether `score` needs more than labels."""
        return self.by_brier or self.rule is not None

    def for_algorithm(self, has_probabilities: bool, calibrate: bool | None) -> "ClassificationObjective":
        calibrates = not has_probabilities if calibrate is None else calibrate
        return self._replace(calibrates=calibrates, has_probabilities=has_probabilities)

    def own_weights(self, truth: Target) -> Array:
        """Class weights steer the fit, and do not flatter the result."""
        weights = truth.row_weights()
        return weights if self.class_weights is None else weights / self.class_weights[truth.values]

    def score(self, truth: Target, estimate: Estimate) -> Score:
        brier = _mean(*self._brier_by_row(truth, estimate)) if self.by_brier else None
        return Score(self.error(truth, estimate), brier)

    def loss_by_row(self, truth: Target, estimate: Estimate) -> tuple[Array, Array]:
        """For a classifier, the values and the weights that its score's loss is the mean of."""
        return self._brier_by_row(truth, estimate) if self.by_brier else self._error_by_row(truth, estimate)

    def error(self, truth: Target, estimate: Estimate) -> float:
        """The RMSE; or the expected cost, which with no costs is the share of errors."""
        if not truth.class_count:
            return self.metrics(truth, estimate)["rmse"]
        return _mean(*self._error_by_row(truth, estimate))

    def _error_by_row(self, truth: Target, estimate: Estimate) -> tuple[Array, Array]:
        if self.rule is None:
            return (estimate.values != truth.values).astype(np.float64), truth.row_weights()
        losses = self.rule.losses(truth.values, self.decisions(truth, estimate))
        return losses, truth.row_weights() * self.rule.ratios[truth.values]

    def _brier_by_row(self, truth: Target, estimate: Estimate) -> tuple[Array, Array]:
        """Half the squared distance from each row's probabilities to its label, and the row's weight.

        Priors and costs reweigh the rows and the probabilities alike. The score so stays proper, and is most
        sensitive near the probabilities at which the decision changes.
        """
        assert estimate.probabilities is not None
        probabilities, weights = estimate.probabilities.copy(), truth.row_weights()
        if self.calibrates or not self.has_probabilities:
            self.calibration(truth, estimate.probabilities).apply(Estimate(estimate.values.copy(), probabilities))
        probabilities = np.clip(np.nan_to_num(probabilities, copy=False), 0, 1)
        if self.rule is not None:
            importances = _importances(self.rule, truth.class_count)
            probabilities *= importances
            probabilities /= np.maximum(probabilities.sum(axis=1, keepdims=True), 1e-300)
            weights = weights * importances[truth.values]
        probabilities[np.arange(len(weights)), truth.values] -= 1
        return np.einsum("rc,rc->r", probabilities, probabilities) / 2, weights

    def metrics(self, truth: Target, estimate: Estimate) -> dict[str, float]:
        weights = truth.row_weights()
        if not truth.class_count:
            errors = np.fmin(np.abs(estimate.values - truth.values), 1e130)
            squared = _mean(errors**2, weights)
            spread = _mean((truth.values - _mean(truth.values, weights)) ** 2, weights) * (np.ptp(truth.values) > 0)
            r2 = 1 - squared / spread if spread else float(squared == 0)
            return {"rmse": math.sqrt(squared), "mae": _mean(errors, weights), "r2": max(r2, -1e300)}
        return {name: _mean(*each) for name, each in self.by_row(truth, self.decisions(truth, estimate)).items()}

    def by_row(self, truth: Target, decided: Array) -> dict[str, tuple[Array, Array]]:
        """For each of a classifier's metrics, the values and the weights that it is the mean of."""
        own, rule = self.own_weights(truth), self.rule
        metrics = {"accuracy": (decided == truth.values, own * (decided != REJECTED))}
        if rule and rule.has_risk:
            mix = truth.row_weights() * rule.ratios[truth.values] if rule.has_priors else own
            metrics["expected_cost"] = rule.losses(truth.values, decided), mix
        if rule and rule.declines:
            metrics["rejected"] = decided == REJECTED, own
        return metrics

    def calibration(self, truth: Target, scores: Array) -> Calibration:
        return Calibration.fit(truth, scores, are_probabilities=self.has_probabilities, biased=self.biased)

    def decisions(self, truth: Target, estimate: Estimate) -> Array:
        if estimate.probabilities is None or not (self.rule or self.biased):
            return estimate.values
        decided, halves = np.empty_like(estimate.values), truth.record_codes() % 2
        for half in (0, 1):
            mine, others = np.flatnonzero(halves == half), np.flatnonzero(halves != half)
            part = Estimate(estimate.values[mine], estimate.probabilities[mine])
            if self.calibrates:
                # On the other half, so that no row is scored by a calibration that saw its label.
                self.calibration(truth.take(others), estimate.probabilities[others]).apply(part)
            if self.rule:
                self.rule.decide(part)
            decided[mine] = part.values
        return decided


def _importances(rule: DecisionRule, classes: int) -> Array:
    """How much each class matters: the mean cost of mistaking it, times the change in its prior."""
    costs = rule.losses(*np.indices((classes, classes))).astype(np.float64)
    importances = (costs - costs.min(axis=1, keepdims=True)).mean(axis=1) * rule.ratios
    return np.maximum(importances / importances.max(), _LEAST_IMPORTANCE) if importances.any() else np.ones(classes)


def _mean(values: Array, weights: Array) -> float:
    return float(np.average(values, weights=weights)) if weights.any() else 0.0
