"""Supervised discretisation: numeric columns are cut where the classes change.

Reference: Fayyad and Irani, Multi-Interval Discretization of Continuous-Valued Attributes for Classification Learning
(1993). Their minimum description length (MDL) rule decides when to stop cutting.
"""

import math
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.bayes.column_model import sorted_present_rows
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.entropy import x_log_x, x_log_x_table
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.parallel import parallel_map
from vicinal_models.core.context import Context
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import sample_rows
from vicinal_models.features.binning import NO_CUTS, Bins, equal_frequency_cuts, midpoints

# A column with no more values than this keeps them all apart: one that says nothing alone may matter with another.
_FEW_VALUES = 8
_MAX_ROWS = 1_000_000
# A cut must beat the best so far by this many bits a row, so that rounding does not decide between equal cuts.
_MIN_IMPROVEMENT = 1e-9
# From this many classes on, log2(3^classes - 2) is taken as classes * log2(3), which cannot overflow.
_MANY_CLASSES = 30


def discretise(table: Table, target: Target, bin_count: int | None, context: Context) -> Bins:
    """Find bins for all a table's columns: so many of equal frequency or, without a count, those of the MDL rule."""
    sample = sample_rows(_MAX_ROWS, len(table), context.random())
    values = table.values[sample]
    labels = target.values[sample]
    weights = target.row_weights()[sample]
    log_table = x_log_x_table(len(sample))

    def find_cuts(index: int) -> Array:
        if table.columns[index].states is not None:
            return NO_CUTS
        column = np.ascontiguousarray(values[:, index])
        order = sorted_present_rows(column)
        ordered = column[order]
        if bin_count is not None:
            return equal_frequency_cuts(ordered, bin_count)
        distinct_count = np.count_nonzero(ordered[1:] > ordered[:-1]) + 1
        if distinct_count <= _FEW_VALUES:
            return equal_frequency_cuts(ordered, _FEW_VALUES)
        starts_bin = _mdl_cuts(_SortedColumn(ordered, labels[order], weights[order]), target.class_count, log_table)
        first_rows = np.flatnonzero(starts_bin)
        return midpoints(ordered[first_rows - 1], ordered[first_rows])

    indices = range(len(table.columns))
    return Bins(table.columns, indices, parallel_map(find_cuts, indices))


class _SortedColumn(NamedTuple):
    """The rows that have a value in one column, in the order of those values. Each field is (rows,)."""

    values: Array
    labels: Array
    weights: Array


class _IntervalEntropy(NamedTuple):
    """How mixed the classes of a run of sorted rows are."""

    weight: float
    # The entropy of the class, in bits a row.
    entropy: float
    classes_present: int


@kernel
def _mdl_cuts(column: _SortedColumn, class_count: int, log_table: Array) -> Array:
    """Return whether to cut before each row, as (rows,). There must be a row, and every label is below `class_count`.

    Each interval is cut where that leaves the least entropy, for as long as a cut saves more bits than it takes to
    describe. No cut separates equal values. `log_table` is an `x_log_x_table`.
    """
    starts_bin = np.zeros(len(column.values), np.bool_)
    counts = np.empty(class_count)
    left_counts = np.empty(class_count)
    pending = [(0, len(column.values))]
    while pending:
        start, stop = pending.pop()
        whole = _count_classes(column, start, stop, log_table, counts)
        if whole.classes_present < 2:
            continue
        left_counts[:] = 0
        cut, bits_after = _best_cut(column, start, stop, whole, counts, left_counts, log_table)
        if cut == start:
            continue
        left = _count_classes(column, start, cut, log_table, counts)
        right = _count_classes(column, cut, stop, log_table, counts)
        if whole.entropy * whole.weight - bits_after > _description_bits(whole, left, right):
            starts_bin[cut] = True
            pending.append((start, cut))
            pending.append((cut, stop))
    return starts_bin


@inline
def _count_classes(column: _SortedColumn, start: int, stop: int, log_table: Array, counts: Array) -> _IntervalEntropy:
    """Write each class's weight in the rows from `start` to `stop` to `counts`, and return those rows' entropy."""
    for label in range(len(counts)):
        counts[label] = 0.0
    for row in range(start, stop):
        counts[column.labels[row]] += column.weights[row]
    weight = 0.0
    class_terms = 0.0
    classes_present = 0
    for count in counts:
        weight += count
        class_terms += x_log_x(count, log_table)
        if count > 0:
            classes_present += 1
    return _IntervalEntropy(weight, (x_log_x(weight, log_table) - class_terms) / weight, classes_present)


@inline
def _best_cut(
    column: _SortedColumn,
    start: int,
    stop: int,
    whole: _IntervalEntropy,
    counts: Array,
    left_counts: Array,
    log_table: Array,
) -> tuple[int, float]:
    """Return the row before which a cut leaves the fewest bits of entropy, or `start` if none helps; and those bits.

    `counts` has the interval's weight in each class, and `left_counts` starts as zeros. As each row moves to the left,
    `class_terms` stays the sum of x log x over the classes' weights on both sides.
    """
    fewest_bits = whole.entropy * whole.weight
    best_row = start
    class_terms = x_log_x(whole.weight, log_table) - fewest_bits
    left_weight = 0.0
    for row in range(start + 1, stop):
        # An unsigned index needs no check for wrapping round.
        label = np.uint64(column.labels[row - 1])
        weight = column.weights[row - 1]
        class_terms -= x_log_x(left_counts[label], log_table) + x_log_x(counts[label] - left_counts[label], log_table)
        left_counts[label] += weight
        left_weight += weight
        class_terms += x_log_x(left_counts[label], log_table) + x_log_x(counts[label] - left_counts[label], log_table)
        if column.values[row - 1] < column.values[row]:
            bits = x_log_x(left_weight, log_table) + x_log_x(whole.weight - left_weight, log_table) - class_terms
            if bits < fewest_bits - _MIN_IMPROVEMENT * whole.weight:
                fewest_bits = bits
                best_row = row
    return best_row, fewest_bits


@inline
def _description_bits(whole: _IntervalEntropy, left: _IntervalEntropy, right: _IntervalEntropy) -> float:
    """Return the bits that describe a cut: where it is, which classes are on each side, and the codes for them."""
    position_bits = math.log2(max(whole.weight - 1, 1))
    if whole.classes_present < _MANY_CLASSES:
        class_bits = math.log2(3.0**whole.classes_present - 2)
    else:
        class_bits = whole.classes_present * math.log2(3)
    return (
        position_bits
        + class_bits
        - whole.classes_present * whole.entropy
        + left.classes_present * left.entropy
        + right.classes_present * right.entropy
    )
