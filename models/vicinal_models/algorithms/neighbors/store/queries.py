"""Searching all the groups of a version's rows, on several threads. Queries are points, as `to_points` gives them."""

from collections.abc import Callable

import numpy as np

from vicinal_models.algorithms.neighbors.indexes.base import FoundPoints, live_points
from vicinal_models.algorithms.neighbors.store import neighbor_lists
from vicinal_models.algorithms.neighbors.store.group import IndexedGroup
from vicinal_models.algorithms.neighbors.store.indexed_rows import IndexedRows
from vicinal_models.algorithms.neighbors.store.nearest_rows import NearestRows, insert_rows
from vicinal_models.algorithms.neighbors.store.neighbor_lists import NeighborLists
from vicinal_models.algorithms.neighbors.store.row_ids import RowKeys
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.pacing import checkpoint
from vicinal_models.compute.parallel import CHUNK_SECONDS, THREADS, parallel_for, parallel_for_timed

# Takes the lists of some queries at a time, perhaps from several threads at once.
ListConsumer = Callable[[NeighborLists], None]
# Takes some queries' indices, and the points that each group found for them.
_FoundConsumer = Callable[[Array, list[FoundPoints]], None]

# The order and the limits of a search for one query.
_ONE_QUERY = np.zeros(1, np.int64)
_ONE_INFINITE_LIMIT = np.full(1, np.inf)

_DISTANCES_PER_CHUNK = 100_000
_CELLS_PER_NANOSECOND = 3
_NANOSECONDS_PER_NEIGHBOR = 100


def stream_lists(rows: IndexedRows, queries: Array, k: int, consume: ListConsumer) -> None:
    """Hand `consume` a list for every query, with its k nearest rows and all that tie with the k-th."""
    if len(queries) == 1 and len(rows.groups) == 1 and not rows.space.needs_conversion:
        # This is the commonest call that a server gets, and it needs none of the scheduling.
        group = rows.groups[0]
        found = group.index.search(group.live, queries, _ONE_QUERY, k, _ONE_INFINITE_LIMIT)
        consume(_as_lists(_ONE_QUERY, found, group))
        return

    def merge_groups(indices: Array, found_by_group: list[FoundPoints]) -> None:
        lists = _as_lists(indices, found_by_group[0], rows.groups[0])
        for found, group in zip(found_by_group[1:], rows.groups[1:], strict=True):
            lists = neighbor_lists.merge(lists, _as_lists(indices, found, group))
        consume(lists)

    _search_groups(rows, queries, k, np.inf, merge_groups)


