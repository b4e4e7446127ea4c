"""Discriminant adaptive nearest neighbours."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import ExplainedByEvidence
from vicinal_models.algorithms.neighbors.instance_based import InstanceBased
from vicinal_models.algorithms.neighbors.local_methods import fit_local_method, tricube_weights
from vicinal_models.algorithms.neighbors.metrics.space import MetricSpace
from vicinal_models.algorithms.neighbors.parameters import Count, NeighborParameters
from vicinal_models.algorithms.neighbors.sampling import canonical_sample
from vicinal_models.algorithms.neighbors.store.queries import nearest_rows
from vicinal_models.algorithms.neighbors.voting import VotingRule
from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task

_ROWS_FOR_SUBSPACE = 2000
_QUERIES_AT_ONCE = 16
# This is added to the within-class variances, or a column that is constant nearby would count without limit.
_RIDGE = 0.01
_SMALLEST_VARIANCE = 1e-200
_SMALLEST_CLASS_WEIGHT = 1e-300


class DannParameters(NeighborParameters):
    """The parameters of `dann`."""

    k: Count = Field(5, description="How many neighbours vote, under the adapted distance.")
    neighborhood: int = Field(50, ge=2, le=500, description="How many of the nearest rows the distance is adapted to.")
    epsilon: float = Field(
        1, gt=0, description="How much the neighbourhood is rounded, so that it does not become a thin strip."
    )
    within: Literal["diagonal", "full"] = Field(
        "diagonal", description="The form of the within-class covariance. A full one needs a large neighbourhood."
    )
    shortlist: Count = Field(
        500, description="How many of the nearest rows by Euclidean distance are measured by the adapted distance."
    )
    dimensions: Count | None = Field(
        None,
        description="If given, the numeric columns are first reduced to this many directions, "
        "in which the classes differ most.",
    )


class Dann(InstanceBased[DannParameters], ExplainedByEvidence):
    """Classifies by k-NN under a distance that, around each query, stretches along the boundary between the classes.

    A linear discriminant analysis of the query's nearest rows shows in which directions the classes change there.
    Differences in those directions then count more, and the nearest rows under that distance vote.

    Reference: Hastie and Tibshirani, Discriminant Adaptive Nearest Neighbor Classification (1996).

    >>> points = np.random.default_rng(0).normal(size=(200, 4))
    >>> sides = np.where(points[:, 0] > 0, "right", "left")
    >>> model = client.train("sides", points, sides, algorithm="dann")
    >>> client.predict(model, [[0.6, 1, -1, 1], [-0.6, 1, -1, 1]]).values.tolist()
    ['right', 'left']
    """

    name = "dann"
    tasks = ("classification",)
    Params = DannParameters

    @classmethod
    def fit(cls, params: DannParameters, table: Table, target: Target, context: Context) -> Fitted:
        numeric = [column.name for column in table.columns if column.kind != "categorical"]
        if params.dimensions is not None and params.dimensions > len(numeric):
            raise InputError(f"`dimensions` is {params.dimensions}, but there are {len(numeric)} numeric columns.")
        fitted = fit_local_method(cls.name, params, table, params.k, searched=params.neighborhood)
        if params.dimensions is None:
            return fitted

        # The discriminant subspace is spanned by the leading eigenvectors of the mean local between-class covariance.
        unreduced = cls.predictor(fitted, table, target)
        sample = canonical_sample(table, target, _ROWS_FOR_SUBSPACE)
        eigenvalues, eigenvectors = np.linalg.eigh(unreduced._mean_between_covariance(table.values[sample]))
        directions = eigenvectors[:, ::-1][:, : params.dimensions]
        scaling = unreduced.space.measure.weights[unreduced.space.is_numeric]
        fitted.state["projection"] = np.ascontiguousarray(scaling[:, None] * directions)
        fitted.details["subspace"] = {
            "columns": numeric,
            "strengths": eigenvalues[::-1].tolist(),
            "directions": directions.T.tolist(),
        }
        return fitted

    def __init__(self, params: DannParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.rule = VotingRule(params.k)
        space = MetricSpace(columns, state)
        self._metric = _AdaptiveMetric(params, space)
        self._index_rows(params, task, state, space, self._metric)

    def _mean_between_covariance(self, values: Array) -> Array:
        """Return the mean of the between-class covariances around some rows."""
        stored = self.stored_rows()
        searched = min(self._metric.neighborhood + 1, stored.count)
        width = int(self.space.is_numeric.sum())
        total = np.zeros((width, width))
        for start in range(0, len(values), _QUERIES_AT_ONCE):
            queries = self.space.to_points(values[start : start + _QUERIES_AT_ONCE])
            nearest = nearest_rows(stored, queries, searched)
            offsets, mismatches = self._metric.offsets(queries, stored.coordinates_of(nearest.keys))
            between, _ = self._metric.covariances(offsets, mismatches, nearest.targets)
            total += between.sum(axis=0)
        return total / len(values)


class _AdaptiveMetric:
    """DANN's distance, as a `Reranker`. Its arrays' leading axes are (queries, candidates)."""

    def __init__(self, params: DannParameters, space: MetricSpace) -> None:
        self.neighborhood = params.neighborhood
        self.shortlist = max(params.shortlist, params.neighborhood + 1)
        self._params = params
        self._space = space

    def distances(self, queries: Array, candidates: Array, targets: Array) -> Array:
        with np.errstate(all="ignore"):
            offsets, mismatches = self.offsets(queries, candidates)
            if offsets.shape[2] == 0:
                return np.sqrt(mismatches)
            between, within = self.covariances(offsets, mismatches, targets)
            squared_distances = ((offsets @ self._metric_matrices(between, within)) * offsets).sum(axis=2)
            return np.sqrt(np.maximum(squared_distances, 0) + mismatches)

    def offsets(self, queries: Array, candidates: Array) -> tuple[Array, Array]:
        """Return the scaled differences in the numeric columns, and what the categories add to a squared distance."""
        is_numeric = self._space.is_numeric
        measure = self._space.measure
        differences = (candidates - queries[:, None]) * measure.weights
        if is_numeric.all():
            return differences, np.zeros(differences.shape[:2])
        is_mismatch = differences[..., ~is_numeric] != 0
        return differences[..., is_numeric], is_mismatch @ measure.caps[~is_numeric]

    def covariances(self, offsets: Array, mismatches: Array, labels: Array) -> tuple[Array, Array]:
        """Return the between-class and the within-class covariance, B and W, of each query's neighbourhood."""
        size = self.neighborhood + 1
        offsets = offsets[:, :size]
        labels = labels[:, :size]
        distances = np.sqrt(np.square(offsets).sum(axis=2) + mismatches[:, :size])
        weights = tricube_weights(distances, self.neighborhood)
        # Where all the neighbours are equally far, they count equally.
        weights[~weights.any(axis=1)] = 1
        weights /= weights.sum(axis=1, keepdims=True)

        # For each neighbour: the weights of those in its class, and then their mean.
        is_same_class = labels[:, :, None] == labels[:, None, :]
        class_weights = np.where(is_same_class, weights[:, None, :], 0.0)
        class_totals = np.maximum(class_weights.sum(axis=2, keepdims=True), _SMALLEST_CLASS_WEIGHT)
        class_means = class_weights @ offsets / class_totals
        overall_means = weights[:, None] @ offsets

        root_weights = np.sqrt(weights)[..., None]
        between = root_weights * (class_means - overall_means)
        within = root_weights * (offsets - class_means)
        return between.mT @ between, within.mT @ within

    def _metric_matrices(self, between: Array, within: Array) -> Array:
        """Return W^-1/2 (W^-1/2 B W^-1/2 + epsilon I) W^-1/2, which is W^-1 B W^-1 + epsilon W^-1, for each query."""
        between = np.nan_to_num(between, posinf=0, neginf=0)
        within = np.nan_to_num(within, posinf=0, neginf=0)
        identity = np.eye(within.shape[2])
        # Both are put in units of the neighbourhood's mean variance, so that the ridge suits any scale.
        mean_variances = np.trace(within + between, axis1=1, axis2=2)[:, None, None] / len(identity)
        mean_variances[mean_variances < _SMALLEST_VARIANCE] = 1
        within = within / mean_variances + _RIDGE * identity
        if self._params.within == "diagonal":
            within = within * identity
        inverse = np.linalg.inv(within)
        return inverse @ (between / mean_variances) @ inverse + self._params.epsilon * inverse
