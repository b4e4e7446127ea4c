"""Holding rows out: a model's answers for rows that it was not fitted on."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from vicinal_models.base import Context
from vicinal_models.kernels import Array
from vicinal_models.problems import InputError, TooFewRows, quote
from vicinal_models.sampling import evenly, shuffled
from vicinal_models.schema import Estimate, Table, Target

Validation = Literal["auto"] | float | int | None

# Learns from rows, and gives a function from other rows' values to its estimate.
Learn = Callable[[Table, Target, Context], Callable[[Array], Estimate]]

MAX_FOLDS = 100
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


def hold_out(learn: Learn, table: Table, target: Target, validation: Validation, context: Context) -> HeldOut | None:
    """Each fold learns from the start, so scaling and every choice use its training rows only.

    None if "auto" finds too few rows.
    """
    try:
        parts, method = held_out_parts(table, target, validation, context.seed)
        estimates = context.part(0, 1).map(partial(_answers, learn, table, target), parts)
    except TooFewRows as error:
        if validation != "auto":
            raise InputError(f"`validation` leaves too few rows to fit on. {error}") from None
        return None
    return HeldOut(target.take(np.concatenate(parts)), Estimate.joined(estimates), method)


def _answers(learn: Learn, table: Table, target: Target, part: Array, context: Context) -> Estimate:
    rest = rest_of(target, part)
    return learn(table.take(rest), target.take(rest), context)(table.values[part])


def rest_of(target: Target, part: Array) -> Array:
    """The rows to fit on while a part is held out."""
    return np.delete(np.arange(len(target.values)), part)


def folds(
    table: Table, target: Target, parts: list[Array], context: Context
) -> Iterator[tuple[Table, Target, Array, Context]]:
    """For each part: the other rows and their target, the part's own values, and its share of the progress."""
    for index, held_out in enumerate(parts):
        fold, rest = context.part(index / len(parts), (index + 1) / len(parts)), rest_of(target, held_out)
        yield table.take(rest), target.take(rest), table.values[held_out], fold
        fold.report(1)


def held_out_parts(table: Table, target: Target, validation: Validation, seed: int) -> tuple[list[Array], str]:
    rows = len(target.values)
    if rows < 2:
        raise TooFewRows("There is only one row.")
    if validation == "auto":
        count = rows if rows <= _LEAVE_ONE_OUT_ROWS else 5
        validation = count if rows <= _FOLD_ROWS else min(0.2, _MOST_HELD_OUT / rows)
    # Dealing from rows that are shuffled, then grouped by class, gives each part its share of every class.
    order = shuffled(table.values, target.values, seed)
    if target.classes:
        order = order[np.argsort(target.values.astype(np.uint16)[order], kind="stable")]
    if isinstance(validation, int):
        if validation > rows:
            raise TooFewRows(f"{validation} folds need more than {rows} rows.")
        return [order[fold::validation] for fold in range(validation)], f"{validation}-fold cross-validation"
    assert isinstance(validation, float)
    count = min(max(round(validation * rows), 1), rows - 1)
    return [evenly(order, count)], f"{count} held-out rows"


def parts_for_choosing(table: Table, target: Target, seed: int) -> list[Array]:
    rows = len(target.values)
    return held_out_parts(table, target, min(5, max(rows, 2)) if rows <= _FOLDS_UP_TO_ROWS else "auto", seed)[0]


def rows_for_stopping(table: Table, target: Target, seed: int) -> tuple[Array, Array] | None:
    """The rows to fit on, and those that tell when to stop; or None if there are too few to tell."""
    if (rows := len(target.values)) < _FEWEST_FOR_STOPPING:
        return None
    # Another seed than validation's, whose folds would otherwise line up with this one.
    (held_out,), _ = held_out_parts(table, target, min(0.15, 4 * _MOST_HELD_OUT / rows), seed ^ 1)
    return np.delete(np.arange(rows), held_out), held_out
