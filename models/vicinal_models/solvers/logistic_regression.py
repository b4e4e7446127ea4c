"""Penalised multinomial logistic regression on tiles, by L-BFGS.

Coefficients are (classes, columns + 1), with the intercepts last. Of two classes, the first one's stay at 0.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.parallel import parallel_map, sum_chunks
from vicinal_models.compute.simd import WIDTH
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import evenly_spaced
from vicinal_models.solvers.lbfgs import LbfgsResult, Preconditioner, lbfgs

# So many tiles stay in the cache between the two products that use them.
_TILES_IN_CACHE = 24
_PRODUCTS_PER_CHUNK = 2**21
_MOST_HESSIAN_CELLS = 2**23
_TILES_FOR_HESSIAN = 512
# The mask of a comparison that holds in every lane.
_ALL_LANES = 2**WIDTH - 1


def fit_logistic(
    tiles: Array, target: Target, l2: float, max_steps: int, report: Callable[[float], None]
) -> LbfgsResult:
    """Minimise the summed log loss plus l2 / 2 times the squared coefficients. Intercepts pay no penalty."""
    zeros = np.zeros((target.class_count, tiles.shape[1] + 1))
    if target.class_count == 1:
        return LbfgsResult(zeros, [0.0], True)
    return lbfgs(_LogisticLoss(tiles, target, l2), zeros, max_steps, report)


class _LogisticLoss:
    """The `SmoothLoss` of logistic regression."""

    def __init__(self, tiles: Array, target: Target, l2: float) -> None:
        self._tiles = tiles
        self._width = tiles.shape[1]
        self._classes = target.class_count
        self._fixed_classes = 1 if target.class_count == 2 else 0
        self._labels = tiling.pad_to_tiles(target.values.astype(np.float64))
        self._weights = tiling.pad_to_tiles(target.row_weights())
        self.total_weight = float(self._weights.sum())
        # A trace of a penalty keeps the intercept of a class with no rows finite.
        self._penalties = np.append(np.full(self._width, l2), 0) + 1e-12 * self.total_weight
        products_per_tile = WIDTH * (self._width + 8) * max(self._classes, 4)
        self._chunk_tiles = max(_PRODUCTS_PER_CHUNK // products_per_tile, len(tiles) // 32, _TILES_IN_CACHE)
        # The indices of the tiles that the Hessian is estimated from.
        self._sample = evenly_spaced(np.arange(len(tiles)), max(self._width, _TILES_FOR_HESSIAN))
        self.refresh_interval: int | None = None
        if self._width**2 * self._classes <= _MOST_HESSIAN_CELLS:
            # A new Hessian is worked out once the steps since the last one have cost as much as it does.
            self.refresh_interval = max(3, math.ceil(self._width / 3 * len(self._sample) / len(tiles)))

    def loss_and_gradient(self, coefficients: Array) -> tuple[float, Array]:
        slopes, intercepts = _split(coefficients)

        def of_chunk(start: int, stop: int) -> tuple[float, Array]:
            chunk = slice(start, stop)
            return _log_loss(self._tiles[chunk], self._labels[chunk], self._weights[chunk], slopes, intercepts)

        loss, gradient = sum_chunks(of_chunk, len(self._tiles), self._chunk_tiles)
        gradient += self._penalties * coefficients
        gradient[: self._fixed_classes] = 0
        return loss + np.vdot(coefficients, self._penalties * coefficients) / 2, gradient

    def preconditioner(self, coefficients: Array | None) -> Preconditioner:
        """Invert the Hessian's diagonal blocks, one for each class. At the start, all the classes share one."""
        if self._width**2 > _MOST_HESSIAN_CELLS:
            return lambda gradient: gradient / self.total_weight
        is_sampled = len(self._sample) < len(self._tiles)
        tiles = self._tiles[self._sample] if is_sampled else self._tiles
        weights = self._weights[self._sample] if is_sampled else self._weights
        # Each row's curvature is its weight times p(1 - p).
        if coefficients is None:
            variances = np.full((len(tiles), 1, WIDTH), (self._classes - 1) / self._classes**2)
        else:
            probabilities = _probabilities(tiles, *_split(coefficients))[:, self._fixed_classes :]
            variances = probabilities * (1 - probabilities) + 1e-6
        curvatures = variances * (weights * self.total_weight / weights.sum())[:, None]

        def inverse_block(label: int) -> Array:
            lower = _weighted_gram(tiles, np.ascontiguousarray(curvatures[:, label]))
            hessian = lower + np.tril(lower, -1).T
            damping = 1e-9 * np.diag(hessian)
            if is_sampled:
                # A column that the sample lacks must not look free to move, so each gets one row's curvature.
                damping += hessian[-1, -1] / (WIDTH * len(tiles))
            return np.linalg.inv(hessian + np.diag(self._penalties + damping))

        inverses = np.array(parallel_map(inverse_block, range(curvatures.shape[1])))

        def precondition(gradient: Array) -> Array:
            step = gradient @ inverses[0] if len(inverses) == 1 else (inverses @ gradient[..., None])[..., 0]
            if self._classes > 2:
                # A softmax ignores what is added to every class, so a step has no part in that direction.
                return step - step.mean(axis=0)
            return step

        return precondition


