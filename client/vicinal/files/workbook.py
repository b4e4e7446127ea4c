"""This module reads spreadsheets. It takes each cell's stored value with its type, and runs no formula."""

from collections.abc import Sequence
from datetime import date, datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from vicinal.errors import InvalidArgument
from vicinal.files.columns import as_integers_if_whole, normalize_cell
from vicinal.files.layout import HEAD_ROWS, TableLayout, find_layout
from vicinal.files.options import File, GetExpected
from vicinal.wire.arrow import build_column, build_table, cell_as_text, mixed_column
from vicinal.wire.arrow_types import ArrowColumn
from vicinal_formats.metadata import FROM_FILE, FROM_WORKBOOK


class _LoadedSheet(NamedTuple):
    """A sheet as python-calamine gives it, with the corners of each range of merged cells."""

    sheet: Any
    merged_ranges: list[Any]


def read_sheet(path: Path, file: File, get_expected: GetExpected) -> tuple[pa.Table, TableLayout]:
    """Return the cells below the header of the sheet that has the table, and that sheet's layout."""
    rows = _read_rows(path, file)
    filled_indices = (index for index, row in enumerate(rows) if any(str(cell).strip() for cell in row))
    head_indices = list(islice(filled_indices, HEAD_ROWS))
    if not head_indices:
        raise InvalidArgument(f"{file} has no rows.")
    head = [[_display_text(cell) for cell in rows[index]] for index in head_indices]
    # Every row of a sheet has the same width.
    layout = find_layout(head, len(rows[0]), file, get_expected)
    first_record = head_indices[layout.rows_above - 1] + 1 if layout.rows_above else 0
    records = rows[first_record:]
    columns = [_build_column([row[index] for row in records]) for index in range(layout.width)]
    return build_table(columns), layout


def _read_rows(path: Path, file: File) -> list[list[Any]]:
    """Return the rows of the sheet that `file` names or, by default, of the only visible sheet that is not empty."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as packed, CalamineWorkbook.from_filelike(packed) as book:
            visible_names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            if file.sheet:
                names = [name for name in book.sheet_names if name.casefold() == file.sheet.casefold()]
            else:
                names = visible_names
            sheets = [_load_sheet(book, name) for name in names]
            candidates = [loaded for loaded in sheets if loaded.sheet.height > 0]
    except CalamineError as error:
        raise InvalidArgument(
            f"Cannot read {file} as a spreadsheet: {error}. If it is an archive, unpack it."
        ) from None
    if len(candidates) != 1:
        raise InvalidArgument(f"Name the sheet of {file} that has the table as `sheet` (--sheet): {visible_names}.")
    sheet, merged_ranges = candidates[0]
    rows = sheet.to_python()
    _fill_merged_cells(rows, merged_ranges, sheet.start)
    return rows


def _load_sheet(book: Any, name: str) -> _LoadedSheet:
    """Load one sheet, with its merged cells if the workbook's format lets them be read."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return _LoadedSheet(book.get_sheet_by_name(name, load_merged_cells=False), merged_ranges=[])
    return _LoadedSheet(sheet, sheet.merged_cell_ranges)


def _fill_merged_cells(rows: list[list[Any]], merged_ranges: list[Any], origin: tuple[int, int]) -> None:
    """Copy the value of cells that are merged down into all their rows, since only the first row stores it.

    The ranges count from the corner of the sheet, and `origin` is where `rows` starts on it.
    """
    top, left = origin
    for top_left, bottom_right in merged_ranges:
        first_row = top_left[0] - top
        last_row = bottom_right[0] - top
        column = top_left[1] - left
        if 0 <= first_row < len(rows) and 0 <= column < len(rows[0]):
            for row in rows[first_row + 1 : last_row + 1]:
                row[column] = rows[first_row][column]


def _display_text(cell: Any) -> str:
    """Return a cell as a person would see it, to tell a header from data, and to name a column."""
    is_fraction = isinstance(cell, float) and not cell.is_integer()
    text = str(cell) if is_fraction else cell_as_text(cell)
    return normalize_cell(text or "")


def _build_column(cells: Sequence[Any]) -> ArrowColumn:
    """Build a column with no name yet. It keeps its cells' type if they all have the same, and is text otherwise."""
    values = [None if cell == "" else cell for cell in cells]
    types = set(map(type, values)) - {type(None)}
    if types <= {str}:
        return mixed_column("", values, FROM_FILE)
    if types <= {int, float}:
        numbers = pa.array([None if value is None else float(value) for value in values], pa.float64())
        return build_column("", as_integers_if_whole(numbers))
    if types <= {date, datetime} or types == {bool}:
        return build_column("", values)
    return mixed_column("", values, FROM_WORKBOOK)
