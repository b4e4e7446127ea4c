"""This module turns whatever a user passes as `data` into a table that a request can carry."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from vicinal._warnings import DataWarning
from vicinal.errors import InvalidArgument
from vicinal.files.options import ExpectedColumns, File, GetExpected, fold_names, no_expected_columns
from vicinal.wire.arrow import build_column, build_table
from vicinal.wire.arrow_types import to_sendable
from vicinal.wire.tables import Cells, Names, check_row_width, position_names, to_arrow
from vicinal_formats.metadata import MIXED, ORIGIN

# Up to this many cells, plain rows are quicker to send than Arrow.
_MAX_PLAIN_CELLS = 200
_PLAIN_TYPES = {float, str, int, bool, type(None), date, datetime, np.float64, np.float32, np.int64, np.int32, np.bool_}
# A float64 holds every integer below this exactly.
_EXACT_INTEGER_LIMIT = 2**53
_SKIP_REASONS_BY_CODE = {"units_row": "units", "repeated_header": "repeated header"}


class InputTable(NamedTuple):
    """A user's table in one of the wire's three forms, with what only the SDK knows of it."""

    # None if the columns go by position.
    names: Names
    cells: Cells
    # The keys that only some of a list's dicts have, each with the first row that lacks it. They are not sent.
    ragged_keys: Mapping[str, int] = {}
    pandas_index: Any = None
    # What the reader of a file noticed about its rows.
    warnings: Sequence[DataWarning] = ()

    def rows_skipped(self) -> dict[str, int]:
        """Count the rows of a file that were skipped because they are no records, by the reason."""
        return {
            _SKIP_REASONS_BY_CODE[warning.code]: warning.rows
            for warning in self.warnings
            if warning.code in _SKIP_REASONS_BY_CODE
        }

    def ragged_error(self, name: str) -> InvalidArgument:
        """Return the error for a column that is needed, but that only some rows have."""
        row = self.ragged_keys[name]
        return InvalidArgument(
            f"Row {row} (counting from 0) has no {name!r}. Use None where a value is missing.", name, row
        )


class LabelledTable(NamedTuple):
    """A user's rows and their targets, as one Arrow table."""

    table: pa.Table
    # The name of the target's column, or None if no target was given.
    target_name: str | None
    # What was read from `data`, before any target was added to it.
    source: InputTable


def read_data(data: Any, get_expected: GetExpected = no_expected_columns) -> InputTable:
    """Read `data` in any of its forms. pandas and Polars are told by their attributes, so neither is imported."""
    if isinstance(data, list | tuple):
        return _from_rows(data)
    if isinstance(data, np.ndarray):
        return _from_array(data)
    if isinstance(data, str | os.PathLike | File):
        (table,) = read_file(data, get_expected, whole=True)
        return table
    if isinstance(data, Mapping):
        # A dict has either whole columns, or the values of one row.
        is_column = [hasattr(values, "__len__") and not isinstance(values, str) for values in data.values()]
        return _from_dict_of_columns(data) if all(is_column) else _from_rows([data])
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        return _from_data_frame(data)
    if hasattr(data, "iloc"):
        # A pandas Series is one row, whose name is its label in the index.
        index = None if data.name is None else [data.name]
        return _from_rows([data.to_dict()])._replace(pandas_index=index)
    if hasattr(data, "__arrow_c_stream__") or isinstance(data, pa.RecordBatch):
        return _from_arrow(data)
    raise InvalidArgument(
        f"`data` cannot be a {type(data).__name__}. Pass a file's path, a pandas, Polars or Arrow table, "
        "a dict of columns, a list of dicts, or a 2-D array."
    )


def read_file(file: str | os.PathLike[str] | File, get_expected: GetExpected, *, whole: bool) -> Iterator[InputTable]:
    """Yield a file as one table or, unless `whole`, in parts that fit in memory."""
    # The readers are slow to import, and a caller that sends no file never needs them.
    from vicinal.files.reading import read_parts

    for part in read_parts(file if isinstance(file, File) else File(file), get_expected, whole=whole):
        names = tuple(part.table.column_names) if part.is_named else None
        yield InputTable(names, part.table, warnings=part.warnings)


def _from_data_frame(frame: Any) -> InputTable:
    """Read a pandas table. If pandas merely numbered its columns, they go by position."""
    table = _from_columns(list(frame.items()))._replace(pandas_index=frame.index)
    has_default_names = list(frame.columns) == list(range(frame.shape[1]))
    return table._replace(names=None) if has_default_names else table


