"""From a caller's table and wishes to a model's record and state."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_models.base import Algorithm, Context, Parameters
from vicinal_models.catalogue import find_algorithm
from vicinal_models.encoding import Encoder
from vicinal_models.ids import ids_to_state, read_ids
from vicinal_models.inference import infer_columns
from vicinal_models.labels import read_target
from vicinal_models.model import Record
from vicinal_models.problems import InputError, listing, quote, suggest
from vicinal_models.schema import Column, Label, RawTable, Table, Target, Task
from vicinal_models.state import State
from vicinal_models.validation import Validation, check_validation, validate

_VERSION = version("vicinal")


@dataclass(frozen=True)
class Recipe:
    target: str
    algorithm: str = "knn"
    params: Mapping[str, Any] = field(default_factory=dict)
    task: Task | None = None
    features: Sequence[str] = ()
    column_types: Mapping[str, Column] = field(default_factory=dict)
    id_column: str | None = None
    validation: Validation = "auto"

    def check(self) -> tuple[type[Algorithm[Any]], Parameters]:
        """Refuse what is wrong whatever the table holds."""
        algorithm = find_algorithm(self.algorithm)
        if self.task is not None and self.task not in algorithm.tasks:
            raise InputError(f"{self.algorithm} cannot do {quote(self.task)}, only {listing(algorithm.tasks)}.")
        check_validation(self.validation)
        if self.target in self.features or self.target == self.id_column:
            raise InputError(f"{quote(self.target)} is the target, so it cannot be a feature or the id.", self.target)
        if self.target in self.column_types:
            raise InputError(f"{quote(self.target)} is the target: set `task` instead of its type.", self.target)
        for column in self.column_types.values():
            if len(set(column.categories)) < len(column.categories):
                raise InputError(f"The order of column {quote(column.name)} repeats a value.", column.name)
        return algorithm, algorithm.Params.parse(self.params)


def train(recipe: Recipe, data: pa.Table, context: Context) -> tuple[Record, State]:
    started = time.perf_counter()
    algorithm, params = recipe.check()
    _check_table(recipe, data)
    only_task = algorithm.tasks[0] if len(algorithm.tasks) == 1 else None
    task, labels, target, rows, notices = read_target(data, recipe.target, recipe.task or only_task)
    names = [name for name in data.column_names if name not in (recipe.target, recipe.id_column)]
    columns, cells, left_out = infer_columns(
        data, list(dict.fromkeys(recipe.features)) or names, recipe.column_types, chosen=bool(recipe.features)
    )
    table = Table(columns, Encoder(columns).encode(RawTable(None, cells))[0])
    ids = read_ids(data, recipe.id_column) if recipe.id_column is not None else None
    if len(rows) < data.num_rows:
        table = _without_unused_categories(table.take(rows))
        ids = pa.array(rows) if ids is None else ids.take(rows)
    data_hash = _hash(table, target, labels)
    context.report(0.2)

    state: State = {}
    if ids is not None and "neighbors" in algorithm.capabilities:
        # Algorithms break ties by row, and callers are promised id order.
        order = pc.sort_indices(ids).to_numpy()
        table, target = table.take(order), target.take(order)
        state["ids"] = ids_to_state(ids.take(order))
    fitting, checking = context.part(0.2, 0.5), context.part(0.5, 1)
    fitted = algorithm.fit(params, table, target, fitting)
    state["algorithm"] = fitted.state
    fitting.report(1)
    quality = validate(algorithm, params, table, target, recipe.validation, checking)
    record = Record(
        algorithm=algorithm.name,
        task=task,
        params=fitted.params.model_dump(mode="json"),
        columns=list(table.columns),
        target=recipe.target,
        classes=labels,
        id_column=recipe.id_column,
        metrics=quality.metrics,
        validation=quality.method,
        details=fitted.details,
        warnings=notices + left_out + fitting.notices + checking.notices,
        rows=len(rows),
        data_hash=data_hash,
        seed=context.seed,
        training_seconds=time.perf_counter() - started,
        vicinal_version=_VERSION,
    )
    return record, state


def _check_table(recipe: Recipe, data: pa.Table) -> None:
    if data.num_rows == 0:
        raise InputError("The table has no rows to train on.")
    present = set(data.column_names)
    for role, names in [
        ("the target", [recipe.target]),
        ("`features`", recipe.features),
        ("`column_types`", recipe.column_types),
        ("`id_column`", [] if recipe.id_column is None else [recipe.id_column]),
    ]:
        for name in names:
            if name not in present:
                hint = suggest(name, data.column_names)
                raise InputError(f"The table has no column {quote(name)}, named as {role}. {hint}", name)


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


def _hash(table: Table, target: Target, labels: list[Label]) -> str:
    """Of the rows as the algorithm sees them, so that it is the same whatever form they came in."""
    hashed = hashlib.sha256(repr(([column.model_dump() for column in table.columns], labels)).encode())
    hashed.update(table.values.data)
    hashed.update(target.values.data)
    return hashed.hexdigest()
