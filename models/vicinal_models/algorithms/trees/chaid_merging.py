"""CHAID's merging of one column's states into groups that differ significantly.

A *contingency table* has a row for each state of the column, and a last one for missing values. Its first column is
the count of training rows. Then comes the weight of each class or, for regression, the total weight, the mean and the
sum of squared deviations.
"""

import math

import numpy as np

from vicinal_models.algorithms.trees.chaid_p_values import log_bonferroni_multiplier, log_chi_squared_tail, log_f_tail
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel

# The columns of a contingency table.
_COUNT = 0
_FIRST_CLASS = 1
_WEIGHT = 1
_MEAN = 2
_SQUARES = 3

# If a node has more categories than this, the rarest start as one group.
_MAX_GROUPS = 200
# A pair must beat an earlier one by more than a rounding error.
_TOLERANCE = 1e-12
_NONE = -1

# Some rows of a contingency table. A pair is a tuple, which needs no allocation.
_States = Array | tuple[int, int]


@kernel
def tabulate(states: Array, state_count: int, rows: Array, targets: Array, weights: Array, class_count: int) -> Array:
    """Return the contingency table of some rows. `states`, `targets` and `weights` have an entry for every row.

    `class_count` is 0 for regression, whose means and squares are updated by Welford's method.
    """
    is_regression = class_count == 0
    width = _SQUARES + 1 if is_regression else _FIRST_CLASS + class_count
    table = np.zeros((state_count + 1, width))
    for row in rows:
        state = states[row]
        table[state, _COUNT] += 1
        if is_regression:
            table[state, _WEIGHT] += weights[row]
            deviation = targets[row] - table[state, _MEAN]
            table[state, _MEAN] += deviation * (weights[row] / table[state, _WEIGHT])
            table[state, _SQUARES] += weights[row] * deviation * (targets[row] - table[state, _MEAN])
        else:
            table[state, _FIRST_CLASS + int(targets[row])] += weights[row]
    return table


@kernel
def merge_states(
    table: Array, is_ordered: bool, is_regression: bool, alpha: float, min_rows: int
) -> tuple[Array, float]:
    """Return each state's group, as (states + 1,), and the log of the groups' adjusted p-value.

    The most alike pair of groups is merged until all pairs differ and no group is too small. A group is named by one
    of its states, whose row of the table then holds the group's totals. An absent state has the group -1.
    """
    groups = np.full(len(table), _NONE)
    present = np.flatnonzero(table[:, _COUNT])
    state_count = len(present)
    has_missing = table[-1, _COUNT] > 0
    for state in present:
        groups[state] = state
    if state_count > _MAX_GROUPS and not is_ordered:
        by_count = np.argsort(table[:, _COUNT][present], kind="mergesort")
        rarest = present[by_count[: state_count - _MAX_GROUPS + 1]]
        for state in rarest[1:]:
            _merge_rows(table, rarest[0], state, is_regression)
            groups[state] = rarest[0]
        present = np.flatnonzero(table[:, _COUNT])

    # These two are by index in `present`. NaN marks a pair that has not been tested since one of them changed.
    pair_log_p = np.full((len(present), len(present)), np.nan)
    remaining = list(range(len(present)))
    while len(remaining) > 1:
        first, second = _next_pair(table, present, remaining, pair_log_p, is_ordered, is_regression, alpha, min_rows)
        if first == _NONE:
            break
        remaining.remove(second)
        _merge_rows(table, present[first], present[second], is_regression)
        for member in range(len(groups)):
            if groups[member] == present[second]:
                groups[member] = present[first]
        pair_log_p[first, :] = np.nan
        pair_log_p[:, first] = np.nan
    if len(remaining) < 2:
        return groups, 0.0
    log_p = _log_p_value(table, np.flatnonzero(table[:, _COUNT]), is_regression)
    return groups, log_p + log_bonferroni_multiplier(state_count, len(remaining), is_ordered, has_missing)


