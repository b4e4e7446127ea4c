"""This module reads delimited text with DuckDB. Every cell stays text, for the server to read by its format."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from vicinal.errors import InvalidArgument
from vicinal.files.database import connect_duckdb, fetch_tables, literal_path
from vicinal.files.dialect import Dialect
from vicinal.files.options import File, allows_quoting
from vicinal.files.stray_quotes import check_no_stray_quotes

# A file this small is read in one part, which takes one pass and not two.
_WHOLE_UP_TO_BYTES = 32 * 2**20
# How much of a file's start and end is checked for what would mislead DuckDB.
_HEAD_BYTES = 2**20
_TAIL_BYTES = 64

_is_empty_record = re.compile(r"[\s,;|]*").fullmatch
_ends_in_blank_line = re.compile(rb"(\n|\r(?!\n))[ \t]*[\r\n]\s*\Z|[\r\n][ \t]+\Z").search


class _RejectedLine(NamedTuple):
    """A line that DuckDB could not read."""

    number: int
    error_type: str
    reason: str
    text: str


class _FirstPass(NamedTuple):
    """The outcome of parsing every line of a file once."""

    # The file that was parsed, which may be a copy of the user's.
    path: Path
    # The cells if the file is read whole, and otherwise only their counts.
    table: pa.Table
    rejected: _RejectedLine | None


def read_cells(dialect: Dialect, file: File, temp_folder: Path, *, whole: bool) -> Iterator[pa.Table]:
    """Yield the cells below the header, as text, in one table or, unless `whole`, in parts.

    A line with too many or too few cells is reported before any part is yielded.
    """
    is_one_part = whole or dialect.path.stat().st_size <= _WHOLE_UP_TO_BYTES
    with connect_duckdb(file) as database:
        first_pass = _try_file_as_it_is(database, dialect, file, keep_cells=is_one_part)
        if first_pass is None:
            copy = _make_regular_copy(dialect, temp_folder)
            database.execute("DROP TABLE IF EXISTS reject_errors; DROP TABLE IF EXISTS reject_scans")
            first_pass = _parse_all_lines(database, dialect, file, copy, keep_cells=is_one_part)
        if first_pass.rejected is not None:
            raise _rejection_error(first_pass.rejected, file)

        parts: Iterable[pa.Table]
        if is_one_part:
            parts = [first_pass.table]
        else:
            # The only lines left for DuckDB to ignore are those of nothing but spaces.
            relation = _scan(database, dialect, file, first_pass.path, ignore_errors=True)
            parts = fetch_tables(relation, whole=False)
        for part in parts:
            # A caller who has set `quoting` has already said what the quotation marks mean.
            if file.quoting is None:
                check_no_stray_quotes(part, dialect, file)
            yield part


def _try_file_as_it_is(database: Any, dialect: Dialect, file: File, *, keep_cells: bool) -> _FirstPass | None:
    """Parse the file without copying it. Return None if it has a quirk that only a regular copy gets rid of."""
    import duckdb

    if not _is_regular(dialect):
        return None
    try:
        first_pass = _parse_all_lines(database, dialect, file, dialect.path, keep_cells=keep_cells)
    except duckdb.InvalidInputException:
        # DuckDB wants one kind of line ending, and a file that was appended to may have two.
        return None
    # An empty record may lack some of its separators, which the copy fills in.
    if first_pass.rejected is not None and _is_empty_record(first_pass.rejected.text):
        return None
    return first_pass


def _parse_all_lines(database: Any, dialect: Dialect, file: File, path: Path, *, keep_cells: bool) -> _FirstPass:
    """Parse the text at `path` to its end, to find the first line that cannot be read."""
    relation = _scan(database, dialect, file, path, store_rejects=True)
    if not keep_cells:
        # Counting every column makes DuckDB parse every cell, and takes no memory.
        relation = relation.aggregate("count(COLUMNS(*))")
    table = relation.to_arrow_table()
    return _FirstPass(path, table, _first_rejected_line(database))


def _scan(database: Any, dialect: Dialect, file: File, path: Path, **options: Any) -> Any:
    """Return a relation of the text at `path`, with nothing left for DuckDB to guess."""
    quote = '"' if allows_quoting(file) else ""
    if dialect.is_bare_na_missing:
        options |= {"na_values": ["", "NA"], "allow_quoted_nulls": False}
    return database.read_csv(
        literal_path(path),
        auto_detect=False,
        header=False,
        sep=dialect.separator,
        quotechar=quote,
        escapechar=quote,
        skiprows=dialect.lines_before_data,
        columns={f"c{index}": "VARCHAR" for index in range(dialect.layout.width)},
        hive_partitioning=False,
        compression="none",
        **options,
    )


def _first_rejected_line(database: Any) -> _RejectedLine | None:
    """Return the first line that a scan refused.

    A line of nothing but spaces is no record, and is passed over. One of nothing but separators is returned only if
    there is no other.
    """
    rows = database.sql(
        "SELECT line, error_type, error_message, csv_line FROM reject_errors "
        r"WHERE regexp_matches(csv_line, '[^ \r\n]') ORDER BY regexp_matches(csv_line, '^[\s,;|]*$'), line LIMIT 1"
    ).fetchall()
    return _RejectedLine(*rows[0]) if rows else None


def _rejection_error(line: _RejectedLine, file: File) -> Exception:
    """Return the exception that tells the user why a line was refused."""
    if "ENCODING" in line.error_type or "UNICODE" in line.error_type:
        # `read_parts` turns this into advice on the encoding, as it does for every reader.
        return UnicodeError()
    message = f"Cannot read {file}. Line {line.number} is {line.text.strip()[:80]!r}. {line.reason}"
    if "QUOTE" in line.error_type:
        message += " If its quotation marks are part of the text, set `quoting` to false (--no-quoting)."
    return InvalidArgument(message)


def _is_regular(dialect: Dialect) -> bool:
    """Tell whether DuckDB can be trusted with the file as it is.

    Its `skiprows` counts records, not lines, and skips the whole file after an odd quote or line ending. In a file of
    one column it takes every blank line for a record, also those at the end.
    """
    with dialect.path.open("rb") as file:
        head = b"".join(islice(file, dialect.lines_before_data + 1))[:_HEAD_BYTES]
        file.seek(max(dialect.path.stat().st_size - _TAIL_BYTES, 0))
        tail = file.read()
    if dialect.layout.width == 1 and _ends_in_blank_line(tail):
        return False
    line_endings = set(re.findall(rb"\r\n|\r|\n", head))
    if len(line_endings) > 1:
        return False
    skipped_lines = head.removeprefix(codecs.BOM_UTF8).splitlines()[: dialect.lines_before_data]
    return _has_plain_quotes(skipped_lines, dialect)


def _has_plain_quotes(lines: list[bytes], dialect: Dialect) -> bool:
    """Tell whether each cell of these lines is either wholly in quotation marks, or has none."""
    separator = re.escape(dialect.separator.encode())
    quoted_cell = rb'"(?:[^"]|"")*+"'
    bare_cell = rb'(?:(?!%s)[^"])*+' % separator
    cell = rb"(?:%s|%s)" % (quoted_cell, bare_cell)
    line_pattern = rb"%s(?:%s%s)*+" % (cell, separator, cell)
    return all(re.fullmatch(line_pattern, line) for line in lines)


def _make_regular_copy(dialect: Dialect, temp_folder: Path) -> Path:
    """Write a copy that DuckDB can be trusted with, and return its path.

    It has the same line numbers, one kind of line ending, all its separators in each empty record, and no blank lines
    at the end.
    """
    target = temp_folder / "regular"
    empty_record = dialect.separator * (dialect.layout.width - 1) + "\n"
    with dialect.path.open(encoding="utf-8-sig") as text, target.open("w", encoding="utf-8", newline="") as copy:
        # The lines above the records will be skipped, so a placeholder with no quotes stands in for each.
        copy.writelines("-\n" for _ in islice(text, dialect.lines_before_data))
        # Blank lines are written only once a line follows them.
        blank_lines = 0
        for line in text:
            if not line.strip(" \n"):
                blank_lines += 1
                continue
            record = empty_record if _is_empty_record(line) else line
            copy.write("\n" * blank_lines + record)
            blank_lines = 0
    return target
