"""This module writes tables as CSV, Parquet or JSON Lines, one part at a time."""

import csv
import io
import json
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from vicinal._terminal import escape_if_terminal
from vicinal.errors import InvalidArgument
from vicinal.files.atomic import atomic_write

_FORMATS_BY_SUFFIX = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    "": "csv",
}
# A spreadsheet runs a cell that starts like this as a formula (CSV injection), unless it is just a signed number.
_FORMULA = r"^([=@\t\r]|[+-].)"
_SIGNED_NUMBER = r"^[+-][0-9.,]+([eE][+-]?[0-9]+)?$"
# A semicolon or a tab would start a new cell in some spreadsheets.
_NEEDS_QUOTES = '[",;\t\r\n]'
_CSV_BATCH_ROWS = 16384
_JSON_BATCH_ROWS = 8192


def write_tables(tables: Iterable[pa.Table], output: Any, format: str | None = None) -> None:
    """Write the tables, one after another, to a path or a binary file.

    By default, the format follows a path's suffix, and is CSV for a file.
    """
    is_path = isinstance(output, str | os.PathLike)
    if not format:
        suffix = Path(output).suffix.lower() if is_path else ""
        format = _FORMATS_BY_SUFFIX.get(suffix)
    if format not in _WRITERS:
        raise InvalidArgument(f"The output's `format` (--format) must be one of {', '.join(_WRITERS)}.")
    write = _WRITERS[format]
    try:
        if is_path:
            with atomic_write(output) as file:
                write(iter(tables), file)
        else:
            write(iter(tables), escape_if_terminal(output))
    except pa.ArrowException as error:
        raise InvalidArgument(f"The output cannot be written as {format}: {error}") from None


def _write_csv(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    import pyarrow.csv

    for index, table in enumerate(tables):
        if index == 0:
            file.write(_csv_header(table.column_names))
        columns = []
        # Arrow quotes either every text cell or none, so a table gets quotes only if some cell needs them.
        quoting_style = "none"
        for column in table.columns:
            may_hold_text = column.type in (pa.string(), pa.large_string()) or pa.types.is_dictionary(column.type)
            if may_hold_text:
                column = _escape_formulas(column.cast(pa.string()))
                if pc.any(pc.match_substring_regex(column, _NEEDS_QUOTES)).as_py():
                    quoting_style = "needed"
            columns.append(column)
        options = pyarrow.csv.WriteOptions(
            include_header=False, quoting_style=quoting_style, batch_size=_CSV_BATCH_ROWS
        )
        pyarrow.csv.write_csv(pa.table(columns, table.column_names), file, options)


def _csv_header(names: list[str]) -> bytes:
    """Return the header line. Arrow would put every name in quotes, and this quotes only those that need it."""
    line = io.StringIO()
    csv.writer(line).writerow(_escape_formulas(pa.array(names)).to_pylist())
    return line.getvalue().removesuffix("\r\n").encode() + b"\n"


def _escape_formulas(texts: Any) -> Any:
    """Put an apostrophe before each text that a spreadsheet would otherwise run as a formula."""
    is_formula = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _SIGNED_NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)


def _write_parquet(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    import pyarrow.parquet

    first = next(tables)
    # The metadata is what the readers tell the server, and means nothing to other programs.
    schema = pa.schema(field.remove_metadata() for field in first.schema)
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(schema))


def _write_json_lines(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    for table in tables:
        columns = [_null_unless_finite(column) for column in table.columns]
        for batch in pa.table(columns, table.column_names).to_batches(_JSON_BATCH_ROWS):
            file.write("".join([f"{encode(row)}\n" for row in batch.to_pylist()]).encode())


def _null_unless_finite(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Replace NaN and infinity with null, since JSON has neither."""
    if not pa.types.is_floating(column.type):
        return column
    return pc.if_else(pc.is_finite(column), column, None)


_WRITERS: dict[str, Callable[[Iterator[pa.Table], BinaryIO], None]] = {
    "csv": _write_csv,
    "parquet": _write_parquet,
    "jsonl": _write_json_lines,
}
