"""Tables out: as CSV, Parquet or JSON Lines, a part at a time."""

import csv
import io
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from vicinal._terminal import guarded
from vicinal.errors import InvalidArgument

_FORMULA = r"^([=@\t\r]|[+-].)"
_SIGNED_NUMBER = r"^[+-][0-9.,]+([eE][+-]?[0-9]+)?$"
_SUFFIXES = {".parquet": "parquet", ".pq": "parquet", ".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", "": "csv"}


@contextmanager
def whole_or_not_at_all(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    target = Path(path).expanduser()
    try:
        # A device or a pipe is written to, and not replaced.
        if target.exists() and not target.is_file():
            with target.open("wb") as file:
                yield guarded(file)
            return
        with TemporaryDirectory(prefix=".vicinal-", dir=target.resolve().parent) as folder:
            with Path(folder, "partial").open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            Path(folder, "partial").replace(target.resolve())
    except OSError as error:
        raise InvalidArgument(f"Cannot write {target}: {error.strerror}.") from None


def write_tables(tables: Iterable[pa.Table], output: Any, format: str | None = None) -> None:
    """`output` is a path, or a binary file."""
    is_path = isinstance(output, str | os.PathLike)
    format = format or (_SUFFIXES.get(Path(output).suffix.lower()) if is_path else "csv")
    if format not in _WRITERS:
        raise InvalidArgument(f"The output's `format` (--format) must be one of {', '.join(_WRITERS)}.")
    try:
        if is_path:
            with whole_or_not_at_all(output) as file:
                _WRITERS[format](iter(tables), file)
        else:
            _WRITERS[format](iter(tables), guarded(output))
    except pa.ArrowException as error:
        raise InvalidArgument(f"The output cannot be written as {format}: {error}") from None


def _kept_as_text(array: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    runs = pc.and_not(pc.match_substring_regex(array, _FORMULA), pc.match_substring_regex(array, _SIGNED_NUMBER))
    return pc.if_else(runs, pc.binary_join_element_wise("'", array, ""), array)


def _csv(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    import pyarrow.csv

    for number, table in enumerate(tables):
        if number == 0:
            csv.writer(header := io.StringIO()).writerow(_kept_as_text(pa.array(table.column_names)).to_pylist())
            file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
        columns, quoting = table.columns, "none"
        for place, column in enumerate(columns):
            if (
                pa.types.is_string(column.type)
                or column.type == pa.large_string()
                or pa.types.is_dictionary(column.type)
            ):
                columns[place] = _kept_as_text(column.cast(pa.string()))
                # A semicolon or a tab would start a new cell in some spreadsheets.
                if pc.any(pc.match_substring_regex(columns[place], '[",;\t\r\n]')).as_py():
                    quoting = "needed"
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting, batch_size=16384)
        pyarrow.csv.write_csv(pa.table(columns, table.column_names), file, options)


def _parquet(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    import pyarrow.parquet

    first = next(tables)
    schema = pa.schema(field.remove_metadata() for field in first.schema)
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(schema))


def _json_lines(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    for table in tables:
        # JSON has no NaN and no infinity.
        columns = [
            pc.if_else(pc.is_finite(own), own, None) if pa.types.is_floating(own.type) else own for own in table.columns
        ]
        for batch in pa.table(columns, table.column_names).to_batches(8192):
            file.write("".join([f"{encode(row)}\n" for row in batch.to_pylist()]).encode())


_WRITERS: dict[str, Callable[[Iterator[pa.Table], BinaryIO], None]] = {
    "csv": _csv,
    "parquet": _parquet,
    "jsonl": _json_lines,
}
