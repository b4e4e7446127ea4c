"""The figures of some answers, each with a 95% interval and beside what doing nothing would get."""

import math
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.pacing import with_checkpoints
from vicinal_models.core.objective import Objective
from vicinal_models.core.target import Estimate, Target
from vicinal_models.data.sampling import evenly_spaced
from vicinal_models.evaluation.classification_objective import ClassificationObjective
from vicinal_models.evaluation.decision import REJECTED

MOST_IN_CONFUSION = 1000
Z = 1.959963984540054

_LEAST_PROBABILITY = 1e-15
_RESIDUALS_SHOWN = 1000
_CALIBRATION_BINS = 10

Interval = tuple[float, float]


class Assessment(NamedTuple):
    metrics: dict[str, float]
    intervals: dict[str, Interval]
    baseline: dict[str, float]
    # Per class, and for plots: by their names in the API.
    tables: dict[str, Any]


def assess(judge: Objective, truth: Target, answers: Estimate, usual: Array) -> Assessment:
    """`answers` has the final decisions. `usual` has each class's share in training, or the target's mean."""
    if not isinstance(judge, ClassificationObjective):
        return _of_numbers(judge, truth, answers.values, float(usual[0]))
    figures = _of_labels(judge, truth, answers.values, usual)
    if answers.probabilities is not None:
        _add_probabilities(figures, truth, judge.reporting_weights(truth), answers.probabilities, usual)
    return figures


def mean_interval(values: Array, weights: Array, least: float = -math.inf) -> Interval:
    if _effective(weights) < 2:
        return least, math.inf
    mean = np.average(values, weights=weights)
    margin = Z * math.sqrt(np.average((values - mean) ** 2, weights=weights) / (_effective(weights) - 1))
    return max(float(mean - margin), least), float(mean + margin)


