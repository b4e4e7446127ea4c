"""The encoder, which turns a caller's table in any form into the typed table of a model's columns.

It matches the caller's columns to the model's, hands their cells to `row_encoding.py`, `arrow_encoding.py` or
`sequences.py`, and has `value_checks.py` check the result. A one-row prediction passes through here, and its cost is
counted in microseconds, so whatever depends only on the columns is worked out in the constructors.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import DataWarning, InputError, closest_name, quote, quote_all
from vicinal_models.core.schema import Column, match_names
from vicinal_models.core.table import RawTable, SequenceBlock, Table
from vicinal_models.data import sequences
from vicinal_models.data.arrow_encoding import ArrowEncoder
from vicinal_models.data.cell_readers import cell_reader, format_of
from vicinal_models.data.raw_column import RawColumn
from vicinal_models.data.row_encoding import RowEncoder
from vicinal_models.data.value_checks import ValueChecker

# A matrix of up to this many cells is read more quickly one cell at a time than through Arrow.
_MAX_CELLS_BY_ROW = 512


class Encoder:
    """The reader of every form of table, by the kinds, formats and categories of a model's columns.

    Columns are matched by name, or by position if the table has no names. A table with no names and `full_width`
    columns is taken to be laid out as the training table was, target included.
    """

    def __init__(self, columns: Sequence[Column], full_width: int | None = None) -> None:
        self.columns = columns
        # A model's callers send few different headers.
        self._match_columns = lru_cache(maxsize=8)(partial(_match_columns, columns, full_width))
        readers = [cell_reader(column) for column in columns]
        self._row_encoder = RowEncoder(columns, readers)
        self._arrow_encoder = ArrowEncoder(columns, readers)
        self._checker = ValueChecker(columns)
        self._is_matrix_already_encoded = all(
            column.kind == "numeric" and not format_of(column).missing for column in columns
        )

        self._sequence_indices = [index for index, column in enumerate(columns) if column.channels]
        self._scalar_indices = [index for index, column in enumerate(columns) if not column.channels]
        self._scalar_encoder = None
        if self._sequence_indices and self._scalar_indices:
            self._scalar_encoder = Encoder([columns[index] for index in self._scalar_indices])

    def encode(self, raw: RawTable) -> tuple[Table, list[DataWarning]]:
        """Return the typed table, which may share the caller's array, and warnings of unseen categories."""
        if self._sequence_indices:
            return self._encode_with_sequences(raw)
        names, cells, first_row = raw
        if isinstance(cells, np.ndarray):
            positions = self._match_columns(names, cells.shape[1])
            if self._is_matrix_already_encoded:
                selected = cells if isinstance(positions, range) else cells[:, positions]
                # Kernels would be compiled a second time for a read-only array.
                values = np.array(selected, np.float64, order="C", copy=None if selected.flags.writeable else True)
            elif cells.size <= _MAX_CELLS_BY_ROW:
                values = self._row_encoder.encode(cells.tolist(), positions, first_row)
            else:
                arrays = [pa.array(cells[:, position]) for position in positions]
                values = self._arrow_encoder.encode([RawColumn("", array, first_row=first_row) for array in arrays])
        elif isinstance(cells, list):
            positions = self._match_columns(names, len(cells[0]) if cells else len(names or self.columns))
            values = self._row_encoder.encode(cells, positions, first_row)
        else:
            positions = self._match_columns(names, cells.num_columns)
            values = self._arrow_encoder.encode([RawColumn.of(cells, position, first_row) for position in positions])
        return Table(self.columns, values), self._checker.check(values, raw, positions)

    def _encode_with_sequences(self, raw: RawTable) -> tuple[Table, list[DataWarning]]:
        sequence_columns = [self.columns[index] for index in self._sequence_indices]
        if isinstance(raw.cells, pa.Table):
            arrays, scalar_cells = self._split_arrow_table(raw)
        else:
            arrays, scalar_cells = self._split_rows(raw)
        lengths, steps = sequences.encode_sequences(sequence_columns, arrays, raw.first_row)

        values = np.empty((len(steps), len(self.columns)))
        values[:, self._sequence_indices] = lengths
        warnings: list[DataWarning] = []
        if self._scalar_encoder is not None:
            scalar_table, warnings = self._scalar_encoder.encode(RawTable(None, scalar_cells, raw.first_row))
            values[:, self._scalar_indices] = scalar_table.values
        channel_columns = np.repeat(self._sequence_indices, [column.channels for column in sequence_columns])
        return Table(self.columns, values, (SequenceBlock(steps, channel_columns),)), warnings

    def _split_arrow_table(self, raw: RawTable) -> tuple[list[pa.Array], pa.Table]:
        """Return an array for each sequence column, and a table of the other columns."""
        table: pa.Table = raw.cells
        positions = self._match_columns(raw.names, table.num_columns)
        arrays = [RawColumn.of(table, positions[index], allow_lists=True).cells for index in self._sequence_indices]
        return arrays, table.select([positions[index] for index in self._scalar_indices])

    def _split_rows(self, raw: RawTable) -> tuple[list[pa.Array], list[list[Any]]]:
        """Return an array for each sequence column, and the rows with only the other columns."""
        rows = raw.cells if isinstance(raw.cells, list) else raw.cells.tolist()
        positions = self._match_columns(raw.names, len(rows[0]) if rows else len(raw.names or self.columns))
        arrays = []
        for index in self._sequence_indices:
            cells = [row[positions[index]] for row in rows]
            arrays.append(sequences.lists_to_arrow(self.columns[index], cells, raw.first_row))
        scalar_rows = [[row[positions[index]] for index in self._scalar_indices] for row in rows]
        return arrays, scalar_rows


def encode_column(column: Column, raw: RawColumn) -> Array:
    """Read and check one column on its own, as a feature would be. Unseen categories get no warning."""
    values = ArrowEncoder([column], [cell_reader(column)]).encode([raw])
    source = RawTable(None, pa.table([raw.cells], [column.name]), raw.first_row)
    ValueChecker([column]).check(values, source, positions=[0])
    return values[:, 0]


def _match_columns(
    columns: Sequence[Column], full_width: int | None, names: tuple[str, ...] | None, width: int
) -> Sequence[int]:
    """Return the position of each of the model's columns in a caller's table that has these names and this width.

    The result is a `range` only if the table has no names and just the model's columns.
    """
    wanted = [column.name for column in columns]
    if names is None:
        if width == len(wanted):
            return range(width)
        if width != full_width:
            raise InputError(
                f"The table has {width} unnamed columns, but the model takes {len(wanted)}: "
                f"{quote_all(wanted)}. Send just those, in that order, or name the columns."
            )
        # These are the names that the training table's columns were given.
        names = tuple(f"x{position}" for position in range(width))

    positions = {name: position for position, name in enumerate(match_names(names, wanted))}
    absent = [name for name in wanted if name not in positions]
    if absent:
        closest = closest_name(absent[0], positions.keys() - set(wanted))
        hint = f"Is {quote(closest)} meant?" if closest else "Send null where a value is missing."
        raise InputError(f"The table lacks a column that the model needs: {quote_all(absent)}. {hint}", absent[0])
    return [positions[name] for name in wanted]
