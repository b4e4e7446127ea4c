"""The first stage of a training: from a caller's table to checked, typed rows."""

import math
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from vicinal_formats.format import Format
from vicinal_formats.metadata import IS_WEIGHT, with_options
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import DataWarning, InputError, quote, suggest
from vicinal_models.core.objective import Objective
from vicinal_models.core.schema import Column, match_names
from vicinal_models.core.table import RawTable, Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import TASKS, TaskName
from vicinal_models.data.column_formats import TableMarks, number_format, table_marks
from vicinal_models.data.copies import with_copies
from vicinal_models.data.encoding import Encoder
from vicinal_models.data.groups import with_groups_or_times
from vicinal_models.data.outcomes import Outcomes, no_target, rows_left_out
from vicinal_models.data.raw_column import RawColumn
from vicinal_models.data.row_metadata import read_ids, read_kept
from vicinal_models.data.targets import read_target
from vicinal_models.data.type_detection import detect_columns
from vicinal_models.data.weights import scale_up_weights, with_class_weights, with_row_weights
from vicinal_models.evaluation.classification_objective import training_objective
from vicinal_models.training.spec import TrainingSpec
from vicinal_models.training.strategy import Offer, SearchStrategy

# With more distinct numbers than this, a target is more likely a quantity than a set of class codes.
_MOST_PLAUSIBLE_CODES = 30


class TrainingData(NamedTuple):
    """The rows that a training works on, and what was learned in reading them."""

    # With any weights that the file itself declared.
    spec: TrainingSpec
    table: Table
    target: Target
    objective: Objective
    # For each row: its number in the caller's table, its id, and its kept columns by name.
    row_numbers: Array
    ids: pa.Array | None
    kept: dict[str, pa.Array]
    target_format: Format | None
    weight_format: Format | None
    # The caller's weight that counts as one row.
    weight_unit: float
    # How many rows of the caller's table are not used, by the reason.
    rows_left_out: dict[str, int]
    warnings: list[DataWarning]


def prepare_data(spec: TrainingSpec, strategy: SearchStrategy, data: pa.Table) -> TrainingData:
    """Read the target, then the features of the rows that have one, and then their ids and kept columns."""
    data = _apply_reading_options(spec, data)
    data = _match_named_columns(spec, data)
    spec, data, weight_warnings = _adopt_file_weights(spec, data, strategy.offer)
    kept_names = [name for name in dict.fromkeys(spec.keep) if name != spec.id_column]
    feature_names = _feature_names(spec, data)
    other_numbers = [name for name in (spec.target, spec.weight_column) if name]
    marks = table_marks(data, feature_names + other_numbers)

    outcomes, weight_format = _read_outcomes(spec, data, strategy.offer, marks)
    target, row_unit = scale_up_weights(outcomes.target)
    target, class_weights = with_class_weights(target, spec.class_weights)
    target, class_unit = scale_up_weights(target)
    objective = training_objective(target, spec.policy, class_weights)
    objective = objective.for_algorithm(strategy.offer.has_probabilities, spec.calibrate)

    rows = outcomes.rows
    columns, cells, column_warnings = detect_columns(
        data, feature_names, spec.column_types, rows, marks, bool(spec.features)
    )
    _check_sequences(spec, strategy.offer, columns)
    columns = strategy.prepare(columns, target.task)
    # All the rows are encoded and checked, so that an error gives a row's number in the caller's table.
    table, _ = Encoder(columns).encode(RawTable(None, cells))
    strategy.check_values(table)
    ids = None if spec.id_column is None else read_ids(data, spec.id_column, rows)
    kept = {name: read_kept(data, name).take(rows) for name in kept_names}
    if len(rows) < data.num_rows:
        table = table.take(rows)
    if spec.target is not None:
        target = with_copies(table, target)
    return TrainingData(
        spec=spec,
        table=table,
        target=target,
        objective=objective,
        row_numbers=rows,
        ids=ids,
        kept=kept,
        target_format=outcomes.format,
        weight_format=weight_format,
        # The product of two tiny units may underflow.
        weight_unit=max(row_unit * class_unit, math.ulp(0)),
        rows_left_out=rows_left_out(outcomes, len(data)),
        warnings=weight_warnings + outcomes.warnings + column_warnings,
    )


