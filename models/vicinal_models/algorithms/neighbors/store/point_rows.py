"""The map from an index's points to the live rows that they stand for."""

from typing import NamedTuple, Self

import numpy as np

from vicinal_models.algorithms.neighbors.store.duplicates import list_rows_by_point
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.features.summation import order_free_sum

# Stands in for `row_starts` where it is not read. With the type of the real thing, one compiled kernel serves both.
UNUSED_ROW_STARTS = np.empty(0, np.int32)


class PointRows(NamedTuple):
    """Each point's rows, and their targets. Without duplicates, no memory is spent on the ranges."""

    # If so, point p stands for `rows[row_starts[p] : row_starts[p + 1]]`, which rise. If not, for `rows[p]` alone.
    has_duplicates: bool
    # Both are int32.
    row_starts: Array
    rows: Array
    # For each point: its rows' class as int32, or the sum of their targets as float64.
    outcomes: Array
    # Whether some outcomes are sums of several targets. Only then is `row_targets`, which is by row, filled.
    has_sums: bool
    row_targets: Array

    @classmethod
    def one_each(cls, members: Array, targets: Array) -> Self:
        """Make the map in which point p is the row `members[p]`."""
        return cls(False, UNUSED_ROW_STARTS, members, targets[members], False, np.empty(0, targets.dtype))

    @classmethod
    def with_duplicates(cls, members: Array, next_rows: Array, targets: Array, are_classes: bool) -> Self:
        """Make the map in which point p is the row `members[p]` and those that follow it in `Duplicates.next_rows`."""
        row_starts, rows = list_rows_by_point(members, next_rows)
        if are_classes:
            return cls(True, row_starts, rows, targets[members], False, np.empty(0, targets.dtype))
        return cls(True, row_starts, rows, _sum_by_point(row_starts, rows, targets), True, targets)

    def row_counts(self) -> Array:
        """Return how many rows each point stands for."""
        if self.has_duplicates:
            return np.diff(self.row_starts)
        return np.ones(len(self.rows), np.int32)

    def point_by_row(self) -> Array:
        """Return each row's point. No row may have been removed."""
        points = np.arange(len(self.outcomes), dtype=np.int32)
        if self.has_duplicates:
            points = np.repeat(points, self.row_counts())
        point_by_row = np.empty(len(self.rows), np.int32)
        point_by_row[self.rows] = points
        return point_by_row

    def without(self, removed: Array) -> Self:
        """Return the map without some rows. It must have duplicates, since only then can a point be left with none."""
        is_kept = ~np.isin(self.rows, removed)
        rows = self.rows[is_kept]
        kept_before = np.concatenate([[0], np.cumsum(is_kept)]).astype(np.int32)
        row_starts = kept_before[self.row_starts]
        outcomes = _sum_by_point(row_starts, rows, self.row_targets) if self.has_sums else self.outcomes
        return self._replace(row_starts=row_starts, rows=rows, outcomes=outcomes)


@kernel
def _sum_by_point(row_starts: Array, rows: Array, targets: Array) -> Array:
    """Return the sum of each point's targets, as (points,). It does not depend on the order of the rows."""
    gathered = np.empty(len(rows))
    for index in range(len(rows)):
        gathered[index] = targets[rows[index]]
    sums = np.empty(len(row_starts) - 1)
    for point in range(len(sums)):
        sums[point] = order_free_sum(gathered[row_starts[point] : row_starts[point + 1]])
    return sums
