"""Some of a model's rows under one index. Versions share a group's arrays, and differ in which rows are removed."""

import copy
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_models.algorithms.neighbors.indexes.base import live_mask, without_points
from vicinal_models.algorithms.neighbors.indexes.choice import INDEXES, IndexName
from vicinal_models.algorithms.neighbors.metrics.space import MetricSpace
from vicinal_models.algorithms.neighbors.store.duplicates import find_duplicates
from vicinal_models.algorithms.neighbors.store.point_rows import PointRows
from vicinal_models.algorithms.neighbors.store.row_ids import NOT_FOUND, RowIds, find_sorted
from vicinal_models.compute.arrays import Array
from vicinal_models.data.batches import Batch, are_consecutive


class IndexedGroup:
    """An index over a batch of at least one row. The rows are numbered in id order, and keep their numbers.

    A point of the index stands for one row, or for several equal ones. It is *live* until all of them are removed.
    """

    def __init__(self, batch: Batch, space: MetricSpace, index: IndexName, has_classes: bool) -> None:
        batch = _in_id_order(batch)
        self.size = len(batch.values)
        self.ids = RowIds(batch.serials, batch.ids)
        self._kept_columns = batch.kept
        # Sorted.
        self.removed_rows: Array = np.empty(0, np.int64)

        points = space.to_points(batch.values)
        duplicates = find_duplicates(points, batch.targets if has_classes else None)
        members = np.arange(self.size, dtype=np.int32) if duplicates is None else duplicates.first_rows
        # This reorders `members`, so it must come before the map from points to rows.
        self.index = INDEXES[index](points, members, space.measure)
        self.live = live_mask(np.ones(len(members), bool))
        if duplicates is None:
            self.point_rows = PointRows.one_each(members, batch.targets)
        else:
            self.point_rows = PointRows.with_duplicates(members, duplicates.next_rows, batch.targets, has_classes)
        self._point_finder = _PointFinder(self.point_rows)

        # Where the points are the rows, the index holds the only copy, and one bit a cell tells what was imputed.
        self._values = None if space.points_are_rows else batch.values
        self._missing_bits = None
        if space.points_are_rows and points is not batch.values:
            self._missing_bits = np.packbits(np.isnan(batch.values), axis=1)

    @property
    def live_count(self) -> int:
        """The number of rows that have not been removed."""
        return self.size - len(self.removed_rows)

    def coordinates_of(self, rows: Array) -> Array:
        """Return a copy of some rows' points."""
        return self.index.coordinates(self._point_finder.point_by_row[rows])

    def targets_of(self, rows: Array) -> Array:
        if self.point_rows.has_sums:
            return self.point_rows.row_targets[rows]
        return self.point_rows.outcomes[self._point_finder.point_by_row[rows]]

    def take(self, rows: Array) -> Batch:
        """Return some rows as they were stored."""
        values = self.coordinates_of(rows) if self._values is None else self._values[rows]
        if self._missing_bits is not None:
            is_missing = np.unpackbits(self._missing_bits[rows], axis=1, count=values.shape[1]).view(bool)
            values[is_missing] = np.nan
        ids = None if self.ids.column is None else self.ids.column.take(rows)
        kept = tuple(column.take(rows) for column in self._kept_columns)
        return Batch(np.ascontiguousarray(values), self.targets_of(rows), self.ids.serials_of(rows), ids, kept)

    def take_live(self) -> Batch:
        """Return all the rows that have not been removed."""
        return self.take(np.delete(np.arange(self.size), self.removed_rows))

    def find_ids(self, ids: pa.Array) -> Array:
        """Return the live row that has each id, or NOT_FOUND."""
        return self._unless_removed(self.ids.find_ids(ids))

    def find_serials(self, serials: Array) -> Array:
        """Return the live row that has each serial number, or NOT_FOUND."""
        return self._unless_removed(self.ids.find_serials(serials))

    def without(self, rows: Array) -> Self:
        """Return the group with some live rows removed."""
        group = copy.copy(self)
        # A stable sort merges the new rows into those that are already in order, which is quickest.
        group.removed_rows = np.sort(np.concatenate([self.removed_rows, rows]), kind="stable")
        if self.point_rows.has_duplicates:
            group.point_rows = self.point_rows.without(rows)
            group.live = live_mask(group.point_rows.row_counts() > 0)
        else:
            group.live = without_points(self.live, self._point_finder.point_by_row[rows])
        return group

    def with_classes_renumbered(self, old_class_indices: Array) -> Self:
        """Return the group with each old class's new index, for when a new class sorts in among them."""
        group = copy.copy(self)
        group.point_rows = self.point_rows._replace(outcomes=old_class_indices[self.point_rows.outcomes])
        return group

    def _unless_removed(self, rows: Array) -> Array:
        is_removed = find_sorted(self.removed_rows, rows) != NOT_FOUND
        return np.where(is_removed, NOT_FOUND, rows)


class _PointFinder:
    """Each row's point. Plain predictions never need it, so it is made on first use and shared by all versions."""

    def __init__(self, point_rows: PointRows) -> None:
        self._point_rows = point_rows

    @cached_property
    def point_by_row(self) -> Array:
        return self._point_rows.point_by_row()


def _in_id_order(batch: Batch) -> Batch:
    if batch.ids is None:
        return batch
    order = pc.sort_indices(batch.ids).to_numpy().astype(np.int64)
    return batch if are_consecutive(order) else batch.take(order)
