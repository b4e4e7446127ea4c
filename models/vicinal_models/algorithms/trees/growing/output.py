"""Writing a growing tree in the stored form, from compiled code, into arrays that were allocated beforehand."""

from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.form.stored import (
    CONTINUES_PARENT,
    FIELD_DTYPES,
    LEAF,
    LEFT,
    MAX_THRESHOLD,
    NO_RULE,
    RIGHT,
    RULE_CODE_SHIFT,
    Trees,
)
from vicinal_models.algorithms.trees.growing.categories import CategoryHistogram, position_of, sort_by_rank
from vicinal_models.algorithms.trees.growing.ranks import RankedRows
from vicinal_models.algorithms.trees.growing.rows import NodeSummary, Partition
from vicinal_models.algorithms.trees.growing.splitter import MISSING_LEFT_KEY, ChosenSplit
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline

# The entries of `TreeBuffer.counts`.
_NODES = 0
_SPLITS = 1
_RULES = 2
_LEAVES = 3
_CLASS_ENTRIES = 4
_ROWS_IN_LEAVES = 5


class GrownTree(NamedTuple):
    tree: Trees
    # For each split, the weighted impurity that it removes.
    gains: Array
    # For each column, the gain of its best split of the root, or NO_SPLIT if it has none or was not tried.
    root_gains: Array


class TreeBuffer(NamedTuple):
    """The arrays of a `GrownTree`, of which `counts` tells how much is filled. Only the category rules can overflow."""

    tree: Trees
    gains: Array
    root_gains: Array
    counts: Array

    @classmethod
    def allocate(cls, rows: int, column_count: int) -> TreeBuffer:
        lengths = dict.fromkeys(Trees._fields, rows) | {"columns": 2 * rows, "categories": 4 * rows}
        # The weights are narrowed at the end, where they can be clipped.
        dtypes = FIELD_DTYPES | {"weights": np.float64}
        tree = Trees._make(np.empty(lengths[name], dtypes[name]) for name in Trees._fields)
        return cls(tree, np.empty(rows), np.zeros(column_count), np.zeros(_ROWS_IN_LEAVES + 1, np.int64))

    def clear(self) -> None:
        self.root_gains[:] = 0
        self.counts[:] = 0

    def with_more_rules(self) -> TreeBuffer:
        categories = np.empty(4 * len(self.tree.categories), self.tree.categories.dtype)
        return self._replace(tree=self.tree._replace(categories=categories))

    def rows_in_leaves(self) -> int:
        return int(self.counts[_ROWS_IN_LEAVES])

    def copy_tree(self, is_regression: bool) -> GrownTree:
        counts = self.counts.tolist()
        splits = counts[_SPLITS]
        lengths = {"columns": counts[_NODES], "flags": splits, "thresholds": splits, "categories": counts[_RULES]}
        if is_regression:
            lengths |= {"weights": counts[_LEAVES], "values": counts[_LEAVES]}
        else:
            lengths |= {"sizes": counts[_LEAVES], "labels": counts[_CLASS_ENTRIES], "weights": counts[_CLASS_ENTRIES]}
        fields = {name: getattr(self.tree, name)[:length] for name, length in lengths.items()}
        return GrownTree(Trees.from_fields(**fields), self.gains[:splits].copy(), self.root_gains.copy())


@inline
def write_leaf(buffer: TreeBuffer, summary: NodeSummary, targets: Array) -> None:
    """Append a leaf for a node, whose rows have these targets."""
    tree = buffer.tree
    counts = buffer.counts
    node = summary.statistics
    leaf = counts[_LEAVES]
    tree.columns[counts[_NODES]] = LEAF
    if node.is_regression:
        tree.values[leaf] = summary.mean
        tree.weights[leaf] = node.total_weight
    else:
        first_entry = counts[_CLASS_ENTRIES]
        run_count = len(node.run_stops)
        for run in range(run_count):
            tree.labels[first_entry + run] = targets[node.run_stops[run] - 1]
            tree.weights[first_entry + run] = node.run_sums[run]
        tree.sizes[leaf] = run_count
        counts[_CLASS_ENTRIES] += run_count
    counts[_NODES] += 1
    counts[_LEAVES] += 1
    counts[_ROWS_IN_LEAVES] += len(targets)


@inline
def has_space_for(buffer: TreeBuffer, split: ChosenSplit) -> bool:
    return buffer.counts[_RULES] + split.category_count <= len(buffer.tree.categories)


@inline
def write_split(
    buffer: TreeBuffer,
    split: ChosenSplit,
    continues_parent: bool,
    partition: Partition,
    ranked: RankedRows,
    histogram: CategoryHistogram,
) -> None:
    """Append a split. For a categorical one, the histogram must still have the ordering that its cut refers to."""
    tree = buffer.tree
    counts = buffer.counts
    index = counts[_SPLITS]
    if ranked.is_categorical[split.column]:
        first_rule = counts[_RULES]
        missing_side = _write_rules(buffer, split, ranked.missing_ranks[split.column], histogram)
        tree.thresholds[index] = counts[_RULES] - first_rule
    else:
        missing_side = split.missing_side
        tree.thresholds[index] = _threshold_between(partition, ranked, split.column)
    tree.columns[counts[_NODES]] = split.column
    tree.flags[index] = missing_side | CONTINUES_PARENT if continues_parent else missing_side
    buffer.gains[index] = split.gain
    counts[_NODES] += 1
    counts[_SPLITS] += 1


@inline
def _write_rules(buffer: TreeBuffer, split: ChosenSplit, missing_rank: int, histogram: CategoryHistogram) -> int:
    """Append a rule for each category in the node, and return the side for a missing value."""
    missing_side = NO_RULE
    sort_by_rank(histogram, split.category_count)
    for rank in histogram.present[: split.category_count]:
        side = RIGHT if position_of(histogram, rank) > split.cut else LEFT
        if rank == missing_rank:
            missing_side = side
        else:
            code = rank - 1
            buffer.tree.categories[buffer.counts[_RULES]] = code << RULE_CODE_SHIFT | side
            buffer.counts[_RULES] += 1
    return missing_side


@inline
def _threshold_between(partition: Partition, ranked: RankedRows, column: int) -> float:
    """Return a threshold halfway between the two sides' values, or at the lower one if no float lies between."""
    if partition.lowest_right_key == ranked.missing_ranks[column]:
        return MAX_THRESHOLD
    if partition.highest_left_key == MISSING_LEFT_KEY:
        return -MAX_THRESHOLD
    offset = ranked.value_offsets[column]
    lower = ranked.values[offset + partition.highest_left_key]
    upper = ranked.values[offset + partition.lowest_right_key]
    middle = lower + (upper - lower) / 2
    return middle if middle < upper else lower
