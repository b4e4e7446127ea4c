"""The objective of a classifier, and the functions that make the right objective for a task.

`core/objective.py` has the base class: it is all that an algorithm sees, and regression uses it as it is. The subclass
here scores a classifier's held-out answers as the stored version would give them, that is, after calibration and the
decision rule. It lives in this layer because those do.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError
from vicinal_models.core.objective import Objective, Score
from vicinal_models.core.target import Estimate, Target
from vicinal_models.core.task import Task, weighted_mean
from vicinal_models.evaluation.calibration import Calibration
from vicinal_models.evaluation.decision import NO_POLICY, REJECTED, DecisionPolicy, DecisionRule

# With more classes, every candidate's probabilities for every held-out row would take too much memory.
_MAX_CLASSES_FOR_BRIER = 200
# A class whose errors are free keeps this fraction of the greatest importance, so that the score is strictly proper.
_MIN_IMPORTANCE = 1e-4
_SMALLEST_DIVISOR = 1e-300


class RowTerms(NamedTuple):
    """The terms of a metric that is a weighted mean over rows. Both arrays are (rows,)."""

    values: Array
    weights: Array

    def mean(self) -> float:
        return weighted_mean(self.values, self.weights)


@dataclass(frozen=True, eq=False)
class ClassificationObjective(Objective):
    """An objective that calibrates and decides as the stored version will, and scores the result."""

    # None where the decision is the most probable class.
    rule: DecisionRule | None = None
    calibrates: bool = False
    # Whether the algorithm gives probabilities, and not only scores.
    has_probabilities: bool = True
    class_weights: Array | None = None
    # Whether the stored calibration has biases. None until it has been fitted.
    has_biases: bool | None = None
    # Whether choices go by the Brier score, and not by the error.
    by_brier: bool = False

    @property
    def needs_scores(self) -> bool:
        return self.by_brier or self.rule is not None

    @property
    def has_costs(self) -> bool:
        """Whether the error is an expected cost, and not the error rate."""
        return self.rule is not None and self.rule.has_risk

    def for_algorithm(self, has_probabilities: bool, calibrate: bool | None) -> Self:
        calibrates = not has_probabilities if calibrate is None else calibrate
        return replace(self, calibrates=calibrates, has_probabilities=has_probabilities)

    def error_name(self, truth: Target) -> str:
        return "expected_cost" if self.has_costs else super().error_name(truth)

    def reporting_weights(self, truth: Target) -> Array:
        """Return the rows' weights without the class weights, which steer the fit but must not flatter the result."""
        if self.class_weights is None:
            return truth.row_weights()
        return truth.row_weights() / self.class_weights[truth.values]

    def score(self, truth: Target, estimate: Estimate) -> Score:
        brier = self._brier_by_row(truth, estimate).mean() if self.by_brier else None
        return Score(self._error_by_row(truth, estimate).mean(), brier)

    def loss_by_row(self, truth: Target, estimate: Estimate) -> RowTerms:
        """Return the terms of `score(truth, estimate).loss`, by which two candidates can be compared row by row."""
        if self.by_brier:
            return self._brier_by_row(truth, estimate)
        return self._error_by_row(truth, estimate)

    def metrics(self, truth: Target, estimate: Estimate) -> dict[str, float]:
        terms_by_name = self.metrics_by_row(truth, self.decisions(truth, estimate))
        return {name: terms.mean() for name, terms in terms_by_name.items()}

    def metrics_by_row(self, truth: Target, decisions: Array) -> dict[str, RowTerms]:
        """Return the terms of each metric of some final decisions. Accuracy counts only the rows not rejected."""
        weights = self.reporting_weights(truth)
        is_rejected = decisions == REJECTED
        metrics = {"accuracy": RowTerms(decisions == truth.values, np.where(is_rejected, 0.0, weights))}
        rule = self.rule
        if rule is None:
            return metrics
        if rule.has_risk:
            cost_weights = _weights_under_priors(rule, truth) if rule.has_priors else weights
            metrics["expected_cost"] = RowTerms(rule.losses(truth.values, decisions), cost_weights)
        if rule.has_reject_option:
            metrics["rejected"] = RowTerms(is_rejected, weights)
        return metrics

    def calibration(self, truth: Target, scores: Array) -> Calibration:
        """Fit a calibration to the algorithm's held-out scores, of (rows, classes)."""
        return Calibration.fit(truth, scores, are_probabilities=self.has_probabilities, use_biases=self.has_biases)

    def decisions(self, truth: Target, estimate: Estimate) -> Array:
        """Return the final decision for each held-out row, and leave the estimate as it is.

        Calibration is cross-fitted: each half of the records is calibrated on the other half, so that no row is scored
        by a calibration that saw its label.
        """
        can_change_labels = self.rule is not None or self.has_biases
        if estimate.probabilities is None or not can_change_labels:
            return estimate.values
        decisions = np.empty_like(estimate.values)
        half_of_row = truth.record_codes() % 2
        for half in (0, 1):
            rows = np.flatnonzero(half_of_row == half)
            answers = Estimate(estimate.values[rows], estimate.probabilities[rows])
            if self.calibrates:
                other_rows = np.flatnonzero(half_of_row != half)
                self.calibration(truth.take(other_rows), estimate.probabilities[other_rows]).apply(answers)
            if self.rule is not None:
                self.rule.decide(answers)
            decisions[rows] = answers.values
        return decisions

    def _error_by_row(self, truth: Target, estimate: Estimate) -> RowTerms:
        if self.rule is None:
            is_wrong = estimate.values != truth.values
            return RowTerms(is_wrong.astype(np.float64), truth.row_weights())
        losses = self.rule.losses(truth.values, self.decisions(truth, estimate))
        return RowTerms(losses, _weights_under_priors(self.rule, truth))

    def _brier_by_row(self, truth: Target, estimate: Estimate) -> RowTerms:
        """Return the terms of the Brier score: half the squared distance from a row's probabilities to its label.

        Priors and costs reweigh the rows and the probabilities alike. The score so stays proper, and is most
        sensitive near the probabilities at which the decision changes.
        """
        probabilities = self._calibrated_probabilities(truth, estimate)
        weights = truth.row_weights()
        if self.rule is not None:
            importances = _class_importances(self.rule, truth.class_count)
            probabilities *= importances
            probabilities /= np.maximum(probabilities.sum(axis=1, keepdims=True), _SMALLEST_DIVISOR)
            weights = weights * importances[truth.values]
        # Subtracting the one-hot labels in place spares a copy of a large array.
        errors = probabilities
        errors[np.arange(len(weights)), truth.values] -= 1
        return RowTerms(np.einsum("rc,rc->r", errors, errors) / 2, weights)

    def _calibrated_probabilities(self, truth: Target, estimate: Estimate) -> Array:
        """Return a new array of probabilities from 0 to 1. Scores that are not probabilities are always calibrated."""
        assert estimate.probabilities is not None
        probabilities = estimate.probabilities.copy()
        if self.calibrates or not self.has_probabilities:
            calibration = self.calibration(truth, estimate.probabilities)
            calibration.apply(Estimate(estimate.values.copy(), probabilities))
        return np.clip(np.nan_to_num(probabilities, copy=False), 0, 1)


