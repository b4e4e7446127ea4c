"""The one dual problem behind every machine here, and its solution by SMO.

Minimise b.K.b / 2 - targets.b + epsilon |b| over multipliers b within their bounds, whose sum stays as it starts.
The answer for a row x is then sum(b_i K(x_i, x)) + intercept.

SMO works on at most `CACHED_ROWS` rows, whose similarities it caches. A larger problem hands it the worst offenders
in rounds, and brings the other rows' slopes up to date by one blocked product (as in Wen et al., 2018).
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.svm.smo_steps import Cache, Variables, make_room, mark_all, take_steps
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array, aligned_empty
from vicinal_models.compute.simd import WIDTH
from vicinal_models.core.errors import InputError
from vicinal_models.solvers.kernel_functions import KernelFunction, KernelPoints, fill_kernel_rows, norms_and_diagonal

CACHED_ROWS = 2048

_ROWS_IN_A_ROUND = 512
# Lines are worked out several at once, which costs little more than one, since the rows are read once.
_LINES_AT_ONCE = 8
# Rows are set aside only if that leaves no more than this share.
_WORTH_SHRINKING = 0.6


class Dual(NamedTuple):
    targets: Array
    lows: Array
    highs: Array
    epsilon: float = 0.0
    start: Array | None = None


class Machine(NamedTuple):
    multipliers: Array
    intercept: float
    violations: list[float]  # of the optimality conditions, as it went
    converged: bool


class _Active:
    """The rows that are being worked on. `numbers` has their multipliers, slopes, and two bounds."""

    def __init__(self, tiles: Array, similarity: KernelFunction, numbers: Sequence[Array], epsilon: float) -> None:
        self.tiles, self._similarity, self._epsilon, self.count = tiles, similarity, epsilon, len(numbers[0])
        self.variables = Variables._make(aligned_empty((7, len(tiles) * WIDTH)))
        self._squares, self.variables.diagonal[:] = norms_and_diagonal(tiles, similarity)
        if not np.abs(self.variables.diagonal).max() < 1e140:
            raise InputError("The kernel's values overflow. Leave `scale` and `gamma` out, or lower `degree`.")
        for array, values in zip(self.variables, numbers, strict=False):
            array[: self.count], array[self.count :] = values, 0
        mark_all(self.variables, epsilon)
        self._slots, self._filled = np.full(len(tiles) * WIDTH, -1), np.zeros(1, np.int64)
        self._last_round = np.empty(0, np.int64)

    def part(self, rows: Array) -> "_Active":
        numbers = [array[rows] for array in self.variables[:4]]
        return _Active(tiling.take_as_tiles(self.tiles, rows), self._similarity, numbers, self._epsilon)

    def advance(self, tolerance: float, room: Array) -> tuple[int, float, float]:
        """Some work. Returns its steps, and then the least slope upwards and the greatest downwards."""
        if self.count > CACHED_ROWS:
            return self._round(tolerance, room)
        return self._steps(tolerance, max(4 * self.count, 1000), room)

    def _steps(self, tolerance: float, most: int, room: Array) -> tuple[int, float, float]:
        size, done = len(self._slots), 0
        cache = Cache(room[: size * size].reshape(size, size), self._slots, self._filled)
        while True:
            steps, row, least, greatest = take_steps(self.variables, cache, self._epsilon, tolerance, most - done)
            done += steps
            if row < 0:
                return done, least, greatest
            rows, slots = make_room(self.variables, cache, row, _LINES_AT_ONCE, least, greatest)
            fill_kernel_rows(self.tiles, self._squares, rows, self._similarity, cache.lines, slots)

    def _round(self, tolerance: float, room: Array) -> tuple[int, float, float]:
        """The last round's free rows stay in the next, or the rounds would undo each other's work."""
        multipliers, slopes, _, _, rises, falls, _ = self.variables
        if not (slopes + falls).max() - (slopes + rises).min() > tolerance:
            return 0, (slopes + rises).min(), (slopes + falls).max()
        upwards, downwards, half = slopes + rises, slopes + falls, _ROWS_IN_A_ROUND // 2
        staying = self._last_round[(rises == falls)[self._last_round]][-(CACHED_ROWS - _ROWS_IN_A_ROUND) :]
        worst = np.union1d(np.argpartition(upwards, half)[:half], np.argpartition(-downwards, half)[:half])
        self._last_round = rows = np.append(np.setdiff1d(staying, worst), worst[worst < self.count])
        part = self.part(rows)
        steps, _, _ = part._steps(max((downwards.max() - upwards.min()) / 10, tolerance), 20 * len(rows), room)
        changes = part.variables.multipliers[: len(rows)] - multipliers[rows]
        multipliers[rows] = part.variables.multipliers[: len(rows)]
        slopes += _effect(part.tiles, changes, self._similarity, self.tiles)
        mark_all(self.variables, self._epsilon)
        return max(steps, 1), (slopes + rises).min(), (slopes + falls).max()

    def in_play(self, least: float, greatest: float) -> Array:
        """The rows that might yet move: the rest are at a bound, with slopes that press them against it."""
        _, slopes, _, _, rises, falls, _ = self.variables
        return np.flatnonzero(((slopes + rises <= greatest) | (slopes + falls >= least))[: self.count])


def _effect(tiles: Array, changes: Array, similarity: KernelFunction, others: Array) -> Array:
    """On the slopes of other rows, of changes to these rows' multipliers."""
    moved = np.flatnonzero(changes)
    return KernelPoints(tiling.take_rows(tiles, moved), similarity).weighted_sums(others, changes[moved, None]).ravel()


