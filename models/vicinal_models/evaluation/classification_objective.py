"""A classifier's objective: how its held-out answers are scored, once calibrated and put through its decision rule."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError
from vicinal_models.core.objective import Objective, Score
from vicinal_models.core.target import Estimate, Target
from vicinal_models.core.task import Task, weighted_mean
from vicinal_models.evaluation.calibration import Calibration
from vicinal_models.evaluation.decision import REJECTED, DecisionPolicy, DecisionRule

# With more classes, every candidate's probabilities for every held-out row would take too much memory.
MOST_CLASSES_FOR_BRIER = 200

# A class whose errors are free keeps this share of the dearest one's importance, so that the score stays strict.
_LEAST_IMPORTANCE = 1e-4


@dataclass(frozen=True, eq=False)
class ClassificationObjective(Objective):
    """An objective that decides as the stored version will. `rule` is None where that is by the most probable class."""

    rule: DecisionRule | None = None
    calibrates: bool = False
    has_probabilities: bool = True
    class_weights: Array | None = None
    # Whether the stored calibration has biases, once that is known.
    biased: bool | None = None
    # Whether choices go by the Brier score, and not by the error.
    by_brier: bool = False

    @property
    def needs_scores(self) -> bool:
        return self.by_brier or self.rule is not None

    @property
    def has_costs(self) -> bool:
        return self.rule is not None and self.rule.has_risk

    def for_algorithm(self, has_probabilities: bool, calibrate: bool | None) -> Self:
        calibrates = not has_probabilities if calibrate is None else calibrate
        return replace(self, calibrates=calibrates, has_probabilities=has_probabilities)

    def error_name(self, truth: Target) -> str:
        return "expected_cost" if self.has_costs else super().error_name(truth)

    def reporting_weights(self, truth: Target) -> Array:
        """Return the rows' weights without the class weights, which steer the fit but must not flatter the result."""
        weights = truth.row_weights()
        return weights if self.class_weights is None else weights / self.class_weights[truth.values]

    def score(self, truth: Target, estimate: Estimate) -> Score:
        brier = weighted_mean(*self._brier_by_row(truth, estimate)) if self.by_brier else None
        return Score(weighted_mean(*self._error_by_row(truth, estimate)), brier)

    def loss_by_row(self, truth: Target, estimate: Estimate) -> tuple[Array, Array]:
        """For a classifier, the values and the weights that its score's loss is the mean of."""
        return self._brier_by_row(truth, estimate) if self.by_brier else self._error_by_row(truth, estimate)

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
        return {
            name: weighted_mean(*each) for name, each in self.by_row(truth, self.decisions(truth, estimate)).items()
        }

    def by_row(self, truth: Target, decided: Array) -> dict[str, tuple[Array, Array]]:
        """For each of a classifier's metrics, the values and the weights that it is the mean of."""
        own, rule = self.reporting_weights(truth), self.rule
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


def training_objective(target: Target, policy: DecisionPolicy, class_weights: Array | None) -> Objective:
    """Make the objective that a training chooses by."""
    if not target.class_count:
        if policy.model_dump(exclude_none=True):
            raise InputError("`priors`, `costs` and `reject_cost` are for classification.")
        return Objective()
    rule = DecisionRule(policy, target.labels, target.class_totals())
    by_brier = target.class_count <= MOST_CLASSES_FOR_BRIER
    return ClassificationObjective(None if rule.is_plain else rule, class_weights=class_weights, by_brier=by_brier)


def reporting_objective(policy: DecisionPolicy, task: Task, prior: Array) -> Objective:
    """Make the objective that scores a stored version's final answers. `prior` has each class's training frequency."""
    if not task.has_classes:
        return Objective()
    if isinstance(policy.priors, dict):
        # The evaluated rows may have classes that training never saw, and that the caller's priors therefore lack.
        unknown = {str(label): 0.0 for label, frequency in zip(task.labels, prior, strict=True) if not frequency}
        policy = policy.model_copy(update={"priors": unknown | policy.priors})
    rule = DecisionRule(policy, task.labels, prior)
    return ClassificationObjective(None if rule.is_plain else rule)


def decision_rule_of(objective: Objective) -> DecisionRule | None:
    """Return the objective's decision rule, if it has one that is not just the most probable class."""
    return objective.rule if isinstance(objective, ClassificationObjective) else None
