"""This module writes and reads a table, which travels in one of three forms.

Plain rows are lists of Python values, and are quickest for a few cells. A matrix is a 2-D array of floats. Arrow suits
everything else. In Python, the type of a table's `Cells` says which form it has.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from vicinal.errors import InvalidArgument, ResourceExhausted
from vicinal.v1 import table_pb2
from vicinal.wire.arrow import build_column, build_table, check_width, read_ipc, write_ipc
from vicinal.wire.values import UNSET_ADVICE, Array, read_array, read_value, write_array, write_scalars

# The columns' names, or None if the columns go by position.
Names = tuple[str, ...] | None
type Cells = list[list[Any]] | Array | pa.Table
# A wrapper for the iterable of a loop over plain rows. Such a loop is slow, so the server passes a wrapper that lets
# it pause or stop between rows. Others pass `iter`.
Loop = Callable[[Iterable[Any]], Iterable[Any]]

MAX_MESSAGE_BYTES = 64 * 2**20
# The limit for one message. Arrow can declare far more cells than it has bytes.
MAX_CELLS = 2**24
# What a cell counts for against the limit on an upload: the size of a float64.
BYTES_PER_CELL = 8

_SCALAR_KINDS = frozenset(("number", "text", "integer", "boolean"))
_MATRIX_TYPES = (table_pb2.Array.FLOAT64, table_pb2.Array.FLOAT32)
# A matrix is transposed in strips of about this many cells, which stay in the CPU's cache.
_STRIP_CELLS = 2**15
_MIN_STRIP_ROWS = 64


def write_table(message: table_pb2.Table, names: Names, cells: Cells) -> None:
    """Write a table in the form that its cells have."""
    if isinstance(cells, pa.Table):
        message.arrow = write_ipc(cells)
        message.by_position = names is None
        return
    if names:
        message.columns.extend(names)
    if isinstance(cells, list):
        for row in cells:
            write_scalars(message.rows.add().values, row)
    else:
        write_array(message.matrix, cells)


def read_table(message: table_pb2.Table, first_row: int = 0, loop: Loop = iter) -> tuple[Names, Cells]:
    """Read and check a caller's table, and return its names and cells. Errors number its rows from `first_row`."""
    names: Names = tuple(message.columns[:]) or None
    rows = message.rows
    arrow = message.arrow
    has_matrix = message.HasField("matrix")
    if (arrow and rows) or (has_matrix and (arrow or rows)):
        raise InvalidArgument("The table has more than one of `rows`, `matrix` and `arrow`. Send one.")
    cells: Cells
    if has_matrix:
        matrix = message.matrix
        if matrix.type not in _MATRIX_TYPES or len(matrix.shape) != 2:
            raise InvalidArgument("`matrix` must be FLOAT64 or FLOAT32, with the shape [rows, columns].")
        cells = read_array(matrix)
        check_size(*cells.shape)
        if names and len(names) != cells.shape[1]:
            raise InvalidArgument(f"The matrix has {cells.shape[1]} columns, but {len(names)} are named.")
    elif rows:
        width = len(names or rows[0].values)
        check_size(len(rows), width)
        cells = [_read_row(row.values, first_row + index, names, width) for index, row in loop(enumerate(rows))]
    elif arrow:
        cells = read_ipc(arrow)
        check_size(*cells.shape)
        names = None if message.by_position else tuple(cells.column_names)
    else:
        raise InvalidArgument("The table has no rows. Send `rows`, `matrix` or `arrow`.")
    if names:
        check_unique_names(names)
    return names, cells


def check_unique_names(names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names, unless two columns have the same one."""
    if len(set(names)) < len(names):
        counts = Counter(names)
        repeated = max(names, key=counts.__getitem__)
        raise InvalidArgument(f"Two columns are named {repeated[:60]!r}. Rename one.", repeated)
    return names


def expanded_bytes(message: table_pb2.Table) -> int:
    """Return the bytes that a table takes as float64. A few bytes of Arrow can declare millions of cells."""
    arrow = message.arrow
    if arrow:
        shape = read_ipc(arrow, validate=False).shape
    elif message.matrix.shape:
        shape = message.matrix.shape[:2]
    elif message.rows:
        shape = (len(message.rows), len(message.rows[0].values))
    else:
        return 0
    return BYTES_PER_CELL * math.prod(shape)


def check_size(rows: int, columns: int) -> None:
    """Refuse a table that is too large for one message."""
    check_width(columns)
    if rows * max(columns, 1) > MAX_CELLS:
        raise ResourceExhausted(
            f"The table has {rows:,} x {columns:,} cells; one message may hold {MAX_CELLS:,}. Send it in parts."
        )


def _read_row(values: Sequence[table_pb2.Value], index: int, names: Names, width: int) -> list[Any]:
    """Return the Python values in the plain row that has this index."""
    check_row_width(len(values), width, index)
    row: list[Any] = []
    for value in values[:]:
        kind = value.WhichOneof("kind")
        if kind in _SCALAR_KINDS:
            row.append(getattr(value, kind))
        elif kind == "null":
            row.append(None)
        elif kind == "list":
            row.append(read_value(value, f"In row {index} (counting from 0), a value"))
        else:
            column = names[len(row)] if names else f"x{len(row)}"
            fault = UNSET_ADVICE if kind is None else f"is a {kind}, but a cell holds one value."
            raise InvalidArgument(
                f"Column {column[:60]!r}, row {index} (counting from 0): the value {fault}", column, index
            )
    return row


def check_row_width(found: int, width: int, row: int) -> None:
    """Refuse the row with this index, if the number of values `found` in it is not the table's `width`."""
    if found != width:
        raise InvalidArgument(
            f"Row {row} (counting from 0) has {found} values, but the table has {width} columns. "
            "Send null where a value is missing.",
            row=row,
        )


def to_arrow(names: Names, cells: Cells) -> pa.Table:
    """Return a table of any form as Arrow. Unnamed columns are called x0, x1 and so on."""
    if isinstance(cells, pa.Table):
        return cells if names else cells.rename_columns(position_names(cells.num_columns))
    columns: Any
    if isinstance(cells, np.ndarray):
        columns = _transpose(cells)
        holds_floats = cells.dtype in (np.float64, np.float32)
    else:
        columns = list(zip(*cells, strict=True))
        holds_floats = False
    column_names = list(names or position_names(len(columns)))
    if holds_floats:
        # NaN already means missing. `build_column` would look for it, which takes longer than all the rest.
        return pa.table([pa.array(values) for values in columns], column_names)
    return build_table([build_column(name, values) for name, values in zip(column_names, columns, strict=False)])


def _transpose(matrix: Array) -> Array:
    """Return a contiguous copy of the matrix's transpose."""
    columns = np.empty(matrix.shape[::-1], matrix.dtype)
    strip_rows = max(_STRIP_CELLS // max(matrix.shape[1], 1), _MIN_STRIP_ROWS)
    for start in range(0, len(matrix), strip_rows):
        columns[:, start : start + strip_rows] = matrix[start : start + strip_rows].T
    return columns


def position_names(count: int) -> list[str]:
    """Return the names that stand in for those of unnamed columns."""
    return [f"x{index}" for index in range(count)]
