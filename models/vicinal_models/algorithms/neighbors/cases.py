"""The search layer: a version's rows, and the nearest of them to any query.

The rows lie in at most three groups of falling size. A change rebuilds only the smallest, and shares the
others with the version before it; a group that has grown is merged into the next.
"""

from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from vicinal_models.algorithms.neighbors import lists
from vicinal_models.algorithms.neighbors.group import Group
from vicinal_models.algorithms.neighbors.index import NO_LIMITS, IndexName
from vicinal_models.algorithms.neighbors.space import Space
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.pacing import checkpoint
from vicinal_models.compute.parallel import CHUNK_SECONDS, THREADS, parallel_for, parallel_for_timed
from vicinal_models.core.table import Table
from vicinal_models.data.batches import NO_SERIALS, Batch, merge_batches

# `use(which, starts, points, distances, first_slots, outcomes, ...)` is handed neighbourhoods, some queries
# at a time and perhaps from several threads. Query `which[i]` has the points and distances from `starts[i]`
# to `starts[i + 1]`, nearest first: at least its k nearest rows, and all that tie with the last.
Use = Callable[..., None]

_SMALL_GROUP = 1024
# A scan reads every point once for each piece, so its pieces are slow with fewer queries than this.
_SCANNED_TOGETHER = 24
_ONE_QUERY = np.zeros(1, np.int64)


class Nearest(NamedTuple):
    """Of shape (queries, k), nearest first. Only the first `counts[query]` of a query's are filled."""

    keys: Array
    distances: Array
    targets: Array
    counts: Array


