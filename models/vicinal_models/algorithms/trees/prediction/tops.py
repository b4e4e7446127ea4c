"""The top of each tree: the splits that so many rows reach that a sweep (`sweep.py`) is cheaper than walking."""

from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.prediction.nodes import (
    HAS_RULE_LIST,
    IS_SPLIT,
    LEFT_CHILD_SHIFT,
    LINK,
    LOW_HALF,
    TEST,
    left_child,
)
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel

# A top's split has its own slot where a node has its left child.
SLOT_SHIFT = LEFT_CHILD_SHIFT

# A slot must fit in a byte.
_MAX_SPLITS = 127
# A split is worth sweeping if this fraction of the training weight reached it, or if its whole tree is small.
_MIN_WEIGHT_FRACTION = 0.02
_MAX_NODES_OF_SMALL_TREE = 127


class TreeTops(NamedTuple):
    """The tops of all the trees.

    A top numbers its nodes by *slots*, breadth first. The root has slot 0, and the children of the top's i-th split
    have slots 2i + 1 and 2i + 2.
    """

    # int64 of (splits, 2): each split's test and link, with its slot in the link's high half.
    splits: Array
    # (trees + 1,): where each tree's splits start.
    starts: Array
    # The node in each slot. A tree's slots start at `first_slot`.
    slot_nodes: Array
    # For each tree, whether its top has all its splits, so that no walk need follow.
    is_whole_tree: Array


@inline
def first_slot(starts: Array, tree: int) -> int:
    """Return where a tree's slots start. Each earlier tree has one for its root, and two for each split."""
    return 2 * starts[tree] + tree


@kernel
def find_tops(words: Array, roots: Array, node_weights: Array) -> TreeTops:
    """Choose each tree's top. `words` is (nodes, 2), `roots` is (trees,), and `node_weights` is (nodes,).

    The slots serve as the queue of a breadth-first search, so a split always comes after its parent.
    """
    tree_count = len(roots)
    capacity = min(len(words) // 2, _MAX_SPLITS * tree_count)
    splits = np.empty((capacity, 2), np.int64)
    starts = np.zeros(tree_count + 1, np.int64)
    slot_nodes = np.empty(2 * capacity + tree_count, np.int32)
    is_whole_tree = np.ones(tree_count, np.bool_)
    split_count = 0
    slot_count = 0
    for tree in range(tree_count):
        root = roots[tree]
        next_root = roots[tree + 1] if tree + 1 < tree_count else len(words)
        is_small_tree = next_root - root <= _MAX_NODES_OF_SMALL_TREE
        root_slot = slot_count
        slot_nodes[root_slot] = root
        slot_count += 1
        slot = 0
        while root_slot + slot < slot_count:
            node = slot_nodes[root_slot + slot]
            link = words[node, LINK]
            if link & IS_SPLIT:
                is_worthwhile = is_small_tree or node_weights[node] >= _MIN_WEIGHT_FRACTION * node_weights[root]
                has_space = split_count - starts[tree] < _MAX_SPLITS
                # A list of rules needs a binary search, which vectors cannot do.
                if is_worthwhile and has_space and not link & HAS_RULE_LIST:
                    splits[split_count, TEST] = words[node, TEST]
                    splits[split_count, LINK] = (link & LOW_HALF) | slot << SLOT_SHIFT
                    split_count += 1
                    slot_nodes[slot_count] = left_child(link)
                    slot_nodes[slot_count + 1] = left_child(link) + 1
                    slot_count += 2
                else:
                    is_whole_tree[tree] = False
            slot += 1
        starts[tree + 1] = split_count
    return TreeTops(splits[:split_count].copy(), starts, slot_nodes[:slot_count].copy(), is_whole_tree)
