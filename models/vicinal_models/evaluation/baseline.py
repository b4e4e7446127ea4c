"""A model's headline figures beside those of giving every row the same answer, and a warning if it does no better."""

from typing import NamedTuple

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import DataWarning
from vicinal_models.core.objective import Objective
from vicinal_models.core.target import Estimate, Target
from vicinal_models.evaluation.classification_objective import ClassificationObjective, decision_rule_of
from vicinal_models.evaluation.metrics import Assessment, assess

# With fewer rows, neither figure says anything.
_FEWEST_ROWS = 10
_WORDS = {"rmse": "RMSE", "expected_cost": "expected cost", "balanced_accuracy": "balanced accuracy"}
_LOSSES = ("rmse", "expected_cost")


class Headline(NamedTuple):
    metrics: dict[str, float]
    baseline: dict[str, float]
    warnings: list[DataWarning]


def headline(judge: Objective, truth: Target, answers: Estimate, usual: Array, is_auto: bool) -> Headline:
    """`answers` has the final decisions. `usual` has each class's share in training, or the target's mean."""
    figures = assess(judge, truth, answers if truth.class_count == 2 else Estimate(answers.values), usual)
    has_class_weights = isinstance(judge, ClassificationObjective) and judge.class_weights is not None
    aim = _aim(judge, figures, has_class_weights)
    shown = {"accuracy", "expected_cost", "rejected", "roc_auc", "rmse", "mae", "r2", aim}
    metrics = {name: value for name, value in figures.metrics.items() if name in shown}
    baseline = {name: float(figures.baseline[name]) for name in metrics}
    return Headline(metrics, baseline, _warnings(aim, truth, figures, is_auto))


def against_baseline(
    judge: Objective, truth: Target, figures: Assessment, has_class_weights: bool, is_auto: bool
) -> list[DataWarning]:
    """For an evaluation of a stored version."""
    aim = _aim(judge, figures, has_class_weights)
    return _warnings(aim, truth, figures, is_auto)


def _aim(judge: Objective, figures: Assessment, has_class_weights: bool) -> str:
    """The figure that the model's settings ask it to be good at."""
    for name in _LOSSES:
        if name in figures.metrics:
            return name
    # Priors and class weights give up plain accuracy on purpose.
    rule = decision_rule_of(judge)
    is_reweighted = has_class_weights or (rule is not None and rule.has_priors)
    return "balanced_accuracy" if is_reweighted and "balanced_accuracy" in figures.metrics else "accuracy"


def _warnings(aim: str, truth: Target, figures: Assessment, is_auto: bool) -> list[DataWarning]:
    own, baseline = figures.metrics[aim], figures.baseline[aim]
    is_better = own < baseline if aim in _LOSSES else own > baseline
    if is_better or len(truth.values) < _FEWEST_ROWS or truth.values.min() == truth.values.max():
        return []
    answer = "the same class" if truth.class_count else "the mean"
    sentences = [
        f"This model does not beat always answering {answer}: its {_WORDS.get(aim, aim)} is {own:.4g}, "
        f"and that baseline's is {baseline:.4g}."
    ]
    if figures.intervals.get("roc_auc", (0, 0))[0] > 0.5:
        sentences.append(
            f"It does rank rows better than chance (AUC {figures.metrics['roc_auc']:.3g}), "
            "so its probabilities may be of use, as may `costs`."
        )
    if is_auto:
        sentences.append("`auto` chose it, so the columns may say little about the target.")
    else:
        sentences.append('Try algorithm="auto" (--algorithm auto).')
    return [DataWarning("no_better_than_baseline", " ".join(sentences))]
