"""From a file of any kind to Arrow tables. Its content tells its kind, whatever it is called."""

import csv
import gzip
import re
import shutil
import sys
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa

from vicinal.errors import InvalidArgument
from vicinal.files import formats
from vicinal.files.cleaning import Cleaner, check_no_totals
from vicinal.files.delimited import read_cells, with_plain_lines
from vicinal.files.layout import find_layout
from vicinal.files.options import Expect, Expected, File
from vicinal.wire.tables import position_names

_is_json = re.compile(r'\s*(\[\s*)?\{\s*"').match
_is_arff = re.compile(r"(\s|%.*\n)*@relation\s", re.IGNORECASE).match
_is_libsvm = re.compile(r"(\s*#.*\n)*\s*[-+]?\d[\d.eE+-]*( +qid:\d+)?([ \t]+\d+:[-+.\deE]+){1,3}(\s|$)").match


class Part(NamedTuple):
    table: pa.Table
    is_named: bool
    # The same rows, with numbers and dates as the file spells them.
    written: pa.Table


def read_parts(file: File, expect: Expect = Expected, *, whole: bool = True) -> Iterator[Part]:
    """The file as one part or, unless `whole`, in parts that suit the memory."""
    try:
        with TemporaryDirectory(prefix="vicinal-") as folder:
            yield from _parts(file, _unpacked(file, Path(folder)), Path(folder), cache(expect), whole)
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
    start, nominal = _start(path), set[str]()
    is_parquet, is_workbook = start.startswith(b"PAR1"), start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
    if file.encoding and not (is_parquet or is_workbook):
        start = _start(path := with_plain_lines(path, folder, file.encoding))
    elif b"\0" in start and not (is_parquet or is_workbook):
        raise InvalidArgument(
            f"{file} has NUL bytes, so it is not UTF-8 text. If it is UTF-16, set `encoding` (--encoding)."
        )
    text = start.decode("utf-8-sig", errors="ignore").replace("\r", "\n")
    if is_parquet or _is_json(text) or (_is_libsvm(text) and not file.separator):
        if file.missing:
            raise InvalidArgument(f"`missing` is for delimited text and spreadsheets, which {file} is not.")
        if is_parquet:
            tables = formats.parquet(path, whole)
        elif _is_json(text):
            tables = formats.json_lines(with_plain_lines(path, folder) if start[0] > 127 else path, file, whole)
        else:
            tables = formats.libsvm(path, file, expect())
        yield from (Part(table, True, table) for table in tables)
        return
    if is_workbook:
        path, file = formats.workbook_as_csv(path, file, folder), replace(file, separator=",")
    elif _is_arff(text):
        (path, nominal), file = formats.arff_as_csv(path, file, folder), replace(file, separator=",", header=True)
    path, layout = find_layout(path, file, folder, expect)
    cleaner, rows, last = Cleaner(file, layout, expect, nominal), 0, None
    for cells in read_cells(path, file, layout, folder, whole):
        if last is not None and len(last.table):
            yield last
        written = cleaner.tidied(cells)
        is_named = layout.header is not None or _has_training_layout(written.num_columns, expect())
        if len(written) or last is None:
            last, rows = Part(cleaner.respelt(written, is_named), is_named, written), rows + len(written)
        else:
            last = last._replace(table=last.table[:0], written=last.written[:0])
    assert last is not None
    check_no_totals(last.written, file, rows)
    yield last


def _has_training_layout(width: int, expected: Expected) -> bool:
    """Whether a file with no header has all the columns of one that the model was trained on, its target too."""
    names, known = position_names(width), {*expected.schema, expected.target}
    return len(known) > 1 and known <= set(names) and names[-1] in known
