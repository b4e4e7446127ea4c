"""Gaussians with full covariance, on tiles: their densities, and the statistics that EM needs."""

import math

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import add_cross_products, four_sums, load_column, softmax, store_column
from vicinal_models.solvers.densities import HALF_LOG_2PI

_BLOCKS_AT_ONCE = 24


def whitening(covariances: Array) -> tuple[Array, Array]:
    """For each covariance: the lower triangular matrix that undoes it, and the log of its normaliser."""
    factors = np.linalg.cholesky(covariances)
    log_norms = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1) + covariances.shape[1] * HALF_LOG_2PI
    return np.tril(np.linalg.inv(factors)), log_norms


@kernel
def add_densities(tiles: Array, means: Array, whiteners: Array, log_norms: Array, logs: Array) -> None:
    """There is a whitener for each mean, or one for all. A row with a gap gets NaN."""
    width = tiles.shape[1]
    offsets = np.empty((1, width, WIDTH))
    for component in range(len(means)):
        own = min(component, len(whiteners) - 1)
        whitener = whiteners[own]
        for block in range(len(tiles)):
            for column in range(width):
                store_column(
                    offsets, 0, column, simd.subtract(load_column(tiles, block, column), means[component, column])
                )
            squares = simd.splat(2 * log_norms[own])
            for first in range(0, width, 4):
                z = four_sums(offsets, 0, whitener, first, min(first + 4, width), False)
                for at in range(4):
                    if first + at < width:
                        squares = simd.multiply_add(z[at], z[at], squares)
            store_column(
                logs,
                block,
                component,
                simd.multiply_add(squares, simd.splat(-0.5), load_column(logs, block, component)),
            )


@kernel
def mend_gaps(tiles: Array, rows: int, means: Array, covariances: Array, logs: Array) -> None:
    """Set the log densities of each row that has gaps to those of the columns that it has."""
    width = tiles.shape[1]
    present, factor, z = np.empty(width, np.int64), np.empty((0, 0)), np.empty(width)
    for block in range(len(tiles)):
        is_whole = (1 << WIDTH) - 1
        for column in range(width):
            is_whole &= simd.less_equal(load_column(tiles, block, column), np.inf)
        for lane in range(min(WIDTH, rows - block * WIDTH)):
            if is_whole >> lane & 1:
                continue
            count, factor = 0, factor if len(factor) else np.empty((width, width))
            for column in range(width):
                present[count] = column
                count += tiles[block, column, lane] == tiles[block, column, lane]
            for component in range(len(means)):
                total = 0.0
                for i in range(count):
                    # Cholesky's factor, a line at a time. A tied covariance needs it once.
                    for j in range(i + 1 if component < len(covariances) else 0):
                        rest = covariances[component, present[i], present[j]]
                        for k in range(j):
                            rest -= factor[i, k] * factor[j, k]
                        factor[i, j] = rest / factor[j, j] if j < i else math.sqrt(rest)
                    rest = tiles[block, present[i], lane] - means[component, present[i]]
                    for k in range(i):
                        rest -= factor[i, k] * z[k]
                    z[i] = rest / factor[i, i]
                    total -= z[i] ** 2 / 2 + math.log(factor[i, i]) + HALF_LOG_2PI
                logs[block, component, lane] = total


@kernel
def share_out(logs: Array, weights: Array) -> float:
    """Turn log joints into each row's weight, shared among the components. Returns the log likelihood."""
    found, total = np.empty((2, WIDTH)), 0.0
    for block in range(len(logs)):
        top, divisor = softmax(logs, block)
        simd.store(found, 0, top)
        simd.store(found, WIDTH, divisor)
        for lane in range(WIDTH):
            total += weights[block, lane] * (found[0, lane] + math.log(found[1, lane]))
        for component in range(logs.shape[1]):
            store_column(
                logs,
                block,
                component,
                simd.multiply(load_column(logs, block, component), simd.load(weights, block * WIDTH)),
            )
    return total


@kernel
def scatter(tiles: Array, shares: Array, means: Array, full: bool) -> tuple[Array, Array, Array]:
    """For each component: its weight; and the weighted sums of the offsets from its mean, and of their products.

    Of the products, only the lower triangle is right; or, unless `full`, there is just the diagonal.
    """
    count, width = means.shape
    masses, shifts, products = np.zeros(count), np.zeros((count, width)), np.zeros((count, width if full else 1, width))
    # One more column keeps the blocks from being a power of two apart, which caches suffer from.
    offsets, roots = np.empty((_BLOCKS_AT_ONCE, width | 1, WIDTH)), np.empty((_BLOCKS_AT_ONCE, 1, WIDTH))
    for start in range(0, len(tiles), _BLOCKS_AT_ONCE):
        blocks = min(_BLOCKS_AT_ONCE, len(tiles) - start)
        for component in range(count):
            for block in range(blocks):
                masses[component] += simd.reduce_sum(load_column(shares, start + block, component))
                store_column(roots, block, 0, simd.sqrt(load_column(shares, start + block, component)))
            for column in range(width):
                shift = squares = simd.splat(0.0)
                for block in range(blocks):
                    root = load_column(roots, block, 0)
                    offset = simd.multiply(
                        simd.subtract(load_column(tiles, start + block, column), means[component, column]), root
                    )
                    shift, squares = (
                        simd.multiply_add(offset, root, shift),
                        simd.multiply_add(offset, offset, squares),
                    )
                    store_column(offsets, block, column, offset)
                shifts[component, column] += simd.reduce_sum(shift)
                if not full:
                    products[component, 0, column] += simd.reduce_sum(squares)
            if full:
                add_cross_products(offsets, offsets, 0, blocks, True, products[component])
    return masses, shifts, products
