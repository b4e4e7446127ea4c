"""A stored tree as a reader sees it: with multiway splits whole again, and a prediction at every node."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.form.stored import (
    CONTINUES_PARENT,
    LEAF,
    LEFT,
    RIGHT,
    RULE_CODE_SHIFT,
    RULE_SIDE_MASK,
    SIDE_MASK,
    Trees,
)
from vicinal_models.algorithms.trees.prediction.node_values import compute_node_values
from vicinal_models.algorithms.trees.prediction.nodes import LEFT_CHILD_SHIFT, LINK, link_nodes
from vicinal_models.algorithms.trees.text.conditions import Condition
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.core.schema import Column
from vicinal_models.core.task import Label


class TreeBranch(NamedTuple):
    condition: Condition
    child: int


class NodePrediction(NamedTuple):
    value: str
    # The training rows behind it, such as "75% of 40 rows".
    support: str


class ReadableTree:
    """One tree, whose nodes are numbered in preorder. `labels` is empty for regression."""

    def __init__(self, tree: Trees, columns: Sequence[Column], labels: Sequence[Label]) -> None:
        self.columns = columns
        self._tree = tree
        self._labels = labels
        linked = link_nodes(tree, columns)
        self._words = linked.words
        self._to_linked = linked.preorder
        self._from_linked = np.argsort(linked.preorder)
        self._node_values, self._weights = compute_node_values(tree, linked, len(labels))
        self._split_of_node = np.cumsum(tree.is_split) - 1
        self._rule_starts = np.append(0, np.cumsum(tree.rule_counts(columns)))

    def is_leaf(self, node: int) -> bool:
        return self._tree.columns[node] == LEAF

    def column_index(self, node: int) -> int:
        return int(self._tree.columns[node])

    def column(self, node: int) -> Column:
        return self.columns[self.column_index(node)]

    def weight(self, node: int) -> float:
        return float(self._weights[self._to_linked[node]])

    def leaf_count(self) -> int:
        return int(np.count_nonzero(~self._tree.is_split))

    def depth(self) -> int:
        return _depth(self._tree.columns, self._tree.flags)

    def rows_text(self, node: int) -> str:
        weight = self.weight(node)
        unit = "row" if weight == 1 else "rows"
        return f"{weight:,.10g} {unit}"

    def prediction(self, node: int) -> NodePrediction:
        values = self._node_values
        index = self._to_linked[node]
        if not self._labels:
            return NodePrediction(f"{values.values[index]:.10g}", self.rows_text(node))
        if values.is_distribution:
            entries = slice(*values.spans[index])
            probabilities = np.bincount(values.labels[entries], values.values[entries]).tolist()
        else:
            probabilities = [1 - values.values[index], values.values[index]]
        highest = max(probabilities)
        label = self._labels[probabilities.index(highest)]
        return NodePrediction(repr(label), f"{highest:.0%} of {self.rows_text(node)}")

    def branches(self, node: int) -> list[TreeBranch]:
        """Return a split's branches, with those of the splits that only continue it folded in."""
        left_child = self._words[self._to_linked[node], LINK] >> LEFT_CHILD_SHIFT
        branches = []
        for side in (LEFT, RIGHT):
            condition = self._condition(node, side)
            child = int(self._from_linked[left_child + side])
            if self._continues_parent(child):
                branches += [TreeBranch(condition.intersect(inner), end) for inner, end in self.branches(child)]
            else:
                branches.append(TreeBranch(condition, child))
        return branches

    def _continues_parent(self, node: int) -> bool:
        return not self.is_leaf(node) and bool(self._tree.flags[self._split_of_node[node]] & CONTINUES_PARENT)

    def _condition(self, node: int, side: int) -> Condition:
        split = self._split_of_node[node]
        admits_missing = (self._tree.flags[split] & SIDE_MASK) == side
        if self.column(node).kind == "categorical":
            rules = self._tree.categories[self._rule_starts[split] : self._rule_starts[split + 1]]
            codes = rules[(rules & RULE_SIDE_MASK) == side] >> RULE_CODE_SHIFT
            return Condition(codes=frozenset(codes.tolist()), admits_missing=admits_missing)
        threshold = float(self._tree.thresholds[split])
        if side == LEFT:
            return Condition(high=threshold, admits_missing=admits_missing)
        return Condition(low=threshold, admits_missing=admits_missing)


@kernel
def _depth(node_columns: Array, flags: Array) -> int:
    """Return one tree's depth, with a multiway split counted once. `node_columns` is (nodes,), `flags` (splits,)."""
    pending_depths = [0]
    max_depth = 0
    split = 0
    for column in node_columns:
        depth = pending_depths.pop()
        if column != LEAF:
            if not flags[split] & CONTINUES_PARENT:
                depth += 1
            split += 1
            pending_depths += [depth, depth]
        max_depth = max(max_depth, depth)
    return max_depth
