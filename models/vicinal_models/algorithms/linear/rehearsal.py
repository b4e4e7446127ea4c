"""Pseudo-rehearsal (Robins, 1995): how a linear classifier learns a lopsided batch without forgetting.

A pass of gradient descent over rows of one class teaches a model to answer that class everywhere. So rows like the
old ones are drawn from a summary, and the model must keep its answers on those while it fits the new rows.
"""

from collections.abc import Callable, Sequence

import numpy as np

from vicinal_models.algorithms.linear.class_summary import ClassSummary
from vicinal_models.algorithms.linear.matrix_loss import MatrixLoss, pieces_of, softmax
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.tiles import to_rows
from vicinal_models.core.schema import Column
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Classification
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.solvers import descent_settings
from vicinal_models.solvers.layers import Layers
from vicinal_models.solvers.lbfgs import lbfgs

_ROWS, _MOST_CELLS, _MOST_STEPS = 4000, 2**22, 200
_MOST_RECALL_FALL, _MOST_LEAD_FALL = 0.02, 0.05
# A perceptron's scores have no scale. They are read as log odds on which the median row's class leads by this.
_USUAL_LEAD = 6.0
_LAST_ROWS = 100

# From rows of the table to the score of each class.
Scores = Callable[[Array], Array]


def is_representative(target: Target, totals: Array) -> bool:
    """Whether a batch has every class, and none is clearly short of its share: in all of it, or at its end.

    The end matters because a pass takes the rows in order, and remembers the last ones best.
    """
    shares = totals / totals.sum()
    for rows in (slice(None), slice(-max(_LAST_ROWS, 10 * target.class_count), None)):
        weights = target.row_weights()[rows]
        counts = np.bincount(target.values[rows], weights / weights.mean(), target.class_count)
        expected = shares * len(weights)
        if ((counts < expected / 2) & (expected - counts > 2.5 * np.sqrt(expected))).any():
            return False
    return bool(target.class_totals().all())