def _from_arrow(data: Any) -> InputTable:
    """Read anything that exports Arrow, such as a Polars table."""
    # Arrow has no integers of 128 bits, so those of Polars go as text.
    polars_types = data.schema.items() if isinstance(getattr(data, "schema", None), Mapping) else ()
    casts = {name: str for name, dtype in polars_types if str(dtype) in ("Int128", "UInt128")}
    try:
        table = pa.table(data.cast(casts) if casts else data)
    except pa.ArrowException as error:
        raise InvalidArgument(f"`data` has a column of a type that cannot be read: {str(error)[:200]}") from None
    fields = [field.with_metadata({ORIGIN: MIXED}) if field.name in casts else field for field in table.schema]
    columns = [to_sendable(field, array) for field, array in zip(fields, table.columns, strict=True)]
    return InputTable(tuple(table.column_names), build_table(columns))


def _from_dict_of_columns(columns: Mapping[Any, Any]) -> InputTable:
    """Read a dict of columns. If some are pandas Series, the first of them gives the table its index."""
    table = _from_columns(list(columns.items()))
    index = next((values.index for values in columns.values() if hasattr(values, "iloc")), None)
    for name, values in columns.items():
        _check_same_order(index, values, f"Column {name!r}")
    return table._replace(pandas_index=index)


def _check_same_order(index: Any, values: Any, subject: str) -> None:
    """Refuse a pandas Series that has the table's index in another order.

    Values go with rows by position, but whoever passes such a Series could mean them to go by the index.
    """
    if index is None or not hasattr(values, "iloc") or index.equals(values.index):
        return
    if index.nlevels != values.index.nlevels:
        return
    has_same_labels = index.isin(values.index).all() and values.index.isin(index).all()
    if has_same_labels:
        raise InvalidArgument(
            f"{subject} has the table's index in another order. To match them by index, pass it as "
            "`values.loc[table.index]`; by position, as `values.to_numpy()`."
        )


def _from_rows(rows: Sequence[Any]) -> InputTable:
    """Read a list of dicts or a list of lists. A few plain values stay as they are, and the rest become Arrow."""
    if not rows:
        raise InvalidArgument("The table has no rows.")
    # Naming dict as well spares the slower check against the abstract class.
    are_dicts = isinstance(rows[0], dict | Mapping)
    row_types = (dict, Mapping) if are_dicts else (list, tuple, np.ndarray)
    for index, row in enumerate(rows):
        if not isinstance(row, row_types):
            raise InvalidArgument(
                f"Row {index} (counting from 0) is a {type(row).__name__}. Rows must be all dicts or all lists; "
                "write one row as [[1.5, 2.5]].",
                row=index,
            )
    names = None
    ragged_keys = {}
    if are_dicts:
        keys = list(rows[0])
        if len(rows) > 1 and any(row.keys() != rows[0].keys() for row in rows):
            ragged_keys = _find_ragged_keys(rows)
            keys = [key for key in keys if str(key) not in ragged_keys]
        if not keys:
            raise InvalidArgument("The rows have no column in common. Use None where a value is missing.")
        names = tuple(map(str, keys))
        cells = [[row[key] for key in keys] for row in rows]
    else:
        cells = [list(row) for row in rows]
        for index, row in enumerate(cells):
            check_row_width(len(row), len(cells[0]), index)
    is_small = len(cells) * len(cells[0]) <= _MAX_PLAIN_CELLS
    if is_small and all(_PLAIN_TYPES.issuperset(map(type, row)) for row in cells):
        return InputTable(names, cells, ragged_keys)
    return InputTable(names, to_arrow(names, cells), ragged_keys)


def _find_ragged_keys(rows: Sequence[Mapping[Any, Any]]) -> dict[str, int]:
    """Return each key that only some rows have, with the first row that lacks it."""
    ragged_keys = {}
    for key in dict.fromkeys(key for row in rows for key in row):
        first_without = next((index for index, row in enumerate(rows) if key not in row), None)
        if first_without is not None:
            ragged_keys[str(key)] = first_without
    return ragged_keys


