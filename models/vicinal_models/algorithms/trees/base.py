"""What the tree algorithms share."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import AcceptsWeights, EvidenceSource, Explainer
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.algorithms.trees.contributions import along_paths
from vicinal_models.algorithms.trees.form import LEAF, Trees
from vicinal_models.algorithms.trees.reading import paths, readable
from vicinal_models.algorithms.trees.walk import Walker
from vicinal_models.compute.arrays import Array
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task, TaskName

NO_LIMIT = 2**31

MaxDepth = Annotated[int | None, Field(ge=1, le=NO_LIMIT, description="The most splits from the root to a leaf.")]
MinRows = Annotated[int, Field(ge=1, le=NO_LIMIT, description="The fewest rows in a leaf.")]


def gains_by_column(width: int, trees: Trees, gains: Array) -> Array:
    return np.maximum(np.bincount(trees.columns[trees.columns != LEAF], gains, width), 0)


def importances(columns: Sequence[Column], sums: Array) -> dict[str, Any]:
    """Each column's share of what the splits gained."""
    shares = (sums / (sums.sum() or 1)).tolist()
    return {"importances": {column.name: share for column, share in zip(columns, shares, strict=True)}}


class Averaged[P: Parameters](TiledPredictor[P], AcceptsWeights, Explainer):
    """The mean of its trees' answers."""

    tasks: ClassVar[tuple[TaskName, ...]] = ("classification", "regression")
    applies_softmax = False
    details_without_rows = ("depth", "importances", "leaves")

    def __init__(self, params: P, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        classes = task.class_count
        trees = Trees.load(state, columns, classes)
        self._walker, self._count = Walker(trees, columns, classes, int(classes == 2)), trees.tree_count
        self.chunk_rows, self.serial_rows = self._walker.chunk_rows, self._walker.serial_rows

    def score(self, table: Table) -> Array:
        return self._means(self._walker.sums(table.values), self._count)

    def contributions(self, table: Table, labels: Array | None) -> Array:
        outputs = labels if labels is not None and self.task.class_count > 2 else np.zeros(len(table.values))
        means = along_paths(self._walker.layout, table.values, outputs) / self._count
        if labels is not None and self.task.class_count <= 2:
            means[labels == 0] *= -1
            means[labels == 0, -1] += 1
        return means

    def _means(self, sums: Array, counts: Any) -> Array:
        sums /= counts
        if 0 < self.task.class_count <= 2:
            sums[:, 0] = 1 - sums[:, -1]
        return sums


class SingleTree[P: Parameters](Averaged[P], EvidenceSource):
    def __init__(self, params: P, columns: Sequence[Column], task: Task, state: State) -> None:
        super().__init__(params, columns, task, state)
        self._trees = Trees(*(state["trees"][name] for name in Trees._fields))

    def evidence(
        self, table: Table, labels: Array | None, columns: Sequence[Column], target: Target
    ) -> list[dict[str, Any]]:
        return paths(self._trees, columns, target, table.values)

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        return readable(Trees(**fitted.state["trees"]), table.columns, target)
