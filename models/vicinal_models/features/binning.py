"""Binning: every column as a few numbered states. A number's state is its bin, and a discrete value's is its code."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Self

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.parallel import parallel_for, parallel_map
from vicinal_models.core.errors import require
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_indexes, stored_numbers
from vicinal_models.core.table import Table

NO_CUTS = np.empty(0)

_ROWS_PER_CHUNK = 8192
# So many rows stay in the cache while their columns are binned one by one.
_ROWS_IN_CACHE = 256


class Ties(Enum):
    """How equal-frequency binning treats a run of equal values, which it never splits."""

    # The run goes to the bin in which it starts. A long run uses up several bins' rows, and so leaves fewer bins.
    FIRST_RANK = auto()
    # The same, but no run counts for more than about one bin's rows, which leaves the bins for the other values.
    CAPPED = auto()
    # The run goes to the bin that holds its middle. Missing values are ranked too, as one run after all the others.
    MIDDLE_RANK = auto()


def equal_frequency_cuts(values: Array, bins: int, ties: Ties = Ties.FIRST_RANK) -> Array:
    """Return sorted cuts that split one column into at most so many bins of about equal counts.

    If there are no more distinct values than bins, each value gets a bin of its own.
    """
    ordered = np.sort(values[~np.isnan(values)])
    # A cut can only go where one run of equal values ends and the next starts.
    boundaries = np.flatnonzero(ordered[1:] > ordered[:-1]) + 1
    runs = len(boundaries) + 1
    if ties is Ties.MIDDLE_RANK and len(ordered) < len(values):
        runs += 1
    if runs > bins:
        run_ends = np.append(boundaries, len(ordered))
        boundaries = boundaries[_last_runs_of_bins(run_ends, len(values), bins, ties)]
    return midpoints(ordered[boundaries - 1], ordered[boundaries])


def _last_runs_of_bins(run_ends: Array, rows: int, bins: int, ties: Ties) -> Array:
    """Return the indices of the runs to cut after. `run_ends` has the count of values up to the end of each run."""
    if ties is Ties.MIDDLE_RANK:
        middles = run_ends - np.diff(run_ends, prepend=0) / 2
        bin_of_run = (middles / rows * bins).astype(int)
        return np.flatnonzero(np.diff(bin_of_run))
    if ties is Ties.CAPPED:
        lengths = np.diff(run_ends, prepend=0)
        usual_bin_rows = max(len(lengths) // bins, 1) * np.median(lengths)
        run_ends = np.cumsum(np.minimum(lengths, usual_bin_rows))
    bin_ends = np.arange(1, bins) * run_ends[-1] / bins
    # There is no cut after the last run, so a bin that would end in it ends after the run before.
    return np.unique(np.searchsorted(run_ends[:-2], bin_ends))


def midpoints(lower: Array, upper: Array) -> Array:
    """Return cuts with `lower <= cut < upper`: halfway, or at the lower value if no float lies between the two."""
    middle = lower + (upper - lower) / 2
    return np.where(middle < upper, middle, lower)


def bin_indices(values: Array, cuts: Array) -> Array:
    """Return the state of each value of one numeric column, as `Bins.transform` would."""
    return np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values))


class Bins:
    """The states of some of a table's columns. A number's state is how many of its column's cuts are below it.

    Column i has `sizes[i]` states, and one more, numbered `sizes[i]`, for a value that is missing or unseen. Tables
    of counts lay all these end to end, as *slots*: column i's begin at `starts[i]`, and there are `starts[-1]` in all.
    """

    def __init__(self, columns: Sequence[Column], indices: Sequence[int], cuts: Sequence[Array]) -> None:
        """Take the columns with these indices, and the cuts of each. A discrete column has `NO_CUTS`."""
        self.columns = [columns[index] for index in indices]
        self.cuts = cuts
        cut_counts = [len(column_cuts) for column_cuts in cuts]
        sizes = [column.states or count + 1 for column, count in zip(self.columns, cut_counts, strict=True)]
        self.sizes = np.array(sizes, np.int32)
        self.starts = np.cumsum([0, *(self.sizes + 1)]).astype(np.int32)
        self._all_cuts = np.concatenate([NO_CUTS, *cuts])
        self._cut_counts = np.array(cut_counts, np.int32)
        is_discrete = np.array([column.states is not None for column in self.columns], bool)
        cut_starts = np.cumsum([0, *cut_counts])
        self._kernel_arguments = (np.array(indices, np.int32), is_discrete, self.sizes, self._all_cuts, cut_starts)

    @classmethod
    def equal_frequency(cls, table: Table, bins: int, ties: Ties = Ties.FIRST_RANK) -> Self:
        """Fit on all of a table's columns, with at most so many bins for each numeric one."""

        def find_cuts(index: int) -> Array:
            if table.columns[index].states is not None:
                return NO_CUTS
            return equal_frequency_cuts(table.values[:, index], bins, ties)

        indices = range(len(table.columns))
        return cls(table.columns, indices, parallel_map(find_cuts, indices))

    def to_state(self) -> State:
        return {"cuts": self._all_cuts, "cut_counts": self._cut_counts}

    @classmethod
    def load(cls, state: State, columns: Sequence[Column], indices: Sequence[int]) -> Self:
        all_cuts = stored_numbers(state, "cuts", None)
        counts = stored_indexes(state, "cut_counts", len(all_cuts) + 1, len(indices))
        require(counts.sum() == len(all_cuts), "cuts")
        return cls(columns, indices, np.split(all_cuts, np.cumsum(counts))[:-1])

    def transform(self, values: Array, spare_columns: int = 0) -> Array:
        """Return the states of a table's rows, as int32 of (its own columns, rows).

        `spare_columns` more follow, for the caller to fill, such as with the labels.
        """
        rows = len(values)
        states = np.empty((len(self.sizes) + spare_columns, rows), np.int32)
        arguments = self._kernel_arguments
        if rows <= _ROWS_PER_CHUNK:
            _find_states(values, 0, rows, *arguments, states)
        else:
            parallel_for(
                lambda start, stop: _find_states(values, start, stop, *arguments, states), rows, _ROWS_PER_CHUNK
            )
        return states

    def cuts_by_name(self) -> dict[str, list[float]]:
        """Return each numeric column's cuts, for a model's details."""
        pairs = zip(self.columns, self.cuts, strict=True)
        return {column.name: cuts.tolist() for column, cuts in pairs if column.states is None}