def stream_complete_lists(rows: IndexedRows, queries: Array, consume: ListConsumer) -> None:
    """Hand `consume` a list for every query, with all the rows in it."""
    live = [(group, live_points(group.live)) for group in rows.groups]
    outcomes = np.concatenate([group.point_rows.outcomes[points] for group, points in live])
    row_counts = np.concatenate([group.point_rows.row_counts()[points] for group, points in live])
    row_starts = np.concatenate([[0], np.cumsum(row_counts)]).astype(np.int32)
    starts = np.array([0, len(outcomes)])

    def measure_all(start: int, stop: int) -> None:
        for query in range(start, stop):
            distances = np.concatenate([group.index.distances_to_all(queries[query])[points] for group, points in live])
            rows.space.convert_distances(distances)
            checkpoint()
            order = np.argsort(distances)
            checkpoint()
            points = order.astype(np.int32)
            consume(NeighborLists(np.array([query]), starts, points, distances[order], True, row_starts, outcomes))

    parallel_for(measure_all, len(queries), max(1, _DISTANCES_PER_CHUNK // len(outcomes)))


def nearest_rows(
    rows: IndexedRows, queries: Array, k: int, radius: float = np.inf, *, as_ids: bool = False
) -> NearestRows:
    """Find up to k rows within `radius` of each query, with ties in id order.

    The keys are handles. With `as_ids` they are the ids themselves, which must be whole numbers.
    """
    if as_ids or len(rows.groups) == 1:
        return _nearest_by_key(rows, queries, k, radius, as_ids)
    # Handles are in id order only within a group. One more row shows whether the k-th ties with any that is left out.
    nearest = _nearest_by_key(rows, queries, k + 1, radius, as_ids=False)
    is_filled = np.arange(1, k + 1) < nearest.counts[:, None]
    ties_with_previous = nearest.distances[:, 1:] == nearest.distances[:, :-1]
    with_ties = np.flatnonzero((ties_with_previous & is_filled).any(axis=1))
    nearest = nearest.first(k)
    if len(with_ties) > 0:
        _put_ties_in_id_order(rows, queries, with_ties, radius, nearest)
    return nearest


def _put_ties_in_id_order(rows: IndexedRows, queries: Array, indices: Array, radius: float, out: NearestRows) -> None:
    """Answer the queries with these indices again, from each group's own nearest, sorted by distance and then id."""
    k = out.keys.shape[1]
    by_group = [_nearest_by_key(rows.only(group), queries[indices], k, radius, as_ids=False) for group in rows.groups]
    handles = np.hstack([part.keys + first for part, first in zip(by_group, rows.first_handles, strict=True)])
    distances = np.hstack([part.distances for part in by_group])
    targets = np.hstack([part.targets for part in by_group])
    is_filled = np.hstack([np.arange(k) < part.counts[:, None] for part in by_group])
    for position, query in enumerate(indices):
        checkpoint()
        filled = np.flatnonzero(is_filled[position])
        order = np.lexsort((rows.ids_of(handles[position, filled]), distances[position, filled]))
        chosen = filled[order[:k]]
        out.keys[query, : len(chosen)] = handles[position, chosen]
        out.distances[query, : len(chosen)] = distances[position, chosen]
        out.targets[query, : len(chosen)] = targets[position, chosen]


def _nearest_by_key(rows: IndexedRows, queries: Array, k: int, radius: float, as_ids: bool) -> NearestRows:
    """Like `nearest_rows`, with ties in the order of the keys."""
    # Most of a large batch's time goes into writing its results, so the keys are narrow where they can be.
    if as_ids:
        keys_by_group = [group.ids.keys for group in rows.groups]
        keys_fit_int32 = all(group.ids.keys_fit_int32 for group in rows.groups)
    else:
        keys_by_group = [RowKeys.counting_from(first) for first in rows.first_handles]
        keys_fit_int32 = True
    nearest = NearestRows.allocate(len(queries), k, np.int32 if keys_fit_int32 else np.int64, rows.target_dtype)

    def insert(indices: Array, found_by_group: list[FoundPoints]) -> None:
        for found, group, keys in zip(found_by_group, rows.groups, keys_by_group, strict=True):
            insert_rows(indices, found, group.point_rows, keys, radius, nearest)

    _search_groups(rows, queries, k, radius, insert)
    return nearest


def _search_groups(rows: IndexedRows, queries: Array, k: int, radius: float, consume: _FoundConsumer) -> None:
    """Search every group for every query, in chunks, and hand each chunk's points to `consume`."""
    if len(queries) == 0:
        return
    main_index = rows.groups[0].index
    limit = rows.space.index_limit(radius)
    if len(queries) == 1:
        checkpoint()
        _search_chunk(rows, queries, _ONE_QUERY, k, np.array([limit]), consume)
        return
    order = main_index.search_order(queries)

    def search_range(start: int, stop: int) -> None:
        while True:
            start += _search_chunk(rows, queries, order[start:stop], k, np.full(stop - start, limit), consume)
            if start == stop:
                return
            checkpoint()

    # The first chunk must be short even if each of its queries has to measure every point.
    worst_nanoseconds = rows.count * queries.shape[1] / _CELLS_PER_NANOSECOND + _NANOSECONDS_PER_NEIGHBOR * k
    unit = main_index.chunk_unit(k)
    first_size = max(unit, int(CHUNK_SECONDS / (1e-9 * worst_nanoseconds)))
    max_size = main_index.max_chunk_size(len(queries), k, THREADS)
    parallel_for_timed(search_range, len(queries), max_size, first=first_size, unit=unit)


def _search_chunk(
    rows: IndexedRows, queries: Array, indices: Array, k: int, limits: Array, consume: _FoundConsumer
) -> int:
    """Search for the first of `queries[indices]`, as many as the indexes will take, and return how many that was.

    What the largest group finds limits the search of the others.
    """
    found_by_group = []
    for group in rows.groups:
        found = group.index.search(group.live, queries, indices, k, limits)
        indices = indices[: len(found.starts) - 1]
        if group is not rows.groups[-1]:
            limits = _tighten(limits, found.starts, found.distances, k)
        if rows.space.needs_conversion:
            rows.space.convert_distances(found.distances[: found.starts[-1]])
        found_by_group.append(found)
    consume(indices, found_by_group)
    return len(indices)


@kernel
def _tighten(limits: Array, starts: Array, distances: Array, k: int) -> Array:
    """Return a limit for each query of some `FoundPoints`: its k-th distance, if it has one and that is lower."""
    tighter = np.empty(len(starts) - 1)
    for query in range(len(tighter)):
        tighter[query] = limits[query]
        if starts[query + 1] - starts[query] >= k:
            tighter[query] = min(limits[query], distances[starts[query] + k - 1])
    return tighter


def _as_lists(indices: Array, found: FoundPoints, group: IndexedGroup) -> NeighborLists:
    point_rows = group.point_rows
    return NeighborLists(indices, *found, point_rows.has_duplicates, point_rows.row_starts, point_rows.outcomes)