@kernel
def _next_pair(
    table: Array,
    present: Array,
    remaining: list[int],
    pair_log_p: Array,
    is_ordered: bool,
    is_regression: bool,
    alpha: float,
    min_rows: int,
) -> tuple[int, int]:
    """Return the two entries of `remaining` to merge next, or -1 twice. It fills in `pair_log_p` as it needs to.

    Ordered states merge only with their neighbours, but the missing values may merge with any. The last two groups
    merge only if one is too small.
    """
    missing_state = len(table) - 1
    best_log_p = -np.inf
    best_pair = (remaining[0], remaining[1])
    best_small_log_p = -np.inf
    best_small_pair = (_NONE, _NONE)
    for position in range(len(remaining)):
        for later_position in range(position + 1, len(remaining)):
            first = remaining[position]
            second = remaining[later_position]
            if is_ordered and later_position > position + 1 and present[second] != missing_state:
                continue
            if np.isnan(pair_log_p[first, second]):
                states = (present[first], present[second])
                pair_log_p[first, second] = _log_p_value(table, states, is_regression)
            log_p = pair_log_p[first, second]
            if log_p > best_log_p + _TOLERANCE:
                best_log_p = log_p
                best_pair = (first, second)
            has_small_group = min(table[present[first], _COUNT], table[present[second], _COUNT]) < min_rows
            if has_small_group and log_p > best_small_log_p + _TOLERANCE:
                best_small_log_p = log_p
                best_small_pair = (first, second)
    if best_log_p > math.log(alpha) and len(remaining) > 2:
        return best_pair
    return best_small_pair


@inline
def _merge_rows(table: Array, kept: int, removed: int, is_regression: bool) -> None:
    """Add one row of a contingency table to another, and clear it."""
    if is_regression:
        # By Chan's formula, the removed row's mean and squares become what must be added to the kept row's.
        difference = table[removed, _MEAN] - table[kept, _MEAN]
        fraction = table[removed, _WEIGHT] / (table[kept, _WEIGHT] + table[removed, _WEIGHT])
        table[removed, _MEAN] = difference * fraction
        table[removed, _SQUARES] += difference**2 * table[kept, _WEIGHT] * fraction
    for column in range(table.shape[1]):
        table[kept, column] += table[removed, column]
        table[removed, column] = 0


@kernel
def _log_p_value(table: Array, states: _States, is_regression: bool) -> float:
    """Test whether the targets have the same distribution in these rows of a contingency table."""
    if is_regression:
        return _f_test(table, states)
    return _chi_squared_test(table, states)


@inline
def _f_test(table: Array, states: _States) -> float:
    """Return the log p-value of a one-way analysis of variance. Means are taken relative to the first state's."""
    first_mean = table[states[0], _MEAN]
    weight = 0.0
    within = 0.0
    total_offset = 0.0
    for state in states:
        weight += table[state, _WEIGHT]
        within += table[state, _SQUARES]
        total_offset += table[state, _WEIGHT] * (table[state, _MEAN] - first_mean)
    between = 0.0
    for state in states:
        between += table[state, _WEIGHT] * (table[state, _MEAN] - first_mean - total_offset / weight) ** 2
    return log_f_tail(between, within, float(len(states)), weight)


@kernel
def _chi_squared_test(table: Array, states: _States) -> float:
    """Return the log p-value of Pearson's test of independence. Classes that these states lack are left out."""
    width = table.shape[1]
    state_totals = np.zeros(len(states))
    class_totals = np.zeros(width)
    for index in range(len(states)):
        for column in range(_FIRST_CLASS, width):
            state_totals[index] += table[states[index], column]
            class_totals[column] += table[states[index], column]
    total = state_totals.sum()
    statistic = 0.0
    classes_present = 0
    for column in range(_FIRST_CLASS, width):
        if class_totals[column] > 0:
            classes_present += 1
            for index in range(len(states)):
                expected = state_totals[index] * class_totals[column] / total
                statistic += (table[states[index], column] - expected) ** 2 / expected
    return log_chi_squared_tail(statistic, float((len(states) - 1) * (classes_present - 1)))
