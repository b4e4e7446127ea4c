"""Support vector classification and regression."""

import itertools
import threading
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import AcceptsWeights
from vicinal_models.algorithms.svm import coordinates, smo
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import parallel_map
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import rows_per_chunk
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError, check_size, require
from vicinal_models.core.fitted import Fitted, learning_curve
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_indexes, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.data.sampling import rows_by_class
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.moments import Moments
from vicinal_models.features.scaling import ScaleParameter
from vicinal_models.features.target_scaler import TargetScaler
from vicinal_models.features.user_units import feature_scaler
from vicinal_models.solvers.convergence import report_convergence
from vicinal_models.solvers.kernel_functions import (
    KERNEL_KINDS,
    LINEAR,
    RBF,
    Gamma,
    KernelFunction,
    KernelName,
    KernelPoints,
)

MAX_CLASSES_IN_PAIRS = 300
# Past this many rows, a linear machine is fitted by coordinate descent.
_FEW_ROWS = 3000

Positive = Annotated[float | None, Field(gt=0, le=1e100)]


class KernelParameters(Parameters):
    kernel: KernelName = Field("rbf", description="The similarity between rows; poly is polynomial.")
    gamma: Gamma = Field(None, description="The kernel's sharpness. Default: 1 / (columns x the values' variance).")
    degree: int = Field(3, ge=1, le=20, description="For polynomial.")
    coef0: float = Field(0.0, description="For polynomial and sigmoid: what is added to gamma times the product.")
    scale: ScaleParameter = "auto"

    def similarity(self) -> KernelFunction:
        require(self.gamma, "parameters")
        return KernelFunction(KERNEL_KINDS[self.kernel], self.gamma or 0.0, float(self.coef0), self.degree)


class SvmParameters(KernelParameters):
    c: Positive = Field(None, description="The price of a row past the margin. Default: 1, or the target's deviation.")
    epsilon: float | None = Field(
        None, ge=0, description="For regression: the error that is free. Default: a tenth of the target's deviation."
    )
    multiclass: Literal["ovo", "ovr"] = Field("ovo", description="A machine for each pair of classes, or each class.")
    tolerance: float = Field(1e-3, ge=1e-9, le=0.5, description="How closely the optimum's conditions must hold.")


