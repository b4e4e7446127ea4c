"""This module reads delimited text with DuckDB. Every cell stays text, for the server to read by its format."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from glob import escape
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from vicinal.errors import InvalidArgument
from vicinal.files.dialect import Dialect
from vicinal.files.options import File
from vicinal.files.stray_quotes import check_no_stray_quotes

CELLS_IN_A_PART = 2**21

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


@contextmanager
def connect_duckdb(file: File) -> Iterator[Any]:
    """Yield a DuckDB connection that fetches no extensions, and report its errors as faults of the file."""
    import duckdb

    config: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    try:
        with duckdb.connect(config=config) as database:
            database.execute("SET enable_progress_bar = false")
            yield database
    except duckdb.Error as error:
        raise InvalidArgument(f"Cannot read {file}: {str(error).splitlines()[0]}") from None


def literal_path(path: Path) -> str:
    """Return the path in a form that DuckDB takes for neither a pattern nor a URL."""
    return escape(str(path.resolve()))


def fetch_tables(relation: Any, whole: bool) -> Iterator[pa.Table]:
    """Yield the rows of a DuckDB relation as one table or, unless `whole`, in parts."""
    if whole:
        yield relation.to_arrow_table()
    else:
        for batch in relation.to_arrow_reader(max(CELLS_IN_A_PART // len(relation.columns), 1)):
            yield pa.table(batch)


def read_cells(dialect: Dialect, file: File, folder: Path, whole: bool) -> Iterator[pa.Table]:
    """Yield the cells below the header, as text, in one table or in parts.

    A line with too many or too few cells is reported before any part is yielded. `folder` is for temporary files.
    """
    import duckdb

    whole = whole or dialect.path.stat().st_size <= _WHOLE_UP_TO_BYTES
    with connect_duckdb(file) as database:

        def first_pass() -> tuple[pa.Table, _RejectedLine | None]:
            """Parse every line. Unless the file is read whole, the table only counts the cells."""
            relation = _scan(database, dialect, file, path, store_rejects=True)
            if not whole:
                relation = relation.aggregate("count(COLUMNS(*))")
            table = relation.to_arrow_table()
            return table, _first_rejected_line(database)

        path = dialect.path
        table = None
        rejected = None
        if _is_regular(dialect):
            # DuckDB wants one kind of line ending, and a file that was appended to may have two.
            with suppress(duckdb.InvalidInputException):
                table, rejected = first_pass()
        if table is None or (rejected is not None and _is_empty_record(rejected.text)):
            path = _make_regular_copy(dialect, folder)
            database.execute("DROP TABLE IF EXISTS reject_errors; DROP TABLE IF EXISTS reject_scans")
            table, rejected = first_pass()
        if rejected is not None:
            raise _rejection_error(rejected, file)

        parts = [table] if whole else fetch_tables(_scan(database, dialect, file, path, ignore_errors=True), whole)
        for part in parts:
            if file.quoting is None:
                check_no_stray_quotes(part, dialect, file)
            yield part


def _scan(database: Any, dialect: Dialect, file: File, path: Path, **options: Any) -> Any:
    """Return a relation of the text at `path`, with nothing left for DuckDB to guess."""
    quote = "" if file.quoting is False else '"'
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
    separator = re.escape(dialect.separator.encode())
    # A cell is either wholly in quotes, or has none.
    cell_pattern = rb'(?:"(?:[^"]|"")*+"|(?:(?!%s)[^"])*+)' % separator
    line_pattern = rb"%s(?:%s%s)*+" % (cell_pattern, separator, cell_pattern)
    skipped_lines = head.removeprefix(codecs.BOM_UTF8).splitlines()[: dialect.lines_before_data]
    has_plain_quotes = all(re.fullmatch(line_pattern, line) for line in skipped_lines)
    line_endings = set(re.findall(rb"\r\n|\r|\n", head))
    return has_plain_quotes and len(line_endings) <= 1


def _make_regular_copy(dialect: Dialect, folder: Path) -> Path:
    """Write a copy that DuckDB can be trusted with, and return its path.

    It has the same line numbers, one kind of line ending, all its separators in each empty record, and no blank lines
    at the end.
    """
    target = folder / "regular"
    empty_record = dialect.separator * (dialect.layout.width - 1) + "\n"
    with dialect.path.open(encoding="utf-8-sig") as text, target.open("w", encoding="utf-8", newline="") as copy:
        copy.writelines("-\n" for _ in islice(text, dialect.lines_before_data))
        blank_lines = 0
        for line in text:
            if not line.strip(" \n"):
                blank_lines += 1
                continue
            copy.write("\n" * blank_lines + (empty_record if _is_empty_record(line) else line))
            blank_lines = 0
    return target
