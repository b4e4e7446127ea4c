"""This module plots a model's quality and training. Each function returns None if it has nothing to plot."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vicinal._evaluations import Evaluation
from vicinal.report.charts import BLUE, Chart, new_axes, shorten, to_chart

_MAX_CLASSES = 30
# With more classes than this, the counts do not fit in the confusion matrix's cells.
_MAX_CLASSES_WITH_COUNTS = 12
# Labels of this many characters in all are slanted, so that they do not overlap.
_CROWDED_CHARACTERS = 40
# A cell with more than this fraction of its row is dark enough for white text.
_DARK_FRACTION = 0.6
_MAX_BARS = 12
# For each curve that `Model.details` may have, the key of its horizontal axis.
_CURVE_AXES = {"k_curve": "k", "degree_curve": "degree", "learning_curve": "step"}


def plot_confusion(evaluation: Evaluation) -> Chart | None:
    """Plot the confusion matrix of the commonest classes, with each cell shaded by its fraction of its row."""
    if evaluation.confusion is None:
        return None
    commonest_first = np.argsort(-evaluation.confusion.sum(axis=1), kind="stable")
    shown = np.sort(commonest_first[:_MAX_CLASSES])
    counts = evaluation.confusion[np.ix_(shown, shown)]
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    labels = [shorten(evaluation.classes[index]) for index in shown]

    axes = new_axes()
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    is_crowded = sum(map(len, labels)) >= _CROWDED_CHARACTERS
    axes.set_xticks(range(len(labels)), labels, rotation=60 if is_crowded else 0)
    axes.set(xlabel="decided", ylabel="true", yticks=range(len(labels)), yticklabels=labels)
    if len(labels) <= _MAX_CLASSES_WITH_COUNTS:
        for (row, column), count in np.ndenumerate(counts):
            color = "white" if fractions[row, column] > _DARK_FRACTION else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=color)
    caption = "Rows by their true class and the decided one. Those on the diagonal are correct."
    if len(shown) < len(evaluation.classes):
        caption += f" The {len(shown)} commonest classes are shown."
    return to_chart(axes, "Confusion", caption)


def plot_residuals(evaluation: Evaluation) -> Chart | None:
    """Plot a regression's residuals against its predictions."""
    if not len(evaluation.residuals):
        return None
    axes = new_axes()
    axes.scatter(evaluation.predicted, evaluation.residuals, s=7, color=BLUE, alpha=0.45, linewidths=0)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(xlabel="predicted", ylabel="true minus predicted")
    return to_chart(axes, "Residuals", "A curve or a funnel is a pattern that the model has missed.")


def plot_calibration(evaluation: Evaluation) -> Chart | None:
    """Plot a reliability diagram: how often a class was true, against the probability that it was given."""
    if not evaluation.calibration:
        return None
    claimed = np.array([point["claimed"] for point in evaluation.calibration])
    observed = np.array([point["observed"] for point in evaluation.calibration])
    rows = np.array([point["rows"] for point in evaluation.calibration])
    axes = new_axes()
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8, linestyle="--")
    dot_areas = 12 + 200 * rows / rows.max()
    axes.scatter(claimed, observed, s=dot_areas, color=BLUE, alpha=0.8, clip_on=False)
    subject = shorten(evaluation.classes[1]) if len(evaluation.classes) == 2 else "the likeliest class"
    axes.set(xlabel=f"probability given to {subject}", ylabel="how often it was true")
    return to_chart(
        axes, "Calibration", "Well calibrated probabilities lie on the diagonal. Larger dots have more rows."
    )


def plot_training_curve(details: Mapping[str, Any]) -> Chart | None:
    """Plot the first curve that the training recorded: its error by k, by degree, or by step."""
    for name, axis_key in _CURVE_AXES.items():
        curve = details.get(name, {})
        if len(curve.get(axis_key, ())) > 1:
            return _plot_curve(curve, axis_key, is_learning_curve=name == "learning_curve")
    return None


def _plot_curve(curve: Mapping[str, Any], axis_key: str, *, is_learning_curve: bool) -> Chart:
    """Plot each of a curve's lists of values against the one under `axis_key`."""
    axes = new_axes()
    for label, values in curve.items():
        if label != axis_key and isinstance(values, list):
            axes.plot(curve[axis_key], values, label=shorten(label.replace("_", " ")))
    axes.set(xlabel="epoch or round" if is_learning_curve else axis_key)
    axes.legend(frameon=False)
    title = "Learning curve" if is_learning_curve else f"Error by {axis_key}"
    return to_chart(axes, title, "As measured in training.")


def plot_importances(details: Mapping[str, Any]) -> Chart | None:
    """Plot the largest feature importances of a tree or an ensemble."""
    importances = details.get("importances")
    if not importances:
        return None
    # Bars are drawn from the bottom up, so the largest comes last.
    names = sorted(importances, key=importances.get)[-_MAX_BARS:]
    labels = [shorten(name, 26) for name in names]
    axes = new_axes()
    axes.barh(range(len(names)), [importances[name] for name in names], color=BLUE, tick_label=labels)
    return to_chart(axes, "Importance", "Each column's fraction of the total gain of the splits.")
