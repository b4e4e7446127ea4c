"""Estimating a model's quality from rows that it was not fitted on."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from vicinal_models.base import Algorithm, Context, Parameters
from vicinal_models.kernels import Array
from vicinal_models.problems import InputError, Notice, TooFewRows, quote
from vicinal_models.schema import Table, Target

Validation = Literal["auto"] | float | int | None

MAX_FOLDS = 100
_LEAVE_ONE_OUT_ROWS = 20
_FOLD_ROWS = 2000
_MOST_HELD_OUT = 5000


class Quality(NamedTuple):
    metrics: dict[str, float]
    method: str


def check_validation(validation: Validation) -> None:
    fraction = isinstance(validation, float) and 0 < validation < 1
    folds = isinstance(validation, int) and 2 <= validation <= MAX_FOLDS
    if not (fraction or folds or validation in ("auto", None)):
        raise InputError(
            f"`validation` cannot be {quote(validation)}. Give 'auto', a held-out fraction between 0 and 1, "
            f"a number of folds from 2 to {MAX_FOLDS}, or none."
        )


def validate(
    algorithm: type[Algorithm[Any]],
    params: Parameters,
    table: Table,
    target: Target,
    validation: Validation,
    context: Context,
) -> Quality:
    """Each fold starts from the parameters as given, so scaling and every choice use its training rows only."""
    if validation is None:
        return Quality({}, "none")
    try:
        parts, method = _held_out_parts(target, validation, context.seed)
        predicted = []
        for index, held_out in enumerate(parts):
            fold = context.part(index / len(parts), (index + 1) / len(parts))
            rest = np.delete(np.arange(len(target.values)), held_out)
            fitted = algorithm.fit(params, table.take(rest), target.take(rest), fold)
            predictor = algorithm(fitted.params, table.columns, target.classes, fitted.state)
            predicted.append(predictor.predict(table.values[held_out], False).values)
            fold.report(1)
    except TooFewRows as error:
        if validation != "auto":
            raise InputError(f"`validation` leaves too few rows to fit on. {error}") from None
        context.notices.append(Notice("not_validated", "There are too few rows to hold any out: no metrics."))
        return Quality({}, "none")
    return Quality(score(target.take(np.concatenate(parts)), np.concatenate(predicted)), method)


def _held_out_parts(target: Target, validation: Validation, seed: int) -> tuple[list[Array], str]:
    rows = len(target.values)
    if rows < 2:
        raise TooFewRows("There is only one row.")
    if validation == "auto":
        folds = rows if rows <= _LEAVE_ONE_OUT_ROWS else 5
        validation = folds if rows <= _FOLD_ROWS else min(0.2, _MOST_HELD_OUT / rows)
    # Dealing from rows that are shuffled, then grouped by class, gives each part its share of every class.
    order = np.random.default_rng(seed).permutation(rows)
    if target.classes:
        order = order[np.argsort(target.values.astype(np.uint16)[order], kind="stable")]
    if isinstance(validation, int):
        if validation > rows:
            raise TooFewRows(f"{validation} folds need more than {rows} rows.")
        return [order[fold::validation] for fold in range(validation)], f"{validation}-fold cross-validation"
    assert isinstance(validation, float)
    count = min(max(round(validation * rows), 1), rows - 1)
    return [order[((np.arange(count) + 0.5) * rows / count).astype(int)]], f"{count} held-out rows"


def score(target: Target, predicted: Array) -> dict[str, float]:
    if target.classes:
        return {"accuracy": float(np.mean(predicted == target.values))}
    errors = predicted - target.values
    squared, spread = float(np.mean(errors**2)), float(np.var(target.values))
    r2 = 1 - squared / spread if spread else float(squared == 0)
    return {"rmse": math.sqrt(squared), "mae": float(np.mean(np.abs(errors))), "r2": max(r2, -1e300)}
