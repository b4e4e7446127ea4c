"""Batches of stored rows, for the algorithms that keep their training data.

A version's rows are a list of batches: one from the training, and one for each later change, which may add rows and
remove earlier ones. Every row has a *serial number* that is never used again, by which it is removed. That number is
also its id, unless the model has an id column.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import DamagedModel, require
from vicinal_models.core.schema import LARGEST
from vicinal_models.core.state import State, stored_array
from vicinal_models.data.stored_columns import ID_TYPES, column_from_state, column_to_state

NO_SERIALS = np.empty(0, np.int64)

# This leaves room to count on from a stored serial number without overflow.
_SERIAL_LIMIT = 2**62


class Batch(NamedTuple):
    """The rows that one change adds to a model, and the serial numbers of the earlier rows that it removes."""

    # float64 of (rows, columns), encoded as a `Table`'s values are.
    values: Array
    # int32 class codes, or float64.
    targets: Array
    serials: Array
    # None if the model has no id column.
    ids: pa.Array | None = None
    # One array for each kept column.
    kept: tuple[pa.Array, ...] = ()
    removed: Array = NO_SERIALS

    def take(self, rows: Array) -> Batch:
        """Return a batch of the rows with these indices, with the same removals."""
        ids = None if self.ids is None else self.ids.take(rows)
        kept = tuple(column.take(rows) for column in self.kept)
        return Batch(self.values[rows], self.targets[rows], self.serials[rows], ids, kept, self.removed)

    def without(self, serials: Array) -> Batch:
        """Return the batch without the rows that have these serial numbers. It is copied only if it has some."""
        if len(serials) == 0:
            return self
        is_removed = np.isin(self.serials, serials)
        if not is_removed.any():
            return self
        return self.take(np.flatnonzero(~is_removed))

    def to_state(self) -> State:
        state: State = {"rows": self.values, "targets": self.targets}
        if are_consecutive(self.serials):
            state["first_serial"] = int(self.serials[0])
        else:
            state["serials"] = self.serials
        if self.ids is not None:
            state["ids"] = column_to_state(self.ids)
        if self.kept:
            state["kept"] = {str(index): column_to_state(column) for index, column in enumerate(self.kept)}
        if len(self.removed):
            # With a level of their own, the removals can be read without the rows.
            state["removed"] = {"serials": self.removed}
        return state

    @classmethod
    def from_state(cls, state: Any, width: int, class_count: int, has_ids: bool, kept_count: int) -> Batch:
        """Validate a stored batch against its model. `class_count` is 0 unless the model is a classifier."""
        require(isinstance(state, dict) and isinstance(state.get("kept", {}), dict), "rows")
        values = stored_array(state, "rows", np.float64, None, width)
        row_count = len(values)
        targets = stored_array(state, "targets", np.int32 if class_count else np.float64, row_count)
        if row_count:
            _check_ranges(values, targets, class_count)
        serials = _serials_from_state(state, row_count)

        ids = None
        if has_ids:
            ids = column_from_state(state.get("ids"), row_count)
            require(ids.type in ID_TYPES and ids.null_count == 0, "ids")
        kept_states = state.get("kept", {})
        kept = tuple(column_from_state(kept_states.get(str(index)), row_count) for index in range(kept_count))
        return cls(values, targets, serials, ids, kept, removed_serials(state))


def _check_ranges(values: Array, targets: Array, class_count: int) -> None:
    # These reductions skip missing values, and give NaN, which passes, only if all are missing.
    extremes = [np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)]
    require(not np.any(np.abs(extremes) > LARGEST), "rows")
    if class_count:
        require(targets.min() >= 0 and targets.max() < class_count, "targets")
    else:
        require(targets.min() >= -LARGEST and targets.max() <= LARGEST, "targets")


def _serials_from_state(state: State, row_count: int) -> Array:
    if "first_serial" not in state:
        return stored_array(state, "serials", np.int64, row_count)
    first = state["first_serial"]
    require(type(first) is int and 0 <= first < _SERIAL_LIMIT, "row numbers")
    return first + np.arange(row_count)


def removed_serials(state: State) -> Array:
    """Return the serial numbers that a stored batch removes, without reading its rows."""
    if "removed" not in state:
        return NO_SERIALS
    require(isinstance(state["removed"], dict), "removals")
    return stored_array(state["removed"], "serials", np.int64, None)


def are_consecutive(numbers: Array) -> bool:
    """Return whether there are any numbers, and each is one more than the one before."""
    if len(numbers) == 0 or numbers[-1] - numbers[0] != len(numbers) - 1:
        return False
    return bool((np.diff(numbers) == 1).all())


def merge_batches(batches: Sequence[Batch]) -> Batch:
    """Merge consecutive batches into one that has the same effect."""
    if len(batches) == 1:
        return batches[0]
    removed = np.concatenate([batch.removed for batch in batches])
    remaining = [batch.without(removed) for batch in batches]
    parts_by_kept_column = zip(*(batch.kept for batch in remaining), strict=True)
    try:
        ids = None if remaining[0].ids is None else pa.concat_arrays([batch.ids for batch in remaining])
        kept = tuple(pa.concat_arrays(parts) for parts in parts_by_kept_column)
    except pa.ArrowInvalid:
        raise DamagedModel("its batches have columns of different types") from None
    return Batch(
        values=np.concatenate([batch.values for batch in remaining]),
        targets=np.concatenate([batch.targets for batch in remaining]),
        serials=np.concatenate([batch.serials for batch in remaining]),
        ids=ids,
        kept=kept,
        removed=removed,
    )
