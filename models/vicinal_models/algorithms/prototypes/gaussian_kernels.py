"""The kernels of Gaussian mixtures: densities with full covariance, and the E-step's responsibilities and sums.

`tiles` is (blocks, columns, 16) throughout, and `logs` is (blocks, components, 16).
"""

import math
from typing import NamedTuple, Self

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import add_cross_products, four_sums, load_column, softmax, store_column
from vicinal_models.solvers.densities import HALF_LOG_2PI

# So many blocks' deviations stay in the cache while their products are summed.
_BLOCKS_IN_CACHE = 24
# The mask with a bit for every lane.
_ALL_LANES = (1 << WIDTH) - 1


class FullGaussianTerms(NamedTuple):
    """Gaussians, each of whose log densities is -|whitener @ (row - mean)|^2 / 2 - log_normaliser."""

    # (components, columns).
    means: Array
    # The inverse of each covariance's Cholesky factor, which is lower triangular: (covariances, columns, columns).
    whiteners: Array
    # (covariances,).
    log_normalisers: Array

    @classmethod
    def of(cls, means: Array, covariances: Array) -> Self:
        """Take a covariance for each mean, or one that they all share."""
        factors = np.linalg.cholesky(covariances)
        half_log_determinants = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
        log_normalisers = half_log_determinants + covariances.shape[1] * HALF_LOG_2PI
        return cls(means, np.tril(np.linalg.inv(factors)), log_normalisers)


@kernel
def add_full_gaussian(tiles: Array, means: Array, whiteners: Array, log_normalisers: Array, logs: Array) -> None:
    """Add Gaussian log densities to `logs`, from the fields of `FullGaussianTerms`.

    A row with a missing value gets NaN. The padding is treated like the rows.
    """
    width = tiles.shape[1]
    deviations = np.empty((1, width, WIDTH))
    for component in range(len(means)):
        covariance = min(component, len(whiteners) - 1)
        whitener = whiteners[covariance]
        for block in range(len(tiles)):
            for column in range(width):
                deviation = simd.subtract(load_column(tiles, block, column), means[component, column])
                store_column(deviations, 0, column, deviation)
            # This sums to -2 times the log density.
            squares = simd.splat(2 * log_normalisers[covariance])
            for first in range(0, width, 4):
                # The whitener is triangular, so these four of its rows are 0 past column `first + 3`.
                whitened = four_sums(deviations, 0, whitener, first, min(first + 4, width), False)
                for offset in range(4):
                    if first + offset < width:
                        squares = simd.multiply_add(whitened[offset], whitened[offset], squares)
            total = simd.multiply_add(squares, simd.splat(-0.5), load_column(logs, block, component))
            store_column(logs, block, component, total)


@kernel
def marginalise_missing(tiles: Array, rows: int, means: Array, covariances: Array, logs: Array) -> None:
    """Overwrite the log densities of each row that has missing values with those of the columns that it has.

    `covariances` is (components, columns, columns), or has just one that they all share. Complete rows, and the padding
    from `rows` on, are left alone.
    """
    width = tiles.shape[1]
    present = np.empty(width, np.int64)
    factor = np.empty((width, width))
    whitened = np.empty(width)
    for block in range(len(tiles)):
        complete_lanes = _ALL_LANES
        for column in range(width):
            # Only NaN fails this comparison.
            complete_lanes &= simd.less_equal(load_column(tiles, block, column), np.inf)
        for lane in range(min(WIDTH, rows - block * WIDTH)):
            is_complete = (complete_lanes >> lane) & 1
            if is_complete:
                continue
            count = 0
            for column in range(width):
                if not np.isnan(tiles[block, column, lane]):
                    present[count] = column
                    count += 1
            for component in range(len(means)):
                # A shared covariance is factorised only for the first component.
                if component < len(covariances):
                    _cholesky_of_columns(covariances, component, present, count, factor)
                for i in range(count):
                    whitened[i] = tiles[block, present[i], lane] - means[component, present[i]]
                logs[block, component, lane] = _whiten_to_log_density(factor, count, whitened)


