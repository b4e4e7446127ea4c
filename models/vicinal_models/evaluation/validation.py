"""Holding rows out: a model's answers for rows that it was not fitted on."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError, TooFewRows, quote
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target
from vicinal_models.data.sampling import evenly_spaced, shuffled_order

Validation = Literal["auto"] | float | int | None

# Learns from rows, and gives a function from other rows to its estimate.
Learn = Callable[[Table, Target, Context], Callable[[Table], Estimate]]

MAX_FOLDS = 100
# With more classes, the held-out rows' probabilities are not kept.
MOST_CLASSES_WITH_PROBABILITIES = 30
_LEAVE_ONE_OUT_ROWS = 20
_FOLD_ROWS = 2000
_MOST_HELD_OUT = 5000
_FOLDS_UP_TO_ROWS = 25_000
_FEWEST_FOR_STOPPING = 300


class HeldOut(NamedTuple):
    truth: Target
    estimate: Estimate
    method: str


def check_validation(validation: Validation) -> None:
    fraction = isinstance(validation, float) and 0 < validation < 1
    whole = isinstance(validation, int) and 2 <= validation <= MAX_FOLDS
    if not (fraction or whole or validation in ("auto", None)):
        raise InputError(
            f"`validation` cannot be {quote(validation)}. Give 'auto', a held-out fraction between 0 and 1, "
            f"a number of folds from 2 to {MAX_FOLDS}, or none."
        )


def cross_validate(
    learn: Learn, table: Table, target: Target, validation: Validation, context: Context
) -> HeldOut | None:
    """Each fold learns from the start, so scaling and every choice use its training rows only.

    None if "auto" finds too few rows.
    """
    try:
        parts, method = held_out_folds(table, target, validation, context.seed)
        estimates = context.part(0, 1).map(partial(_answers, learn, table, target), parts)
    except TooFewRows as error:
        if validation != "auto":
            raise InputError(f"`validation` leaves too few rows to fit on. {error}") from None
        return None
    return HeldOut(target.take(np.concatenate(parts)), Estimate.concatenate(estimates), method)


def _answers(learn: Learn, table: Table, target: Target, part: Array, context: Context) -> Estimate:
    rest = training_rows(target, part)
    return learn(table.take(rest), target.take(rest), context)(table.take(part))


def training_rows(target: Target, part: Array) -> Array:
    """The rows to fit on while a part is held out."""
    if target.times is not None:
        return np.flatnonzero(target.times < target.times[part].min())
    if target.records is None:
        return np.delete(np.arange(len(target.values)), part)
    # A part of whole groups may have copies in other groups, which are then left out of the fit.
    rest = np.flatnonzero(~np.isin(target.records, target.records[part]))
    if not len(rest):
        raise TooFewRows("Every other row is a copy of a held-out one.")
    return rest


def iterate_folds(
    table: Table, target: Target, parts: list[Array], context: Context
) -> Iterator[tuple[Table, Target, Table, Context]]:
    """For each part: the other rows and their target, the part's own values, and its share of the progress."""
    for index, held_out in enumerate(parts):
        fold, rest = context.part(index / len(parts), (index + 1) / len(parts)), training_rows(target, held_out)
        yield table.take(rest), target.take(rest), table.take(held_out), fold
        fold.report(1)


def default_fraction(rows: int) -> float:
    return min(0.2, _MOST_HELD_OUT / rows)


def stratified_order(table: Table, target: Target, seed: int) -> Array:
    """The rows shuffled, and then grouped by class: dealing from these gives each part its share of every class."""
    order = shuffled_order(table.to_matrix(), target.stored_values(), seed)
    return order[np.argsort(target.values.astype(np.uint16)[order], kind="stable")] if target.class_count else order


