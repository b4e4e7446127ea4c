"""Columns as a few states each: a code is its own state, and a number's state is the bin that it falls in."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.parallel import parallel_for
from vicinal_models.core.errors import require
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_indexes, stored_numbers

NO_CUTS = np.empty(0)


class Bins:
    """For the columns at `places`. A number's state is how many of its column's cuts are below it.

    A column with `size` states has one more, numbered `size`, for a value that is missing or unseen.
    With those included, the states of all the columns in turn are the slots; a column's begin at `starts`.
    """

    def __init__(self, columns: Sequence[Column], places: Sequence[int], cuts: Sequence[Array]) -> None:
        """`cuts` has an array for each place, which is empty for a coded column."""
        self.columns, self.cuts = [columns[place] for place in places], cuts
        counts = [len(each) for each in cuts]
        sizes = [column.states or count + 1 for column, count in zip(self.columns, counts, strict=True)]
        self.sizes = np.array(sizes, np.int32)
        self.starts = np.cumsum([0, *(self.sizes + 1)]).astype(np.int32)
        is_coded = np.array([column.states is not None for column in self.columns], bool)
        self._flat, self._counts = np.concatenate([NO_CUTS, *cuts]), np.array(counts, np.int32)
        self._layout = np.array(places, np.int32), is_coded, self.sizes, self._flat, np.cumsum([0, *counts])

    def to_state(self) -> State:
        return {"cuts": self._flat, "cut_counts": self._counts}

    @classmethod
    def load(cls, state: State, columns: Sequence[Column], places: Sequence[int]) -> Self:
        flat = stored_numbers(state, "cuts", None)
        counts = stored_indexes(state, "cut_counts", len(flat) + 1, len(places))
        require(counts.sum() == len(flat), "cuts")
        return cls(columns, places, np.split(flat, np.cumsum(counts))[:-1])

    def states(self, values: Array, spare: int = 0) -> Array:
        """int32, of shape (places, rows), with `spare` further rows for the caller to fill."""
        states = np.empty((len(self.sizes) + spare, len(values)), np.int32)
        if len(values) <= 8192:
            _states(values, 0, len(values), *self._layout, states)
        else:
            parallel_for(lambda start, stop: _states(values, start, stop, *self._layout, states), len(values), 8192)
        return states

    def described(self) -> dict[str, list[float]]:
        pairs = zip(self.columns, self.cuts, strict=True)
        return {column.name: cuts.tolist() for column, cuts in pairs if column.states is None}


def between(lower: Array, upper: Array) -> Array:
    """Cuts that part each lower value from its upper one, even if no float lies between them."""
    middle = lower + (upper - lower) / 2
    return np.where(middle < upper, middle, lower)


def equal_frequency_cuts(column: Array, bins: int) -> Array:
    ordered = np.sort(column[~np.isnan(column)])
    if not len(ordered):
        return NO_CUTS
    changes = np.flatnonzero(ordered[1:] > ordered[:-1]) + 1
    if len(changes) >= bins:
        nearest = np.searchsorted(changes, np.arange(1, bins) * len(ordered) / bins)
        changes = changes[np.unique(np.minimum(nearest, len(changes) - 1))]
    return between(ordered[changes - 1], ordered[changes])


@inline
def count_below(cuts: Array, first: int, count: int, value: float) -> int:
    """How many of `cuts[first : first + count]` are below a value: a binary search with no branch to mispredict."""
    at = first
    while count > 1:
        half = count >> 1
        at += half * (cuts[np.uint64(at + half - 1)] < value)
        count -= half
    return at - first + (count > 0 and cuts[np.uint64(at)] < value)


@kernel
def _states(
    values: Array,
    start: int,
    stop: int,
    places: Array,
    is_coded: Array,
    sizes: Array,
    cuts: Array,
    firsts: Array,
    states: Array,
) -> None:
    for chunk in range(start, stop, 256):
        for at in range(len(places)):
            place, size, first = np.uint64(places[at]), sizes[at], firsts[at]
            rows = range(np.uint64(chunk), np.uint64(min(chunk + 256, stop)))
            if is_coded[at]:
                for row in rows:
                    value = values[row, place]
                    states[at, row] = np.int32(value) if 0 <= value < size else size
            else:
                for row in rows:
                    value = values[row, place]
                    states[at, row] = count_below(cuts, first, size - 1, value) if value == value else size