def design_and_gamma(params: KernelParameters, table: Table, target: Target) -> tuple[DesignMatrix, float]:
    """A shift changes neither an RBF nor a linear machine, so their rows are centred, which keeps their precision."""
    design = DesignMatrix.fit(table, target, params.scale, centred=KERNEL_KINDS[params.kernel] in (RBF, LINEAR))
    if params.gamma or KERNEL_KINDS[params.kernel] == LINEAR:
        return design, params.gamma or 1.0
    values = design.out_of_fold_values(table.values)
    moments = Moments.of(design.matrix(values[:: -(-len(values) // 20_000)].copy()))
    means = moments.means[0] + (feature_scaler(design).centres if params.scale == "none" else 0)
    return design, float(1 / (moments.variances.sum() + design.width * means.var() or 1))


class _Job(NamedTuple):
    """A machine's rows and targets; and its two classes, the positive first, or else its output."""

    rows: Array
    targets: Array
    pair: tuple[int, int]
    place: int


class Svm(TiledPredictor[SvmParameters], AcceptsWeights):
    """A support vector machine, for classes or for numbers."""

    name = "svm"
    tasks = ("classification", "regression")
    has_probabilities = False
    Params = SvmParameters
    details_without_rows = ("converged", "learning_curve", "support_vectors")
    compile_variants = ({"kernel": "linear"},)
    compile_rows = 3200

    @classmethod
    def fit(cls, params: SvmParameters, table: Table, target: Target, context: Context) -> Fitted:
        """`weights[vector, output]`: in pairs, the output is the other class, and a vector's group is its own."""
        in_pairs, outputs = _layout(params, target.class_count)
        if in_pairs and target.class_count > MAX_CLASSES_IN_PAIRS:
            raise InputError(
                f"One against one is for at most {MAX_CLASSES_IN_PAIRS} classes. Set `multiclass` to 'ovr'."
            )
        check_size(len(table.values) * outputs, "The multipliers", "Use fewer rows or classes.", 2**28)
        (design, gamma), target_scaler = design_and_gamma(params, table, target), TargetScaler.fit(target)
        settled = {"gamma": gamma, "c": params.c or target_scaler.deviation}
        if not target.class_count and params.epsilon is None:
            settled["epsilon"] = target_scaler.deviation / 10
        params = params.model_copy(update=settled).with_scale_resolved()
        similarity, prices = params.similarity(), settled["c"] / target_scaler.deviation * target.row_weights()
        values = design.out_of_fold_values(table.values)
        jobs, own = _jobs(target, target_scaler, in_pairs), threading.local()
        weights, intercepts = (
            np.zeros((len(prices), outputs)),
            np.zeros((target.class_count if in_pairs else 1, outputs)),
        )
        tick, most_rows = context.counter(len(jobs)), max(len(job.rows) for job in jobs)

        def run(job: _Job) -> smo.Machine:
            highs, report = prices[job.rows], context.report if len(jobs) == 1 else lambda _: None
            dual = smo.Dual(job.targets, -highs, highs, (params.epsilon or 0) / target_scaler.deviation)
            if target.class_count:
                dual = smo.Dual(job.targets, -highs * (job.targets < 0), highs * (job.targets > 0))
            if target.class_count and abs(job.targets.sum()) == len(job.rows):
                machine = smo.Machine(0 * highs, float(job.targets[:1].sum()), [0], True)
            elif similarity.kind == LINEAR and len(job.rows) > _FEW_ROWS:
                machine = coordinates.solve(
                    design.matrix(values[job.rows]), dual, params.tolerance, context.seed, report
                )
            else:
                own.room = own.room if hasattr(own, "room") else smo.room_for(most_rows)
                machine = smo.solve(
                    design.parallel_tiles(values, job.rows), similarity, dual, params.tolerance, own.room, report
                )
            if in_pairs:
                second, first = job.pair
                weights[job.rows, np.where(job.targets > 0, first, second)] = np.abs(machine.multipliers)
                intercepts[second, first], intercepts[first, second] = machine.intercept, -machine.intercept
            else:
                weights[job.rows, job.place], intercepts[0, job.place] = machine.multipliers, machine.intercept
            tick()
            return machine

        machines = parallel_map(run, jobs)
        support = np.flatnonzero(weights.any(axis=1))
        points, weights = design.matrix(values[support]), weights[support] * target_scaler.deviation
        groups = target.values[support] if in_pairs else np.zeros(len(support), np.int32)
        if similarity.kind == LINEAR:
            points, weights, groups = _collapsed(points, weights, groups, len(intercepts))
        state = {"view": design.to_state(), "points": points, "weights": weights, "groups": groups}
        state["intercepts"] = target_scaler.inverse_transform(intercepts)
        if target.class_count:
            state["seen"] = (target.class_totals() > 0).astype(np.int32)
        advice = "Leave `scale` out, or lower `c` or `degree`."
        details = {"support_vectors": len(support)} | learning_curve(
            "violation", max((own.violations for own in machines), key=len)
        )
        return Fitted(
            params, state, details | report_convergence(all(own.converged for own in machines), context, advice)
        )

    def __init__(self, params: SvmParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        classes = task.class_count
        self._design, (self._in_pairs, outputs) = DesignMatrix.load(state, columns), _layout(params, classes)
        require(not self._in_pairs or classes <= MAX_CLASSES_IN_PAIRS, "classes")
        points = stored_numbers(state, "points", None, self._design.width)
        self._points, self._weights = (
            KernelPoints(points, params.similarity()),
            stored_numbers(state, "weights", len(points), outputs),
        )
        self._intercepts = stored_numbers(state, "intercepts", classes if self._in_pairs else 1, outputs)[..., None]
        self._groups = stored_indexes(state, "groups", len(self._intercepts), len(points))
        self._seen = stored_indexes(state, "seen", 2, classes) > 0 if classes else np.ones(1, bool)
        self._rivals = (self._seen & ~np.eye(classes, dtype=bool))[..., None] if self._in_pairs else None
        self.chunk_rows = min(
            rows_per_chunk(self._design.width + self._intercepts.size), self._points.chunk_tiles * WIDTH
        )

    def score(self, table: Table) -> Array:
        """In pairs, a class's score is its least lead over another. Only one that beats them all has it positive."""
        sums = self._points.weighted_sums(
            self._design.tiles(table.values), self._weights, self._groups, len(self._intercepts)
        )
        if self._rivals is not None:
            sums = sums.reshape(len(sums), self.task.class_count, self.task.class_count, WIDTH)
            sums = np.min(
                sums - sums.swapaxes(1, 2) + self._intercepts, axis=2, where=self._rivals, initial=tiling.HUGE
            )
        else:
            sums += self._intercepts[0]
            sums = np.concatenate([-sums, sums], axis=1) if self.task.class_count == 2 else sums
        sums[:, ~self._seen] = -np.inf
        return sums


def _layout(params: SvmParameters, classes: int) -> tuple[bool, int]:
    return classes > 2 and params.multiclass == "ovo", classes if classes > 2 else 1


def _jobs(target: Target, target_scaler: TargetScaler, in_pairs: bool) -> list[_Job]:
    everything = np.arange(len(target.values))
    if not target.class_count:
        return [_Job(everything, target_scaler.transform(target.values), (0, 0), 0)]
    if not in_pairs:
        labels = range(target.class_count) if target.class_count > 2 else [1]
        return [
            _Job(everything, np.where(target.values == label, 1.0, -1), (0, 0), at) for at, label in enumerate(labels)
        ]
    groups = rows_by_class(target.values, target.class_count)
    return [
        _Job(
            np.append(groups[one], groups[other]),
            np.repeat([-1.0, 1], [len(groups[one]), len(groups[other])]),
            (other, one),
            0,
        )
        for one, other in itertools.combinations(range(target.class_count), 2)
    ]


def _collapsed(points: Array, weights: Array, groups: Array, count: int) -> tuple[Array, Array, Array]:
    """A linear machine needs only one vector for each group and output."""
    outputs = weights.shape[1]
    if count * outputs >= len(points):
        return points, weights, groups
    sums = np.vstack([weights[groups == group].T @ points[groups == group] for group in range(count)])
    return sums, np.tile(np.eye(outputs), (count, 1)), np.arange(count, dtype=np.int32).repeat(outputs)
