"""From whatever a user passes as `data` to a table that the wire can carry, whole or in parts."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from vicinal._records import DataWarning
from vicinal.errors import InvalidArgument
from vicinal.files.options import Expect, Expected, File, folded
from vicinal.wire.arrow import column_of, sendable, table_of
from vicinal.wire.tables import Cells, Names, check_row_width, position_names, to_arrow
from vicinal_formats.metadata import MIXED, ORIGIN

if TYPE_CHECKING:
    from vicinal.files.records import Part

# Up to here, plain rows are quicker than Arrow.
_FEW_CELLS = 200
_PART_BYTES = 4 * 2**20
_PART_CELLS = 2**21
_SKIPPED = {"units_row": "units", "repeated_header": "repeated header"}
_PLAIN = {float, str, int, bool, type(None), date, datetime, np.float64, np.float32, np.int64, np.int32, np.bool_}


class Source(NamedTuple):
    names: Names
    cells: Cells
    # Keys that only some of a list's dicts have, each with the first row that lacks it.
    ragged_keys: Mapping[str, int] = {}
    # The index of a pandas table.
    row_labels: Any = None
    # About a file's rows.
    warnings: Sequence[DataWarning] = ()

    @classmethod
    def of(cls, part: "Part") -> "Source":
        return cls(tuple(part.table.column_names) if part.is_named else None, part.table, warnings=part.warnings)

    def rows_skipped(self) -> dict[str, int]:
        """How many of a file's rows are no records, by the reason."""
        return {_SKIPPED[warning.code]: warning.rows for warning in self.warnings if warning.code in _SKIPPED}

    def ragged_error(self, name: str) -> InvalidArgument:
        row = self.ragged_keys[name]
        return InvalidArgument(
            f"Row {row} (counting from 0) has no {name!r}. Use None where a value is missing.", name, row
        )


def read_data(data: Any, expect: Expect = Expected) -> Source:
    if isinstance(data, list | tuple):
        return _from_rows(data)
    if isinstance(data, np.ndarray):
        return _from_array(data)
    if isinstance(data, str | os.PathLike | File):
        (part,) = file_parts(data, expect, whole=True)
        return Source.of(part)
    if isinstance(data, Mapping):
        is_column = [hasattr(values, "__len__") and not isinstance(values, str) for values in data.values()]
        return _from_dict_of_columns(data) if all(is_column) else _from_rows([data])
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        source = _from_columns(list(data.items()))._replace(row_labels=data.index)
        return source._replace(names=None) if list(data.columns) == list(range(data.shape[1])) else source
    if hasattr(data, "iloc"):
        return _from_rows([data.to_dict()])._replace(row_labels=None if data.name is None else [data.name])
    if hasattr(data, "__arrow_c_stream__") or isinstance(data, pa.RecordBatch):
        return _from_arrow(data)
    raise InvalidArgument(
        f"`data` cannot be a {type(data).__name__}. Pass a file's path, a pandas, Polars or Arrow table, "
        "a dict of columns, a list of dicts, or a 2-D array."
    )


def file_parts(file: str | os.PathLike[str] | File, expect: Expect, *, whole: bool) -> "Iterator[Part]":
    from vicinal.files.reading import read_parts

    return read_parts(file if isinstance(file, File) else File(file), expect, whole=whole)


def _from_arrow(data: Any) -> Source:
    # Arrow has no integers of 128 bits, so those of Polars go as text.
    types = data.schema.items() if isinstance(getattr(data, "schema", None), Mapping) else ()
    wide = {name: str for name, kind in types if str(kind) in ("Int128", "UInt128")}
    try:
        table = pa.table(data.cast(wide) if wide else data)
    except pa.ArrowException as error:
        raise InvalidArgument(f"`data` has a column of a type that cannot be read: {str(error)[:200]}") from None
    fields = [field.with_metadata({ORIGIN: MIXED}) if field.name in wide else field for field in table.schema]
    columns = [sendable(*column) for column in zip(fields, table.columns, strict=True)]
    return Source(tuple(table.column_names), table_of(columns))


def _from_dict_of_columns(columns: Mapping[Any, Any]) -> Source:
    source = _from_columns(list(columns.items()))
    labels = next((values.index for values in columns.values() if hasattr(values, "iloc")), None)
    for name, values in columns.items():
        _check_same_order(labels, values, f"Column {name!r}")
    return source._replace(row_labels=labels)


def _check_same_order(labels: Any, values: Any, what: str) -> None:
    """Values go with rows by position. A Series with the rows' index in another order could mean either."""
    if labels is None or not hasattr(values, "iloc") or labels.equals(values.index):
        return
    if labels.nlevels == values.index.nlevels and labels.isin(values.index).all() and values.index.isin(labels).all():
        raise InvalidArgument(
            f"{what} has the table's index in another order. To match them by index, pass it as "
            "`values.loc[table.index]`; by position, as `values.to_numpy()`."
        )


def _from_rows(rows: Sequence[Any]) -> Source:
    if not rows:
        raise InvalidArgument("The table has no rows.")
    names, ragged = None, {}
    by_name = isinstance(rows[0], dict | Mapping)
    for index, row in enumerate(rows):
        if not isinstance(row, (dict, Mapping) if by_name else (list, tuple, np.ndarray)):
            raise InvalidArgument(
                f"Row {index} (counting from 0) is a {type(row).__name__}. Rows must be all dicts or all lists; "
                "write one row as [[1.5, 2.5]].",
                row=index,
            )
    if by_name:
        keys = list(rows[0])
        if len(rows) > 1 and any(row.keys() != rows[0].keys() for row in rows):
            for key in dict.fromkeys(key for row in rows for key in row):
                lacking = next((index for index, row in enumerate(rows) if key not in row), None)
                if lacking is not None:
                    ragged[str(key)] = lacking
            keys = [key for key in keys if str(key) not in ragged]
        if not keys:
            raise InvalidArgument("The rows have no column in common. Use None where a value is missing.")
        names, cells = tuple(map(str, keys)), [[row[key] for key in keys] for row in rows]
    else:
        cells = [list(row) for row in rows]
        for index, row in enumerate(cells):
            check_row_width(len(row), len(cells[0]), index)
    plain = len(cells) * len(cells[0]) <= _FEW_CELLS and all(_PLAIN.issuperset(map(type, row)) for row in cells)
    return Source(names, cells if plain else to_arrow(names, cells), ragged)


