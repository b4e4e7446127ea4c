"""The kernel functions of kernel methods, on tiles.

A *kernel* elsewhere in Vicinal is a compiled function. Here k(a, b) is always called a kernel function, and its result
a kernel value. Each is worked out from the inner product and the two squared norms.
"""

import math
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from vicinal_models.compute import simd
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.parallel import THREADS, map_chunks, parallel_for
from vicinal_models.compute.simd import WIDTH

LINEAR, RBF, POLYNOMIAL, SIGMOID = range(4)
KERNEL_KINDS = {"linear": LINEAR, "rbf": RBF, "polynomial": POLYNOMIAL, "poly": POLYNOMIAL, "sigmoid": SIGMOID}
KernelName = Literal["rbf", "linear", "polynomial", "poly", "sigmoid"]
Gamma = Annotated[float | None, Field(gt=0, le=1e300)]

_PRODUCTS_PER_CHUNK = 2**23
# One kernel value costs about as much as this many further multiplications.
_PRODUCTS_PER_VALUE = 16


class KernelFunction(NamedTuple):
    """One kernel function, with its parameters.

    LINEAR is a.b, RBF is exp(-gamma |a - b|^2), POLYNOMIAL is (gamma a.b + coef0)^degree, and SIGMOID is
    tanh(gamma a.b + coef0).
    """

    kind: int
    gamma: float
    coef0: float = 0.0
    degree: int = 3


