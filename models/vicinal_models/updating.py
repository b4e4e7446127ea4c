"""Adding and removing rows: from a caller's table to a batch or a new state, and the new version's record."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from vicinal_formats.categories import UNSEEN, category_name, spellings_by_category
from vicinal_models import cells
from vicinal_models.base import Context
from vicinal_models.batches import NO_SERIALS, Batch
from vicinal_models.cargo import read_ids, read_kept
from vicinal_models.decision import MAX_CLASSES_WITH_COSTS
from vicinal_models.encoding import Encoder
from vicinal_models.kernels import Array
from vicinal_models.labels import MAX_CLASSES, Outcomes, as_integer, no_target, read_known_target, rows_left_out
from vicinal_models.model import Model
from vicinal_models.problems import InputError, Notice, bad_cell, listing, quote, suggest
from vicinal_models.quality.fingerprints import hashes_of
from vicinal_models.raw_column import RawColumn
from vicinal_models.record import Record
from vicinal_models.schema import Label, RawTable, Table, respelled
from vicinal_models.state import State
from vicinal_models.weighting import in_training_units, with_class_weights, with_row_weights


class Change(NamedTuple):
    record: Record
    # One of these: for a model that keeps rows, a batch, with its classes numbered as stored; or a new state.
    batch: Batch | None
    state: State | None = None
    # With a new state: the added rows' hashes, by which an evaluation can tell them.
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
    """Scaling stays as it was fitted. New classes and categories join the old.

    `skipped` counts the rows of the caller's file that are not in the table, by the reason.
    """
    record = model.record
    if "update" not in model.predictor.capabilities:
        raise InputError(f"A {record.algorithm} model cannot take more rows. Train it again on all of them.")
    if not len(data):
        raise InputError("The table has no rows to add.")
    if record.target is None and target is not None:
        raise InputError("This model was trained with no target, so its rows take none.")
    target = record.target if target is None else target
    keeps_rows = "neighbors" in model.predictor.capabilities
    if replace and not (keeps_rows and record.id_column is not None):
        lack = "has no id column. Remove the rows, and add new ones" if keeps_rows else "keeps no rows"
        raise InputError(f"`replace` needs ids, and this model {lack}.")
    wanted = [target, record.id_column, record.weight_column, *record.keep, *(each.name for each in record.columns)]
    data = data.rename_columns(respelled(data.column_names, wanted))
    if by_position and not (target == record.target and data.num_columns == record.full_width()):
        places = [place for place, name in enumerate(data.column_names) if name != target]
        features = RawTable(None, data.select(places))
    else:
        features = RawTable(tuple(data.column_names), data)
    for name in (target, record.id_column if keeps_rows else None, record.weight_column, *record.keep):
        if name is not None and name not in data.column_names:
            raise InputError(f"The rows need the column {quote(name)}. {suggest(name, data.column_names)}", name)

    if target is None:
        outcomes = no_target(data)
    else:
        outcomes = read_known_target(RawColumn.of(data, target), record.classes, record.target_format)
        if record.weight_column is not None:
            outcomes = with_row_weights(outcomes, RawColumn.of(data, record.weight_column), record.weight_format)
    table = _encoded(model, features, outcomes.known)
    model.predictor.check_values(model.predictor.Params.parse(record.params), table)
    table = table.take(outcomes.known)
    counts = {
        "rows_read": len(data) + sum(skipped.values()),
        "rows_left_out": {**skipped, **rows_left_out(outcomes, len(data))},
    }
    grown = _with_classes(record, outcomes.target.labels).model_copy(update={"columns": table.columns, **counts})
    if keeps_rows:
        return _with_stored_rows(model, grown, data, table, outcomes, replace, first_serial)
    return _with_learned_rows(model, grown, table, outcomes)


def _with_stored_rows(
    model: Model, record: Record, data: pa.Table, table: Table, outcomes: Outcomes, replace: bool, first_serial: int
) -> Change:
    cases, (_, target, rows, notices, _) = model.searcher.cases, outcomes
    targets, scaling = target.values, cases.space.scaling
    if record.classes:
        old = [model.record.classes[place] for place in model.record.class_places] or model.record.classes
        stored = list(dict.fromkeys([*old, *target.labels]))
        targets = _places(target.labels, stored)[targets]
        record.class_places = [] if stored == record.classes else _places(stored, record.classes).tolist()
    for place in np.flatnonzero((scaling.weights == 0) & (np.abs(table.values - scaling.fills) > 0).any(axis=0))[:5]:
        name = table.columns[place].name
        message = f"Column {quote(name)} was constant in training, so it has no scale and is ignored. Train again."
        notices.append(Notice("unscaled_column", message, name))

    ids, removed, sample = None, NO_SERIALS, cases.groups[0]
    if record.id_column is not None:
        assert sample.ids is not None
        ids = read_ids(data, record.id_column, rows, sample.ids.type)
        serials = cases.serials_of(ids)
        removed = serials[serials >= 0]
        if len(removed) and not replace:
            at = int(np.argmax(serials >= 0))
            reason = "is already the id of a stored row. To replace such rows, set `replace`."
            raise bad_cell(record.id_column, int(rows[at]), ids[at].as_py(), reason)
    kept = tuple(read_kept(data, name, old.type).take(rows) for name, old in zip(record.keep, sample.kept, strict=True))
    batch = Batch(table.values, targets, first_serial + rows, ids, kept, removed)
    return Change(_after(record, batch, notices, next_serial=first_serial + len(data)), batch)


def _with_learned_rows(model: Model, record: Record, table: Table, outcomes: Outcomes) -> Change:
    if record.class_weights == "balanced":
        raise InputError("More rows would change the balanced class weights of those before. Train again.")
    target, old_places = outcomes.target, _places(model.record.classes, record.classes)
    if record.classes:
        target = target._replace(values=_places(target.labels, record.classes)[target.values], labels=record.classes)
        target, _ = with_class_weights(target, record.class_weights)
    target = in_training_units(target, record.weight_unit)
    if record.classes:
        totals = target.totals()
        totals[old_places] += model.record.class_totals
        record.class_totals = totals.tolist()
    context = Context(record.seed + record.rows)
    fitted = model.predictor.updated(table, target, old_places, context)
    record = _after(record, Batch(table.values, target.values, NO_SERIALS), outcomes.notices + context.notices)
    record.details = fitted.details | {"added": len(table.values)}
    return Change(record, None, fitted.state, hashes_of(table.values))


def remove_rows(model: Model, ids: Sequence[Any]) -> Change:
    record, cases = model.record, model.searcher.cases
    kind = str if cases.groups[0].has_text_ids else int
    wanted = list(dict.fromkeys(_as_id(each, kind) for each in ids))
    if not wanted:
        raise InputError("Give the ids of the rows to remove.")
    removed = cases.serials_of(pa.array(wanted, pa.large_string() if kind is str else pa.int64()))
    if absent := [each for each, serial in zip(wanted, removed, strict=True) if serial < 0]:
        raise InputError(f"No stored row has the id {listing(absent)}. Nothing was removed.")
    if len(removed) == record.rows:
        raise InputError("That would leave the model with no rows. Delete it instead.")
    batch = cases.take(NO_SERIALS)._replace(removed=removed)
    return Change(_after(record, batch, [], rows_read=None, rows_left_out={}), batch)


def _as_id(value: Any, kind: type) -> Any:
    name = None if isinstance(value, bool | list | dict) else category_name(value)
    if name is None or (kind is int and as_integer(name) is None):
        raise InputError(f"No stored row has the id {quote(value)}. Nothing was removed.")
    return kind(name)


def _after(record: Record, batch: Batch, notices: list[Notice], **changes: Any) -> Record:
    hashed = hashlib.sha256(record.data_hash.encode())
    for array in (batch.values, batch.targets, batch.removed):
        hashed.update(array.tobytes())
    rows = record.rows + len(batch.values) - len(batch.removed)
    # The training's larger details would be copied into every version of a stream, and describe none of them.
    details = {"index": record.details.get("index"), "added": len(batch.values), "removed": len(batch.removed)}
    changes |= {"rows": rows, "data_hash": hashed.hexdigest(), "warnings": notices, "details": details}
    return record.model_copy(update=changes)


def _places(labels: Sequence[Label], among: Sequence[Label]) -> Array:
    place_of = {label: place for place, label in enumerate(among)}
    return np.array([place_of[label] for label in labels], np.int32)


def _with_classes(record: Record, labels: Sequence[Label]) -> Record:
    new = sorted(set(labels) - set(record.classes))
    if not new:
        return record
    classes, calibration = sorted(record.classes + new), record.calibration
    most = MAX_CLASSES_WITH_COSTS if record.policy.costs else MAX_CLASSES
    if len(classes) > most:
        raise InputError(f"That would make {len(classes):,} classes; the limit is {most:,}.", record.target)
    if isinstance(record.policy.priors, dict):
        raise InputError(f"The model's `priors` lack the new class {listing(new)}. Train again.", record.target)
    if calibration and calibration.biases:
        biases = np.zeros(len(classes))
        biases[_places(record.classes, classes)] = calibration.biases
        calibration = calibration.model_copy(update={"biases": biases.tolist()})
    return record.model_copy(update={"classes": classes, "calibration": calibration})


def _encoded(model: Model, raw: RawTable, rows: Array) -> Table:
    """All the rows. Any new categories among `rows` are at their columns' ends."""
    columns = model.record.columns
    values, notices = model.encoder.encode(raw)
    if not notices:
        return Table(columns, values)
    columns, names = list(columns), [column.name for column in columns]
    for notice in notices:
        place = names.index(notice.column or "")
        column = columns[place]
        assert isinstance(raw.cells, pa.Table) and notice.row is not None
        own = RawColumn.of(raw.cells, respelled(raw.names, names).index(column.name) if raw.names else place)
        if column.kind == "ordinal":
            raise own.error(notice.row, f"is not in the column's order: {listing(column.categories)}.")
        found, places = cells.distinct(own.as_written())
        unseen = np.unique(places[rows[values[rows, place] == UNSEEN]])
        new = sorted({category_name(found[each]) or "" for each in unseen})
        if column.format is not None:
            new = [spellings[0] for spellings in spellings_by_category(new, column.format.case_sensitive)]
        columns[place] = column.model_copy(update={"categories": (*column.categories, *new)})
    return Table(columns, Encoder(columns).encode(raw)[0])
