"""Solving a dual problem by sequential minimal optimisation (SMO), with shrinking.

The *active set* is the rows that are being optimised. It starts as all of them, and shrinking takes out those that are
held at a bound, as in LIBSVM. When the active set is solved, the other rows' gradient is reconstructed, and all the
rows are checked again.

The steps in `smo_steps.py` work on at most `MAX_CACHED_ROWS` rows, whose whole kernel matrix fits in the cache. A
larger active set goes in *rounds*. Each round optimises a *working set* of the worst violators, and then updates the
gradient of the whole active set by one blocked product. See Wen, Shi, Li, He and Chen, ThunderSVM: a fast SVM library
on GPUs and CPUs (2018).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.svm.dual import DualProblem, DualSolution
from vicinal_models.algorithms.svm.smo_steps import (
    NO_ROW,
    NOT_CACHED,
    KernelRowCache,
    SmoProgress,
    SmoVariables,
    reserve_slots,
    set_all_offsets,
    take_steps,
)
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array, aligned_empty
from vicinal_models.compute.simd import WIDTH
from vicinal_models.core.errors import InputError
from vicinal_models.solvers.kernel_functions import KernelFunction, KernelPoints, fill_kernel_rows, norms_and_diagonal

MAX_CACHED_ROWS = 2048

# How many of the worst violators join the working set in each round.
_VIOLATORS_PER_ROUND = 512
# Several kernel rows cost little more than one, since the data is read once for all of them.
_KERNEL_ROWS_AT_ONCE = 8
# Shrinking empties the cache. So it skips a small active set, and one of which it would keep over this fraction.
_SMALL_ACTIVE_SET = 256
_MAX_FRACTION_KEPT = 0.6
# Below this, the squares that the second-order rule takes stay finite.
_MAX_KERNEL_VALUE = 1e140
# The learning curve is stored as JSON, which has no infinity.
_MAX_VIOLATION = 1e300
# The violation that a classifier starts from, with targets of 1 and -1. Progress is measured from it.
_INITIAL_VIOLATION = 2


def allocate_cache(rows: int) -> Array:
    """Allocate the cache's memory for problems of up to so many rows. One thread may use it for one after another."""
    padded_rows = tiling.tile_count(min(rows, MAX_CACHED_ROWS)) * WIDTH
    return aligned_empty((padded_rows**2,))


def solve(
    tiles: Array,
    function: KernelFunction,
    problem: DualProblem,
    tolerance: float,
    cache_memory: Array,
    report: Callable[[float], None],
    initial: Array | None = None,
) -> DualSolution:
    """Solve the problem of the rows in `tiles`, until the violation is within `tolerance` or the steps run out.

    `cache_memory` is from `allocate_cache`. The coefficients start from `initial`, or else from 0, and keep that sum.
    """
    row_count = len(problem.targets)
    coefficients = np.zeros(row_count)
    gradient = np.zeros(row_count) - problem.targets
    if initial is not None:
        coefficients += initial
        gradient += _gradient_change(tiles, initial, function, tiles)[:row_count]
    settings = _SmoSettings(function, problem.epsilon, cache_memory)
    steps_left = max(10**6, 200 * row_count)
    violations: list[float] = []
    while True:
        active = _ActiveSet(tiles, settings, coefficients, gradient, problem.lower, problem.upper)
        active_rows = np.arange(row_count)
        shrunk: list[_ShrunkRows] = []
        while True:
            progress = active.optimise(tolerance)
            coefficients[active_rows] = active.variables.coefficients[: active.row_count]
            gradient[active_rows] = active.variables.gradient[: active.row_count]
            steps_left -= progress.steps
            violations.append(_finite_violation(progress))
            report(_fraction_done(min(violations), tolerance))
            if _is_solved(progress, tolerance) or steps_left <= 0:
                break
            kept = active.rows_after_shrinking(progress)
            if kept is not None:
                shrunk.append(_ShrunkRows(np.delete(active_rows, kept), coefficients.copy()))
                active = active.subset(kept)
                active_rows = active_rows[kept]
        if not shrunk or steps_left <= 0:
            return DualSolution(coefficients, active.intercept(progress), violations, converged=steps_left > 0)
        # Reconstruct the gradient of the rows that were shrunk away, so that the next pass can check them.
        for rows, coefficients_then in shrunk:
            row_tiles = tiling.take_as_tiles(tiles, rows)
            change = _gradient_change(tiles, coefficients - coefficients_then, function, row_tiles)
            gradient[rows] += change[: len(rows)]


