"""Neighbours in the form that callers see: exactly the k nearest rows, each with a key."""

from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.neighbors.fields import Fields
from vicinal_models.algorithms.neighbors.indexes.base import FoundPoints
from vicinal_models.algorithms.neighbors.store.point_rows import PointRows
from vicinal_models.algorithms.neighbors.store.row_ids import RowKeys
from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel

_PREFETCH_DISTANCE = 8


class NearestRows(NamedTuple):
    """Each query's nearest rows, nearest first. The first three arrays are (queries, k)."""

    # Handles, or whole-number ids.
    keys: Array
    distances: Array
    targets: Array
    # How many of each query's k are filled. Only a radius leaves any unfilled.
    counts: Array

    @classmethod
    def allocate(cls, query_count: int, k: int, key_dtype: type, target_dtype: np.dtype) -> NearestRows:
        """Make space for k rows for each query, with none filled."""
        shape = (query_count, k)
        counts = np.zeros(query_count, np.int32)
        return cls(np.empty(shape, key_dtype), np.empty(shape), np.empty(shape, target_dtype), counts)

    def first(self, k: int) -> NearestRows:
        """Return only each query's k nearest."""
        return NearestRows(
            np.ascontiguousarray(self.keys[:, :k]),
            np.ascontiguousarray(self.distances[:, :k]),
            np.ascontiguousarray(self.targets[:, :k]),
            np.minimum(self.counts, k),
        )


@inline
def _make_space(nearest: NearestRows, query: int, filled: int, distance: float, key: int) -> int:
    """Shift back a query's rows that come after this distance and key, and return the rank that is freed, or k."""
    keys, distances, targets, _ = nearest
    k = keys.shape[1]
    rank = filled
    while rank > 0:
        before = np.uint64(rank - 1)
        other_distance = distances[query, before]
        if other_distance < distance or (other_distance == distance and keys[query, before] < key):
            break
        if rank < k:
            keys[query, rank] = keys[query, before]
            distances[query, rank] = other_distance
            targets[query, rank] = targets[query, before]
        rank -= 1
    return rank


@inline
def _insert_point(
    point: int, distance: float, point_rows: PointRows, row_keys: RowKeys, nearest: NearestRows, query: int, filled: int
) -> int:
    """Insert one point's rows among a query's first `filled`, as far as they fit, and return the new number filled."""
    k = nearest.keys.shape[1]
    start = np.int64(point)
    stop = start + 1
    if point_rows.has_duplicates:
        start = np.int64(point_rows.row_starts[np.uint64(point)])
        stop = np.int64(point_rows.row_starts[np.uint64(stop)])
    for index in range(start, stop):
        row = point_rows.rows[np.uint64(index)]
        key = row_keys.listed[np.uint64(row)] if row_keys.are_listed else row_keys.first + row
        rank = _make_space(nearest, query, filled, distance, key)
        if rank == k:
            # The point's other rows have greater keys, so they would not fit either.
            break
        target = point_rows.row_targets[row] if point_rows.has_sums else point_rows.outcomes[np.uint64(point)]
        nearest.keys[query, np.uint64(rank)] = key
        nearest.distances[query, np.uint64(rank)] = distance
        nearest.targets[query, np.uint64(rank)] = target
        filled = min(filled + 1, k)
    return filled


def insert_rows(
    queries: Array, found: FoundPoints, point_rows: PointRows, row_keys: RowKeys, radius: float, nearest: NearestRows
) -> None:
    """Insert the rows of one group's found points into `nearest`, if they are within `radius`.

    `queries` has the index in `nearest` of each query of `found`. Each query's rows stay sorted by distance and then
    by key, so the groups can be inserted in any order.
    """
    _insert_rows(queries, tuple(found), tuple(point_rows), tuple(row_keys), radius, tuple(nearest))


@kernel
def _insert_rows(
    queries: Array, found_fields: Fields, point_fields: Fields, key_fields: Fields, radius: float, out_fields: Fields
) -> None:
    """Run `insert_rows`. The named tuples' own docstrings have the shapes."""
    starts, points, distances = found_fields
    point_rows = PointRows(*point_fields)
    row_keys = RowKeys(*key_fields)
    nearest = NearestRows(*out_fields)
    for index in range(len(queries)):
        # The queries come in search order, so their results lie scattered in memory.
        upcoming = queries[min(index + _PREFETCH_DISTANCE, len(queries) - 1)]
        simd.prefetch_row_ends(nearest.keys, upcoming)
        simd.prefetch_row_ends(nearest.distances, upcoming)
        simd.prefetch_row_ends(nearest.targets, upcoming)
        query = np.uint64(queries[index])
        filled = np.int64(nearest.counts[query])
        for entry in range(starts[index], starts[index + 1]):
            distance = distances[np.uint64(entry)]
            if distance > radius:
                break
            filled = _insert_point(points[np.uint64(entry)], distance, point_rows, row_keys, nearest, query, filled)
        nearest.counts[query] = filled
