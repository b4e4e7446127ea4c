"""The search layer: the nearest stored rows to each query, whatever is then done with them."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from vicinal_models import lanes
from vicinal_models.kernels import Array, kernel, spread, step
from vicinal_models.neighbors import kdtree_build, kdtree_search

Metric = Literal["euclidean", "manhattan"]

# As between one-hot vectors: two coordinates differ by 1.
_CATEGORY_MISMATCH = 2.0
_WORK_PER_PIECE = 2_000_000
_NO_REPEATS = np.empty(0, np.int32)
_ONE_QUERY = np.zeros(1, np.int64)


class Index:
    """Where rows repeat much, equal ones are indexed once, as one point, and so cost a search nothing.

    Rows are laid out in slots, point after point: `rows[slot]` is a slot's row, rising within a point, and
    `slots_of(first_slots, point)` gives a point's slots.
    """

    def __init__(self, rows: Array, weights: Array, categorical: Array, metric: Metric) -> None:
        # A category is its code, with any difference stretched past a cap. One column serves all its values.
        weights = np.where(categorical, _CATEGORY_MISMATCH, weights)
        caps = np.where(categorical, _CATEGORY_MISMATCH, np.inf)
        bits = rows.view(np.uint64)
        points, twins = _find_twins(bits) if _has_many_repeats(bits) else (np.arange(len(rows), dtype=np.int32), None)
        tree, self._router = kdtree_build.build(rows, points, weights, caps)
        self._tree = (*tree, weights, caps, metric == "euclidean")
        self._points = len(points)
        self.first_slots, self.rows = (_NO_REPEATS, points) if twins is None else _lay_out(points, twins)
        width = rows.shape[1]
        self._work_per_query = 300 + width * min(len(points), int(30 * 1.8 ** min(width, 40)))

    def search(self, queries: Array, k: int, use: Callable[..., None], *arguments: object) -> None:
        """Call `use(which, starts, points, distances, first_slots, *arguments)`, some queries at a time.

        Query `which[i]` has the points and distances from `starts[i]` to `starts[i + 1]`, nearest first: its k
        nearest points and all that tie with the last, with ties in no set order. Several threads may call.
        """
        if k > self._points:
            k = self._points
        if len(queries) == 1:
            use(_ONE_QUERY, *kdtree_search.search(*self._tree, queries, _ONE_QUERY, k), self.first_slots, *arguments)
            return
        order = kdtree_build.nearby_order(self._router, queries)

        def work(start: int, stop: int) -> None:
            while start < stop:
                starts, points, distances = kdtree_search.search(*self._tree, queries, order[start:stop], k)
                use(order[start:stop], starts, points, distances, self.first_slots, *arguments)
                start += len(starts) - 1

        spread(work, len(queries), max(1, _WORK_PER_PIECE // (self._work_per_query + 30 * k)))

    def nearest(self, queries: Array, k: int, by_slot: Array) -> tuple[Array, Array, Array]:
        """Exactly k rows for each query, ties in row order: the rows, their distances and their `by_slot`."""
        shape = (len(queries), k)
        result = np.empty(shape, np.int32), np.empty(shape), np.empty(shape, by_slot.dtype)
        self.search(queries, k, _first_rows, self.rows, by_slot, *result)
        return result


@step
def slots_of(first_slots: Array, point: int) -> tuple[int, int]:
    """The range of a point's slots. `first_slots` is empty where each row is a point of its own."""
    if len(first_slots) == 0:
        return np.int64(point), np.int64(point) + 1  # type: ignore[return-value]
    at = np.uint64(point)
    return np.int64(first_slots[at]), np.int64(first_slots[at + np.uint64(1)])  # type: ignore[return-value]


@step
def end_of_tie(distances: Array, start: int, stop: int) -> int:
    end = start + 1
    while end < stop and distances[np.uint64(end)] == distances[np.uint64(start)]:
        end += 1
    return end


@step
def _hash(words: Array) -> Any:
    mixed = np.uint64(0)
    for word in words:
        mixed = (mixed ^ word ^ (word >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return mixed * np.uint64(0xBF58476D1CE4E5B9)


@step
def _bucket(hashed: Any, buckets: int) -> Any:
    return (hashed >> np.uint64(32)) * np.uint64(buckets) >> np.uint64(32)


@kernel
def _has_many_repeats(bits: Array) -> bool:
    """Whether some row may stand about 50 times or more. A few repeats cost less to search than to find."""
    counts = np.zeros(len(bits) // 8 + 1, np.uint8)
    for row in range(len(bits)):
        bucket = _bucket(_hash(bits[row]), len(counts))
        counts[bucket] += 1
        if counts[bucket] == 56:
            return True
    return False


@kernel
def _find_twins(bits: Array) -> tuple[Array, Array]:
    """The first row of each distinct point; and for each row, the next one equal to it, or -1."""
    hashes = np.empty(len(bits), np.uint64)
    for row in range(len(bits)):
        hashes[row] = _hash(bits[row])
    table = np.full(2 * len(bits), -1, np.int32)
    twins = np.full(len(bits), -1, np.int32)
    is_first = np.ones(len(bits), np.bool_)
    for row in range(len(bits) - 1, -1, -1):
        place = np.int64(_bucket(hashes[row], len(table)))
        while table[place] >= 0:
            other = table[place]
            equal = hashes[other] == hashes[row]
            if equal:
                for column in range(bits.shape[1]):
                    equal &= bits[other, column] == bits[row, column]
            if equal:
                twins[row], is_first[other] = other, False
                break
            place = place + 1 if place + 1 < len(table) else 0
        table[place] = row
    firsts, count = np.empty(len(bits), np.int32), 0
    for row in range(len(bits)):
        firsts[count] = row
        count += is_first[row]
    return firsts[:count], twins


@kernel
def _lay_out(points: Array, twins: Array) -> tuple[Array, Array]:
    first_slots, rows = np.zeros(len(points) + 1, np.int32), np.empty(len(twins), np.int32)
    slot = 0
    for point in range(len(points)):
        row = points[point]
        while row >= 0:
            rows[slot], row = row, twins[row]
            slot += 1
        first_slots[point + 1] = slot
    return first_slots, rows


@kernel
def _first_rows(
    queries: Array,
    starts: Array,
    points: Array,
    distances: Array,
    first_slots: Array,
    rows: Array,
    by_slot: Array,
    out_rows: Array,
    out_distances: Array,
    out_values: Array,
) -> None:
    k = out_rows.shape[1]
    for index in range(len(starts) - 1):
        query, filled = np.uint64(queries[index]), 0
        soon = queries[min(index + 4, len(queries) - 1)]
        lanes.prefetch(out_rows, soon)
        lanes.prefetch(out_distances, soon)
        lanes.prefetch(out_values, soon)
        for at in range(starts[index], starts[index + 1]):
            distance = distances[np.uint64(at)]
            first, end = slots_of(first_slots, points[np.uint64(at)])
            for slot in range(first, end):
                # An insertion sort, in which a row passes only later rows at its own distance.
                row, place = rows[np.uint64(slot)], filled
                while place > 0:
                    before = np.uint64(place - 1)
                    if out_distances[query, before] < distance or out_rows[query, before] < row:
                        break
                    if place < k:
                        out_rows[query, place] = out_rows[query, before]
                        out_values[query, place] = out_values[query, before]
                    place -= 1
                if place == k:
                    break
                out_rows[query, np.uint64(place)] = row
                out_values[query, np.uint64(place)] = by_slot[np.uint64(slot)]
                if filled < k:
                    out_distances[query, np.uint64(filled)] = distance
                    filled += 1
