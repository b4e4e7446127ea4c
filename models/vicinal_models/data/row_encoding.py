"""Encoding rows of Python values one cell at a time, which is the quickest way for a small request."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vicinal_formats.format import Unreadable
from vicinal_formats.number_columns import Marks
from vicinal_formats.numbers import AmbiguousNumber
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.pacing import with_checkpoints
from vicinal_models.core.errors import cell_error
from vicinal_models.core.schema import Column
from vicinal_models.data import decimal_marks
from vicinal_models.data.cell_readers import CellReader, format_of, number_reader

_MIN_ROWS_FOR_CHECKPOINTS = 16


class RowEncoder:
    """The encoder for rows of Python values. `readers` has one reader for each column."""

    def __init__(self, columns: Sequence[Column], readers: list[CellReader]) -> None:
        self._columns = columns
        self._readers = readers

    def encode(
        self,
        rows: list[list[Any]],
        positions: Sequence[int],
        first_row: int,
        resolved_readers: list[CellReader] | None = None,
    ) -> Array:
        """Return float64 of (rows, columns). `positions` has each column's position in a row.

        Ambiguous numbers are rare, so the rows are first read as if they had none. If one turns up, they are read
        again with `resolved_readers`.
        """
        readers = resolved_readers or self._readers
        values: list[float] = []
        try:
            for row in rows if len(rows) < _MIN_ROWS_FOR_CHECKPOINTS else with_checkpoints(rows):
                for read, position in zip(readers, positions, strict=False):
                    values.append(read(row[position]))
        except Unreadable as reason:
            if isinstance(reason, AmbiguousNumber) and resolved_readers is None:
                return self.encode(rows, positions, first_row, self._resolve_decimal_marks(rows, positions))
            # The bad cell is the one after the last that was read.
            bad_row, bad_column = divmod(len(values), len(self._columns))
            cell = rows[bad_row][positions[bad_column]]
            raise cell_error(self._columns[bad_column].name, first_row + bad_row, cell, str(reason)) from None
        return np.array(values, np.float64).reshape(len(rows), len(self._columns))

    def _resolve_decimal_marks(self, rows: list[list[Any]], positions: Sequence[int]) -> list[CellReader]:
        """Return readers that also take ambiguous numbers, in each column whose decimal mark these rows confirm."""
        numeric_indices = [index for index, column in enumerate(self._columns) if column.kind == "numeric"]
        formats = [format_of(self._columns[index]) for index in numeric_indices]
        column_marks = [Marks.of(_distinct_texts(rows, positions[index])) for index in numeric_indices]
        decimals = decimal_marks.resolve_for_request(formats, column_marks, separator=None)

        readers = list(self._readers)
        for index, format, marks, decimal in zip(numeric_indices, formats, column_marks, decimals, strict=True):
            if marks.ambiguous:
                readers[index] = number_reader(replace(format, decimal=decimal))
        return readers


def _distinct_texts(rows: list[list[Any]], position: int) -> set[str]:
    return {row[position] for row in rows if isinstance(row[position], str)}
