"""The ids of stored rows: whole numbers or text, each used once."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_models import cells
from vicinal_models.encoding import usable_column
from vicinal_models.kernels import Array
from vicinal_models.problems import InputError, bad_cell, quote, require
from vicinal_models.schema import RawTable, origin
from vicinal_models.state import State, stored_array


def read_ids(table: pa.Table, name: str) -> pa.Array:
    """The id column as int64 or text."""
    place = table.column_names.index(name)
    ids = usable_column(table, place)
    if pa.types.is_dictionary(ids.type):
        if len(ids.dictionary) < len(ids):
            _check_unique(name, ids.indices, ids)
        ids = ids.dictionary_decode()
    if (row := pc.index(pc.is_null(ids, nan_is_null=True), True).as_py()) >= 0:
        raise bad_cell(name, row, None, "is no id. Every row needs one.")
    if cells.is_text(ids.type):
        ids = _integers_if_so_written(ids) if origin(table.field(place)) else ids
    else:
        try:
            ids = ids.cast(pa.int64()) if cells.is_number(ids.type) else ids.cast(pa.string())
        except pa.ArrowInvalid:
            raise InputError(f"The ids in {quote(name)} must be text or 64-bit whole numbers.", name) from None
    _check_unique(name, ids, ids)
    return ids


def _check_unique(name: str, keys: pa.Array, ids: pa.Array) -> None:
    # Codes count up in order of first appearance, so the first that does not is a repeat.
    codes = keys.dictionary_encode(null_encoding="encode").indices.to_numpy()
    for row in np.flatnonzero(codes != np.arange(len(codes)))[:1].tolist():
        raise bad_cell(name, row, ids[row].as_py(), f"is also the id of row {codes[row]}. Ids must differ.")


def _integers_if_so_written(text: pa.Array) -> pa.Array:
    try:
        numbers = text.cast(pa.int64())
    except pa.ArrowInvalid:
        return text
    return numbers if numbers.cast(text.type).equals(text) else text


def echo_ids(raw: RawTable, name: str, *, integers: bool) -> Any:
    """A request's own id column, in the request's form, or None if it has none."""
    if raw.names is None or name not in raw.names:
        return None
    place = raw.names.index(name)
    if isinstance(raw.cells, list):
        return [row[place] for row in raw.cells]
    if isinstance(raw.cells, np.ndarray):
        return raw.cells[:, place]
    ids = usable_column(raw.cells, place)
    untyped = origin(raw.cells.field(place)) and cells.is_text(ids.type)
    return _integers_if_so_written(ids) if integers and untyped else ids


def ids_to_state(ids: pa.Array) -> State:
    if not cells.is_text(ids.type):
        return {"numbers": ids.to_numpy()}
    _, offsets, text = pa.concat_arrays([ids.cast(pa.large_string())]).buffers()
    ends = np.frombuffer(offsets, np.int64, len(ids) + 1)
    return {"offsets": ends, "text": np.frombuffer(text, np.uint8, ends[-1])}


def ids_from_state(state: State, count: int) -> pa.Array:
    if "numbers" in state:
        return pa.array(stored_array(state, "numbers", np.int64, count))
    offsets = stored_array(state, "offsets", np.int64, count + 1)
    text = stored_array(state, "text", np.uint8, None)
    require(offsets[0] == 0 and offsets[-1] == len(text) and (np.diff(offsets) >= 0).all(), "ids")
    ids = pa.LargeStringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(text))
    ids.validate(full=True)
    return ids


def take_ids(ids: pa.Array, rows: Array) -> Array:
    if not cells.is_text(ids.type):
        return ids.to_numpy()[rows]  # type: ignore[no-any-return]
    return ids.take(rows.ravel()).to_numpy(zero_copy_only=False).reshape(rows.shape)  # type: ignore[no-any-return]