@inline
def _cholesky_of_columns(covariances: Array, component: int, columns: Array, count: int, factor: Array) -> None:
    """Write to `factor` the lower Cholesky factor of one covariance, cut down to the first `count` of `columns`."""
    for i in range(count):
        for j in range(i + 1):
            remainder = covariances[component, columns[i], columns[j]]
            for k in range(j):
                remainder -= factor[i, k] * factor[j, k]
            factor[i, j] = remainder / factor[j, j] if j < i else math.sqrt(remainder)


@inline
def _whiten_to_log_density(factor: Array, count: int, deviations: Array) -> float:
    """Whiten `count` deviations from a mean in place, by forward substitution, and return their log density."""
    log_density = 0.0
    for i in range(count):
        remainder = deviations[i]
        for k in range(i):
            remainder -= factor[i, k] * deviations[k]
        deviations[i] = remainder / factor[i, i]
        log_density -= deviations[i] ** 2 / 2 + math.log(factor[i, i]) + HALF_LOG_2PI
    return log_density


@kernel
def to_responsibilities(logs: Array, weights: Array) -> float:
    """Replace log p(row, component) with the row's weight times p(component | row). Returns the log likelihood.

    `weights` is (blocks, 16), with 0 for the padding, whose responsibilities are then 0 too.
    """
    highest_logs = np.empty(WIDTH)
    totals = np.empty(WIDTH)
    log_likelihood = 0.0
    for block in range(len(logs)):
        highest, total = softmax(logs, block)
        # There is no vector logarithm, so the lanes take turns.
        simd.store(highest_logs, 0, highest)
        simd.store(totals, 0, total)
        for lane in range(WIDTH):
            log_likelihood += weights[block, lane] * (highest_logs[lane] + math.log(totals[lane]))
        for component in range(logs.shape[1]):
            weighted = simd.multiply(load_column(logs, block, component), simd.load(weights, block * WIDTH))
            store_column(logs, block, component, weighted)
    return log_likelihood


@kernel
def add_weighted_sums(
    tiles: Array,
    responsibilities: Array,
    origins: Array,
    is_full: bool,
    masses: Array,
    deviation_sums: Array,
    product_sums: Array,
) -> None:
    """Add each component's responsibilities to its mass, and its weighted deviations and their products to its sums.

    `responsibilities` is (blocks, components, 16), with 0 for the padding. Deviations are from `origins`, which like
    `deviation_sums` is (components, columns). If `is_full`, `product_sums` is (components, columns, columns), and only
    its lower triangles are right. Otherwise it is (components, 1, columns), and gets just the squares.
    """
    component_count, width = origins.shape
    # Each deviation is scaled by the root of its responsibility, so a product of two has the weight once.
    roots = np.empty((_BLOCKS_IN_CACHE, 1, WIDTH))
    # An odd width keeps the blocks from being a power of two apart, which would put them in the same cache sets.
    odd_width = width | 1
    deviations = np.empty((_BLOCKS_IN_CACHE, odd_width, WIDTH))
    for start in range(0, len(tiles), _BLOCKS_IN_CACHE):
        blocks = min(_BLOCKS_IN_CACHE, len(tiles) - start)
        for component in range(component_count):
            for block in range(blocks):
                weights = load_column(responsibilities, start + block, component)
                masses[component] += simd.reduce_sum(weights)
                store_column(roots, block, 0, simd.sqrt(weights))
            for column in range(width):
                total = simd.splat(0.0)
                squares = simd.splat(0.0)
                for block in range(blocks):
                    root = load_column(roots, block, 0)
                    deviation = simd.subtract(load_column(tiles, start + block, column), origins[component, column])
                    scaled = simd.multiply(deviation, root)
                    total = simd.multiply_add(scaled, root, total)
                    squares = simd.multiply_add(scaled, scaled, squares)
                    store_column(deviations, block, column, scaled)
                deviation_sums[component, column] += simd.reduce_sum(total)
                if not is_full:
                    product_sums[component, 0, column] += simd.reduce_sum(squares)
            if is_full:
                add_cross_products(deviations, deviations, 0, blocks, True, product_sums[component])
