"""Learning vector quantisation: LVQ1 (Kohonen, 1990) and GLVQ (Sato and Yamada, 1996)."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.prototypes.nearest import NearestPrototype, PrototypeParameters
from vicinal_models.compute import simd
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH
from vicinal_models.core.context import Context
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target

_USUAL_EPOCHS, _MOST_USUAL_STEPS = 30, 2_000_000
_RATES = {"lvq1": 0.03, "glvq": 0.3}
_STEEPNESS = 6.0
_STEPS_AT_ONCE = 2**16


class LvqParameters(PrototypeParameters):
    rule: Literal["lvq1", "glvq"] = Field(
        "lvq1", description="Move the nearest prototype; or the nearest right one and the nearest wrong one."
    )
    epochs: int | None = Field(None, ge=1, le=100_000, description="Default: 30, or as many as make 2 million steps.")
    learning_rate: float | None = Field(
        None, gt=0, lt=1, description="At first; it falls to 0. Default: 0.03 for lvq1, 0.3 for glvq."
    )


class Lvq(NearestPrototype[LvqParameters]):
    """k-means prototypes, then drawn towards rows of their class and pushed from the others."""

    name = "lvq"
    Params = LvqParameters

    @classmethod
    def fit(cls, params: LvqParameters, table: Table, target: Target, context: Context) -> Fitted:
        rows = len(table.values)
        epochs = params.epochs or min(_USUAL_EPOCHS, math.ceil(_MOST_USUAL_STEPS / rows))
        rate = params.learning_rate or _RATES[params.rule]
        start = context.part(0, 0.3)
        design, fitted = cls.by_kmeans(
            params.model_copy(update={"epochs": epochs, "learning_rate": rate}), table, target, start
        )
        context.warnings += start.warnings
        points, random = fitted.state["points"], context.random()
        matrix, prototypes = design.matrix(design.out_of_fold_values(table.values)), tiling.from_rows(points)
        owners = (
            tiling.pad_to_tiles(np.repeat(np.arange(1.0, target.class_count + 1), np.diff(fitted.state["starts"]))) - 1
        )
        chances = None if target.weights is None else target.weights / target.weights.sum()
        for epoch in range(epochs):
            order = random.permutation(rows) if chances is None else random.choice(rows, rows, p=chances)
            for first in range(0, rows, _STEPS_AT_ONCE):
                some = order[first : first + _STEPS_AT_ONCE]
                done = (epoch * rows + first + np.arange(len(some))) / (epochs * rows)
                _present(matrix, target.values, some, rate * (1 - done), params.rule == "glvq", prototypes, owners)
                context.report(0.3 + 0.7 * done[-1])
        fitted.state["points"] = tiling.to_rows(prototypes, len(points))
        return fitted


@inline
def _move(prototypes: Array, place: int, matrix: Array, row: int, share: float) -> None:
    block, lane = np.uint64(place // WIDTH), np.uint64(place % WIDTH)
    for column in range(matrix.shape[1]):
        prototypes[block, column, lane] += share * (matrix[row, column] - prototypes[block, column, lane])


@kernel
def _present(
    matrix: Array, labels: Array, order: Array, rates: Array, general: bool, prototypes: Array, owners: Array
) -> None:
    """`prototypes` are tiles, and `owners` their classes, with -1 for the padding."""
    for turn in range(len(order)):
        row, label = np.uint64(order[turn]), float(labels[order[turn]])
        simd.prefetch_whole(matrix[order[min(turn + 4, len(order) - 1)]])
        right = wrong = np.inf
        right_place = wrong_place = 0
        for block in range(len(prototypes)):
            distances, owner = simd.splat(0.0), simd.load(owners, block * WIDTH)
            for column in range(matrix.shape[1]):
                gap = simd.subtract(tiling.load_column(prototypes, block, column), matrix[row, column])
                distances = simd.multiply_add(gap, gap, distances)
            is_right = simd.less_equal(owner, label) & simd.less_equal(label, owner)
            own = simd.where(is_right, distances, np.inf)
            others = simd.where(simd.less_equal(0.0, owner) & ~is_right, distances, np.inf)
            least = simd.reduce_min(own)
            if least < right:
                right, right_place = least, block * WIDTH + simd.lowest_bit(simd.less_equal(own, least))
            least = simd.reduce_min(others)
            if least < wrong:
                wrong, wrong_place = least, block * WIDTH + simd.lowest_bit(simd.less_equal(others, least))
        if not general:
            is_correct = right <= wrong
            _move(
                prototypes, right_place if is_correct else wrong_place, matrix, row, rates[turn] * (2 * is_correct - 1)
            )
        elif 0 < right + wrong < np.inf:
            doubt = 1 / (1 + math.exp(-_STEEPNESS * (right - wrong) / (right + wrong)))
            share = rates[turn] * 4 * doubt * (1 - doubt) / (right + wrong)
            _move(prototypes, right_place, matrix, row, share * wrong)
            _move(prototypes, wrong_place, matrix, row, -share * right)
