"""What the tree algorithms share: parameters, importances, and the base classes of those that average their trees."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import AcceptsWeights, EvidenceSource, Explainer
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.algorithms.trees.form.stored import Trees
from vicinal_models.algorithms.trees.prediction.contributions import path_contributions
from vicinal_models.algorithms.trees.prediction.predictor import TreePredictor
from vicinal_models.algorithms.trees.text.paths import decision_paths
from vicinal_models.algorithms.trees.text.rules import describe_tree
from vicinal_models.compute.arrays import Array
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task, TaskName

NO_LIMIT = 2**31

MaxDepth = Annotated[
    int | None, Field(ge=1, le=NO_LIMIT, description="A path from the root to a leaf has at most this many splits.")
]
MinRows = Annotated[int, Field(ge=1, le=NO_LIMIT, description="Each leaf has at least this many rows.")]


def gains_by_column(trees: Trees, split_gains: Array, column_count: int) -> Array:
    """Sum the gains of each column's splits. Rounding cannot make a sum negative."""
    return np.maximum(np.bincount(trees.split_columns, split_gains, column_count), 0)


def importance_details(columns: Sequence[Column], column_gains: Array) -> dict[str, Any]:
    """Return the `importances` of a model's details: each column's fraction of the total gain."""
    fractions = (column_gains / (column_gains.sum() or 1)).tolist()
    return {"importances": {column.name: fraction for column, fraction in zip(columns, fractions, strict=True)}}


class AveragedTrees[P: Parameters](TiledPredictor[P], AcceptsWeights, Explainer):
    """An algorithm that predicts the mean of its trees' values or class probabilities."""

    tasks: ClassVar[tuple[TaskName, ...]] = ("classification", "regression")
    applies_softmax = False
    details_without_rows = ("depth", "importances", "leaves")

    def __init__(self, params: P, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        trees = Trees.load(state, columns, task.class_count)
        # Of two classes, the trees give only the second's probability, and the first gets the rest.
        self._first_class_is_implied = task.has_classes and task.class_count <= 2
        first_output = 1 if task.class_count == 2 else 0
        self._predictor = TreePredictor(trees, columns, leaf_classes=task.class_count, first_output=first_output)
        self.chunk_rows = self._predictor.chunk_rows
        self.serial_rows = self._predictor.serial_rows

    def score(self, table: Table) -> Array:
        return self._average(self._predictor.sum_trees(table.values), self._predictor.tree_count)

    def contributions(self, table: Table, labels: Array | None) -> Array:
        if labels is None or self._first_class_is_implied:
            outputs = np.full(len(table), self._predictor.outputs.first)
        else:
            outputs = labels
        contributions = path_contributions(self._predictor, table.values, outputs) / self._predictor.tree_count
        if labels is not None and self._first_class_is_implied:
            is_first_class = labels == 0
            contributions[is_first_class] *= -1
            contributions[is_first_class, -1] += 1
        return contributions

    def _average(self, sums: Array, tree_counts: Array | int) -> Array:
        """Turn tiles of sums over the trees into scores, in place."""
        sums /= tree_counts
        if self._first_class_is_implied:
            sums[:, 0] = 1 - sums[:, -1]
        return sums


class SingleTree[P: Parameters](AveragedTrees[P], EvidenceSource):
    """An algorithm with one tree, which it can show as rules and explain by decision paths."""

    def __init__(self, params: P, columns: Sequence[Column], task: Task, state: State) -> None:
        super().__init__(params, columns, task, state)
        self._tree = Trees.from_trusted_state(state)

    def evidence(
        self, table: Table, labels: Array | None, columns: Sequence[Column], target: Target
    ) -> list[dict[str, Any]]:
        return decision_paths(self._tree, columns, target.labels, table.values)

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        return describe_tree(Trees.from_trusted_state(fitted.state), table.columns, target)
