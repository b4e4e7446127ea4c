"""This module turns the cells of a sheet or a delimited file into records, with their columns' names."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from vicinal._warnings import DataWarning
from vicinal.errors import InvalidArgument
from vicinal.files.columns import has_content, is_text, normalize_column
from vicinal.files.layout import TableLayout
from vicinal.files.options import File, GetExpected
from vicinal.files.parts import RecordsPart
from vicinal.files.totals import check_no_totals
from vicinal_formats.metadata import FROM_FILE, ORIGIN


class _CleanedPart(NamedTuple):
    """A part that is ready to be yielded, with what the check for a row of totals needs to know of it."""

    records: RecordsPart
    # The index in the whole file of the part's first record.
    first_row: int
    # A mask of the empty rows, or None if there are none.
    is_empty: pa.ChunkedArray | None


def to_records(
    parts: Iterable[pa.Table], layout: TableLayout, file: File, get_expected: GetExpected
) -> Iterator[RecordsPart]:
    """Yield each part of a file's cells with its columns named and trimmed, and without any repeated header.

    The first part settles which columns there are. An empty record stays, so that predictions line up with the file.
    """
    cleaner = _PartCleaner(layout, file, get_expected)
    # Each part is held back until the next is read, so that the last can be checked before it is used.
    pending: _CleanedPart | None = None
    for cells in parts:
        if pending is not None:
            yield pending.records
        pending = cleaner.clean(cells)
    if pending is not None:
        check_no_totals(pending.records.table, pending.is_empty, pending.first_row, file)
        yield pending.records


class _PartCleaner:
    """This cleans a file's parts in order. It remembers which columns are kept, and how many records have passed."""

    def __init__(self, layout: TableLayout, file: File, get_expected: GetExpected) -> None:
        self._layout = layout
        self._file = file
        self._get_expected = get_expected
        # The indices of the columns to keep. It is None until the first part has been seen.
        self._kept: list[int] | None = None
        self._rows_done = 0

    def clean(self, cells: pa.Table) -> _CleanedPart:
        """Turn the next part's cells into records."""
        columns = [normalize_column(column) for column in cells.columns]
        warnings = []
        if self._kept is None:
            self._kept = self._choose_columns(columns)
            if self._layout.has_units:
                message = f"Skipped the row of units in {self._file}."
                warnings.append(DataWarning("units_row", message, column=None, row=None, rows=1))
        else:
            self._check_dropped_columns(columns, self._kept)
        kept = self._kept
        fields = [self._name_field(cells.field(index), index) for index in kept]
        table = pa.Table.from_arrays([columns[index] for index in kept], schema=pa.schema(fields))

        header = self._layout.header
        # In a file of one column, a cell that equals the header may well be a value.
        if header and len(kept) > 1:
            is_header = _match_rows(table, [header[index] for index in kept])
            if is_header is not None:
                table = table.filter(pc.invert(is_header))
                warnings.append(self._repeated_header_warning(is_header))

        is_empty = _match_rows(table, [""] * len(kept))
        if is_empty is not None:
            warnings.append(self._empty_rows_warning(is_empty))

        first_row = self._rows_done
        self._rows_done += len(table)
        records = RecordsPart(table, is_named=header is not None, warnings=tuple(warnings))
        return _CleanedPart(records, first_row, is_empty)

    def _choose_columns(self, columns: list[pa.ChunkedArray]) -> list[int]:
        """Return the indices of the columns to keep: all but those that have neither a name nor a value."""
        header = self._layout.header
        names = header or [""] * len(columns)
        kept = [index for index, name in enumerate(names) if name.strip(",; ") or has_content(columns[index])]
        if header is not None:
            return kept
        # With no header, columns go by position. So only those at the end can go, and only if the model needs none.
        filled_width = max(kept, default=0) + 1
        needed_width = min(len(self._get_expected().schema), len(columns))
        return list(range(max(filled_width, needed_width)))

    def _check_dropped_columns(self, columns: list[pa.ChunkedArray], kept: list[int]) -> None:
        """Refuse a later part that has values in a column which was dropped for being empty in the first."""
        dropped = set(range(len(columns))).difference(kept)
        if any(has_content(columns[index]) for index in dropped):
            raise InvalidArgument(
                f"{self._file} has a column with no name that is empty at first. Name it, or delete it."
            )

    def _name_field(self, field: pa.Field, index: int) -> pa.Field:
        """Return a column's field with its name. A text column is marked as coming from a file."""
        header = self._layout.header
        if header is None:
            field = field.with_name(f"x{index}")
        else:
            # pandas writes its row numbers under an empty name, and reads them back under this one.
            field = field.with_name(header[index] or f"Unnamed: {index}")
        default_metadata = {ORIGIN: FROM_FILE} if is_text(field) else {}
        return field.with_metadata(field.metadata or default_metadata)

    def _repeated_header_warning(self, is_header: pa.ChunkedArray) -> DataWarning:
        message = f"Skipped the header where {self._file} repeats it."
        return DataWarning("repeated_header", message, column=None, row=None, rows=pc.sum(is_header).as_py())

    def _empty_rows_warning(self, is_empty: pa.ChunkedArray) -> DataWarning:
        message = f"{self._file} has empty rows. Each is a row of missing values."
        first_empty = self._rows_done + pc.index(is_empty, True).as_py()
        return DataWarning("empty_rows", message, column=None, row=first_empty, rows=pc.sum(is_empty).as_py())


def _match_rows(table: pa.Table, texts: list[str]) -> pa.ChunkedArray | None:
    """Return a mask of the rows that have just these texts, or None if no row has. A missing value matches ""."""
    matches = None
    for column, text in zip(table.columns, texts, strict=True):
        matches_missing = text == ""
        if is_text(column):
            is_same = pc.equal(column, text).fill_null(matches_missing)
        else:
            is_same = pc.and_(column.is_null(), matches_missing)
        matches = is_same if matches is None else pc.and_(matches, is_same)
        # The first column usually rules out every row, which spares looking at the others.
        if not pc.any(matches).as_py():
            return None
    return matches
