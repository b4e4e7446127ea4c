"""The stored form of any number of trees."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import require
from vicinal_models.core.schema import LARGEST, Column
from vicinal_models.core.state import State, stored_array, stored_indexes, stored_level, stored_numbers

LEAF = -1
# Where a value goes. With no rule, the row gets the answer of the node that it has reached.
LEFT, RIGHT, NO_RULE = 0, 1, 2
# A flag on a split that only carries on its parent's: a split of many ways is stored as several of two.
CARRIES_ON = 4
# The threshold that parts all numbers from the missing ones.
ANY_NUMBER = 10 * LARGEST

MAX_NODES = 2**27


class Trees(NamedTuple):
    """Binary trees, one after another, each in preorder: a split, all to its left, then all to its right."""

    columns: Array  # int16, for each node: the column that it tests, or LEAF
    # For each split:
    flags: Array  # uint8: where a missing value goes, plus CARRIES_ON
    thresholds: Array  # float64: numbers up to this go left. For a categorical column, how many `categories` it has
    categories: Array  # int32, for those splits in turn, rising: twice a code, plus the side that it goes to
    # For each leaf, a classifier has a weight for each class present. Otherwise there is one weight and a value.
    sizes: Array  # uint16, for each leaf of a classifier: how many classes
    labels: Array  # uint16
    weights: Array  # float32
    values: Array  # float64

    @classmethod
    def of(cls, *lists: Iterable[float] | Array) -> Self:
        with np.errstate(over="ignore"):
            trees = cls(*(np.array(each, kind) for each, kind in zip(lists, KINDS, strict=True)))
        np.clip(trees.weights, 1e-37, 1e37, out=trees.weights)
        return trees

    @classmethod
    def joined(cls, parts: Sequence["Trees"]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def load(cls, state: State, columns: Sequence[Column], classes: int) -> Self:
        """From the level `trees`. `classes` is 0 where leaves have values. After this, kernels can trust it."""
        state = stored_level(state, "trees")
        tested = stored_array(state, "columns", np.int16, None)
        require(0 < len(tested) <= MAX_NODES and LEAF <= tested.min() <= tested.max() < len(columns), "nodes")
        # Each tree has one more leaf than splits, and first has it at its end.
        balance = np.cumsum(np.where(tested == LEAF, np.int32(1), np.int32(-1)), dtype=np.int32)
        require(balance[-1] > balance[:-1].max(initial=0), "nodes")
        tested_by_splits = tested[tested != LEAF]
        splits, leaves = len(tested_by_splits), len(tested) - len(tested_by_splits)
        flags, thresholds = stored_array(state, "flags", np.uint8, splits), stored_numbers(state, "thresholds", splits)
        require(flags.max(initial=0) <= CARRIES_ON + NO_RULE and not (flags == 3).any(), "splits")
        counts = thresholds[is_categorical(columns)[tested_by_splits]]
        require(((counts >= 0) & (counts == np.floor(counts)) & (counts < 2**31)).all(), "splits")
        most = max(len(column.categories) for column in columns)
        categories = stored_indexes(state, "categories", 2 * most, int(counts.sum()))
        sizes = stored_array(state, "sizes", np.uint16, leaves if classes else 0)
        labels = stored_array(state, "labels", np.uint16, int(sizes.sum()))
        weights = stored_array(state, "weights", np.float32, len(labels) if classes else leaves)
        require(not classes or (sizes.min() >= 1 and sizes.max() <= classes and labels.max() < classes), "leaves")
        require(0 < weights.min() <= weights.max() < np.inf, "leaves")
        values = stored_numbers(state, "values", 0 if classes else leaves)
        return cls(tested, flags, thresholds, categories, sizes, labels, weights, values)

    @property
    def tree_count(self) -> int:
        return len(self.columns) - 2 * len(self.flags)


KINDS = (np.int16, np.uint8, np.float64, np.int32, np.uint16, np.uint16, np.float32, np.float64)


def is_categorical(columns: Sequence[Column]) -> Array:
    return np.array([column.kind == "categorical" for column in columns])


class Writer:
    """For trees that are made in Python. Add the nodes in preorder."""

    def __init__(self) -> None:
        self._lists: Trees = Trees._make([] for _ in KINDS)

    def _add(self, **entries: Iterable[float]) -> None:
        for name, values in entries.items():
            getattr(self._lists, name).extend(values)

    def threshold(self, column: int, threshold: float, flags: int) -> None:
        self._add(columns=[column], flags=[flags], thresholds=[threshold])

    def subsets(self, column: int, left: Iterable[int], right: Iterable[int], flags: int) -> None:
        entries = sorted([*(2 * code + LEFT for code in left), *(2 * code + RIGHT for code in right)])
        self._add(columns=[column], flags=[flags], thresholds=[len(entries)], categories=entries)

    def value(self, value: float, weight: float) -> None:
        self._add(columns=[LEAF], weights=[weight], values=[value])

    def classes(self, totals: Array) -> None:
        present = np.flatnonzero(totals)
        self._add(columns=[LEAF], sizes=[len(present)], labels=present, weights=totals[present])

    def trees(self) -> Trees:
        return Trees.of(*self._lists)
