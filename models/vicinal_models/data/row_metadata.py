"""What a stored row carries besides its features: its id, and the columns that the caller keeps."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats.metadata import origin_of
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, cell_error, quote, require
from vicinal_models.core.schema import match_names
from vicinal_models.core.state import State, stored_array
from vicinal_models.core.table import RawTable
from vicinal_models.data import cells
from vicinal_models.data.raw_column import RawColumn

TEXT = pa.large_string()


def read_kept(table: pa.Table, name: str, like: pa.DataType | None = None) -> pa.Array:
    """A column as int64, float64, booleans or text; or in the type that the model already has for it."""
    raw = RawColumn.of(table, name)
    array = raw.as_written()
    if pa.types.is_dictionary(array.type):
        text = raw.text()
        array = array.dictionary_decode() if text is None else text
    if pa.types.is_floating(array.type):
        array = pc.if_else(pc.is_nan(array), None, array)
    if raw.origin and raw.is_text:
        array = pc.if_else(pc.equal(array, ""), None, array)
        array = _numbers_if_so_written(array) if like is None else array
    try:
        return array.cast(like or _stored_type(array))
    except pa.ArrowException as error:
        raise InputError(f"Column {quote(name)} cannot be stored as {like or array.type}: {error}", name) from None


def _stored_type(array: pa.Array) -> pa.DataType:
    kind = array.type
    if pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and kind.scale == 0):
        fits = all(-(2**63) <= (extreme or 0) < 2**63 for extreme in pc.min_max(array).as_py().values())
        return pa.int64() if fits else TEXT
    if pa.types.is_boolean(kind):
        return kind
    return pa.float64() if cells.is_number(kind) else TEXT


def _numbers_if_so_written(text: pa.Array) -> pa.Array:
    """Only if each would be written back as it came: 1.10 may be a version, and 007 a code."""
    with suppress(pa.ArrowInvalid):
        if pc.all(cells.matches(text, "0|-?[1-9][0-9]*")).as_py():
            return text.cast(pa.int64())
        if pc.all(cells.matches(text, r"-?(0|[1-9][0-9]{0,14})(\.0|\.[0-9]{0,16}[1-9])?")).as_py():
            return text.cast(pa.float64())
    return text


def read_ids(table: pa.Table, name: str, rows: Array, like: pa.DataType | None = None) -> pa.Array:
    """The ids of these rows, as int64 or text, with each one present and different."""
    ids = read_kept(table, name, like)
    if ids.type not in (pa.int64(), TEXT):
        ids = read_kept(table, name, TEXT if origin_of(table.field(name)) else pa.int64())
    ids = ids.take(rows)
    if ids.null_count:
        raise cell_error(name, int(rows[pc.index(ids.is_null(), True).as_py()]), None, "is no id. Every row needs one.")
    # Codes count up in order of first appearance, so the first that does not is a repeat.
    codes = ids.dictionary_encode().indices.to_numpy()
    repeats = np.flatnonzero(codes != np.arange(len(codes)))
    if len(repeats):
        at = repeats[0]
        raise cell_error(
            name, int(rows[at]), ids[at].as_py(), f"is also the id of row {rows[codes[at]]}. Ids must differ."
        )
    return ids


def echo_ids(raw: RawTable, name: str, *, integers: bool) -> Any:
    """A request's own id column, in the request's form, or None if it has none."""
    if name not in (names := match_names(raw.names or (), [name])):
        return None
    place = names.index(name)
    if isinstance(raw.cells, list):
        return [row[place] for row in raw.cells]
    if isinstance(raw.cells, np.ndarray):
        return raw.cells[:, place]
    column = RawColumn.of(raw.cells, place)
    ids = column.as_written()
    if integers and column.origin and column.is_text:
        numbers = _numbers_if_so_written(pc.if_else(pc.equal(ids, ""), None, ids))
        return numbers if numbers.type == pa.int64() else ids
    return ids


def column_to_state(array: pa.Array) -> State:
    state = {"missing": array.is_null().to_numpy(zero_copy_only=False)} if array.null_count else {}
    if array.type != TEXT:
        return state | {"values": array.fill_null(pa.scalar(0).cast(array.type)).to_numpy(zero_copy_only=False)}
    _, offsets, text = pa.concat_arrays([array.fill_null("")]).buffers()
    ends = np.frombuffer(offsets, np.int64, len(array) + 1)
    return state | {"offsets": ends, "text": np.frombuffer(text, np.uint8, ends[-1])}


def column_from_state(state: Any, count: int) -> pa.Array:
    require(isinstance(state, dict), "columns")
    if "values" in state:
        kind = getattr(state["values"], "dtype", None)
        require(kind in (np.int64, np.float64, np.bool_), "columns")
        array = pa.array(stored_array(state, "values", kind, count))  # type: ignore[arg-type]
    else:
        offsets, text = stored_array(state, "offsets", np.int64, count + 1), stored_array(state, "text", np.uint8, None)
        try:
            array = pa.LargeStringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(text))
            array.validate(full=True)
        except pa.ArrowException:
            require(False, "texts")
    return pc.if_else(stored_array(state, "missing", np.bool_, count), None, array) if "missing" in state else array
