"""Reading the input tensors of ModelInfer as a table. They are one matrix, or one tensor for each column."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from vicinal.errors import InvalidArgument
from vicinal.wire.arrow import build_column, build_table
from vicinal.wire.tables import check_size, check_unique_names
from vicinal.wire.values import Array
from vicinal_models.core.errors import quote
from vicinal_models.core.table import RawTable
from vicinal_models.storage.record import Record
from vicinal_server.open_inference.tensors import read_tensor

_FLOAT_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))
# Up to this size, plain rows are quicker to build and to encode than an Arrow table.
_MAX_CELLS_AS_ROWS = 200


def read_inputs(tensors: list[Any], raw_contents: list[bytes], record: Record) -> RawTable:
    """Return the rows in a request's tensors. `raw_contents` is empty if the tensors hold their own values."""
    if not tensors or len(raw_contents) not in (0, len(tensors)):
        raise InvalidArgument("Send one matrix, or a tensor for each column; and raw contents for all or for none.")
    if len(tensors) == 1:
        names_the_only_column = len(record.columns) == 1 and record.columns[0].name == tensors[0].name
        if not names_the_only_column:
            return _from_matrix(read_tensor(tensors[0], raw_contents[0] if raw_contents else None), record)
    return _from_columns(tensors, raw_contents, record)


def _from_matrix(array: Array, record: Record) -> RawTable:
    """Return the rows of one tensor, whose columns go by position."""
    is_one_sequence_column = len(record.columns) == 1 and record.columns[0].channels
    if is_one_sequence_column:
        return RawTable(None, _to_cells(["x0"], [array]))
    if array.ndim == 1 and len(record.columns) > 1:
        matrix = array.reshape(1, -1)
    else:
        # Further dimensions are flattened, so an image's pixels go row after row.
        matrix = array.reshape(len(array), math.prod(array.shape[1:]))
    check_size(*matrix.shape)
    if matrix.dtype in _FLOAT_DTYPES:
        return RawTable(None, matrix)
    names = [f"x{index}" for index in range(matrix.shape[1])]
    return RawTable(None, _to_cells(names, list(matrix.T)))


def _from_columns(tensors: list[Any], raw_contents: list[bytes], record: Record) -> RawTable:
    """Return the rows of tensors that are each named after a column."""
    check_size(1, len(tensors))
    names = check_unique_names(tuple(tensor.name for tensor in tensors))
    sequence_names = {column.name for column in record.columns if column.channels}
    arrays = [
        read_tensor(tensor, raw_contents[index] if raw_contents else None) for index, tensor in enumerate(tensors)
    ]
    rows = len(arrays[0])
    columns = []
    for name, array in zip(names, arrays, strict=True):
        is_sequence = name in sequence_names
        if len(array) != rows or (array.size != rows and not is_sequence):
            raise InvalidArgument(
                f"Input {quote(name)} has the shape {list(array.shape)}, but needs [{rows}] or [{rows}, 1].", name
            )
        columns.append(array if is_sequence else array.ravel())
    return RawTable(names, _to_cells(names, columns))


def _to_cells(names: Sequence[str], columns: list[Array]) -> list[list[Any]] | pa.Table:
    if sum(column.size for column in columns) <= _MAX_CELLS_AS_ROWS:
        return [list(row) for row in zip(*(column.tolist() for column in columns), strict=True)]
    arrow_columns = [
        build_column(name, column if column.ndim == 1 else column.tolist())
        for name, column in zip(names, columns, strict=True)
    ]
    return build_table(arrow_columns)
