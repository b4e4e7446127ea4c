"""All of a version's rows, and how changes to them are indexed.

The rows lie in at most three groups of falling size, as in a log-structured merge tree. A change rebuilds only the
smallest, and shares the others with the version before it. A group that has grown is merged into the next.
"""

from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vicinal_models.algorithms.neighbors.indexes.choice import IndexName
from vicinal_models.algorithms.neighbors.metrics.space import MetricSpace
from vicinal_models.algorithms.neighbors.store.group import IndexedGroup
from vicinal_models.algorithms.neighbors.store.row_ids import NOT_FOUND
from vicinal_models.compute.arrays import Array
from vicinal_models.core.table import Table
from vicinal_models.core.task import Task
from vicinal_models.data.batches import NO_SERIALS, Batch, merge_batches

_MAX_GROUPS = 3
# A group is rebuilt along with new rows if it is this small, or less than so many times their number.
_SMALL_GROUP = 1024
_SIZE_RATIO = 4
# A group is rebuilt once more than one in so many of its rows have been removed.
_ROWS_PER_REMOVAL = 3


class _GroupSelection(NamedTuple):
    """Those of some handles that belong to one group."""

    group: IndexedGroup
    # Their positions among the handles, and their rows in the group.
    positions: Array
    rows: Array


class IndexedRows:
    """A version's rows as a `RowStore`. It never changes. `queries.py` searches it.

    A *handle* is a row's number when the rows of all the groups, removed ones too, are counted in turn.
    """

    def __init__(self, groups: list[IndexedGroup], space: MetricSpace, index: IndexName, class_counts: Array) -> None:
        self.groups = groups
        self.space = space
        self.class_counts = class_counts
        self.count = sum(group.live_count for group in groups)
        self.first_handles = list(accumulate((group.size for group in groups), initial=0))[:-1]
        self._index = index

    @classmethod
    def build(cls, batch: Batch, space: MetricSpace, index: IndexName, task: Task) -> IndexedRows:
        """Index a batch of rows as one group."""
        group = IndexedGroup(batch, space, index, task.has_classes)
        return cls([group], space, index, _count_classes(batch.targets, task))

    @property
    def has_text_ids(self) -> bool:
        return self.groups[0].ids.are_text

    @property
    def target_dtype(self) -> np.dtype:
        return self.groups[0].point_rows.outcomes.dtype

    def empty_batch(self) -> Batch:
        return self.groups[0].take(np.empty(0, np.int64))

    def serials_of(self, ids: pa.Array) -> Array:
        serials = np.full(len(ids), NOT_FOUND)
        for group in self.groups:
            rows = group.find_ids(ids)
            is_found = rows != NOT_FOUND
            serials[is_found] = group.ids.serials_of(rows[is_found])
        return serials

    def unscaled_columns(self, table: Table) -> Array:
        scaling = self.space.scaling
        differs_from_training = (np.abs(table.values - scaling.fills) > 0).any(axis=0)
        return np.flatnonzero((scaling.weights == 0) & differs_from_training)

    def coordinates_of(self, handles: Array) -> Array:
        """Return the points of an array of handles of any shape, with their coordinates on one more axis."""
        return np.ascontiguousarray(self._gather(handles, IndexedGroup.coordinates_of))

    def ids_of(self, handles: Array) -> Array:
        """Return the ids of an array of handles of any shape."""
        return self._gather(handles, lambda group, rows: group.ids.ids_of(rows))

    def take(self, handles: Array) -> Batch:
        """Return the rows with these handles, as they were stored."""
        selections = list(self._split_by_group(handles))
        by_group = merge_batches([selection.group.take(selection.rows) for selection in selections])
        positions = np.concatenate([selection.positions for selection in selections])
        return by_group.take(np.argsort(positions))

    def only(self, group: IndexedGroup) -> IndexedRows:
        """Return one of the groups on its own, for searching."""
        return IndexedRows([group], self.space, self._index, self.class_counts)

    def with_batch(self, batch: Batch, old_class_indices: Array, task: Task) -> IndexedRows:
        """Return the rows after a batch's removals and additions. `old_class_indices` renumbers the old classes."""
        class_counts = np.zeros(task.class_count, np.int64)
        class_counts[old_class_indices] = self.class_counts
        groups = []
        for group in self.groups:
            if len(old_class_indices) < task.class_count:
                group = group.with_classes_renumbered(old_class_indices)
            rows = group.find_serials(batch.removed)
            rows = rows[rows != NOT_FOUND]
            if len(rows) > 0:
                if task.has_classes:
                    class_counts -= _count_classes(group.targets_of(rows), task)
                group = group.without(rows)
            if group.live_count == 0:
                continue
            if _ROWS_PER_REMOVAL * len(group.removed_rows) > group.size:
                group = self._make_group(group.take_live(), task)
            groups.append(group)
        if len(batch.values) > 0:
            class_counts += _count_classes(batch.targets, task)
            groups = self._with_new_rows(groups, batch._replace(removed=NO_SERIALS), task)
        return IndexedRows(groups, self.space, self._index, class_counts)

    def _with_new_rows(self, groups: list[IndexedGroup], batch: Batch, task: Task) -> list[IndexedGroup]:
        """Return the groups with a last one that holds the batch, and any earlier ones that were too small to stay."""
        kept = list(groups)
        merged = [batch]

        def absorb_last() -> None:
            merged.insert(0, kept.pop().take_live())

        if len(kept) == _MAX_GROUPS:
            # A last group that is no longer small joins the one before, so that the next change is cheap again.
            has_grown = kept[-1].live_count >= _SMALL_GROUP
            absorb_last()
            if has_grown:
                absorb_last()
        while kept:
            merged_size = sum(len(part.values) for part in merged)
            if kept[-1].live_count >= max(_SMALL_GROUP, _SIZE_RATIO * merged_size):
                break
            absorb_last()
        return [*kept, self._make_group(merge_batches(merged), task)]

    def _make_group(self, batch: Batch, task: Task) -> IndexedGroup:
        return IndexedGroup(batch, self.space, self._index, task.has_classes)

    def _split_by_group(self, handles: Array) -> Iterator[_GroupSelection]:
        for group, first in zip(self.groups, self.first_handles, strict=True):
            positions = np.flatnonzero((handles >= first) & (handles < first + group.size))
            yield _GroupSelection(group, positions, handles[positions] - first)

    def _gather(self, handles: Array, read: Callable[[IndexedGroup, Array], Array]) -> Array:
        """Return what `read(group, rows)` gives for each handle, in the shape of `handles`."""
        if len(self.groups) == 1:
            values = read(self.groups[0], handles.ravel())
        else:
            selections = list(self._split_by_group(handles.ravel()))
            parts = [read(selection.group, selection.rows) for selection in selections]
            values = np.empty((handles.size, *parts[0].shape[1:]), parts[0].dtype)
            for selection, part in zip(selections, parts, strict=True):
                values[selection.positions] = part
        return values.reshape(*handles.shape, *values.shape[1:])


def _count_classes(targets: Array, task: Task) -> Array:
    """Count the rows of each class, of which a task may have none."""
    if not task.has_classes:
        return np.zeros(0, np.int64)
    return np.bincount(targets, minlength=task.class_count)