class Cases:
    """A handle numbers the rows of all the groups in turn."""

    def __init__(self, groups: list[Group], space: Space, index: IndexName, class_counts: Array) -> None:
        self.groups, self.space, self._index, self.class_counts = groups, space, index, class_counts
        self.count = sum(group.living for group in groups)
        self._first_handles = list(accumulate((group.size for group in groups), initial=0))

    @classmethod
    def of(cls, batch: Batch, space: Space, index: IndexName, classes: int) -> "Cases":
        counts = np.bincount(batch.targets, minlength=classes) if classes else NO_SERIALS
        return cls([Group(batch, space, index)], space, index, counts)

    @property
    def has_text_ids(self) -> bool:
        return self.groups[0].has_text_ids

    def empty_batch(self) -> Batch:
        return self.groups[0].take(NO_SERIALS)

    def unscaled_columns(self, table: Table) -> Array:
        scaling = self.space.scaling
        differs_from_training = (np.abs(table.values - scaling.fills) > 0).any(axis=0)
        return np.flatnonzero((scaling.weights == 0) & differs_from_training)

    def changed(self, batch: Batch, class_places: Array, classes: int) -> "Cases":
        """With a batch's removals and rows. `class_places` gives each old class's place among the new."""
        counts, groups = np.zeros(classes, np.int64), []
        counts[class_places] = self.class_counts
        for group in self.groups:
            if len(class_places) < classes:
                group = group.recoded(class_places)
            rows = group.find_serials(batch.removed)
            if len(rows := rows[rows >= 0]):
                counts -= np.bincount(group.targets_of(rows), minlength=classes) if classes else 0
                group = group.without(rows)
            if 3 * len(group.dead) > group.size and group.living:
                group = Group(group.living_rows(), self.space, self._index)
            if group.living:
                groups.append(group)
        if len(batch.values):
            counts += np.bincount(batch.targets, minlength=classes) if classes else 0
            groups = self._with_rows(groups, batch._replace(removed=NO_SERIALS))
        return Cases(groups, self.space, self._index, counts)

    def _with_rows(self, groups: list[Group], batch: Batch) -> list[Group]:
        joining, size = [batch], len(batch.values)
        while groups and (len(groups) == 3 or groups[-1].living < max(_SMALL_GROUP, 4 * size)):
            is_full = len(groups) == 3 and groups[-1].living >= _SMALL_GROUP
            for _ in range(1 + is_full):
                joining.insert(0, groups.pop().living_rows())
                size += len(joining[0].values)
        return [*groups, Group(merge_batches(joining), self.space, self._index)]

    def neighbourhoods(self, points: Array, k: int, use: Use, *arguments: Any) -> None:
        """`points` are the queries as `space.points` gives them."""
        first = self.groups[0]
        if len(points) == 1 and len(self.groups) == 1 and not self.space.is_indirect:
            found = first.index.search(first.alive, points, _ONE_QUERY, k, NO_LIMITS)
            use(_ONE_QUERY, *found, first.first_slots, first.outcomes, *arguments)
            return

        def combine(which: Array, findings: list[tuple[Array, Array, Array]]) -> None:
            combined = (*findings[0], first.first_slots, first.outcomes)
            for group, found in zip(self.groups[1:], findings[1:], strict=True):
                combined = lists.merge(*combined, *found, group.first_slots, group.outcomes)
            use(which, *combined, *arguments)

        self._search(points, k, np.inf, combine)

    def everything(self, points: Array, use: Use, *arguments: Any) -> None:
        """Like `neighbourhoods`, with every row in each."""
        living = [np.flatnonzero(np.unpackbits(group.alive.view(np.uint8), bitorder="little")) for group in self.groups]
        pairs = list(zip(self.groups, living, strict=True))
        outcomes = np.concatenate([group.outcomes[each] for group, each in pairs])
        sizes = [
            np.diff(group.first_slots)[each] if len(group.first_slots) else np.ones(len(each), int)
            for group, each in pairs
        ]
        first_slots = np.cumsum(np.concatenate([[0], *sizes])).astype(np.int32)

        def work(start: int, stop: int) -> None:
            for query in range(start, stop):
                distances = np.concatenate([group.index.to_all(points[query])[each] for group, each in pairs])
                self.space.finish(distances)
                checkpoint()
                order = np.argsort(distances)
                checkpoint()
                found = np.array([0, len(order)]), order.astype(np.int32), distances[order]
                use(np.array([query]), *found, first_slots, outcomes, *arguments)

        parallel_for(work, len(points), max(1, 100_000 // len(outcomes)))

    def nearest(self, points: Array, k: int, radius: float = np.inf, *, as_ids: bool = False) -> Nearest:
        """Up to k rows within `radius`, ties in id order. The keys are handles, or else whole-number ids."""
        if as_ids or len(self.groups) == 1:
            return self._nearest(points, k, radius, as_ids)
        # Handles are in id order only within a group, so queries with ties are sorted again, by id.
        found = self._nearest(points, k + 1, radius, False)
        is_filled = np.arange(1, k + 1) < found.counts[:, None]
        tied = np.flatnonzero(((found.distances[:, 1:] == found.distances[:, :-1]) & is_filled).any(axis=1))
        alone = (
            [Cases([group], self.space, self._index, self.class_counts) for group in self.groups] if len(tied) else []
        )
        each = [cases._nearest(points[tied], k, radius, False) for cases in alone]
        for place, query in enumerate(tied):
            checkpoint()
            parts = [(part, first, part.counts[place]) for part, first in zip(each, self._first_handles, strict=False)]
            handles = np.concatenate([part.keys[place, :count] + first for part, first, count in parts])
            distances = np.concatenate([part.distances[place, :count] for part, _, count in parts])
            targets = np.concatenate([part.targets[place, :count] for part, _, count in parts])
            order = np.lexsort((self.ids_of(handles), distances))[:k]
            for array, values in zip(found, (handles, distances, targets), strict=False):
                array[query, : len(order)] = values[order]
        handles, distances, targets = (np.ascontiguousarray(array[:, :k]) for array in found[:3])
        return Nearest(handles, distances, targets, np.minimum(found.counts, k))

    def _nearest(self, points: Array, k: int, radius: float, as_ids: bool) -> Nearest:
        shape, kind = (len(points), k), self.groups[0].outcomes.dtype
        # Most of a large batch's time goes into writing its results, so ids are narrow where they can be.
        is_narrow = not as_ids or all(group.has_narrow_ids for group in self.groups)
        result = Nearest(
            np.empty(shape, np.int32 if is_narrow else np.int64),
            np.empty(shape),
            np.empty(shape, kind),
            np.zeros(len(points), np.int32),
        )

        def insert(which: Array, findings: list[tuple[Array, Array, Array]]) -> None:
            for group, first_handle, found in zip(self.groups, self._first_handles, findings, strict=False):
                keys = (group.numbers, group.first_serial) if as_ids else (NO_SERIALS, first_handle)
                layout = group.first_slots, group.rows, group.outcomes, group.row_targets
                lists.insert_rows(which, *found, *layout, *keys, radius, *result)

        self._search(points, k, radius, insert)
        return result

    def _search(self, points: Array, k: int, radius: float, use: Callable[[Array, list[Any]], None]) -> None:
        """What the largest group finds limits the search of the others."""
        main = self.groups[0].index
        order = _ONE_QUERY if len(points) == 1 else main.order(points)

        def work(start: int, stop: int) -> None:
            while True:
                which, findings = order[start:stop], []
                limits = NO_LIMITS if radius == np.inf else np.full(len(which), self.space.limit(radius))
                for group in self.groups:
                    starts, found, distances = group.index.search(group.alive, points, which, k, limits)
                    which = which[: len(starts) - 1]
                    if group is not self.groups[-1]:
                        limits = lists.tighten(starts, distances, k, limits)
                    if self.space.is_indirect:
                        self.space.finish(distances[: starts[-1]])
                    findings.append((starts, found, distances))
                use(which, findings)
                start += len(which)
                if start >= stop:
                    return
                checkpoint()

        if not len(points):
            return
        # With a large k, keeping the nearest takes longer than reading the points.
        unit = max(1, min(_SCANNED_TOGETHER, 100 * _SCANNED_TOGETHER // k)) if self._index == "scan" else 1
        # At worst a query measures every point, at about a nanosecond for three cells.
        worst_seconds = 1e-9 * (self.count * points.shape[1] / 3 + 100 * k)
        first = max(unit, int(CHUNK_SECONDS / worst_seconds))
        parallel_for_timed(work, len(points), main.piece(len(points), k, THREADS), first=first, unit=unit)

    def _by_group(self, handles: Array) -> Iterator[tuple[Group, Array, Array]]:
        """Each group, which of the handles are its, and their rows in it."""
        for group, first in zip(self.groups, self._first_handles, strict=False):
            places = np.flatnonzero((handles >= first) & (handles < first + group.size))
            yield group, places, handles[places] - first

    def _gather(self, handles: Array, read: Callable[[Group, Array], Array]) -> Array:
        if len(self.groups) == 1:
            values = read(self.groups[0], handles.ravel())
        else:
            parts = [(places, read(group, rows)) for group, places, rows in self._by_group(handles.ravel())]
            values = np.empty((handles.size, *parts[0][1].shape[1:]), parts[0][1].dtype)
            for places, part in parts:
                values[places] = part
        return values.reshape(*handles.shape, *values.shape[1:])

    def points_of(self, handles: Array) -> Array:
        return np.ascontiguousarray(
            self._gather(handles, lambda group, rows: group.index.points_at(group.point_of(rows)))
        )

    def ids_of(self, handles: Array) -> Array:
        def read(group: Group, rows: Array) -> Array:
            return group.serials_of(rows) if group.ids is None else group.ids.take(rows).to_numpy(zero_copy_only=False)

        return self._gather(handles, read)

    def take(self, handles: Array) -> Batch:
        places, batches = zip(
            *((places, group.take(rows)) for group, places, rows in self._by_group(handles)), strict=True
        )
        return merge_batches(batches).take(np.argsort(np.concatenate(places)))

    def serials_of(self, ids: pa.Array) -> Array:
        """Of the living row with each id, or -1."""
        serials = np.full(len(ids), -1)
        for group in self.groups:
            rows = group.find(ids)
            serials[rows >= 0] = group.serials_of(rows[rows >= 0])
        return serials
