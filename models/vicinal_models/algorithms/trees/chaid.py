"""Chi-squared automatic interaction detection (Kass, 1980)."""

import math
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.trees.base import NO_LIMIT, MaxDepth, MinRows, SingleTree
from vicinal_models.algorithms.trees.form import ANY_NUMBER, CARRIES_ON, LEFT, NO_RULE, RIGHT, Writer
from vicinal_models.algorithms.trees.merging import merge, tabulate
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
    alpha: float = Field(0.05, gt=0, le=1, description="The adjusted p-value under which a node is split.")
    merge_alpha: float = Field(0.05, gt=0, le=1, description="The p-value over which two values are merged.")
    bins: int = Field(10, ge=2, le=200, description="How many bins, of equal frequency, a number is cut into.")


class _Branch(NamedTuple):
    rows: Array
    states: list[int]  # rising


class _Pending(NamedTuple):
    """One branch is a node to grow. Several are the rest of a split of `column`."""

    branches: list[_Branch]
    depth: int
    column: int = -1


class Chaid(SingleTree[ChaidParameters]):
    """One tree whose branches are groups of values that differ significantly."""

    name = "chaid"
    Params = ChaidParameters

    @classmethod
    def fit(cls, params: ChaidParameters, table: Table, target: Target, context: Context) -> Fitted:
        places = range(len(table.columns))
        bins, weights, targets = (
            Bins.equal_frequency(table, params.bins),
            target.row_weights(),
            target.values * 1.0,
        )
        check_size(int(bins.sizes.max()) * target.class_count, "A count for each class and category", "Use fewer.")
        states, writer, settled = bins.transform(table.values), Writer(), 0

        def grouped(place: int, rows: Array) -> tuple[Array, float]:
            counts = tabulate(states[place], bins.sizes[place], rows, targets, weights, target.class_count)
            is_ordered = table.columns[place].kind != "categorical"
            return merge(counts, is_ordered, not target.class_count, params.merge_alpha, params.min_rows)

        details: dict[str, Any] = {}
        stack = [_Pending([_Branch(np.arange(len(targets)), [])], 0)]
        while stack:
            branches, depth, column = stack.pop()
            flags, rows = CARRIES_ON, branches[0].rows
            if len(branches) == 1:
                can_split = depth < (params.max_depth or NO_LIMIT) and len(rows) >= 2 * params.min_rows
                found = [grouped(place, rows) for place in places] if can_split and np.ptp(targets[rows]) else []
                if found and not depth:
                    details["root_log10_p"] = {
                        own.name: min(log_p, 0) / math.log(10)
                        for own, (_, log_p) in zip(table.columns, found, strict=True)
                    }
                column = int(np.argmin([log_p for _, log_p in found] or [0]))
                if not found or found[column][1] >= math.log(params.alpha):
                    _write_leaf(writer, target.take(rows))
                    context.report((settled := settled + len(rows)) / len(targets))
                    continue
                groups, flags, depth = found[column][0], 0, depth + 1
                own = groups[states[column, rows]]
                branches = [
                    _Branch(rows[own == name], np.flatnonzero(groups == name).tolist()) for name in np.unique(own)
                ]
            halves = branches[: len(branches) // 2], branches[len(branches) // 2 :]
            _write_split(writer, bins, column, halves, flags)
            stack += [_Pending(half, depth, column) for half in reversed(halves)]
        return Fitted(params, {"trees": writer.trees()._asdict()}, details)


def _write_leaf(writer: Writer, target: Target) -> None:
    if target.class_count:
        writer.classes(target.class_totals())
    else:
        first = target.values[0]
        writer.value(first + np.average(target.values - first, weights=target.weights), target.row_weights().sum())


def _write_split(writer: Writer, bins: Bins, column: int, halves: tuple[list[_Branch], ...], flags: int) -> None:
    gap = bins.sizes[column]
    left, right = (sorted(state for branch in half for state in branch.states) for half in halves)
    flags |= LEFT if gap in left else RIGHT if gap in right else NO_RULE
    left, right = ([state for state in side if state != gap] for side in (left, right))
    if bins.columns[column].kind == "categorical":
        writer.subsets(column, left, right, flags)
    elif not right:
        writer.threshold(column, ANY_NUMBER, flags)
    else:
        # Bins that the node lacks are shared out between the two sides.
        last = (left[-1] + right[0] - 1) // 2
        writer.threshold(column, bins.cuts[column][last] if len(bins.cuts[column]) else last + 0.5, flags)
