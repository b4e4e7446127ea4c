"""From a caller's table and wishes to the checked, typed rows that a training works on."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vicinal_models.cargo import read_ids, read_kept
from vicinal_models.decision import Rule
from vicinal_models.encoding import Encoder
from vicinal_models.inference import infer_columns
from vicinal_models.judging import Judge
from vicinal_models.kernels import Array
from vicinal_models.labels import Outcomes, no_target, read_target
from vicinal_models.problems import InputError, Notice, quote, suggest
from vicinal_models.recipe import Recipe
from vicinal_models.schema import Column, RawTable, Table, Target, Task, respelled
from vicinal_models.selection import Search
from vicinal_models.structure import with_structure
from vicinal_models.weighting import with_class_weights, with_row_weights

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


def take_in(recipe: Recipe, data: pa.Table) -> Intake:
    search = recipe.check()
    data = _with_named_columns(recipe, data)
    task, target, rows, notices = _outcomes(recipe, data, search)
    target, class_weights = with_class_weights(target, recipe.class_weights)
    judge = _judge(recipe, search, target, class_weights)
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
    kept = {name: read_kept(data, name).take(rows) for name in keep}
    if len(rows) < data.num_rows:
        table = _without_unused_categories(table.take(rows))
    return Intake(search, judge, task, table, target, rows, ids, kept, notices + left_out)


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
