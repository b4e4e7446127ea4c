"""From a caller's table and wishes to a model's record and state."""

import hashlib
import time
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from vicinal_models.auto import Auto, AutoParameters
from vicinal_models.base import Context
from vicinal_models.batches import Batch
from vicinal_models.checking import calibration_from, final_answers, held_out_answers
from vicinal_models.entrants import Entrant, prepared
from vicinal_models.intake import take_in
from vicinal_models.intervals import residuals_state
from vicinal_models.judging import Judge
from vicinal_models.kernels import each_piece
from vicinal_models.problems import InputError
from vicinal_models.quality.baseline import Headline, headline
from vicinal_models.quality.columns import leaks, profiles
from vicinal_models.quality.fingerprints import Fingerprints
from vicinal_models.quality.review import Review
from vicinal_models.race import Race
from vicinal_models.recipe import Recipe
from vicinal_models.record import VERSION, Record
from vicinal_models.schema import UNSUPERVISED, Table, Target, Task
from vicinal_models.selection import Search
from vicinal_models.state import State
from vicinal_models.stopwatch import Stopwatch
from vicinal_models.validation import HeldOut, held_out_parts, rest_of, usual_fraction

_HASHED_AT_ONCE = 2**23
_FEWEST_TO_RACE = 5


def train(recipe: Recipe, data: pa.Table, context: Context) -> tuple[Record, State]:
    started, clock = time.perf_counter(), Stopwatch()
    intake = take_in(recipe, data)
    search, judge, task, table, target, rows, ids, kept, notices, *_ = intake
    context = replace(context, judge=judge, notices=[])
    context.report(0.2)

    raced: dict[str, Any] = {}
    if search.algorithm is Auto:
        budget = cast(AutoParameters, search.candidates[0]).budget_seconds
        racing, seconds = context.part(0.2, 1), budget - clock.seconds()
        recipe, winner, raced["leaderboard"] = _race(recipe, table, target, task, seconds, racing)
        params, table = prepared(winner.algorithm, winner.algorithm.Params.parse(winner.given), table, task)
        search, notices = Search(winner.algorithm, [params], select_features=False), notices + racing.notices
        context = replace(context.part(0.8, 1), judge=winner.judge)
    algorithm, judge = search.algorithm, context.judge
    fitting, checking = context.part(0.2, 0.5), context.part(0.5, 1)
    choice = search.fit(table, target, fitting)
    fitted, used = choice.fitted, table.select(choice.places)
    details = fitted.details | algorithm.describe(fitted, used, target) | raced
    fitting.report(1)
    validated, for_calibration = held_out_answers(recipe, search, choice, table, target, checking)
    state: State = {"algorithm": fitted.state}
    if keeps_rows := "neighbors" in algorithm.capabilities:
        state["cases"] = {"0": Batch(used.values, target.values, rows, ids, tuple(kept.values())).to_state()}
    if task == "regression" and for_calibration:
        state["residuals"] = residuals_state(for_calibration.truth.values, for_calibration.estimate.values)
    calibration = calibration_from(for_calibration, target, checking) if judge.calibrates else None
    judge = judge._replace(biased=bool(calibration and calibration.biases))
    final = validated and final_answers(validated, judge, calibration)
    review = _review(used, target, judge, final, context)
    if not keeps_rows and task not in UNSUPERVISED:
        review = review._replace(fingerprints=Fingerprints.of(used.values))
    state["review"] = review.to_state()
    quality = Headline({}, {}, [])
    if final:
        quality = headline(judge, final.truth, final.estimate, review.usual, is_auto=bool(raced))
    notices += quality.notices + leaks(used.columns, review.profiles[:, -1], target)
    record = Record(
        algorithm=algorithm.name,
        task=task,
        params=fitted.params.model_dump(mode="json", exclude_none=True),
        columns=list(used.columns),
        target=recipe.target,
        classes=list(range(-1, details["clusters"]) if task == "clustering" else target.labels),
        id_column=recipe.id_column,
        keep=list(kept),
        metrics=quality.metrics,
        baseline=quality.baseline,
        validation=validated.method if validated else "none",
        details=details,
        warnings=notices + fitting.notices + checking.notices,
        rows=len(rows),
        data_hash=_hash(table, target),
        seed=context.seed,
        training_seconds=time.perf_counter() - started,
        vicinal_version=VERSION,
        next_serial=len(data),
        rows_read=len(data) + sum(recipe.rows_skipped.values()),
        rows_left_out={**recipe.rows_skipped, **intake.rows_left_out},
        target_format=intake.target_format,
        weight_format=intake.weight_format,
        policy=recipe.policy.in_force(),
        calibration=calibration,
        weight_column=intake.weight_column,
        weight_unit=intake.weight_unit,
        class_weights=recipe.class_weights,
        class_totals=target.totals().tolist() if target.classes and not keeps_rows else [],
    )
    return record, state


def _race(
    recipe: Recipe, table: Table, target: Target, task: Task, seconds: float, context: Context
) -> tuple[Recipe, Entrant, list[dict[str, Any]]]:
    """It never sees the rows that the recipe which it returns holds out."""
    rows = len(target.values)
    if rows < _FEWEST_TO_RACE:
        raise InputError(f"auto needs at least {_FEWEST_TO_RACE} rows to choose by. Name an algorithm.")
    if recipe.validation is not None:
        recipe = replace(recipe, validation=usual_fraction(rows) if recipe.validation == "auto" else recipe.validation)
        rest = rest_of(target, held_out_parts(table, target, recipe.validation, context.seed)[0][0])
        table, target = table.take(rest), target.take(rest)
    return recipe, *Race(table, target, task, rows, max(seconds, 1e-3)).run(recipe.calibrate, context)


def _review(table: Table, target: Target, judge: Judge, final: HeldOut | None, context: Context) -> Review:
    weights = judge.own_weights(target)
    usual = (
        np.bincount(target.values, weights, target.classes) if target.classes else np.array([weights @ target.values])
    )
    held_out = None
    if final:
        own = None if final.truth.weights is None else judge.own_weights(final.truth)
        held_out = final.truth._replace(weights=own), final.estimate
    return Review(profiles(table, target, context), usual / weights.sum(), list(target.labels), held_out, None)


def _hash(table: Table, target: Target) -> str:
    """Of the rows as the algorithm sees them, so that it is the same whatever form they came in."""
    columns = [column.model_dump(exclude={"format"}) | {"name": column.name.casefold()} for column in table.columns]
    hashed, cells = hashlib.sha256(repr((columns, list(target.labels))).encode()), table.values.reshape(-1).view("B")
    for part in each_piece(lambda start, stop: hashlib.sha256(cells[start:stop].data), len(cells), _HASHED_AT_ONCE):
        hashed.update(part.digest())
    hashed.update(target.values.data)
    hashed.update(b"" if target.weights is None else target.weights.data)
    return hashed.hexdigest()
