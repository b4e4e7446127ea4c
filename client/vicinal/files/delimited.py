"""Delimited text, through DuckDB. Every cell stays text: the server gives types, by the model where there is one."""

from collections.abc import Iterator
from contextlib import contextmanager
from glob import escape
from pathlib import Path
from typing import Any

import pyarrow as pa

from vicinal.errors import InvalidArgument
from vicinal.files.layout import Layout
from vicinal.files.options import File

CELLS_IN_A_PART = 2**21

_WHOLE_UP_TO_BYTES = 32 * 2**20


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


def with_plain_lines(path: Path, folder: Path, encoding: str = "utf-8-sig") -> Path:
    """A copy in UTF-8, with one kind of line ending."""
    target = folder / f"{path.name[-20:]}.plain"
    try:
        with path.open(encoding=encoding) as text, target.open("w", encoding="utf-8", newline="") as copy:
            copy.writelines(text)
    except LookupError:
        raise InvalidArgument(f"There is no encoding {encoding!r}. Try cp1252, latin-1 or utf-16.") from None
    return target


def read_cells(path: Path, file: File, layout: Layout, folder: Path, whole: bool) -> Iterator[pa.Table]:
    """A faulty line is reported before any part is given."""
    import duckdb

    whole = whole or path.stat().st_size <= _WHOLE_UP_TO_BYTES

    def scan(database: Any, path: Path, **options: Any) -> Any:
        return database.read_csv(
            literal(path),
            auto_detect=False,
            header=False,
            sep=layout.separator,
            quotechar='"',
            escapechar='"',
            skiprows=layout.lines_before_data,
            columns={f"c{place}": "VARCHAR" for place in range(layout.width)},
            hive_partitioning=False,
            compression="none",
            **options,
        )

    def first_pass(database: Any, path: Path) -> pa.Table:
        rows = scan(database, path, store_rejects=True)
        return (rows if whole else rows.aggregate("count(COLUMNS(*))")).to_arrow_table()

    with duck(file) as database:
        try:
            table = first_pass(database, path)
        except duckdb.InvalidInputException:
            # DuckDB wants one kind of line ending, and a file that was appended to may have two.
            table = first_pass(database, path := with_plain_lines(path, folder))
        # A line of nothing but spaces and separators is no loss.
        faults = database.sql(
            "SELECT line, error_type, error_message, csv_line FROM reject_errors "
            r"WHERE regexp_matches(csv_line, '[^\s,;|]') ORDER BY line LIMIT 1"
        ).fetchall()
        for line, kind, reason, text in faults:
            if "ENCODING" in kind or "UNICODE" in kind:
                raise UnicodeError
            raise InvalidArgument(f"Cannot read {file}. Line {line} is {text.strip()[:80]!r}. {reason}")
        yield from [table] if whole else in_parts(scan(database, path, ignore_errors=True), whole=False)