def _apply_reading_options(spec: TrainingSpec, data: pa.Table) -> pa.Table:
    try:
        return with_options(data, spec.reading)
    except ValueError as error:
        raise InputError(str(error)) from None


def _match_named_columns(spec: TrainingSpec, data: pa.Table) -> pa.Table:
    """Check that the table has the columns that the spec names, and spell them as the spec does."""
    if data.num_rows == 0:
        raise InputError("The table has no rows to train on.")
    names = match_names(data.column_names, [name for name, _ in spec.named_columns()])
    present = set(names)
    for name, role in spec.named_columns():
        if name not in present:
            raise InputError(f"The table has no column {quote(name)}, named as {role}. {suggest(name, names)}", name)
    return data.rename_columns(names)


def _adopt_file_weights(
    spec: TrainingSpec, data: pa.Table, offer: Offer
) -> tuple[TrainingSpec, pa.Table, list[DataWarning]]:
    """Use the weights that a file gives its rows, as ARFF can, or else drop them: they are never a feature."""
    name = next((field.name for field in data.schema if IS_WEIGHT in (field.metadata or {})), None)
    if name is None or name in dict(spec.named_columns()):
        return spec, data, []
    if spec.weight_column is None and spec.target is not None and "weights" in offer.capabilities:
        return replace(spec, weight_column=name), data, []
    reason = "`weights` names others" if spec.weight_column else f"{spec.algorithm} cannot use weights"
    warning = DataWarning("unused_weights", f"The file's instance weights are not used, since {reason}.")
    return spec, data.drop_columns(name), [warning]


def _feature_names(spec: TrainingSpec, data: pa.Table) -> list[str]:
    """Return the caller's `features`, or else every column that has no other role."""
    if spec.features:
        return list(dict.fromkeys(spec.features))
    others = {spec.target, spec.id_column, spec.weight_column, spec.group_column, spec.time_column, *spec.keep}
    return [name for name in data.column_names if name not in others]


def _read_outcomes(
    spec: TrainingSpec, data: pa.Table, offer: Offer, marks: TableMarks
) -> tuple[Outcomes, Format | None]:
    """Read the target with its weights, groups and times. Also returns the format of the weights."""
    if spec.target is None:
        # An algorithm lists its unsupervised task last.
        return no_target(data, TASKS[offer.tasks[-1]]()), None
    outcomes = _read_target(spec, spec.target, data, offer, marks)
    weight_format = None
    if spec.weight_column is not None:
        weights = RawColumn.of(data, spec.weight_column)
        weight_format, numbers = number_format(weights, marks)
        outcomes = with_row_weights(outcomes, weights._replace(cells=numbers), weight_format)
    return with_groups_or_times(outcomes, data, spec.group_column, spec.time_column, marks), weight_format


def _read_target(spec: TrainingSpec, name: str, data: pa.Table, offer: Offer, marks: TableMarks) -> Outcomes:
    is_declared_categorical = name in spec.column_types
    is_task_implied = spec.task is None and len(offer.tasks) == 1
    task: TaskName | None = spec.task
    if is_declared_categorical:
        task = "classification"
    elif is_task_implied:
        task = offer.tasks[0]
    outcomes = read_target(RawColumn.of(data, name), task, marks, is_declared_categorical)
    labels = outcomes.target.labels
    if is_task_implied and len(labels) > _MOST_PLAUSIBLE_CODES and not isinstance(labels[0], str):
        message = (
            f"{spec.algorithm} only classifies, so each of the {len(labels):,} numbers in {quote(name)} "
            "is a class. If they are quantities, use an algorithm for regression."
        )
        outcomes.warnings.append(DataWarning("numbers_as_classes", message, name))
    return outcomes


def _check_sequences(spec: TrainingSpec, offer: Offer, columns: list[Column]) -> None:
    name = next((column.name for column in columns if column.channels), None)
    if name is None:
        return
    if "sequences" not in offer.capabilities:
        advice = "Use rnn, spread it over plain columns, or leave it out with `features`."
        raise InputError(
            f"Column {quote(name)} holds 'list' values, which {spec.algorithm} cannot take. {advice}", name
        )
    if spec.select_features:
        raise InputError(f"Columns cannot be selected beside the sequences of {quote(name)}.", name)
