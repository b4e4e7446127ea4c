"""Minimal cost-complexity pruning of one stored tree (Breiman et al., 1984)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.form.stored import LEAF, Trees
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.core.schema import Column

# What pruning does to a node.
_REMOVED = 0
_STAYS_SPLIT = 1
_ENDS_AS_LEAF = 2

# A leaf and one of its classes are sorted as one number: `leaf << _LABEL_BITS | label`.
_LABEL_BITS = 16
_LABEL_MASK = (1 << _LABEL_BITS) - 1


class PrunedTree(NamedTuple):
    tree: Trees
    # For each node of the original tree, whether it is still there, as a split or as a leaf.
    is_node_kept: Array
    # For each split of the original tree, whether it is still a split.
    is_split_kept: Array


def prune(tree: Trees, columns: Sequence[Column], gains: Array, alpha: float) -> PrunedTree:
    """Return the smallest subtree with the most total gain, if each split costs `alpha`.

    `gains` has an entry for each split. A split that is pruned becomes one leaf, with the rows of all its leaves.
    """
    actions = _choose_actions(tree.columns, gains, alpha)
    is_node_kept = actions != _REMOVED
    stays_split = actions == _STAYS_SPLIT
    is_split_kept = stays_split[tree.is_split]
    # In preorder, an old leaf belongs to the last new leaf at or before it.
    new_leaves = (np.cumsum(actions == _ENDS_AS_LEAF) - 1)[~tree.is_split]
    merge_leaves = _merge_value_leaves if len(tree.values) > 0 else _merge_class_leaves
    pruned = Trees.from_fields(
        columns=np.where(stays_split, tree.columns, LEAF)[is_node_kept],
        flags=tree.flags[is_split_kept],
        thresholds=tree.thresholds[is_split_kept],
        categories=tree.categories[np.repeat(is_split_kept, tree.rule_counts(columns))],
        **merge_leaves(tree, new_leaves),
    )
    return PrunedTree(pruned, is_node_kept, is_split_kept)


def _merge_value_leaves(tree: Trees, new_leaves: Array) -> dict[str, Array]:
    """Average the old leaves' values. They are taken relative to the first, so that a large offset loses no digits."""
    weights = np.bincount(new_leaves, tree.weights)
    first_old_leaves = np.flatnonzero(np.diff(new_leaves, prepend=-1))
    first_values = tree.values[first_old_leaves]
    offsets = np.bincount(new_leaves, tree.weights * (tree.values - first_values[new_leaves])) / weights
    return {"weights": weights, "values": first_values + offsets}


def _merge_class_leaves(tree: Trees, new_leaves: Array) -> dict[str, Array]:
    """Add up the old leaves' weights, class by class."""
    old_pairs = np.repeat(new_leaves, tree.sizes) << _LABEL_BITS | tree.labels
    pairs, new_entries = np.unique(old_pairs, return_inverse=True)
    return {
        "sizes": np.bincount(pairs >> _LABEL_BITS),
        "labels": pairs & _LABEL_MASK,
        "weights": np.bincount(new_entries, tree.weights),
    }


@kernel
def _choose_actions(node_columns: Array, gains: Array, alpha: float) -> Array:
    """Return the action for each node. `node_columns` is (nodes,) and `gains` is (splits,), both in preorder.

    Going backwards reaches a node after its children. A split stays if its best subtree gains more than it costs.
    """
    node_count = len(node_columns)
    net_gains = np.zeros(node_count)
    subtree_sizes = np.ones(node_count, np.int64)
    split = len(gains)
    for node in range(node_count - 1, -1, -1):
        if node_columns[node] != LEAF:
            split -= 1
            left = node + 1
            right = left + subtree_sizes[left]
            net_gains[node] = max(gains[split] - alpha + net_gains[left] + net_gains[right], 0)
            subtree_sizes[node] += subtree_sizes[left] + subtree_sizes[right]

    actions = np.full(node_count, _REMOVED, np.uint8)
    node = 0
    while node < node_count:
        if net_gains[node] > 0:
            actions[node] = _STAYS_SPLIT
            node += 1
        else:
            actions[node] = _ENDS_AS_LEAF
            node += subtree_sizes[node]
    return actions
