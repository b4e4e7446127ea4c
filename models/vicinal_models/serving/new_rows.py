"""Reading labelled rows that are to be added to a model, which may bring new classes and new categories."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vicinal_formats.categories import UNSEEN, category_name, spellings_by_category
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import DataWarning, InputError, quote, quote_all, suggest
from vicinal_models.core.schema import Column, match_names
from vicinal_models.core.table import RawTable, Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Classification, Label
from vicinal_models.data import cells
from vicinal_models.data.encoding import Encoder
from vicinal_models.data.labels import MAX_CLASSES
from vicinal_models.data.outcomes import Outcomes, no_target, rows_left_out
from vicinal_models.data.raw_column import RawColumn
from vicinal_models.data.targets import read_known_target
from vicinal_models.data.weights import with_row_weights
from vicinal_models.evaluation.decision import MAX_CLASSES_WITH_COSTS
from vicinal_models.serving.model import Model
from vicinal_models.storage.record import Record


class NewRows(NamedTuple):
    """A caller's rows, read by a model's formats."""

    # A copy of the model's record, with the new classes and categories and the counts of these rows.
    record: Record
    # The caller's whole table, with its columns spelt as the model's are.
    data: pa.Table
    # The rest are of the rows that have a target. Its classes are numbered among these rows' own labels.
    row_numbers: Array
    table: Table
    target: Target
    warnings: list[DataWarning]


def read_new_rows(
    model: Model, data: pa.Table, target: str | None, by_position: bool, skipped: Mapping[str, int]
) -> NewRows:
    """Read and check the rows. `target` names their target column, and `by_position` says that they had no names."""
    record = model.record
    feature_names = [column.name for column in record.columns]
    wanted = [target, record.id_column, record.weight_column, *record.keep, *feature_names]
    data = data.rename_columns(match_names(data.column_names, wanted))
    id_column = None if model.searchable is None else record.id_column
    for name in (target, id_column, record.weight_column, *record.keep):
        if name is not None and name not in data.column_names:
            raise InputError(f"The rows need the column {quote(name)}. {suggest(name, data.column_names)}", name)

    outcomes = _read_outcomes(model, data, target)
    table = _encode_with_new_categories(model, _raw_features(record, data, target, by_position), outcomes.rows)
    model.predictor.check_values(model.predictor.Params.parse(record.params), table)
    changes = {
        "columns": table.columns,
        "rows_read": len(data) + sum(skipped.values()),
        "rows_left_out": {**skipped, **rows_left_out(outcomes, len(data))},
    }
    record = _with_new_classes(record, outcomes.target.labels).model_copy(update=changes)
    return NewRows(record, data, outcomes.rows, table.take(outcomes.rows), outcomes.target, outcomes.warnings)


def _raw_features(record: Record, data: pa.Table, target: str | None, by_position: bool) -> RawTable:
    """Columns without names go by position, unless they are laid out just as the training table's were."""
    is_like_training = target == record.target and data.num_columns == record.full_width()
    if by_position and not is_like_training:
        indices = [index for index, name in enumerate(data.column_names) if name != target]
        return RawTable(None, data.select(indices))
    return RawTable(tuple(data.column_names), data)


def _read_outcomes(model: Model, data: pa.Table, target: str | None) -> Outcomes:
    record = model.record
    if target is None:
        return no_target(data, model.task)
    outcomes = read_known_target(RawColumn.of(data, target), record.classes, record.target_format)
    if record.weight_column is None:
        return outcomes
    return with_row_weights(outcomes, RawColumn.of(data, record.weight_column), record.weight_format)


def _with_new_classes(record: Record, labels: Sequence[Label]) -> Record:
    new_labels = sorted(set(labels) - set(record.classes))
    if not new_labels:
        return record
    classes = sorted(record.classes + new_labels)
    limit = MAX_CLASSES_WITH_COSTS if record.policy.costs else MAX_CLASSES
    if len(classes) > limit:
        raise InputError(f"That would make {len(classes):,} classes; the limit is {limit:,}.", record.target)
    if isinstance(record.policy.priors, dict):
        raise InputError(
            f"The model's `priors` lack the new class {quote_all(new_labels)}. Train again.", record.target
        )
    calibration = record.calibration
    if calibration is not None and calibration.biases:
        biases = np.zeros(len(classes))
        biases[Classification(classes).indices_of(record.classes)] = calibration.biases
        calibration = calibration.model_copy(update={"biases": biases.tolist()})
    return record.model_copy(update={"classes": classes, "calibration": calibration})


def _encode_with_new_categories(model: Model, raw: RawTable, used_rows: Array) -> Table:
    """Encode all the rows. Categories that are new among `used_rows` are added at the ends of their columns."""
    table, unseen_warnings = model.encoder.encode(raw)
    if not unseen_warnings:
        return Table(model.record.columns, table.values, table.blocks)
    assert isinstance(raw.cells, pa.Table)
    columns = list(model.record.columns)
    names = [column.name for column in columns]
    for warning in unseen_warnings:
        assert warning.column is not None and warning.row is not None
        index = names.index(warning.column)
        column = columns[index]
        position = match_names(raw.names, names).index(column.name) if raw.names else index
        raw_column = RawColumn.of(raw.cells, position)
        if column.kind == "ordinal":
            raise raw_column.error(warning.row, f"is not in the column's order: {quote_all(column.categories)}.")
        unseen_rows = used_rows[table.values[used_rows, index] == UNSEEN]
        columns[index] = _with_new_categories(column, raw_column, unseen_rows)
    table, _ = Encoder(columns).encode(raw)
    return table


def _with_new_categories(column: Column, raw: RawColumn, unseen_rows: Array) -> Column:
    values, codes = cells.distinct(raw.as_written())
    new_names = sorted({category_name(values[code]) or "" for code in np.unique(codes[unseen_rows])})
    if column.format is not None:
        # Spellings that the format takes for one category add only one.
        new_names = [spellings[0] for spellings in spellings_by_category(new_names, column.format.case_sensitive)]
    return column.model_copy(update={"categories": (*column.categories, *new_names)})
