"""This module joins the parts of a job's upload into the table or the file that was sent."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vicinal.errors import InvalidArgument
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import Cells, Names, read_table, to_arrow
from vicinal_server.registry import uploads
from vicinal_server.registry.database import Database


class UploadedTable(NamedTuple):
    """This is a job's input table, and whether its sender named the columns."""

    table: pa.Table
    has_names: bool


def load_table(database: Database, upload_id: str) -> UploadedTable:
    """Read an upload whose parts are tables with the same columns, and concatenate them."""
    names: Names = None
    pieces: list[Cells] = []
    row_count = 0
    for part in _read_parts(database, upload_id):
        if not part.HasField("table"):
            raise InvalidArgument("Each part of a training's upload must be a `table`.")
        part_names, cells = read_table(part.table, row_count)
        if pieces and (part_names != names or _layout(cells) != _layout(pieces[0])):
            raise InvalidArgument(
                f"The part that starts at row {row_count} has other columns than the first.", row=row_count
            )
        names = part_names
        pieces.append(cells)
        row_count += len(cells)

    if isinstance(pieces[0], list):
        # Lists of rows have no column types, and those must be inferred from all the rows at once.
        table = to_arrow(names, [row for piece in pieces for row in piece])
    else:
        table = pa.concat_tables(to_arrow(names, piece) for piece in pieces)
    return UploadedTable(table, has_names=names is not None)


def load_file(database: Database, upload_id: str) -> bytearray:
    """Read an upload whose parts are the pieces of one file."""
    data = bytearray()
    for part in _read_parts(database, upload_id):
        data += part.file
    return data


def _read_parts(database: Database, upload_id: str) -> Iterator[api.UploadRequest]:
    return map(api.UploadRequest.FromString, uploads.read_parts(database, upload_id))


def _layout(cells: Cells) -> tuple[object, object]:
    """Return what all parts of a table must share: their representation, and their width or column types."""
    if isinstance(cells, list):
        return list, len(cells[0])
    if isinstance(cells, np.ndarray):
        return cells.dtype.name, cells.shape[1]
    return pa.Table, cells.schema.types
