"""Learning vector quantisation, by the rules LVQ1 and generalised LVQ (GLVQ)."""

import math
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.prototypes.class_runs import point_classes
from vicinal_models.algorithms.prototypes.kmeans_prototypes import (
    NearestPrototype,
    PrototypeParameters,
    kmeans_codebook,
)
from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import from_rows, load_column, to_rows
from vicinal_models.core.context import Context
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target

_DEFAULT_EPOCHS = 30
_MAX_DEFAULT_STEPS = 2_000_000
_DEFAULT_LEARNING_RATES = {"lvq1": 0.03, "glvq": 0.3}
# The slope of the sigmoid that GLVQ applies to a row's relative margin.
_SIGMOID_STEEPNESS = 6.0
# Progress is reported, and a cancellation noticed, after so many steps.
_STEPS_PER_REPORT = 2**16
# The fraction of the progress that k-means stands for.
_KMEANS_PROGRESS = 0.3
# Rows come in a random order, so each is fetched into the cache so many steps ahead.
_PREFETCH_STEPS = 4
# The class of the lanes that pad the last tile of prototypes.
_NO_CLASS = -1.0


class LvqParameters(PrototypeParameters):
    rule: Literal["lvq1", "glvq"] = Field(
        "lvq1",
        description="With lvq1, each row moves its nearest prototype. "
        "With glvq, it moves the nearest of its own class and the nearest of another.",
    )
    epochs: int | None = Field(
        None,
        ge=1,
        le=100_000,
        description="Training passes over the rows this many times. "
        "The default is 30, or fewer if they would make over 2 million steps.",
    )
    learning_rate: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="The learning rate starts here and falls to 0. The default is 0.03 for lvq1 and 0.3 for glvq.",
    )


class Lvq(NearestPrototype[LvqParameters]):
    """Learns prototypes by drawing them towards the rows of their class and pushing them from the others.

    It starts from the prototypes of `kmeans_prototypes`, and takes the rows one at a time in a random order, with a
    learning rate that falls to 0. Weights set how often a row is drawn. The answer is the nearest prototype's class.

    Reference: Kohonen, The Self-Organizing Map (1990), for LVQ1; Sato and Yamada, Generalized Learning Vector
    Quantization (1996), for GLVQ.

    >>> table = {"length": [1.0, 1.2, 1.4, 4.5, 4.7, 5.1], "kind": ["short"] * 3 + ["long"] * 3}
    >>> model = client.train("petals", table, "kind", algorithm="lvq", params={"prototypes": 1})
    >>> client.predict(model, {"length": [1.1, 4.9]}).values.tolist()
    ['short', 'long']
    """

    name = "lvq"
    Params = LvqParameters

    @classmethod
    def fit(cls, params: LvqParameters, table: Table, target: Target, context: Context) -> Fitted:
        rows = len(table)
        epochs = params.epochs or min(_DEFAULT_EPOCHS, math.ceil(_MAX_DEFAULT_STEPS / rows))
        initial_rate = params.learning_rate or _DEFAULT_LEARNING_RATES[params.rule]
        params = params.model_copy(update={"epochs": epochs, "learning_rate": initial_rate})

        kmeans_context = context.part(0, _KMEANS_PROGRESS)
        codebook = kmeans_codebook(params, table, target, kmeans_context)
        context.warnings += kmeans_context.warnings
        matrix = codebook.design.matrix(codebook.design.out_of_fold_values(table.values))
        prototypes = from_rows(codebook.points)
        classes = np.full(len(prototypes) * WIDTH, _NO_CLASS)
        classes[: len(codebook.points)] = point_classes(codebook.starts)

        random = context.random()
        report = context.part(_KMEANS_PROGRESS, 1).report
        probabilities = None if target.weights is None else target.weights / target.weights.sum()
        for epoch in range(epochs):
            order = random.permutation(rows) if probabilities is None else random.choice(rows, rows, p=probabilities)
            for first in range(0, rows, _STEPS_PER_REPORT):
                step_rows = order[first : first + _STEPS_PER_REPORT]
                progress = (epoch * rows + first + np.arange(len(step_rows))) / (epochs * rows)
                rates = initial_rate * (1 - progress)
                _take_steps(matrix, target.values, step_rows, rates, params.rule == "glvq", prototypes, classes)
                report(progress[-1])

        codebook = codebook._replace(points=to_rows(prototypes, len(codebook.points)))
        return Fitted(params.with_scale_resolved(), codebook.to_state(), {})


