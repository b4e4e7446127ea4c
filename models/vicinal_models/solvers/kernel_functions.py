"""The kernel functions of kernel methods, called similarities here to keep them apart from compiled kernels."""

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
KINDS = {"linear": LINEAR, "rbf": RBF, "polynomial": POLYNOMIAL, "poly": POLYNOMIAL, "sigmoid": SIGMOID}
KernelName = Literal["rbf", "linear", "polynomial", "poly", "sigmoid"]
Gamma = Annotated[float | None, Field(gt=0, le=1e300)]

_PRODUCTS_AT_ONCE = 2**23


class KernelFunction(NamedTuple):
    """a.b; exp(-gamma |a - b|^2); (gamma a.b + offset)^degree; or tanh(gamma a.b + offset)."""

    kind: int
    gamma: float
    offset: float = 0.0
    degree: int = 3


@inline
def _of_products(products: Any, squares: Any, square: Any, similarity: KernelFunction) -> Any:
    if similarity.kind == LINEAR:
        return products
    if similarity.kind == RBF:
        distances = simd.maximum(simd.multiply_add(products, simd.splat(-2.0), simd.add(squares, square)), 0.0)
        return tiling.exp(simd.multiply(distances, -similarity.gamma))
    base = simd.multiply_add(products, simd.splat(similarity.gamma), simd.splat(similarity.offset))
    if similarity.kind == SIGMOID:
        return tiling.tanh(base)
    power = base
    for _ in range(similarity.degree - 1):
        power = simd.multiply(power, base)
    return power


@inline
def _squares(tiles: Array, block: int) -> Any:
    squares = simd.splat(0.0)
    for column in range(tiles.shape[1]):
        squares = simd.multiply_add(
            tiling.load_column(tiles, block, column), tiling.load_column(tiles, block, column), squares
        )
    return squares


@inline
def _to_four(
    tiles: Array, block: int, squares: Any, points: Array, own: Array, first: int, similarity: KernelFunction
) -> Any:
    (a, b, c, d), last = tiling.four_sums(tiles, block, points, first, tiles.shape[1], False), len(points) - 1
    return (
        _of_products(a, squares, own[first], similarity),
        _of_products(b, squares, own[min(first + 1, last)], similarity),
        _of_products(c, squares, own[min(first + 2, last)], similarity),
        _of_products(d, squares, own[min(first + 3, last)], similarity),
    )


@kernel
def to_themselves(tiles: Array, similarity: KernelFunction) -> Array:
    """(2, rows with their padding): each row's squared length, and its similarity to itself."""
    found = np.empty((2, len(tiles) * WIDTH))
    for block in range(len(tiles)):
        squares = _squares(tiles, block)
        simd.store(found, block * WIDTH, squares)
        simd.store(found, (len(tiles) + block) * WIDTH, _of_products(squares, squares, squares, similarity))
    return found


@kernel
def fill_lines(
    tiles: Array, squares: Array, rows: Array, similarity: KernelFunction, lines: Array, slots: Array
) -> None:
    """`lines[slots[i]]` gets the similarities of row `rows[i]` to every row."""
    points, own = np.empty((len(rows), tiles.shape[1])), squares[rows]
    for at in range(len(rows)):
        for column in range(tiles.shape[1]):
            points[at, column] = tiles[rows[at] // WIDTH, column, rows[at] % WIDTH]
    for block in range(len(tiles)):
        for first in range(0, len(rows), 4):
            four = _to_four(tiles, block, simd.load(squares, block * WIDTH), points, own, first, similarity)
            for at in range(4):
                if first + at < len(rows):
                    simd.store(lines, slots[first + at] * lines.shape[1] + block * WIDTH, four[at])


@kernel
def _to_all(tiles: Array, points: Array, own: Array, similarity: KernelFunction, results: Array) -> None:
    for block in range(len(tiles)):
        squares = _squares(tiles, block)
        for first in range(0, len(points), 4):
            four = _to_four(tiles, block, squares, points, own, first, similarity)
            for at in range(4):
                if first + at < len(points):
                    tiling.store_column(results, block, first + at, four[at])


@kernel
def _weighted_sums(
    tiles: Array, points: Array, own: Array, similarity: KernelFunction, weights: Array, groups: Array, count: int
) -> Array:
    outputs = weights.shape[1]
    sums = np.zeros((len(tiles), count * outputs, WIDTH))
    for block in range(len(tiles)):
        squares = _squares(tiles, block)
        for first in range(0, len(points), 4):
            four = _to_four(tiles, block, squares, points, own, first, similarity)
            for at in range(4):
                if first + at < len(points):
                    start = groups[first + at] * outputs if len(groups) else 0
                    for output in range(outputs):
                        weight, total = (
                            simd.splat(weights[first + at, output]),
                            tiling.load_column(sums, block, start + output),
                        )
                        tiling.store_column(sums, block, start + output, simd.multiply_add(four[at], weight, total))
    return sums


_ONE_GROUP = np.empty(0, np.int32)


class KernelPoints:
    """Such as support vectors or centres. Their similarities to rows come from blocked matrix products."""

    def __init__(self, points: Array, similarity: KernelFunction) -> None:
        self._arguments = points, np.einsum("ij,ij->i", points, points), similarity
        self.count, self.blocks_at_once = (
            len(points),
            max(_PRODUCTS_AT_ONCE // (WIDTH * (points.size + 16 * len(points) + 1)), 1),
        )

    def to_all(self, tiles: Array) -> Array:
        results = np.empty((len(tiles), self.count, WIDTH))
        parallel_for(
            lambda start, stop: _to_all(tiles[start:stop], *self._arguments, results[start:stop]),
            len(tiles),
            self.blocks_at_once,
        )
        return results

    def weighted_sums(self, tiles: Array, weights: Array, groups: Array = _ONE_GROUP, count: int = 1) -> Array:
        """similarities @ weights. With each point's group, the sums of `count` groups in turn."""
        if len(tiles) <= self.blocks_at_once:
            return _weighted_sums(tiles, *self._arguments, weights, groups, count)
        # Few pieces, since each thread that finishes one must take the interpreter's lock.
        piece = max(self.blocks_at_once, -(-len(tiles) // (4 * THREADS)))
        parts = map_chunks(
            lambda start, stop: _weighted_sums(tiles[start:stop], *self._arguments, weights, groups, count),
            len(tiles),
            piece,
        )
        return np.concatenate(parts)
