"""Each column on its own: its usual values, and how much of the target it tells."""

from collections.abc import Sequence

import numpy as np

from vicinal_models.base import Context
from vicinal_models.kernels import Array
from vicinal_models.problems import Notice, quote
from vicinal_models.schema import Column, Table, Target

_ROWS = 1000
_FEWEST_ROWS = 50
# Of labels, and of the ranks of numbers.
_GIVES_AWAY, _GIVES_NUMBERS_AWAY = 0.99, 0.998


def profiles(table: Table, target: Target, context: Context) -> Array:
    """For each column: a low, a usual and a high value, and its strength from 0 to 1. NaN where there is none."""
    # One row of each record: copies lie side by side in every column, and would make each look strong.
    firsts = np.arange(len(table.values)) if target.records is None else np.unique(target.records, return_index=True)[1]
    rows = np.sort(firsts)[context.random(1).choice(len(firsts), min(len(firsts), _ROWS), replace=False)]
    values = np.ascontiguousarray(table.values[rows, : len(table.columns)].T)
    order = np.argsort(values, axis=1)
    values = np.take_along_axis(values, order, 1)
    last = np.maximum((values == values).sum(axis=1, keepdims=True) - 1, 0)
    found = np.take_along_axis(values, np.round(last * [0.01, 0.5, 0.99]).astype(int), 1)
    is_category = np.array([column.kind == "categorical" for column in table.columns])
    for place in np.flatnonzero(is_category & ~np.isnan(found[:, 1])):
        found[place, 1] = np.bincount(values[place, : last[place, 0] + 1].astype(int)).argmax()
    are_numbers = np.array([column.states is None for column in table.columns])
    found[are_numbers] = _rounded(found[are_numbers])
    return np.column_stack([found, _strengths(values, order, is_category, target.take(rows))])


def _rounded(values: Array) -> Array:
    """To about a hundredth of their range, so that no row's own value is kept."""
    ranges = np.ptp(values, axis=1, keepdims=True)
    steps = 10 ** (np.floor(np.log10(np.fmax(np.where(ranges > 0, ranges, np.abs(values[:, :1])), 1e-300))) - 2)
    return np.round(values / steps) * steps


def _strengths(values: Array, order: Array, is_category: Array, target: Target) -> Array:
    """With the rows sorted by a column, how much less the target changes from one to the next than at random.

    Pairs that straddle two categories do not count, nor the steps that a perfect threshold would make.
    """
    if len(target.values) < 3 or not np.ptp(target.values):
        return np.zeros(len(values))
    if target.classes:
        changes = np.diff(target.values[order], axis=1) != 0
        shares = np.bincount(target.values) / len(target.values)
        at_random, allowed = 1 - shares @ shares, (np.count_nonzero(shares) - 1) * ~is_category
    else:
        ranks = np.searchsorted(np.sort(target.values), target.values) / len(target.values)
        changes, at_random, allowed = np.diff(ranks[order], axis=1) ** 2, 2 * ranks.var(), np.zeros(len(values), int)
    counted = ~(is_category[:, None] & (np.diff(np.nan_to_num(values, nan=-1), axis=1) != 0))
    pairs = counted.sum(axis=1)
    # A class of a few rows proves nothing.
    is_told = (pairs > 0.7 * len(target.values)) & (at_random * pairs > 3 * allowed + 5)
    return is_told * np.clip(1 - ((changes * counted).sum(axis=1) - allowed) / np.maximum(at_random * pairs, 1), 0, 1)


def leaks(columns: Sequence[Column], strengths: Array, target: Target) -> list[Notice]:
    if len(columns) < 2 or target.record_count() < _FEWEST_ROWS:
        return []
    advice = "If it is known only afterwards, or is made from the target, leave it out with `features`."
    names = [
        columns[at].name
        for at in np.flatnonzero(strengths >= (_GIVES_AWAY if target.classes else _GIVES_NUMBERS_AWAY))[:3]
    ]
    return [
        Notice("leaking_column", f"Column {quote(name)} alone gives {quote(target.name)} away. {advice}", name)
        for name in names
    ]
