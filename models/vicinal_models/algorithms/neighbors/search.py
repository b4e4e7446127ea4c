"""Searching the stored rows by an algorithm's own distance: for the k nearest, or within a radius."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from vicinal_models.algorithms.capabilities import MAX_K
from vicinal_models.algorithms.neighbors.store import queries
from vicinal_models.algorithms.neighbors.store.indexed_rows import IndexedRows
from vicinal_models.algorithms.neighbors.store.nearest_rows import NearestRows
from vicinal_models.algorithms.neighbors.store.neighbor_lists import NeighborLists
from vicinal_models.algorithms.neighbors.store.point_rows import UNUSED_ROW_STARTS
from vicinal_models.algorithms.neighbors.store.queries import ListConsumer
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import parallel_for

# Leaving out a stored row takes one neighbour more than a caller may ask for. Beyond that, every row is measured.
_MAX_INDEXED_K = MAX_K + 1
_USUAL_ROWS_IN_RADIUS = 64
_QUERIES_PER_RERANKING_CHUNK = 48
_CELLS_RERANKED_AT_ONCE = 2**18


class Reranker(Protocol):
    """A distance that no index can search by, and that is therefore measured on a shortlist of the index's nearest."""

    @property
    def shortlist(self) -> int:
        """The number of rows that are measured for each query."""

    def distances(self, queries: Array, candidates: Array, targets: Array) -> Array:
        """Return the distance from each query to each of its candidates, as (queries, shortlist).

        `candidates` is (queries, shortlist, coordinates), nearest first by the index, and `targets` has theirs.
        """


class RowsInRadius(NamedTuple):
    """The rows within a radius of each query. The first three arrays are flat: one query after another."""

    keys: Array
    distances: Array
    targets: Array
    counts: Array
    # Whether each query had more rows within the radius than were asked for.
    truncated: Array


class NeighborSearch(NamedTuple):
    """Stored rows, with the distance by which an algorithm ranks them. Queries are points of their `MetricSpace`."""

    rows: IndexedRows
    reranker: Reranker | None = None

    def stream_lists(self, points: Array, k: int, consume: ListConsumer) -> None:
        """Hand `consume` a list for every query, with at least its k nearest rows and all that tie with the k-th."""
        if k > _MAX_INDEXED_K:
            queries.stream_complete_lists(self.rows, points, consume)
        elif self.reranker is None:
            queries.stream_lists(self.rows, points, k, consume)
        else:
            self._rerank(points, k, lambda start, shortlists: consume(_as_lists(start, shortlists)))

    def nearest(self, points: Array, k: int, *, as_ids: bool = False) -> NearestRows:
        """Find each query's k nearest rows, of which there must be so many. With a reranker, the keys are handles."""
        if self.reranker is None:
            return queries.nearest_rows(self.rows, points, k, as_ids=as_ids)
        nearest = NearestRows.allocate(len(points), k, np.int64, self.rows.target_dtype)
        nearest.counts[:] = k

        def keep_first_k(start: int, shortlists: NearestRows) -> None:
            chunk = slice(start, start + len(shortlists.keys))
            nearest.keys[chunk] = shortlists.keys[:, :k]
            nearest.distances[chunk] = shortlists.distances[:, :k]
            nearest.targets[chunk] = shortlists.targets[:, :k]

        self._rerank(points, k, keep_first_k)
        return nearest

    def within(self, points: Array, radius: float, max_rows: int, *, as_ids: bool) -> RowsInRadius:
        """Find at most `max_rows` of the nearest rows within a radius of each query. There must be no reranker."""
        counts = np.zeros(len(points), np.int32)
        query_parts = []
        key_parts = []
        distance_parts = []
        target_parts = []
        # Space for the most that a query may get is costly, so only those that fill a smaller space are given it.
        # One row more than `max_rows` shows that a query's rows are truncated.
        capacities = [_USUAL_ROWS_IN_RADIUS, max_rows + 1] if max_rows >= _USUAL_ROWS_IN_RADIUS else [max_rows + 1]
        pending = np.arange(len(points))
        for capacity in capacities:
            nearest = queries.nearest_rows(self.rows, points[pending], capacity, radius, as_ids=as_ids)
            counts[pending] = nearest.counts
            is_done = (nearest.counts < capacity) | (capacity > max_rows)
            kept_counts = np.where(is_done, np.minimum(nearest.counts, max_rows), 0)
            positions, ranks = np.nonzero(np.arange(capacity) < kept_counts[:, None])
            query_parts.append(pending[positions])
            key_parts.append(nearest.keys[positions, ranks])
            distance_parts.append(nearest.distances[positions, ranks])
            target_parts.append(nearest.targets[positions, ranks])
            pending = pending[~is_done]
        order = np.argsort(np.concatenate(query_parts), kind="stable")
        return RowsInRadius(
            keys=np.concatenate(key_parts)[order],
            distances=np.concatenate(distance_parts)[order],
            targets=np.concatenate(target_parts)[order],
            counts=np.minimum(counts, max_rows),
            truncated=counts > max_rows,
        )

    def _rerank(self, points: Array, k: int, consume: Callable[[int, NearestRows], None]) -> None:
        """Hand `consume` each chunk's first query, and its whole shortlists in the reranker's order."""
        reranker = self.reranker
        assert reranker is not None
        size = min(max(reranker.shortlist, k), self.rows.count)
        step = max(1, _CELLS_RERANKED_AT_ONCE // (size * points.shape[1]))

        def rerank_chunk(start: int, stop: int) -> None:
            chunk = points[start:stop]
            shortlists = queries.nearest_rows(self.rows, chunk, size)
            distances = np.empty((len(chunk), size))
            for first in range(0, len(chunk), step):
                part = slice(first, first + step)
                candidates = self.rows.coordinates_of(shortlists.keys[part])
                distances[part] = reranker.distances(chunk[part], candidates, shortlists.targets[part])
            # NaN comes only of overflow, far beyond the data.
            distances[np.isnan(distances)] = np.inf
            order = np.argsort(distances, axis=1, kind="stable")
            reranked = NearestRows(
                np.take_along_axis(shortlists.keys, order, axis=1),
                np.take_along_axis(distances, order, axis=1),
                np.take_along_axis(shortlists.targets, order, axis=1),
                shortlists.counts,
            )
            consume(start, reranked)

        parallel_for(rerank_chunk, len(points), _QUERIES_PER_RERANKING_CHUNK)


def _as_lists(first_query: int, nearest: NearestRows) -> NeighborLists:
    """Turn consecutive queries' rows into lists, in which each row is a point of its own."""
    query_count, size = nearest.keys.shape
    return NeighborLists(
        queries=np.arange(first_query, first_query + query_count),
        starts=np.arange(query_count + 1) * size,
        points=np.arange(query_count * size, dtype=np.int32),
        distances=nearest.distances.ravel(),
        has_duplicates=False,
        row_starts=UNUSED_ROW_STARTS,
        outcomes=nearest.targets.ravel(),
    )
