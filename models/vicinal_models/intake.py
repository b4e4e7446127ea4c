"""From a caller's table and wishes to the checked, typed rows that a training works on."""

import math
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from vicinal_formats.format import Format
from vicinal_formats.metadata import IS_WEIGHT, with_options
from vicinal_models.cargo import read_ids, read_kept
from vicinal_models.column_formats import TableMarks, number_format, table_marks
from vicinal_models.copies import with_copies
from vicinal_models.decision import Rule
from vicinal_models.encoding import Encoder
from vicinal_models.inference import infer_columns
from vicinal_models.judging import MOST_CLASSES_FOR_BRIER, Judge
from vicinal_models.kernels import Array
from vicinal_models.labels import Outcomes, no_target, read_target, rows_left_out
from vicinal_models.problems import InputError, Notice, quote, suggest
from vicinal_models.raw_column import RawColumn
from vicinal_models.recipe import Recipe
from vicinal_models.schema import Column, RawTable, Table, Target, Task, respelled
from vicinal_models.selection import Search
from vicinal_models.structure import with_structure
from vicinal_models.weighting import scaled_up, with_class_weights, with_row_weights

_PLAUSIBLE_CODES = 30


class Intake(NamedTuple):
    search: Search
    judge: Judge
    task: Task
    table: Table
    target: Target
    # Each row's number in the caller's table, its id, and its kept columns by name.
    rows: Array
    ids: pa.Array | None
    kept: dict[str, pa.Array]
    notices: list[Notice]
    target_format: Format | None
    weight_column: str | None
    weight_format: Format | None
    rows_left_out: dict[str, int]
    # The caller's weight that counts as one row.
    weight_unit: float


def take_in(recipe: Recipe, data: pa.Table) -> Intake:
    search = recipe.check()
    data = _with_named_columns(recipe, _with_reading_options(recipe, data))
    recipe, data, about_weights = _with_own_weights(recipe, data, search)
    keep = [name for name in dict.fromkeys(recipe.keep) if name != recipe.id_column]
    others = {recipe.target, recipe.id_column, recipe.weight_column, recipe.group_column, recipe.time_column, *keep}
    names = list(dict.fromkeys(recipe.features)) or [name for name in data.column_names if name not in others]
    marks = table_marks(data, [*names, *filter(None, (recipe.target, recipe.weight_column))])

    outcomes, weight_format = _outcomes(recipe, data, search, marks), None
    if recipe.target is not None:
        if recipe.weight_column is not None:
            weights = RawColumn.of(data, recipe.weight_column)
            weight_format, typed = number_format(weights, marks)
            outcomes = with_row_weights(outcomes, weights._replace(cells=typed), weight_format)
        outcomes = with_structure(outcomes, data, recipe.group_column, recipe.time_column, marks)
    task, target, rows, notices, target_format = outcomes
    target, row_unit = scaled_up(target)
    target, class_weights = with_class_weights(target, recipe.class_weights)
    target, class_unit = scaled_up(target)
    judge = _judge(recipe, search, target, class_weights)

    columns, cells, about_columns = infer_columns(data, names, recipe.column_types, rows, marks, bool(recipe.features))
    _check_sequences(recipe, search, columns)
    candidates = []
    for given in search.candidates:
        params, columns = search.algorithm.prepare(given, columns, task)
        candidates.append(params)
    search = search._replace(candidates=candidates)
    table = Table(columns, Encoder(columns).encode(RawTable(None, cells))[0])
    for params in candidates:
        search.algorithm.check_values(params, table)
    ids = None if recipe.id_column is None else read_ids(data, recipe.id_column, rows)
    kept = {name: read_kept(data, name).take(rows) for name in keep}
    if len(rows) < data.num_rows:
        table = table.take(rows)
    if recipe.target is not None:
        target = with_copies(table, target)
    left_out = rows_left_out(outcomes, len(data))
    notices = about_weights + notices + about_columns
    return Intake(
        search,
        judge,
        task,
        table,
        target,
        rows,
        ids,
        kept,
        notices,
        target_format,
        recipe.weight_column,
        weight_format,
        left_out,
        max(row_unit * class_unit, math.ulp(0)),
    )


def _with_reading_options(recipe: Recipe, data: pa.Table) -> pa.Table:
    try:
        return with_options(data, recipe.reading)
    except ValueError as error:
        raise InputError(str(error)) from None


def _with_own_weights(recipe: Recipe, data: pa.Table, search: Search) -> tuple[Recipe, pa.Table, list[Notice]]:
    """A file may give its rows weights, as ARFF can. They are used where they can be, and are never a feature."""
    name = next((field.name for field in data.schema if IS_WEIGHT in (field.metadata or {})), None)
    if name is None or name in dict(recipe.named_columns()):
        return recipe, data, []
    if recipe.weight_column is None and recipe.target is not None and "weights" in search.algorithm.capabilities:
        return replace(recipe, weight_column=name), data, []
    reason = "`weights` names others" if recipe.weight_column else f"{recipe.algorithm} cannot use weights"
    notice = Notice("unused_weights", f"The file's instance weights are not used, since {reason}.")
    return recipe, data.drop_columns(name), [notice]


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


def _outcomes(recipe: Recipe, data: pa.Table, search: Search, marks: TableMarks) -> Outcomes:
    if recipe.target is None:
        return no_target(data)._replace(task=search.algorithm.tasks[-1])
    tasks = search.algorithm.tasks
    as_written = recipe.target in recipe.column_types
    task = "classification" if as_written else recipe.task or (tasks[0] if len(tasks) == 1 else None)
    outcomes = read_target(RawColumn.of(data, recipe.target), task, marks, as_written)
    labels = outcomes.target.labels
    if recipe.task is None and len(tasks) == 1 and len(labels) > _PLAUSIBLE_CODES and not isinstance(labels[0], str):
        message = (
            f"{recipe.algorithm} only classifies, so each of the {len(labels):,} numbers in {quote(recipe.target)} "
            "is a class. If they are quantities, use an algorithm for regression."
        )
        outcomes.notices.append(Notice("numbers_as_classes", message, recipe.target))
    return outcomes


def _judge(recipe: Recipe, search: Search, target: Target, class_weights: Array | None) -> Judge:
    is_weighted = recipe.weight_column is not None or recipe.class_weights is not None
    if not target.classes:
        if recipe.policy.model_dump(exclude_none=True):
            raise InputError("`priors`, `costs` and `reject_cost` are for classification.")
        return Judge(is_weighted=is_weighted)
    rule = Rule(recipe.policy, target.labels, target.totals())
    by_brier = target.classes <= MOST_CLASSES_FOR_BRIER
    judge = Judge(
        None if rule.is_plain else rule, class_weights=class_weights, by_brier=by_brier, is_weighted=is_weighted
    )
    return judge.for_algorithm(search.algorithm.has_probabilities, recipe.calibrate)


def _check_sequences(recipe: Recipe, search: Search, columns: list[Column]) -> None:
    for name in [column.name for column in columns if column.channels][:1]:
        if "sequences" not in search.algorithm.capabilities:
            advice = "Use rnn, spread it over plain columns, or leave it out with `features`."
            raise InputError(
                f"Column {quote(name)} holds 'list' values, which {recipe.algorithm} cannot take. {advice}", name
            )
        if recipe.select_features:
            raise InputError(f"Columns cannot be selected beside the sequences of {quote(name)}.", name)
