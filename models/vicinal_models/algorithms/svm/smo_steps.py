"""The compiled steps of sequential minimal optimisation (SMO), which scan sixteen rows at a time.

A step raises one dual coefficient and lowers another by the same amount, which keeps their sum. That lowers the
objective if the first row's up derivative is less than the second's down derivative (`dual.py` defines both). So the
*violation* of the optimality conditions is `max_down - min_up`, the greatest down derivative minus the least up
derivative, and the problem is solved once that is within the tolerance.

The pair is chosen as in LIBSVM: Fan, Chen and Lin, Working set selection using second order information for training
support vector machines (2005).
"""

from typing import Any, NamedTuple

import numpy as np

from vicinal_models.algorithms.svm.dual import down_offset, up_offset
from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH

NO_ROW = -1
NOT_CACHED = -1

_LANE_INDICES = np.arange(float(WIDTH))
# LIBSVM's tau. It stands in for a curvature that is not positive, as with equal rows or the sigmoid kernel function.
_MIN_CURVATURE = 1e-12
# An index is capped here while it is a float, since converting infinity to an integer is undefined.
_MAX_INDEX = 2.0**40
# Any valid slot. It marks a row as taken until the row is given a slot of its own.
_RESERVED = 0


class SmoVariables(NamedTuple):
    """What SMO keeps for each row. Each array is float64 of (padded rows,), a multiple of 16.

    The padding has a coefficient of 0 and both bounds 0. Both its offsets are thus infinite, and it is never chosen.
    """

    coefficients: Array
    gradient: Array
    lower: Array
    upper: Array
    up_offsets: Array
    down_offsets: Array
    # Each row's kernel value with itself.
    diagonal: Array


class KernelRowCache(NamedTuple):
    """Rows of the kernel matrix, in the order in which they were first needed. All fit, so none is ever evicted."""

    # (padded rows, padded rows). `values[slots[i], j]` is the kernel value of rows i and j.
    values: Array
    # int64 of (padded rows,): each row's slot, or NOT_CACHED.
    slots: Array
    # int64 of (1,): how many slots are in use.
    used: Array


class SmoProgress(NamedTuple):
    """Where a run of steps ended."""

    steps: int
    min_up: float
    max_down: float
    # The row whose kernel row the next step needs and the cache lacks, or NO_ROW.
    uncached_row: int = NO_ROW

    @property
    def violation(self) -> float:
        return self.max_down - self.min_up


class _Extremes(NamedTuple):
    """The least up derivative, the row that has it, and the greatest down derivative."""

    min_up: float
    up_row: int
    max_down: float


@inline
def _set_offsets(variables: SmoVariables, row: int, epsilon: float) -> None:
    coefficient = variables.coefficients[row]
    variables.up_offsets[row] = up_offset(coefficient, variables.upper[row], epsilon)
    variables.down_offsets[row] = down_offset(coefficient, variables.lower[row], epsilon)


@kernel
def set_all_offsets(variables: SmoVariables, epsilon: float) -> None:
    """Make both offsets of every row agree with its coefficient and its bounds, in the padding too."""
    for row in range(len(variables.gradient)):
        _set_offsets(variables, row, epsilon)


@inline
def _argmin(lane_minima: Any, block_starts: Any) -> tuple[float, int]:
    """Finish a lane-wise argmin, and return the least value and the first row that has it.

    Lane i has the least of the values that it saw, and the start of the block where it first saw that: the row is
    `block_starts[i] + i`. The starts are floats, so that one mask can select both.
    """
    minimum = simd.reduce_min(lane_minima)
    rows = simd.add(block_starts, simd.load(_LANE_INDICES, 0))
    rows_at_minimum = simd.where(simd.less_equal(lane_minima, minimum), rows, np.inf)
    return minimum, int(min(simd.reduce_min(rows_at_minimum), _MAX_INDEX))