def _weights_under_priors(rule: DecisionRule, truth: Target) -> Array:
    """Return the rows' weights, changed so that the classes have the rule's priors and not the training's mix."""
    return truth.row_weights() * rule.prior_ratios[truth.values]


def _class_importances(rule: DecisionRule, class_count: int) -> Array:
    """Return how much each class matters, up to 1: the mean cost of mistaking it, times the change in its prior."""
    true_classes, decided_classes = np.indices((class_count, class_count))
    costs = rule.losses(true_classes, decided_classes).astype(np.float64)
    regrets = costs - costs.min(axis=1, keepdims=True)
    importances = regrets.mean(axis=1) * rule.prior_ratios
    if not importances.any():
        return np.ones(class_count)
    return np.maximum(importances / importances.max(), _MIN_IMPORTANCE)


def training_objective(target: Target, policy: DecisionPolicy, class_weights: Array | None) -> Objective:
    """Make the objective that a training chooses by."""
    if target.class_count == 0:
        if policy != NO_POLICY:
            raise InputError("`priors`, `costs` and `reject_cost` are for classification.")
        return Objective()
    rule = DecisionRule(policy, target.labels, target.class_totals())
    by_brier = target.class_count <= _MAX_CLASSES_FOR_BRIER
    return ClassificationObjective(None if rule.is_plain else rule, class_weights=class_weights, by_brier=by_brier)


def reporting_objective(policy: DecisionPolicy, task: Task, prior: Array) -> Objective:
    """Make the objective that scores a stored version's final answers. `prior` has each class's training frequency."""
    if not task.has_classes:
        return Objective()
    if isinstance(policy.priors, dict):
        # The evaluated rows may have classes that training never saw, and that the caller's priors therefore lack.
        unseen = {str(label): 0.0 for label, frequency in zip(task.labels, prior, strict=True) if frequency == 0}
        policy = policy.model_copy(update={"priors": unseen | policy.priors})
    rule = DecisionRule(policy, task.labels, prior)
    return ClassificationObjective(None if rule.is_plain else rule)


def decision_rule_of(objective: Objective) -> DecisionRule | None:
    """Return the objective's decision rule, if it has one that is not just the most probable class."""
    return objective.rule if isinstance(objective, ClassificationObjective) else None