def _from_array(array: Any) -> Source:
    if array.dtype.names and array.ndim == 1:
        return _from_columns([(name, array[name]) for name in array.dtype.names])
    if array.ndim != 2:
        raise InvalidArgument(
            f"An array needs the shape (rows, columns), not {array.shape}. "
            "Use reshape(1, -1) for one row, or reshape(-1, 1) for one column."
        )
    if type(array) is np.ndarray and array.dtype in (np.float64, np.float32):
        return Source(None, array)
    if array.dtype.kind in "fb" or (array.dtype.kind in "iu" and np.abs(array).max(initial=0) < 2**53):
        return Source(None, np.asarray(np.ma.filled(array.astype(np.float64), np.nan)))
    return _from_columns(list(zip(position_names(array.shape[1]), array.T, strict=True)))._replace(names=None)


def _from_columns(columns: list[tuple[Any, Any]]) -> Source:
    if not columns:
        raise InvalidArgument("The table has no columns.")
    for name, values in columns:
        if len(values) != len(columns[0][1]):
            raise InvalidArgument(
                f"Column {name!r} has {len(values)} values, but {columns[0][0]!r} has {len(columns[0][1])}.", str(name)
            )
    table = table_of([column_of(str(name), values) for name, values in columns])
    return Source(tuple(table.column_names), table)


def training_table(
    data: Any, target: Any, features: Sequence[str] | None, expect: Expect = Expected
) -> tuple[pa.Table, str | None, Source]:
    """The table, with an array `target` as one more column; the target's name; and what was read from `data`."""

    def with_target() -> Expected:
        expected = expect()
        return expected._replace(names=[*expected.names, *[str(target)] * isinstance(target, str | int)])

    if isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype.kind in "iub":
        source = Source(None, data)
    else:
        source = read_data(data, with_target)
    table = to_arrow(source.names, source.cells)
    if isinstance(target, str | int | np.integer):
        target = _target_name(str(target), table.column_names)
    elif target is not None:
        table, target = with_column(table, source, target, "target")
    for name in source.ragged_keys:
        if not features or name in features or name == target:
            raise source.ragged_error(name)
    return table, target, source


def _target_name(target: str, names: list[str]) -> str:
    """Unless a column is so called, "first", "last" and a number from 0 name one by its place."""
    place = {"first": "0", "last": "-1"}.get(target.lower(), target)
    if folded([target]) & folded(names) or not place.removeprefix("-").isdecimal():
        return target
    if not -len(names) <= int(place) < len(names):
        raise InvalidArgument(
            f"There is no column {target}: they count from 0 to {len(names) - 1}. The final one is 'last'."
        )
    return names[int(place)]


def with_column(table: pa.Table, source: Source, values: Any, role: str) -> tuple[pa.Table, str]:
    """The table with the target or the weights as one more column, and that column's name."""
    _check_same_order(source.row_labels, values, f"`{role}`")
    if getattr(values, "shape", ())[1:] == (1,):
        values = np.asarray(values)[:, 0]
    if not hasattr(values, "__len__") or len(getattr(values, "shape", ())) > 1:
        raise InvalidArgument(f"`{role}` must be a column's name, or one value for each row.")
    if len(values) != len(table):
        raise InvalidArgument(f"`{role}` has {len(values)} values, but the table has {len(table)} rows.")
    name = str(getattr(values, "name", None) or role)
    if getattr(values, "name", None) == 0 and all(map(str.isdecimal, table.column_names)):
        # The first column of a table that pandas has numbered.
        name = "0"
    field, array = column_of(name, values)
    if table.column_names.count(name) == 1 and table[name].equals(pa.table([array], [name])[name]):
        # A column of this very table: as a feature too, it would give the answer away.
        return table, name
    while name in table.column_names:
        name += "_"
    return table.append_column(field.with_name(name), array), name


def parts(cells: Cells, start: int = 0, most_rows: int = 2**31) -> Iterator[tuple[int, Cells]]:
    """The rows from `start` on, in parts that each suit one message, with each one's first row."""
    if isinstance(cells, list):
        yield from ((first, cells[first : first + most_rows]) for first in range(start, len(cells), most_rows))
        return
    rows = len(cells)
    fitting = min(_PART_BYTES * rows // max(cells.nbytes, 1), _PART_CELLS // max(cells.shape[1], 1), most_rows)
    count = -(-(rows - start) // max(fitting, 1))
    size = max(1, -(-(rows - start) // max(count, 1)))
    for first in range(start, max(rows, start + 1), size):
        part = cells[first : first + size]
        if part.nbytes > 4 * _PART_BYTES and 1 < len(part) < rows:
            yield from ((first + offset, piece) for offset, piece in parts(_compact(part)))
        else:
            yield first, part


def _compact(part: pa.Table) -> pa.Table:
    """A slice of a dictionary column still holds the whole dictionary."""
    for place, field in enumerate(part.schema):
        if pa.types.is_dictionary(field.type) and not field.type.ordered:
            column = part.column(place).cast(field.type.value_type).dictionary_encode().cast(field.type)
            part = part.set_column(place, field, column)
    return part
