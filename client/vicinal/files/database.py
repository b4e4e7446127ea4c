"""This module sets up DuckDB, the in-memory database that parses delimited text and JSON."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from vicinal.errors import InvalidArgument
from vicinal.files.options import File
from vicinal.files.parts import rows_per_part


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
        first_line = str(error).splitlines()[0]
        raise InvalidArgument(f"Cannot read {file}: {first_line}") from None


def literal_path(path: Path) -> str:
    """Return the path in a form that DuckDB takes for neither a glob pattern nor a URL."""
    return glob.escape(str(path.resolve()))


def fetch_tables(relation: Any, *, whole: bool) -> Iterator[pa.Table]:
    """Yield the rows of a DuckDB relation as one table or, unless `whole`, in parts."""
    if whole:
        yield relation.to_arrow_table()
        return
    for batch in relation.to_arrow_reader(rows_per_part(len(relation.columns))):
        yield pa.table(batch)
