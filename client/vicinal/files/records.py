"""This module turns the cells of a sheet or a delimited file into records, with their columns' names."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from vicinal._warnings import DataWarning
from vicinal.errors import InvalidArgument
from vicinal.files.layout import TableLayout
from vicinal.files.options import File, GetExpected
from vicinal_formats.metadata import FROM_FILE, ORIGIN

_is_total = re.compile(r"(?i)((grand|sub) ?)?totals?:?|(gesamt(summe)?|summe):?").fullmatch
# These words are also ordinary values, so they count only at the start of a row.
_is_summary = re.compile(r"(?i)(sum|average):?").fullmatch
# A row of totals has at least this many rows above it.
_MIN_ROWS_SUMMED = 2


class RecordsPart(NamedTuple):
    """Some of a file's records, in order."""

    table: pa.Table
    # False if the file has no header, so that the table's names are made up.
    is_named: bool = True
    warnings: tuple[DataWarning, ...] = ()


def to_records(
    parts: Iterable[pa.Table], layout: TableLayout, file: File, get_expected: GetExpected
) -> Iterator[RecordsPart]:
    """Yield each part of a file's cells with its columns named and trimmed, and without any repeated header.

    The first part settles which columns there are. An empty record stays, so that predictions line up with the file.
    """
    kept: list[int] | None = None
    rows_so_far = 0
    # Each part is held back until the next is read, so that the last can be checked for a row of totals.
    pending: RecordsPart | None = None
    is_empty = None
    for cells in parts:
        if pending is not None:
            yield pending
        columns = [_trim(column) for column in cells.columns]
        warnings = []
        if kept is None:
            kept = _choose_columns(columns, layout, get_expected)
            if layout.has_units:
                warnings.append(DataWarning("units_row", f"Skipped the row of units in {file}.", None, None, 1))
        elif any(_has_content(columns[index]) for index in set(range(len(columns))).difference(kept)):
            raise InvalidArgument(f"{file} has a column with no name that is empty at first. Name it, or delete it.")

        fields = [_name_field(cells.field(index), index, layout) for index in kept]
        table = pa.Table.from_arrays([columns[index] for index in kept], schema=pa.schema(fields))
        if layout.header and len(kept) > 1:
            is_header = _match_rows(table, [layout.header[index] for index in kept])
            if is_header is not None:
                table = table.filter(pc.invert(is_header))
                message = f"Skipped the header where {file} repeats it."
                warnings.append(DataWarning("repeated_header", message, None, None, pc.sum(is_header).as_py()))
        is_empty = _match_rows(table, [""] * len(kept))
        if is_empty is not None:
            message = f"{file} has empty rows. Each is a row of missing values."
            first_empty = rows_so_far + pc.index(is_empty, True).as_py()
            warnings.append(DataWarning("empty_rows", message, None, first_empty, pc.sum(is_empty).as_py()))
        rows_so_far += len(table)
        pending = RecordsPart(table, layout.header is not None, tuple(warnings))

    if pending is not None:
        last_row = _last_filled_row(pending.table, is_empty)
        if last_row is not None and last_row >= _MIN_ROWS_SUMMED:
            rows_before = rows_so_far - len(pending.table)
            _check_no_totals(pending.table[: last_row + 1], file, rows_before + last_row)
        yield pending


def contains_any_byte(column: pa.ChunkedArray, wanted: bytes) -> bool:
    """Tell whether any cell of a text column has one of these bytes."""
    return any(byte in data for data in _text_buffers(column) for byte in wanted)


def _choose_columns(columns: list[pa.ChunkedArray], layout: TableLayout, get_expected: GetExpected) -> list[int]:
    """Return the indices of the columns to keep: all but those that have neither a name nor a value."""
    names = layout.header or [""] * len(columns)
    kept = [index for index, name in enumerate(names) if name.strip(",; ") or _has_content(columns[index])]
    if layout.header is not None:
        return kept
    # With no header, columns go by position. So only those at the end can go, and only if the model needs none.
    filled_width = max(kept, default=0) + 1
    needed_width = min(len(get_expected().schema), len(columns))
    return list(range(max(filled_width, needed_width)))


def _name_field(field: pa.Field, index: int, layout: TableLayout) -> pa.Field:
    """Return a column's field with its name, and marked as a file's text if it is that."""
    if layout.header is None:
        field = field.with_name(f"x{index}")
    else:
        # pandas writes its row numbers under an empty name, and reads them back under this one.
        field = field.with_name(layout.header[index] or f"Unnamed: {index}")
    default_metadata = {ORIGIN: FROM_FILE} if _is_text(field) else {}
    return field.with_metadata(field.metadata or default_metadata)


def _match_rows(table: pa.Table, texts: list[str]) -> pa.ChunkedArray | None:
    """Return a mask of the rows that have just these texts, or None if no row has. A missing value matches ""."""
    matches = None
    for column, text in zip(table.columns, texts, strict=True):
        if _is_text(column):
            is_same = pc.equal(column, text).fill_null(text == "")
        else:
            is_same = pc.and_(column.is_null(), text == "")
        matches = is_same if matches is None else pc.and_(matches, is_same)
        if not pc.any(matches).as_py():
            return None
    return matches


def _last_filled_row(table: pa.Table, is_empty: pa.ChunkedArray | None) -> int | None:
    if is_empty is None:
        return len(table) - 1 if len(table) else None
    filled_rows = pc.indices_nonzero(pc.invert(is_empty))
    return filled_rows[-1].as_py() if len(filled_rows) else None


def _is_text(column: pa.ChunkedArray | pa.Field) -> bool:
    return bool(pa.types.is_string(column.type))


def _text_buffers(column: pa.ChunkedArray) -> Iterator[bytes]:
    """Yield the bytes of each chunk's cells. Searching these is many times quicker than searching cell by cell."""
    for chunk in column.chunks:
        _, _, data = chunk.buffers()
        if data:
            yield data.to_pybytes()


def _has_content(column: pa.ChunkedArray) -> bool:
    """Tell whether a column has anything but missing values, spaces and stray separators."""
    if not _is_text(column):
        return bool(column.null_count < len(column))
    return bool(pc.any(pc.match_substring_regex(column, "[^,; ]")).as_py())


def _trim(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column without the spaces around its cells, and with each accented letter spelt in one way (NFC)."""
    if not _is_text(column):
        return column
    if all(data.isascii() for data in _text_buffers(column)):
        return pc.ascii_trim_whitespace(column) if contains_any_byte(column, b" \t\r\n") else column
    distinct = pc.unique(column)
    trimmed = [None if text is None else normalize("NFC", text.strip()) for text in distinct.to_pylist()]
    return pc.take(pa.array(trimmed, column.type), pc.index_in(column, distinct))


def _check_no_totals(table: pa.Table, file: File, row: int) -> None:
    """Refuse a last row that sums up the others, since it would be learned from, or predicted, like any of them.

    `row` is that row's index in the whole file.
    """
    is_at_start = True
    for name, column in zip(table.column_names, table.columns, strict=True):
        cell = column[-1].as_py()
        is_total = isinstance(cell, str) and (_is_total(cell) or (is_at_start and _is_summary(cell)))
        # If an earlier row has the same word, it is an ordinary value.
        if is_total and not pc.any(pc.equal(column[:-1], cell)).as_py():
            raise InvalidArgument(
                f"The last row of {file} has {cell!r}, and seems to sum up the others. Delete that row.", name, row
            )
        if cell not in (None, ""):
            is_at_start = False