class _NearestPair(NamedTuple):
    """A row's nearest prototype of its own class, and of any other. Distances are squared, and inf if there is none."""

    right_index: int
    right_distance: float
    wrong_index: int
    wrong_distance: float


@kernel
def _take_steps(
    matrix: Array, labels: Array, step_rows: Array, rates: Array, is_glvq: bool, prototypes: Array, classes: Array
) -> None:
    """Move the prototypes in place, once for each of `step_rows`, at that step's learning rate.

    `matrix` is (rows, columns), and `labels` is (rows,). `prototypes` is tiles of (blocks, columns, 16), with a lane
    for each prototype. `classes` is float64 of (blocks * 16,), with `_NO_CLASS` for the padding, which never moves.
    """
    last_step = len(step_rows) - 1
    for step in range(len(step_rows)):
        # Here and below, an unsigned index needs no check for wrapping round.
        row = np.uint64(step_rows[step])
        simd.prefetch_whole(matrix[step_rows[min(step + _PREFETCH_STEPS, last_step)]])
        nearest = _find_nearest(matrix, row, float(labels[row]), prototypes, classes)
        if is_glvq:
            _glvq_step(matrix, row, rates[step], nearest, prototypes)
        else:
            _lvq1_step(matrix, row, rates[step], nearest, prototypes)


@inline
def _find_nearest(matrix: Array, row: int, label: float, prototypes: Array, classes: Array) -> _NearestPair:
    """Measure one row against sixteen prototypes at a time. Of equally near ones, the first wins."""
    right_index = wrong_index = 0
    right_distance = wrong_distance = np.inf
    for block in range(len(prototypes)):
        distances = simd.splat(0.0)
        for column in range(matrix.shape[1]):
            differences = simd.subtract(load_column(prototypes, block, column), matrix[row, column])
            distances = simd.multiply_add(differences, differences, distances)

        # These are masks, with a bit for each lane. Two numbers are equal where each is at most the other.
        block_classes = simd.load(classes, block * WIDTH)
        is_right = simd.less_equal(block_classes, label) & simd.less_equal(label, block_classes)
        is_wrong = simd.less(_NO_CLASS, block_classes) & ~is_right
        right_distances = simd.where(is_right, distances, np.inf)
        wrong_distances = simd.where(is_wrong, distances, np.inf)

        least = simd.reduce_min(right_distances)
        if least < right_distance:
            right_distance = least
            right_index = block * WIDTH + simd.lowest_bit(simd.less_equal(right_distances, least))
        least = simd.reduce_min(wrong_distances)
        if least < wrong_distance:
            wrong_distance = least
            wrong_index = block * WIDTH + simd.lowest_bit(simd.less_equal(wrong_distances, least))
    return _NearestPair(right_index, right_distance, wrong_index, wrong_distance)


@inline
def _lvq1_step(matrix: Array, row: int, rate: float, nearest: _NearestPair, prototypes: Array) -> None:
    """Attract the nearest prototype if it is of the row's class, and otherwise repel it."""
    is_correct = nearest.right_distance <= nearest.wrong_distance
    index = nearest.right_index if is_correct else nearest.wrong_index
    _move_towards(matrix, row, rate if is_correct else -rate, index, prototypes)


@inline
def _glvq_step(matrix: Array, row: int, rate: float, nearest: _NearestPair, prototypes: Array) -> None:
    """Descend on the sigmoid of the relative margin, (right - wrong) / (right + wrong), by moving both prototypes."""
    right = nearest.right_distance
    wrong = nearest.wrong_distance
    if 0 < right + wrong < np.inf:
        loss = 1 / (1 + math.exp(-_SIGMOID_STEEPNESS * (right - wrong) / (right + wrong)))
        # The sigmoid's derivative is scaled by 4, so that it is 1 on the boundary.
        step_size = rate * 4 * loss * (1 - loss) / (right + wrong)
        _move_towards(matrix, row, step_size * wrong, nearest.right_index, prototypes)
        _move_towards(matrix, row, -step_size * right, nearest.wrong_index, prototypes)


@inline
def _move_towards(matrix: Array, row: int, fraction: float, index: int, prototypes: Array) -> None:
    """Move one prototype a fraction of the way to a row, or away from it if the fraction is negative."""
    block = np.uint64(index // WIDTH)
    lane = np.uint64(index % WIDTH)
    for column in range(matrix.shape[1]):
        prototypes[block, column, lane] += fraction * (matrix[row, column] - prototypes[block, column, lane])
