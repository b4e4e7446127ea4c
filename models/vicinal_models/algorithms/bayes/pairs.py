"""How often each two states occur together in each class: what AODE and tree-augmented networks learn from."""

from typing import NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.parallel import parallel_for
from vicinal_models.core.errors import check_size, quote
from vicinal_models.core.target import Target
from vicinal_models.features.binning import Bins
from vicinal_models.features.cardinality import high_cardinality

MAX_PAIR_CELLS = 2**25
# Past this many counts, columns with many categories are left out of the pairs.
_AMPLE_PAIR_CELLS = 2**21


class PairCounts(NamedTuple):
    """`counts` is (classes, slots, slots) and symmetric. Rows where either value is missing are not counted."""

    places: list[int]  # of the columns that are paired
    bins: Bins  # of those columns
    counts: Array


def some_bins(bins: Bins, places: list[int]) -> Bins:
    """Of bins for all a table's columns."""
    return Bins(bins.columns, places, [bins.cuts[place] for place in places])


def pair_counts(bins: Bins, states: Array, target: Target) -> PairCounts:
    """A column with very many categories is not paired: its counts would grow with their square."""
    places = list(range(len(bins.sizes)))
    for place in sorted(high_cardinality(bins.columns), key=lambda place: -bins.sizes[place]):
        if target.class_count * int((bins.sizes[places] + 1).sum()) ** 2 > _AMPLE_PAIR_CELLS:
            places.remove(place)
    if len(places) < len(bins.sizes):
        bins, states = some_bins(bins, places), states[places]
    counts = _counted(bins, states, target) if places else np.zeros((target.class_count, 0, 0))
    return PairCounts(places, bins, counts)


def _counted(bins: Bins, states: Array, target: Target) -> Array:
    slots, widest = int(bins.starts[-1]), bins.columns[int(np.argmax(bins.sizes))].name
    advice = f"Use fewer columns, or leave out those with many values, such as {quote(widest)}."
    check_size(target.class_count * slots**2, "Counting each pair of values in each class", advice, MAX_PAIR_CELLS)
    counts, weights = np.zeros((target.class_count, slots, slots)), target.row_weights()
    width = len(bins.sizes)
    # The longest go first.
    parallel_for(lambda at, _: _count(states, bins.starts, target.values, weights, width - 1 - at, counts), width, 1)
    counts += np.tril(counts, -1).mT
    counts[:, bins.starts[1:] - 1] = counts[:, :, bins.starts[1:] - 1] = 0
    return counts


@kernel
def _count(states: Array, starts: Array, labels: Array, weights: Array, column: int, counts: Array) -> None:
    """One column against itself and those before it."""
    cells, slots, lines = counts.reshape(-1), counts.shape[1], np.empty(1024, np.uint64)
    for chunk in range(0, len(labels), len(lines)):
        count = min(len(lines), len(labels) - chunk)
        for at in range(count):
            lines[at] = (labels[chunk + at] * slots + starts[column] + states[column, chunk + at]) * slots
        for other in range(column + 1):
            start = np.uint64(starts[other])
            for at in range(count):
                row = np.uint64(chunk + at)
                cells[lines[at] + start + np.uint64(states[other, row])] += weights[row]