def room_for(rows: int) -> Array:
    """The cache's memory, which one thread may use for one problem after another."""
    return aligned_empty(((tiling.tile_count(min(rows, CACHED_ROWS)) * WIDTH) ** 2,))


def solve(
    tiles: Array, similarity: KernelFunction, dual: Dual, tolerance: float, room: Array, report: Callable[[float], None]
) -> Machine:
    """With shrinking: once the rows in play agree, the slopes of those set aside catch up, and all are checked."""
    count = len(dual.targets)
    multipliers, violations = np.zeros(count) if dual.start is None else dual.start.copy(), []
    slopes, steps_left = _effect(tiles, multipliers, similarity, tiles)[:count] - dual.targets, max(10**6, 200 * count)
    while True:
        active = _Active(tiles, similarity, [multipliers, slopes, dual.lows, dual.highs], dual.epsilon)
        # Each lot of rows that was set aside, and the multipliers as they were then.
        rows, set_aside = np.arange(count), []
        while True:
            steps, least, greatest = active.advance(tolerance, room)
            multipliers[rows], slopes[rows] = (array[: len(rows)] for array in active.variables[:2])
            steps_left -= steps
            violations.append(float(max(greatest - least, 0)) if greatest - least < 1e300 else 1e300)
            report(min(max(math.log(2 / max(min(violations), 1e-300)) / math.log(2 / tolerance), 0), 1))
            if not greatest - least > tolerance or steps_left <= 0:
                break
            if len(rows) > 256 and len(kept := active.in_play(least, greatest)) <= _WORTH_SHRINKING * len(rows):
                set_aside.append((np.delete(rows, kept), multipliers.copy()))
                active, rows = active.part(kept), rows[kept]
        if not set_aside or steps_left <= 0:
            return Machine(multipliers, _intercept(active.variables, least, greatest), violations, steps_left > 0)
        for lot, before in set_aside:
            slopes[lot] += _effect(tiles, multipliers - before, similarity, tiling.take_as_tiles(tiles, lot))[
                : len(lot)
            ]


def _intercept(variables: Variables, least: float, greatest: float) -> float:
    is_free = variables.rises == variables.falls
    ends = [end for end in (least, greatest) if abs(end) < np.inf] or [0]
    return -float(np.mean((variables.slopes + variables.rises)[is_free] if is_free.any() else ends))
