"""Penalised logistic regression by L-BFGS, started from the curvature that the rows really have.

SciPy's L-BFGS cannot be given that curvature, and with correlated columns takes many times the steps.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.parallel import parallel_map, sum_chunks
from vicinal_models.compute.simd import WIDTH
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import evenly_spaced

_MEMORY, _BLOCKS_AT_ONCE = 12, 24
# It stops once the next step promises less than this share of the loss.
_TOLERANCE = 1e-8
_MOST_FOR_CURVATURE = 2**23


class Solution(NamedTuple):
    lines: Array  # for each class: its slopes, and last its intercept
    losses: list[float]
    converged: bool


class SmoothLoss(Protocol):
    """A summed loss over rows of total `weight`. Its curvature is worked out anew every `interval` steps, if ever."""

    weight: float
    interval: int | None

    def loss(self, lines: Array) -> tuple[float, Array]:
        """The loss and its gradient."""

    def curvature(self, lines: Array | None) -> Callable[[Array], Array]:
        """Multiplication by an approximate inverse Hessian: at these lines, or else at the start."""


class _Problem:
    """Of two classes, only the second has a line that moves."""

    def __init__(self, tiles: Array, target: Target, l2: float) -> None:
        self.tiles, self.classes, self.width = tiles, target.class_count, tiles.shape[1]
        self.labels, self.weights = tiling.pad_to_tiles(target.values * 1.0), tiling.pad_to_tiles(target.row_weights())
        self.free, self.weight = slice(int(target.class_count == 2), None), float(self.weights.sum())
        # The trace of a penalty keeps a class with no rows from running off.
        self.penalties = np.append(np.full(self.width, l2), 0) + 1e-12 * self.weight
        self._piece = max(2**21 // (WIDTH * (self.width + 8) * max(self.classes, 4)), len(tiles) // 32, _BLOCKS_AT_ONCE)
        self.interval: int | None = None
        if self.width**2 * self.classes <= _MOST_FOR_CURVATURE:
            # New curvature is worked out once the steps since the last have cost as much as it does.
            self.interval = max(3, math.ceil(self.width / 3 * len(self.sample()) / len(tiles)))

    def loss(self, lines: Array) -> tuple[float, Array]:
        slopes, intercepts = np.ascontiguousarray(lines[:, :-1]), lines[:, -1].copy()

        def some(start: int, stop: int) -> tuple[float, Array]:
            return _loss(self.tiles[start:stop], self.labels[start:stop], self.weights[start:stop], slopes, intercepts)

        loss, gradient = sum_chunks(some, len(self.tiles), self._piece)
        gradient += self.penalties * lines
        gradient[: self.free.start] = 0
        return loss + np.vdot(lines, self.penalties * lines) / 2, gradient

    def sample(self) -> Array:
        return evenly_spaced(np.arange(len(self.tiles)), max(self.width, 512))

    def curvature(self, lines: Array | None) -> Callable[[Array], Array]:
        """Multiplication by an inverse Hessian, with a block for each class. With no lines, they share one."""
        if self.width**2 > _MOST_FOR_CURVATURE:
            return lambda gradient: gradient / self.weight
        some = self.sample()
        tiles, weights = (
            (self.tiles, self.weights) if len(some) == len(self.tiles) else (self.tiles[some], self.weights[some])
        )
        spreads = np.full((len(some), 1, WIDTH), (self.classes - 1) / self.classes**2)
        if lines is not None:
            shares = _probabilities(tiles, np.ascontiguousarray(lines[:, :-1]), lines[:, -1].copy())[:, self.free]
            spreads = shares * (1 - shares) + 1e-6
        spreads = spreads * (weights * self.weight / weights.sum())[:, None]

        def inverse(label: int) -> Array:
            block = _weighted_products(tiles, np.ascontiguousarray(spreads[:, label]))
            block = block + np.tril(block, -1).T
            # A column that the sample lacks must not look free to move.
            floor = 1e-9 * np.diag(block) + (len(some) < len(self.tiles)) * block[-1, -1] / (WIDTH * len(some))
            return np.linalg.inv(block + np.diag(self.penalties + floor))

        inverses = np.array(parallel_map(inverse, range(spreads.shape[1])))

        def times(gradient: Array) -> Array:
            step = gradient @ inverses[0] if len(inverses) == 1 else (inverses @ gradient[..., None])[..., 0]
            return step - step.mean(axis=0) if self.classes > 2 else step

        return times


def fit_logistic(tiles: Array, target: Target, l2: float, most_steps: int, report: Callable[[float], None]) -> Solution:
    """The summed log loss, plus l2 / 2 times the squared slopes."""
    problem, lines = _Problem(tiles, target, l2), np.zeros((target.class_count, tiles.shape[1] + 1))
    if target.class_count == 1:
        return Solution(lines, [0.0], True)
    return lbfgs(problem, lines, most_steps, report)


def lbfgs(problem: SmoothLoss, lines: Array, most_steps: int, report: Callable[[float], None]) -> Solution:
    """Minimise the objective, starting from `lines`."""
    (loss, gradient), losses = problem.loss(lines), []
    history: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    curvature = problem.curvature(None)
    for turn in range(most_steps):
        losses.append(loss / problem.weight)
        if problem.interval and turn and turn % problem.interval == 0:
            curvature = problem.curvature(lines)
            history.clear()
        direction, length = _direction(gradient, history, curvature), 1.0
        if (promise := -float(np.vdot(gradient, direction))) <= _TOLERANCE * (loss + 1e-3 * problem.weight):
            return Solution(lines, losses, True)
        while not (tried := problem.loss(lines + length * direction))[0] <= loss - 1e-4 * length * promise:
            if (length := length / 3) < 1e-12:
                return Solution(lines, losses, promise <= 1e-5 * loss)
        step, change = length * direction, tried[1] - gradient
        if (bend := np.vdot(step, change)) > 0:
            history.append((step, change, bend))
        lines, (loss, gradient) = lines + step, tried
        report(1 - 0.97**turn)
    return Solution(lines, losses, False)


def _direction(
    gradient: Array, history: deque[tuple[Array, Array, float]], curvature: Callable[[Array], Array]
) -> Array:
    """Nocedal's (1980) two loops."""
    direction, shares = -gradient, []
    for step, change, bend in reversed(history):
        shares.append(np.vdot(step, direction) / bend)
        direction -= shares[-1] * change
    direction = curvature(direction)
    if history:
        _, change, bend = history[-1]
        direction *= bend / np.vdot(change, curvature(change))
    for step, change, bend in history:
        direction += (shares.pop() - np.vdot(change, direction) / bend) * step
    return direction


