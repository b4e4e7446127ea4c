"""Comparing a model with the baseline, which gives every row the same answer, and warning if it does no better."""

from typing import NamedTuple

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import DataWarning
from vicinal_models.core.objective import Objective
from vicinal_models.core.target import Estimate, Target
from vicinal_models.evaluation.classification_objective import ClassificationObjective, decision_rule_of
from vicinal_models.evaluation.metrics import Assessment, assess
from vicinal_models.evaluation.probability_metrics import CHANCE_ROC_AUC

# With fewer rows, neither the model's metric nor the baseline's says anything.
_MIN_ROWS_TO_WARN = 10
_HEADLINE_METRICS = ("accuracy", "expected_cost", "rejected", "roc_auc", "rmse", "mae", "r2")
# The primary metrics for which lower is better.
_LOSSES = ("rmse", "expected_cost")
_METRIC_WORDS = {"rmse": "RMSE", "expected_cost": "expected cost", "balanced_accuracy": "balanced accuracy"}


class Headline(NamedTuple):
    """The few metrics that a version's record holds, the baseline's values for them, and any warning about those."""

    metrics: dict[str, float]
    baseline: dict[str, float]
    warnings: list[DataWarning]


def headline(objective: Objective, truth: Target, answers: Estimate, prior: Array, is_auto: bool) -> Headline:
    """Score a training's held-out answers. The first four arguments are those of `assess`."""
    if truth.class_count != 2:
        # Of the headline metrics only the ROC AUC needs probabilities, and it is shown only for two classes.
        answers = Estimate(answers.values)
    assessment = assess(objective, truth, answers, prior)
    has_class_weights = isinstance(objective, ClassificationObjective) and objective.class_weights is not None
    shown = {*_HEADLINE_METRICS, _primary_metric(objective, assessment, has_class_weights)}
    metrics = {name: value for name, value in assessment.metrics.items() if name in shown}
    baseline = {name: float(assessment.baseline[name]) for name in metrics}
    return Headline(metrics, baseline, baseline_warnings(objective, truth, assessment, has_class_weights, is_auto))


def baseline_warnings(
    objective: Objective, truth: Target, assessment: Assessment, has_class_weights: bool, is_auto: bool
) -> list[DataWarning]:
    """Return a warning if the model does not beat the baseline on its primary metric, and otherwise none."""
    metric = _primary_metric(objective, assessment, has_class_weights)
    value = assessment.metrics[metric]
    baseline = assessment.baseline[metric]
    beats_baseline = value < baseline if metric in _LOSSES else value > baseline
    if beats_baseline or len(truth.values) < _MIN_ROWS_TO_WARN:
        return []
    if truth.values.min() == truth.values.max():
        # Nothing can beat the baseline on a constant target.
        return []
    answer = "the same class" if truth.task.has_classes else "the mean"
    finding = (
        f"This model does not beat always answering {answer}: its {_METRIC_WORDS.get(metric, metric)} is {value:.4g}, "
        f"and that baseline's is {baseline:.4g}."
    )
    return [DataWarning("no_better_than_baseline", " ".join([finding, *_advice(assessment, is_auto)]))]


def _primary_metric(objective: Objective, assessment: Assessment, has_class_weights: bool) -> str:
    """Return the name of the metric that the model's settings ask it to be good at."""
    for name in _LOSSES:
        if name in assessment.metrics:
            return name
    # Priors and class weights give up plain accuracy on purpose.
    rule = decision_rule_of(objective)
    is_reweighted = has_class_weights or (rule is not None and rule.has_priors)
    if is_reweighted and "balanced_accuracy" in assessment.metrics:
        return "balanced_accuracy"
    return "accuracy"


def _advice(assessment: Assessment, is_auto: bool) -> list[str]:
    """Return sentences on what to do about a model that does not beat the baseline."""
    sentences = []
    auc_interval = assessment.intervals.get("roc_auc")
    if auc_interval is not None and auc_interval.low > CHANCE_ROC_AUC:
        sentences.append(
            f"It does rank rows better than chance (AUC {assessment.metrics['roc_auc']:.3g}), "
            "so its probabilities may be of use, as may `costs`."
        )
    if is_auto:
        sentences.append("`auto` chose it, so the columns may say little about the target.")
    else:
        sentences.append('Try algorithm="auto" (--algorithm auto).')
    return sentences
