"""Tiles: a matrix laid out so that one SIMD instruction serves sixteen rows; and the arithmetic on that layout.

Layout. A matrix of (rows, columns) becomes a C-ordered float64 array of (blocks, columns, 16), with row r at
`[r // 16, :, r % 16]`. So one column of one block is a vector of `simd.py`, with a lane for each row.

Padding. The last block's lanes past the last row are 0 when tiles are made. Arithmetic treats them as rows like any
other, so results may hold anything there. `to_rows` drops them; a sum over rows must first make them 0.

Invariant. Only `add_cross_products` mixes the rows of tiles. Everywhere else, a row's result is the same to the bit in
any batch and in any lane, which BLAS does not promise.
"""

import math
from typing import Any

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, inline_fastmath, kernel
from vicinal_models.compute.simd import WIDTH

# Scores are clipped to this magnitude, so that the difference of any two is finite.
HUGE = 1e300

_CELLS_IN_CACHE = 2**16

# Between these, e^x and the power of two that `exp` scales by are normal float64 numbers.
_MIN_EXPONENT = -708.0
_MAX_EXPONENT = 709.0
_LOG2_E = 1 / math.log(2)
# The Cody-Waite split of ln 2. The first part ends in zero bits, so its product with a small whole number is exact.
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
# The Taylor series of e^x, from the highest power down, as Horner's rule takes it.
_EXP_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(11, -1, -1))


def rows_per_chunk(width: int) -> int:
    """Return how many rows of this width stay in the cache while they are worked on: a multiple of 16."""
    blocks = _CELLS_IN_CACHE // (max(width, 8) * WIDTH)
    return max(blocks, 2) * WIDTH


def tile_count(rows: int) -> int:
    """Return the number of blocks that hold so many rows."""
    return (rows + WIDTH - 1) // WIDTH


def pad_to_tiles(column: Array) -> Array:
    """Lay out one number a row, (rows,), as (blocks, 16) of the same type, padded with zeros."""
    padded = np.zeros(tile_count(len(column)) * WIDTH, column.dtype)
    padded[: len(column)] = column
    return padded.reshape(-1, WIDTH)


def from_rows(matrix: Array) -> Array:
    """Lay out a matrix of (rows, columns) as tiles, padded with zeros."""
    rows, columns = matrix.shape
    blocks = tile_count(rows)
    padded = np.zeros((blocks * WIDTH, columns))
    padded[:rows] = matrix
    return np.ascontiguousarray(padded.reshape(blocks, WIDTH, columns).transpose(0, 2, 1))


def to_rows(tiles: Array, count: int) -> Array:
    """Return the first `count` rows of tiles as a matrix of (count, columns)."""
    by_row = np.ascontiguousarray(tiles.transpose(0, 2, 1))
    return by_row.reshape(len(tiles) * WIDTH, tiles.shape[1])[:count]


