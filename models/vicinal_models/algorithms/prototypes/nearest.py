"""Classifying by the nearest prototype, and finding prototypes by k-means."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import AcceptsWeights, EvidenceSource
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.pacing import with_checkpoints
from vicinal_models.compute.parallel import parallel_map
from vicinal_models.compute.tiles import rows_per_chunk
from vicinal_models.core.context import Context
from vicinal_models.core.errors import DataWarning, quote_all, require
from vicinal_models.core.fitted import Fitted, limited_detail
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_indexes, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Label, Task
from vicinal_models.data.sampling import rows_by_class
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.scaling import ScaleParameter
from vicinal_models.features.user_units import inverse_transform
from vicinal_models.solvers.kmeans import kmeans
from vicinal_models.solvers.nearest_centroid import negative_distances_to_groups


class PrototypeParameters(Parameters):
    prototypes: int = Field(5, ge=1, le=10_000, description="How many each class gets.")
    scale: ScaleParameter = "auto"


P = TypeVar("P", bound=PrototypeParameters)


def class_starts(state: State, classes: int, count: int) -> Array:
    """Where each class's points begin, and where the last end."""
    starts = stored_indexes(state, "starts", count + 1, classes + 1)
    require(starts[0] == 0 and starts[-1] == count > 0 and (np.diff(starts) >= 0).all(), "classes")
    return starts


def labels_of(starts: Array, target: Target) -> list[Label]:
    return [target.labels[place] for place in np.repeat(np.arange(target.class_count), np.diff(starts)).tolist()]


def warn_of_fewer(counts: Sequence[int], wanted: int, what: str, target: Target, context: Context) -> None:
    if short := [label for label, count in zip(target.labels, counts, strict=True) if 0 < count < wanted]:
        message = f"Some classes have too few different rows for {wanted} {what}, and got fewer: {quote_all(short)}."
        context.warnings.append(DataWarning(f"fewer_{what}", message, target.name))


class NearestPrototype(TiledPredictor[P], AcceptsWeights, EvidenceSource):
    """A class's score is minus the distance to its nearest prototype."""

    tasks = ("classification",)
    has_probabilities = False

    @classmethod
    def by_kmeans(cls, params: P, table: Table, target: Target, context: Context) -> tuple[DesignMatrix, Fitted]:
        design, weights, tick = (
            DesignMatrix.fit(table, target, params.scale),
            target.row_weights(),
            context.counter(target.class_count),
        )
        groups, values = rows_by_class(target.values, target.class_count), design.out_of_fold_values(table.values)

        def centres(label: int) -> Array:
            rows, found = groups[label], np.empty((0, design.width))
            if len(rows):
                found = kmeans(
                    design.parallel_tiles(values, rows), weights[rows], params.prototypes, context.random(label)
                )
            tick()
            return found

        points = parallel_map(centres, range(target.class_count))
        counts = [len(own) for own in points]
        warn_of_fewer(counts, params.prototypes, "prototypes", target, context)
        state = {
            "view": design.to_state(),
            "points": np.concatenate(points),
            "starts": np.cumsum([0, *counts], dtype=np.int32),
        }
        return design, Fitted(params.with_scale_resolved(), state, {})

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        points = fitted.state["points"]

        def prototypes() -> list[dict[str, Any]]:
            rows = inverse_transform(DesignMatrix.load(fitted.state, table.columns), points)
            pairs = zip(labels_of(fitted.state["starts"], target), rows, strict=True)
            return [{"class": label, "row": row} for label, row in pairs]

        return limited_detail("prototypes", len(points) * len(table.columns), prototypes)

    def __init__(self, params: P, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        classes = task.class_count
        self._design = DesignMatrix.load(state, columns)
        self._points = stored_numbers(state, "points", None, self._design.width)
        self._starts = class_starts(state, classes, len(self._points))
        self.chunk_rows = rows_per_chunk(self._design.width + classes)

    def score(self, table: Table) -> Array:
        return negative_distances_to_groups(self._design.tiles(table.values), self._points, self._starts)

    def evidence(
        self, table: Table, labels: Array | None, columns: Sequence[Column], target: Target
    ) -> list[dict[str, Any]]:
        """The nearest prototype of the class that was decided for."""
        assert labels is not None
        rows, places, distances = self._design.matrix(table.values), [], []
        for row, label in zip(with_checkpoints(rows), labels.tolist(), strict=True):
            start, stop = self._starts[label : label + 2] if np.diff(self._starts)[label] else self._starts[[0, -1]]
            own = np.linalg.norm(self._points[start:stop] - row, axis=1)
            places.append(start + own.argmin())
            distances.append(float(own.min()))
        owners = labels_of(self._starts, target)
        return [
            {"prototype": {"class": owners[place], "row": row, "distance": distance}}
            for place, row, distance in zip(
                places, inverse_transform(self._design, self._points[places]), distances, strict=True
            )
        ]


class KmeansPrototypes(NearestPrototype[PrototypeParameters]):
    """The class of the nearest prototype, with each class's found by k-means."""

    name = "kmeans_prototypes"
    Params = PrototypeParameters

    @classmethod
    def fit(cls, params: PrototypeParameters, table: Table, target: Target, context: Context) -> Fitted:
        return cls.by_kmeans(params, table, target, context)[1]
