"""The scan's sketches: choosing the axes to project on, and writing sketches into tiles. `scan.py` has the theory."""

from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.neighbors.fields import Fields
from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array, aligned_empty
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH

# The numbers of axes that are considered.
_AXIS_COUNTS = (16, 32, 48, 64, 96, 128)
_MIN_SAMPLE_FOR_AXES = 1000
_OVERSAMPLED_AXES = 8
_POWER_ITERATIONS = 2
# Each choice of axes is tried on so many queries, for so many neighbours.
_PROBE_QUERIES = 48
_PROBE_K = 5
# A table of up to so many cells is taken to fit in the processor's cache.
_CACHED_CELLS = 3_000_000

_ROWS_AT_ONCE = 4
_MAX_FLOAT32_SQUARED_NORM = 1e30


class Sketcher(NamedTuple):
    """What turns a point into its sketch: `(point - centre) * factors`, and then the projection on the axes."""

    centre: Array
    factors: Array
    # (blocks, columns, 16): orthonormal axes, sixteen to a block. With no blocks, a sketch keeps every column.
    axes: Array
    # The fraction by which squared norms are shrunk, to cover rounding.
    margin: float


class _ProjectionOption(NamedTuple):
    """One number of axes, and what a search would be like with it. The cheapest sorts first."""

    # For one query, in multiplications of the matrix product.
    cost: float
    axis_count: int
    passes_per_neighbor: int