@inline
def _update_gradient(
    variables: SmoVariables, kernel_rows: Array, up_slot: int, down_slot: int, step_size: float
) -> _Extremes:
    """Add a step's effect to the gradient, and find the new extremes in the same pass.

    With a step size of 0 it only finds them, and reads no kernel row.
    """
    width = kernel_rows.shape[1]
    minima = simd.splat(np.inf)
    block_starts = simd.splat(0.0)
    maxima = simd.splat(-np.inf)
    for start in range(0, len(variables.gradient), WIDTH):
        gradient = simd.load(variables.gradient, start)
        if step_size != 0:
            with_up_row = simd.load(kernel_rows, up_slot * width + start)
            with_down_row = simd.load(kernel_rows, down_slot * width + start)
            gradient = simd.multiply_add(simd.subtract(with_up_row, with_down_row), simd.splat(step_size), gradient)
            simd.store(variables.gradient, start, gradient)
        up_derivatives = simd.add(gradient, simd.load(variables.up_offsets, start))
        block_starts = simd.where(simd.less(up_derivatives, minima), float(start), block_starts)
        minima = simd.minimum(up_derivatives, minima)
        down_derivatives = simd.add(gradient, simd.load(variables.down_offsets, start))
        maxima = simd.maximum(down_derivatives, maxima)
    min_up, up_row = _argmin(minima, block_starts)
    max_down = -simd.reduce_min(simd.subtract(0.0, maxima))
    return _Extremes(min_up, up_row, max_down)


@inline
def _select_down_row(variables: SmoVariables, kernel_rows: Array, up_slot: int, up_row: int, min_up: float) -> int:
    """Return the row to lower with which the objective would fall most, if no bound stopped the step.

    This is the second-order rule: for a pair, the objective changes in proportion to -violation^2 / curvature.
    """
    minima = simd.splat(np.inf)
    block_starts = simd.splat(0.0)
    for start in range(0, len(variables.gradient), WIDTH):
        down_derivatives = simd.add(simd.load(variables.gradient, start), simd.load(variables.down_offsets, start))
        violations = simd.maximum(simd.subtract(down_derivatives, min_up), 0.0)
        with_up_row = simd.load(kernel_rows, up_slot * kernel_rows.shape[1] + start)
        diagonal_sums = simd.add(simd.load(variables.diagonal, start), variables.diagonal[up_row])
        negated_curvatures = simd.subtract(simd.add(with_up_row, with_up_row), diagonal_sums)
        negated_curvatures = simd.minimum(negated_curvatures, -_MIN_CURVATURE)
        changes = simd.divide(simd.multiply(violations, violations), negated_curvatures)
        block_starts = simd.where(simd.less(changes, minima), float(start), block_starts)
        minima = simd.minimum(changes, minima)
    _, down_row = _argmin(minima, block_starts)
    return down_row


@inline
def _move_pair(variables: SmoVariables, up_row: int, down_row: int, kernel_value: float, min_up: float) -> float:
    """Raise one coefficient and lower the other by a Newton step, clipped to their limits. Returns the step size."""
    coefficients = variables.coefficients
    curvature = variables.diagonal[up_row] + variables.diagonal[down_row] - 2 * kernel_value
    violation = variables.gradient[down_row] + variables.down_offsets[down_row] - min_up
    newton_step = violation / max(curvature, _MIN_CURVATURE)
    # A coefficient stops at 0 on its way, since the derivative of the epsilon term changes there.
    ceiling = 0.0 if coefficients[up_row] < 0 else variables.upper[up_row]
    floor = 0.0 if coefficients[down_row] > 0 else variables.lower[down_row]
    step_size = min(newton_step, ceiling - coefficients[up_row], coefficients[down_row] - floor)
    # One that reaches its limit is set to it, since a rounded sum could leave it just short.
    if step_size == ceiling - coefficients[up_row]:
        coefficients[up_row] = ceiling
    else:
        coefficients[up_row] += step_size
    if step_size == coefficients[down_row] - floor:
        coefficients[down_row] = floor
    else:
        coefficients[down_row] -= step_size
    return step_size


