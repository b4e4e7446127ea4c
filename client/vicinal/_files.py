"""Reading a user's CSV or Parquet file as an Arrow table."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from glob import escape
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from vicinal._spreadsheets import check_no_totals, tidied, with_decimal_points
from vicinal.errors import InvalidArgument
from vicinal.wire.arrow import FROM_FILE, ORIGIN, sendable, table_of

_HEAD_ROWS = 200
_is_number = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?").fullmatch
_has_letters = re.compile(r"[^\W\d_]").search


class _Layout(NamedTuple):
    separator: str
    width: int
    lines_before_data: int
    header: list[str] | None


def read_file(path: Path, expected_names: Callable[[], Collection[str]]) -> tuple[pa.Table, bool]:
    """The table, and whether its columns have names.

    `expected_names` is called only if the first row looks like data, as a header of years does.
    """
    try:
        with path.open("rb") as file:
            is_parquet = file.read(4) == b"PAR1"
        if not path.is_file():
            raise InvalidArgument(f"{path} is not a regular file. Save it first.")
        return (_read_parquet(path), True) if is_parquet else _read_csv(path, expected_names)
    except UnicodeError:
        raise InvalidArgument(f"{path} is neither Parquet nor UTF-8 text. Save it as CSV UTF-8.") from None
    except (OSError, pa.ArrowException, csv.Error) as error:
        raise InvalidArgument(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _read_parquet(path: Path) -> pa.Table:
    import pyarrow.parquet

    with path.open("rb") as file:
        table = pyarrow.parquet.ParquetFile(file).read()
    columns = zip(table.schema, table.columns, strict=True)
    return table_of([sendable(*column) for column in columns if not column[0].name.startswith("__index_level_")])


def _read_csv(path: Path, expected_names: Callable[[], Collection[str]]) -> tuple[pa.Table, bool]:
    """Every cell stays text: the server gives types, from the cells in training and from the model after."""
    import duckdb

    layout = _find_layout(path, expected_names)
    try:
        try:
            table = _read_cells(path, layout, path)
        except duckdb.InvalidInputException:
            # DuckDB wants one kind of line ending, and a file that was appended to may have two.
            with TemporaryDirectory() as folder, path.open(encoding="utf-8-sig") as text:
                with Path(folder, "copy.csv").open("w", encoding="utf-8") as copy:
                    copy.writelines(text)
                table = _read_cells(Path(copy.name), layout, path)
    except duckdb.Error as error:
        raise InvalidArgument(f"Cannot read {path}: {str(error).splitlines()[0]}") from None

    columns = with_decimal_points([tidied(column) for column in table.columns])
    filled = [pc.fill_null(pc.not_equal(column, ""), False) for column in columns]
    names = layout.header or [""] * layout.width
    keep = [place for place, name in enumerate(names) if name or pc.any(filled[place]).as_py()]
    if layout.header is None:
        keep = list(range(max(keep, default=0) + 1))
    # pandas writes its row numbers under an empty name, and reads them back under this one.
    fields = [pa.field(names[at] or f"Unnamed: {at}", pa.string(), metadata={ORIGIN: FROM_FILE}) for at in keep]
    table = pa.Table.from_arrays([columns[place] for place in keep], schema=pa.schema(fields))
    in_use = filled[0]
    for column in filled[1:]:
        in_use = pc.or_(in_use, column)
    table = table if pc.all(in_use).as_py() else table.filter(in_use)
    check_no_totals(table, path)
    return table, layout.header is not None


def _read_cells(path: Path, layout: _Layout, shown: Path) -> pa.Table:
    import duckdb

    with duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}) as database:
        database.execute("SET enable_progress_bar = false")
        table = database.read_csv(
            escape(str(path.resolve())),
            auto_detect=False,
            header=False,
            sep=layout.separator,
            quotechar='"',
            escapechar='"',
            skiprows=layout.lines_before_data,
            columns={f"c{place}": "VARCHAR" for place in range(layout.width)},
            hive_partitioning=False,
            store_rejects=True,
        ).to_arrow_table()
        # A line of nothing but spaces and separators is no loss.
        faults = database.sql(
            "SELECT line, error_message, csv_line FROM reject_errors "
            r"WHERE regexp_matches(csv_line, '[^\s,;|]') ORDER BY line LIMIT 1"
        ).fetchall()
    for line, reason, text in faults:
        raise InvalidArgument(f"Cannot read {shown}. Line {line} is {text.strip()[:80]!r}. {reason}")
    return table


def _find_layout(path: Path, expected_names: Callable[[], Collection[str]]) -> _Layout:
    """DuckDB's own sniffer takes every row above a ragged one for a title, and drops them unannounced."""
    heads = {}
    for separator in "\t;|,":
        with path.open(encoding="utf-8-sig", newline="") as file, suppress(csv.Error):
            reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
            heads[separator] = [
                ([normalize("NFC", cell.strip()) for cell in row], reader.line_num)
                for row in islice(reader, _HEAD_ROWS)
            ]

    def shape(separator: str) -> tuple[int, int]:
        """How many rows have the usual number of cells, and that number."""
        widths = Counter(len(row) for row, _ in heads[separator] if len(row) > 1 and any(row))
        return max(((rows, width) for width, rows in widths.items()), default=(0, 1))

    if not any(any(row) for head in heads.values() for row, _ in head):
        raise InvalidArgument(f"{path} has no rows.")
    separator = max(heads, key=lambda separator: shape(separator)[0])
    rows = [(row, line) for row, line in heads[separator] if any(row)]
    if 2 * shape(separator)[0] < len(rows) - 3:
        separator, rows = ",", [(row, line) for row, line in heads[","] if any(row)]

    # A title is a lone cell above the first row that has more.
    start = next((at for at, (row, _) in enumerate(rows[:20]) if any(row[1:])), 0)
    first, end_of_first = rows[start]
    if _is_header(first, [row for row, _ in rows[start + 1 :]], expected_names):
        return _Layout(separator, len(first), end_of_first, first)
    return _Layout(separator, len(first), end_of_first - 1 - "".join(first).count("\n"), None)


def _is_header(first: list[str], rest: list[list[str]], expected_names: Callable[[], Collection[str]]) -> bool:
    numbers = [cell for cell in first if _is_number(cell)]
    if not numbers:
        return True
    for place, cell in enumerate(first):
        below = [row[place] for row in rest if place < len(row) and row[place]]
        is_word = _has_letters(cell) and not _is_number(cell) and cell.lower() not in ("na", "n/a", "nan", "null")
        if is_word and below and all(map(_is_number, below)):
            return True
    return not set(expected_names()).isdisjoint(first)
