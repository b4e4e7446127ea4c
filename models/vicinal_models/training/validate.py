"""The stages after the final fit: held-out answers, and the calibration that is fitted on them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import DataWarning
from vicinal_models.core.objective import Objective
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target
from vicinal_models.evaluation.calibration import Calibration
from vicinal_models.evaluation.classification_objective import ClassificationObjective
from vicinal_models.evaluation.cross_validation import MAX_CLASSES_WITH_PROBABILITIES, HeldOut, cross_validate
from vicinal_models.evaluation.grid_search import GridSearch, SearchResult
from vicinal_models.evaluation.splitters import Validation

_ENOUGH_ROWS_TO_CALIBRATE = 400
# Where calibration needs fits of its own, validation takes this fraction of the progress.
_VALIDATION_PROGRESS = 0.7
_LARGEST_ANSWER = 1e300


class HeldOutAnswers(NamedTuple):
    """Answers for rows that the answering fit did not see. The two are the same where they can be."""

    # For the reported metrics. None if the caller asked for no validation, or there are too few rows.
    reported: HeldOut | None
    # For calibrating a classifier, or for a regressor's conformal intervals.
    for_calibration: HeldOut | None


class Calibrated(NamedTuple):
    """A model's calibration, and its held-out answers as the stored version would give them."""

    calibration: Calibration | None
    objective: Objective
    held_out: HeldOut | None


def validate(
    search: GridSearch,
    result: SearchResult,
    table: Table,
    target: Target,
    validation: Validation,
    calibrate: bool | None,
    context: Context,
) -> HeldOutAnswers:
    """Repeat the whole search without some rows, and predict those."""
    needs_own_fits = _calibration_needs_own_fits(search, validation, calibrate, len(table), context.objective)
    validating = context.part(0, _VALIDATION_PROGRESS if needs_own_fits else 1)
    reported = None
    if validation == "auto":
        reported = _cheapest_held_out(search, result, table, target, validating)
        if reported is None:
            context.warnings.append(DataWarning("not_validated", "There are too few rows to hold any out: no metrics."))
    elif validation is not None:
        reported = cross_validate(search.learn, table, target, validation, validating)
    if not needs_own_fits:
        return HeldOutAnswers(reported, reported)
    winner_only = GridSearch(search.learner, [result.candidate], select_features=False)
    calibrating = context.part(_VALIDATION_PROGRESS, 1)
    for_calibration = _cheapest_held_out(winner_only, result, table.select(result.column_indices), target, calibrating)
    return HeldOutAnswers(reported, for_calibration)


def _calibration_needs_own_fits(
    search: GridSearch, validation: Validation, calibrate: bool | None, rows: int, objective: Objective
) -> bool:
    """Whether validation's answers will not do for calibration: too few, or not all from the winning candidate."""
    if validation is None:
        return objective.calibrates or bool(calibrate)
    if not objective.calibrates:
        return False
    holds_out_enough = isinstance(validation, float) and validation * rows >= _ENOUGH_ROWS_TO_CALIBRATE
    return search.has_choices or not (validation == "auto" or holds_out_enough)


def _cheapest_held_out(
    search: GridSearch, result: SearchResult, table: Table, target: Target, context: Context
) -> HeldOut | None:
    """Take the final fit's out-of-bag answers if they are fair, and otherwise fit again."""
    out_of_bag = result.fitted.out_of_bag
    if out_of_bag is not None and not search.has_choices and not target.has_groups_or_times:
        rows, estimate = out_of_bag()
        if len(rows):
            return HeldOut(target.take(rows), estimate, f"out of bag, on {len(rows)} rows")
    return cross_validate(search.learn, table, target, "auto", context)


def calibrate(answers: HeldOutAnswers, target: Target, context: Context) -> Calibrated:
    """Fit the calibration, if there is to be one, and put the reported answers through it and the decision rule."""
    objective = context.objective
    reported = answers.reported
    if not isinstance(objective, ClassificationObjective):
        if reported is not None:
            finite = np.clip(np.nan_to_num(reported.estimate.values), -_LARGEST_ANSWER, _LARGEST_ANSWER)
            reported = reported._replace(estimate=Estimate(finite))
        return Calibrated(None, objective, reported)

    calibration = None
    if objective.calibrates:
        calibration = _fit_calibration(objective, answers.for_calibration, target, context)
    objective = replace(objective, has_biases=calibration is not None and bool(calibration.biases))
    if reported is not None:
        decisions = objective.decisions(reported.truth, reported.estimate)
        probabilities = _final_probabilities(reported, objective, calibration)
        reported = reported._replace(estimate=Estimate(decisions, probabilities))
    return Calibrated(calibration, objective, reported)


def _fit_calibration(
    objective: ClassificationObjective, held_out: HeldOut | None, target: Target, context: Context
) -> Calibration:
    if held_out is not None and held_out.estimate.probabilities is not None:
        return objective.calibration(held_out.truth, held_out.estimate.probabilities)
    context.warnings.append(DataWarning("not_calibrated", "There are too few rows to calibrate the probabilities."))
    no_rows = target.take(np.arange(0))
    return objective.calibration(no_rows, np.empty((0, target.class_count)))


def _final_probabilities(
    held_out: HeldOut, objective: ClassificationObjective, calibration: Calibration | None
) -> Array | None:
    """Return the probabilities that the stored version would give, if it gives any and they are few enough to keep."""
    scores = held_out.estimate.probabilities
    if scores is None or held_out.truth.class_count > MAX_CLASSES_WITH_PROBABILITIES:
        return None
    if calibration is None and not objective.has_probabilities:
        return None
    probabilities = scores.copy()
    # Calibration and the rule change an estimate in place.
    estimate = Estimate(held_out.estimate.values.copy(), probabilities)
    if calibration is not None:
        calibration.apply(estimate)
    if objective.rule is not None:
        objective.rule.decide(estimate)
    return np.clip(np.nan_to_num(probabilities), 0, 1)
