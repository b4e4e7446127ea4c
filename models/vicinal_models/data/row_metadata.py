"""Reading what a stored row carries besides its features: its id, and the columns that the caller keeps."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats import arrow_types
from vicinal_formats.metadata import origin_of
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, cell_error, quote
from vicinal_models.core.schema import match_names
from vicinal_models.core.table import RawTable
from vicinal_models.data import cells
from vicinal_models.data.raw_column import RawColumn
from vicinal_models.data.stored_columns import ID_TYPES, STORED_TEXT

# Numbers as they would be written back, with no plus sign and no needless zeros.
_CANONICAL_INTEGER_PATTERN = "0|-?[1-9][0-9]*"
_CANONICAL_FLOAT_PATTERN = r"-?(0|[1-9][0-9]{0,14})(\.0|\.[0-9]{0,16}[1-9])?"


def read_kept(table: pa.Table, name: str, stored_type: pa.DataType | None = None) -> pa.Array:
    """Read a column as int64, float64, booleans or text, or as the `stored_type` that the model already has for it."""
    raw = RawColumn.of(table, name)
    array = raw.as_written()
    if pa.types.is_dictionary(array.type):
        text = raw.text()
        array = array.dictionary_decode() if text is None else text
    if pa.types.is_floating(array.type):
        array = pc.if_else(pc.is_nan(array), None, array)
    if _is_untyped_text(raw):
        array = _empty_to_null(array)
        if stored_type is None:
            array = _to_numbers_if_lossless(array)
    try:
        return array.cast(stored_type or _choose_stored_type(array))
    except pa.ArrowException as error:
        message = f"Column {quote(name)} cannot be stored as {stored_type or array.type}: {error}"
        raise InputError(message, name) from None


def read_ids(table: pa.Table, name: str, rows: Array, stored_type: pa.DataType | None = None) -> pa.Array:
    """Read the ids of these rows, as int64 or text, and check that each is present and unique."""
    ids = read_kept(table, name, stored_type)
    if ids.type not in ID_TYPES:
        # A file's 1.5 stays the text that it was, but typed floats must be whole.
        is_untyped = origin_of(table.field(name)) is not None
        ids = read_kept(table, name, STORED_TEXT if is_untyped else pa.int64())
    ids = ids.take(rows)
    if ids.null_count:
        first_null = pc.index(ids.is_null(), True).as_py()
        raise cell_error(name, int(rows[first_null]), None, "is no id. Every row needs one.")

    # Codes count up in order of first appearance. So each equals its index, until the first repeat.
    codes = ids.dictionary_encode().indices.to_numpy()
    is_out_of_step = codes != np.arange(len(codes))
    if is_out_of_step.any():
        repeat = cells.first_true(is_out_of_step)
        reason = f"is also the id of row {rows[codes[repeat]]}. Ids must differ."
        raise cell_error(name, int(rows[repeat]), ids[repeat].as_py(), reason)
    return ids


def echo_ids(raw: RawTable, name: str, *, integers: bool) -> Any:
    """Return a request's id column as a list, a NumPy array or Arrow, as the request is, or None if it has none.

    `integers` says that the model's ids are integers, so that a file's ids should come back as integers too.
    """
    names = match_names(raw.names or (), [name])
    if name not in names:
        return None
    position = names.index(name)
    if isinstance(raw.cells, list):
        return [row[position] for row in raw.cells]
    if isinstance(raw.cells, np.ndarray):
        return raw.cells[:, position]
    column = RawColumn.of(raw.cells, position)
    ids = column.as_written()
    if integers and _is_untyped_text(column):
        numbers = _to_numbers_if_lossless(_empty_to_null(ids))
        if numbers.type == pa.int64():
            return numbers
    return ids


def _is_untyped_text(column: RawColumn) -> bool:
    """Return whether the column is text only because it came from a file, or had values of several types."""
    return column.origin is not None and column.is_text


def _empty_to_null(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(text, ""), None, text)


def _to_numbers_if_lossless(text: pa.Array) -> pa.Array:
    """Cast text to numbers only if each would be written back as it came: 1.10 may be a version, and 007 a code."""
    with suppress(pa.ArrowInvalid):
        if pc.all(cells.fullmatch(text, _CANONICAL_INTEGER_PATTERN)).as_py():
            return text.cast(pa.int64())
        if pc.all(cells.fullmatch(text, _CANONICAL_FLOAT_PATTERN)).as_py():
            return text.cast(pa.float64())
    return text


def _choose_stored_type(array: pa.Array) -> pa.DataType:
    data_type = array.type
    if pa.types.is_integer(data_type) or (pa.types.is_decimal(data_type) and data_type.scale == 0):
        extremes = pc.min_max(array).as_py().values()
        fits_int64 = all(extreme is None or -(2**63) <= extreme < 2**63 for extreme in extremes)
        return pa.int64() if fits_int64 else STORED_TEXT
    if pa.types.is_boolean(data_type):
        return data_type
    return pa.float64() if arrow_types.is_number(data_type) else STORED_TEXT
