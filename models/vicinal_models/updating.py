"""Adding and removing rows: from a caller's table to a batch, and to the record of the version that has it."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from vicinal_models import cells
from vicinal_models.batches import NO_SERIALS, Batch
from vicinal_models.cargo import read_ids, read_kept
from vicinal_models.encoding import Encoder, usable_column
from vicinal_models.labels import MAX_CLASSES, as_integer, no_target, read_target
from vicinal_models.model import Model
from vicinal_models.problems import InputError, Notice, bad_cell, listing, quote, suggest
from vicinal_models.record import Record
from vicinal_models.schema import UNSEEN, Column, RawTable, Target


class Change(NamedTuple):
    record: Record
    batch: Batch  # with its classes numbered as stored


def add_rows(
    model: Model, data: pa.Table, target: str | None, by_position: bool, replace: bool, first_serial: int
) -> Change:
    """Scaling stays as it was fitted. New classes and categories join the old."""
    record, cases = model.record, model.searcher.cases
    if not len(data):
        raise InputError("The table has no rows to add.")
    if record.target is None and target is not None:
        raise InputError("This model was trained with no target, so its rows take none.")
    target = record.target if target is None else target
    others = [name for name in (target, record.id_column, *record.keep) if name is not None]
    if by_position:
        places = [place for place, name in enumerate(data.column_names) if name != target]
        features = RawTable(None, data.select(places))
    else:
        features = RawTable(tuple(data.column_names), data)
    for name in others:
        if name not in data.column_names:
            raise InputError(f"The rows need the column {quote(name)}. {suggest(name, data.column_names)}", name)

    _, _, (targets, _), rows, notices = no_target(len(data))
    classes, class_places = record.classes, record.class_places
    if target is not None:
        like = record.classes[0] if record.classes else None
        _, labels, found, rows, notices = read_target(data, target, record.task, like)
        targets = found.values
        if record.classes:
            classes, class_places, targets = _with_classes(record, labels, found)
    columns, values = _encoded(model, features, rows)

    scaling = cases.space.scaling
    for place in np.flatnonzero((scaling.weights == 0) & (np.abs(values - scaling.fills) > 0).any(axis=0))[:5]:
        name = columns[place].name
        message = f"Column {quote(name)} was constant in training, so it has no scale and is ignored. Train again."
        notices.append(Notice("unscaled_column", message, name))

    ids, removed, sample = None, NO_SERIALS, cases.groups[0]
    if record.id_column is not None:
        assert sample.ids is not None
        ids = read_ids(data, record.id_column, sample.ids.type).take(rows)
        serials = cases.serials_of(ids)
        removed = serials[serials >= 0]
        if len(removed) and not replace:
            at = int(np.argmax(serials >= 0))
            reason = "is already the id of a stored row. To replace such rows, set `replace`."
            raise bad_cell(record.id_column, int(rows[at]), ids[at].as_py(), reason)
    elif replace:
        raise InputError("`replace` needs ids, and this model has no id column. Remove the rows, and add new ones.")
    kept = tuple(read_kept(data, name, old.type).take(rows) for name, old in zip(record.keep, sample.kept, strict=True))
    batch = Batch(values, targets, first_serial + rows, ids, kept, removed)
    changes = {"columns": columns, "classes": classes, "class_places": class_places}
    return _change(record, batch, notices, next_serial=first_serial + len(data), **changes)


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
    return _change(record, cases.take(NO_SERIALS)._replace(removed=removed), [])


def _as_id(value: Any, kind: type) -> Any:
    name = None if isinstance(value, bool | list | dict) else cells.category_name(value)
    if name is None or (kind is int and as_integer(name) is None):
        raise InputError(f"No stored row has the id {quote(value)}. Nothing was removed.")
    return kind(name)


def _change(record: Record, batch: Batch, notices: list[Notice], **changes: Any) -> Change:
    hashed = hashlib.sha256(record.data_hash.encode())
    for array in (batch.values, batch.targets, batch.removed):
        hashed.update(array.tobytes())
    rows = record.rows + len(batch.values) - len(batch.removed)
    # The training's larger details would be copied into every version of a stream, and describe none of them.
    details = {"index": record.details.get("index"), "added": len(batch.values), "removed": len(batch.removed)}
    changes |= {"rows": rows, "data_hash": hashed.hexdigest(), "warnings": notices, "details": details}
    return Change(record.model_copy(update=changes), batch)


def _with_classes(record: Record, labels: list[Any], found: Target) -> tuple[list[Any], list[int], Any]:
    stored = [record.classes[place] for place in record.class_places] or record.classes
    stored = list(dict.fromkeys(stored + labels))
    if len(stored) > MAX_CLASSES:
        raise InputError(f"That would make {len(stored):,} classes; the limit is {MAX_CLASSES:,}.", record.target)
    classes = sorted(stored)
    code_of, place_of = ({label: place for place, label in enumerate(each)} for each in (stored, classes))
    places = [] if stored == classes else [place_of[label] for label in stored]
    return classes, places, np.array([code_of[label] for label in labels], np.int32)[found.values]


def _encoded(model: Model, raw: RawTable, rows: Any) -> tuple[list[Column], Any]:
    """The columns with any new categories at their ends, and the rows' values."""
    columns = model.record.columns
    values, notices = model.encoder.encode(raw)
    if not notices:
        return columns, values[rows]
    columns, names = list(columns), [column.name for column in columns]
    for notice in notices:
        place = names.index(notice.column or "")
        column = columns[place]
        assert isinstance(raw.cells, pa.Table) and notice.row is not None
        array = usable_column(raw.cells, raw.names.index(column.name) if raw.names else place)
        if column.kind == "ordinal":
            reason = f"is not in the column's order: {listing(column.categories)}."
            raise bad_cell(column.name, notice.row, array[notice.row].as_py(), reason)
        found, places = cells.distinct(array)
        unseen = np.unique(places[rows[values[rows, place] == UNSEEN]])
        new = sorted({cells.category_name(found[each]) or "" for each in unseen})
        columns[place] = column.model_copy(update={"categories": (*column.categories, *new)})
    return columns, Encoder(columns).encode(raw)[0][rows]
