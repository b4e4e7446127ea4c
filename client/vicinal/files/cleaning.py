"""Undoing what people, spreadsheets and locales do to the cells of a delimited file."""

import re
from collections.abc import Collection
from functools import cache, reduce
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from vicinal.errors import InvalidArgument
from vicinal.files import dates, numbers
from vicinal.files.layout import Layout
from vicinal.files.options import Expect, File, folded
from vicinal.wire.arrow import FROM_FILE, ORIGIN, Column, table_of

_TOTALS = ("total", "totals", "grand total", "sum", "average")


class Cleaner:
    """For one file, whose first part settles its columns. Earlier parts tell how to read later ones."""

    def __init__(self, file: File, layout: Layout, expect: Expect, nominal: Collection[str]) -> None:
        self._file, self._layout, self._expect, self._nominal = file, layout, expect, nominal
        self._kept: list[int] | None = None
        self._marks: set[str] = set()
        self._orders: set[str] = set()

    def tidied(self, cells: pa.Table) -> pa.Table:
        """With its names, and without stray spaces, empty rows and columns, or repeats of the header."""
        columns, header = [_trimmed(column) for column in cells.columns], self._layout.header
        if self._kept is None:
            names = header or [""] * len(columns)
            self._kept = [at for at, name in enumerate(names) if name.strip(",; ") or _has_content(columns[at])]
            if header is None:
                needed = min(len(self._expect().schema), len(columns))
                self._kept = list(range(max(max(self._kept, default=0) + 1, needed)))
        elif any(_has_content(columns[at]) for at in set(range(len(columns))).difference(self._kept)):
            raise InvalidArgument(
                f"{self._file} has a column with no name that is empty at first. Name it, or delete it."
            )
        # pandas writes its row numbers under an empty name, and reads them back under this one.
        names = [f"x{at}" if header is None else header[at] or f"Unnamed: {at}" for at in self._kept]
        schema = pa.schema(pa.field(name, pa.string(), metadata={ORIGIN: FROM_FILE}) for name in names)
        table = pa.Table.from_arrays([columns[at] for at in self._kept], schema=schema)
        for row in [[""] * len(names), *([[header[at] for at in self._kept]] if header and len(names) > 1 else [])]:
            same = (pc.equal(column.fill_null(""), text) for column, text in zip(table.columns, row, strict=True))
            if (first := next(same, None)) is not None and pc.any(first).as_py():
                table = table.filter(pc.invert(reduce(pc.and_, same, first)))
        return table

    def respelt(self, table: pa.Table, is_named: bool) -> pa.Table:
        """With numbers and dates written plainly."""
        columns = dict(enumerate(table.columns))

        @cache
        def verbatim() -> set[int]:
            expected = self._expect()
            fixed, names = folded([*expected.verbatim, *self._nominal]), table.column_names
            meant = names if is_named else [*expected.schema, *names[len(expected.schema) :]]
            return {at for at, name in enumerate(meant) if name.strip().casefold() in fixed}

        days = [at for at, column in columns.items() if dates.are_dates(column) and at not in verbatim()]
        self._orders.update(*(dates.proven_orders(columns[at]) for at in days))
        order = self._file.date_order or (min(self._orders) if len(self._orders) == 1 else None)
        columns |= {at: dates.in_iso(columns[at], order) for at in days}

        dressed = [at for at, column in columns.items() if _is_dressed(column) and numbers.are_numbers(column)]
        if dressed or self._marks or self._file.decimal == "," or self._layout.separator == ";":
            figures = {
                at: column for at, column in columns.items() if numbers.are_numbers(column) and at not in verbatim()
            }
            figures |= {at: numbers.undressed(figures[at]) for at in dressed if at in figures}
            columns |= self._with_decimal_points(figures, dressed, table.column_names)
        return table_of([self._finished(*each) for each in zip(table.schema, columns.values(), strict=True)])

    def _with_decimal_points(
        self, columns: dict[int, pa.ChunkedArray], dressed: list[int], names: list[str]
    ) -> dict[int, pa.ChunkedArray]:
        """By the file's one mark. A lone comma among points is a typo, for the server to report."""
        proven = [
            numbers.proven_marks(own if at in dressed else own[: numbers.SAMPLE_ROWS]) for at, own in columns.items()
        ]
        self._marks.update(*proven)
        mark = self._file.decimal or (min(self._marks) if len(self._marks) == 1 else None)
        if not (mark or self._marks) and self._layout.separator == ";":
            for at, column in columns.items():
                for text in column.filter(pc.match_substring_regex(column, r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"))[:1]:
                    raise InvalidArgument(
                        f"Column {names[at]!r} has {text.as_py()!r}, and nothing in {self._file} shows whether the "
                        "point is decimal or marks thousands. Set `decimal` (--decimal) to '.' or ','.",
                        names[at],
                    )
        if mark is None:
            return columns
        return {
            at: numbers.with_decimal_point(own, mark) for at, own in columns.items() if mark == "," or at in dressed
        }

    def _finished(self, field: pa.Field, column: pa.ChunkedArray) -> Column:
        for mark in map(str, self._file.missing):
            zeros = r"(\.0*)?" * bool(re.fullmatch(r"-?\d+", mark))
            column = pc.if_else(pc.match_substring_regex(column, f"^{re.escape(mark)}{zeros}$"), None, column)
        if field.name in self._nominal:
            return pa.field(field.name, pa.dictionary(pa.int32(), pa.string())), column.dictionary_encode()
        return field, column


def _bytes_of(column: pa.ChunkedArray) -> list[bytes]:
    """Searching these is many times quicker than any search cell by cell."""
    return [chunk.buffers()[2].to_pybytes() for chunk in column.chunks if chunk.buffers()[2]]


def _is_dressed(column: pa.ChunkedArray) -> bool:
    is_marked = any(not data.isascii() or any(sign in data for sign in b", '$(") for data in _bytes_of(column))
    return is_marked or bool(pc.any(pc.ends_with(column[: numbers.SAMPLE_ROWS], "-")).as_py())


def _has_content(column: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.match_substring_regex(column, "[^,; ]")).as_py())


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without outer spaces, and with each accented letter spelt in one way."""
    content = _bytes_of(column)
    if all(data.isascii() for data in content):
        return (
            pc.ascii_trim_whitespace(column) if any(sign in data for data in content for sign in b" \t\r\n") else column
        )
    distinct = pc.unique(column)
    tidy = pa.array([text and normalize("NFC", text.strip()) for text in distinct.to_pylist()], column.type)
    return pc.take(tidy, pc.index_in(column, distinct))


def check_no_totals(table: pa.Table, file: File, rows: int) -> None:
    """A last row that sums up the others would be learned from, or predicted, like any of them."""
    if len(table) < 5:
        return
    first = table.column(0)
    label = first[-1].as_py() or ""
    if label.lower().rstrip(":") in _TOTALS and not pc.any(pc.equal(first[:-1], label)).as_py():
        raise InvalidArgument(
            f"The last row of {file} starts with {label!r}, and seems to sum up the others. Delete that row.",
            table.field(0).name,
            rows - 1,
        )
