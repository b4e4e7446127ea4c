"""From a file of any kind to Arrow tables. Its content tells its kind, whatever it is called."""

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
from vicinal.files import typed
from vicinal.files.arff import read_arff
from vicinal.files.delimited import as_utf8, read_cells
from vicinal.files.dialect import find_dialect
from vicinal.files.format_1 import with_guessed_options
from vicinal.files.libsvm import is_libsvm, read_libsvm
from vicinal.files.options import Expect, Expected, File, read_options
from vicinal.files.records import Part, records
from vicinal.files.workbook import read_sheet
from vicinal_formats.format import ReadOptions
from vicinal_formats.metadata import with_options

_is_json = re.compile(r'\s*(\[\s*)?\{\s*"').match
_is_arff = re.compile(r"(\s|%.*\n)*@relation\s", re.IGNORECASE).match


def read_parts(file: File, expect: Expect = Expected, *, whole: bool = True) -> Iterator[Part]:
    """The file as one part or, unless `whole`, in parts that suit the memory."""
    options = read_options(file.decimal, file.date_order, file.missing, file.first_index)
    try:
        with TemporaryDirectory(prefix="vicinal-") as folder:
            for part in _parts(file, _unpacked(file, Path(folder)), Path(folder), cache(expect), whole):
                yield part._replace(table=with_options(part.table, options))
    except UnicodeError:
        raise InvalidArgument(
            f"{file} is not {file.encoding or 'UTF-8'} text. Save it as CSV UTF-8, or set `encoding` (--encoding), "
            "such as cp1252 or utf-16."
        ) from None
    except (OSError, EOFError, zlib.error, pa.ArrowException, csv.Error) as error:
        raise InvalidArgument(f"Cannot read {file}: {getattr(error, 'strerror', None) or error}") from None


def _unpacked(file: File, folder: Path) -> Path:
    """A plain file, since it is read more than once."""
    path, is_stdin = Path(file.path).expanduser(), str(file.path) == "-"
    if is_stdin or not path.is_file():
        with sys.stdin.buffer if is_stdin else path.open("rb") as pipe, (path := folder / "piped").open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
    if _start(path).startswith(b"\x1f\x8b"):
        with gzip.open(path) as packed, (path := folder / "unpacked").open("wb") as copy:
            shutil.copyfileobj(packed, copy)
    return path


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2**16)


def _parts(file: File, path: Path, folder: Path, expect: Expect, whole: bool) -> Iterator[Part]:
    start = _start(path)
    if start.startswith(b"PAR1"):
        return map(Part, typed.parquet(path, whole))
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        cells, layout = read_sheet(path, file, expect)
        return _for_version(records([cells], layout, file, expect), expect)

    if file.encoding:
        path = as_utf8(path, folder, file.encoding)
        start = _start(path)
    elif b"\0" in start:
        raise InvalidArgument(
            f"{file} has NUL bytes, so it is not UTF-8 text. If it is UTF-16, set `encoding` (--encoding)."
        )
    text = start.decode("utf-8-sig", errors="ignore").replace("\r", "\n")
    if _is_json(text):
        has_mark = start.startswith(codecs.BOM_UTF8) and not file.encoding
        return map(Part, typed.json_lines(as_utf8(path, folder) if has_mark else path, file, whole))
    if _is_arff(text):
        return map(Part, read_arff(path, file, whole))
    if is_libsvm(text) and not file.separator:
        return iter([Part(read_libsvm(path, file, expect()))])

    dialect = find_dialect(path, text, file, folder, expect)
    # A file of one column shows no separator.
    is_separated = not dialect.is_aligned and dialect.layout.width > 1
    hint = ReadOptions(separator=dialect.separator if is_separated else None)
    parts = records(read_cells(dialect, file, folder, whole), dialect.layout, file, expect)
    return _for_version((part._replace(table=with_options(part.table, hint)) for part in parts), expect)


def _for_version(parts: Iterator[Part], expect: Expect) -> Iterator[Part]:
    return with_guessed_options(parts, expect()) if expect().is_format_1 else parts
