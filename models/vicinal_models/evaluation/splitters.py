"""Splitters, which choose the rows to hold out: for the reported metrics, for choosing parameters, and for stopping.

A *fold* is an array of the indices of the rows that are held out together, and `training_rows` gives the rows to fit
on meanwhile. Folds are stratified by class. They keep groups and copies of a row together, and with times they hold out
only rows that are later than those fitted on.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError, TooFewRows, quote
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import evenly_spaced, shuffled_order

# What a caller may ask for. A float is the fraction of the rows to hold out once, and an int is a number of folds.
Validation = Literal["auto"] | float | int | None

_MAX_FOLDS = 100
_DEFAULT_FOLDS = 5

# As a table grows, "auto" goes from leave-one-out to k folds, and then to one hold-out set.
_MAX_RECORDS_FOR_LEAVE_ONE_OUT = 20
_MAX_RECORDS_FOR_K_FOLD = 2000
_MAX_ROWS_FOR_K_FOLD = 25_000
_HOLD_OUT_FRACTION = 0.2
_MAX_HOLD_OUT_ROWS = 5000

_MIN_ROWS_FOR_EARLY_STOPPING = 300
_EARLY_STOPPING_FRACTION = 0.15
_MAX_EARLY_STOPPING_ROWS = 20_000


class ValidationFolds(NamedTuple):
    """The folds of a table, and how they were chosen, in words."""

    folds: list[Array]
    method: str


class FoldData(NamedTuple):
    """What is needed to fit without one fold and to predict it."""

    table: Table
    target: Target
    held_out: Table
    context: Context


def check_validation(validation: Validation) -> None:
    """Raise an error unless a caller's `validation` is one of the allowed values."""
    is_fraction = isinstance(validation, float) and 0 < validation < 1
    is_fold_count = isinstance(validation, int) and 2 <= validation <= _MAX_FOLDS
    if not (is_fraction or is_fold_count or validation in ("auto", None)):
        raise InputError(
            f"`validation` cannot be {quote(validation)}. Give 'auto', a held-out fraction between 0 and 1, "
            f"a number of folds from 2 to {_MAX_FOLDS}, or none."
        )


def held_out_folds(table: Table, target: Target, validation: Validation, seed: int) -> ValidationFolds:
    """Choose the folds that `validation` asks for. A fraction gives one fold. It raises `TooFewRows` if it cannot."""
    max_folds = _max_folds(target)
    # With times, the earliest rows are in no fold, so even a single fold leaves rows to fit on.
    min_folds = 2 if target.times is None else 1
    if max_folds < min_folds:
        raise TooFewRows("There is only one row, group or time.")
    if validation == "auto":
        validation = _automatic_validation(target, max_folds)
    assert isinstance(validation, int | float)
    if validation > max_folds:
        raise TooFewRows(f"{validation} folds need more rows, groups or times: there are enough for {max_folds}.")

    if target.times is not None:
        folds = _time_folds(target.times, validation)
        manner = ", each later than the rows fitted on"
    elif target.groups is not None:
        folds = _group_folds(target, validation, seed)
        manner = ", in whole groups"
    elif target.records is not None:
        folds = _record_folds(table, target, validation, seed)
        manner = ", with copies kept together"
    else:
        folds = _deal(stratified_order(table, target, seed), validation)
        manner = ""
    method = f"{len(folds)}-fold cross-validation" if len(folds) > 1 else f"{len(folds[0])} held-out rows"
    return ValidationFolds(folds, method + manner)


def selection_folds(table: Table, target: Target, seed: int) -> list[Array]:
    """Choose the folds on which to compare candidates: five, or one hold-out set for a large table."""
    validation: Validation = "auto"
    if len(target.values) <= _MAX_ROWS_FOR_K_FOLD:
        validation = min(_DEFAULT_FOLDS, _max_folds(target))
    return held_out_folds(table, target, validation, seed).folds


def early_stopping_split(table: Table, target: Target, seed: int) -> tuple[Array, Array] | None:
    """Return the rows to fit on and those that tell when to stop, or None if there are too few to tell."""
    row_count = len(target.values)
    if row_count < _MIN_ROWS_FOR_EARLY_STOPPING or _max_folds(target) < 2:
        return None
    fraction = min(_EARLY_STOPPING_FRACTION, _MAX_EARLY_STOPPING_ROWS / row_count)
    # With validation's own seed, its folds would line up with this one.
    other_seed = seed ^ 1
    (held_out,) = held_out_folds(table, target, fraction, other_seed).folds
    try:
        return training_rows(target, held_out), held_out
    except TooFewRows:
        return None


