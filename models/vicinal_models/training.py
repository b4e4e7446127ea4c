"""From a caller's table and wishes to a model's record and state."""

import hashlib
import time

import numpy as np
import pyarrow as pa

from vicinal_models.base import Context
from vicinal_models.batches import Batch
from vicinal_models.calibration import Calibration
from vicinal_models.cargo import read_ids, read_kept
from vicinal_models.decision import Rule
from vicinal_models.encoding import Encoder
from vicinal_models.inference import infer_columns
from vicinal_models.intervals import residuals_state
from vicinal_models.judging import Judge
from vicinal_models.kernels import Array, each_piece
from vicinal_models.labels import Outcomes, no_target, read_target
from vicinal_models.problems import InputError, Notice, quote, suggest
from vicinal_models.recipe import Recipe
from vicinal_models.record import VERSION, Record
from vicinal_models.schema import Column, RawTable, Table, Target
from vicinal_models.selection import Choice, Search
from vicinal_models.state import State
from vicinal_models.validation import HeldOut, hold_out
from vicinal_models.weighting import with_class_weights, with_row_weights

_HASHED_AT_ONCE = 2**23
_PLAUSIBLE_CODES = 30


def train(recipe: Recipe, data: pa.Table, context: Context) -> tuple[Record, State]:
    started = time.perf_counter()
    search = recipe.check()
    algorithm = search.algorithm
    _check_table(recipe, data)
    task, target, rows, notices = _outcomes(recipe, data, search)
    target, class_weights = with_class_weights(target, recipe.class_weights)
    judge = _judge(recipe, search, target, class_weights)
    context = Context(context.seed, context.report, judge, context.executor)
    keep = [name for name in dict.fromkeys(recipe.keep) if name != recipe.id_column]
    others = {recipe.target, recipe.id_column, recipe.weight_column, *keep}
    names = list(dict.fromkeys(recipe.features)) or [name for name in data.column_names if name not in others]
    columns, cells, left_out = infer_columns(data, names, recipe.column_types, chosen=bool(recipe.features))
    _check_sequences(recipe, search, columns)
    candidates = []
    for given in search.candidates:
        params, columns = algorithm.prepare(given, columns, task)
        candidates.append(params)
    search = search._replace(candidates=candidates)
    table = Table(columns, Encoder(columns).encode(RawTable(None, cells))[0])
    for params in candidates:
        algorithm.check_values(params, table)
    ids = None if recipe.id_column is None else read_ids(data, recipe.id_column).take(rows)
    kept = tuple(read_kept(data, name).take(rows) for name in keep)
    if len(rows) < data.num_rows:
        table = _without_unused_categories(table.take(rows))
    context.report(0.2)

    fitting, checking = context.part(0.2, 0.5), context.part(0.5, 1)
    choice = search.fit(table, target, fitting)
    fitted, used = choice.fitted, table.select(choice.places)
    details = fitted.details | algorithm.describe(fitted, used, target)
    fitting.report(1)
    validated, for_calibration = _held_out(recipe, search, choice, table, target, checking)
    state: State = {"algorithm": fitted.state}
    if keeps_rows := "neighbors" in algorithm.capabilities:
        state["cases"] = {"0": Batch(used.values, target.values, rows, ids, kept).to_state()}
    if task == "regression" and for_calibration:
        state["residuals"] = residuals_state(for_calibration.truth.values, for_calibration.estimate.values)
    calibration = _calibration(for_calibration, target, checking) if judge.calibrates else None
    judge = judge._replace(biased=bool(calibration and calibration.biases))
    record = Record(
        algorithm=algorithm.name,
        task=task,
        params=fitted.params.model_dump(mode="json", exclude_none=True),
        columns=list(used.columns),
        target=recipe.target,
        classes=list(range(-1, details["clusters"]) if task == "clustering" else target.labels),
        id_column=recipe.id_column,
        keep=keep,
        metrics=judge.metrics(validated.truth, validated.estimate) if validated else {},
        validation=validated.method if validated else "none",
        details=details,
        warnings=notices + left_out + fitting.notices + checking.notices,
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
    return with_row_weights(outcomes, data, recipe.weight_column)


def _judge(recipe: Recipe, search: Search, target: Target, class_weights: Array | None) -> Judge:
    if not target.classes:
        if recipe.policy.model_dump(exclude_none=True):
            raise InputError("`priors`, `costs` and `reject_cost` are for classification.")
        return Judge()
    rule, has_probabilities = Rule(recipe.policy, target.labels, target.totals()), search.algorithm.has_probabilities
    calibrates = not has_probabilities if recipe.calibrate is None else recipe.calibrate
    return Judge(None if rule.is_plain else rule, calibrates, has_probabilities, class_weights)


def _held_out(
    recipe: Recipe, search: Search, choice: Choice, table: Table, target: Target, context: Context
) -> tuple[HeldOut | None, HeldOut | None]:
    """The held-out answers for the metrics, and those for calibration or intervals: the same, where they can be."""

    def cheaply(search: Search, table: Table, part: Context) -> HeldOut | None:
        if choice.fitted.out_of_bag and not search.has_choices:
            rows, estimate = choice.fitted.out_of_bag()
            if len(rows):
                return HeldOut(target.take(rows), estimate, f"out of bag, on {len(rows)} rows")
        return hold_out(search.learn, table, target, "auto", part)

    validated, validation = None, None if recipe.target is None else recipe.validation
    is_shared = validation is not None and not (
        context.judge.calibrates and (validation != "auto" or search.has_choices)
    )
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


def _calibration(held_out: HeldOut | None, target: Target, context: Context) -> Calibration:
    if held_out is None or held_out.estimate.probabilities is None:
        context.notices.append(Notice("not_calibrated", "There are too few rows to calibrate the probabilities."))
        return context.judge.calibration(target.take(np.arange(0)), np.empty((0, target.classes)))
    return context.judge.calibration(held_out.truth, held_out.estimate.probabilities)


def _check_table(recipe: Recipe, data: pa.Table) -> None:
    if data.num_rows == 0:
        raise InputError("The table has no rows to train on.")
    present = set(data.column_names)
    for role, names in [
        ("the target", [] if recipe.target is None else [recipe.target]),
        ("`keep`", recipe.keep),
        ("`features`", recipe.features),
        ("`column_types`", recipe.column_types),
        ("`weights`", [] if recipe.weight_column is None else [recipe.weight_column]),
        ("`id_column`", [] if recipe.id_column is None else [recipe.id_column]),
    ]:
        for name in names:
            if name not in present:
                hint = suggest(name, data.column_names)
                raise InputError(f"The table has no column {quote(name)}, named as {role}. {hint}", name)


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
    columns = [column.model_dump() for column in table.columns]
    hashed, cells = hashlib.sha256(repr((columns, list(target.labels))).encode()), table.values.reshape(-1).view("B")
    for part in each_piece(lambda start, stop: hashlib.sha256(cells[start:stop].data), len(cells), _HASHED_AT_ONCE):
        hashed.update(part.digest())
    hashed.update(target.values.data)
    hashed.update(b"" if target.weights is None else target.weights.data)
    return hashed.hexdigest()
