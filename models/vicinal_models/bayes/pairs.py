"""How often each two states occur together in each class: what AODE and tree-augmented networks learn from."""

import numpy as np

from vicinal_models.binning import Bins
from vicinal_models.kernels import Array, kernel, spread
from vicinal_models.problems import check_size, quote
from vicinal_models.schema import Target

MAX_PAIR_CELLS = 2**25


def pair_counts(bins: Bins, states: Array, target: Target) -> Array:
    """(classes, slots, slots), symmetric. Rows where either value is missing are not counted."""
    slots, widest = int(bins.starts[-1]), bins.columns[int(np.argmax(bins.sizes))].name
    advice = f"Use fewer columns, or leave out those with many values, such as {quote(widest)}."
    check_size(target.classes * slots**2, "Counting each pair of values in each class", advice, MAX_PAIR_CELLS)
    counts, weights = np.zeros((target.classes, slots, slots)), target.row_weights()
    width = len(bins.sizes)
    # The longest go first.
    spread(lambda at, _: _count(states, bins.starts, target.values, weights, width - 1 - at, counts), width, 1)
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
