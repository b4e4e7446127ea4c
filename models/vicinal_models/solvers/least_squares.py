"""Weighted ridge regression with an intercept, for any penalty, from one factorisation."""

from typing import Any, NamedTuple, Self

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import Function, kernel
from vicinal_models.compute.parallel import map_chunks, sum_chunks
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import rows_per_chunk

# The products of the columns square the condition number. Up to this, that still leaves ten digits.
_WELL_CONDITIONED = 1e6
_PENALTIES = np.concatenate([[0], np.logspace(-8, 4, 37)])


class LeastSquares(NamedTuple):
    """The singular value decomposition of the centred columns, without the directions in which they are flat."""

    weight: float
    rows: int
    means: Array
    target_mean: float
    axes: Array  # (directions, columns)
    strengths: Array
    alongs: Array  # the target's part along each direction
    across: float  # the squares that no direction explains

    @classmethod
    def of(cls, tiles: Array, targets: Array, weights: Array, roundings: Array | None = None) -> Self:
        """`roundings` says how much of each column's values may be rounding, which is no direction to fit along."""
        width, piece = (
            tiles.shape[1],
            max(rows_per_chunk(tiles.shape[1]) // WIDTH, tiles.shape[1] // 4, len(tiles) // 64),
        )
        weight, each_weight, each_target = (
            float(weights.sum()),
            tiling.pad_to_tiles(weights),
            tiling.pad_to_tiles(targets),
        )

        def on(work: Function, centre: Array, start: int, stop: int) -> Array:
            return work(tiles[start:stop], each_target[start:stop], each_weight[start:stop], centre)

        origin = np.append(tiles[0, :, 0], targets[0])
        centre = origin + sum_chunks(lambda *part: (on(_sums, origin, *part),), len(tiles), piece)[0] / weight
        (products,) = sum_chunks(lambda *part: (on(_products, centre, *part),), len(tiles), piece)
        squares, axes = np.linalg.eigh(products[:width, :width])
        is_strong = squares * _WELL_CONDITIONED > squares[-1]
        noise = 1e-13 * np.sqrt(weight * (centre[:-1] @ centre[:-1]) + max(squares[-1], 0))
        weak = np.ascontiguousarray(axes.T[~is_strong])

        def along_weak(start: int, stop: int) -> tuple[float]:
            places = tiling.product(tiles[start:stop], weak, -weak @ centre[:-1])
            return (float(np.einsum("bdl,bdl,bl->", places, places, each_weight[start:stop])),)

        # A category's columns always sum to 1. The products cannot tell flat from nearly flat, but the rows can.
        if is_strong.all() or (is_strong.any() and sum_chunks(along_weak, len(tiles), piece)[0] <= noise**2):
            strengths, axes = np.sqrt(squares[is_strong]), axes.T[is_strong]
            alongs = axes @ products[width, :width] / strengths
            if (across := products[width, width] - alongs @ alongs) > 1e-6 * products[width, width]:
                return cls(weight, len(targets), centre[:-1], centre[-1], axes, strengths, alongs, across)

        def triangle(start: int, stop: int) -> Array:
            return _triangle(tiling.to_rows(on(_centred, centre, start, stop), WIDTH * (stop - start)))

        upper = _triangle(np.vstack(map_chunks(triangle, len(tiles), piece)))
        left, strengths, axes = np.linalg.svd(upper[:, :width], full_matrices=False)
        noise += 0 if roundings is None else weight**0.5 * np.abs(axes) @ roundings / 2
        left, strengths, axes = left[:, strengths > noise], strengths[strengths > noise], axes[strengths > noise]
        alongs = upper[:, width] @ left
        across = float(np.square(upper[:, width] - left @ alongs).sum())
        return cls(weight, len(targets), centre[:-1], centre[-1], axes, strengths, alongs, across)

    def solve(self, penalty: float) -> tuple[Array, float]:
        """The slopes and the intercept. Among equally good slopes, the shortest."""
        slopes = (self.alongs * self.strengths / (self.strengths**2 + penalty)) @ self.axes
        return slopes, float(self.target_mean - slopes @ self.means)

    def misfit(self, penalties: Array) -> tuple[Array, Array]:
        """For each penalty: the residual sum of squares, and the effective number of parameters."""
        left = penalties[:, None] / (self.strengths**2 + penalties[:, None])
        return self.across + np.square(left * self.alongs).sum(axis=1), 1 + (1 - left).sum(axis=1)

    def best_penalty(self) -> tuple[float, float]:
        """By generalised cross-validation (Golub, Heath and Wahba, 1979); and its estimate of the squared error."""
        penalties = _PENALTIES * self.weight
        squares, freedom = self.misfit(penalties)
        spare = 1 - freedom / self.rows
        errors = np.where(spare > 0.5 / self.rows, squares / np.maximum(spare, 1e-9) ** 2, np.inf)
        best = int(np.argmin(errors)) if errors.min() < np.inf else -1
        return float(penalties[best]), float(min(errors[best], 1e300))


def _triangle(matrix: Array) -> Any:
    return np.linalg.qr(matrix, mode="r")


@kernel
def _sums(tiles: Array, targets: Array, weights: Array, centre: Array) -> Array:
    sums = np.zeros((len(centre), WIDTH))
    for block in range(len(tiles)):
        weight = simd.load(weights, block * WIDTH)
        for column in range(len(centre)):
            own = (
                tiling.load_column(tiles, block, column)
                if column < tiles.shape[1]
                else simd.load(targets, block * WIDTH)
            )
            total = simd.multiply_add(simd.subtract(own, centre[column]), weight, simd.load(sums, column * WIDTH))
            simd.store(sums, column * WIDTH, total)
    return sums.sum(axis=1)


@kernel
def _centred(tiles: Array, targets: Array, weights: Array, centre: Array) -> Array:
    """With the target as a last column, and each row times the root of its weight."""
    centred = np.empty((len(tiles), len(centre), WIDTH))
    for block in range(len(tiles)):
        root = simd.root(simd.load(weights, block * WIDTH))
        for column in range(len(centre)):
            own = (
                tiling.load_column(tiles, block, column)
                if column < tiles.shape[1]
                else simd.load(targets, block * WIDTH)
            )
            tiling.store_column(centred, block, column, simd.multiply(simd.subtract(own, centre[column]), root))
    return centred


@kernel
def _products(tiles: Array, targets: Array, weights: Array, centre: Array) -> Array:
    """Only the lower triangle is right."""
    products = np.zeros((len(centre), len(centre)))
    for start in range(0, len(tiles), 24):
        centred = _centred(tiles[start : start + 24], targets[start : start + 24], weights[start : start + 24], centre)
        tiling.add_cross_products(centred, centred, 0, len(centred), True, products)
    return products
