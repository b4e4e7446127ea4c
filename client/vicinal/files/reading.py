"""This module reads a file of any kind into Arrow tables. Its content tells its kind, whatever it is called."""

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

import pyarrow as pa

from vicinal.errors import InvalidArgument
from vicinal.files.arff import read_arff
from vicinal.files.delimited import read_cells
from vicinal.files.dialect import find_dialect
from vicinal.files.format_1 import with_guessed_options
from vicinal.files.libsvm import is_libsvm, read_libsvm
from vicinal.files.options import ExpectedColumns, File, GetExpected, read_options
from vicinal.files.records import RecordsPart, to_records
from vicinal.files.typed import read_json, read_parquet
from vicinal.files.workbook import read_sheet
from vicinal_formats.format import ReadOptions
from vicinal_formats.metadata import with_options

# How much of a file's start is looked at to tell its kind.
_START_BYTES = 2**16
_GZIP_MAGIC = b"\x1f\x8b"
_PARQUET_MAGIC = b"PAR1"
# A zip archive, as .xlsx and .ods are, and a compound file, as .xls is.
_WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_is_json = re.compile(r'\s*(\[\s*)?\{\s*"').match
_is_arff = re.compile(r"(\s|%.*\n)*@relation\s", re.IGNORECASE).match


def read_parts(file: File, get_expected: GetExpected = ExpectedColumns, *, whole: bool = True) -> Iterator[RecordsPart]:
    """Yield the file as one part or, unless `whole`, in parts that fit in memory."""
    options = read_options(file.decimal, file.date_order, file.missing, file.first_index)
    try:
        with TemporaryDirectory(prefix="vicinal-") as folder_name:
            folder = Path(folder_name)
            path = _as_plain_file(file, folder)
            for part in _read_by_kind(file, path, folder, cache(get_expected), whole):
                yield part._replace(table=with_options(part.table, options))
    except UnicodeError:
        raise InvalidArgument(
            f"{file} is not {file.encoding or 'UTF-8'} text. Save it as CSV UTF-8, or set `encoding` (--encoding), "
            "such as cp1252 or utf-16."
        ) from None
    except (OSError, EOFError, zlib.error, pa.ArrowException, csv.Error) as error:
        raise InvalidArgument(f"Cannot read {file}: {getattr(error, 'strerror', None) or error}") from None


def _as_plain_file(file: File, folder: Path) -> Path:
    """Return the path of a file that can be read more than once. A pipe or a gzip file is first copied to `folder`."""
    path = Path(file.path).expanduser()
    is_stdin = str(file.path) == "-"
    if is_stdin or not path.is_file():
        piped = folder / "piped"
        with sys.stdin.buffer if is_stdin else path.open("rb") as pipe, piped.open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        path = piped
    if _read_start(path).startswith(_GZIP_MAGIC):
        unpacked = folder / "unpacked"
        with gzip.open(path) as packed, unpacked.open("wb") as copy:
            shutil.copyfileobj(packed, copy)
        path = unpacked
    return path


def _read_start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START_BYTES)


def _copy_as_utf8(path: Path, folder: Path, encoding: str) -> Path:
    """Write a copy of a text file in UTF-8, with no byte-order mark, and return its path."""
    target = folder / "utf8"
    try:
        with path.open(encoding=encoding) as text, target.open("w", encoding="utf-8", newline="") as copy:
            copy.writelines(text)
    except LookupError:
        raise InvalidArgument(f"There is no encoding {encoding!r}. Try cp1252, latin-1 or utf-16.") from None
    return target


def _read_by_kind(
    file: File, path: Path, folder: Path, get_expected: GetExpected, whole: bool
) -> Iterator[RecordsPart]:
    """Tell the kind of the file at `path`, and return the parts that its reader gives."""
    start = _read_start(path)
    if start.startswith(_PARQUET_MAGIC):
        return map(RecordsPart, read_parquet(path, whole))
    if start.startswith(_WORKBOOK_MAGICS):
        cells, layout = read_sheet(path, file, get_expected)
        return _adapt_to_format_1(to_records([cells], layout, file, get_expected), get_expected())

    if file.encoding:
        path = _copy_as_utf8(path, folder, file.encoding)
        start = _read_start(path)
    elif b"\0" in start:
        raise InvalidArgument(
            f"{file} has NUL bytes, so it is not UTF-8 text. If it is UTF-16, set `encoding` (--encoding)."
        )
    text = start.decode("utf-8-sig", errors="ignore").replace("\r", "\n")
    if _is_json(text):
        if start.startswith(codecs.BOM_UTF8) and not file.encoding:
            path = _copy_as_utf8(path, folder, "utf-8-sig")
        return map(RecordsPart, read_json(path, file, whole))
    if _is_arff(text):
        return map(RecordsPart, read_arff(path, file, whole))
    if is_libsvm(text) and not file.separator:
        return iter([RecordsPart(read_libsvm(path, file, get_expected()))])

    dialect = find_dialect(path, text, file, folder, get_expected)
    # The separator hints at the decimal mark. A file of one column shows none.
    shows_separator = not dialect.is_aligned and dialect.layout.width > 1
    hint = ReadOptions(separator=dialect.separator if shows_separator else None)
    parts = to_records(read_cells(dialect, file, folder, whole), dialect.layout, file, get_expected)
    parts_with_hint = (part._replace(table=with_options(part.table, hint)) for part in parts)
    return _adapt_to_format_1(parts_with_hint, get_expected())


def _adapt_to_format_1(parts: Iterator[RecordsPart], expected: ExpectedColumns) -> Iterator[RecordsPart]:
    return with_guessed_options(parts, expected) if expected.is_format_1 else parts
