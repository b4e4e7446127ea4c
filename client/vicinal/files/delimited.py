"""Delimited text, through DuckDB. Every cell stays text: the server reads it by its column's format."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from glob import escape
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from vicinal.errors import InvalidArgument
from vicinal.files.dialect import Dialect
from vicinal.files.options import File
from vicinal.files.stray_quotes import check_no_stray_quotes

CELLS_IN_A_PART = 2**21

_WHOLE_UP_TO_BYTES = 32 * 2**20
_is_empty_record = re.compile(r"[\s,;|]*").fullmatch


@contextmanager
def duck(file: File) -> Iterator[Any]:
    """A connection that fetches no extensions."""
    import duckdb

    try:
        with duckdb.connect(
            config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        ) as database:
            database.execute("SET enable_progress_bar = false")
            yield database
    except duckdb.Error as error:
        raise InvalidArgument(f"Cannot read {file}: {str(error).splitlines()[0]}") from None


def literal(path: Path) -> str:
    """So that DuckDB takes it for neither a pattern nor a URL."""
    return escape(str(path.resolve()))


def in_parts(rows: Any, whole: bool) -> Iterator[pa.Table]:
    if whole:
        yield rows.to_arrow_table()
    else:
        for batch in rows.to_arrow_reader(max(CELLS_IN_A_PART // len(rows.columns), 1)):
            yield pa.table(batch)


def as_utf8(path: Path, folder: Path, encoding: str = "utf-8-sig") -> Path:
    """A copy in UTF-8, with no byte-order mark."""
    target = folder / "utf8"
    try:
        with path.open(encoding=encoding) as text, target.open("w", encoding="utf-8", newline="") as copy:
            copy.writelines(text)
    except LookupError:
        raise InvalidArgument(f"There is no encoding {encoding!r}. Try cp1252, latin-1 or utf-16.") from None
    return target


def read_cells(dialect: Dialect, file: File, folder: Path, whole: bool) -> Iterator[pa.Table]:
    """The records, as text. A line with too many or too few cells is reported before any part is given."""
    import duckdb

    whole = whole or dialect.path.stat().st_size <= _WHOLE_UP_TO_BYTES
    quote = "" if file.quoting is False else '"'

    def scan(path: Path, **options: Any) -> Any:
        if dialect.is_bare_na_missing:
            options |= {"na_values": ["", "NA"], "allow_quoted_nulls": False}
        return database.read_csv(
            literal(path),
            auto_detect=False,
            header=False,
            sep=dialect.separator,
            quotechar=quote,
            escapechar=quote,
            skiprows=dialect.lines_before_data,
            columns={f"c{place}": "VARCHAR" for place in range(dialect.layout.width)},
            hive_partitioning=False,
            compression="none",
            **options,
        )

    def first_pass(path: Path) -> pa.Table:
        rows = scan(path, store_rejects=True)
        return (rows if whole else rows.aggregate("count(COLUMNS(*))")).to_arrow_table()

    def faults() -> list[Any]:
        """The first line that was refused. One of nothing but spaces is no record, and one of separators comes last."""
        return database.sql(
            "SELECT line, error_type, error_message, csv_line FROM reject_errors "
            r"WHERE regexp_matches(csv_line, '[^ \r\n]') ORDER BY regexp_matches(csv_line, '^[\s,;|]*$'), line LIMIT 1"
        ).fetchall()

    with duck(file) as database:
        path, table, refused = dialect.path, None, []
        if _is_regular(dialect):
            # DuckDB wants one kind of line ending, and a file that was appended to may have two.
            with suppress(duckdb.InvalidInputException):
                table, refused = first_pass(path), faults()
        if table is None or any(_is_empty_record(text) for *_, text in refused):
            path = _regular_copy(dialect, folder)
            database.execute("DROP TABLE IF EXISTS reject_errors; DROP TABLE IF EXISTS reject_scans")
            table, refused = first_pass(path), faults()
        for line, kind, reason, text in refused:
            if "ENCODING" in kind or "UNICODE" in kind:
                raise UnicodeError
            advice = " If its quotation marks are part of the text, set `quoting` to false (--no-quoting)."
            advice = advice if "QUOTE" in kind else ""
            raise InvalidArgument(f"Cannot read {file}. Line {line} is {text.strip()[:80]!r}. {reason}{advice}")
        for part in [table] if whole else in_parts(scan(path, ignore_errors=True), whole=False):
            if file.quoting is None:
                check_no_stray_quotes(part, dialect, file)
            yield part


def _is_regular(dialect: Dialect) -> bool:
    """Whether DuckDB can be trusted with the file as it is.

    Its `skiprows` counts records, not lines, and skips the whole file after an odd quote or line ending. In a file of
    one column it takes every blank line for a record, also those at the end.
    """
    with dialect.path.open("rb") as file:
        above = b"".join(islice(file, dialect.lines_before_data + 1))[: 2**20]
        file.seek(max(dialect.path.stat().st_size - 64, 0))
        ends_in_blank_line = re.search(rb"(\n|\r(?!\n))[ \t]*[\r\n]\s*\Z|[\r\n][ \t]+\Z", file.read())
    if dialect.layout.width == 1 and ends_in_blank_line:
        return False
    separator = re.escape(dialect.separator.encode())
    lines = above.removeprefix(codecs.BOM_UTF8).splitlines()[: dialect.lines_before_data]
    cell = rb'(?:"(?:[^"]|"")*+"|(?:(?!%s)[^"])*+)' % separator
    has_plain_quotes = all(re.fullmatch(rb"%s(?:%s%s)*+" % (cell, separator, cell), line) for line in lines)
    return has_plain_quotes and len(set(re.findall(rb"\r\n|\r|\n", above))) <= 1


def _regular_copy(dialect: Dialect, folder: Path) -> Path:
    """A copy with the same line numbers, one kind of line ending, and all its separators in each empty record."""
    target, empty_record = folder / "regular", dialect.separator * (dialect.layout.width - 1) + "\n"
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
