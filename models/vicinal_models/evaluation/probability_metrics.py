"""The metrics of a classifier's probabilities: log loss, ROC AUC and the calibration curve.

Throughout, `probabilities` is (rows, classes), and `labels` and `weights` are (rows,).
"""

from typing import NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.pacing import with_checkpoints
from vicinal_models.evaluation.confidence_intervals import ConfidenceInterval, mean_interval, proportion_within

CHANCE_ROC_AUC = 0.5

# It keeps the log loss finite.
_SMALLEST_PROBABILITY = 1e-15
_CALIBRATION_BINS = 10


class MetricEstimate(NamedTuple):
    """One metric's value, its confidence interval, and the baseline's value."""

    value: float
    interval: ConfidenceInterval
    baseline: float


def log_loss(labels: Array, probabilities: Array, weights: Array, prior: Array) -> MetricEstimate:
    """Return the log loss, in nats. The baseline gives every row the probabilities in `prior`."""
    true_class_probabilities = probabilities[np.arange(len(labels)), labels].astype(np.float64)
    losses = _negative_log(true_class_probabilities)
    baseline_losses = _negative_log(prior[labels])
    return MetricEstimate(
        value=float(np.average(losses, weights=weights)),
        interval=mean_interval(losses, weights, lowest=0),
        baseline=float(np.average(baseline_losses, weights=weights)),
    )


def _negative_log(probabilities: Array) -> Array:
    return -np.log(np.maximum(probabilities, _SMALLEST_PROBABILITY))


def roc_auc(labels: Array, probabilities: Array, weights: Array) -> MetricEstimate | None:
    """Return the area under the ROC curve, or None if all the rows have one class.

    With over two classes, it is the plain mean of the one-vs-rest areas of the classes that some row has.
    """
    present_classes = np.flatnonzero(np.bincount(labels)).tolist()
    if len(present_classes) < 2:
        return None
    is_binary = probabilities.shape[1] == 2
    positive_classes = [1] if is_binary else present_classes
    areas = []
    influences = np.zeros(len(labels))
    for label in with_checkpoints(positive_classes):
        area, class_influences = _binary_roc_auc(probabilities[:, label], labels == label, weights)
        areas.append(area)
        influences += class_influences / len(positive_classes)
    mean_area = float(np.mean(areas))
    error = mean_interval(influences, weights)
    return MetricEstimate(mean_area, proportion_within(mean_area + error.low, mean_area + error.high), CHANCE_ROC_AUC)


def _binary_roc_auc(scores: Array, is_positive: Array, weights: Array) -> tuple[float, Array]:
    """Return the area under one ROC curve, and each row's influence on it, as in DeLong et al. (1988)."""
    distinct_scores, ranks = np.unique(scores, return_inverse=True)
    positives = np.bincount(ranks, np.where(is_positive, weights, 0.0), len(distinct_scores))
    negatives = np.bincount(ranks, np.where(is_positive, 0.0, weights), len(distinct_scores))
    # These are fractions of the weight, at each distinct score. A tie counts as a half.
    negatives_below = (np.cumsum(negatives) - negatives / 2) / negatives.sum()
    positives_above = 1 - (np.cumsum(positives) - positives / 2) / positives.sum()
    area = float(positives @ negatives_below / positives.sum())

    prevalence = positives.sum() / weights.sum()
    influences_if_positive = (negatives_below[ranks] - area) / prevalence
    influences_if_negative = (positives_above[ranks] - area) / (1 - prevalence)
    return area, np.where(is_positive, influences_if_positive, influences_if_negative)


def calibration_curve(labels: Array, probabilities: Array, weights: Array) -> list[dict[str, float]]:
    """Return the points of a reliability diagram: for each bin of probability, its mean and the observed frequency.

    With two classes, it is about the second class. With more, it is about each row's most probable class.
    """
    is_binary = probabilities.shape[1] == 2
    classes = np.ones(len(labels), int) if is_binary else probabilities.argmax(axis=1)
    claimed = probabilities[np.arange(len(labels)), classes]
    bins = np.minimum(claimed * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    row_counts = np.bincount(bins)
    bin_weights = np.bincount(bins, weights)
    claimed_totals = np.bincount(bins, weights * claimed)
    observed_totals = np.bincount(bins, np.where(classes == labels, weights, 0.0))
    return [
        {
            "claimed": claimed_totals[index] / bin_weights[index],
            "observed": observed_totals[index] / bin_weights[index],
            "rows": int(row_counts[index]),
        }
        for index in np.flatnonzero(bin_weights)
    ]