class _SmoSettings(NamedTuple):
    """What every active set and working set of one problem has in common."""

    function: KernelFunction
    epsilon: float
    # Only one of them takes steps at a time, and none does so again after another has.
    cache_memory: Array


class _ShrunkRows(NamedTuple):
    """Rows that left the active set together, and all the coefficients as they were when those rows left."""

    rows: Array
    coefficients: Array


class _ActiveSet:
    """Some of a problem's rows, with their own copy of the variables. The other rows' coefficients stay fixed."""

    def __init__(
        self, tiles: Array, settings: _SmoSettings, coefficients: Array, gradient: Array, lower: Array, upper: Array
    ) -> None:
        self.tiles = tiles
        self.row_count = len(coefficients)
        self._settings = settings
        self._norms, diagonal = norms_and_diagonal(tiles, settings.function)
        # Written with `not`, so that NaN is refused too.
        if not np.abs(diagonal).max() < _MAX_KERNEL_VALUE:
            raise InputError("The kernel's values overflow. Leave `scale` and `gamma` out, or lower `degree`.")

        padded_rows = len(tiles) * WIDTH
        block = aligned_empty((len(SmoVariables._fields), padded_rows))
        block[:, self.row_count :] = 0
        self.variables = SmoVariables._make(block)
        self.variables.coefficients[: self.row_count] = coefficients
        self.variables.gradient[: self.row_count] = gradient
        self.variables.lower[: self.row_count] = lower
        self.variables.upper[: self.row_count] = upper
        self.variables.diagonal[:] = diagonal
        set_all_offsets(self.variables, settings.epsilon)

        self._cache_slots = np.full(padded_rows, NOT_CACHED)
        self._used_slots = np.zeros(1, np.int64)
        self._working_rows = np.empty(0, np.int64)

    def subset(self, rows: Array) -> _ActiveSet:
        """Return a copy of some of its rows, with an empty cache."""
        variables = self.variables
        return _ActiveSet(
            tiling.take_as_tiles(self.tiles, rows),
            self._settings,
            variables.coefficients[rows],
            variables.gradient[rows],
            variables.lower[rows],
            variables.upper[rows],
        )

    def optimise(self, tolerance: float) -> SmoProgress:
        """Do a bounded amount of work, after which the caller can report progress and try shrinking."""
        if self.row_count > MAX_CACHED_ROWS:
            return self._run_round(tolerance)
        return self._run_steps(tolerance, max_steps=max(4 * self.row_count, 1000))

    def rows_after_shrinking(self, progress: SmoProgress) -> Array | None:
        """Return the rows that could be part of a violating pair, or None if shrinking to them would not pay.

        Each of the others is at a bound, with a gradient that presses it against that bound.
        """
        if self.row_count <= _SMALL_ACTIVE_SET:
            return None
        may_rise = self._up_derivatives() <= progress.max_down
        may_fall = self._down_derivatives() >= progress.min_up
        kept = np.flatnonzero((may_rise | may_fall)[: self.row_count])
        return kept if len(kept) <= _MAX_FRACTION_KEPT * self.row_count else None

    def intercept(self, progress: SmoProgress) -> float:
        """Return the intercept, LIBSVM's -rho: from the free rows, or else from the middle of its feasible range."""
        is_free = self._is_free()
        if is_free.any():
            return -float(np.mean(self._up_derivatives()[is_free]))
        finite_ends = [end for end in (progress.min_up, progress.max_down) if math.isfinite(end)]
        return -float(np.mean(finite_ends or [0]))

    def _run_steps(self, tolerance: float, max_steps: int) -> SmoProgress:
        """Take SMO steps, and compute each kernel row when it is first needed."""
        function, epsilon, cache_memory = self._settings
        padded_rows = len(self._cache_slots)
        kernel_rows = cache_memory[: padded_rows**2].reshape(padded_rows, padded_rows)
        cache = KernelRowCache(kernel_rows, self._cache_slots, self._used_slots)
        steps = 0
        while True:
            progress = take_steps(self.variables, cache, epsilon, tolerance, max_steps - steps)
            steps += progress.steps
            if progress.uncached_row == NO_ROW:
                return SmoProgress(steps, progress.min_up, progress.max_down)
            midpoint = (progress.min_up + progress.max_down) / 2
            rows, slots = reserve_slots(self.variables, cache, progress.uncached_row, _KERNEL_ROWS_AT_ONCE, midpoint)
            fill_kernel_rows(self.tiles, self._norms, rows, function, kernel_rows, slots)

    def _run_round(self, tolerance: float) -> SmoProgress:
        """Optimise one working set, and bring the gradient of all the active rows up to date."""
        up_derivatives = self._up_derivatives()
        down_derivatives = self._down_derivatives()
        before = SmoProgress(0, up_derivatives.min(), down_derivatives.max())
        if _is_solved(before, tolerance):
            return before

        rows = self._select_working_rows(up_derivatives, down_derivatives)
        self._working_rows = rows
        working_set = self.subset(rows)
        # Solving it exactly would be wasted, since the other rows have yet to move.
        working_tolerance = max(before.violation / 10, tolerance)
        steps = working_set._run_steps(working_tolerance, max_steps=20 * len(rows)).steps

        coefficients = working_set.variables.coefficients[: len(rows)]
        changes = coefficients - self.variables.coefficients[rows]
        self.variables.coefficients[rows] = coefficients
        gradient = self.variables.gradient
        gradient += _gradient_change(working_set.tiles, changes, self._settings.function, self.tiles)
        set_all_offsets(self.variables, self._settings.epsilon)
        # A round counts as at least one step, so that the steps run out even if it achieves nothing.
        return SmoProgress(max(steps, 1), self._up_derivatives().min(), self._down_derivatives().max())

    def _select_working_rows(self, up_derivatives: Array, down_derivatives: Array) -> Array:
        """Return the free rows of the last working set, followed by the worst violators in each direction.

        Without those free rows, the rounds would undo each other's work. The oldest leave if there are too many.
        """
        half = _VIOLATORS_PER_ROUND // 2
        worst_up = np.argpartition(up_derivatives, half)[:half]
        worst_down = np.argpartition(-down_derivatives, half)[:half]
        violators = np.union1d(worst_up, worst_down)
        free_rows = self._working_rows[self._is_free()[self._working_rows]]
        staying = free_rows[-(MAX_CACHED_ROWS - _VIOLATORS_PER_ROUND) :]
        is_real_row = violators < self.row_count
        return np.append(np.setdiff1d(staying, violators), violators[is_real_row])

    def _up_derivatives(self) -> Array:
        return self.variables.gradient + self.variables.up_offsets

    def _down_derivatives(self) -> Array:
        return self.variables.gradient + self.variables.down_offsets

    def _is_free(self) -> Array:
        """Return whether each coefficient is *free*: at neither bound, nor at the kink of the epsilon term."""
        return self.variables.up_offsets == self.variables.down_offsets


def _gradient_change(tiles: Array, changes: Array, function: KernelFunction, affected_tiles: Array) -> Array:
    """Return what changes to the coefficients of `tiles` add to the gradient of `affected_tiles`, with the padding."""
    moved = np.flatnonzero(changes)
    points = KernelPoints(tiling.take_rows(tiles, moved), function)
    return points.weighted_sums(affected_tiles, changes[moved, None]).ravel()


def _is_solved(progress: SmoProgress, tolerance: float) -> bool:
    """Return whether to stop. A violation of NaN, which only overflow gives, stops it too."""
    return not progress.violation > tolerance


def _finite_violation(progress: SmoProgress) -> float:
    if progress.violation < _MAX_VIOLATION:
        return float(max(progress.violation, 0))
    return _MAX_VIOLATION


def _fraction_done(violation: float, tolerance: float) -> float:
    """Estimate the progress, supposing that the violation falls geometrically."""
    fraction = math.log(_INITIAL_VIOLATION / max(violation, 1e-300)) / math.log(_INITIAL_VIOLATION / tolerance)
    return min(max(fraction, 0), 1)
