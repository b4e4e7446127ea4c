"""Support vector classification and regression."""

import threading
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import AcceptsWeights
from vicinal_models.algorithms.svm import coordinate_descent, smo
from vicinal_models.algorithms.svm.dual import DualProblem, DualSolution
from vicinal_models.algorithms.svm.kernel_parameters import (
    KernelParameters,
    OptionalPositive,
    fit_design,
    resolve_gamma,
)
from vicinal_models.algorithms.svm.machines import (
    KernelExpansion,
    Machine,
    combine_outputs,
    combine_pairs,
    one_against_one,
    one_against_rest,
)
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import parallel_map
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import HUGE, rows_per_chunk
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError, check_size, require
from vicinal_models.core.fitted import Fitted, learning_curve
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_indexes, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.target_scaler import TargetScaler
from vicinal_models.solvers.convergence import report_convergence
from vicinal_models.solvers.kernel_functions import KernelPoints
from vicinal_models.solvers.layers import logit_count

_MAX_CLASSES_IN_PAIRS = 300
_MAX_DUAL_COEFFICIENTS = 2**28
# A linear machine with more rows than this is fitted by coordinate descent.
_MAX_LINEAR_ROWS_FOR_SMO = 3000


class SvmParameters(KernelParameters):
    c: OptionalPositive = Field(
        None,
        description="This is the penalty for a row that violates the margin. "
        "The default is 1, or for regression the target's standard deviation.",
    )
    epsilon: float | None = Field(
        None,
        ge=0,
        description="In regression, errors up to this size cost nothing. "
        "The default is a tenth of the target's standard deviation.",
    )
    multiclass: Literal["ovo", "ovr"] = Field(
        "ovo", description="`ovo` fits a machine for each pair of classes, and `ovr` one for each class."
    )
    tolerance: float = Field(
        1e-3, ge=1e-9, le=0.5, description="The solver stops when the optimality conditions hold to within this."
    )

    def is_one_against_one(self, task: Task) -> bool:
        return task.class_count > 2 and self.multiclass == "ovo"