@inline
def count_below(ordered: Array, first: int, count: int, value: float) -> int:
    """Count the entries of the sorted `ordered[first : first + count]` that are below a value.

    It is a branchless binary search: multiplying by the comparison leaves the processor nothing to mispredict.
    Unsigned indices need no check for wrapping round.
    """
    position = first
    while count > 1:
        half = count >> 1
        is_in_upper_half = ordered[np.uint64(position + half - 1)] < value
        position += half * is_in_upper_half
        count -= half
    is_last_below = count > 0 and ordered[np.uint64(position)] < value
    return position - first + int(is_last_below)


@kernel
def _find_states(
    values: Array,
    start: int,
    stop: int,
    indices: Array,
    is_discrete: Array,
    sizes: Array,
    cuts: Array,
    cut_starts: Array,
    states: Array,
) -> None:
    """Write the states of the rows from `start` to `stop` of `values`, which is (rows, the table's columns).

    `indices`, `is_discrete`, `sizes` and `cut_starts` have an entry for each binned column, and `states` is (binned
    columns, rows). Whatever the value, its state is from 0 to its column's size, so it is safe to index by.
    """
    for first_row in range(start, stop, _ROWS_IN_CACHE):
        for column in range(len(indices)):
            index = np.uint64(indices[column])
            size = sizes[column]
            first_cut = cut_starts[column]
            rows = range(np.uint64(first_row), np.uint64(min(first_row + _ROWS_IN_CACHE, stop)))
            if is_discrete[column]:
                for row in rows:
                    value = values[row, index]
                    states[column, row] = np.int32(value) if 0 <= value < size else size
            else:
                for row in rows:
                    value = values[row, index]
                    states[column, row] = size if np.isnan(value) else count_below(cuts, first_cut, size - 1, value)
