"""An exact Euclidean index for many dimensions, where a kd-tree stops pruning.

Each point has a float32 sketch: its centred, scaled coordinates or, where the data has few strong
directions, its projection on those and the length of the rest. Sketches are no farther apart than their
points, so a matrix product of sketches gives a lower bound for every distance.

The product gives |p|^2 + |q|^2 - 2 p.q. With u = 2^-24, rounding the m coordinates and summing err by less
than (m + 4) u (|p| + |q|)^2. The rest's length, a root of a float64 difference over D columns, is off by
less than sqrt(4 D 2^-53) |p|. Both are covered by shrinking |p|^2 and |q|^2 by `_margin`. So float32 only
filters, and every distance that decides is the kd-tree's own, to the bit.
"""

import numpy as np

from vicinal_models.algorithms.neighbors import scan_search
from vicinal_models.algorithms.neighbors.measure import Measure
from vicinal_models.algorithms.neighbors.products import TILE_POINTS, TILE_QUERIES
from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array, aligned_empty
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.parallel import parallel_for
from vicinal_models.compute.simd import WIDTH

_SAMPLE = 2048
_DEPTHS = (16, 32, 48, 64, 96, 128)
_CACHED_CELLS = 3_000_000
_QUERIES_AT_ONCE = 32 * TILE_QUERIES