def held_out_folds(table: Table, target: Target, validation: Validation, seed: int) -> tuple[list[Array], str]:
    rows, most = len(target.values), _most_folds(target)
    if most < 2 - (target.times is not None):
        raise TooFewRows("There is only one row, group or time.")
    if validation == "auto":
        records = target.record_count()
        count = min(records if records <= _LEAVE_ONE_OUT_ROWS else 5, most)
        validation = count if records <= _FOLD_ROWS and rows <= _FOLDS_UP_TO_ROWS else default_fraction(rows)
    assert isinstance(validation, int | float)
    if validation > most:
        raise TooFewRows(f"{validation} folds need more rows, groups or times: there are enough for {most}.")
    if target.times is not None:
        parts, manner = _later_parts(target.times, validation), ", each later than the rows fitted on"
    elif target.groups is not None:
        parts, manner = _whole_groups(target, validation, seed), ", in whole groups"
    elif target.records is not None:
        parts, manner = _whole_records(table, target, validation, seed), ", with copies kept together"
    else:
        parts, manner = _dealt(stratified_order(table, target, seed), validation), ""
    method = f"{len(parts)}-fold cross-validation" if len(parts) > 1 else f"{len(parts[0])} held-out rows"
    return parts, method + manner


def _most_folds(target: Target) -> int:
    if target.times is not None:
        return len(np.unique(target.times)) - 1
    return target.record_count() if target.groups is None else len(np.unique(target.groups))


def _dealt(order: Array, validation: float) -> list[Array]:
    if isinstance(validation, int):
        return [order[fold::validation] for fold in range(validation)]
    return [evenly_spaced(order, min(max(round(validation * len(order)), 1), len(order) - 1))]


def _whole_records(table: Table, target: Target, validation: float, seed: int) -> list[Array]:
    """Records are dealt as rows are, and each brings its copies."""
    order = stratified_order(table, target, seed)
    codes = target.take(order).record_codes()
    return [order[np.isin(codes, part)] for part in _dealt(np.arange(codes.max() + 1), validation)]


def _whole_groups(target: Target, validation: float, seed: int) -> list[Array]:
    """Groups are dealt as rows are, by their mean class."""
    assert target.groups is not None
    _, codes, sizes = np.unique(target.groups, return_inverse=True, return_counts=True)
    usual = np.bincount(codes, target.values) / sizes if target.class_count else np.zeros(len(sizes))
    order = np.lexsort((np.random.default_rng(seed).random(len(sizes)), usual.round()))
    return [np.flatnonzero(np.isin(codes, part)) for part in _dealt(order, validation)]


def _later_parts(times: Array, validation: float) -> list[Array]:
    """The last rows; or for folds, all but the first of equal stretches. Rows of one time stay together."""
    ordered = np.sort(times)
    shares = (
        np.arange(1, validation + 1) / (validation + 1) if isinstance(validation, int) else np.array([1 - validation])
    )
    starts = np.unique(
        np.maximum(
            ordered[np.minimum(np.round(shares * len(times)).astype(int), len(times) - 1)],
            ordered[ordered > ordered[0]][0],
        )
    )
    stretches = np.searchsorted(starts, times, side="right")
    return [np.flatnonzero(stretches == at) for at in range(1, len(starts) + 1)]


def selection_folds(table: Table, target: Target, seed: int) -> list[Array]:
    is_small = len(target.values) <= _FOLDS_UP_TO_ROWS
    return held_out_folds(table, target, min(5, _most_folds(target)) if is_small else "auto", seed)[0]


def early_stopping_split(table: Table, target: Target, seed: int) -> tuple[Array, Array] | None:
    """The rows to fit on, and those that tell when to stop; or None if there are too few to tell."""
    if (rows := len(target.values)) < _FEWEST_FOR_STOPPING or _most_folds(target) < 2:
        return None
    # Another seed than validation's, whose folds would otherwise line up with this one.
    (held_out,), _ = held_out_folds(table, target, min(0.15, 4 * _MOST_HELD_OUT / rows), seed ^ 1)
    try:
        return training_rows(target, held_out), held_out
    except TooFewRows:
        return None
