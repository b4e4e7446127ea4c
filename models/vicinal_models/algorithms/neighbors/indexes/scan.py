"""An exact Euclidean index for many dimensions, where a kd-tree stops pruning.

Each point has a float32 sketch: its centred, scaled coordinates or, where the data has few strong
directions, its projection on those and the length of the rest. Sketches are no farther apart than their
points, so a matrix product of sketches gives a lower bound for every distance.

The product gives |p|^2 + |q|^2 - 2 p.q. With u = 2^-24, rounding the m coordinates and summing err by less
than (m + 4) u (|p| + |q|)^2. The rest's length, a root of a float64 difference over D columns, is off by
less than sqrt(4 D 2^-53) |p|. Both are covered by shrinking |p|^2 and |q|^2 by `_rounding_margin`. So float32 only
filters, and every distance that decides is the kd-tree's own, to the bit.
"""

import numpy as np

from vicinal_models.algorithms.neighbors.indexes import scan_search
from vicinal_models.algorithms.neighbors.indexes.base import FoundPoints
from vicinal_models.algorithms.neighbors.indexes.measure import Measure
from vicinal_models.algorithms.neighbors.indexes.scan_sketch import Sketcher, principal_axes, write_sketches
from vicinal_models.algorithms.neighbors.indexes.scan_tile import TILE_POINTS, TILE_QUERIES
from vicinal_models.compute.arrays import Array, aligned_empty
from vicinal_models.compute.parallel import parallel_for
from vicinal_models.compute.simd import WIDTH

_SAMPLE_POINTS = 2048
_POINTS_FOR_MEDIAN = 128
_COLUMN_TILES_PER_CHUNK = 2**13
_LOWEST_FLOAT32_NORM = -1e38

_MAX_QUERIES_PER_SEARCH = 32 * TILE_QUERIES
_MAX_NEIGHBORS_PER_CHUNK = 2**18
_MIN_NANOSECONDS_PER_CHUNK = 100_000
# Each search reads every point once, so it is slow with fewer queries than this.
_MIN_QUERIES_PER_SEARCH = 24
# Beyond this k, keeping the nearest takes longer than reading the points.
_LARGE_K = 100


class Scan:
    """The scan as an `Index`, which documents the methods."""

    def __init__(self, points: Array, members: Array, measure: Measure) -> None:
        if len(members) < len(points):
            points = points[members]
        count, width = points.shape
        sample = points[:: max(1, count // _SAMPLE_POINTS)][:_SAMPLE_POINTS]
        centre = np.median(sample[:: 1 + len(sample) // _POINTS_FOR_MEDIAN], axis=0)
        # A category adds nothing to a sketch, which leaves the bound a lower one.
        numeric_weights = np.where(np.isinf(measure.caps), measure.weights, 0)
        # Scaling the sketches to about 1 keeps them within float32's range.
        extent = np.abs((sample - centre) * numeric_weights).max()
        scale = 1 / extent if 1e-140 < extent < 1e140 else 1.0
        factors = numeric_weights * scale
        axes, passes_per_neighbor = principal_axes((sample - centre) * factors, count)

        self._depth = len(axes) * WIDTH + 1 if len(axes) > 0 else width
        self._sketcher = Sketcher(centre, factors, axes, _rounding_margin(self._depth, width))
        tiles = self._sketch_points(points)
        self._points = scan_search.ScanPoints(points, tiles, measure.weights, measure.caps, scale, passes_per_neighbor)
        self._query_nanoseconds = 1500 + count * (self._depth + 4) // 40

    def search_order(self, queries: Array) -> Array:
        return np.arange(len(queries))

    def max_chunk_size(self, query_count: int, k: int, threads: int) -> int:
        even_split = _tile_count(query_count, threads * TILE_QUERIES) * TILE_QUERIES
        worth_a_thread = _MIN_NANOSECONDS_PER_CHUNK // self._query_nanoseconds
        within_memory = max(1, _MAX_NEIGHBORS_PER_CHUNK // k)
        return min(max(even_split, worth_a_thread), within_memory, _MAX_QUERIES_PER_SEARCH)

    def chunk_unit(self, k: int) -> int:
        if k <= _LARGE_K:
            return _MIN_QUERIES_PER_SEARCH
        return max(1, _MIN_QUERIES_PER_SEARCH * _LARGE_K // k)

    def search(self, live: Array, queries: Array, order: Array, k: int, limits: Array) -> FoundPoints:
        queries = queries[order[:_MAX_QUERIES_PER_SEARCH]]
        tiles = np.empty((_tile_count(len(queries), TILE_QUERIES), self._depth, TILE_QUERIES), np.float32)
        # The queries' sketches carry the -2 of |p|^2 + |q|^2 - 2 p.q.
        squared_norms = write_sketches(tuple(self._sketcher), queries, -2.0, tiles)
        return FoundPoints(*scan_search.search(tuple(self._points), live, queries, tiles, squared_norms, k, limits))

    def distances_to_all(self, query: Array) -> Array:
        return scan_search.distances_to_all(self._points, query)

    def coordinates(self, points: Array) -> Array:
        return self._points.values[points]

    def _sketch_points(self, points: Array) -> Array:
        """Return the points' tiles, as `ScanPoints` describes them."""
        all_tiles = aligned_empty((_tile_count(len(points), TILE_POINTS), self._depth + 1, TILE_POINTS), np.float32)

        def fill(start: int, stop: int) -> None:
            tiles = all_tiles[start // TILE_POINTS : _tile_count(stop, TILE_POINTS)]
            squared_norms = write_sketches(tuple(self._sketcher), points[start:stop], 1.0, tiles)
            tiles[:, -1] = np.resize(np.maximum(squared_norms, _LOWEST_FLOAT32_NORM), (len(tiles), TILE_POINTS))

        tiles_per_chunk = max(1, _COLUMN_TILES_PER_CHUNK // points.shape[1])
        parallel_for(fill, len(points), tiles_per_chunk * TILE_POINTS)
        return all_tiles


def _rounding_margin(depth: int, width: int) -> float:
    """Return the fraction by which squared norms are shrunk, as the module's docstring derives it."""
    return 4 * (depth + 8) * 2.0**-24 + 8 * (width * 2.0**-51) ** 0.5


def _tile_count(count: int, tile_size: int) -> int:
    return (count + tile_size - 1) // tile_size