def _effective(weights: Array) -> float:
    """Kish's count of rows."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def _wilson(share: float, rows: float) -> Interval:
    centre, margin = share * rows + Z**2 / 2, Z * math.sqrt(rows * share * (1 - share) + Z**2 / 4)
    return max((centre - margin) / (rows + Z**2), 0), min((centre + margin) / (rows + Z**2), 1)


def _of_numbers(judge: Objective, truth: Target, answers: Array, mean: float) -> Assessment:
    metrics, weights = judge.metrics(truth, Estimate(answers)), truth.row_weights()
    errors = np.clip(answers - truth.values, -1e70, 1e70)
    low, high = mean_interval(errors**2, weights, 0)
    intervals = {"rmse": (math.sqrt(low), math.sqrt(high)), "mae": mean_interval(np.abs(errors), weights, 0)}
    spreads = np.clip(truth.values - np.average(truth.values, weights=weights), -1e70, 1e70) ** 2
    if np.ptp(truth.values) > 1e-70:
        # The delta method, for a ratio of two means.
        influences = (errors**2 - (1 - metrics["r2"]) * spreads) / np.average(spreads, weights=weights)
        low, high = mean_interval(np.clip(influences, -1e140, 1e140), weights)
        intervals["r2"] = metrics["r2"] - high, min(metrics["r2"] - low, 1)
    some = evenly_spaced(np.arange(len(errors)), _RESIDUALS_SHOWN)
    tables = {"predicted": answers[some].tolist(), "residuals": (-errors[some]).tolist()}
    return Assessment(metrics, intervals, judge.metrics(truth, Estimate(np.full(len(errors), mean))), tables)


def _of_labels(judge: ClassificationObjective, truth: Target, decided: Array, shares: Array) -> Assessment:
    metrics, intervals = judge.metrics(truth, Estimate(decided)), {}
    for name, (values, weights) in judge.by_row(truth, decided).items():
        is_share = name != "expected_cost"
        intervals[name] = _wilson(metrics[name], _effective(weights)) if is_share else mean_interval(values, weights)
    blind = Estimate(np.array([shares.argmax()], np.int32), shares[None].copy())
    if judge.rule:
        judge.rule.decide(blind)
    baseline = judge.metrics(truth, Estimate(blind.values.repeat(len(decided))))

    classes, weights = truth.class_count, judge.reporting_weights(truth) * (decided != REJECTED)
    places = np.where(decided == REJECTED, classes, decided)
    rights = np.bincount(truth.values, weights * (decided == truth.values), classes)
    had, given = np.bincount(truth.values, weights, classes), np.bincount(places, weights, classes + 1)[:classes]
    recall, precision, f1 = (
        np.divide(rights, each, out=np.zeros(classes), where=each > 0) for each in (had, given, (had + given) / 2)
    )
    tables = {"support": np.bincount(truth.values, minlength=classes).tolist()}
    tables |= {"precision": precision.tolist(), "recall": recall.tolist(), "f1": f1.tolist()}
    if classes <= MOST_IN_CONFUSION:
        counts = np.bincount(truth.values * (classes + 1) + places, minlength=classes * (classes + 1))
        tables["confusion"] = counts.reshape(classes, -1)[:, :classes].ravel().tolist()
    if (present := had > 0).any():
        balanced = metrics["balanced_accuracy"] = float(recall[present].mean())
        metrics["macro_f1"], baseline["balanced_accuracy"] = float(f1[had + given > 0].mean()), 1 / present.sum()
        # Each recall's variance as Agresti and Coull adjust it, so that a perfect one still has some.
        rows = had[present] ** 2 / np.bincount(truth.values, weights**2, classes)[present]
        adjusted = (recall[present] * rows + 2) / (rows + 4)
        margin = Z * math.sqrt((adjusted * (1 - adjusted) / (rows + 4)).sum()) / present.sum()
        intervals["balanced_accuracy"] = max(balanced - margin, 0), min(balanced + margin, 1)
    return Assessment(metrics, intervals, baseline, tables)


def _add_probabilities(figures: Assessment, truth: Target, weights: Array, probabilities: Array, shares: Array) -> None:
    metrics, intervals, baseline, tables = figures
    own = probabilities[np.arange(len(weights)), truth.values].astype(np.float64)
    surprises, blind = (-np.log(np.maximum(each, _LEAST_PROBABILITY)) for each in (own, shares[truth.values]))
    metrics["log_loss"], baseline["log_loss"] = (
        float(np.average(each, weights=weights)) for each in (surprises, blind)
    )
    intervals["log_loss"] = mean_interval(surprises, weights, 0)

    present = np.flatnonzero(np.bincount(truth.values))
    if len(present) > 1:
        scored = present[1:] if truth.class_count == 2 else present
        areas, influences = [], np.zeros(len(weights))
        for label in with_checkpoints(scored.tolist()):
            area, influence = _area(probabilities[:, label], truth.values == label, weights)
            areas.append(area)
            influences += influence / len(scored)
        area = metrics["roc_auc"] = float(np.mean(areas))
        low, high = mean_interval(influences, weights)
        intervals["roc_auc"], baseline["roc_auc"] = (max(area + low, 0), min(area + high, 1)), 0.5

    # Of two classes, the second's probability; of more, that of the most probable.
    named = np.ones(len(weights), int) if truth.class_count == 2 else probabilities.argmax(axis=1)
    claims = probabilities[np.arange(len(weights)), named]
    bins = np.minimum(claims * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    rows, totals, claimed, observed = (
        np.bincount(bins, each) for each in (None, weights, weights * claims, weights * (named == truth.values))
    )
    tables["calibration"] = [
        {"claimed": claimed[at] / totals[at], "observed": observed[at] / totals[at], "rows": int(rows[at])}
        for at in np.flatnonzero(totals)
    ]


def _area(scores: Array, is_positive: Array, weights: Array) -> tuple[float, Array]:
    """The area under the ROC curve, and each row's influence on it (DeLong et al., 1988)."""
    levels, ranks = np.unique(scores, return_inverse=True)
    positives, negatives = (np.bincount(ranks, weights * each, len(levels)) for each in (is_positive, ~is_positive))
    beaten = (np.cumsum(negatives) - negatives / 2) / negatives.sum()
    beating = 1 - (np.cumsum(positives) - positives / 2) / positives.sum()
    area, share = float(positives @ beaten / positives.sum()), positives.sum() / weights.sum()
    return area, np.where(is_positive, (beaten[ranks] - area) / share, (beating[ranks] - area) / (1 - share))
