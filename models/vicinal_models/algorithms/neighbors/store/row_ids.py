"""The ids and serial numbers of a group's rows, and finding rows by them."""

from bisect import bisect_left
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_models.compute.arrays import Array
from vicinal_models.data.batches import are_consecutive

NOT_FOUND = -1

_UNUSED_KEYS = np.empty(0, np.int64)
# One binary search in Python costs about as much as hashing so many stored ids.
_IDS_HASHED_PER_SEARCH = 300


class RowKeys(NamedTuple):
    """An int64 for each row of a group, which rises with the row: `listed[row]`, or else `first + row`."""

    are_listed: bool
    listed: Array
    first: int

    @classmethod
    def counting_from(cls, first: int) -> RowKeys:
        return cls(False, _UNUSED_KEYS, first)


class RowIds:
    """The ids of some rows, which are in id order. A model without an id column uses the serial numbers as ids."""

    def __init__(self, serials: Array, ids: pa.Array | None) -> None:
        self.column = ids
        self.are_text = ids is not None and ids.type != pa.int64()
        self._count = len(serials)
        self._first_serial = int(serials[0])
        # Serial numbers that just count up are not held.
        self._serials = None if are_consecutive(serials) else serials

        # The ids as a kernel reads them. It cannot read text, so for that these are the serial numbers.
        if ids is not None and not self.are_text:
            self.keys = RowKeys(True, np.array(ids), 0)
        elif self._serials is not None:
            self.keys = RowKeys(True, self._serials, 0)
        else:
            self.keys = RowKeys.counting_from(self._first_serial)
        extremes = self.keys.listed[[0, -1]] if self.keys.are_listed else [self._first_serial + self._count]
        self.keys_fit_int32 = all(-(2**31) <= key < 2**31 for key in extremes)

    def serials_of(self, rows: Array) -> Array:
        if self._serials is None:
            return self._first_serial + rows.astype(np.int64)
        return self._serials[rows]

    def ids_of(self, rows: Array) -> Array:
        if self.column is None:
            return self.serials_of(rows)
        return self.column.take(rows).to_numpy(zero_copy_only=False)

    def find_ids(self, ids: pa.Array) -> Array:
        """Return the row that has each id, or NOT_FOUND."""
        if self.column is None:
            return self.find_serials(ids.to_numpy())
        if not self.are_text:
            return find_sorted(self.keys.listed, ids.to_numpy())
        if _IDS_HASHED_PER_SEARCH * len(ids) > self._count:
            return np.array(pc.index_in(ids, self.column).fill_null(NOT_FOUND), np.int64)
        # Text in UTF-8 sorts as Python's strings do.
        positions = [bisect_left(self.column, text, key=lambda cell: cell.as_py()) for text in ids.to_pylist()]
        rows = np.minimum(np.array(positions, np.int64), self._count - 1)
        is_found = np.array(pc.equal(self.column.take(rows), ids))
        return np.where(is_found, rows, NOT_FOUND)

    def find_serials(self, serials: Array) -> Array:
        """Return the row that has each serial number, or NOT_FOUND."""
        if self._serials is None:
            rows = serials - self._first_serial
            return np.where((rows >= 0) & (rows < self._count), rows, NOT_FOUND)
        return find_sorted(self._serials, serials, self._serial_order)

    @cached_property
    def _serial_order(self) -> Array:
        assert self._serials is not None
        return np.argsort(self._serials)


def find_sorted(known: Array, wanted: Array, order: Array | None = None) -> Array:
    """Return the index in `known` of each of `wanted`, or NOT_FOUND. `known` is sorted, or else `known[order]` is."""
    if len(known) == 0:
        return np.full(len(wanted), NOT_FOUND)
    indices = np.minimum(np.searchsorted(known, wanted, sorter=order), len(known) - 1)
    if order is not None:
        indices = order[indices]
    return np.where(known[indices] == wanted, indices, NOT_FOUND)
