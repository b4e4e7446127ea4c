"""Spreadsheets. A cell's stored value is taken with its type, and no formula is run."""

from collections.abc import Sequence
from datetime import date, datetime
from itertools import islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

import pyarrow as pa

from vicinal.errors import InvalidArgument
from vicinal.files.layout import HEAD_ROWS, Layout, find_layout
from vicinal.files.options import Expect, File
from vicinal.files.typed import as_integers_if_whole
from vicinal.wire.arrow import Column, as_text, column_of, mixed_column, table_of
from vicinal_formats.metadata import FROM_FILE, FROM_WORKBOOK


def read_sheet(path: Path, file: File, expect: Expect) -> tuple[pa.Table, Layout]:
    """The cells below the header, and the layout."""
    rows = _rows(path, file)
    filled = list(islice((at for at, row in enumerate(rows) if any(str(cell).strip() for cell in row)), HEAD_ROWS))
    if not filled:
        raise InvalidArgument(f"{file} has no rows.")
    layout = find_layout([list(map(_shown, rows[at])) for at in filled], len(rows[0]), file, expect)
    body = rows[filled[layout.rows_above - 1] + 1 if layout.rows_above else 0 :]
    return table_of([_column([row[at] for row in body]) for at in range(layout.width)]), layout


def _rows(path: Path, file: File) -> list[list[Any]]:
    from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported, SheetVisibleEnum

    def sheet_named(name: str) -> tuple[Any, list[Any]]:
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        except MergedCellsNotSupported:
            return book.get_sheet_by_name(name, load_merged_cells=False), []
        return sheet, sheet.merged_cell_ranges

    try:
        with path.open("rb") as packed, CalamineWorkbook.from_filelike(packed) as book:
            names = shown = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
            if file.sheet:
                names = [name for name in book.sheet_names if name.casefold() == file.sheet.casefold()]
            sheets = [(sheet, merged) for sheet, merged in map(sheet_named, names) if sheet.height]
    except CalamineError as error:
        raise InvalidArgument(
            f"Cannot read {file} as a spreadsheet: {error}. If it is an archive, unpack it."
        ) from None
    if len(sheets) != 1:
        raise InvalidArgument(f"Name the sheet of {file} that has the table as `sheet` (--sheet): {shown}.")
    ((sheet, merged),) = sheets
    rows, (top, left) = sheet.to_python(), sheet.start
    # Cells that are merged down show one value in all their rows, but store it only in the first.
    for (first, column), (last, _) in merged:
        if top <= first < top + len(rows) and left <= column < left + len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return rows


def _shown(cell: Any) -> str:
    """For telling a header from data, and as a column's name."""
    text = str(cell) if isinstance(cell, float) and not cell.is_integer() else as_text(cell) or ""
    return normalize("NFC", text.strip())


def _column(cells: Sequence[Any]) -> Column:
    """A column whose cells have one type keeps it."""
    values = [None if cell == "" else cell for cell in cells]
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str}:
        return mixed_column("", values, FROM_FILE)
    if kinds <= {int, float}:
        numbers = pa.array([value if value is None else float(value) for value in values], pa.float64())
        return column_of("", as_integers_if_whole(numbers))
    if kinds <= {date, datetime} or kinds == {bool}:
        return column_of("", values)
    return mixed_column("", values, FROM_WORKBOOK)
