"""Stored rows, for the algorithms that keep them.

A version's rows are a list of batches: the training's, and then one for each change, which may add rows and
remove earlier ones. Every row has a serial number that is never used again, by which it is removed. That
is also its id, unless the model has an id column.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import DamagedModel, require
from vicinal_models.core.schema import LARGEST
from vicinal_models.core.state import State, stored_array
from vicinal_models.data.row_metadata import TEXT, column_from_state, column_to_state

NO_SERIALS = np.empty(0, np.int64)


class Batch(NamedTuple):
    values: Array
    targets: Array
    serials: Array
    ids: pa.Array | None = None
    kept: tuple[pa.Array, ...] = ()
    removed: Array = NO_SERIALS

    def take(self, rows: Array) -> "Batch":
        ids, kept = None if self.ids is None else self.ids.take(rows), tuple(each.take(rows) for each in self.kept)
        return Batch(self.values[rows], self.targets[rows], self.serials[rows], ids, kept, self.removed)

    def without(self, serials: Array) -> "Batch":
        is_gone = np.isin(self.serials, serials) if len(serials) else NO_SERIALS
        return self.take(np.flatnonzero(~is_gone)) if is_gone.any() else self

    def to_state(self) -> State:
        state: State = {"rows": self.values, "targets": self.targets}
        if is_run(self.serials):
            state["first_serial"] = int(self.serials[0])
        else:
            state["serials"] = self.serials
        if self.ids is not None:
            state["ids"] = column_to_state(self.ids)
        if self.kept:
            state["kept"] = {str(place): column_to_state(array) for place, array in enumerate(self.kept)}
        if len(self.removed):
            # A level of its own, so that it can be read without the rows.
            state["removed"] = {"serials": self.removed}
        return state

    @classmethod
    def from_state(cls, state: Any, width: int, classes: int, has_ids: bool, kept: int) -> "Batch":
        require(isinstance(state, dict) and isinstance(state.get("kept", {}), dict), "rows")
        values = stored_array(state, "rows", np.float64, None, width)
        count = len(values)
        targets = stored_array(state, "targets", np.int32 if classes else np.float64, count)
        if count:
            extremes = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
            require(not np.any(np.abs(extremes) > LARGEST), "rows")
            low, high = (0, classes - 1) if classes else (-LARGEST, LARGEST)
            require(low <= targets.min() <= targets.max() <= high, "targets")
        if "first_serial" in state:
            require(type(state["first_serial"]) is int and 0 <= state["first_serial"] < 2**62, "row numbers")
            serials = state["first_serial"] + np.arange(count)
        else:
            serials = stored_array(state, "serials", np.int64, count)
        ids = column_from_state(state.get("ids"), count) if has_ids else None
        require(ids is None or (ids.type in (pa.int64(), TEXT) and not ids.null_count), "ids")
        columns = tuple(column_from_state(state.get("kept", {}).get(str(place)), count) for place in range(kept))
        return cls(values, targets, serials, ids, columns, removed_in(state))


def removed_in(state: State) -> Array:
    require(isinstance(state.get("removed", {}), dict), "removals")
    return stored_array(state["removed"], "serials", np.int64, None) if "removed" in state else NO_SERIALS


def is_run(numbers: Array) -> bool:
    return len(numbers) > 0 and numbers[-1] - numbers[0] == len(numbers) - 1 and bool((np.diff(numbers) == 1).all())


def merged(batches: Sequence[Batch]) -> Batch:
    """One batch that does what these do in turn."""
    if len(batches) == 1:
        return batches[0]
    removed = np.concatenate([batch.removed for batch in batches])
    values, targets, serials, ids, kept, _ = zip(*(batch.without(removed) for batch in batches), strict=True)
    try:
        return Batch(
            np.concatenate(values),
            np.concatenate(targets),
            np.concatenate(serials),
            None if ids[0] is None else pa.concat_arrays(ids),
            tuple(pa.concat_arrays(arrays) for arrays in zip(*kept, strict=True)),
            removed,
        )
    except pa.ArrowInvalid:
        raise DamagedModel("its batches have columns of different types") from None