class KernelPoints:
    """Fixed points, such as support vectors or centres, against which rows are evaluated."""

    def __init__(self, points: Array, function: KernelFunction) -> None:
        self._points = points
        self._norms = np.einsum("ij,ij->i", points, points)
        self._function = function
        self._one_group = np.zeros(len(points), np.int32)
        products_per_tile = WIDTH * (points.size + _PRODUCTS_PER_VALUE * len(points) + 1)
        self.chunk_tiles = max(_PRODUCTS_PER_CHUNK // products_per_tile, 1)

    def kernel_matrix(self, tiles: Array) -> Array:
        """Return each row's kernel value with each point, as (tiles, points, 16)."""
        results = np.empty((len(tiles), len(self._points), WIDTH))

        def fill_chunk(start: int, stop: int) -> None:
            _fill_kernel_matrix(tiles[start:stop], self._points, self._norms, self._function, results[start:stop])

        parallel_for(fill_chunk, len(tiles), self.chunk_tiles)
        return results

    def weighted_sums(self, tiles: Array, weights: Array, groups: Array | None = None, group_count: int = 1) -> Array:
        """Return tiles of kernel_matrix @ weights, without holding that matrix. `weights` is (points, outputs).

        With each point's group in `groups`, every group is summed apart, and the result has each one's outputs in turn.
        """
        point_groups = self._one_group if groups is None else groups
        arguments = (self._points, self._norms, self._function, weights, point_groups, group_count)
        if len(tiles) <= self.chunk_tiles:
            return _weighted_sums(tiles, *arguments)

        def of_chunk(start: int, stop: int) -> Array:
            return _weighted_sums(tiles[start:stop], *arguments)

        # The chunks are few, since each thread that finishes one must take the interpreter's lock.
        chunk_tiles = max(self.chunk_tiles, math.ceil(len(tiles) / (4 * THREADS)))
        return np.concatenate(map_chunks(of_chunk, len(tiles), chunk_tiles))


@inline
def _kernel_values(products: Any, row_norms: Any, point_norm: Any, function: KernelFunction) -> Any:
    """Return the kernel values of 16 rows with one point, from their inner products and squared norms."""
    if function.kind == LINEAR:
        return products
    if function.kind == RBF:
        distances = simd.multiply_add(products, simd.splat(-2.0), simd.add(row_norms, point_norm))
        # Rounding can make a squared distance negative.
        return tiling.exp(simd.multiply(simd.maximum(distances, 0.0), -function.gamma))
    base = simd.multiply_add(products, simd.splat(function.gamma), simd.splat(function.coef0))
    if function.kind == SIGMOID:
        return tiling.tanh(base)
    power = base
    for _ in range(function.degree - 1):
        power = simd.multiply(power, base)
    return power


@inline
def _squared_norms(tiles: Array, tile: int) -> Any:
    norms = simd.splat(0.0)
    for column in range(tiles.shape[1]):
        values = tiling.load_column(tiles, tile, column)
        norms = simd.multiply_add(values, values, norms)
    return norms


@inline
def _with_four_points(
    tiles: Array, tile: int, row_norms: Any, points: Array, point_norms: Array, first: int, function: KernelFunction
) -> Any:
    """Return one tile's kernel values with four points, from `first` on. The last point fills in past the end."""
    products = tiling.four_sums(tiles, tile, points, first, tiles.shape[1], False)
    last = len(points) - 1
    return (
        _kernel_values(products[0], row_norms, point_norms[first], function),
        _kernel_values(products[1], row_norms, point_norms[min(first + 1, last)], function),
        _kernel_values(products[2], row_norms, point_norms[min(first + 2, last)], function),
        _kernel_values(products[3], row_norms, point_norms[min(first + 3, last)], function),
    )


@kernel
def norms_and_diagonal(tiles: Array, function: KernelFunction) -> tuple[Array, Array]:
    """Return each row's squared norm, and its kernel value with itself. Both are (tiles * 16,), with the padding."""
    norms = np.empty(len(tiles) * WIDTH)
    diagonal = np.empty(len(tiles) * WIDTH)
    for tile in range(len(tiles)):
        row_norms = _squared_norms(tiles, tile)
        simd.store(norms, tile * WIDTH, row_norms)
        simd.store(diagonal, tile * WIDTH, _kernel_values(row_norms, row_norms, row_norms, function))
    return norms, diagonal


@kernel
def fill_kernel_rows(
    tiles: Array, norms: Array, rows: Array, function: KernelFunction, cache: Array, slots: Array
) -> None:
    """Write rows of the tiles' own kernel matrix: `cache[slots[i]]` gets the values of row `rows[i]` with every row.

    `norms` is from `norms_and_diagonal`. `cache` is (slots, at least tiles * 16), since the padding is written too.
    """
    points = np.empty((len(rows), tiles.shape[1]))
    point_norms = norms[rows]
    for point in range(len(rows)):
        for column in range(tiles.shape[1]):
            points[point, column] = tiles[rows[point] // WIDTH, column, rows[point] % WIDTH]
    for tile in range(len(tiles)):
        for first in range(0, len(rows), 4):
            row_norms = simd.load(norms, tile * WIDTH)
            values = _with_four_points(tiles, tile, row_norms, points, point_norms, first, function)
            for offset in range(4):
                if first + offset < len(rows):
                    simd.store(cache, slots[first + offset] * cache.shape[1] + tile * WIDTH, values[offset])


@kernel
def _fill_kernel_matrix(
    tiles: Array, points: Array, point_norms: Array, function: KernelFunction, results: Array
) -> None:
    """Fill `results`, of (tiles, points, 16), with the padding. `points` is (points, columns), with squared norms."""
    for tile in range(len(tiles)):
        row_norms = _squared_norms(tiles, tile)
        for first in range(0, len(points), 4):
            values = _with_four_points(tiles, tile, row_norms, points, point_norms, first, function)
            for offset in range(4):
                if first + offset < len(points):
                    tiling.store_column(results, tile, first + offset, values[offset])


@kernel
def _weighted_sums(
    tiles: Array,
    points: Array,
    point_norms: Array,
    function: KernelFunction,
    weights: Array,
    groups: Array,
    group_count: int,
) -> Array:
    """Return (tiles, groups * outputs, 16), with the padding. Points are added in order, whatever the batch.

    `weights` is (points, outputs). `groups` is (points,), and each must be below `group_count`.
    """
    outputs = weights.shape[1]
    sums = np.zeros((len(tiles), group_count * outputs, WIDTH))
    for tile in range(len(tiles)):
        row_norms = _squared_norms(tiles, tile)
        for first in range(0, len(points), 4):
            values = _with_four_points(tiles, tile, row_norms, points, point_norms, first, function)
            for offset in range(4):
                point = first + offset
                if point < len(points):
                    start = groups[point] * outputs
                    for output in range(outputs):
                        weight = simd.splat(weights[point, output])
                        total = tiling.load_column(sums, tile, start + output)
                        tiling.store_column(
                            sums, tile, start + output, simd.multiply_add(values[offset], weight, total)
                        )
    return sums
