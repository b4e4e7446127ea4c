"""Cutting numeric columns where the classes change: Fayyad and Irani's (1993) minimum description length rule."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.entropy import x_log_x, x_log_x_table
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.parallel import parallel_map
from vicinal_models.core.context import Context
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import sample_rows
from vicinal_models.features.binning import NO_CUTS, Bins, equal_frequency_cuts, midpoints

# A column with no more values than this keeps them all apart: one that says nothing alone may matter with another.
FEW_VALUES = 8

_MOST_ROWS = 1_000_000

Smoothing = Annotated[float, Field(ge=1e-9, le=1e9, description="What is added to every count.")]


class DiscreteParameters(Parameters):
    smoothing: Smoothing = 1
    bins: int | None = Field(
        None, ge=2, le=1000, description="Cut numbers into bins of equal frequency. Default: where the classes change."
    )


def discretise(table: Table, target: Target, bins: int | None, context: Context) -> Bins:
    some = sample_rows(_MOST_ROWS, len(table.values), context.random())
    values, labels, weights = table.values[some], target.values[some], target.row_weights()[some]
    logs = x_log_x_table(len(some))

    def cuts(place: int) -> Array:
        if table.columns[place].states is not None:
            return NO_CUTS
        column = np.ascontiguousarray(values[:, place])
        order = np.argsort(column)[: np.count_nonzero(column == column)]
        ordered = column[order]
        if bins or np.count_nonzero(ordered[1:] > ordered[:-1]) < FEW_VALUES:
            return equal_frequency_cuts(ordered, bins or FEW_VALUES)
        after = np.sort(_informative_cuts(ordered, labels[order], weights[order], target.class_count, logs))
        return midpoints(ordered[after - 1], ordered[after])

    places = range(len(table.columns))
    return Bins(table.columns, places, parallel_map(cuts, places))


@inline
def _entropy(counts: Array, table: Array) -> tuple[float, float, int]:
    """The total, the entropy in bits, and the number of classes present."""
    total, terms, present = 0.0, 0.0, 0
    for count in counts:
        total, terms, present = total + count, terms + x_log_x(count, table), present + (count > 0)
    return total, (x_log_x(total, table) - terms) / total, present


@kernel
def _informative_cuts(ordered: Array, labels: Array, weights: Array, classes: int, table: Array) -> Array:
    """The places in `ordered` before which to cut."""
    cuts, pending = [0][:0], [(0, len(ordered))]
    while pending:
        start, stop = pending.pop()
        whole, left, right = np.zeros(classes), np.zeros(classes), np.zeros(classes)
        for row in range(start, stop):
            whole[labels[row]] += weights[row]
        total, entropy, present = _entropy(whole, table)
        terms, left_total = x_log_x(total, table) - entropy * total, 0.0
        least, best = entropy * total, 0
        for row in range(start + 1, stop if present > 1 else 0):
            label, weight = np.uint64(labels[row - 1]), weights[row - 1]
            terms -= x_log_x(left[label], table) + x_log_x(whole[label] - left[label], table)
            left[label], left_total = left[label] + weight, left_total + weight
            terms += x_log_x(left[label], table) + x_log_x(whole[label] - left[label], table)
            if ordered[row - 1] < ordered[row]:
                bits = x_log_x(left_total, table) + x_log_x(total - left_total, table) - terms
                if bits < least - 1e-9 * total:
                    least, best = bits, row
        if not best:
            continue
        left[:] = 0
        for row in range(start, stop):
            (left if row < best else right)[labels[row]] += weights[row]
        (_, left_entropy, on_left), (_, right_entropy, on_right) = _entropy(left, table), _entropy(right, table)
        coding = math.log2(3.0**present - 2) if present < 30 else present * math.log2(3)
        cost = (
            math.log2(max(total - 1, 1))
            + coding
            - present * entropy
            + on_left * left_entropy
            + on_right * right_entropy
        )
        if entropy * total - least > cost:
            cuts.append(best)
            pending += [(start, best), (best, stop)]
    return np.array(cuts, np.int64)
