"""Writing stored trees from Python, one node at a time."""

from collections.abc import Iterable

import numpy as np

from vicinal_models.algorithms.trees.form.stored import LEAF, LEFT, RIGHT, RULE_CODE_SHIFT, Trees
from vicinal_models.compute.arrays import Array


class TreeWriter:
    """A builder of `Trees`. Add the nodes in preorder, one tree after another, and then call `finish`."""

    def __init__(self) -> None:
        self._fields: dict[str, list[float]] = {name: [] for name in Trees._fields}

    def add_numeric_split(self, column: int, threshold: float, flags: int) -> None:
        self._extend(columns=[column], flags=[flags], thresholds=[threshold])

    def add_categorical_split(
        self, column: int, left_codes: Iterable[int], right_codes: Iterable[int], flags: int
    ) -> None:
        """Add a split by subsets. A category that is on neither side has no rule."""
        left_rules = [code << RULE_CODE_SHIFT | LEFT for code in left_codes]
        right_rules = [code << RULE_CODE_SHIFT | RIGHT for code in right_codes]
        rules = sorted(left_rules + right_rules)
        self._extend(columns=[column], flags=[flags], thresholds=[len(rules)], categories=rules)

    def add_value_leaf(self, value: float, weight: float) -> None:
        self._extend(columns=[LEAF], weights=[weight], values=[value])

    def add_class_leaf(self, class_weights: Array) -> None:
        present = np.flatnonzero(class_weights)
        self._extend(columns=[LEAF], sizes=[len(present)], labels=present, weights=class_weights[present])

    def finish(self) -> Trees:
        return Trees.from_fields(**self._fields)

    def _extend(self, **entries: Iterable[float]) -> None:
        for name, values in entries.items():
            self._fields[name].extend(values)
