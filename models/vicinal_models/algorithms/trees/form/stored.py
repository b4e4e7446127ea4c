"""The stored form of any number of binary trees: a few flat arrays, with the nodes in preorder."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import require
from vicinal_models.core.schema import LARGEST, Column
from vicinal_models.core.state import State, stored_array, stored_indexes, stored_level, stored_numbers
from vicinal_models.features.scaling import categorical_mask

# What a leaf has in place of a column.
LEAF = -1

# The sides to which a split can send a value. With no rule, the row stops and gets the value of the split's own node.
LEFT = 0
RIGHT = 1
NO_RULE = 2
# A side takes two bits. In a split's flags, the lowest two are the side for a missing value.
SIDE_MASK = 0b11
# A multiway split is stored as several binary ones. All but the first of them have this flag.
CONTINUES_PARENT = 0b100

# A category rule is `code << RULE_CODE_SHIFT | side`, where the side is LEFT or RIGHT.
RULE_CODE_SHIFT = 1
RULE_SIDE_MASK = 1

# A threshold above every number that a table can hold. It separates the numbers from the missing values.
MAX_THRESHOLD = 10 * LARGEST

MAX_NODES = 2**27

# Weights are clipped to this range, in which float32 is positive and finite.
_MIN_WEIGHT = 1e-37
_MAX_WEIGHT = 1e37

Numbers = Sequence[float] | Array


class Trees(NamedTuple):
    """Binary trees, one after another, each in preorder: a split, its left subtree, and then its right subtree.

    A leaf holds either a weight for each class that it has, or one weight and one value. The fields' names are the
    stored ones.
    """

    # int16, for each node: the column that it tests, or LEAF.
    columns: Array
    # uint8, for each split: the side for a missing value, and CONTINUES_PARENT.
    flags: Array
    # float64, for each split: numbers up to this go left. A categorical split has its count of rules here instead.
    thresholds: Array
    # int32: the category rules of each categorical split in turn, sorted by code.
    categories: Array
    # uint16, for each leaf with classes: how many entries it has in `labels` and `weights`.
    sizes: Array
    # uint16, for each such entry: its class.
    labels: Array
    # float32, for each such entry, or else for each leaf: the weight of its training rows.
    weights: Array
    # float64, for each leaf without classes.
    values: Array

    @classmethod
    def from_fields(cls, **fields: Numbers) -> Self:
        """Copy the given fields into arrays of the stored types. The other fields are empty."""
        assert fields.keys() <= FIELD_DTYPES.keys()
        # A weight may overflow float32, and is then clipped.
        with np.errstate(over="ignore"):
            trees = cls._make(np.array(fields.get(name, ()), FIELD_DTYPES[name]) for name in cls._fields)
        np.clip(trees.weights, _MIN_WEIGHT, _MAX_WEIGHT, out=trees.weights)
        return trees

    @classmethod
    def concatenate(cls, parts: Sequence[Trees]) -> Self:
        """Join the parts' trees into one ensemble."""
        return cls._make(np.concatenate(arrays) for arrays in zip(*parts, strict=True))

    def to_state(self) -> State:
        return {"trees": self._asdict()}

    @classmethod
    def from_trusted_state(cls, state: State) -> Self:
        """Read state that a fit has just made, or that `load` has already validated."""
        return cls._make(state["trees"][name] for name in cls._fields)

    @classmethod
    def load(cls, state: State, columns: Sequence[Column], class_count: int) -> Self:
        """Read and validate stored trees, so that kernels can trust them. `class_count` is 0 if leaves have values."""
        level = stored_level(state, "trees")
        node_columns = _load_nodes(level, len(columns))
        split_columns = node_columns[node_columns != LEAF]
        leaf_count = len(node_columns) - len(split_columns)
        splits = _load_splits(level, split_columns, columns)
        leaves = _load_leaves(level, leaf_count, class_count)
        return cls(columns=node_columns, **splits, **leaves)

    @property
    def tree_count(self) -> int:
        # Each tree has one more leaf than it has splits.
        return len(self.columns) - 2 * len(self.flags)

    @property
    def is_split(self) -> Array:
        """For each node, whether it is a split."""
        return self.columns != LEAF

    @property
    def split_columns(self) -> Array:
        """For each split, the column that it tests."""
        return self.columns[self.is_split]

    def rule_counts(self, columns: Sequence[Column]) -> Array:
        """Return how many entries of `categories` each split has."""
        is_categorical_split = categorical_mask(columns)[self.split_columns]
        return np.where(is_categorical_split, self.thresholds, 0).astype(int)

    def first_tree_leaf_count(self) -> int:
        last_node = int(np.argmax(_leaves_minus_splits(self.columns) > 0))
        return last_node // 2 + 1


FIELD_DTYPES: dict[str, type] = {
    "columns": np.int16,
    "flags": np.uint8,
    "thresholds": np.float64,
    "categories": np.int32,
    "sizes": np.uint16,
    "labels": np.uint16,
    "weights": np.float32,
    "values": np.float64,
}


def _leaves_minus_splits(node_columns: Array) -> Array:
    """Return the running count of leaves less splits. It reaches a new maximum exactly where a tree ends."""
    return np.cumsum(np.where(node_columns == LEAF, np.int32(1), np.int32(-1)), dtype=np.int32)


def _load_nodes(level: State, column_count: int) -> Array:
    node_columns = stored_array(level, "columns", np.int16, None)
    require(0 < len(node_columns) <= MAX_NODES, "nodes")
    require(node_columns.min() >= LEAF and node_columns.max() < column_count, "nodes")
    balance = _leaves_minus_splits(node_columns)
    last_node_ends_a_tree = balance[-1] > balance[:-1].max(initial=0)
    require(last_node_ends_a_tree, "nodes")
    return node_columns


def _load_splits(level: State, split_columns: Array, columns: Sequence[Column]) -> dict[str, Array]:
    flags = stored_array(level, "flags", np.uint8, len(split_columns))
    thresholds = stored_numbers(level, "thresholds", len(split_columns))
    require(flags.max(initial=0) <= (CONTINUES_PARENT | NO_RULE), "splits")
    require(((flags & SIDE_MASK) <= NO_RULE).all(), "splits")
    rule_counts = thresholds[categorical_mask(columns)[split_columns]]
    is_count = (rule_counts >= 0) & (rule_counts == np.floor(rule_counts)) & (rule_counts < 2**31)
    require(is_count.all(), "splits")
    most_categories = max(len(column.categories) for column in columns)
    categories = stored_indexes(level, "categories", most_categories << RULE_CODE_SHIFT, int(rule_counts.sum()))
    return {"flags": flags, "thresholds": thresholds, "categories": categories}


def _load_leaves(level: State, leaf_count: int, class_count: int) -> dict[str, Array]:
    has_classes = class_count > 0
    sizes = stored_array(level, "sizes", np.uint16, leaf_count if has_classes else 0)
    labels = stored_array(level, "labels", np.uint16, int(sizes.sum()))
    weights = stored_array(level, "weights", np.float32, len(labels) if has_classes else leaf_count)
    if has_classes:
        require(sizes.min() >= 1 and sizes.max() <= class_count and labels.max() < class_count, "leaves")
    require(0 < weights.min() <= weights.max() < np.inf, "leaves")
    values = stored_numbers(level, "values", 0 if has_classes else leaf_count)
    return {"sizes": sizes, "labels": labels, "weights": weights, "values": values}
