"""CHAID's merging of one column's values into groups that differ significantly.

A table has a line for each value: its count of rows; then its weight of each class or, for regression, its
weight, its mean and its sum of squared deviations.
"""

import math

import numpy as np

from vicinal_models.algorithms.trees.significance import log_chi_squared_tail, log_f_tail, log_groupings
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel

# Past this many values in a node, the rarest start as one group.
_MOST_VALUES = 200


@kernel
def tabulate(states: Array, size: int, rows: Array, targets: Array, weights: Array, classes: int) -> Array:
    table = np.zeros((size + 1, 1 + (classes or 3)))
    for row in rows:
        state = states[row]
        table[state, 0] += 1
        table[state, 1 + (int(targets[row]) if classes else 0)] += weights[row]
        if not classes:
            gap = targets[row] - table[state, 2]
            table[state, 2] += gap * (weights[row] / table[state, 1])
            table[state, 3] += weights[row] * gap * (targets[row] - table[state, 2])
    return table


@kernel
def _log_p(table: Array, lines: Array, is_numeric: bool) -> float:
    """That these lines are alike: by an F test, or by Pearson's chi-squared."""
    if is_numeric:
        weight = shift = within = between = 0.0
        for line in lines:
            weight, within = weight + table[line, 1], within + table[line, 3]
            shift += table[line, 1] * (table[line, 2] - table[lines[0], 2])
        for line in lines:
            between += table[line, 1] * (table[line, 2] - table[lines[0], 2] - shift / weight) ** 2
        return log_f_tail(between, within, float(len(lines)), weight)
    by_line, by_class, statistic = np.zeros(len(lines)), np.zeros(table.shape[1]), 0.0
    for at in range(len(lines)):
        for label in range(1, table.shape[1]):
            by_line[at] += table[lines[at], label]
            by_class[label] += table[lines[at], label]
    total, present = by_line.sum(), 0
    for label in range(1, table.shape[1]):
        present += by_class[label] > 0
        for at in range(len(lines) if by_class[label] else 0):
            expected = by_line[at] * by_class[label] / total
            statistic += (table[lines[at], label] - expected) ** 2 / expected
    return log_chi_squared_tail(statistic, float((len(lines) - 1) * (present - 1)))


@kernel
def _join(table: Array, groups: Array, kept: int, gone: int, is_numeric: bool) -> None:
    if is_numeric:
        gap, share = table[gone, 2] - table[kept, 2], table[gone, 1] / (table[kept, 1] + table[gone, 1])
        table[gone, 2], table[gone, 3] = gap * share, table[gone, 3] + gap**2 * table[kept, 1] * share
    for cell in range(table.shape[1]):
        table[kept, cell], table[gone, cell] = table[kept, cell] + table[gone, cell], 0
    for value in range(len(groups)):
        groups[value] = kept if groups[value] == gone else groups[value]


@kernel
def merge(table: Array, is_ordered: bool, is_numeric: bool, alpha: float, min_rows: int) -> tuple[Array, float]:
    """Each value's group, named by one of its values or -1 if it is absent; and the adjusted log p of the groups.

    The most alike pair is merged until all pairs differ and no group is too small. Ordered values merge only
    with their neighbours; the last line, for a missing value, with any.
    """
    gap, groups = len(table) - 1, np.full(len(table), -1)
    lines = np.flatnonzero(table[:, 0])
    values, has_gap = len(lines), table[gap, 0] > 0
    for line in lines:
        groups[line] = line
    if values > _MOST_VALUES and not is_ordered:
        rarest = lines[np.argsort(table[:, 0][lines], kind="mergesort")[: values - _MOST_VALUES + 1]]
        for line in rarest[1:]:
            _join(table, groups[line : line + 1], rarest[0], line, is_numeric)
        lines = np.flatnonzero(table[:, 0])
    likeness, pair = np.full((len(lines), len(lines)), np.nan), np.empty(2, np.int64)
    living = list(range(len(lines)))
    while len(living) > 1:
        best, first, second, small_best, small_first, small_second = -np.inf, 0, 1, -np.inf, -1, -1
        for at in range(len(living)):
            for other in range(at + 1, len(living)):
                one, two = living[at], living[other]
                if is_ordered and other > at + 1 and lines[two] != gap:
                    continue
                if np.isnan(likeness[one, two]):
                    pair[0], pair[1] = lines[one], lines[two]
                    likeness[one, two] = _log_p(table, pair, is_numeric)
                if likeness[one, two] > best + 1e-12:
                    best, first, second = likeness[one, two], at, other
                if (
                    min(table[lines[one], 0], table[lines[two], 0]) < min_rows
                    and likeness[one, two] > small_best + 1e-12
                ):
                    small_best, small_first, small_second = likeness[one, two], at, other
        if best <= math.log(alpha) or len(living) == 2:
            if small_first < 0:
                break
            first, second = small_first, small_second
        kept = living[first]
        _join(table, groups, lines[kept], lines[living.pop(second)], is_numeric)
        likeness[kept, :] = likeness[:, kept] = np.nan
    if len(living) < 2:
        return groups, 0.0
    multiplier = log_groupings(values, len(living), is_ordered, has_gap)
    return groups, _log_p(table, np.flatnonzero(table[:, 0]), is_numeric) + multiplier
