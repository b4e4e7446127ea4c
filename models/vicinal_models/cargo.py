"""What a stored row carries besides its features: its id, and the columns that the caller keeps."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_models import cells
from vicinal_models.encoding import usable_column
from vicinal_models.problems import InputError, bad_cell, quote, require
from vicinal_models.schema import RawTable, origin, respelled
from vicinal_models.state import State, stored_array

TEXT = pa.large_string()

_MOST_EXPANSION = 64


def read_kept(table: pa.Table, name: str, like: pa.DataType | None = None) -> pa.Array:
    """A column as int64, float64, booleans or text; or in the type that the model already has for it."""
    place = table.column_names.index(name)
    array = usable_column(table, place)
    if pa.types.is_dictionary(array.type):
        array = _expanded(name, array)
    if pa.types.is_floating(array.type):
        array = pc.if_else(pc.is_nan(array), None, array)
    if origin(table.field(place)) and cells.is_text(array.type):
        array = pc.if_else(pc.equal(array, ""), None, array)
        array = _numbers_if_so_written(array) if like is None else array
    if like is None:
        kind = array.type
        like = pa.int64() if pa.types.is_integer(kind) else pa.float64() if cells.is_number(kind) else TEXT
        like = kind if pa.types.is_boolean(kind) else like
    try:
        return array.cast(like)
    except pa.ArrowException as error:
        raise InputError(f"Column {quote(name)} cannot be stored as {like}: {error}", name) from None


def _expanded(name: str, coded: pa.DictionaryArray) -> pa.Array:
    """A few bytes of codes can stand for any amount of text."""
    if not cells.is_text(coded.type.value_type):
        return coded.dictionary_decode()
    size = pc.sum(pc.binary_length(coded.dictionary).take(coded.indices), min_count=0).as_py()
    if size > max(_MOST_EXPANSION * coded.nbytes, 2**26):
        raise InputError(f"Column {quote(name)} expands to {size:,} bytes. Send it as plain text.", name)
    return coded.dictionary.cast(TEXT).take(coded.indices)


def _numbers_if_so_written(text: pa.Array) -> pa.Array:
    for kind, written in [(pa.int64(), "0|-?[1-9][0-9]*"), (pa.float64(), r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,17})?")]:
        if pc.all(cells.matches(text, written)).as_py():
            with suppress(pa.ArrowInvalid):
                return text.cast(kind)
    return text


def read_ids(table: pa.Table, name: str, like: pa.DataType | None = None) -> pa.Array:
    """The id column as int64 or text, with each id present and different."""
    ids = read_kept(table, name, like)
    if ids.type not in (pa.int64(), TEXT):
        from_file = origin(table.field(name)) is not None
        ids = read_kept(table, name, TEXT if from_file else pa.int64())
    if ids.null_count:
        raise bad_cell(name, pc.index(ids.is_null(), True).as_py(), None, "is no id. Every row needs one.")
    # Codes count up in order of first appearance, so the first that does not is a repeat.
    codes = ids.dictionary_encode().indices.to_numpy()
    for row in np.flatnonzero(codes != np.arange(len(codes)))[:1].tolist():
        raise bad_cell(name, row, ids[row].as_py(), f"is also the id of row {codes[row]}. Ids must differ.")
    return ids


def echo_ids(raw: RawTable, name: str, *, integers: bool) -> Any:
    """A request's own id column, in the request's form, or None if it has none."""
    if name not in (names := respelled(raw.names or (), [name])):
        return None
    place = names.index(name)
    if isinstance(raw.cells, list):
        return [row[place] for row in raw.cells]
    if isinstance(raw.cells, np.ndarray):
        return raw.cells[:, place]
    ids = usable_column(raw.cells, place)
    if integers and origin(raw.cells.field(place)) and cells.is_text(ids.type):
        numbers = _numbers_if_so_written(ids)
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
