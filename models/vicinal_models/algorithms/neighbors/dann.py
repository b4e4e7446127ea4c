"""Discriminant adaptive nearest neighbours (Hastie and Tibshirani, 1996; ESL 13.4)."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import ExplainedByEvidence
from vicinal_models.algorithms.neighbors.case_based import CaseBased, Count, SearchParameters, fit_local_method, tricube
from vicinal_models.algorithms.neighbors.space import Space
from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.data.sampling import evenly_spaced, shuffled_order

_ROWS_FOR_SUBSPACE = 2000


class DannParameters(SearchParameters):
    k: Count = Field(5, description="How many neighbours vote, under the adapted distance.")
    neighborhood: int = Field(50, ge=2, le=500, description="How many rows the distance is adapted to.")
    epsilon: float = Field(1, gt=0, description="How far the neighbourhood is kept from becoming a thin strip.")
    within: Literal["diagonal", "full"] = Field(
        "diagonal", description="The form of the within-class covariance. Few rows estimate a full one poorly."
    )
    shortlist: Count = Field(500, description="How many of the Euclidean nearest are measured again.")
    dimensions: Count | None = Field(
        None, description="First reduce the numbers to this many directions, in which the classes differ most."
    )


class Dann(CaseBased[DannParameters], ExplainedByEvidence):
    """k-NN under a distance that, around each query, stretches along the boundary between classes."""

    name = "dann"
    tasks = ("classification",)
    Params = DannParameters

    @classmethod
    def fit(cls, params: DannParameters, table: Table, target: Target, context: Context) -> Fitted:
        numeric = [column.name for column in table.columns if column.kind != "categorical"]
        if (params.dimensions or 0) > len(numeric):
            raise InputError(f"`dimensions` is {params.dimensions}, but there are {len(numeric)} numeric columns.")
        fitted = fit_local_method(cls.name, params, table, params.k, params.neighborhood)
        if params.dimensions:
            plain = cls.predictor(fitted, table, target)
            space = plain.cases.space
            strengths, axes = np.linalg.eigh(
                plain._mean_between(
                    table.values[
                        evenly_spaced(shuffled_order(table.to_matrix(), target.stored_values()), _ROWS_FOR_SUBSPACE)
                    ]
                )
            )
            axes = axes[:, ::-1][:, : params.dimensions]
            fitted.state["projection"] = np.ascontiguousarray(space.measure.weights[space.is_numeric, None] * axes)
            fitted.details["subspace"] = {
                "columns": numeric,
                "strengths": strengths[::-1].tolist(),
                "directions": axes.T.tolist(),
            }
        return fitted

    def __init__(self, params: DannParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        classes = task.class_count
        self.k, self._params = params.k, params
        self.shortlist = max(params.shortlist, params.neighborhood + 1)
        self._open(Space(columns, state), params.index, classes, state)

    def _offsets(self, points: Array, candidates: Array) -> tuple[Array, Array]:
        """The scaled differences in the numbers, and what the categories add to a squared distance."""
        space = self.cases.space
        gaps = (candidates - points[:, None]) * space.measure.weights
        if space.is_numeric.all():
            return gaps, np.zeros(gaps.shape[:2])
        return gaps[..., space.is_numeric], (gaps[..., ~space.is_numeric] != 0) @ space.measure.caps[~space.is_numeric]

    def _scatter(self, offsets: Array, mismatch: Array, labels: Array) -> tuple[Array, Array]:
        """The between-class and within-class covariances, B and W, of each query's nearest rows."""
        size = self._params.neighborhood + 1
        offsets, labels = offsets[:, :size], labels[:, :size]
        distances = np.sqrt(np.square(offsets).sum(axis=2) + mismatch[:, :size])
        weights = tricube(distances, distances[:, -1:] * (1 if labels.shape[1] == size else 1.1))
        weights[~weights.any(axis=1)] = 1
        weights /= weights.sum(axis=1, keepdims=True)
        mates = (labels[:, :, None] == labels[:, None, :]) * weights[:, None, :]
        class_means = mates @ offsets / np.maximum(mates.sum(axis=2, keepdims=True), 1e-300)
        root = np.sqrt(weights)[..., None]
        between, within = root * (class_means - weights[:, None] @ offsets), root * (offsets - class_means)
        return between.mT @ between, within.mT @ within

    def _measure_again(self, points: Array, candidates: Array, targets: Array) -> Array:
        """The metric is W^-1/2 (W^-1/2 B W^-1/2 + epsilon I) W^-1/2, which is W^-1 B W^-1 + epsilon W^-1."""
        with np.errstate(all="ignore"):
            offsets, mismatch = self._offsets(points, candidates)
            if not offsets.shape[2]:
                return np.sqrt(mismatch)
            between, within = (
                np.nan_to_num(each, posinf=0, neginf=0) for each in self._scatter(offsets, mismatch, targets)
            )
            identity = np.eye(offsets.shape[2])
            usual = np.trace(within + between, axis1=1, axis2=2)[:, None, None] / len(identity)
            usual[usual < 1e-200] = 1
            # A column that is constant nearby would otherwise count without limit.
            within = within / usual + 0.01 * identity
            inverse = np.linalg.inv(within * identity if self._params.within == "diagonal" else within)
            metric = inverse @ (between / usual) @ inverse + self._params.epsilon * inverse
            return np.sqrt(np.maximum(((offsets @ metric) * offsets).sum(axis=2), 0) + mismatch)

    def _mean_between(self, values: Array) -> Array:
        total, size = 0, min(self._params.neighborhood + 1, self.cases.count)
        for start in range(0, len(values), 16):
            points = self.cases.space.points(values[start : start + 16])
            handles, _, labels, _ = self.cases.nearest(points, size)
            total += self._scatter(*self._offsets(points, self.cases.points_of(handles)), labels)[0].sum(axis=0)
        return np.asarray(total) / len(values)