@kernel
def take_steps(
    variables: SmoVariables, cache: KernelRowCache, epsilon: float, tolerance: float, max_steps: int
) -> SmoProgress:
    """Take steps until the violation is within `tolerance`, there have been `max_steps`, or the cache lacks a row.

    The arrays' shapes and padding are as their classes say. Before and after each step, the coefficients are within
    their bounds and have the same sum, and the gradient and the offsets agree with them. So a caller can add the
    uncached row and call again, and the steps go on as if they had not stopped.
    """
    kernel_rows = cache.values
    extremes = _update_gradient(variables, kernel_rows, 0, 0, 0.0)
    steps = 0
    uncached_row = NO_ROW
    while steps < max_steps and extremes.max_down - extremes.min_up > tolerance:
        up_row = extremes.up_row
        up_slot = cache.slots[up_row]
        if up_slot == NOT_CACHED:
            uncached_row = up_row
            break
        down_row = _select_down_row(variables, kernel_rows, up_slot, up_row, extremes.min_up)
        down_slot = cache.slots[down_row]
        if down_slot == NOT_CACHED:
            uncached_row = down_row
            break
        step_size = _move_pair(variables, up_row, down_row, kernel_rows[up_slot, down_row], extremes.min_up)
        _set_offsets(variables, up_row, epsilon)
        _set_offsets(variables, down_row, epsilon)
        extremes = _update_gradient(variables, kernel_rows, up_slot, down_slot, step_size)
        steps += 1
    return SmoProgress(steps, extremes.min_up, extremes.max_down, uncached_row)


@inline
def _worst_uncached_row(
    gradient: Array, offsets: Array, slots: Array, sign: float, threshold: float, first: int, stride: int
) -> int:
    """Return the uncached row whose derivative is furthest beyond `threshold`, or NO_ROW if none is beyond it.

    Beyond is above for a sign of 1, and below for -1. It looks at the blocks that start at `first + n * stride`.
    """
    worst = sign * threshold
    worst_row = NO_ROW
    for start in range(first, len(gradient), stride):
        signed_derivatives = simd.multiply(simd.add(simd.load(gradient, start), simd.load(offsets, start)), sign)
        worse_lanes = simd.less(worst, signed_derivatives)
        if worse_lanes == 0:
            continue
        for row in range(start, start + WIDTH):
            signed_derivative = sign * (gradient[row] + offsets[row])
            if signed_derivative > worst and slots[row] == NOT_CACHED:
                worst = signed_derivative
                worst_row = row
    return worst_row


@kernel
def reserve_slots(
    variables: SmoVariables, cache: KernelRowCache, needed_row: int, max_rows: int, midpoint: float
) -> tuple[Array, Array]:
    """Give cache slots to `needed_row`, and to the rows that are likely to be needed next.

    Returns those rows and their slots, as int64 of (at most `max_rows`,). The caller must fill the slots before the
    next step. No row gets a second slot and the padding gets none, so the cache cannot run out.

    The blocks of 16 rows are dealt into `max_rows / 2` stripes. Each stripe offers its least up derivative and its
    greatest down derivative, if they are beyond `midpoint`, which is halfway between the extremes. Stripes interleave
    because rows often come sorted by class.
    """
    rows = np.empty(max_rows, np.int64)
    rows[0] = needed_row
    cache.slots[needed_row] = _RESERVED
    count = 1
    stripes = max_rows // 2
    for stripe in range(stripes):
        for sign in (-1.0, 1.0):
            offsets = variables.up_offsets if sign < 0 else variables.down_offsets
            row = _worst_uncached_row(
                variables.gradient, offsets, cache.slots, sign, midpoint, stripe * WIDTH, stripes * WIDTH
            )
            if row != NO_ROW and count < max_rows:
                rows[count] = row
                cache.slots[row] = _RESERVED
                count += 1
    slots = np.arange(cache.used[0], cache.used[0] + count)
    for index in range(count):
        cache.slots[rows[index]] = slots[index]
    cache.used[0] += count
    return rows[:count], slots
