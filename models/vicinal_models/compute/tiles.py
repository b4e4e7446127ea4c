"""Matrices laid out so that one instruction serves sixteen rows, and the arithmetic on them.

Tiles have the shape (blocks, columns, 16): row r is at [r // 16, :, r % 16], and the last block is padded.
No operation here mixes rows, so a row's result is the same to the bit in any batch. BLAS does not promise that.
"""

import math
from typing import Any

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, inline_fastmath, kernel
from vicinal_models.compute.simd import WIDTH

HUGE = 1e300

_CELLS_IN_CACHE = 2**16
_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10


def rows_per_chunk(width: int) -> int:
    """Return how many rows of this width stay in the cache while they are worked on: a multiple of 16."""
    return max(_CELLS_IN_CACHE // (max(width, 8) * WIDTH), 2) * WIDTH


def tile_count(rows: int) -> int:
    return -(-rows // WIDTH)


def pad_to_tiles(column: Array) -> Array:
    """One number for each row as (blocks, 16), with zeros after the last."""
    room = np.zeros(tile_count(len(column)) * WIDTH, column.dtype)
    room[: len(column)] = column
    return room.reshape(-1, WIDTH)


def to_rows(tiles: Array, count: int) -> Array:
    return np.ascontiguousarray(tiles.transpose(0, 2, 1)).reshape(len(tiles) * WIDTH, tiles.shape[1])[:count]


def from_rows(matrix: Array) -> Array:
    room = np.zeros((tile_count(len(matrix)), WIDTH, matrix.shape[1]))
    room.reshape(len(room) * WIDTH, matrix.shape[1])[: len(matrix)] = matrix
    return np.ascontiguousarray(room.transpose(0, 2, 1))


def take_rows(tiles: Array, rows: Array) -> Array:
    """Some rows, as a plain matrix."""
    return np.ascontiguousarray(tiles[rows // WIDTH, :, rows % WIDTH])


@kernel
def take_as_tiles(tiles: Array, rows: Array) -> Array:
    some = np.zeros((-(-len(rows) // WIDTH), tiles.shape[1], WIDTH))
    for at in range(len(rows)):
        block, lane = np.uint64(rows[at] // WIDTH), np.uint64(rows[at] % WIDTH)
        for column in range(tiles.shape[1]):
            some[at // WIDTH, column, at % WIDTH] = tiles[block, column, lane]
    return some


@inline
def load_column(tiles: Array, block: int, column: int) -> Any:
    return simd.load(tiles, (block * tiles.shape[1] + column) * WIDTH)


@inline
def store_column(tiles: Array, block: int, column: int, values: Any) -> None:
    simd.store(tiles, (block * tiles.shape[1] + column) * WIDTH, values)


@inline_fastmath
def dot(first: Array, second: Array) -> Any:
    """In the arrays' own precision, over the first's length."""
    total = first.dtype.type(0)
    for at in range(len(first)):
        total += first[at] * second[at]
    return total


@inline
def sum_of(numbers: Array, start: int, stop: int) -> float:
    total = 0.0
    if stop - start >= 2 * WIDTH:
        sums = simd.splat(0.0)
        while start + WIDTH <= stop:
            sums, start = simd.add(sums, simd.load(numbers, start)), start + WIDTH
        total = simd.total(sums)
    for at in range(np.uint64(start), np.uint64(stop)):
        total += numbers[at]
    return total


@inline
def exp(powers: Any) -> Any:
    """Right to 1e-14. It is 0 below -708 and for NaN, and stops growing at 709."""
    bounded = simd.minimum(simd.maximum(powers, -708.0), 709.0)
    twos = simd.rounded(simd.multiply(bounded, 1 / math.log(2)))
    rest = simd.subtract(simd.subtract(bounded, simd.multiply(twos, _LN2_HIGH)), simd.multiply(twos, _LN2_LOW))
    series = simd.splat(0.0)
    for coefficient in _SERIES:
        series = simd.multiply_add(series, rest, simd.splat(coefficient))
    return simd.where(simd.below(-708.0, powers), simd.multiply(series, simd.two_to(twos)), 0.0)


@inline
def tanh(values: Any) -> Any:
    return simd.subtract(1.0, simd.divide(2.0, simd.add(exp(simd.add(values, values)), 1.0)))


@inline
def _term(total: Any, values: Any, number: float, squared_gap: bool) -> Any:
    if squared_gap:
        gap = simd.subtract(values, number)
        return simd.multiply_add(gap, gap, total)
    return simd.multiply_add(values, simd.splat(number), total)


@inline
def four_sums(tiles: Array, block: int, matrix: Array, first: int, depth: int, squared_gap: bool) -> Any:
    """A block's products with, or squared distances to, four rows of `matrix`. Its last row fills in past its end."""
    last = len(matrix) - 1
    rows = np.uint64(first), np.uint64(min(first + 1, last)), np.uint64(min(first + 2, last))
    fourth = np.uint64(min(first + 3, last))
    a = b = c = d = simd.splat(0.0)
    for column in range(depth):
        values = load_column(tiles, block, column)
        a = _term(a, values, matrix[rows[0], column], squared_gap)
        b = _term(b, values, matrix[rows[1], column], squared_gap)
        c = _term(c, values, matrix[rows[2], column], squared_gap)
        d = _term(d, values, matrix[fourth, column], squared_gap)
    return a, b, c, d


@inline
def _against_rows(tiles: Array, matrix: Array, offsets: Array, squared_gap: bool, results: Array) -> None:
    for block in range(len(tiles)):
        for first in range(0, len(matrix), 4):
            sums = four_sums(tiles, block, matrix, first, tiles.shape[1], squared_gap)
            for at in range(4):
                if first + at < len(matrix):
                    store_column(
                        results,
                        block,
                        first + at,
                        sums[at] if squared_gap else simd.add(sums[at], offsets[first + at]),
                    )


@kernel
def product(tiles: Array, weights: Array, biases: Array) -> Array:
    """rows @ weights.T + biases."""
    results = np.empty((len(tiles), len(weights), WIDTH))
    _against_rows(tiles, weights, biases, False, results)
    return results


@kernel
def squared_distances(tiles: Array, points: Array) -> Array:
    """From plain differences, so that no offset costs precision."""
    results = np.empty((len(tiles), len(points), WIDTH))
    _against_rows(tiles, points, np.empty(0), True, results)
    return results


@inline
def add_cross_products(left: Array, right: Array, start: int, stop: int, lower_only: bool, sums: Array) -> None:
    """sums += left.T @ right, over some blocks. With `lower_only`, entries above the diagonal are unreliable."""
    height, width = sums.shape
    for top in range(0, height, 2):
        under = min(top + 1, height - 1)
        for first in range(0, min(width, top + 2) if lower_only else width, 4):
            columns = first, min(first + 1, width - 1), min(first + 2, width - 1), min(first + 3, width - 1)
            a = b = c = d = e = f = g = h = simd.splat(0.0)
            for block in range(start, stop):
                upper, lower = load_column(left, block, top), load_column(left, block, under)
                other = load_column(right, block, columns[0])
                a, e = simd.multiply_add(upper, other, a), simd.multiply_add(lower, other, e)
                other = load_column(right, block, columns[1])
                b, f = simd.multiply_add(upper, other, b), simd.multiply_add(lower, other, f)
                other = load_column(right, block, columns[2])
                c, g = simd.multiply_add(upper, other, c), simd.multiply_add(lower, other, g)
                other = load_column(right, block, columns[3])
                d, h = simd.multiply_add(upper, other, d), simd.multiply_add(lower, other, h)
            totals = (a, b, c, d, e, f, g, h)
            for at in range(8):
                if top + at // 4 < height and first + at % 4 < width:
                    sums[top + at // 4, first + at % 4] += simd.total(totals[at])


@inline
def softmax(tiles: Array, block: int) -> Any:
    """Softmax across a block's columns, in place. Returns what was subtracted, and the sum that divided."""
    top, total = simd.splat(-HUGE), simd.splat(0.0)
    for column in range(tiles.shape[1]):
        store_column(tiles, block, column, simd.minimum(simd.maximum(load_column(tiles, block, column), -HUGE), HUGE))
        top = simd.maximum(load_column(tiles, block, column), top)
    for column in range(tiles.shape[1]):
        share = exp(simd.subtract(load_column(tiles, block, column), top))
        total = simd.add(total, share)
        store_column(tiles, block, column, share)
    inverse = simd.divide(1.0, total)
    for column in range(tiles.shape[1]):
        store_column(tiles, block, column, simd.multiply(load_column(tiles, block, column), inverse))
    return top, total


@kernel
def log_sum_exp(tiles: Array, starts: Array) -> Array:
    """log(sum(exp)) of each run of columns, from `starts[i]` to `starts[i + 1]`."""
    results, totals = np.empty((len(tiles), len(starts) - 1, WIDTH)), np.empty(WIDTH)
    for block in range(len(tiles)):
        for run in range(len(starts) - 1):
            top, total = simd.splat(-np.inf), simd.splat(0.0)
            for column in range(starts[run], starts[run + 1]):
                top = simd.maximum(load_column(tiles, block, column), top)
            store_column(results, block, run, top)
            if starts[run + 1] - starts[run] > 1:
                for column in range(starts[run], starts[run + 1]):
                    total = simd.add(total, exp(simd.subtract(load_column(tiles, block, column), top)))
                simd.store(totals, 0, total)
                for lane in range(WIDTH):
                    results[block, run, lane] += math.log(totals[lane])
    return results
