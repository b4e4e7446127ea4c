"""Weighted counts of discrete states: of each pair of columns within each class, and of a few variables together.

States and slots are those of `features.binning.Bins`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.parallel import parallel_for
from vicinal_models.core.errors import check_size, quote
from vicinal_models.core.target import Target
from vicinal_models.features.binning import Bins
from vicinal_models.features.cardinality import high_cardinality

_MAX_PAIR_CELLS = 2**25
# Past this many counts, columns with many categories are left out of the pairs.
_PREFERRED_PAIR_CELLS = 2**21
# The kernels work out the cells of so many rows at a time, which stay in the cache.
_CHUNK_ROWS = 1024


def check_slot_counts(bins: Bins, class_count: int) -> None:
    """Refuse columns for which even one count for each class and slot would be too many."""
    cells = class_count * int(bins.starts[-1])
    check_size(cells, "A count for each class and category", "Leave out columns with many categories.")


def select_bins(bins: Bins, indices: list[int]) -> Bins:
    """Return the bins of some columns, from the bins of all a table's columns."""
    return Bins(bins.columns, indices, [bins.cuts[index] for index in indices])


class PairCounts(NamedTuple):
    """How often each two states occur together in each class. AODE and tree-augmented networks learn from it."""

    # The indices of the columns that are paired, and their bins.
    indices: list[int]
    bins: Bins
    # (classes, slots, slots), and symmetric. The diagonal counts each state alone. The slots for missing values are 0.
    counts: Array


def count_pairs(bins: Bins, states: Array, target: Target) -> PairCounts:
    """Count the pairs in a table's states, of (columns, rows).

    The counts grow with the square of the slots, so the columns with most categories are left out while they are many.
    """
    indices = list(range(len(bins.sizes)))
    for index in sorted(high_cardinality(bins.columns), key=lambda index: -bins.sizes[index]):
        slots = int((bins.sizes[indices] + 1).sum())
        if target.class_count * slots**2 > _PREFERRED_PAIR_CELLS:
            indices.remove(index)
    if len(indices) < len(bins.sizes):
        bins = select_bins(bins, indices)
        states = states[indices]
    if not indices:
        return PairCounts(indices, bins, np.zeros((target.class_count, 0, 0)))
    return PairCounts(indices, bins, _count_all_pairs(bins, states, target))


def _count_all_pairs(bins: Bins, states: Array, target: Target) -> Array:
    slots = int(bins.starts[-1])
    widest = bins.columns[int(np.argmax(bins.sizes))]
    advice = f"Use fewer columns, or leave out those with many values, such as {quote(widest.name)}."
    check_size(target.class_count * slots**2, "Counting each pair of values in each class", advice, _MAX_PAIR_CELLS)
    counts = np.zeros((target.class_count, slots, slots))
    weights = target.row_weights()
    column_count = len(bins.sizes)

    def count_column(turn: int, _: int) -> None:
        # The last column has the most pairs, so it goes first and the threads finish together.
        _add_pairs_of_column(states, bins.starts, target.values, weights, column_count - 1 - turn, counts)

    parallel_for(count_column, column_count, 1)
    counts += np.tril(counts, -1).mT
    missing_slots = bins.starts[1:] - 1
    counts[:, missing_slots, :] = 0
    counts[:, :, missing_slots] = 0
    return counts


@kernel
def _add_pairs_of_column(
    states: Array, starts: Array, labels: Array, weights: Array, column: int, counts: Array
) -> None:
    """Count one column's pairs with itself and with the columns before it, in `counts` of (classes, slots, slots).

    `states` is (columns, rows), and `labels` and `weights` are (rows,). It writes only where the middle index is one of
    the column's own slots, so several threads can count different columns at once.
    """
    flat_counts = counts.reshape(-1)
    slots = counts.shape[1]
    # For each row of a chunk, the flat index of `counts[its class, its slot in the column, 0]`.
    first_cells = np.empty(_CHUNK_ROWS, np.uint64)
    for first_row in range(0, len(labels), _CHUNK_ROWS):
        chunk_rows = min(_CHUNK_ROWS, len(labels) - first_row)
        for offset in range(chunk_rows):
            slot = starts[column] + states[column, first_row + offset]
            first_cells[offset] = (labels[first_row + offset] * slots + slot) * slots
        for other in range(column + 1):
            # Unsigned indices need no check for wrapping round.
            other_start = np.uint64(starts[other])
            for offset in range(chunk_rows):
                row = np.uint64(first_row + offset)
                flat_counts[first_cells[offset] + other_start + np.uint64(states[other, row])] += weights[row]


class DiscreteRows(NamedTuple):
    """The rows that a network learns from. Its *variables* are the columns and then the target."""

    # int32 of (variables, rows). A missing value's state is its variable's size.
    states: Array
    # How many states each variable has.
    sizes: list[int]
    weights: Array

    def contingency_table(self, variables: Sequence[int]) -> Array:
        """Count the rows with an axis for each of these variables, whose last entry is for a missing value."""
        shape = [self.sizes[variable] + 1 for variable in variables]
        return _flat_contingency_table(self.states, np.array(variables), np.array(shape), self.weights).reshape(shape)


@kernel
def _flat_contingency_table(states: Array, variables: Array, shape: Array, weights: Array) -> Array:
    """Return a flat, C-ordered contingency table of `shape`, which must have under 2^31 cells.

    `states` is (all variables, rows), and those of `variables[axis]` are below `shape[axis]`.
    """
    counts = np.zeros(shape.prod())
    cells = np.empty(_CHUNK_ROWS, np.int32)
    for first_row in range(0, len(weights), _CHUNK_ROWS):
        chunk_rows = min(_CHUNK_ROWS, len(weights) - first_row)
        cells[:] = 0
        for axis in range(len(variables)):
            chunk_states = states[variables[axis], first_row:]
            size = np.int32(shape[axis])
            for offset in range(chunk_rows):
                cells[offset] = cells[offset] * size + chunk_states[offset]
        chunk_weights = weights[first_row:]
        for offset in range(chunk_rows):
            counts[np.uint32(cells[offset])] += chunk_weights[offset]
    return counts


def count_log_count(counts: Array) -> Array:
    """Return n ln(n) for each count, with 0 for 0. Log likelihoods and mutual information are sums of these."""
    return counts * np.log(np.where(counts == 0, 1.0, counts))