def take_rows(tiles: Array, rows: Array) -> Array:
    """Return the rows with these indices as a matrix of (len(rows), columns)."""
    return np.ascontiguousarray(tiles[rows // WIDTH, :, rows % WIDTH])


@kernel
def take_as_tiles(tiles: Array, rows: Array) -> Array:
    """Return the rows with these indices, none of them negative, as new tiles, padded with zeros."""
    blocks = (len(rows) + WIDTH - 1) // WIDTH
    taken = np.zeros((blocks, tiles.shape[1], WIDTH))
    for index in range(len(rows)):
        # Here and below, an unsigned index spares Numba's test for a negative one.
        block = np.uint64(rows[index] // WIDTH)
        lane = np.uint64(rows[index] % WIDTH)
        for column in range(tiles.shape[1]):
            taken[index // WIDTH, column, index % WIDTH] = tiles[block, column, lane]
    return taken


@inline
def load_column(tiles: Array, block: int, column: int) -> Any:
    """Return `tiles[block, column]` as a vector: one column's values in the block's sixteen rows."""
    return simd.load(tiles, (block * tiles.shape[1] + column) * WIDTH)


@inline
def store_column(tiles: Array, block: int, column: int, values: Any) -> None:
    """Write a vector to `tiles[block, column]`."""
    simd.store(tiles, (block * tiles.shape[1] + column) * WIDTH, values)


@inline_fastmath
def dot(first: Array, second: Array) -> Any:
    """Return the dot product of two flat arrays, in their own precision and in any order. `second` may be longer."""
    total = first.dtype.type(0)
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@inline
def sum_of(numbers: Array, start: int, stop: int) -> float:
    """Return the sum of `numbers[start:stop]`, of a flat float64 array. It reads nothing else, so needs no padding."""
    total = 0.0
    if stop - start >= 2 * WIDTH:
        lane_sums = simd.splat(0.0)
        while start + WIDTH <= stop:
            lane_sums = simd.add(lane_sums, simd.load(numbers, start))
            start += WIDTH
        total = simd.reduce_sum(lane_sums)
    for index in range(np.uint64(start), np.uint64(stop)):
        total += numbers[index]
    return total


@inline
def exp(exponents: Any) -> Any:
    """Return `e ** exponents[i]` in each lane, to a relative error of 1e-14.

    It is 0 for NaN and from -708 down, and stops growing at 709, so it is always finite. It writes each exponent as
    k ln 2 + r, with k whole and r near 0, and returns 2^k e^r.
    """
    clipped = simd.minimum(simd.maximum(exponents, _MIN_EXPONENT), _MAX_EXPONENT)
    doublings = simd.rint(simd.multiply(clipped, _LOG2_E))
    remainder = simd.subtract(clipped, simd.multiply(doublings, _LN2_HIGH))
    remainder = simd.subtract(remainder, simd.multiply(doublings, _LN2_LOW))
    series = simd.splat(0.0)
    for coefficient in _EXP_COEFFICIENTS:
        series = simd.multiply_add(series, remainder, coefficient)
    is_above_underflow = simd.less(_MIN_EXPONENT, exponents)
    return simd.where(is_above_underflow, simd.multiply(series, simd.power_of_two(doublings)), 0.0)


@inline
def tanh(values: Any) -> Any:
    """Return `tanh(values[i])` in each lane, as 1 - 2 / (e^2x + 1), to an absolute error of 1e-14. NaN gives -1."""
    denominator = simd.add(exp(simd.add(values, values)), 1.0)
    return simd.subtract(1.0, simd.divide(2.0, denominator))


@inline
def _add_term(sums: Any, values: Any, number: float, as_distance: bool) -> Any:
    """Return `sums[i] + values[i] * number` in each lane, or for a distance `sums[i] + (values[i] - number) ** 2`."""
    if as_distance:
        differences = simd.subtract(values, number)
        return simd.multiply_add(differences, differences, sums)
    return simd.multiply_add(values, number, sums)


@inline
def four_sums(tiles: Array, block: int, matrix: Array, first: int, depth: int, as_distance: bool) -> Any:
    """Return four vectors: a block's dot products with, or squared distances to, rows `first` to `first + 3`.

    Those are rows of `matrix`, a plain (rows, columns) array, whose last row stands in for any past its end. The sums
    go over the first `depth` columns, in order. Four at once share each load, and keep the processor's adders busy.
    """
    last = len(matrix) - 1
    row0 = np.uint64(first)
    row1 = np.uint64(min(first + 1, last))
    row2 = np.uint64(min(first + 2, last))
    row3 = np.uint64(min(first + 3, last))
    sums0 = sums1 = sums2 = sums3 = simd.splat(0.0)
    for column in range(depth):
        values = load_column(tiles, block, column)
        sums0 = _add_term(sums0, values, matrix[row0, column], as_distance)
        sums1 = _add_term(sums1, values, matrix[row1, column], as_distance)
        sums2 = _add_term(sums2, values, matrix[row2, column], as_distance)
        sums3 = _add_term(sums3, values, matrix[row3, column], as_distance)
    return sums0, sums1, sums2, sums3


@kernel
def product(tiles: Array, weights: Array, biases: Array) -> Array:
    """Return `rows @ weights.T + biases` as tiles of (blocks, outputs, 16).

    `weights` is (outputs, columns), and `biases` is (outputs,). Padding of zeros comes out as the biases.
    """
    results = np.empty((len(tiles), len(weights), WIDTH))
    for block in range(len(tiles)):
        for first in range(0, len(weights), 4):
            sums = four_sums(tiles, block, weights, first, tiles.shape[1], False)
            for offset in range(4):
                output = first + offset
                if output < len(weights):
                    store_column(results, block, output, simd.add(sums[offset], biases[output]))
    return results


@kernel
def squared_distances(tiles: Array, points: Array) -> Array:
    """Return each row's squared Euclidean distance to each of (points, columns), as tiles of (blocks, points, 16).

    It squares differences, and does not expand the square, so data far from the origin loses no precision.
    """
    results = np.empty((len(tiles), len(points), WIDTH))
    for block in range(len(tiles)):
        for first in range(0, len(points), 4):
            sums = four_sums(tiles, block, points, first, tiles.shape[1], True)
            for offset in range(4):
                if first + offset < len(points):
                    store_column(results, block, first + offset, sums[offset])
    return results


@inline
def add_cross_products(left: Array, right: Array, start: int, stop: int, lower_only: bool, sums: Array) -> None:
    """Add `left.T @ right` to `sums`, over the rows in blocks `start` to `stop` of two sets of tiles.

    `sums` is (left's columns, right's columns). Padding is summed too, so it must be 0 in one and finite in the other.
    With `lower_only`, entries above the diagonal may or may not be added to. It works on a patch of 2 by 4 entries at a
    time, whose eight sums stay in registers; at an edge, the last column repeats and the repeats are dropped.
    """
    height, width = sums.shape
    for top in range(0, height, 2):
        bottom = min(top + 1, height - 1)
        columns_needed = min(width, top + 2) if lower_only else width
        for first in range(0, columns_needed, 4):
            columns = first, min(first + 1, width - 1), min(first + 2, width - 1), min(first + 3, width - 1)
            top0 = top1 = top2 = top3 = simd.splat(0.0)
            bottom0 = bottom1 = bottom2 = bottom3 = simd.splat(0.0)
            for block in range(start, stop):
                top_values = load_column(left, block, top)
                bottom_values = load_column(left, block, bottom)
                right_values = load_column(right, block, columns[0])
                top0 = simd.multiply_add(top_values, right_values, top0)
                bottom0 = simd.multiply_add(bottom_values, right_values, bottom0)
                right_values = load_column(right, block, columns[1])
                top1 = simd.multiply_add(top_values, right_values, top1)
                bottom1 = simd.multiply_add(bottom_values, right_values, bottom1)
                right_values = load_column(right, block, columns[2])
                top2 = simd.multiply_add(top_values, right_values, top2)
                bottom2 = simd.multiply_add(bottom_values, right_values, bottom2)
                right_values = load_column(right, block, columns[3])
                top3 = simd.multiply_add(top_values, right_values, top3)
                bottom3 = simd.multiply_add(bottom_values, right_values, bottom3)
            patch = (top0, top1, top2, top3, bottom0, bottom1, bottom2, bottom3)
            for entry in range(8):
                row = top + entry // 4
                column = first + entry % 4
                if row < height and column < width:
                    sums[row, column] += simd.reduce_sum(patch[entry])


@inline
def softmax(tiles: Array, block: int) -> Any:
    """Replace the scores in each of a block's rows with their softmax. Scores are clipped to ±HUGE; NaN is -HUGE.

    Returns two vectors: each row's highest score, and its sum of `exp(score - highest)`.
    """
    highest = simd.splat(-HUGE)
    for column in range(tiles.shape[1]):
        clipped = simd.minimum(simd.maximum(load_column(tiles, block, column), -HUGE), HUGE)
        store_column(tiles, block, column, clipped)
        highest = simd.maximum(clipped, highest)
    total = simd.splat(0.0)
    for column in range(tiles.shape[1]):
        unnormalised = exp(simd.subtract(load_column(tiles, block, column), highest))
        total = simd.add(total, unnormalised)
        store_column(tiles, block, column, unnormalised)
    reciprocal = simd.divide(1.0, total)
    for column in range(tiles.shape[1]):
        store_column(tiles, block, column, simd.multiply(load_column(tiles, block, column), reciprocal))
    return highest, total


@kernel
def log_sum_exp(tiles: Array, starts: Array) -> Array:
    """Return each row's `log(sum(exp(x)))` over each group of columns, as tiles of (blocks, groups, 16).

    Group g has the columns from `starts[g]` to `starts[g + 1]`. NaN counts as -inf, which is also the result for an
    empty group. No value may be +inf.
    """
    group_count = len(starts) - 1
    results = np.empty((len(tiles), group_count, WIDTH))
    lane_totals = np.empty(WIDTH)
    for block in range(len(tiles)):
        for group in range(group_count):
            start = starts[group]
            stop = starts[group + 1]
            highest = simd.splat(-np.inf)
            for column in range(start, stop):
                highest = simd.maximum(load_column(tiles, block, column), highest)
            store_column(results, block, group, highest)
            if stop - start <= 1:
                continue
            total = simd.splat(0.0)
            for column in range(start, stop):
                total = simd.add(total, exp(simd.subtract(load_column(tiles, block, column), highest)))
            # There is no vector logarithm, so the lanes take turns.
            simd.store(lane_totals, 0, total)
            for lane in range(WIDTH):
                results[block, group, lane] += math.log(lane_totals[lane])
    return results
