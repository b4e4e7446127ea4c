"""Cross-validation of a whole training procedure, which gives answers for rows that the model was not fitted on."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError, TooFewRows
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target
from vicinal_models.evaluation.splitters import Validation, held_out_folds, split_at_fold

# With more classes, the held-out rows' probabilities are not kept.
MAX_CLASSES_WITH_PROBABILITIES = 30

Predict = Callable[[Table], Estimate]
# A training procedure. It learns from some rows, and returns a function that predicts others.
Learn = Callable[[Table, Target, Context], Predict]


class HeldOut(NamedTuple):
    """The held-out rows' targets, the answers for them, and how they were held out, in words."""

    truth: Target
    estimate: Estimate
    method: str


def cross_validate(
    learn: Learn, table: Table, target: Target, validation: Validation, context: Context
) -> HeldOut | None:
    """Predict each fold from the other rows. It returns None if `validation` is "auto" and there are too few rows.

    Each fold learns from the start, so scaling and every choice use only its training rows.
    """
    # A context of their own keeps the folds' warnings from repeating those of the final fit.
    fold_context = context.part(0, 1)
    try:
        folds, method = held_out_folds(table, target, validation, context.seed)
        estimates = fold_context.map(partial(_predict_fold, learn, table, target), folds)
    except TooFewRows as error:
        if validation == "auto":
            return None
        raise InputError(f"`validation` leaves too few rows to fit on. {error}") from None
    return HeldOut(target.take(np.concatenate(folds)), Estimate.concatenate(estimates), method)


def _predict_fold(learn: Learn, table: Table, target: Target, fold: Array, context: Context) -> Estimate:
    data = split_at_fold(table, target, fold, context)
    predict = learn(data.table, data.target, context)
    return predict(data.held_out)