def training_rows(target: Target, fold: Array) -> Array:
    """Return the indices of the rows to fit on while a fold is held out."""
    if target.times is not None:
        return np.flatnonzero(target.times < target.times[fold].min())
    if target.records is None:
        return np.delete(np.arange(len(target.values)), fold)
    # A fold of whole groups may have copies in other groups, which are then left out of the fit.
    rows = np.flatnonzero(~np.isin(target.records, target.records[fold]))
    if len(rows) == 0:
        raise TooFewRows("Every other row is a copy of a held-out one.")
    return rows


def split_at_fold(table: Table, target: Target, fold: Array, context: Context) -> FoldData:
    """Copy out the rows to fit on while a fold is held out, and the fold's own rows."""
    rows = training_rows(target, fold)
    return FoldData(table.take(rows), target.take(rows), table.take(fold), context)


def iterate_folds(table: Table, target: Target, folds: list[Array], context: Context) -> Iterator[FoldData]:
    """Yield each fold's data in turn, with a context for an equal part of the progress."""
    for index, fold in enumerate(folds):
        fold_context = context.part(index / len(folds), (index + 1) / len(folds))
        yield split_at_fold(table, target, fold, fold_context)
        fold_context.report(1)


def default_fraction(row_count: int) -> float:
    """Return the fraction of so many rows that goes into a single hold-out set."""
    return min(_HOLD_OUT_FRACTION, _MAX_HOLD_OUT_ROWS / row_count)


def stratified_order(table: Table, target: Target, seed: int) -> Array:
    """Return the rows shuffled and then sorted by class, so that any evenly spaced sample of them is stratified."""
    order = shuffled_order(table.to_matrix(), target.stored_values(), seed)
    if target.class_count == 0:
        return order
    # NumPy sorts 16-bit integers by radix sort, in linear time.
    labels = target.values.astype(np.uint16)[order]
    return order[np.argsort(labels, kind="stable")]


def _max_folds(target: Target) -> int:
    if target.times is not None:
        return len(np.unique(target.times)) - 1
    if target.groups is not None:
        return len(np.unique(target.groups))
    return target.record_count()


def _automatic_validation(target: Target, max_folds: int) -> int | float:
    """Return the number of folds, or the held-out fraction, that "auto" stands for."""
    row_count = len(target.values)
    record_count = target.record_count()
    if record_count > _MAX_RECORDS_FOR_K_FOLD or row_count > _MAX_ROWS_FOR_K_FOLD:
        return default_fraction(row_count)
    if record_count <= _MAX_RECORDS_FOR_LEAVE_ONE_OUT:
        return min(record_count, max_folds)
    return min(_DEFAULT_FOLDS, max_folds)


def _deal(items: Array, validation: int | float) -> list[Array]:
    """Deal rows, records or groups into folds in turn, like cards. A fraction takes at least one, and leaves one."""
    if isinstance(validation, int):
        return [items[fold::validation] for fold in range(validation)]
    count = min(max(round(validation * len(items)), 1), len(items) - 1)
    return [evenly_spaced(items, count)]


def _record_folds(table: Table, target: Target, validation: int | float, seed: int) -> list[Array]:
    """Deal the records, in stratified order. Each brings all its copies into its fold."""
    order = stratified_order(table, target, seed)
    record_of_row = target.take(order).record_codes()
    records = np.arange(record_of_row.max() + 1)
    return [order[np.isin(record_of_row, held_out)] for held_out in _deal(records, validation)]


def _group_folds(target: Target, validation: int | float, seed: int) -> list[Array]:
    """Deal the groups, shuffled and then sorted by their mean class. Each brings all its rows into its fold."""
    assert target.groups is not None
    _, group_of_row, group_sizes = np.unique(target.groups, return_inverse=True, return_counts=True)
    strata = np.zeros(len(group_sizes))
    if target.class_count:
        strata = (np.bincount(group_of_row, target.values) / group_sizes).round()
    tie_breakers = np.random.default_rng(seed).random(len(group_sizes))
    groups = np.lexsort((tie_breakers, strata))
    return [np.flatnonzero(np.isin(group_of_row, held_out)) for held_out in _deal(groups, validation)]


def _time_folds(times: Array, validation: int | float) -> list[Array]:
    """Hold out the latest rows; or for k folds, each of k + 1 equal periods but the first.

    Rows with one time stay together, so ties may leave fewer than k folds.
    """
    if isinstance(validation, int):
        quantiles = np.arange(1, validation + 1) / (validation + 1)
    else:
        quantiles = np.array([1 - validation])
    sorted_times = np.sort(times)
    positions = np.minimum(np.round(quantiles * len(times)).astype(int), len(times) - 1)
    # No fold starts at the earliest time, so each has some rows before it to fit on.
    second_time = sorted_times[sorted_times > sorted_times[0]][0]
    start_times = np.unique(np.maximum(sorted_times[positions], second_time))
    period_of_row = np.searchsorted(start_times, times, side="right")
    return [np.flatnonzero(period_of_row == period) for period in range(1, len(start_times) + 1)]
