"""Each column on its own: its typical values, and how well it alone predicts the target."""

from collections.abc import Sequence

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import DataWarning, quote
from vicinal_models.core.schema import Column
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import SupervisedTask
from vicinal_models.features.scaling import categorical_mask

# A profile's entries.
_LOW, _TYPICAL, _HIGH, _STRENGTH = range(4)
_QUANTILES = [0.01, 0.5, 0.99]

_SAMPLE_ROWS = 1000
_FEWEST_ROWS_FOR_LEAKS = 50
_MOST_LEAKS_NAMED = 3
# The strength from which a column counts as a leak: for labels, and for the ranks of numbers.
_LEAK_OF_LABELS = 0.99
_LEAK_OF_NUMBERS = 0.998
# A categorical column is judged only if this fraction of the rows follow a row of their own category.
_FEWEST_PAIRS = 0.7


def profile_columns(table: Table, target: Target, context: Context) -> Array:
    """Return (columns, 4): a low, a typical and a high value, NaN where there is none; and a strength from 0 to 1."""
    rows = _sample_records(target, context)
    # From here on, each column's sampled values are one sorted row of `values`, with missing ones last.
    values = np.ascontiguousarray(table.values[rows].T)
    order = np.argsort(values, axis=1)
    values = np.take_along_axis(values, order, 1)
    last_present = np.maximum(np.count_nonzero(~np.isnan(values), axis=1, keepdims=True) - 1, 0)
    quantiles = np.take_along_axis(values, np.round(last_present * _QUANTILES).astype(int), 1)

    is_category = categorical_mask(table.columns)
    for index in np.flatnonzero(is_category & ~np.isnan(quantiles[:, _TYPICAL])):
        codes = values[index, : last_present[index, 0] + 1].astype(int)
        quantiles[index, _TYPICAL] = np.bincount(codes).argmax()
    is_continuous = np.array([column.states is None for column in table.columns])
    quantiles[is_continuous] = _round_to_range(quantiles[is_continuous])
    return np.column_stack([quantiles, _strengths(values, order, is_category, target.take(rows))])


def _sample_records(target: Target, context: Context) -> Array:
    """Sample one row of each record, since copies sort side by side in every column and would make each look strong."""
    if target.records is None:
        first_rows = np.arange(len(target.values))
    else:
        first_rows = np.sort(np.unique(target.records, return_index=True)[1])
    chosen = context.random(1).choice(len(first_rows), min(len(first_rows), _SAMPLE_ROWS), replace=False)
    return first_rows[chosen]


def _round_to_range(quantiles: Array) -> Array:
    """Round each column's values to about a hundredth of their range, so that no row's own value is stored."""
    ranges = np.ptp(quantiles, axis=1, keepdims=True)
    magnitudes = np.where(ranges > 0, ranges, np.abs(quantiles[:, :1]))
    steps = 10 ** (np.floor(np.log10(np.fmax(magnitudes, 1e-300))) - 2)
    return np.round(quantiles / steps) * steps


def _strengths(values: Array, order: Array, is_category: Array, target: Target) -> Array:
    """Measure how much less the target changes between neighbours in each column's order than between random rows.

    Pairs of rows from two categories do not count, and nor do the changes of class that perfect thresholds would have.
    """
    rows = len(target.values)
    if not isinstance(target.task, SupervisedTask) or rows < 3 or np.ptp(target.values) == 0:
        return np.zeros(len(values))
    if target.task.has_classes:
        changes = np.diff(target.values[order], axis=1) != 0
        frequencies = np.bincount(target.values) / rows
        change_at_random = float(1 - frequencies @ frequencies)
        free_changes = np.where(is_category, 0, np.count_nonzero(frequencies) - 1)
    else:
        ranks = np.searchsorted(np.sort(target.values), target.values) / rows
        changes = np.diff(ranks[order], axis=1) ** 2
        change_at_random = float(2 * ranks.var())
        free_changes = np.zeros(len(values), int)
    value_changes = np.diff(np.nan_to_num(values, nan=-1), axis=1) != 0
    is_counted = ~(is_category[:, None] & value_changes)
    pairs = is_counted.sum(axis=1)
    expected = change_at_random * pairs
    observed = np.where(is_counted, changes, 0).sum(axis=1) - free_changes
    # A class of a few rows proves nothing.
    has_evidence = (pairs > _FEWEST_PAIRS * rows) & (expected > 3 * free_changes + 5)
    return np.where(has_evidence, np.clip(1 - observed / np.maximum(expected, 1), 0, 1), 0.0)


def leak_warnings(columns: Sequence[Column], profiles: Array, target: Target) -> list[DataWarning]:
    """Warn about columns that alone predict the target almost perfectly."""
    if len(columns) < 2 or target.record_count() < _FEWEST_ROWS_FOR_LEAKS:
        return []
    threshold = _LEAK_OF_LABELS if target.task.has_classes else _LEAK_OF_NUMBERS
    warnings = []
    for index in np.flatnonzero(profiles[:, _STRENGTH] >= threshold)[:_MOST_LEAKS_NAMED]:
        name = columns[index].name
        message = (
            f"Column {quote(name)} alone gives {quote(target.name)} away. "
            "If it is known only afterwards, or is made from the target, leave it out with `features`."
        )
        warnings.append(DataWarning("leaking_column", message, name))
    return warnings
