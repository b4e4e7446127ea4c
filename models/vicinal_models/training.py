"""From a caller's table and wishes to a model's record and state."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from vicinal_models.base import Context
from vicinal_models.batches import Batch
from vicinal_models.cargo import read_ids, read_kept
from vicinal_models.catalogue import find_algorithm
from vicinal_models.encoding import Encoder
from vicinal_models.inference import infer_columns
from vicinal_models.labels import no_target, read_target
from vicinal_models.problems import InputError, listing, quote, suggest
from vicinal_models.record import VERSION, Record
from vicinal_models.schema import Column, Label, RawTable, Table, Target, Task
from vicinal_models.selection import Search, expand
from vicinal_models.state import State
from vicinal_models.validation import Validation, check_validation, validate


@dataclass(frozen=True)
class Recipe:
    target: str | None
    algorithm: str = "knn"
    params: Mapping[str, Any] = field(default_factory=dict)
    task: Task | None = None
    features: Sequence[str] = ()
    select_features: bool = False
    column_types: Mapping[str, Column] = field(default_factory=dict)
    id_column: str | None = None
    keep: Sequence[str] = ()
    validation: Validation = "auto"

    def check(self) -> Search:
        """Refuse what is wrong whatever the table holds."""
        algorithm = find_algorithm(self.algorithm)
        search = Search(algorithm, expand(algorithm.Params, self.params), self.select_features)
        check_validation(self.validation)
        if self.task is not None and self.task not in algorithm.tasks:
            raise InputError(f"{self.algorithm} cannot do {quote(self.task)}, only {listing(algorithm.tasks)}.")
        if self.target is None:
            if self.task not in (None, "lookup") or "lookup" not in algorithm.tasks:
                raise InputError("Name the column to predict as `target`.")
            if len(search.candidates) > 1 or self.select_features or self.validation not in ("auto", None):
                raise InputError("With no target there is nothing to validate, or to choose by.")
        elif self.task == "lookup":
            raise InputError("A lookup takes no target. To store the column with each row, name it in `keep`.")
        elif self.target in (*self.features, self.id_column, *self.keep):
            raise InputError(f"{quote(self.target)} is the target, so it can be nothing else.", self.target)
        elif self.target in self.column_types:
            raise InputError(f"{quote(self.target)} is the target: set `task` instead of its type.", self.target)
        if self.keep and "neighbors" not in algorithm.capabilities:
            raise InputError(f"{self.algorithm} stores no rows, so it cannot `keep` columns.")
        for column in self.column_types.values():
            if len(set(column.categories)) < len(column.categories):
                raise InputError(f"The order of column {quote(column.name)} repeats a value.", column.name)
        return search


def train(recipe: Recipe, data: pa.Table, context: Context) -> tuple[Record, State]:
    started = time.perf_counter()
    search = recipe.check()
    algorithm = search.algorithm
    _check_table(recipe, data)
    only_task = algorithm.tasks[0] if len(algorithm.tasks) == 1 else None
    task, labels, target, rows, notices = (
        no_target(len(data)) if recipe.target is None else read_target(data, recipe.target, recipe.task or only_task)
    )
    keep = [name for name in dict.fromkeys(recipe.keep) if name != recipe.id_column]
    others = {recipe.target, recipe.id_column, *keep}
    names = list(dict.fromkeys(recipe.features)) or [name for name in data.column_names if name not in others]
    columns, cells, left_out = infer_columns(data, names, recipe.column_types, chosen=bool(recipe.features))
    candidates = []
    for given in search.candidates:
        params, columns = algorithm.prepare(given, columns, task)
        candidates.append(params)
    search = search._replace(candidates=candidates)
    table = Table(columns, Encoder(columns).encode(RawTable(None, cells))[0])
    ids = None if recipe.id_column is None else read_ids(data, recipe.id_column).take(rows)
    kept = tuple(read_kept(data, name).take(rows) for name in keep)
    if len(rows) < data.num_rows:
        table = _without_unused_categories(table.take(rows))
    context.report(0.2)

    fitting, checking = context.part(0.2, 0.5), context.part(0.5, 1)
    fitted, places = search.fit(table, target, fitting)
    used = table.select(places)
    details = fitted.details | algorithm.describe(fitted, used, target)
    fitting.report(1)
    quality = validate(search.learn, table, target, None if task == "lookup" else recipe.validation, checking)
    state: State = {"algorithm": fitted.state}
    if "neighbors" in algorithm.capabilities:
        state["cases"] = {"0": Batch(used.values, target.values, rows, ids, kept).to_state()}
    record = Record(
        algorithm=algorithm.name,
        task=task,
        params=fitted.params.model_dump(mode="json", exclude_none=True),
        columns=list(used.columns),
        target=recipe.target,
        classes=labels,
        id_column=recipe.id_column,
        keep=keep,
        metrics=quality.metrics,
        validation=quality.method,
        details=details,
        warnings=notices + left_out + fitting.notices + checking.notices,
        rows=len(rows),
        data_hash=_hash(table, target, labels),
        seed=context.seed,
        training_seconds=time.perf_counter() - started,
        vicinal_version=VERSION,
        next_serial=len(data),
    )
    return record, state


def _check_table(recipe: Recipe, data: pa.Table) -> None:
    if data.num_rows == 0:
        raise InputError("The table has no rows to train on.")
    present = set(data.column_names)
    for role, names in [
        ("the target", [] if recipe.target is None else [recipe.target]),
        ("`keep`", recipe.keep),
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