def _from_array(array: Any) -> InputTable:
    """Read a NumPy array. Numbers go as a matrix of floats wherever that loses nothing."""
    is_structured = array.dtype.names and array.ndim == 1
    if is_structured:
        return _from_columns([(name, array[name]) for name in array.dtype.names])
    if array.ndim != 2:
        raise InvalidArgument(
            f"An array needs the shape (rows, columns), not {array.shape}. "
            "Use reshape(1, -1) for one row, or reshape(-1, 1) for one column."
        )
    if type(array) is np.ndarray and array.dtype in (np.float64, np.float32):
        return InputTable(None, array)
    has_exact_integers = array.dtype.kind in "iu" and np.abs(array).max(initial=0) < _EXACT_INTEGER_LIMIT
    if array.dtype.kind in "fb" or has_exact_integers:
        # The masked cells of a masked array are missing values.
        matrix = np.ma.filled(array.astype(np.float64), np.nan)
        return InputTable(None, np.asarray(matrix))
    columns = list(zip(position_names(array.shape[1]), array.T, strict=True))
    return _from_columns(columns)._replace(names=None)


def _from_columns(columns: list[tuple[Any, Any]]) -> InputTable:
    """Build an Arrow table from each column's name and values."""
    if not columns:
        raise InvalidArgument("The table has no columns.")
    first_name, first_values = columns[0]
    for name, values in columns:
        if len(values) != len(first_values):
            raise InvalidArgument(
                f"Column {name!r} has {len(values)} values, but {first_name!r} has {len(first_values)}.", str(name)
            )
    table = build_table([build_column(str(name), values) for name, values in columns])
    return InputTable(tuple(table.column_names), table)


def read_labelled_table(
    data: Any, target: Any, features: Sequence[str] | None, get_expected: GetExpected = no_expected_columns
) -> LabelledTable:
    """Read labelled rows. A `target` that is given as values becomes one more column."""

    def get_expected_with_target() -> ExpectedColumns:
        expected = get_expected()
        if isinstance(target, str | int):
            return expected._replace(names=[*expected.names, str(target)])
        return expected

    if isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype.kind in "iub":
        # Integers and booleans keep their types, which `read_data` would turn into floats.
        source = InputTable(None, data)
    else:
        source = read_data(data, get_expected_with_target)
    table = to_arrow(source.names, source.cells)
    target_name = None
    if isinstance(target, str | int | np.integer):
        target_name = _resolve_target_name(str(target), table.column_names)
    elif target is not None:
        table, target_name = append_column(table, source, target, "target")
    for name in source.ragged_keys:
        is_needed = not features or name in features or name == target_name
        if is_needed:
            raise source.ragged_error(name)
    return LabelledTable(table, target_name, source)


def _resolve_target_name(target: str, names: list[str]) -> str:
    """Return the target's column name. Unless a column is so called, "first", "last" and a number give its index."""
    index = {"first": "0", "last": "-1"}.get(target.lower(), target)
    is_column_name = fold_names([target]) & fold_names(names)
    if is_column_name or not index.removeprefix("-").isdecimal():
        return target
    if not -len(names) <= int(index) < len(names):
        raise InvalidArgument(
            f"There is no column {target}: they count from 0 to {len(names) - 1}. The final one is 'last'."
        )
    return names[int(index)]


def append_column(table: pa.Table, source: InputTable, values: Any, argument: str) -> tuple[pa.Table, str]:
    """Add the values of an argument, `target` or `weights`, as a column. Return the table and that column's name."""
    _check_same_order(source.pandas_index, values, f"`{argument}`")
    is_column_vector = getattr(values, "shape", ())[1:] == (1,)
    if is_column_vector:
        values = np.asarray(values)[:, 0]
    if not hasattr(values, "__len__") or len(getattr(values, "shape", ())) > 1:
        raise InvalidArgument(f"`{argument}` must be a column's name, or one value for each row.")
    if len(values) != len(table):
        raise InvalidArgument(f"`{argument}` has {len(values)} values, but the table has {len(table)} rows.")
    series_name = getattr(values, "name", None)
    name = str(series_name or argument)
    if series_name == 0 and all(map(str.isdecimal, table.column_names)):
        # It is the first column of a table that pandas has numbered.
        name = "0"
    field, array = build_column(name, values)
    if table.column_names.count(name) == 1 and table[name].equals(pa.table([array], [name])[name]):
        # It is a column of this very table. A second copy would stay as a feature, and leak the target.
        return table, name
    while name in table.column_names:
        name += "_"
    return table.append_column(field.with_name(name), array), name
