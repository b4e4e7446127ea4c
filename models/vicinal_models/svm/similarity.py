"""The kernel functions of kernel methods, called similarities here to keep them apart from compiled kernels."""

from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from vicinal_models import lanes
from vicinal_models import tiles as tiling
from vicinal_models.kernels import THREADS, Array, each_piece, kernel, spread, step
from vicinal_models.lanes import WIDTH

LINEAR, RBF, POLYNOMIAL, SIGMOID = range(4)
KINDS = {"linear": LINEAR, "rbf": RBF, "polynomial": POLYNOMIAL, "poly": POLYNOMIAL, "sigmoid": SIGMOID}
KernelName = Literal["rbf", "linear", "polynomial", "poly", "sigmoid"]
Gamma = Annotated[float | None, Field(gt=0, le=1e300)]

_PRODUCTS_AT_ONCE = 2**23


class Similarity(NamedTuple):
    """a.b; exp(-gamma |a - b|^2); (gamma a.b + offset)^degree; or tanh(gamma a.b + offset)."""

    kind: int
    gamma: float
    offset: float = 0.0
    degree: int = 3


@step
def _of_products(products: Any, squares: Any, square: Any, similarity: Similarity) -> Any:
    if similarity.kind == LINEAR:
        return products
    if similarity.kind == RBF:
        distances = lanes.maximum(lanes.multiply_add(products, lanes.splat(-2.0), lanes.add(squares, square)), 0.0)
        return tiling.exp(lanes.multiply(distances, -similarity.gamma))
    base = lanes.multiply_add(products, lanes.splat(similarity.gamma), lanes.splat(similarity.offset))
    if similarity.kind == SIGMOID:
        return tiling.tanh(base)
    power = base
    for _ in range(similarity.degree - 1):
        power = lanes.multiply(power, base)
    return power


@step
def _squares(tiles: Array, block: int) -> Any:
    squares = lanes.splat(0.0)
    for column in range(tiles.shape[1]):
        squares = lanes.multiply_add(tiling.get(tiles, block, column), tiling.get(tiles, block, column), squares)
    return squares


@step
def _to_four(
    tiles: Array, block: int, squares: Any, points: Array, own: Array, first: int, similarity: Similarity
) -> Any:
    (a, b, c, d), last = tiling.four_sums(tiles, block, points, first, tiles.shape[1], False), len(points) - 1
    return (
        _of_products(a, squares, own[first], similarity),
        _of_products(b, squares, own[min(first + 1, last)], similarity),
        _of_products(c, squares, own[min(first + 2, last)], similarity),
        _of_products(d, squares, own[min(first + 3, last)], similarity),
    )


@kernel
def to_themselves(tiles: Array, similarity: Similarity) -> Array:
    """(2, rows with their padding): each row's squared length, and its similarity to itself."""
    found = np.empty((2, len(tiles) * WIDTH))
    for block in range(len(tiles)):
        squares = _squares(tiles, block)
        lanes.store(found, block * WIDTH, squares)
        lanes.store(found, (len(tiles) + block) * WIDTH, _of_products(squares, squares, squares, similarity))
    return found


@kernel
def fill_lines(tiles: Array, squares: Array, rows: Array, similarity: Similarity, lines: Array, slots: Array) -> None:
    """`lines[slots[i]]` gets the similarities of row `rows[i]` to every row."""
    points, own = np.empty((len(rows), tiles.shape[1])), squares[rows]
    for at in range(len(rows)):
        for column in range(tiles.shape[1]):
            points[at, column] = tiles[rows[at] // WIDTH, column, rows[at] % WIDTH]
    for block in range(len(tiles)):
        for first in range(0, len(rows), 4):
            four = _to_four(tiles, block, lanes.load(squares, block * WIDTH), points, own, first, similarity)
            for at in range(4):
                if first + at < len(rows):
                    lanes.store(lines, slots[first + at] * lines.shape[1] + block * WIDTH, four[at])


@kernel
def _to_all(tiles: Array, points: Array, own: Array, similarity: Similarity, results: Array) -> None:
    for block in range(len(tiles)):
        squares = _squares(tiles, block)
        for first in range(0, len(points), 4):
            four = _to_four(tiles, block, squares, points, own, first, similarity)
            for at in range(4):
                if first + at < len(points):
                    tiling.put(results, block, first + at, four[at])


@kernel
def _weighted_sums(
    tiles: Array, points: Array, own: Array, similarity: Similarity, weights: Array, groups: Array, count: int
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
                            lanes.splat(weights[first + at, output]),
                            tiling.get(sums, block, start + output),
                        )
                        tiling.put(sums, block, start + output, lanes.multiply_add(four[at], weight, total))
    return sums


_ONE_GROUP = np.empty(0, np.int32)


class Points:
    """Such as support vectors or centres. Their similarities to rows come from blocked matrix products."""

    def __init__(self, points: Array, similarity: Similarity) -> None:
        self._arguments = points, np.einsum("ij,ij->i", points, points), similarity
        self.count, self.blocks_at_once = (
            len(points),
            max(_PRODUCTS_AT_ONCE // (WIDTH * (points.size + 16 * len(points) + 1)), 1),
        )

    def to_all(self, tiles: Array) -> Array:
        results = np.empty((len(tiles), self.count, WIDTH))
        spread(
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
        parts = each_piece(
            lambda start, stop: _weighted_sums(tiles[start:stop], *self._arguments, weights, groups, count),
            len(tiles),
            piece,
        )
        return np.concatenate(parts)
