"""Classification by the nearest prototype, and its simplest form, whose prototypes are k-means centroids."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import AcceptsWeights, EvidenceSource
from vicinal_models.algorithms.prototypes.class_runs import class_starts, load_class_starts, point_labels, warn_if_fewer
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.pacing import with_checkpoints
from vicinal_models.compute.parallel import parallel_map
from vicinal_models.compute.tiles import rows_per_chunk
from vicinal_models.core.context import Context
from vicinal_models.core.fitted import Fitted, limited_detail
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.data.sampling import rows_by_class
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.scaling import ScaleParameter
from vicinal_models.features.user_units import inverse_transform
from vicinal_models.solvers.kmeans import kmeans
from vicinal_models.solvers.nearest_centroid import negative_distances_to_groups


class PrototypeParameters(Parameters):
    prototypes: int = Field(5, ge=1, le=10_000, description="Each class gets this many prototypes.")
    scale: ScaleParameter = "auto"


class Codebook(NamedTuple):
    """The prototypes of all the classes, and the design matrix in whose units they are."""

    design: DesignMatrix
    # (prototypes, the design's width), laid out as `class_runs.py` says.
    points: Array
    starts: Array

    def to_state(self) -> State:
        return {"view": self.design.to_state(), "points": self.points, "starts": self.starts}


def kmeans_codebook(params: PrototypeParameters, table: Table, target: Target, context: Context) -> Codebook:
    """Find each class's prototypes by k-means on that class's rows."""
    design = DesignMatrix.fit(table, target, params.scale)
    values = design.out_of_fold_values(table.values)
    weights = target.row_weights()
    class_rows = rows_by_class(target.values, target.class_count)
    report_step = context.counter(target.class_count)

    def find_centroids(label: int) -> Array:
        rows = class_rows[label]
        if len(rows):
            tiles = design.parallel_tiles(values, rows)
            centroids = kmeans(tiles, weights[rows], params.prototypes, context.random(label))
        else:
            centroids = np.empty((0, design.width))
        report_step()
        return centroids

    class_centroids = parallel_map(find_centroids, range(target.class_count))
    counts = [len(centroids) for centroids in class_centroids]
    warn_if_fewer(counts, params.prototypes, "prototypes", target, context)
    return Codebook(design, np.concatenate(class_centroids), class_starts(counts))


class NearestPrototype[P: PrototypeParameters](TiledPredictor[P], AcceptsWeights, EvidenceSource):
    """A classifier whose score for a class is minus the distance to that class's nearest prototype.

    A subclass's `fit` returns the state of a `Codebook`.
    """

    tasks = ("classification",)
    has_probabilities = False

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        points = fitted.state["points"]

        def prototypes() -> list[dict[str, Any]]:
            labels = point_labels(fitted.state["starts"], target)
            rows = inverse_transform(DesignMatrix.load(fitted.state, table.columns), points)
            return [{"class": label, "row": row} for label, row in zip(labels, rows, strict=True)]

        return limited_detail("prototypes", len(points) * len(table.columns), prototypes)

    def __init__(self, params: P, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        self._design = DesignMatrix.load(state, columns)
        self._points = stored_numbers(state, "points", None, self._design.width)
        self._starts = load_class_starts(state, task.class_count, len(self._points))
        self.chunk_rows = rows_per_chunk(self._design.width + task.class_count)

    def score(self, table: Table) -> Array:
        return negative_distances_to_groups(self._design.tiles(table.values), self._points, self._starts)

    def evidence(
        self, table: Table, labels: Array | None, columns: Sequence[Column], target: Target
    ) -> list[dict[str, Any]]:
        """Show each row's nearest prototype of the class that is being explained."""
        assert labels is not None
        indices = []
        distances = []
        for row, label in zip(with_checkpoints(self._design.matrix(table.values)), labels.tolist(), strict=True):
            index, distance = self._nearest_of_class(row, label)
            indices.append(index)
            distances.append(distance)
        classes = point_labels(self._starts, target)
        prototypes = inverse_transform(self._design, self._points[indices])
        return [
            {"prototype": {"class": classes[index], "row": prototype, "distance": distance}}
            for index, prototype, distance in zip(indices, prototypes, distances, strict=True)
        ]

    def _nearest_of_class(self, row: Array, label: int) -> tuple[int, float]:
        """Return the index of a class's nearest prototype, and its distance. If the class has none, any will do."""
        start, stop = self._starts[label : label + 2].tolist()
        if start == stop:
            start = 0
            stop = len(self._points)
        distances = np.linalg.norm(self._points[start:stop] - row, axis=1)
        return start + int(distances.argmin()), float(distances.min())


class KmeansPrototypes(NearestPrototype[PrototypeParameters]):
    """Answers with the class of the nearest prototype, where each class's prototypes are found by k-means.

    Each class is clustered on its own, after scaling, and only the centroids are kept. So the model is small and quick,
    but the other classes have no say in where a prototype lies. `lvq` goes on to move them with the boundaries in mind.

    Reference: Hastie, Tibshirani and Friedman, The Elements of Statistical Learning, 2nd edition, section 13.2.1.

    >>> table = {"length": [1.0, 1.5, 2.0, 4.0, 5.0, 6.0], "kind": ["short"] * 3 + ["long"] * 3}
    >>> model = client.train("petals", table, "kind", algorithm="kmeans_prototypes", params={"prototypes": 1})
    >>> [(each["class"], round(each["row"]["length"], 1)) for each in model.details["prototypes"]]
    [('long', 5.0), ('short', 1.5)]
    """

    name = "kmeans_prototypes"
    Params = PrototypeParameters

    @classmethod
    def fit(cls, params: PrototypeParameters, table: Table, target: Target, context: Context) -> Fitted:
        codebook = kmeans_codebook(params, table, target, context)
        return Fitted(params.with_scale_resolved(), codebook.to_state(), {})
