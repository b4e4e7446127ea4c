"""Local linear regression."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.neighbors.instance_based import InstanceBased
from vicinal_models.algorithms.neighbors.local_methods import fit_local_method, tricube_weights
from vicinal_models.algorithms.neighbors.metrics.space import MetricSpace
from vicinal_models.algorithms.neighbors.parameters import Count, NeighborParameters
from vicinal_models.algorithms.neighbors.voting import VotingRule
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import parallel_for
from vicinal_models.core.context import Context
from vicinal_models.core.errors import require
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.schema import LARGEST, Column
from vicinal_models.core.state import State
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target
from vicinal_models.core.task import Task

_MAX_DEFAULT_K = 1000
_CELLS_PER_CHUNK = 2**17
# A column whose local spread is less than this fraction of its offset from the query is only rounding error.
_SMALLEST_RELATIVE_SPREAD = 1e-9
_SMALLEST_VARIANCE = 1e-10


class LocalLinearParameters(NeighborParameters):
    """The parameters of `local_linear`."""

    k: Count | None = Field(
        None, description="How many neighbours each plane is fitted to. The default is 30, and 5 more for each column."
    )


class LocalLinear(InstanceBased[LocalLinearParameters]):
    """Fits a plane to the nearest rows of each query, which count less the farther they are.

    This is loess of degree 1: weighted least squares with the tricube kernel. Unlike the mean of the neighbours, it is
    not biased at the edge of the data. Categories take part in choosing the neighbours, but not in the plane.

    Reference: Hastie, Tibshirani and Friedman, The Elements of Statistical Learning (2009), section 6.1.1.

    >>> hours = np.arange(40.0)
    >>> table = {"hours": hours / 2, "cost": 3 * hours / 2 + 0.25}
    >>> model = client.train("costs", table, "cost", algorithm="local_linear")
    >>> client.predict(model, {"hours": [4.25, 25.0]}).values.round(2).tolist()
    [13.0, 75.25]
    """

    name = "local_linear"
    tasks = ("regression",)
    Params = LocalLinearParameters

    @classmethod
    def fit(cls, params: LocalLinearParameters, table: Table, target: Target, context: Context) -> Fitted:
        k = params.k or min(30 + 5 * len(table.columns), _MAX_DEFAULT_K)
        return fit_local_method(cls.name, params, table, k, searched=k)

    def __init__(self, params: LocalLinearParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        require(params.k is not None and not task.has_classes, "parameters")
        assert params.k is not None
        self.rule = VotingRule(params.k)
        self._index_rows(params, task, state, MetricSpace(columns, state))

    def predict(self, table: Table, probabilities: bool) -> Estimate:
        stored = self.stored_rows()
        points = self.space.to_points(table.values)
        searched = min(self.rule.k + 1, stored.count)
        answers = np.empty(len(points))

        def answer_chunk(start: int, stop: int) -> None:
            queries = points[start:stop]
            nearest = self.neighbors.nearest(queries, searched)
            offsets = (stored.coordinates_of(nearest.keys) - queries[:, None]) * self.space.measure.weights
            weights = tricube_weights(nearest.distances, self.rule.k)
            with np.errstate(all="ignore"):
                answers[start:stop] = _intercepts(offsets[..., self.space.is_numeric], nearest.targets, weights)

        width = points.shape[1]
        cells_per_query = (searched + width) * width
        parallel_for(answer_chunk, len(points), max(1, _CELLS_PER_CHUNK // cells_per_query))

        # Where all the neighbours are equally far, none has any weight, and the answer is NaN. Their mean stands in.
        unanswered = np.flatnonzero(~(np.abs(answers) <= LARGEST))
        if len(unanswered) > 0:
            answers[unanswered] = super().predict(table.take(unanswered), False).values
        return Estimate(answers)


def _intercepts(offsets: Array, targets: Array, weights: Array) -> Array:
    """Fit a plane to each query's neighbours by weighted least squares, and return its value at the query.

    `offsets` is the neighbours minus the query, as (queries, neighbours, columns). The fit is along the principal axes
    of each neighbourhood, and an axis with no variance gets no coefficient. Any other's contribution is shrunk by its
    own uncertainty. So an exact plane is recovered, and noise along a thin axis is not extrapolated.
    """
    weights = weights / weights.sum(axis=1, keepdims=True)
    target_means = (weights * targets).sum(axis=1)
    if offsets.shape[2] == 0:
        return target_means
    centres = np.einsum("qk,qkc->qc", weights, offsets)
    root_weights = np.sqrt(weights)
    design = root_weights[..., None] * (offsets - centres[:, None])
    response = root_weights * (targets - target_means[:, None])

    # Each neighbourhood is standardised, so that no column is taken as constant for being small.
    deviations = np.sqrt(np.square(design).sum(axis=1))
    factors = np.where(deviations > _SMALLEST_RELATIVE_SPREAD * np.abs(centres), 1 / deviations, 0)
    design = np.nan_to_num(design * factors[:, None], posinf=0, neginf=0)

    variances, axes = np.linalg.eigh(design.mT @ design)
    has_variance = variances > _SMALLEST_VARIANCE
    precisions = np.where(has_variance, 1 / variances, 0)
    components = design @ axes
    coefficients = np.einsum("qk,qka->qa", response, components) * precisions

    target_variances = np.square(response).sum(axis=1)
    residuals = response - np.einsum("qka,qa->qk", components, coefficients)
    noise = _noise_variances(residuals, target_variances, weights, has_variance.sum(axis=1))

    # The query lies at minus the centre. Each axis's contribution has this variance, relative to the targets'.
    query_components = -np.einsum("qc,qca->qa", centres * factors, axes)
    relative_variances = (noise / target_variances)[:, None] * np.square(query_components) * precisions
    relative_variances = np.where(target_variances[:, None] > 0, relative_variances, 0)
    return target_means + (query_components * coefficients / (1 + relative_variances)).sum(axis=1)


def _noise_variances(residuals: Array, target_variances: Array, weights: Array, ranks: Array) -> Array:
    """Return each fit's weighted mean squared residual, divided by its effective degrees of freedom."""
    spare_rows = (weights > 0).sum(axis=1) - 1 - ranks
    effective_rows = 1 / np.square(weights).sum(axis=1)
    estimates = np.square(residuals).sum(axis=1) / np.maximum(effective_rows - 1 - ranks, 1)
    # With no row to spare any plane fits, so the fit proves nothing.
    return np.where(spare_rows > 0, estimates, target_variances)
