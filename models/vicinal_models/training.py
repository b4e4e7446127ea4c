"""From a caller's table and wishes to a model's record and state."""

import hashlib
import time
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from vicinal_models.auto import Auto
from vicinal_models.base import Context
from vicinal_models.batches import Batch
from vicinal_models.cargo import read_ids, read_kept
from vicinal_models.checking import calibration_from, final_answers, held_out_answers
from vicinal_models.decision import Rule
from vicinal_models.encoding import Encoder
from vicinal_models.entrants import Entrant, prepared
from vicinal_models.inference import infer_columns
from vicinal_models.intervals import residuals_state
from vicinal_models.judging import Judge
from vicinal_models.kernels import Array, each_piece
from vicinal_models.labels import Outcomes, no_target, read_target
from vicinal_models.problems import InputError, Notice, quote, suggest
from vicinal_models.quality.columns import leaks, profiles
from vicinal_models.quality.fingerprints import Fingerprints
from vicinal_models.quality.review import Review
from vicinal_models.race import Race
from vicinal_models.recipe import Recipe
from vicinal_models.record import VERSION, Record
from vicinal_models.schema import UNSUPERVISED, Column, Estimate, RawTable, Table, Target, Task, respelled
from vicinal_models.selection import Search
from vicinal_models.state import State
from vicinal_models.structure import with_structure
from vicinal_models.validation import HeldOut, held_out_parts, rest_of, usual_fraction
from vicinal_models.weighting import with_class_weights, with_row_weights

_HASHED_AT_ONCE = 2**23
_PLAUSIBLE_CODES = 30
_FEWEST_TO_RACE = 5


def train(recipe: Recipe, data: pa.Table, context: Context) -> tuple[Record, State]:
    started = time.perf_counter()
    search = recipe.check()
    data = _with_named_columns(recipe, data)
    task, target, rows, notices = _outcomes(recipe, data, search)
    target, class_weights = with_class_weights(target, recipe.class_weights)
    context = Context(context.seed, context.report, _judge(recipe, search, target, class_weights), context.executor)
    keep = [name for name in dict.fromkeys(recipe.keep) if name != recipe.id_column]
    others = {recipe.target, recipe.id_column, recipe.weight_column, recipe.group_column, recipe.time_column, *keep}
    names = list(dict.fromkeys(recipe.features)) or [name for name in data.column_names if name not in others]
    columns, cells, left_out = infer_columns(data, names, recipe.column_types, chosen=bool(recipe.features))
    _check_sequences(recipe, search, columns)
    candidates = []
    for given in search.candidates:
        params, columns = search.algorithm.prepare(given, columns, task)
        candidates.append(params)
    search = search._replace(candidates=candidates)
    table = Table(columns, Encoder(columns).encode(RawTable(None, cells))[0])
    for params in candidates:
        search.algorithm.check_values(params, table)
    ids = None if recipe.id_column is None else read_ids(data, recipe.id_column).take(rows)
    kept = tuple(read_kept(data, name).take(rows) for name in keep)
    if len(rows) < data.num_rows:
        table = _without_unused_categories(table.take(rows))
    context.report(0.2)

    raced: dict[str, Any] = {}
    if search.algorithm is Auto:
        racing, seconds = context.part(0.2, 1), candidates[0].budget_seconds - (time.perf_counter() - started)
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
        state["cases"] = {"0": Batch(used.values, target.values, rows, ids, kept).to_state()}
    if task == "regression" and for_calibration:
        state["residuals"] = residuals_state(for_calibration.truth.values, for_calibration.estimate.values)
    calibration = calibration_from(for_calibration, target, checking) if judge.calibrates else None
    judge = judge._replace(biased=bool(calibration and calibration.biases))
    final = validated and final_answers(validated, judge, calibration)
    review = _review(used, target, judge, final, context)
    review = (
        review if keeps_rows or task in UNSUPERVISED else review._replace(fingerprints=Fingerprints.of(used.values))
    )
    state["review"] = review.to_state()
    notices += left_out + leaks(used.columns, review.profiles[:, -1], target)
    record = Record(
        algorithm=algorithm.name,
        task=task,
        params=fitted.params.model_dump(mode="json", exclude_none=True),
        columns=list(used.columns),
        target=recipe.target,
        classes=list(range(-1, details["clusters"]) if task == "clustering" else target.labels),
        id_column=recipe.id_column,
        keep=keep,
        metrics=judge.metrics(final.truth, Estimate(final.estimate.values)) if final else {},
        validation=validated.method if validated else "none",
        details=details,
        warnings=notices + fitting.notices + checking.notices,
        rows=len(rows),
        data_hash=_hash(table, target),
        seed=context.seed,
        training_seconds=time.perf_counter() - started,
        vicinal_version=VERSION,
        next_serial=len(data),
        policy=recipe.policy.in_force(),
        calibration=calibration,
        weight_column=recipe.weight_column,
        class_weights=recipe.class_weights,
        class_totals=target.totals().tolist() if target.classes and not keeps_rows else [],
    )
    return record, state


