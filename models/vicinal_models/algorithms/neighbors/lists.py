"""Kernels over what a search finds: for each query, a run of points with their distances, nearest first."""

import numpy as np

from vicinal_models.algorithms.neighbors.repeats import rows_at, slots_of
from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.features.summation import order_free_sum


@kernel
def tighten(starts: Array, distances: Array, k: int, limits: Array) -> Array:
    """`limits`, lowered to the k-th distance for each query that has found so many."""
    tighter = np.empty(len(starts) - 1)
    for query in range(len(tighter)):
        limit = limits[query] if len(limits) else np.inf
        has_k = starts[query + 1] - starts[query] >= k
        tighter[query] = min(limit, distances[starts[query] + k - 1]) if has_k else limit
    return tighter


@kernel
def merge(
    starts: Array,
    points: Array,
    distances: Array,
    first_slots: Array,
    outcomes: Array,
    other_starts: Array,
    other_points: Array,
    other_distances: Array,
    other_first_slots: Array,
    other_outcomes: Array,
) -> tuple[Array, Array, Array, Array, Array]:
    """Two groups' findings as those of one, whose points are numbered as they come."""
    count = min(len(starts), len(other_starts)) - 1
    size = starts[count] + other_starts[count]
    new_starts, new_slots = np.zeros(count + 1, np.int64), np.zeros(size + 1, np.int32)
    new_points, new_distances, new_outcomes = np.empty(size, np.int32), np.empty(size), np.empty(size, outcomes.dtype)
    at = 0
    for query in range(count):
        own, other = starts[query], other_starts[query]
        while own < starts[query + 1] or other < other_starts[query + 1]:
            if other == other_starts[query + 1] or (
                own < starts[query + 1] and distances[own] <= other_distances[other]
            ):
                rows = rows_at(first_slots, points[own])
                new_distances[at], new_outcomes[at] = distances[own], outcomes[points[own]]
                own += 1
            else:
                rows = rows_at(other_first_slots, other_points[other])
                new_distances[at], new_outcomes[at] = other_distances[other], other_outcomes[other_points[other]]
                other += 1
            new_points[at], new_slots[at + 1] = at, new_slots[at] + rows
            at += 1
        new_starts[query + 1] = at
    return new_starts, new_points, new_distances, new_slots, new_outcomes


@kernel
def without_own_rows(
    queries: Array,
    starts: Array,
    points: Array,
    distances: Array,
    first_slots: Array,
    outcomes: Array,
    own: Array,
    copies: Array,
) -> tuple[Array, Array, Array, Array, Array]:
    """The findings of queries that are stored rows, with outcomes `own`, had each been left out with its copies.

    `copies` counts each query's rows, itself included. They are among the points that tie for nearest.
    """
    size = starts[-1]
    new_starts, new_slots = np.zeros(len(starts), np.int64), np.zeros(size + 1, np.int32)
    new_points, new_distances, new_outcomes = np.empty(size, np.int32), np.empty(size), np.empty(size, outcomes.dtype)
    are_sums, at, tied_sums = outcomes.itemsize == 8, 0, np.empty(size)
    for index in range(len(starts) - 1):
        target, to_remove = own[queries[index]], copies[queries[index]]
        first, stop = starts[index], starts[index + 1]
        end_of_tie = first
        while end_of_tie < stop and distances[end_of_tie] == distances[first]:
            end_of_tie += 1
        tied_rows = np.int64(0)
        for place in range(first, stop):
            rows, outcome = np.int64(rows_at(first_slots, points[place])), outcomes[points[place]]
            new_outcomes[at] = outcome
            if place < end_of_tie and are_sums:
                # A sum does not tell which rows it holds, so the tied points become one.
                tied_rows, tied_sums[place] = tied_rows + rows, outcome
                if place + 1 < end_of_tie:
                    continue
                rows = tied_rows - to_remove
                new_outcomes[at] = order_free_sum(tied_sums[first:end_of_tie]) - to_remove * target
            elif place < end_of_tie and outcome == target:
                removed = min(rows, to_remove)
                rows, to_remove = rows - removed, to_remove - removed
            if rows > 0:
                new_points[at], new_distances[at] = at, distances[place]
                new_slots[at + 1] = new_slots[at] + rows
                at += 1
        new_starts[index + 1] = at
    return new_starts, new_points, new_distances, new_slots, new_outcomes


@kernel
def insert_rows(
    queries: Array,
    starts: Array,
    points: Array,
    distances: Array,
    first_slots: Array,
    rows: Array,
    outcomes: Array,
    row_targets: Array,
    row_keys: Array,
    first_key: int,
    radius: float,
    keys: Array,
    out_distances: Array,
    targets: Array,
    counts: Array,
) -> None:
    """Sort the points' rows into each query's nearest, by distance and then key, as far as there is room.

    A row's key is in `row_keys` or, if that is empty, counts up from `first_key`.
    """
    k = keys.shape[1]
    for index in range(len(queries)):
        query, soon = np.uint64(queries[index]), queries[min(index + 8, len(queries) - 1)]
        simd.prefetch_row_ends(keys, soon)
        simd.prefetch_row_ends(out_distances, soon)
        simd.prefetch_row_ends(targets, soon)
        filled = np.int64(counts[query])
        for at in range(starts[index], starts[index + 1]):
            distance, point = distances[np.uint64(at)], points[np.uint64(at)]
            if distance > radius:
                break
            first, end = slots_of(first_slots, point)
            for slot in range(first, end):
                row, place = rows[np.uint64(slot)], filled
                key = row_keys[np.uint64(row)] if len(row_keys) else first_key + row
                while place > 0:
                    before = np.uint64(place - 1)
                    earlier = out_distances[query, before]
                    if earlier < distance or (earlier == distance and keys[query, before] < key):
                        break
                    if place < k:
                        keys[query, place], targets[query, place] = keys[query, before], targets[query, before]
                        out_distances[query, place] = earlier
                    place -= 1
                if place == k:
                    break
                keys[query, np.uint64(place)], out_distances[query, np.uint64(place)] = key, distance
                targets[query, np.uint64(place)] = row_targets[row] if len(row_targets) else outcomes[np.uint64(point)]
                filled = min(filled + 1, k)
        counts[query] = filled
