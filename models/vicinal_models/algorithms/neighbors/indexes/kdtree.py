"""An exact index for few dimensions, and for any measure: a kd-tree with 16 children to a node."""

import numpy as np

from vicinal_models.algorithms.neighbors.indexes import kdtree_build, kdtree_search
from vicinal_models.algorithms.neighbors.indexes.base import FoundPoints
from vicinal_models.algorithms.neighbors.indexes.measure import Measure
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.simd import WIDTH

_NANOSECONDS_PER_CHUNK = 1_000_000
_NANOSECONDS_PER_NEIGHBOR = 20


class KdTree:
    """The kd-tree as an `Index`, which documents the methods."""

    def __init__(self, points: Array, members: Array, measure: Measure) -> None:
        self._nodes, self._router = kdtree_build.build(points, members, measure)
        self._measure = measure
        self._node_fields = tuple(self._nodes)
        self._measure_fields = tuple(measure)
        # A rough model: the number of points that a query measures grows exponentially with the dimension.
        width = points.shape[1]
        points_measured = min(len(members), int(30 * 1.8 ** min(width, 40)))
        self._query_nanoseconds = 300 + width * points_measured // 3

    def search_order(self, queries: Array) -> Array:
        return kdtree_build.locality_order(self._router, queries)

    def max_chunk_size(self, query_count: int, k: int, threads: int) -> int:
        nanoseconds = self._query_nanoseconds + _NANOSECONDS_PER_NEIGHBOR * k
        return max(1, _NANOSECONDS_PER_CHUNK // nanoseconds)

    def chunk_unit(self, k: int) -> int:
        return 1

    def search(self, live: Array, queries: Array, order: Array, k: int, limits: Array) -> FoundPoints:
        found = kdtree_search.search(self._node_fields, self._measure_fields, live, queries, order, k, limits)
        return FoundPoints(*found)

    def distances_to_all(self, query: Array) -> Array:
        return kdtree_search.distances_to_all(self._nodes.leaves, False, self._measure, query)

    def coordinates(self, points: Array) -> Array:
        return self._nodes.leaves[points // WIDTH, :, points % WIDTH]

    def count_visits(self, query: Array, k: int) -> int:
        """Count the leaves and nodes that a search for k neighbours must open."""
        radius = np.partition(self.distances_to_all(query), k)[k]
        to_boxes = kdtree_search.distances_to_all(self._nodes.boxes, True, self._measure, query)
        return int((to_boxes <= radius).sum())