def _outcomes(recipe: Recipe, data: pa.Table, search: Search) -> Outcomes:
    if recipe.target is None:
        return no_target(len(data))._replace(task=search.algorithm.tasks[-1])
    tasks = search.algorithm.tasks
    outcomes = read_target(data, recipe.target, recipe.task or (tasks[0] if len(tasks) == 1 else None))
    labels = outcomes.target.labels
    if recipe.task is None and len(tasks) == 1 and len(labels) > _PLAUSIBLE_CODES and not isinstance(labels[0], str):
        message = (
            f"{recipe.algorithm} only classifies, so each of the {len(labels):,} numbers in {quote(recipe.target)} "
            "is a class. If they are quantities, use an algorithm for regression."
        )
        outcomes.notices.append(Notice("numbers_as_classes", message, recipe.target))
    outcomes = with_row_weights(outcomes, data, recipe.weight_column)
    return with_structure(outcomes, data, recipe.group_column, recipe.time_column)


def _judge(recipe: Recipe, search: Search, target: Target, class_weights: Array | None) -> Judge:
    if not target.classes:
        if recipe.policy.model_dump(exclude_none=True):
            raise InputError("`priors`, `costs` and `reject_cost` are for classification.")
        return Judge()
    rule = Rule(recipe.policy, target.labels, target.totals())
    judge = Judge(None if rule.is_plain else rule, class_weights=class_weights)
    return judge.for_algorithm(search.algorithm.has_probabilities, recipe.calibrate)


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


def _with_named_columns(recipe: Recipe, data: pa.Table) -> pa.Table:
    """The table, with the columns that the recipe names spelt as it spells them."""
    if data.num_rows == 0:
        raise InputError("The table has no rows to train on.")
    names = respelled(data.column_names, [name for name, _ in recipe.named_columns()])
    present = set(names)
    for name, role in recipe.named_columns():
        if name not in present:
            raise InputError(f"The table has no column {quote(name)}, named as {role}. {suggest(name, names)}", name)
    return data.rename_columns(names)


def _check_sequences(recipe: Recipe, search: Search, columns: list[Column]) -> None:
    for name in [column.name for column in columns if column.channels][:1]:
        if "sequences" not in search.algorithm.capabilities:
            advice = "Use rnn, spread it over plain columns, or leave it out with `features`."
            raise InputError(
                f"Column {quote(name)} holds 'list' values, which {recipe.algorithm} cannot take. {advice}", name
            )
        if recipe.select_features:
            raise InputError(f"Columns cannot be selected beside the sequences of {quote(name)}.", name)


def _without_unused_categories(table: Table) -> Table:
    """Categories that only rows with no target had are as unknown to the model as any other."""
    columns = list(table.columns)
    for place, column in enumerate(columns):
        if column.kind == "categorical":
            codes = table.values[:, place]
            known = ~np.isnan(codes)
            used, codes[known] = np.unique(codes[known].astype(int), return_inverse=True)
            categories = tuple(column.categories[code] for code in used)
            columns[place] = column.model_copy(update={"categories": categories})
    return Table(columns, table.values)


def _hash(table: Table, target: Target) -> str:
    """Of the rows as the algorithm sees them, so that it is the same whatever form they came in."""
    columns = [column.model_dump() | {"name": column.name.casefold()} for column in table.columns]
    hashed, cells = hashlib.sha256(repr((columns, list(target.labels))).encode()), table.values.reshape(-1).view("B")
    for part in each_piece(lambda start, stop: hashlib.sha256(cells[start:stop].data), len(cells), _HASHED_AT_ONCE):
        hashed.update(part.digest())
    hashed.update(target.values.data)
    hashed.update(b"" if target.weights is None else target.weights.data)
    return hashed.hexdigest()
