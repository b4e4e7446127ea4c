"""Support vector clustering (Ben-Hur, Horn, Siegelmann and Vapnik, 2001)."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Literal

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.base import Algorithm
from vicinal_models.algorithms.svm import smo
from vicinal_models.algorithms.svm.density_peaks import peaks_of
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import parallel_for
from vicinal_models.compute.tiles import rows_per_chunk
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError, require
from vicinal_models.core.fitted import Fitted, learning_curve
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_indexes, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target
from vicinal_models.core.task import Clustering, Task
from vicinal_models.data.sampling import sample_rows
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.scaling import ScaleParameter
from vicinal_models.solvers.convergence import report_convergence
from vicinal_models.solvers.kernel_functions import RBF, Gamma, KernelFunction, KernelPoints
from vicinal_models.solvers.nearest_centroid import nearest_centroids

_MOST_MEMBERS, _NEIGHBOURS, _CHECKS_ON_A_PATH = 2000, 6, 10
_TOLERANCE = 1e-4
# Within a cluster the sphere's surface is rarely far off, so a path may dip this much under its level.
_DIP = 0.25
# By default the kernel reaches one row in this many.
_REACH = 25
_USUAL_BOUNDED, _USUAL_OUTLIERS = 0.1, 0.01


class ClusteringParameters(Parameters):
    kernel: Literal["rbf"] = Field("rbf", description="Only this one gives closed contours.")
    gamma: Gamma = Field(None, description="Higher gives more clusters. Default: by the distances between neighbours.")
    outliers: float | None = Field(
        None, gt=0, lt=1, description="The share of the rows outside the sphere. Default: only rows far outside count."
    )
    c: float | None = Field(
        None, gt=0, description="Instead of `outliers`: the bound on each multiplier. They sum to 1."
    )
    scale: ScaleParameter = "auto"


class SupportVectorClustering(Algorithm[ClusteringParameters]):
    """Clusters of any shape, numbered from the largest; and -1 for an outlier. It takes no target."""

    name = "support_vector_clustering"
    tasks = ("clustering",)
    has_probabilities = False
    Params = ClusteringParameters
    details_without_rows = ("clusters", "converged", "learning_curve", "support_vectors")

    @classmethod
    def fit(cls, params: ClusteringParameters, table: Table, target: Target, context: Context) -> Fitted:
        """The multipliers are scaled to lie from 0 to 1, so that the tolerance means the same at any size."""
        design, rows = DesignMatrix.fit(table, target, params.scale, centred=True), len(table.values)
        if params.c and params.c * rows < 1:
            raise InputError(f"`c` must be at least 1 / {rows}, for {rows} rows.")
        tiles, some = design.parallel_tiles(table.values), sample_rows(_MOST_MEMBERS, rows, context.random())
        members = tiling.take_rows(tiles, some)
        gaps = tiling.to_rows(tiling.squared_distances(tiling.from_rows(members), members), len(some))
        reach = np.sort(gaps)[:, min(max(len(some) // _REACH, min(10, len(some) // 4), 2), len(some) - 1)]
        gamma = params.gamma or float(1 / (np.median(reach) or gaps.max() / 20 or 1))
        total, similarity = (
            1 / min(params.c, 1.0) if params.c else max((params.outliers or _USUAL_BOUNDED) * rows, 1.0),
            KernelFunction(RBF, gamma),
        )
        start = np.clip(total - np.arange(rows), 0, 1)
        dual = smo.Dual(np.zeros(rows), np.zeros(rows), np.ones(rows), start=start)
        machine = smo.solve(tiles, similarity, dual, _TOLERANCE, smo.room_for(rows), context.part(0, 0.7).report)
        support = np.flatnonzero(machine.multipliers)
        points, weights = tiling.take_rows(tiles, support), machine.multipliers[support, None]
        level, vectors = -machine.intercept - 2 * _TOLERANCE, KernelPoints(points, similarity)

        def heights(places: Array) -> Array:
            return vectors.weighted_sums(tiling.from_rows(places), weights).ravel()[: len(places)]

        # Contours part only the clusters that have empty space between them. A `gamma` asks for just those.
        peaks = np.zeros(len(members), np.int64) if params.gamma else peaks_of(members, gaps)
        members, clusters = _clustered(members, gaps, heights, level, peaks)
        if not (params.outliers or params.c):
            level, points, weights = _loosened(level, points, weights, similarity, rows)
        state = {"view": design.to_state(), "points": points, "weights": weights, "level": np.array([level])}
        details = {"clusters": int(clusters.max()) + 1, "support_vectors": len(support)} | learning_curve(
            "violation", machine.violations
        )
        details |= report_convergence(machine.converged, context, "Lower `gamma`.")
        settled = params.model_copy(update={"gamma": gamma}).with_scale_resolved()
        # The outliers' label is -1.
        task = Clustering(list(range(-1, details["clusters"])))
        return Fitted(settled, state | {"members": members, "clusters": clusters}, details, task=task)

    def __init__(self, params: ClusteringParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        classes = task.class_count
        self._design = DesignMatrix.load(state, columns)
        points, self._members = (
            stored_numbers(state, name, None, self._design.width) for name in ("points", "members")
        )
        require(params.gamma and len(self._members), "parameters")
        self._vectors, self._level = (
            KernelPoints(points, KernelFunction(RBF, params.gamma or 0.0)),
            stored_numbers(state, "level", 1),
        )
        self._weights = stored_numbers(state, "weights", len(points), 1)
        self._places = stored_indexes(state, "clusters", classes - 1, len(self._members)) + 1

    def predict(self, table: Table, probabilities: bool) -> Estimate:
        """A row within the sphere is of its nearest member's cluster. The first label is the outliers'."""
        places = np.empty(len(table.values), np.int32)

        def some(start: int, stop: int) -> None:
            tiles = self._design.tiles(table.values[start:stop])
            is_inside = self._vectors.weighted_sums(tiles, self._weights).ravel() >= self._level
            places[start:stop] = (self._places[nearest_centroids(tiles, self._members)] * is_inside)[: stop - start]

        parallel_for(some, len(table.values), rows_per_chunk(max(self._design.width, 128)))
        return Estimate(places)


def _loosened(
    level: float, points: Array, weights: Array, similarity: KernelFunction, rows: int
) -> tuple[float, Array, Array]:
    """A level, and the vectors and weights to go with it, that leave the usual share of new rows outside.

    The sphere hugs the training rows, and many new ones fall just outside. So the level is set by the heights that
    rows have without their own vectors, and a vector that is under it is dropped.
    """
    vectors, share = KernelPoints(points, similarity), min(_USUAL_OUTLIERS * rows / len(points), 1)

    def unaided_heights(own: Array) -> Array:
        return vectors.weighted_sums(tiling.from_rows(points), own).ravel()[: len(points)] - own[:, 0]

    def level_for(heights: Array) -> float:
        return min(level, max(float(np.quantile(heights, share)), level / 10))

    heights = unaided_heights(weights)
    is_kept = heights >= level_for(heights)
    if not is_kept.any():
        return level, points, weights
    # Dropping vectors lowers the heights around them, so the level is set again.
    return level_for(unaided_heights(np.where(is_kept[:, None], weights, 0))), points[is_kept], weights[is_kept]


def _clustered(
    members: Array, gaps: Array, heights: Callable[[Array], Array], level: float, peaks: Array
) -> tuple[Array, Array]:
    """The rows within the sphere, and their clusters.

    Two rows are joined if the path between them stays within the sphere, and they belong to one density peak.
    """
    inside = np.flatnonzero((own := heights(members)) >= min(level, own.max()))
    one, other = _likely_links(gaps[np.ix_(inside, inside)])
    members, shares = members[inside], np.linspace(0, 1, _CHECKS_ON_A_PATH + 2)[1:-1]
    holds = np.all(
        [heights(members[one] * share + members[other] * (1 - share)) >= level * (1 - _DIP) for share in shares], 0
    )
    contours = _components(one[holds], other[holds], len(members))
    clusters = _by_size(contours * (peaks.max() + 1) + peaks[inside])
    # A few rows that stand apart are the ragged edge of a cluster, and no cluster of their own.
    sizes = np.bincount(clusters)
    is_kept = (sizes[clusters] >= max(3, min(len(members) / 50, sizes[0] / 4))) | (clusters == 0)
    return members[is_kept], clusters[is_kept]


def _likely_links(gaps: Array) -> tuple[Array, Array]:
    """Each row with its nearest few, and the shortest links that join them all. Trying every pair is too slow."""
    tree = import_module("scipy.sparse.csgraph").minimum_spanning_tree(gaps + 1).tocoo()
    nearest = np.argsort(gaps, kind="stable")[:, :_NEIGHBOURS]
    return np.append(tree.row, np.arange(len(gaps)).repeat(nearest.shape[1])), np.append(tree.col, nearest)


def _components(one: Array, other: Array, count: int) -> Array:
    graph = import_module("scipy.sparse").coo_array((np.ones(len(one)), (one, other)), (count, count))
    return import_module("scipy.sparse.csgraph").connected_components(graph, directed=False)[1]


def _by_size(groups: Array) -> Array:
    """The groups, numbered from the largest."""
    _, places, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable")).astype(np.int32)[places]