class Svm(TiledPredictor[SvmParameters], AcceptsWeights):
    """A support vector machine, for classification or regression.

    It fits a weighted sum of kernel values with some of the training rows, the support vectors. The classifier has the
    widest margin that `c` allows, and the regressor ignores errors of up to `epsilon`. They solve the same problems as
    LIBSVM's C-SVC and epsilon-SVR: by SMO, or by coordinate descent where the kernel is linear and the rows are many.

    Reference: Chang and Lin, LIBSVM: a library for support vector machines (2011).

    >>> table = {"x": [-3.0, -2.5, -0.5, 0.0, 0.5, 2.5, 3.0], "zone": ["out"] * 2 + ["in"] * 3 + ["out"] * 2}
    >>> model = client.train("zones", table, "zone", algorithm="svm", params={"c": 10})
    >>> client.predict(model, {"x": [-2.8, 0.2, 2.8]}).values.tolist()
    ['out', 'in', 'out']
    """

    name = "svm"
    tasks = ("classification", "regression")
    has_probabilities = False
    Params = SvmParameters
    details_without_rows = ("converged", "learning_curve", "support_vectors")
    compile_variants = ({"kernel": "linear"},)
    compile_rows = 3200

    @classmethod
    def fit(cls, params: SvmParameters, table: Table, target: Target, context: Context) -> Fitted:
        _check_sizes(params, len(table), target.task)
        design = fit_design(params, table, target)
        target_scaler = TargetScaler.fit(target)
        params = _resolve_defaults(params, resolve_gamma(params, design, table), target.task, target_scaler)
        values = design.out_of_fold_values(table.values)

        in_pairs = params.is_one_against_one(target.task)
        if in_pairs:
            machines = one_against_one(target)
        elif target.task.has_classes:
            machines = one_against_rest(target)
        else:
            machines = [Machine(np.arange(len(table)), target_scaler.transform(target.values))]
        solutions = _MachineSolver(params, design, values, target, target_scaler).solve_all(machines, context)
        weights, intercepts = combine_pairs(machines, solutions, target) if in_pairs else combine_outputs(solutions)

        support = np.flatnonzero(weights.any(axis=1))
        expansion = KernelExpansion(
            points=design.matrix(values[support]),
            weights=weights[support] * target_scaler.deviation,
            groups=target.values[support] if in_pairs else np.zeros(len(support), np.int32),
            intercepts=target_scaler.inverse_transform(intercepts),
        )
        if params.is_linear:
            expansion = expansion.collapsed()
        state: State = {
            "view": design.to_state(),
            "points": expansion.points,
            "weights": expansion.weights,
            "groups": expansion.groups,
            "intercepts": expansion.intercepts,
        }
        if target.task.has_classes:
            state["seen"] = (target.class_totals() > 0).astype(np.int32)

        longest_curve = max((solution.violations for solution in solutions), key=len)
        converged = all(solution.converged for solution in solutions)
        details = {"support_vectors": len(support)} | learning_curve("violation", longest_curve)
        details |= report_convergence(converged, context, "Leave `scale` out, or lower `c` or `degree`.")
        return Fitted(params, state, details)

    def __init__(self, params: SvmParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        """Load a `KernelExpansion`, whose docstring gives the layout."""
        self.task = task
        self._design = DesignMatrix.load(state, columns)
        self._in_pairs = params.is_one_against_one(task)
        require(not self._in_pairs or task.class_count <= _MAX_CLASSES_IN_PAIRS, "classes")
        outputs = logit_count(task.class_count)
        group_count = task.class_count if self._in_pairs else 1

        points = stored_numbers(state, "points", None, self._design.width)
        self._points = KernelPoints(points, params.kernel_function())
        self._weights = stored_numbers(state, "weights", len(points), outputs)
        # The last axis broadcasts over a tile's rows.
        self._intercepts = stored_numbers(state, "intercepts", group_count, outputs)[..., None]
        self._groups = stored_indexes(state, "groups", group_count, len(points))
        if task.has_classes:
            # A fold may have had no row of some class, which must then never win.
            self._is_unseen = stored_indexes(state, "seen", 2, task.class_count) == 0
        if self._in_pairs:
            is_other_class = ~np.eye(task.class_count, dtype=bool)
            self._is_rival = (is_other_class & ~self._is_unseen)[..., None]
        rows_in_cache = rows_per_chunk(self._design.width + self._intercepts.size)
        self.chunk_rows = min(rows_in_cache, self._points.chunk_tiles * WIDTH)

    def score(self, table: Table) -> Array:
        tiles = self._design.tiles(table.values)
        sums = self._points.weighted_sums(tiles, self._weights, self._groups, len(self._intercepts))
        scores = self._smallest_margins(sums) if self._in_pairs else sums + self._intercepts[0]
        if self.task.class_count == 2:
            scores = np.concatenate([-scores, scores], axis=1)
        if self.task.has_classes:
            scores[:, self._is_unseen] = -np.inf
        return scores

    def _smallest_margins(self, sums: Array) -> Array:
        """Return each class's smallest margin over any other. It is positive only for a class that beats them all."""
        class_count = self.task.class_count
        by_pair = sums.reshape(len(sums), class_count, class_count, WIDTH)
        margins = by_pair - by_pair.swapaxes(1, 2) + self._intercepts
        return np.min(margins, axis=2, where=self._is_rival, initial=HUGE)


def _check_sizes(params: SvmParameters, row_count: int, task: Task) -> None:
    if params.is_one_against_one(task) and task.class_count > _MAX_CLASSES_IN_PAIRS:
        raise InputError(f"One against one is for at most {_MAX_CLASSES_IN_PAIRS} classes. Set `multiclass` to 'ovr'.")
    cells = row_count * logit_count(task.class_count)
    check_size(cells, "The dual coefficients", "Use fewer rows or classes.", _MAX_DUAL_COEFFICIENTS)


def _resolve_defaults(params: SvmParameters, gamma: float, task: Task, target_scaler: TargetScaler) -> SvmParameters:
    """Fill in the parameters that were left out. A classifier's target scaler has a deviation of 1."""
    resolved = {"gamma": gamma, "c": params.c or target_scaler.deviation}
    if not task.has_classes and params.epsilon is None:
        resolved["epsilon"] = target_scaler.deviation / 10
    return params.model_copy(update=resolved).with_scale_resolved()


class _MachineSolver:
    """Solves the machines of one fit. It standardises `c` and `epsilon`, as a regression machine's targets are."""

    def __init__(
        self, params: SvmParameters, design: DesignMatrix, values: Array, target: Target, target_scaler: TargetScaler
    ) -> None:
        assert params.c is not None
        self._params = params
        self._function = params.kernel_function()
        self._design = design
        self._values = values
        self._is_classifier = target.task.has_classes
        self._costs = params.c / target_scaler.deviation * target.row_weights()
        self._epsilon = (params.epsilon or 0.0) / target_scaler.deviation

    def solve_all(self, machines: Sequence[Machine], context: Context) -> list[DualSolution]:
        """Solve the machines on several threads. A lone machine reports its own progress, and several are counted."""
        count_machine = context.counter(len(machines))
        report = context.report if len(machines) == 1 else lambda fraction: None
        max_rows = max(len(machine.rows) for machine in machines)
        per_thread = threading.local()

        def cache_memory() -> Array:
            if not hasattr(per_thread, "cache_memory"):
                per_thread.cache_memory = smo.allocate_cache(max_rows)
            return per_thread.cache_memory

        def solve_and_count(machine: Machine) -> DualSolution:
            solution = self._solve(machine, context.seed, cache_memory, report)
            count_machine()
            return solution

        return parallel_map(solve_and_count, machines)

    def _solve(
        self, machine: Machine, seed: int, cache_memory: Callable[[], Array], report: Callable[[float], None]
    ) -> DualSolution:
        if self._is_classifier and abs(machine.targets.sum()) == len(machine.rows):
            return _constant_solution(machine)
        problem = self._problem(machine)
        tolerance = self._params.tolerance
        if self._params.is_linear and len(machine.rows) > _MAX_LINEAR_ROWS_FOR_SMO:
            matrix = self._design.matrix(self._values[machine.rows])
            return coordinate_descent.solve(matrix, problem, tolerance, seed, report)
        tiles = self._design.parallel_tiles(self._values, machine.rows)
        return smo.solve(tiles, self._function, problem, tolerance, cache_memory(), report)

    def _problem(self, machine: Machine) -> DualProblem:
        if self._is_classifier:
            return machine.classification_problem(self._costs)
        return machine.regression_problem(self._costs, self._epsilon)


def _constant_solution(machine: Machine) -> DualSolution:
    """Solve a classifier whose rows are all on one side: it always answers that side, or 0 if it has no rows."""
    intercept = float(machine.targets[0]) if len(machine.rows) else 0.0
    return DualSolution(np.zeros(len(machine.rows)), intercept, violations=[0], converged=True)