class Scan:
    def __init__(self, points: Array, members: Array, measure: Measure) -> None:
        self._rows = points if len(members) == len(points) else points[members]
        self._weights, self._caps = measure.weights, measure.caps
        # A category adds nothing to a sketch, which leaves the bound a lower one.
        numeric = np.where(np.isinf(measure.caps), measure.weights, 0)
        sample = self._rows[:: max(1, len(members) // _SAMPLE)][:_SAMPLE]
        self._centre = np.median(sample[:: 1 + len(sample) // 128], axis=0)
        widest = np.abs((sample - self._centre) * numeric).max()
        self._scale = 1 / widest if 1e-140 < widest < 1e140 else 1.0
        self._factors = numeric * self._scale
        self._axes, self._slack = _principal_axes((sample - self._centre) * self._factors, len(members))
        self._depth = len(self._axes) * WIDTH + 1 if len(self._axes) else points.shape[1]
        self._margin = 4 * (self._depth + 8) * 2.0**-24 + 8 * (points.shape[1] * 2.0**-51) ** 0.5
        self._tiles = aligned_empty((-(-len(members) // TILE_POINTS), self._depth + 1, TILE_POINTS), np.float32)

        def fill(start: int, stop: int) -> None:
            tiles = self._tiles[start // TILE_POINTS : -(-stop // TILE_POINTS)]
            own_terms = self._sketch(self._rows[start:stop], 1.0, tiles)
            tiles[:, -1] = np.resize(np.maximum(own_terms, -1e38), (len(tiles), TILE_POINTS))

        parallel_for(fill, len(members), max(1, 2**13 // points.shape[1]) * TILE_POINTS)
        self.cost = 1500 + len(members) * (self._depth + 4) // 40

    def order(self, queries: Array) -> Array:
        return np.arange(len(queries))

    def piece(self, queries: int, k: int, threads: int) -> int:
        even_share = -(-queries // (threads * TILE_QUERIES)) * TILE_QUERIES
        return min(_QUERIES_AT_ONCE, max(even_share, 100_000 // self.cost), max(1, 2**18 // k))

    def search(self, alive: Array, queries: Array, order: Array, k: int, limits: Array) -> tuple[Array, Array, Array]:
        queries = queries[order[:_QUERIES_AT_ONCE]]
        sketches = np.empty((-(-len(queries) // TILE_QUERIES), self._depth, TILE_QUERIES), np.float32)
        own_terms = self._sketch(queries, -2.0, sketches)
        return scan_search.search(
            self._tiles, self._rows, self._weights, self._caps, self._scale, self._slack,
            alive, queries, sketches, own_terms, k, limits,
        )  # fmt: skip

    def to_all(self, query: Array) -> Array:
        return scan_search.to_all(self._rows, self._weights, self._caps, query)

    def points_at(self, points: Array) -> Array:
        return self._rows[points]

    def _sketch(self, rows: Array, factor: float, tiles: Array) -> Array:
        return _sketches(rows, self._centre, self._factors, self._axes, self._margin, factor, tiles)


def _principal_axes(sample: Array, count: int) -> tuple[Array, int]:
    """The axes that make a search cheapest, if any, and how many points then pass for each neighbour.

    They come sixteen at a time, in the shape (sixteens, columns, 16).
    """
    width = sample.shape[1]
    depths = [depth for depth in _DEPTHS if 2 * depth <= width]
    if not depths or len(sample) < 1000 or not np.isfinite(np.square(sample).sum()):
        return np.empty((0, width, WIDTH)), 1
    axes = np.random.default_rng(0).normal(size=(width, depths[-1] + 8))
    for _ in range(2):
        axes = np.linalg.qr(sample.T @ (sample @ axes))[0]
    along = sample @ axes
    turn = np.linalg.eigh(along.T @ along)[1][:, ::-1]
    axes, along = axes @ turn, along @ turn

    def squared_distances(points: Array) -> Array:
        squares = np.einsum("ij,ij->i", points, points)
        return squares[:48, None] + squares - 2 * points[:48] @ points.T

    fifth = np.partition(squared_distances(sample), 5, axis=1)[:, 5:6]
    squares = np.einsum("ij,ij->i", sample, sample)
    # Costs are in multiplications of the product. Measuring a point costs more where it comes from memory.
    measuring = 4000.0 + width * (12 if count * width < _CACHED_CELLS else 45)
    options = [(count * width + 15 * measuring, 0, 1)]
    for depth in depths:
        rest = np.sqrt(np.maximum(squares - np.square(along[:, :depth]).sum(axis=1), 0))
        passing = (squared_distances(np.column_stack([along[:, :depth], rest])) <= fifth).sum(axis=1).mean()
        # Among more points, more pass: as many as there are points, if the bound is useless.
        passing *= (count / len(sample)) ** np.clip(np.log(passing / 3) / np.log(len(sample) / 3) * 1.3, 0, 1)
        options.append((count * depth + (passing + 20) * measuring, depth, max(2, int(passing / 5))))
    _, depth, slack = min(options)
    chosen = aligned_empty((depth // WIDTH, width, WIDTH))
    chosen[:] = axes[:, :depth].reshape(width, len(chosen), WIDTH).swapaxes(0, 1)
    return chosen, slack


@inline
def _squared_length(values: Array) -> float:
    sums, whole = simd.splat(0.0), len(values) // WIDTH * WIDTH
    for start in range(0, whole, WIDTH):
        sums = simd.multiply_add(simd.load(values, start), simd.load(values, start), sums)
    total = simd.reduce_sum(sums)
    for value in values[whole:]:
        total += value * value
    return total


@inline
def _project_four(centred: Array, axes: Array, projected: Array) -> None:
    """Not by BLAS, whose own threads would contend with ours in a user's process."""
    width, depth = centred.shape[1], projected.shape[1]
    for part in range(len(axes)):
        a = b = c = d = simd.splat(0.0)
        for column in range(width):
            along = simd.load(axes, (part * width + column) * WIDTH)
            a = simd.multiply_add(simd.splat(centred[0, column]), along, a)
            b = simd.multiply_add(simd.splat(centred[1, column]), along, b)
            c = simd.multiply_add(simd.splat(centred[2, column]), along, c)
            d = simd.multiply_add(simd.splat(centred[3, column]), along, d)
        simd.store(projected, part * WIDTH, a)
        simd.store(projected, depth + part * WIDTH, b)
        simd.store(projected, 2 * depth + part * WIDTH, c)
        simd.store(projected, 3 * depth + part * WIDTH, d)


@kernel
def _sketches(
    rows: Array, centre: Array, factors: Array, axes: Array, margin: float, factor: float, tiles: Array
) -> Array:
    """Write the rows' sketches, times `factor`, into tiles. Returns each one's own term of a squared distance."""
    centred, projected = np.zeros((4, len(centre))), np.empty((4, len(axes) * WIDTH))
    sketches, squares, own_terms = projected if len(axes) else centred, np.empty(4), np.empty(len(rows))
    tiles[-1] = 0
    for start in range(0, len(rows), 4):
        count = min(4, len(rows) - start)
        for at in range(count):
            for column in range(len(centre)):
                centred[at, column] = (rows[start + at, column] - centre[column]) * factors[column]
            squares[at] = _squared_length(centred[at])
            own_terms[start + at] = squares[at] * (1 - margin)
            if not squares[at] < 1e30:
                # Too far out for float32. With so low a term, it passes every filter.
                centred[at], squares[at], own_terms[start + at] = 0, 0, -np.inf
        _project_four(centred, axes, projected)
        for at in range(count):
            block, lane = divmod(start + at, tiles.shape[2])
            for column in range(sketches.shape[1]):
                tiles[block, column, lane] = factor * sketches[at, column]
            if len(axes):
                rest = max(squares[at] - _squared_length(sketches[at]), 0.0)
                tiles[block, sketches.shape[1], lane] = factor * np.sqrt(rest)
    return own_terms
