"""Chi-squared automatic interaction detection."""

import math
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.trees.base import NO_LIMIT, MaxDepth, MinRows, SingleTree
from vicinal_models.algorithms.trees.chaid_merging import merge_states, tabulate
from vicinal_models.algorithms.trees.form.stored import CONTINUES_PARENT, LEFT, MAX_THRESHOLD, NO_RULE, RIGHT, Trees
from vicinal_models.algorithms.trees.form.writer import TreeWriter
from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import check_size
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.features.binning import Bins


class ChaidParameters(Parameters):
    max_depth: MaxDepth = None
    min_rows: MinRows = 5
    alpha: float = Field(0.05, gt=0, le=1, description="A node is split if the adjusted p-value is below this.")
    merge_alpha: float = Field(0.05, gt=0, le=1, description="Two values are merged if their p-value is above this.")
    bins: int = Field(10, ge=2, le=200, description="Each number is cut into this many bins of equal frequency.")


class Chaid(SingleTree[ChaidParameters]):
    """One tree whose branches are groups of values that differ significantly.

    At each node, every column's categories or bins are merged until all the groups differ, by a chi-squared test or,
    for regression, an F test. The column with the lowest Bonferroni-adjusted p-value gets a branch for each group.

    Reference: Kass, An Exploratory Technique for Investigating Large Quantities of Categorical Data (1980).

    >>> table = {"sky": ["cloud", "rain", "sun"] * 20, "play": ["yes", "no", "yes"] * 20}
    >>> model = client.train("tennis", table, "play", algorithm="chaid")
    >>> print(*model.details["rules"], sep="\\n")
    if sky in {'cloud', 'sun'} then play = 'yes' (100% of 40 rows)
    if sky = 'rain' then play = 'no' (100% of 20 rows)
    """

    name = "chaid"
    Params = ChaidParameters

    @classmethod
    def fit(cls, params: ChaidParameters, table: Table, target: Target, context: Context) -> Fitted:
        builder = _ChaidBuilder(params, table, target, context)
        tree = builder.build()
        return Fitted(params, tree.to_state(), builder.details)


class _ChaidBranch(NamedTuple):
    rows: Array
    # The states of the parent's column that lead to it.
    states: list[int]


class _PendingNode(NamedTuple):
    rows: Array
    depth: int


class _PendingSplit(NamedTuple):
    """Two or more branches of a multiway split, which is written by halving its branches again and again."""

    column: int
    branches: list[_ChaidBranch]
    child_depth: int
    continues_parent: bool


class _ChaidBuilder:
    """Grows one tree, depth first."""

    def __init__(self, params: ChaidParameters, table: Table, target: Target, context: Context) -> None:
        self._params = params
        self._columns = table.columns
        self._target = target
        self._context = context
        self._targets = target.values.astype(np.float64)
        self._weights = target.row_weights()
        self._bins = Bins.equal_frequency(table, params.bins)
        cells = int(self._bins.sizes.max()) * target.class_count
        check_size(cells, "A count for each class and category", "Use fewer.")
        self._states = self._bins.transform(table.values)
        self._writer = TreeWriter()
        self._rows_in_leaves = 0
        self.details: dict[str, Any] = {}

    def build(self) -> Trees:
        stack: list[_PendingNode | _PendingSplit] = [_PendingNode(np.arange(len(self._targets)), 0)]
        while stack:
            pending = stack.pop()
            if isinstance(pending, _PendingSplit):
                left, right = self._halve(pending)
                stack += [right, left]
                continue
            split = self._find_split(pending)
            if split is None:
                self._write_leaf(pending.rows)
            else:
                stack.append(split)
        return self._writer.finish()

    def _find_split(self, node: _PendingNode) -> _PendingSplit | None:
        """Return the node's most significant split, if it may have one and that is significant enough."""
        rows, depth = node
        if depth >= (self._params.max_depth or NO_LIMIT) or len(rows) < 2 * self._params.min_rows:
            return None
        if np.ptp(self._targets[rows]) == 0:
            return None
        groupings = self._group_states(rows)
        log_ps = [log_p for _, log_p in groupings]
        if depth == 0:
            self.details["root_log10_p"] = {
                column.name: min(log_p, 0) / math.log(10) for column, log_p in zip(self._columns, log_ps, strict=True)
            }
        best_column = int(np.argmin(log_ps))
        groups, log_p = groupings[best_column]
        if log_p >= math.log(self._params.alpha):
            return None
        row_groups = groups[self._states[best_column, rows]]
        branches = [
            _ChaidBranch(rows[row_groups == group], np.flatnonzero(groups == group).tolist())
            for group in np.unique(row_groups)
        ]
        return _PendingSplit(best_column, branches, depth + 1, continues_parent=False)

    def _group_states(self, rows: Array) -> list[tuple[Array, float]]:
        """Return, for each column, the group of each of its states and the log of the groups' adjusted p-value."""
        params = self._params
        class_count = self._target.class_count
        is_regression = not self._target.task.has_classes
        groupings = []
        for column, states, state_count in zip(self._columns, self._states, self._bins.sizes, strict=True):
            table = tabulate(states, state_count, rows, self._targets, self._weights, class_count)
            is_ordered = column.kind != "categorical"
            groupings.append(merge_states(table, is_ordered, is_regression, params.merge_alpha, params.min_rows))
        return groupings

    def _halve(self, split: _PendingSplit) -> list[_PendingNode | _PendingSplit]:
        """Write a binary split between two halves of the branches, and return what is left to do on each side."""
        middle = len(split.branches) // 2
        halves = (split.branches[:middle], split.branches[middle:])
        left_states, right_states = ({state for branch in half for state in branch.states} for half in halves)
        self._write_split(split.column, left_states, right_states, split.continues_parent)
        return [
            _PendingNode(half[0].rows, split.child_depth)
            if len(half) == 1
            else split._replace(branches=half, continues_parent=True)
            for half in halves
        ]

    def _write_split(self, column: int, left_states: set[int], right_states: set[int], continues_parent: bool) -> None:
        missing_state = int(self._bins.sizes[column])
        if missing_state in left_states:
            flags = LEFT
        elif missing_state in right_states:
            flags = RIGHT
        else:
            flags = NO_RULE
        if continues_parent:
            flags |= CONTINUES_PARENT
        left_states = left_states - {missing_state}
        right_states = right_states - {missing_state}
        if self._columns[column].kind == "categorical":
            self._writer.add_categorical_split(column, left_states, right_states, flags)
        elif not right_states:
            self._writer.add_numeric_split(column, MAX_THRESHOLD, flags)
        else:
            # The bins that the node lacks are divided between the two sides.
            last_left = (max(left_states) + min(right_states) - 1) // 2
            cuts = self._bins.cuts[column]
            # A discrete column has no cuts, since its states are its values.
            threshold = cuts[last_left] if len(cuts) > 0 else last_left + 0.5
            self._writer.add_numeric_split(column, threshold, flags)

    def _write_leaf(self, rows: Array) -> None:
        target = self._target.take(rows)
        if target.task.has_classes:
            self._writer.add_class_leaf(target.class_totals())
        else:
            # The targets are taken relative to the first, so that a large offset loses no digits.
            first = target.values[0]
            mean = first + np.average(target.values - first, weights=target.weights)
            self._writer.add_value_leaf(mean, target.row_weights().sum())
        self._rows_in_leaves += len(rows)
        self._context.report(self._rows_in_leaves / len(self._targets))