def _split(coefficients: Array) -> tuple[Array, Array]:
    """Return contiguous copies of the slopes and of the intercepts."""
    return np.ascontiguousarray(coefficients[:, :-1]), coefficients[:, -1].copy()


@kernel
def _log_loss(tiles: Array, labels: Array, weights: Array, slopes: Array, intercepts: Array) -> tuple[float, Array]:
    """Return the weighted sum of the rows' log losses, and its gradient as (classes, columns + 1).

    `tiles` is (tiles, columns, 16), `slopes` (classes, columns) and `intercepts` (classes,). `labels` and `weights` are
    float64 of (tiles, 16). The padding has finite cells and a weight of 0, so it adds nothing.
    """
    classes, width = slopes.shape
    slope_gradient = np.zeros((classes, width))
    intercept_gradient = np.zeros((classes, WIDTH))
    normalisers = np.empty(WIDTH)
    loss = 0.0
    for start in range(0, len(tiles), _TILES_IN_CACHE):
        chunk = tiles[start : start + _TILES_IN_CACHE]
        # In place, the logits become probabilities, and then weighted errors.
        outputs = tiling.product(chunk, slopes, intercepts)
        for tile in range(len(chunk)):
            label = simd.load(labels, (start + tile) * WIDTH)
            weight = simd.load(weights, (start + tile) * WIDTH)
            # A row's own class is the last one that is not past its label.
            own_logit = simd.splat(0.0)
            for other in range(classes):
                logit = tiling.load_column(outputs, tile, other)
                own_logit = simd.where(simd.less_equal(float(other), label), logit, own_logit)
            highest_logit, normaliser = tiling.softmax(outputs, tile)
            loss += simd.reduce_sum(simd.multiply(weight, simd.subtract(highest_logit, own_logit)))
            simd.store(normalisers, 0, normaliser)
            if _equal_lanes(weight, 1.0) == _ALL_LANES:
                # One logarithm serves the whole tile.
                loss += math.log(normalisers.prod())
            else:
                for lane in range(WIDTH):
                    loss += weights[start + tile, lane] * math.log(normalisers[lane])
            for other in range(classes):
                wanted = simd.where(_equal_lanes(label, float(other)), 1.0, 0.0)
                error = simd.multiply(simd.subtract(tiling.load_column(outputs, tile, other), wanted), weight)
                tiling.store_column(outputs, tile, other, error)
                total = simd.add(simd.load(intercept_gradient, other * WIDTH), error)
                simd.store(intercept_gradient, other * WIDTH, total)
        tiling.add_cross_products(outputs, chunk, 0, len(chunk), False, slope_gradient)
    return loss, np.concatenate((slope_gradient, intercept_gradient.sum(axis=1).reshape(-1, 1)), axis=1)


@inline
def _equal_lanes(lanes: Any, value: float) -> int:
    """Return a mask with a bit for each lane that equals the value."""
    return simd.less_equal(lanes, value) & simd.less_equal(value, lanes)


@kernel
def _probabilities(tiles: Array, slopes: Array, intercepts: Array) -> Array:
    """Return the classes' probabilities as (tiles, classes, 16), for the padding too. Shapes are as in `_log_loss`."""
    probabilities = tiling.product(tiles, slopes, intercepts)
    for tile in range(len(probabilities)):
        tiling.softmax(probabilities, tile)
    return probabilities


@kernel
def _weighted_gram(tiles: Array, weights: Array) -> Array:
    """Return the lower triangle of X'WX, with zeros above it. X is the tiles' columns and a last one of ones.

    `tiles` is (tiles, columns, 16). `weights` is (tiles, 16), not negative, and 0 in the padding.
    """
    width = tiles.shape[1]
    gram = np.zeros((width + 1, width + 1))
    scaled = np.empty((_TILES_IN_CACHE, width + 1, WIDTH))
    for start in range(0, len(tiles), _TILES_IN_CACHE):
        count = min(_TILES_IN_CACHE, len(tiles) - start)
        for tile in range(count):
            root_weight = simd.sqrt(simd.load(weights, (start + tile) * WIDTH))
            for column in range(width):
                values = tiling.load_column(tiles, start + tile, column)
                tiling.store_column(scaled, tile, column, simd.multiply(values, root_weight))
            tiling.store_column(scaled, tile, width, root_weight)
        tiling.add_cross_products(scaled, scaled, 0, count, True, gram)
    for row in range(width):
        gram[row, row + 1 :] = 0
    return gram
