"""Sequential minimal optimisation with second-order selection (Fan, Chen and Lin, 2005), sixteen rows at a time.

`rises[i]` is what a multiplier's slope gains when it goes up, and `falls[i]` when it goes down: plus or minus
epsilon, or an infinity where it is at its bound. So no test of a bound is left in the loops.
"""

from typing import Any, NamedTuple

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH

_LANE_NUMBERS = np.arange(float(WIDTH))
_LEAST_BEND = 1e-12


class Variables(NamedTuple):
    """Padded to whole blocks, with both bounds 0."""

    multipliers: Array
    slopes: Array
    lows: Array
    highs: Array
    rises: Array
    falls: Array
    diagonal: Array


class Cache(NamedTuple):
    """Lines of the similarity matrix, in the order that they were first needed."""

    lines: Array
    slots: Array  # for each row, or -1
    filled: Array  # one number


@inline
def _mark(variables: Variables, row: int, epsilon: float) -> None:
    own = variables.multipliers[row]
    variables.rises[row] = np.inf if own >= variables.highs[row] else epsilon if own >= 0 else -epsilon
    variables.falls[row] = -np.inf if own <= variables.lows[row] else epsilon if own > 0 else -epsilon


@kernel
def mark_all(variables: Variables, epsilon: float) -> None:
    for row in range(len(variables.slopes)):
        _mark(variables, row, epsilon)


@inline
def _least(values: Any, starts: Any) -> tuple[float, int]:
    """From each lane's least value, and the block that it was in."""
    least, rows = simd.reduce_min(values), simd.add(starts, simd.load(_LANE_NUMBERS, 0))
    return least, int(min(simd.reduce_min(simd.where(simd.less_equal(values, least), rows, np.inf)), 2.0**40))


@inline
def _update(variables: Variables, lines: Array, up: int, down: int, length: float) -> tuple[float, int, float]:
    """Add a step's effect to the slopes. Returns the least slope upwards, its row, and the greatest downwards."""
    least, starts, greatest, width = simd.splat(np.inf), simd.splat(0.0), simd.splat(-np.inf), lines.shape[1]
    for start in range(0, len(variables.slopes), WIDTH):
        slopes = simd.load(variables.slopes, start)
        if length:
            change = simd.subtract(simd.load(lines, up * width + start), simd.load(lines, down * width + start))
            slopes = simd.multiply_add(change, simd.splat(length), slopes)
            simd.store(variables.slopes, start, slopes)
        upwards = simd.add(slopes, simd.load(variables.rises, start))
        starts, least = simd.where(simd.less(upwards, least), float(start), starts), simd.minimum(upwards, least)
        greatest = simd.maximum(simd.add(slopes, simd.load(variables.falls, start)), greatest)
    slope, row = _least(least, starts)
    return slope, row, -simd.reduce_min(simd.subtract(0.0, greatest))


@inline
def _partner(variables: Variables, lines: Array, slot: int, row: int, slope: float) -> int:
    """The row to lower with which the objective falls most."""
    least, starts = simd.splat(np.inf), simd.splat(0.0)
    for start in range(0, len(variables.slopes), WIDTH):
        downwards = simd.add(simd.load(variables.slopes, start), simd.load(variables.falls, start))
        gaps, line = (
            simd.maximum(simd.subtract(downwards, slope), 0.0),
            simd.load(lines, slot * lines.shape[1] + start),
        )
        both = simd.add(simd.load(variables.diagonal, start), variables.diagonal[row])
        bends = simd.minimum(simd.subtract(simd.add(line, line), both), -_LEAST_BEND)
        changes = simd.divide(simd.multiply(gaps, gaps), bends)
        starts, least = simd.where(simd.less(changes, least), float(start), starts), simd.minimum(changes, least)
    return _least(least, starts)[1]


@kernel
def take_steps(
    variables: Variables, cache: Cache, epsilon: float, tolerance: float, most: int
) -> tuple[int, int, float, float]:
    """Until the slopes agree, `most` steps are taken, or a line is not in the cache.

    Returns the steps, that line's row or -1, the least slope upwards and the greatest downwards.
    """
    own, lines = variables.multipliers, cache.lines
    least, up, greatest = _update(variables, lines, 0, 0, 0.0)
    for steps in range(most):
        if not greatest - least > tolerance:
            return steps, -1, least, greatest
        if cache.slots[up] < 0:
            return steps, up, least, greatest
        down = _partner(variables, lines, cache.slots[up], up, least)
        if cache.slots[down] < 0:
            return steps, down, least, greatest
        bend = variables.diagonal[up] + variables.diagonal[down] - 2 * lines[cache.slots[up], down]
        # A multiplier stops at 0 on its way, where the slope of epsilon * |multiplier| changes.
        top, bottom = 0.0 if own[up] < 0 else variables.highs[up], 0.0 if own[down] > 0 else variables.lows[down]
        wanted = (variables.slopes[down] + variables.falls[down] - least) / max(bend, _LEAST_BEND)
        length = min(wanted, top - own[up], own[down] - bottom)
        own[up] = top if length == top - own[up] else own[up] + length
        own[down] = bottom if length == own[down] - bottom else own[down] - length
        _mark(variables, up, epsilon)
        _mark(variables, down, epsilon)
        least, up, greatest = _update(variables, lines, cache.slots[up], cache.slots[down], length)
    return most, -1, least, greatest


@kernel
def make_room(
    variables: Variables, cache: Cache, row: int, count: int, least: float, greatest: float
) -> tuple[Array, Array]:
    """Slots for a row's line, and for those of the rows most likely to be needed next.

    Those are the worst offenders of `count` stretches of the rows, going up and going down in turn.
    """
    rows, found, middle = np.empty(count + 1, np.int64), 1, (least + greatest) / 2
    rows[0], cache.slots[row] = row, 0
    stretches, size = count // 2, len(variables.slopes)
    for turn in range(2 * stretches):
        sign, bounds = (1.0, variables.falls) if turn % 2 else (-1.0, variables.rises)
        worst, offender = sign * middle, -1
        # Stretches interleave by blocks, since rows often come sorted by class.
        for start in range(turn // 2 * WIDTH, size, stretches * WIDTH):
            excess = simd.multiply(simd.add(simd.load(variables.slopes, start), simd.load(bounds, start)), sign)
            if simd.less(worst, excess):
                for other in range(start, start + WIDTH):
                    own = sign * (variables.slopes[other] + bounds[other])
                    if own > worst and cache.slots[other] < 0:
                        worst, offender = own, other
        if offender >= 0 and found < count:
            rows[found], cache.slots[offender], found = offender, 0, found + 1
    slots = np.arange(cache.filled[0], cache.filled[0] + found)
    for at in range(found):
        cache.slots[rows[at]] = slots[at]
    cache.filled[0] += found
    return rows[:found], slots