class Rehearsal:
    """Rows drawn from the summary of a model's classes."""

    def __init__(self, summary: ClassSummary, columns: Sequence[Column], cells_in_a_row: int) -> None:
        self._classes = len(summary.totals)
        each_class = max(min(_ROWS, _MOST_CELLS // cells_in_a_row) // self._classes, 1)
        self._labels = np.flatnonzero(summary.totals).astype(np.int32).repeat(each_class)
        # The same draws every time, so that results differ only as the model and the summary do.
        self._values = summary.draw(columns, self._labels, np.random.default_rng(0))
        self._weights, self._each_class = summary.totals[self._labels] / each_class, each_class

    def separation(self, design: DesignMatrix, layers: Layers, class_places: Array) -> Array:
        """How well `layers` part its classes, which have `class_places` among theirs: as (2, classes).

        First, each class's recall. Second, by how many standard deviations the other classes' rows score their own
        class above it. Calibration moves the boundaries, so recall alone can miss a class that is taking over.
        """
        weights, biases = (part.astype(np.float64) for part in layers.weights_and_biases()[0])
        scores = to_rows(design.product(self._values, weights, biases), len(self._values))
        scores = (scores if len(biases) > 1 else np.hstack([-scores, scores]))[:, class_places]
        recalls = np.bincount(self._labels, scores.argmax(axis=1) == self._labels, self._classes) / self._each_class
        leads = np.take_along_axis(scores, self._labels[:, None], axis=1) - scores
        # A row's lead over its own class is 0, and is not counted.
        others = np.maximum(len(leads) - np.bincount(self._labels, minlength=self._classes), 1)
        means = leads.sum(axis=0) / others
        deviations = np.sqrt(np.maximum(np.square(leads).sum(axis=0) / others - means**2, 0))
        return np.array([recalls, np.divide(means, deviations, out=np.zeros(len(means)), where=deviations > 0)])

    def refit(
        self,
        design: DesignMatrix,
        start: Layers,
        old_scores: Scores,
        class_places: Array,
        table: Table,
        target: Target,
        loss: int,
        report: Callable[[float], None],
    ) -> Layers:
        """Fit the new rows to their classes, and the drawn rows to the old scores, from the weights in `start`.

        The drawn rows weigh as much as those they stand for, so the result is near that of training on all rows.
        """
        scores, sharpness = old_scores(self._values), 1.0
        if loss == descent_settings.PERCEPTRON:
            sharpness = _sharpness(scores, start)
        wanted = _wanted(scores * sharpness, class_places, target.class_count, loss)
        pieces = [
            *pieces_of(design, self._values, wanted, self._weights, wanted.shape[1]),
            *pieces_of(design, table.values, target.values, target.row_weights(), wanted.shape[1]),
        ]
        lines = sharpness * np.column_stack(start.weights_and_biases()[0]).astype(np.float64)
        objective = MatrixLoss(pieces, lines, 1.0, squared_error=loss == descent_settings.SQUARED_ERROR)
        return Layers.from_coefficients(lbfgs(objective, lines, _MOST_STEPS, report).coefficients / sharpness)


def has_forgotten(before: Array, after: Array) -> bool:
    """By `Rehearsal.separation`."""
    recall_falls, lead_falls = before - after
    return bool(recall_falls.max() > _MOST_RECALL_FALL or lead_falls.max() > _MOST_LEAD_FALL)


def _sharpness(scores: Array, layers: Layers) -> float:
    if scores.shape[1] == 1:
        return 1 / max(float(np.abs(layers.parameters).max()), 1)
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T
    return _USUAL_LEAD / (float(np.median(first - second)) or _USUAL_LEAD)


def _wanted(scores: Array, class_places: Array, classes: int, loss: int) -> Array:
    """Each output's target on rows with these old scores. No such row is of a new class."""
    if loss != descent_settings.SQUARED_ERROR:
        wanted = np.zeros((len(scores), classes))
        wanted[:, class_places] = softmax(scores)[0]
    else:
        wanted = np.full((len(scores), classes), -1.0)
        if len(class_places) == 2:
            scores = scores[:, 1:] * [-1, 1]
        wanted[:, class_places] = scores if len(class_places) > 1 else 1
    return wanted[:, 1:] if classes == 2 else wanted


def guessed_summary(
    design: DesignMatrix, is_standard: bool, old_scores: Scores, classes: int, batch: Table
) -> ClassSummary:
    """For a version that was stored with no summary. Rows are drawn about the training means, as widely as the
    training's scale says and with the batch's correlation. The model's own answers are their classes.
    """
    is_number, random = ~design.is_category, np.random.default_rng(0)
    units = np.divide(1, design.factors, out=np.zeros(len(design.factors)), where=design.factors > 0)
    means = design.centres + design.fills * units
    offsets = np.nan_to_num(batch.values - means)
    deviations = units if is_standard else np.sqrt(np.square(offsets).mean(axis=0))
    # With their mirror images, the batch's offsets also show the direction in which its classes lie.
    mirrored = Table(batch.columns, np.where(is_number, np.vstack([offsets, -offsets]), 0))
    shape = ClassSummary.of(mirrored, Target(np.zeros(len(mirrored.values), np.int32), Classification([0])))
    moments = shape.moments._replace(
        means=means[None, is_number], squares=shape.moments.weights * np.square(deviations[is_number])
    )
    counts = {
        place: np.append(design.fills[place], np.ones(len(design.columns[place].categories)))[None]
        for place in shape.counts
    }
    # Half of the variance stays independent, since one batch shows only some of the directions that rows vary in.
    everything = ClassSummary(shape.totals, moments, shape.factors * 0.5**0.5, counts)
    rows = max(min(_ROWS, _MOST_CELLS // (len(means) + classes)), 1)
    values = everything.draw(design.columns, np.zeros(rows, np.int32), random)
    labels = old_scores(values).argmax(axis=1).astype(np.int32)
    # How many rows it learned is not known here, so each class counts about as much as the batch.
    weights = np.full(rows, max(len(batch.values), _LAST_ROWS) * classes / rows)
    return ClassSummary.of(
        Table(design.columns, values), Target(labels, Classification(range(classes)), weights=weights)
    )
