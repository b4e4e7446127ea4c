"""From the cells of a sheet or a delimited file to its records, with their columns' names."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from vicinal._records import DataWarning
from vicinal.errors import InvalidArgument
from vicinal.files.layout import Layout
from vicinal.files.options import Expect, File
from vicinal_formats.metadata import FROM_FILE, ORIGIN

_is_total = re.compile(r"(?i)((grand|sub) ?)?totals?:?|(gesamt(summe)?|summe):?").fullmatch
# These are also values, so they count only at the start of a row.
_is_summary = re.compile(r"(?i)(sum|average):?").fullmatch
_FEWEST_TO_SUM = 3


class Part(NamedTuple):
    """Some of a file's records, in order."""

    table: pa.Table
    is_named: bool = True
    warnings: tuple[DataWarning, ...] = ()


def records(parts: Iterable[pa.Table], layout: Layout, file: File, expect: Expect) -> Iterator[Part]:
    """An empty record stays, so that answers line up with the file. The first part settles the columns."""
    kept: list[int] | None = None
    rows, last = 0, None
    for cells in parts:
        if last is not None:
            yield last
        columns = [_trimmed(column) for column in cells.columns]
        warnings = []
        if kept is None:
            kept = _kept_columns(columns, layout, expect)
            if layout.has_units:
                warnings.append(DataWarning("units_row", f"Skipped the row of units in {file}.", None, None, 1))
        elif any(_has_content(columns[at]) for at in set(range(len(columns))).difference(kept)):
            raise InvalidArgument(f"{file} has a column with no name that is empty at first. Name it, or delete it.")

        fields = [_field(cells.field(at), at, layout) for at in kept]
        table = pa.Table.from_arrays([columns[at] for at in kept], schema=pa.schema(fields))
        if layout.header and len(kept) > 1 and (repeats := _rows_like(table, [layout.header[at] for at in kept])):
            table = table.filter(pc.invert(repeats))
            message = f"Skipped the header where {file} repeats it."
            warnings.append(DataWarning("repeated_header", message, None, None, pc.sum(repeats).as_py()))
        if empties := _rows_like(table, [""] * len(kept)):
            message = f"{file} has empty rows. Each is a row of missing values."
            first = rows + pc.index(empties, True).as_py()
            warnings.append(DataWarning("empty_rows", message, None, first, pc.sum(empties).as_py()))
        rows, last = rows + len(table), Part(table, layout.header is not None, tuple(warnings))
    if last is not None:
        filled = pc.indices_nonzero(pc.invert(empties)) if empties else [pa.scalar(len(last.table) - 1)]
        if len(filled) and (row := filled[-1].as_py()) >= _FEWEST_TO_SUM - 1:
            _check_no_totals(last.table[: row + 1], file, rows - len(last.table) + row)
        yield last


def _kept_columns(columns: list[pa.ChunkedArray], layout: Layout, expect: Expect) -> list[int]:
    """All but those that have neither a name nor a value. With no header, only such at the end can go."""
    names = layout.header or [""] * len(columns)
    kept = [at for at, name in enumerate(names) if name.strip(",; ") or _has_content(columns[at])]
    if layout.header is None:
        return list(range(max(max(kept, default=0) + 1, min(len(expect().schema), len(columns)))))
    return kept


def _field(field: pa.Field, place: int, layout: Layout) -> pa.Field:
    # pandas writes its row numbers under an empty name, and reads them back under this one.
    name = f"x{place}" if layout.header is None else layout.header[place] or f"Unnamed: {place}"
    return field.with_name(name).with_metadata(field.metadata or ({ORIGIN: FROM_FILE} if _is_text(field) else {}))


def _rows_like(table: pa.Table, texts: list[str]) -> pa.ChunkedArray | None:
    """Which rows have just these texts, where an empty one is a missing value. None if no row has."""
    found = None
    for column, text in zip(table.columns, texts, strict=True):
        same = pc.equal(column, text).fill_null(not text) if _is_text(column) else pc.and_(column.is_null(), not text)
        found = same if found is None else pc.and_(found, same)
        if not pc.any(found).as_py():
            return None
    return found


def _is_text(column: pa.ChunkedArray | pa.Field) -> bool:
    return bool(pa.types.is_string(column.type))


def _bytes_of(column: pa.ChunkedArray) -> Iterator[bytes]:
    """Searching these is many times quicker than any search cell by cell."""
    return (chunk.buffers()[2].to_pybytes() for chunk in column.chunks if chunk.buffers()[2])


def has_bytes(column: pa.ChunkedArray, wanted: bytes) -> bool:
    return any(byte in data for data in _bytes_of(column) for byte in wanted)


def _has_content(column: pa.ChunkedArray) -> bool:
    if not _is_text(column):
        return bool(column.null_count < len(column))
    return bool(pc.any(pc.match_substring_regex(column, "[^,; ]")).as_py())


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without outer spaces, and with each accented letter spelt in one way."""
    if not _is_text(column):
        return column
    if all(data.isascii() for data in _bytes_of(column)):
        return pc.ascii_trim_whitespace(column) if has_bytes(column, b" \t\r\n") else column
    distinct = pc.unique(column)
    tidy = pa.array([text and normalize("NFC", text.strip()) for text in distinct.to_pylist()], column.type)
    return pc.take(tidy, pc.index_in(column, distinct))


def _check_no_totals(table: pa.Table, file: File, row: int) -> None:
    """A last row that sums up the others would be learned from, or predicted, like any of them."""
    is_first = True
    for name, column in zip(table.column_names, table.columns, strict=True):
        label = column[-1].as_py()
        is_label = isinstance(label, str) and (_is_total(label) or (is_first and _is_summary(label)))
        if is_label and not pc.any(pc.equal(column[:-1], label)).as_py():
            raise InvalidArgument(
                f"The last row of {file} has {label!r}, and seems to sum up the others. Delete that row.", name, row
            )
        is_first = is_first and label in (None, "")
