"""Adding rows to a model and removing them: from a caller's table to the change that makes a new version."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from vicinal_formats.categories import category_name
from vicinal_models.algorithms.capabilities import Updatable
from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import DataWarning, InputError, cell_error, quote, quote_all
from vicinal_models.core.state import State
from vicinal_models.core.task import Task
from vicinal_models.data.batches import NO_SERIALS, Batch
from vicinal_models.data.labels import as_integer
from vicinal_models.data.row_metadata import read_ids, read_kept
from vicinal_models.data.weights import in_training_units, with_class_weights
from vicinal_models.features.steps import FeaturePipeline
from vicinal_models.serving.model import Model
from vicinal_models.serving.new_rows import NewRows, read_new_rows
from vicinal_models.storage.fingerprints import hashes_of
from vicinal_models.storage.record import Record

_MOST_COLUMNS_NAMED = 5


class Change(NamedTuple):
    """A new version's record, and how its state differs from its parent's."""

    record: Record
    # For a model that keeps rows: the rows to add and remove, with their classes numbered as they are stored.
    batch: Batch | None
    # For any other: the algorithm's new state, and the added rows' hashes, by which an evaluation can tell them.
    state: State | None = None
    hashes: Array | None = None


def add_rows(
    model: Model,
    data: pa.Table,
    target: str | None,
    by_position: bool,
    replace: bool,
    first_serial: int,
    skipped: Mapping[str, int] = {},
) -> Change:
    """Work out the change that adds a caller's rows. Scaling stays as it was fitted; classes and categories may grow.

    With `replace`, a row takes the place of the stored one with its id. `skipped` counts the rows of the caller's file
    that are not in the table, by the reason.
    """
    record = model.record
    keeps_rows = model.searchable is not None
    if not keeps_rows and not isinstance(model.predictor, Updatable):
        raise InputError(f"A {record.algorithm} model cannot take more rows. Train it again on all of them.")
    if len(data) == 0:
        raise InputError("The table has no rows to add.")
    if record.target is None and target is not None:
        raise InputError("This model was trained with no target, so its rows take none.")
    if replace and not keeps_rows:
        raise InputError("`replace` needs ids, and this model keeps no rows.")
    if replace and record.id_column is None:
        raise InputError("`replace` needs ids, and this model has no id column. Remove the rows, and add new ones.")
    rows = read_new_rows(model, data, record.target if target is None else target, by_position, skipped)
    if keeps_rows:
        return _store_rows(model, rows, replace, first_serial)
    return _learn_rows(model, rows)


def _store_rows(model: Model, rows: NewRows, replace: bool, first_serial: int) -> Change:
    """Make the change for a model that keeps its rows."""
    store = model.require_searchable().stored_rows()
    record = rows.record
    targets = rows.target.stored_values()
    if model.task.has_classes:
        # Stored rows number their classes as they first came, so that no old batch has to be rewritten.
        old = model.record
        old_order = [old.classes[index] for index in old.class_places] or old.classes
        stored_order = list(dict.fromkeys([*old_order, *rows.target.labels]))
        targets = Task(stored_order).indices_of(rows.target.labels)[targets]
        is_sorted = stored_order == record.classes
        record.class_places = [] if is_sorted else record.make_task().indices_of(stored_order).tolist()

    warnings = list(rows.warnings)
    for index in store.unscaled_columns(rows.table)[:_MOST_COLUMNS_NAMED]:
        name = rows.table.columns[index].name
        message = f"Column {quote(name)} was constant in training, so it has no scale and is ignored. Train again."
        warnings.append(DataWarning("unscaled_column", message, name))

    template = store.empty_batch()
    ids = None
    replaced = NO_SERIALS
    if record.id_column is not None:
        assert template.ids is not None
        ids = read_ids(rows.data, record.id_column, rows.row_numbers, template.ids.type)
        serials = store.serials_of(ids)
        is_stored = serials >= 0
        if is_stored.any() and not replace:
            first = int(np.argmax(is_stored))
            reason = "is already the id of a stored row. To replace such rows, set `replace`."
            raise cell_error(record.id_column, int(rows.row_numbers[first]), ids[first].as_py(), reason)
        replaced = serials[is_stored]
    kept = tuple(
        read_kept(rows.data, name, stored.type).take(rows.row_numbers)
        for name, stored in zip(record.keep, template.kept, strict=True)
    )
    batch = Batch(rows.table.values, targets, first_serial + rows.row_numbers, ids, kept, replaced)
    return Change(_record_after(record, batch, warnings, next_serial=first_serial + len(rows.data)), batch)


def _learn_rows(model: Model, rows: NewRows) -> Change:
    """Make the change for a model that learns from the rows and then forgets them."""
    assert isinstance(model.predictor, Updatable)
    record = rows.record
    if record.class_weights == "balanced":
        raise InputError("More rows would change the balanced class weights of those before. Train again.")
    task = record.make_task()
    old_class_indices = task.indices_of(model.task.labels)
    target = rows.target
    if task.has_classes:
        target = target._replace(values=task.indices_of(target.labels)[target.values], task=task)
        target, _ = with_class_weights(target, record.class_weights)
    target = in_training_units(target, record.weight_unit)
    if task.has_classes:
        totals = target.class_totals()
        totals[old_class_indices] += model.record.class_totals
        record.class_totals = totals.tolist()

    context = Context(record.seed + record.rows)
    # The steps stay as they were fitted, but are loaded again for the columns' new categories.
    features = FeaturePipeline(model.predictor.feature_steps, rows.table.columns, model.features.state)
    fitted = model.predictor.update(features.transform(rows.table), target, old_class_indices, context)
    matrix = rows.table.to_matrix()
    record = _record_after(record, Batch(matrix, target.values, NO_SERIALS), rows.warnings + context.warnings)
    record.details = fitted.details | {"added": len(matrix)}
    return Change(record, None, fitted.state, hashes_of(matrix))


def remove_rows(model: Model, ids: Sequence[Any]) -> Change:
    """Work out the change that removes the stored rows with these ids. If any is absent, none is removed."""
    store = model.require_searchable().stored_rows()
    wanted = list(dict.fromkeys(_parse_id(value, store.has_text_ids) for value in ids))
    if not wanted:
        raise InputError("Give the ids of the rows to remove.")
    serials = store.serials_of(pa.array(wanted, pa.large_string() if store.has_text_ids else pa.int64()))
    absent = [row_id for row_id, serial in zip(wanted, serials, strict=True) if serial < 0]
    if absent:
        raise InputError(f"No stored row has the id {quote_all(absent)}. Nothing was removed.")
    if len(serials) == model.record.rows:
        raise InputError("That would leave the model with no rows. Delete it instead.")
    batch = store.empty_batch()._replace(removed=serials)
    return Change(_record_after(model.record, batch, [], rows_read=None, rows_left_out={}), batch)


def _parse_id(value: Any, as_text: bool) -> str | int:
    """Turn a caller's value into an id of the stored type, however it is written."""
    text = None if isinstance(value, bool | list | dict) else category_name(value)
    row_id = text if as_text or text is None else as_integer(text)
    if row_id is None:
        raise InputError(f"No stored row has the id {quote(value)}. Nothing was removed.")
    return row_id


def _record_after(record: Record, batch: Batch, warnings: list[DataWarning], **changes: Any) -> Record:
    """Return the record of the version that this batch makes."""
    hashed = hashlib.sha256(record.data_hash.encode())
    for array in (batch.values, batch.targets, batch.removed):
        hashed.update(array.tobytes())
    changes["rows"] = record.rows + len(batch.values) - len(batch.removed)
    changes["data_hash"] = hashed.hexdigest()
    changes["warnings"] = warnings
    # The training's larger details would be copied into every version of a stream, and describe none of them.
    changes["details"] = {
        "index": record.details.get("index"),
        "added": len(batch.values),
        "removed": len(batch.removed),
    }
    return record.model_copy(update=changes)
