"""Local linear regression (Cleveland's loess of degree 1; ESL 6.1.1)."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.neighbors.case_based import CaseBased, Count, SearchParameters, fit_local_method, tricube
from vicinal_models.algorithms.neighbors.space import Space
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


class LocalLinearParameters(SearchParameters):
    k: Count | None = Field(None, description="How many neighbours each plane is fitted to. Default: 30 + 5 a column.")


class LocalLinear(CaseBased[LocalLinearParameters]):
    """A plane fitted to the nearest rows, which count less the farther they are."""

    name = "local_linear"
    tasks = ("regression",)
    Params = LocalLinearParameters

    @classmethod
    def fit(cls, params: LocalLinearParameters, table: Table, target: Target, context: Context) -> Fitted:
        k = params.k or min(30 + 5 * len(table.columns), 1000)
        return fit_local_method(cls.name, params, table, k, k)

    def __init__(self, params: LocalLinearParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        classes = task.class_count
        require(params.k and not classes, "parameters")
        self.k = params.k or 0
        self._open(Space(columns, state), params.index, classes, state)

    def predict(self, table: Table, probabilities: bool) -> Estimate:
        """Categories take part in choosing the neighbours, but not in the plane."""
        space, answers = self.cases.space, np.empty(len(table.values))
        points, size = space.points(table.values), min(self.k + 1, self.cases.count)

        def work(start: int, stop: int) -> None:
            handles, distances, targets, _ = self.cases.nearest(points[start:stop], size)
            # The weights fall to zero at the first row beyond the k, so it matters not which of a tie that is.
            reach = distances[:, -1:] * (1 if size > self.k else 1.1)
            offsets = (self.cases.points_of(handles) - points[start:stop, None]) * space.measure.weights
            answers[start:stop] = _planes_at_origin(offsets[..., space.is_numeric], targets, tricube(distances, reach))

        parallel_for(work, len(points), max(1, 2**17 // ((size + points.shape[1]) * points.shape[1])))
        # Where all the k are equally far, no row has any weight: then the nearest rows' mean answers.
        if len(unanswered := np.flatnonzero(~(np.abs(answers) <= LARGEST))):
            answers[unanswered] = super().predict(table.take(unanswered), False).values
        return Estimate(answers)


def _planes_at_origin(offsets: Array, targets: Array, weights: Array) -> Array:
    """Weighted least squares in each neighbourhood, along its principal axes.

    An axis with no spread has no slope. Any other's contribution is damped by its own uncertainty, against
    the spread of the targets: an exact plane is recovered, and noise along a thin axis is not extrapolated.
    """
    with np.errstate(all="ignore"):
        weights = weights / weights.sum(axis=1, keepdims=True)
        mean = (weights * targets).sum(axis=1)
        if not offsets.shape[2]:
            return mean
        centre, root = np.einsum("qk,qkc->qc", weights, offsets), np.sqrt(weights)
        spreads, rises = root[..., None] * (offsets - centre[:, None]), root * (targets - mean[:, None])
        # In each neighbourhood's own units, so that no column is taken as flat for being small.
        widths = np.sqrt(np.square(spreads).sum(axis=1))
        units = np.where(widths > 1e-9 * np.abs(centre), 1 / widths, 0)
        spreads = np.nan_to_num(spreads * units[:, None], posinf=0, neginf=0)
        variances, axes = np.linalg.eigh(spreads.mT @ spreads)
        is_spread = variances > 1e-10
        inverses = np.where(is_spread, 1 / variances, 0)
        along = spreads @ axes
        slopes = np.einsum("qk,qka->qa", rises, along) * inverses
        total = np.square(rises).sum(axis=1)
        residual = np.square(rises - np.einsum("qka,qa->qk", along, slopes)).sum(axis=1)
        spare_rows = (weights > 0).sum(axis=1) - 1 - is_spread.sum(axis=1)
        effective_rows = 1 / np.square(weights).sum(axis=1)
        # With no row to spare any plane fits, so the fit proves nothing.
        noise = np.where(spare_rows > 0, residual / np.maximum(effective_rows - 1 - is_spread.sum(axis=1), 1), total)
        steps = -np.einsum("qc,qca->qa", centre * units, axes)
        doubt = np.where(total[:, None] > 0, (noise / total)[:, None] * np.square(steps) * inverses, 0)
        return mean + (steps * slopes / (1 + doubt)).sum(axis=1)
