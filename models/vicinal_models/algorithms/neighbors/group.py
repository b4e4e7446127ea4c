"""Some of a model's rows under one index. Versions share a group, and differ in which rows are dead."""

import copy
from bisect import bisect_left
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_models.algorithms.neighbors.index import INDEXES, IndexName
from vicinal_models.algorithms.neighbors.repeats import distinct_rows, lay_out
from vicinal_models.algorithms.neighbors.space import Space
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.data.batches import NO_SERIALS, Batch, are_consecutive
from vicinal_models.data.sampling import NO_TAGS
from vicinal_models.features.summation import order_free_sum

_NO_REPEATS = np.empty(0, np.int32)


class Group:
    """Its rows are numbered in id order. A point of the index stands for one row, or for equal ones.

    `rows` and `first_slots` list each point's living rows, as `slots_of` reads them. `outcomes` has each
    point's class, or the sum of its targets; only where such a sum has many terms is `row_targets` needed.
    """

    def __init__(self, batch: Batch, space: Space, index: IndexName) -> None:
        if batch.ids is not None and not are_consecutive(
            order := pc.sort_indices(batch.ids).to_numpy().astype(np.int64)
        ):
            batch = batch.take(order)
        self.size, self.ids, self.kept = len(batch.values), batch.ids, batch.kept
        self.first_serial = int(batch.serials[0])
        self.serials = NO_SERIALS if are_consecutive(batch.serials) else batch.serials
        self.dead = NO_SERIALS
        self.has_text_ids = self.ids is not None and self.ids.type != pa.int64()
        # Whole-number ids by row; empty if they count up from `first_serial`, or are text.
        self.numbers = self.serials if self.ids is None or self.has_text_ids else np.array(self.ids)
        extremes = self.numbers[[0, -1]] if len(self.numbers) else [self.first_serial + self.size]
        self.has_narrow_ids = all(-(2**31) <= number < 2**31 for number in extremes)

        points, is_classes = space.points(batch.values), batch.targets.dtype == np.int32
        members, twins = distinct_rows(points, batch.targets if is_classes else NO_TAGS)
        self.index = INDEXES[index](points, members, space.measure)
        self.points = len(members)
        layout: tuple[Array, Array] = (_NO_REPEATS, members) if twins is None else lay_out(members, twins)
        self.first_slots, self.rows = layout
        self.alive = _bits(np.ones(self.points, bool))
        self.outcomes, self.row_targets = batch.targets[members], batch.targets[:0].copy()
        if twins is not None and not is_classes:
            self.row_targets = batch.targets
            self.outcomes = _sums(self.first_slots, self.rows, batch.targets)

        # The index has the rows themselves, but for where they had gaps; or else they are kept beside it.
        self._values = None if space.is_plain else batch.values
        self._gaps = (
            np.packbits(np.isnan(batch.values), axis=1) if space.is_plain and points is not batch.values else None
        )
        # Tables that only updates and look-ups need, made on first use and shared between versions.
        self._layout = layout
        self._tables: dict[str, Array] = {}

    @property
    def living(self) -> int:
        return self.size - len(self.dead)

    def point_of(self, rows: Array) -> Array:
        if "points" not in self._tables:
            first_slots, slot_rows = self._layout
            points = np.empty(self.size, np.int32)
            each = np.arange(self.points, dtype=np.int32)
            points[slot_rows] = np.repeat(each, np.diff(first_slots)) if len(first_slots) else each
            self._tables["points"] = points
        return self._tables["points"][rows]

    def serials_of(self, rows: Array) -> Array:
        return self.serials[rows] if len(self.serials) else self.first_serial + rows.astype(np.int64)

    def targets_of(self, rows: Array) -> Array:
        return self.row_targets[rows] if len(self.row_targets) else self.outcomes[self.point_of(rows)]

    def take(self, rows: Array) -> Batch:
        values = self.index.points_at(self.point_of(rows)) if self._values is None else self._values[rows]
        if self._gaps is not None:
            values[np.unpackbits(self._gaps[rows], axis=1, count=values.shape[1]).view(bool)] = np.nan
        ids, kept = None if self.ids is None else self.ids.take(rows), tuple(each.take(rows) for each in self.kept)
        return Batch(np.ascontiguousarray(values), self.targets_of(rows), self.serials_of(rows), ids, kept)

    def living_rows(self) -> Batch:
        return self.take(np.delete(np.arange(self.size), self.dead))

    def find(self, ids: pa.Array) -> Array:
        """Each id's living row, or -1."""
        if self.ids is None:
            return self.find_serials(ids.to_numpy())
        if not self.has_text_ids:
            return self._if_living(_places(self.numbers, ids.to_numpy()))
        if 300 * len(ids) > self.size:
            return self._if_living(np.array(pc.index_in(ids, self.ids).fill_null(-1), np.int64))
        # Text in UTF-8 sorts as Python's strings do.
        rows = np.array([bisect_left(self.ids, each, key=_as_py) for each in ids.to_pylist()], np.int64)
        rows = np.minimum(rows, self.size - 1)
        return self._if_living(np.where(np.array(pc.equal(self.ids.take(rows), ids)), rows, -1))

    def find_serials(self, serials: Array) -> Array:
        if not len(self.serials):
            rows = serials - self.first_serial
            return self._if_living(np.where((rows >= 0) & (rows < self.size), rows, -1))
        if "by serial" not in self._tables:
            self._tables["by serial"] = np.argsort(self.serials)
        return self._if_living(_places(self.serials, serials, self._tables["by serial"]))

    def _if_living(self, rows: Array) -> Array:
        return np.where(_places(self.dead, rows) >= 0, -1, rows)

    def without(self, rows: Array) -> "Group":
        group = copy.copy(self)
        group.dead = np.sort(np.concatenate([self.dead, rows]), kind="stable")
        if not len(self.first_slots):
            points, group.alive = self.point_of(rows), self.alive.copy()
            np.bitwise_and.at(group.alive, points // 16, ~(1 << points % 16).astype(np.uint16))
            return group
        stays = ~np.isin(self.rows, rows)
        group.rows = self.rows[stays]
        group.first_slots = np.concatenate([[0], np.cumsum(stays)]).astype(np.int32)[self.first_slots]
        group.alive = _bits(np.diff(group.first_slots) > 0)
        if len(self.row_targets):
            group.outcomes = _sums(group.first_slots, group.rows, self.row_targets)
        return group

    def recoded(self, places: Array) -> "Group":
        """With its classes renumbered, as a new one sorts in among them."""
        group = copy.copy(self)
        group.outcomes = places[self.outcomes]
        return group


def _as_py(scalar: pa.Scalar) -> Any:
    return scalar.as_py()


def _places(known: Array, wanted: Array, order: Array | None = None) -> Array:
    """Where each of `wanted` stands in `known`, which is sorted, or is so in `order`; or -1."""
    if not len(known):
        return np.full(len(wanted), -1)
    places = np.minimum(np.searchsorted(known, wanted, sorter=order), len(known) - 1)
    places = places if order is None else order[places]
    return np.where(known[places] == wanted, places, -1)


def _bits(flags: Array) -> Array:
    """Sixteen to a word, and enough words for a whole tile of the scan."""
    words = np.zeros(-(-len(flags) // 32) * 2, np.uint16)
    words.view(np.uint8)[: -(-len(flags) // 8)] = np.packbits(flags, bitorder="little")
    return words


@kernel
def _sums(first_slots: Array, rows: Array, targets: Array) -> Array:
    by_slot, sums = np.empty(len(rows)), np.empty(len(first_slots) - 1)
    for slot in range(len(rows)):
        by_slot[slot] = targets[rows[slot]]
    for point in range(len(sums)):
        sums[point] = order_free_sum(by_slot[first_slots[point] : first_slots[point + 1]])
    return sums
