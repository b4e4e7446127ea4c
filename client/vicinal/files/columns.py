"""This module has the operations on Arrow columns that several readers share."""

from collections.abc import Iterator
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from vicinal.wire.arrow import build_table
from vicinal.wire.arrow_types import to_sendable

# pandas stores an index that has no name in columns whose names start like this.
_PANDAS_INDEX_PREFIX = "__index_level_"


def to_sendable_table(table: pa.Table) -> pa.Table:
    """Return a table in types that the server reads, and without the columns of an unnamed pandas index."""
    columns = []
    for field, array in zip(table.schema, table.columns, strict=True):
        if not field.name.startswith(_PANDAS_INDEX_PREFIX):
            columns.append(to_sendable(field, array))
    return build_table(columns)


def as_integers_if_whole(numbers: pa.Array) -> pa.Array:
    """Return floats as integers if they are all whole.

    Spreadsheets and ARFF store 7 as a float, as they do 7.5. A label or an id must be the integer that the user sees.
    """
    try:
        return numbers.cast(pa.int64())
    except pa.ArrowInvalid:
        return numbers


def is_text(column: pa.ChunkedArray | pa.Field) -> bool:
    return bool(pa.types.is_string(column.type))


def has_content(column: pa.ChunkedArray) -> bool:
    """Tell whether a column has anything but missing values, spaces and stray separators."""
    if not is_text(column):
        return bool(column.null_count < len(column))
    return bool(pc.any(pc.match_substring_regex(column, "[^,; ]")).as_py())


def normalize_cell(text: str) -> str:
    """Return a cell without the spaces around it, and with each accented letter spelt in one way (Unicode NFC)."""
    return normalize("NFC", text.strip())


def normalize_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Apply `normalize_cell` to each cell of a text column. A column of another type is returned as it is."""
    if not is_text(column):
        return column
    if all(data.isascii() for data in _text_buffers(column)):
        # ASCII has no accents, so Arrow can do it all.
        if contains_any_byte(column, b" \t\r\n"):
            return pc.ascii_trim_whitespace(column)
        return column
    distinct = pc.unique(column)
    normalized = [None if text is None else normalize_cell(text) for text in distinct.to_pylist()]
    return pc.take(pa.array(normalized, column.type), pc.index_in(column, distinct))


def contains_any_byte(column: pa.ChunkedArray, wanted: bytes) -> bool:
    """Tell whether any cell of a text column has one of these bytes."""
    return any(byte in data for data in _text_buffers(column) for byte in wanted)


def _text_buffers(column: pa.ChunkedArray) -> Iterator[bytes]:
    """Yield the bytes of each chunk's cells. Searching these is many times quicker than searching cell by cell."""
    for chunk in column.chunks:
        _validity, _offsets, data = chunk.buffers()
        if data:
            yield data.to_pybytes()
