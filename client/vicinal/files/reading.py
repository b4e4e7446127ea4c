"""This module reads a file of any format into Arrow tables. The format is detected from the content, not the name."""

import codecs
import csv
import gzip
import re
import shutil
import sys
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from vicinal.errors import InvalidArgument
from vicinal.files.arff import read_arff
from vicinal.files.delimited import read_cells
from vicinal.files.dialect import Dialect, find_dialect
from vicinal.files.format_1 import with_guessed_options
from vicinal.files.json_lines import read_json
from vicinal.files.libsvm import is_libsvm, read_libsvm
from vicinal.files.options import ExpectedColumns, File, GetExpected, is_standard_input, read_options
from vicinal.files.parquet import read_parquet
from vicinal.files.parts import RecordsPart
from vicinal.files.records import to_records
from vicinal.files.workbook import read_sheet
from vicinal_formats.format import ReadOptions

# How much of a file's start is looked at to detect its format.
_START_BYTES = 2**16
_GZIP_MAGIC = b"\x1f\x8b"
_PARQUET_MAGIC = b"PAR1"
# An .xlsx or .ods file is a zip archive, and an .xls file is an OLE compound file.
_WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_is_json = re.compile(r'\s*(\[\s*)?\{\s*"').match
_is_arff = re.compile(r"(\s|%.*\n)*@relation\s", re.IGNORECASE).match


def read_parts(file: File, get_expected: GetExpected, *, whole: bool) -> Iterator[RecordsPart]:
    """Yield the file as one part or, unless `whole`, in parts that fit in memory."""
    options = read_options(file.decimal, file.date_order, file.missing, file.first_index)
    try:
        with TemporaryDirectory(prefix="vicinal-") as temp_name:
            temp_folder = Path(temp_name)
            path = _as_plain_file(file, temp_folder)
            parts = _read_any_format(path, file, temp_folder, cache(get_expected), whole=whole)
            for part in parts:
                yield part.with_options(options)
    except UnicodeError:
        raise InvalidArgument(
            f"{file} is not {file.encoding or 'UTF-8'} text. Save it as CSV UTF-8, or set `encoding` (--encoding), "
            "such as cp1252 or utf-16."
        ) from None
    except (OSError, EOFError, zlib.error, pa.ArrowException, csv.Error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InvalidArgument(f"Cannot read {file}: {reason}") from None


def _read_any_format(
    path: Path, file: File, temp_folder: Path, get_expected: GetExpected, *, whole: bool
) -> Iterator[RecordsPart]:
    """Detect the format of the file at `path`, and return the parts that its reader gives."""
    start = _read_start(path)
    if start.startswith(_PARQUET_MAGIC):
        return map(RecordsPart, read_parquet(path, whole=whole))
    if start.startswith(_WORKBOOK_MAGICS):
        cells, layout = read_sheet(path, file, get_expected)
        parts = to_records([cells], layout, file, get_expected)
        return _adapt_to_format_1(parts, get_expected())

    # All the other formats are text, and their readers take only UTF-8.
    if file.encoding:
        path = _copy_as_utf8(path, temp_folder, file.encoding)
        start = _read_start(path)
    elif b"\0" in start:
        raise InvalidArgument(
            f"{file} has NUL bytes, so it is not UTF-8 text. If it is UTF-16, set `encoding` (--encoding)."
        )
    start_text = start.decode("utf-8-sig", errors="ignore").replace("\r", "\n")
    if _is_json(start_text):
        # DuckDB's reader of JSON does not skip a byte-order mark.
        if start.startswith(codecs.BOM_UTF8) and not file.encoding:
            path = _copy_as_utf8(path, temp_folder, "utf-8-sig")
        return map(RecordsPart, read_json(path, file, whole=whole))
    if _is_arff(start_text):
        return map(RecordsPart, read_arff(path, file, whole=whole))
    if is_libsvm(start_text) and not file.separator:
        table = read_libsvm(path, file, get_expected())
        return iter([RecordsPart(table)])

    dialect = find_dialect(path, start_text, file, temp_folder, get_expected)
    cell_parts = read_cells(dialect, file, temp_folder, whole=whole)
    parts = to_records(cell_parts, dialect.layout, file, get_expected)
    return _adapt_to_format_1(_with_separator_hint(parts, dialect), get_expected())


def _with_separator_hint(parts: Iterator[RecordsPart], dialect: Dialect) -> Iterator[RecordsPart]:
    """Pass the file's separator on to the server, where it hints at the decimal mark."""
    has_separator = not dialect.is_aligned and dialect.layout.width > 1
    hint = ReadOptions(separator=dialect.separator if has_separator else None)
    for part in parts:
        yield part.with_options(hint)


def _adapt_to_format_1(parts: Iterator[RecordsPart], expected: ExpectedColumns) -> Iterator[RecordsPart]:
    """Add the options that a version in storage format 1 needs. For any other version, the parts stay as they are."""
    if expected.is_format_1:
        return with_guessed_options(parts, expected)
    return parts


def _as_plain_file(file: File, temp_folder: Path) -> Path:
    """Return the path of a file that can be read more than once. A pipe is copied, and a gzip file is unpacked."""
    path = Path(file.path).expanduser()
    if is_standard_input(file):
        with sys.stdin.buffer as pipe:
            path = _save_stream(pipe, temp_folder / "piped")
    elif not path.is_file():
        with path.open("rb") as pipe:
            path = _save_stream(pipe, temp_folder / "piped")
    if _read_start(path).startswith(_GZIP_MAGIC):
        with gzip.open(path) as unpacked:
            path = _save_stream(unpacked, temp_folder / "unpacked")
    return path


def _save_stream(stream: Any, target: Path) -> Path:
    """Copy a binary stream to the file `target`, and return that path."""
    with target.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return target


def _read_start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START_BYTES)


def _copy_as_utf8(path: Path, temp_folder: Path, encoding: str) -> Path:
    """Write a copy of a text file in UTF-8, with no byte-order mark, and return its path."""
    target = temp_folder / "utf8"
    try:
        with path.open(encoding=encoding) as text, target.open("w", encoding="utf-8", newline="") as copy:
            copy.writelines(text)
    except LookupError:
        raise InvalidArgument(f"There is no encoding {encoding!r}. Try cp1252, latin-1 or utf-16.") from None
    return target