@kernel
def _loss(tiles: Array, labels: Array, weights: Array, slopes: Array, intercepts: Array) -> tuple[float, Array]:
    classes, width = slopes.shape
    sums, shifts, loss, totals = np.zeros((classes, width)), np.zeros((classes, WIDTH)), 0.0, np.empty(WIDTH)
    for start in range(0, len(tiles), _BLOCKS_AT_ONCE):
        some = tiles[start : start + _BLOCKS_AT_ONCE]
        errors = tiling.product(some, slopes, intercepts)
        for block in range(len(some)):
            label, weight = simd.load(labels, (start + block) * WIDTH), simd.load(weights, (start + block) * WIDTH)
            own = simd.splat(0.0)
            for other in range(classes):
                own = simd.where(simd.at_most(float(other), label), tiling.load_column(errors, block, other), own)
            top, total = tiling.softmax(errors, block)
            loss += simd.total(simd.multiply(weight, simd.subtract(top, own)))
            simd.store(totals, 0, total)
            if simd.at_most(weight, 1.0) & simd.at_most(1.0, weight) == 0xFFFF:
                loss += math.log(totals.prod())
            else:
                for lane in range(WIDTH):
                    loss += weights[start + block, lane] * math.log(totals[lane])
            for other in range(classes):
                is_own = simd.at_most(float(other), label) & simd.at_most(label, float(other))
                error = simd.multiply(
                    simd.subtract(tiling.load_column(errors, block, other), simd.where(is_own, 1.0, 0.0)), weight
                )
                tiling.store_column(errors, block, other, error)
                simd.store(shifts, other * WIDTH, simd.add(simd.load(shifts, other * WIDTH), error))
        tiling.add_cross_products(errors, some, 0, len(some), False, sums)
    return loss, np.concatenate((sums, shifts.sum(axis=1).reshape(-1, 1)), axis=1)


@kernel
def _probabilities(tiles: Array, slopes: Array, intercepts: Array) -> Array:
    shares = tiling.product(tiles, slopes, intercepts)
    for block in range(len(shares)):
        tiling.softmax(shares, block)
    return shares


@kernel
def _weighted_products(tiles: Array, weights: Array) -> Array:
    """The lower triangle, for the columns and a last one of ones."""
    width = tiles.shape[1]
    products, scaled = np.zeros((width + 1, width + 1)), np.empty((_BLOCKS_AT_ONCE, width + 1, WIDTH))
    for start in range(0, len(tiles), _BLOCKS_AT_ONCE):
        count = min(_BLOCKS_AT_ONCE, len(tiles) - start)
        for block in range(count):
            root = simd.root(simd.load(weights, (start + block) * WIDTH))
            for column in range(width):
                tiling.store_column(
                    scaled, block, column, simd.multiply(tiling.load_column(tiles, start + block, column), root)
                )
            tiling.store_column(scaled, block, width, root)
        tiling.add_cross_products(scaled, scaled, 0, count, True, products)
    for row in range(width):
        products[row, row + 1 :] = 0
    return products
