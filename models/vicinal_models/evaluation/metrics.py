"""The full assessment of some answers: each metric, with its 95% confidence interval and the baseline's value.

The baseline is the model that gives every row the same answer, chosen from the training's prior.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.objective import Objective
from vicinal_models.core.target import Estimate, Target
from vicinal_models.data.sampling import evenly_spaced
from vicinal_models.evaluation.classification_objective import ClassificationObjective
from vicinal_models.evaluation.confidence_intervals import (
    ConfidenceInterval,
    mean_interval,
    mean_of_proportions_interval,
    wilson_interval,
)
from vicinal_models.evaluation.decision import REJECTED
from vicinal_models.evaluation.probability_metrics import MetricEstimate, calibration_curve, log_loss, roc_auc

_MAX_CLASSES_IN_CONFUSION_MATRIX = 1000
_MAX_PLOTTED_RESIDUALS = 1000

# The variance of a squared error is a sum of fourth powers, which these limits keep within float64's range.
_LARGEST_ERROR = 1e70
_LARGEST_SQUARED_ERROR = 1e140
_SMALLEST_TARGET_RANGE = 1e-70


class Assessment(NamedTuple):
    """How good some answers are. Every key is a name in the API."""

    metrics: dict[str, float]
    intervals: dict[str, ConfidenceInterval]
    baseline: dict[str, float]
    # Lists with an entry for each class, and the data for plots.
    tables: dict[str, Any]

    def add(self, name: str, estimate: MetricEstimate) -> None:
        """Add one more metric."""
        self.metrics[name] = estimate.value
        self.intervals[name] = estimate.interval
        self.baseline[name] = estimate.baseline


def assess(objective: Objective, truth: Target, answers: Estimate, prior: Array) -> Assessment:
    """Assess final answers: a classifier's have been through calibration and the decision rule.

    `prior` has each class's frequency in training, or the training target's mean as (1,).
    """
    if not isinstance(objective, ClassificationObjective):
        return _assess_regression(objective, truth, answers.values, float(prior[0]))
    weights = objective.reporting_weights(truth)
    assessment = _assess_decisions(objective, truth, answers.values, prior)
    _add_class_metrics(assessment, truth, answers.values, weights)
    if truth.class_count <= _MAX_CLASSES_IN_CONFUSION_MATRIX:
        assessment.tables["confusion"] = _confusion_matrix(truth, answers.values).tolist()
    if answers.probabilities is not None:
        _add_probability_metrics(assessment, truth, answers.probabilities, weights, prior)
    return assessment


def _assess_regression(objective: Objective, truth: Target, predictions: Array, training_mean: float) -> Assessment:
    metrics = objective.metrics(truth, Estimate(predictions))
    baseline = objective.metrics(truth, Estimate(np.full(len(predictions), training_mean)))

    weights = truth.row_weights()
    errors = np.clip(predictions - truth.values, -_LARGEST_ERROR, _LARGEST_ERROR)
    mse_interval = mean_interval(errors**2, weights, lowest=0)
    intervals = {
        "rmse": ConfidenceInterval(math.sqrt(mse_interval.low), math.sqrt(mse_interval.high)),
        "mae": mean_interval(np.abs(errors), weights, lowest=0),
    }
    if np.ptp(truth.values) > _SMALLEST_TARGET_RANGE:
        intervals["r2"] = _r2_interval(metrics["r2"], truth, errors)

    plotted = evenly_spaced(np.arange(len(errors)), _MAX_PLOTTED_RESIDUALS)
    tables = {"predicted": predictions[plotted].tolist(), "residuals": (-errors[plotted]).tolist()}
    return Assessment(metrics, intervals, baseline, tables)


def _r2_interval(r2: float, truth: Target, errors: Array) -> ConfidenceInterval:
    """Return an interval for R² by the delta method, since 1 - R² is a ratio of two means."""
    weights = truth.row_weights()
    deviations = truth.values - np.average(truth.values, weights=weights)
    squared_deviations = np.clip(deviations, -_LARGEST_ERROR, _LARGEST_ERROR) ** 2
    variance = np.average(squared_deviations, weights=weights)
    influences = (errors**2 - (1 - r2) * squared_deviations) / variance
    ratio_error = mean_interval(np.clip(influences, -_LARGEST_SQUARED_ERROR, _LARGEST_SQUARED_ERROR), weights)
    return ConfidenceInterval(r2 - ratio_error.high, min(r2 - ratio_error.low, 1))


def _assess_decisions(objective: ClassificationObjective, truth: Target, decisions: Array, prior: Array) -> Assessment:
    """Assess the accuracy, and the expected cost and the fraction rejected if the rule has those."""
    metrics = {}
    intervals = {}
    for name, terms in objective.metrics_by_row(truth, decisions).items():
        metrics[name] = terms.mean()
        if name == "expected_cost":
            intervals[name] = mean_interval(terms.values, terms.weights)
        else:
            intervals[name] = wilson_interval(metrics[name], terms.weights)
    baseline_decisions = np.full(len(decisions), _baseline_decision(objective, prior), np.int32)
    baseline = objective.metrics(truth, Estimate(baseline_decisions))
    return Assessment(metrics, intervals, baseline, tables={})


def _baseline_decision(objective: ClassificationObjective, prior: Array) -> int:
    """Return the decision for a row whose probabilities are the prior. It may be REJECTED."""
    estimate = Estimate(np.array([prior.argmax()], np.int32), prior[None].copy())
    if objective.rule is not None:
        objective.rule.decide(estimate)
    return int(estimate.values[0])


def _add_class_metrics(assessment: Assessment, truth: Target, decisions: Array, weights: Array) -> None:
    """Add each class's support, precision, recall and F1, and their macro averages. Only support counts rejections."""
    class_count = truth.class_count
    is_decided = decisions != REJECTED
    labels = truth.values[is_decided]
    decisions = decisions[is_decided]
    weights = weights[is_decided]

    is_right = decisions == labels
    true_positives = np.bincount(labels[is_right], weights[is_right], class_count)
    actual_totals = np.bincount(labels, weights, class_count)
    predicted_totals = np.bincount(decisions, weights, class_count)
    precision = _ratio_or_zero(true_positives, predicted_totals)
    recall = _ratio_or_zero(true_positives, actual_totals)
    f1 = _ratio_or_zero(true_positives, (actual_totals + predicted_totals) / 2)
    assessment.tables.update(
        support=np.bincount(truth.values, minlength=class_count).tolist(),
        precision=precision.tolist(),
        recall=recall.tolist(),
        f1=f1.tolist(),
    )

    is_present = actual_totals > 0
    if not is_present.any():
        return
    recalls = recall[is_present]
    squared_weight_totals = np.bincount(labels, weights**2, class_count)
    effective_class_sizes = actual_totals[is_present] ** 2 / squared_weight_totals[is_present]
    balanced_accuracy = MetricEstimate(
        value=float(recalls.mean()),
        interval=mean_of_proportions_interval(recalls, effective_class_sizes),
        baseline=1 / len(recalls),
    )
    assessment.add("balanced_accuracy", balanced_accuracy)
    is_present_or_predicted = actual_totals + predicted_totals > 0
    assessment.metrics["macro_f1"] = float(f1[is_present_or_predicted].mean())


def _ratio_or_zero(numerators: Array, denominators: Array) -> Array:
    return np.divide(numerators, denominators, out=np.zeros(len(numerators)), where=denominators > 0)


def _confusion_matrix(truth: Target, decisions: Array) -> Array:
    """Count the rows that were not rejected, as (true classes, decided classes) flattened."""
    is_decided = decisions != REJECTED
    cells = truth.values[is_decided] * truth.class_count + decisions[is_decided]
    return np.bincount(cells, minlength=truth.class_count**2)


def _add_probability_metrics(
    assessment: Assessment, truth: Target, probabilities: Array, weights: Array, prior: Array
) -> None:
    assessment.add("log_loss", log_loss(truth.values, probabilities, weights, prior))
    area = roc_auc(truth.values, probabilities, weights)
    if area is not None:
        assessment.add("roc_auc", area)
    assessment.tables["calibration"] = calibration_curve(truth.values, probabilities, weights)
