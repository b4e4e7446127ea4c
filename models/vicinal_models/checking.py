"""After the final fit: the held-out answers that its metrics, calibration and intervals come from."""

import numpy as np

from vicinal_models.base import Context
from vicinal_models.calibration import Calibration
from vicinal_models.judging import Judge
from vicinal_models.problems import Notice
from vicinal_models.quality.review import MOST_CLASSES_WITH_PROBABILITIES
from vicinal_models.recipe import Recipe
from vicinal_models.schema import Estimate, Table, Target
from vicinal_models.selection import Choice, Search
from vicinal_models.validation import HeldOut, hold_out

# Held-out rows that are enough to calibrate on.
_AMPLE = 400


def held_out_answers(
    recipe: Recipe, search: Search, choice: Choice, table: Table, target: Target, context: Context
) -> tuple[HeldOut | None, HeldOut | None]:
    """The held-out answers for the metrics, and those for calibration or intervals: the same, where they can be."""

    def cheaply(search: Search, table: Table, part: Context) -> HeldOut | None:
        if choice.fitted.out_of_bag and not search.has_choices and target.groups is None and target.times is None:
            rows, estimate = choice.fitted.out_of_bag()
            if len(rows):
                return HeldOut(target.take(rows), estimate, f"out of bag, on {len(rows)} rows")
        return hold_out(search.learn, table, target, "auto", part)

    validated, validation = None, None if recipe.target is None else recipe.validation
    is_ample = validation == "auto" or (isinstance(validation, float) and validation * len(target.values) >= _AMPLE)
    is_shared = validation is not None and not (context.judge.calibrates and (not is_ample or search.has_choices))
    is_apart = (context.judge.calibrates or recipe.calibrate) and not is_shared
    first = context.part(0, 0.7 if is_apart else 1)
    if validation == "auto":
        if not (validated := cheaply(search, table, first)):
            context.notices.append(Notice("not_validated", "There are too few rows to hold any out: no metrics."))
    elif validation is not None:
        validated = hold_out(search.learn, table, target, validation, first)
    if not is_apart:
        return validated, validated
    chosen = Search(search.algorithm, [choice.candidate], select_features=False)
    return validated, cheaply(chosen, table.select(choice.places), context.part(0.7, 1))


def calibration_from(held_out: HeldOut | None, target: Target, context: Context) -> Calibration:
    if held_out is None or held_out.estimate.probabilities is None:
        context.notices.append(Notice("not_calibrated", "There are too few rows to calibrate the probabilities."))
        return context.judge.calibration(target.take(np.arange(0)), np.empty((0, target.classes)))
    return context.judge.calibration(held_out.truth, held_out.estimate.probabilities)


def final_answers(held_out: HeldOut, judge: Judge, calibration: Calibration | None) -> HeldOut:
    """With the decisions and the probabilities that the stored version would give."""
    truth, (values, scores), _ = held_out
    if not truth.classes:
        return held_out._replace(estimate=Estimate(np.clip(np.nan_to_num(values), -1e300, 1e300)))
    shares, is_kept = None, truth.classes <= MOST_CLASSES_WITH_PROBABILITIES
    if scores is not None and is_kept and (calibration or judge.has_probabilities):
        changing = Estimate(values.copy(), shares := scores.copy())
        if calibration:
            calibration.apply(changing)
        if judge.rule:
            judge.rule.decide(changing)
        shares = np.clip(np.nan_to_num(shares), 0, 1)
    return held_out._replace(estimate=Estimate(judge.decisions(truth, held_out.estimate), shares))
