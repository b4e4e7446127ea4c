"""Support vector clustering."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.base import Algorithm
from vicinal_models.algorithms.svm.cluster_labelling import label_clusters
from vicinal_models.algorithms.svm.density_peaks import assign_to_peaks
from vicinal_models.algorithms.svm.sphere import fit_sphere
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import parallel_for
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

# The task's labels are -1, for the outliers, and then the clusters' numbers. So cluster i is encoded as i + 1.
_OUTLIER_LABEL = -1
_OUTLIER_INDEX = 0

# The clusters are traced on a sample, since that takes the distances between all its rows.
_MAX_SAMPLE_ROWS = 2000
# By default, the kernel function's width takes in one row in this many.
_ROWS_PER_NEIGHBOUR = 25
# By default, the sphere that is traced leaves out the first fraction of the rows. It is then widened to the second.
_DEFAULT_FRACTION_OUTSIDE = 0.1
_DEFAULT_FRACTION_OF_OUTLIERS = 0.01


class ClusteringParameters(Parameters):
    kernel: Literal["rbf"] = Field("rbf", description="Only the RBF kernel gives closed contours.")
    gamma: Gamma = Field(
        None,
        description="A higher value gives more clusters. The default comes from the distances between neighbours.",
    )
    outliers: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="At most this fraction of the training rows lies outside the sphere. "
        "By default, only rows far outside it are outliers.",
    )
    c: float | None = Field(
        None, gt=0, description="In place of `outliers`, this bounds each of the dual coefficients, which sum to 1."
    )
    scale: ScaleParameter = "auto"


class SupportVectorClustering(Algorithm[ClusteringParameters]):
    """Finds clusters of any shape, with no target. They are numbered from the largest, and an outlier gets -1.

    It fits the smallest sphere that encloses most of the rows in the kernel's feature space. In the original space the
    sphere's surface forms closed contours, each of which encloses a cluster. Unless `gamma` is given, clusters that
    touch are also split where the density between them dips. A new row that is inside the sphere joins the cluster of
    the nearest row that was labelled in training.

    Reference: Ben-Hur, Horn, Siegelmann and Vapnik, Support vector clustering (2001).

    >>> table = {"x": np.append(np.linspace(0, 1, 40), np.linspace(10, 11, 20))}
    >>> model = client.train("groups", table, None, algorithm="support_vector_clustering")
    >>> client.predict(model, {"x": [0.5, 10.5, 5.0]}).values.tolist()
    [0, 1, -1]
    """

    name = "support_vector_clustering"
    tasks = ("clustering",)
    has_probabilities = False
    Params = ClusteringParameters
    details_without_rows = ("clusters", "converged", "learning_curve", "support_vectors")

    @classmethod
    def fit(cls, params: ClusteringParameters, table: Table, target: Target, context: Context) -> Fitted:
        row_count = len(table)
        design = DesignMatrix.fit(table, target, params.scale, centred=True)
        max_outside = _max_rows_outside(params, row_count)
        tiles = design.parallel_tiles(table.values)
        sample = tiling.take_rows(tiles, sample_rows(_MAX_SAMPLE_ROWS, row_count, context.random()))
        squared_distances = tiling.to_rows(tiling.squared_distances(tiling.from_rows(sample), sample), len(sample))
        gamma = params.gamma or _default_gamma(squared_distances)
        function = KernelFunction(RBF, gamma)
        sphere, solution = fit_sphere(tiles, row_count, function, max_outside, context.part(0, 0.7).report)

        # Contours separate only the clusters that have empty space between them. Giving `gamma` asks for just those.
        peaks = np.zeros(len(sample), np.int64) if params.gamma else assign_to_peaks(sample, squared_distances)
        members, clusters = label_clusters(sample, squared_distances, sphere, peaks)
        cluster_count = int(clusters.max()) + 1

        details = {"clusters": cluster_count, "support_vectors": len(sphere.support_vectors)}
        details |= learning_curve("violation", solution.violations)
        details |= report_convergence(solution.converged, context, "Lower `gamma`.")
        if params.outliers is None and params.c is None:
            sphere = sphere.widened(_DEFAULT_FRACTION_OF_OUTLIERS * row_count)
        state: State = {
            "view": design.to_state(),
            "points": sphere.support_vectors,
            "weights": sphere.weights,
            "level": np.array([sphere.threshold]),
            "members": members,
            "clusters": clusters,
        }
        resolved = params.model_copy(update={"gamma": gamma}).with_scale_resolved()
        return Fitted(resolved, state, details, task=Clustering([_OUTLIER_LABEL, *range(cluster_count)]))

    def __init__(self, params: ClusteringParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self._design = DesignMatrix.load(state, columns)
        support_vectors = stored_numbers(state, "points", None, self._design.width)
        self._members = stored_numbers(state, "members", None, self._design.width)
        require(params.gamma and len(self._members), "parameters")
        assert params.gamma is not None
        self._support_vectors = KernelPoints(support_vectors, KernelFunction(RBF, params.gamma))
        self._threshold = stored_numbers(state, "level", 1)
        self._weights = stored_numbers(state, "weights", len(support_vectors), 1)
        cluster_count = task.class_count - 1
        self._member_labels = stored_indexes(state, "clusters", cluster_count, len(self._members)) + 1
        # A row costs much even if it is narrow, since it meets every member.
        self._chunk_rows = tiling.rows_per_chunk(max(self._design.width, 128))

    def predict(self, table: Table, probabilities: bool) -> Estimate:
        labels = np.empty(len(table.values), np.int32)

        def predict_chunk(start: int, stop: int) -> None:
            tiles = self._design.tiles(table.values[start:stop])
            is_inside = self._support_vectors.weighted_sums(tiles, self._weights).ravel() >= self._threshold
            nearest_labels = self._member_labels[nearest_centroids(tiles, self._members)]
            labels[start:stop] = np.where(is_inside, nearest_labels, _OUTLIER_INDEX)[: stop - start]

        parallel_for(predict_chunk, len(labels), self._chunk_rows)
        return Estimate(labels)


def _max_rows_outside(params: ClusteringParameters, row_count: int) -> float:
    """Return how many training rows may lie outside the sphere. It is at least 1, and need not be whole."""
    if params.c is None:
        fraction = params.outliers or _DEFAULT_FRACTION_OUTSIDE
        return max(fraction * row_count, 1.0)
    if params.c < 1 / row_count:
        raise InputError(f"`c` must be at least 1 / {row_count}, for {row_count} rows.")
    return 1 / min(params.c, 1.0)


def _default_gamma(squared_distances: Array) -> float:
    """Return 1 / the median squared distance from a row to its k-th nearest neighbour, where k grows with the rows."""
    row_count = len(squared_distances)
    min_k = max(min(10, row_count // 4), 2)
    k = min(max(row_count // _ROWS_PER_NEIGHBOUR, min_k), row_count - 1)
    median = np.median(np.sort(squared_distances)[:, k])
    # The median is 0 if most rows have k copies, and the maximum too if all the rows are equal.
    squared_width = median or squared_distances.max() / 20 or 1
    return float(1 / squared_width)
