"""How good some held-out answers are: the metrics that are reported, and the loss that choices are made by."""

import math
from typing import NamedTuple

import numpy as np

from vicinal_models.calibration import Calibration
from vicinal_models.decision import REJECTED, Rule
from vicinal_models.kernels import Array
from vicinal_models.schema import Estimate, Target


class Judge(NamedTuple):
    """It decides as the stored version will. `rule` is None where that is by the most probable class."""

    rule: Rule | None = None
    calibrates: bool = False
    has_probabilities: bool = True
    class_weights: Array | None = None
    # Whether the stored calibration has biases, once that is known.
    biased: bool | None = None

    @property
    def needs_scores(self) -> bool:
        """Whether `loss` needs more than labels."""
        return self.rule is not None

    def for_algorithm(self, has_probabilities: bool, calibrate: bool | None) -> "Judge":
        calibrates = not has_probabilities if calibrate is None else calibrate
        return self._replace(calibrates=calibrates, has_probabilities=has_probabilities)

    def own_weights(self, truth: Target) -> Array:
        """Class weights steer the fit, and do not flatter the result."""
        weights = truth.row_weights()
        return weights if self.class_weights is None else weights / self.class_weights[truth.values]

    def loss(self, truth: Target, estimate: Estimate) -> float:
        """The RMSE; or the expected cost, which with no costs is the share of errors."""
        if not truth.classes:
            return self.metrics(truth, estimate)["rmse"]
        if self.rule is None:
            return float(np.average(estimate.values != truth.values, weights=truth.weights))
        losses = self.rule.losses(truth.values, self.decisions(truth, estimate))
        return _mean(losses, truth.row_weights() * self.rule.ratios[truth.values])

    def metrics(self, truth: Target, estimate: Estimate) -> dict[str, float]:
        weights = truth.row_weights()
        if not truth.classes:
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
        decided = np.empty_like(estimate.values)
        for half in (0, 1):
            mine, others = slice(half, None, 2), np.arange(1 - half, len(decided), 2)
            part = Estimate(estimate.values[mine].copy(), estimate.probabilities[mine].copy())
            if self.calibrates:
                # On the other half, so that no row is scored by a calibration that saw its label.
                self.calibration(truth.take(others), estimate.probabilities[others]).apply(part)
            if self.rule:
                self.rule.decide(part)
            decided[mine] = part.values
        return decided


def _mean(values: Array, weights: Array) -> float:
    return float(np.average(values, weights=weights)) if weights.any() else 0.0
