"""Pseudo-rehearsal (Robins, 1995), by which a linear classifier learns an unrepresentative batch without forgetting.

A pass of gradient descent over rows of one class teaches a model to answer that class everywhere. So synthetic rows
like the old ones are drawn from a `ClassSummary`, and the model must keep its scores on those while it fits the batch.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.linear.class_summary import ClassSummary
from vicinal_models.algorithms.linear.matrix_loss import MatrixLoss, loss_chunks, softmax_and_log_sum_exp
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.tiles import to_rows
from vicinal_models.core.context import Context
from vicinal_models.core.schema import Column
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Classification, Task
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.solvers.descent_settings import PERCEPTRON, SQUARED_ERROR
from vicinal_models.solvers.layers import Layers
from vicinal_models.solvers.lbfgs import lbfgs

# Limits on the synthetic rows.
_MAX_ROWS = 4000
_MAX_CELLS = 2**22
# The refit's limit on L-BFGS steps, and its penalty for moving from the old weights.
_MAX_STEPS = 200
_ANCHOR_L2 = 1.0
# A pass has made the model forget if some class's `ClassSeparation` falls by more than either of these.
_MAX_RECALL_FALL = 0.02
_MAX_MARGIN_FALL = 0.05
# A perceptron's scores have no scale. They are read as log odds on which the median row's class leads by this.
_MEDIAN_PERCEPTRON_MARGIN = 6.0
# The end of a batch is at least so many rows, and so many for each class.
_MIN_TAIL_ROWS = 100
_TAIL_ROWS_PER_CLASS = 10
# A class is clearly short if it has under half of its expected rows, and lacks so many standard deviations.
_SIGNIFICANT_SHORTFALL = 2.5
# Without a stored summary, each class is taken to have had as many rows as the batch, and at least so many.
_MIN_ASSUMED_CLASS_ROWS = 100

# Takes a table's values, and returns the old model's scores, as (rows, old classes).
ScoreFunction = Callable[[Array], Array]


class ClassSeparation(NamedTuple):
    """How well a model separates the synthetic rows. Both fields are (old classes,), and are stored as one matrix."""

    recalls: Array
    # For each class: by how many standard deviations the other classes' rows score their own class above it.
    # Calibration moves the boundaries, so recall alone can miss a class that is taking over.
    margins: Array

    def is_worse_than(self, before: ClassSeparation) -> bool:
        recall_fall = (before.recalls - self.recalls).max()
        margin_fall = (before.margins - self.margins).max()
        return bool(recall_fall > _MAX_RECALL_FALL or margin_fall > _MAX_MARGIN_FALL)


def is_representative(target: Target, class_totals: Array) -> bool:
    """Return whether a batch has every class, with none clearly rarer than before, either overall or at its end.

    The end matters because a pass takes the rows in order, and remembers the last ones best.
    """
    proportions = class_totals / class_totals.sum()
    tail_rows = max(_MIN_TAIL_ROWS, _TAIL_ROWS_PER_CLASS * target.class_count)
    for rows in (slice(None), slice(-tail_rows, None)):
        weights = target.row_weights()[rows]
        counts = np.bincount(target.values[rows], weights / weights.mean(), target.class_count)
        expected = proportions * len(weights)
        is_short = counts < expected / 2
        is_significant = expected - counts > _SIGNIFICANT_SHORTFALL * np.sqrt(expected)
        if (is_short & is_significant).any():
            return False
    return bool(target.class_totals().all())


class Rehearsal:
    """Synthetic rows of a model's old classes, on which an update is checked and, if need be, fitted."""

    def __init__(
        self,
        summary: ClassSummary,
        old_columns: Sequence[Column],
        design: DesignMatrix,
        task: Task,
        old_class_indices: Array,
    ) -> None:
        """`summary` is the old model's. `design` and `task` are the updated model's, which may have grown."""
        self._design = design
        self._class_count = task.class_count
        self._old_class_indices = old_class_indices
        cells_per_row = len(design.columns) + design.dense_part().width + task.class_count
        self._rows_per_class = max(_affordable_rows(cells_per_row) // len(summary.totals), 1)
        # These are indices among the old classes.
        self._labels = np.flatnonzero(summary.totals).astype(np.int32).repeat(self._rows_per_class)
        # The seed is fixed, so that two separations differ only as the models and the summaries do.
        self._values = summary.draw(old_columns, self._labels, np.random.default_rng(0))
        # Together, a class's synthetic rows weigh as much as the real ones that they stand for.
        self._row_weights = summary.totals[self._labels] / self._rows_per_class

    def separation(self, layers: Layers) -> ClassSeparation:
        """Measure how well a layer of the updated model's shape separates the old classes."""
        scores = self._old_class_scores(layers)
        class_count = len(self._old_class_indices)
        is_correct = scores.argmax(axis=1) == self._labels
        recalls = np.bincount(self._labels, is_correct, class_count) / self._rows_per_class

        margins = np.take_along_axis(scores, self._labels[:, None], axis=1) - scores
        # A row's margin over its own class is 0, and is not counted.
        other_rows = np.maximum(len(margins) - np.bincount(self._labels, minlength=class_count), 1)
        means = margins.sum(axis=0) / other_rows
        deviations = np.sqrt(np.maximum(np.square(margins).sum(axis=0) / other_rows - means**2, 0))
        standardised = np.divide(means, deviations, out=np.zeros(class_count), where=deviations > 0)
        return ClassSeparation(recalls, standardised)

    def refit(
        self, start: Layers, score_as_before: ScoreFunction, table: Table, target: Target, loss: int, context: Context
    ) -> Layers:
        """Fit the batch to its labels and the synthetic rows to their old scores, from the weights in `start`.

        The result is near that of training on all the rows. A perceptron is fitted by the log loss.
        """
        old_scores = score_as_before(self._values)
        logit_scale = _perceptron_logit_scale(old_scores, start) if loss == PERCEPTRON else 1.0
        soft_targets = self._soft_targets(old_scores * logit_scale, loss)
        output_count = soft_targets.shape[1]
        chunks = loss_chunks(self._design, self._values, soft_targets, self._row_weights, output_count)
        chunks += loss_chunks(self._design, table.values, target.values, target.row_weights(), output_count)

        anchor = logit_scale * np.column_stack(start.weights_and_biases()[0]).astype(np.float64)
        problem = MatrixLoss(chunks, anchor, _ANCHOR_L2, squared_error=loss == SQUARED_ERROR)
        solution = lbfgs(problem, anchor, _MAX_STEPS, context.report)
        return Layers.from_coefficients(solution.coefficients / logit_scale)

    def _old_class_scores(self, layers: Layers) -> Array:
        """Return a layer's scores for the synthetic rows, as (rows, old classes)."""
        weights, biases = layers.weights_and_biases()[0]
        tiles = self._design.product(self._values, weights.astype(np.float64), biases.astype(np.float64))
        scores = to_rows(tiles, len(self._values))
        if len(biases) == 1:
            scores = np.hstack([-scores, scores])
        return scores[:, self._old_class_indices]

    def _soft_targets(self, old_scores: Array, loss: int) -> Array:
        """Return each output's target for the synthetic rows. None of those rows belongs to a new class."""
        shape = (len(old_scores), self._class_count)
        if loss == SQUARED_ERROR:
            targets = np.full(shape, -1.0)
            targets[:, self._old_class_indices] = _least_squares_outputs(old_scores)
        else:
            probabilities, _ = softmax_and_log_sum_exp(old_scores)
            targets = np.zeros(shape)
            targets[:, self._old_class_indices] = probabilities
        # Two classes have one output, which is the second's.
        return targets[:, 1:] if self._class_count == 2 else targets


def estimate_summary(
    design: DesignMatrix, score_as_before: ScoreFunction, task: Task, batch: Table, *, is_standardised: bool
) -> ClassSummary:
    """Estimate the summary of a model that was stored without one, from synthetic rows that the model itself labels."""
    row_count = max(_affordable_rows(len(design.columns) + task.class_count), 1)
    unlabelled = _estimate_unlabelled_summary(design, batch, is_standardised)
    values = unlabelled.draw(design.columns, np.zeros(row_count, np.int32), np.random.default_rng(0))
    labels = score_as_before(values).argmax(axis=1).astype(np.int32)
    assumed_rows = max(len(batch), _MIN_ASSUMED_CLASS_ROWS) * task.class_count
    weights = np.full(row_count, assumed_rows / row_count)
    return ClassSummary.of(Table(design.columns, values), Target(labels, task, weights=weights))


def _estimate_unlabelled_summary(design: DesignMatrix, batch: Table, is_standardised: bool) -> ClassSummary:
    """Summarise the training rows as one class, by what the design matrix remembers and what the batch suggests."""
    is_numeric = ~design.is_category
    scales = np.divide(1, design.factors, out=np.zeros(len(design.factors)), where=design.factors > 0)
    means = design.centres + design.fills * scales
    offsets = np.nan_to_num(batch.values - means)
    # Only standardising records the training rows' standard deviations.
    deviations = scales if is_standardised else np.sqrt(np.square(offsets).mean(axis=0))

    # With their mirror images, the offsets' correlation also shows the direction in which the batch's classes lie.
    mirrored_rows = Table(batch.columns, np.where(is_numeric, np.vstack([offsets, -offsets]), 0))
    one_class = Target(np.zeros(len(mirrored_rows), np.int32), Classification([0]))
    mirrored = ClassSummary.of(mirrored_rows, one_class)
    # Half of the variance stays independent, since one batch shows only some of the directions that rows vary in.
    factors = mirrored.factors * 0.5**0.5

    squares = mirrored.moments.weights * np.square(deviations[is_numeric])
    moments = mirrored.moments._replace(means=means[None, is_numeric], squares=squares)
    # All categories are equally likely. So is a missing value if training had any, which the column's fill says.
    counts = {
        index: np.append(design.fills[index], np.ones(len(design.columns[index].categories)))[None]
        for index in mirrored.counts
    }
    return ClassSummary(mirrored.totals, moments, factors, counts)


def _affordable_rows(cells_per_row: int) -> int:
    return min(_MAX_ROWS, _MAX_CELLS // cells_per_row)


def _perceptron_logit_scale(scores: Array, layers: Layers) -> float:
    """Return the factor that makes a perceptron's scores usable as log odds."""
    if scores.shape[1] == 1:
        # A single class has no margins, so the weights are only kept small.
        return 1 / max(float(np.abs(layers.parameters).max()), 1)
    second, highest = np.partition(scores, -2, axis=1)[:, -2:].T
    median_margin = float(np.median(highest - second))
    return _MEDIAN_PERCEPTRON_MARGIN / median_margin if median_margin else 1.0


def _least_squares_outputs(scores: Array) -> Array:
    """Turn an LMS classifier's scores into one output for each class, which aims for 1 or -1."""
    if scores.shape[1] == 1:
        return np.ones(scores.shape)
    if scores.shape[1] == 2:
        # The first class's score is fixed at 0. Its own output would be the negative of the second's.
        return scores[:, 1:] * [-1, 1]
    return scores