def principal_axes(sample: Array, point_count: int) -> tuple[Array, int]:
    """Return the axes that make a search cheapest, if any, and how many points then pass the bound for each neighbour.

    `sample` is a centred, scaled sample of the points. The axes are laid out as in `Sketcher`.
    """
    width = sample.shape[1]
    axis_counts = [count for count in _AXIS_COUNTS if 2 * count <= width]
    if not axis_counts or len(sample) < _MIN_SAMPLE_FOR_AXES or not np.isfinite(np.square(sample).sum()):
        return np.empty((0, width, WIDTH)), 1
    axes, projected = _randomised_pca(sample, axis_counts[-1] + _OVERSAMPLED_AXES)
    best = min(_projection_options(sample, projected, axis_counts, point_count))
    blocks = aligned_empty((best.axis_count // WIDTH, width, WIDTH))
    blocks[:] = axes[:, : best.axis_count].reshape(width, len(blocks), WIDTH).swapaxes(0, 1)
    return blocks, best.passes_per_neighbor


def _randomised_pca(sample: Array, axis_count: int) -> tuple[Array, Array]:
    """Return approximate principal axes as (columns, axes), strongest first, and the sample's projection on them."""
    basis = np.random.default_rng(0).normal(size=(sample.shape[1], axis_count))
    for _ in range(_POWER_ITERATIONS):
        basis = np.linalg.qr(sample.T @ (sample @ basis)).Q
    projected = sample @ basis
    rotation = np.linalg.eigh(projected.T @ projected).eigenvectors[:, ::-1]
    return basis @ rotation, projected @ rotation


def _projection_options(
    sample: Array, projected: Array, axis_counts: list[int], point_count: int
) -> list[_ProjectionOption]:
    """Estimate the cost of a query with no projection, and with each number of axes."""
    width = sample.shape[1]
    kth_distances = np.partition(_probe_distances(sample), _PROBE_K, axis=1)[:, [_PROBE_K]]
    squared_norms = np.einsum("ij,ij->i", sample, sample)
    # Measuring a point exactly costs more where it has to come from memory.
    cost_per_cell = 12 if point_count * width < _CACHED_CELLS else 45
    measuring_cost = 4000.0 + width * cost_per_cell

    options = [_ProjectionOption(point_count * width + 15 * measuring_cost, 0, 1)]
    for axis_count in axis_counts:
        kept = projected[:, :axis_count]
        residual_norms = np.sqrt(np.maximum(squared_norms - np.square(kept).sum(axis=1), 0))
        bounds = _probe_distances(np.column_stack([kept, residual_norms]))
        passing = (bounds <= kth_distances).sum(axis=1).mean()
        # Among more points, more pass: in proportion to their number, if the bound is useless.
        exponent = np.clip(np.log(passing / 3) / np.log(len(sample) / 3) * 1.3, 0, 1)
        passing *= (point_count / len(sample)) ** exponent
        cost = point_count * axis_count + (passing + 20) * measuring_cost
        options.append(_ProjectionOption(cost, axis_count, max(2, int(passing / _PROBE_K))))
    return options


def _probe_distances(points: Array) -> Array:
    """Return the squared distances from the first few points to all of them."""
    squared_norms = np.einsum("ij,ij->i", points, points)
    return squared_norms[:_PROBE_QUERIES, None] + squared_norms - 2 * points[:_PROBE_QUERIES] @ points.T


@inline
def _squared_norm(values: Array) -> float:
    vector_stop = len(values) // WIDTH * WIDTH
    sums = simd.splat(0.0)
    for start in range(0, vector_stop, WIDTH):
        sums = simd.multiply_add(simd.load(values, start), simd.load(values, start), sums)
    total = simd.reduce_sum(sums)
    for value in values[vector_stop:]:
        total += value * value
    return total


@inline
def _project_four(centred: Array, axes: Array, projected: Array) -> None:
    """Project `centred`, of (4, columns), on the axes, into `projected`, of (4, axes).

    This does not use BLAS, whose own threads would contend with ours in a user's process.
    """
    width = centred.shape[1]
    axis_count = projected.shape[1]
    for block in range(len(axes)):
        a = b = c = d = simd.splat(0.0)
        for column in range(width):
            loadings = simd.load(axes, (block * width + column) * WIDTH)
            a = simd.multiply_add(simd.splat(centred[0, column]), loadings, a)
            b = simd.multiply_add(simd.splat(centred[1, column]), loadings, b)
            c = simd.multiply_add(simd.splat(centred[2, column]), loadings, c)
            d = simd.multiply_add(simd.splat(centred[3, column]), loadings, d)
        simd.store(projected, block * WIDTH, a)
        simd.store(projected, axis_count + block * WIDTH, b)
        simd.store(projected, 2 * axis_count + block * WIDTH, c)
        simd.store(projected, 3 * axis_count + block * WIDTH, d)


@kernel
def write_sketches(sketcher_fields: Fields, points: Array, multiplier: float, tiles: Array) -> Array:
    """Write the points' sketches, times `multiplier`, into `tiles`, and return their squared norms less the margin.

    `tiles` is float32 of (tiles, at least the sketch's length, lanes), and its last tile is padded with zeros. A point
    that is too far out for float32 gets a sketch of zeros and a norm of minus infinity, so it passes every filter.
    """
    sketcher = Sketcher(*sketcher_fields)
    centre = sketcher.centre
    factors = sketcher.factors
    axes = sketcher.axes
    is_projected = len(axes) > 0
    centred = np.zeros((_ROWS_AT_ONCE, len(centre)))
    projected = np.empty((_ROWS_AT_ONCE, len(axes) * WIDTH))
    sketches = projected if is_projected else centred
    squared_norms = np.empty(_ROWS_AT_ONCE)
    shrunk_norms = np.empty(len(points))
    tiles[-1] = 0
    for start in range(0, len(points), _ROWS_AT_ONCE):
        count = min(_ROWS_AT_ONCE, len(points) - start)
        for row in range(count):
            for column in range(len(centre)):
                centred[row, column] = (points[start + row, column] - centre[column]) * factors[column]
            squared_norms[row] = _squared_norm(centred[row])
            shrunk_norms[start + row] = squared_norms[row] * (1 - sketcher.margin)
            if not squared_norms[row] < _MAX_FLOAT32_SQUARED_NORM:
                centred[row] = 0
                squared_norms[row] = 0
                shrunk_norms[start + row] = -np.inf
        _project_four(centred, axes, projected)
        for row in range(count):
            tile, lane = divmod(start + row, tiles.shape[2])
            for column in range(sketches.shape[1]):
                tiles[tile, column, lane] = multiplier * sketches[row, column]
            if is_projected:
                squared_residual = max(squared_norms[row] - _squared_norm(sketches[row]), 0.0)
                tiles[tile, sketches.shape[1], lane] = multiplier * np.sqrt(squared_residual)
    return shrunk_norms
