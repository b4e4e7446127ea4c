"""Cost-complexity pruning (Breiman et al., 1984), and cutting branches off a stored tree."""

from collections.abc import Sequence

import numpy as np

from vicinal_models.algorithms.trees.form import LEAF, Trees, is_categorical
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.core.schema import Column

GONE, SPLITS, ENDS = 0, 1, 2


@kernel
def fates(columns: Array, gains: Array, price: float) -> Array:
    """What becomes of each node in the smallest subtree of most gain, if each split costs `price`."""
    worths, sizes, split = np.zeros(len(columns)), np.ones(len(columns), np.int64), len(gains)
    for node in range(len(columns) - 1, -1, -1):
        if columns[node] != LEAF:
            right, split = node + 1 + sizes[node + 1], split - 1
            worths[node] = max(gains[split] - price + worths[node + 1] + worths[right], 0)
            sizes[node] += sizes[node + 1] + sizes[right]
    found, node = np.full(len(columns), GONE, np.uint8), 0
    while node < len(columns):
        found[node] = SPLITS if worths[node] > 0 else ENDS
        node += 1 if worths[node] > 0 else sizes[node]
    return found


def pruned(trees: Trees, columns: Sequence[Column], fate: Array) -> Trees:
    """Each node that ENDS becomes one leaf, with the rows of all that were under it."""
    is_split = trees.columns != LEAF
    stays, leaves = (fate == SPLITS)[is_split], (np.cumsum(fate == ENDS) - 1)[~is_split]
    rules = np.where(is_categorical(columns)[trees.columns[is_split]], trees.thresholds, 0).astype(int)
    tested = np.where(fate == SPLITS, trees.columns, LEAF)[fate != GONE]
    splits = tested, trees.flags[stays], trees.thresholds[stays], trees.categories[np.repeat(stays, rules)]
    if len(trees.values):
        weights, firsts = np.bincount(leaves, trees.weights), trees.values[np.flatnonzero(np.diff(leaves, prepend=-1))]
        shifts = np.bincount(leaves, trees.weights * (trees.values - firsts[leaves])) / weights
        return Trees.of(*splits, [], [], weights, firsts + shifts)
    pairs, entries = np.unique(np.repeat(leaves, trees.sizes) << 16 | trees.labels, return_inverse=True)
    return Trees.of(*splits, np.bincount(pairs >> 16), pairs & 0xFFFF, np.bincount(entries, trees.weights), [])
