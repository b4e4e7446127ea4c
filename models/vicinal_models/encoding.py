"""From a caller's table, in any form, to the float64 matrix of a schema."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_models import cells, sequences
from vicinal_models.kernels import Array, each_piece, kernel, spread
from vicinal_models.problems import InputError, Notice, bad_cell, listing, nearest, quote
from vicinal_models.schema import FROM_FILE, LARGEST, MIXED, UNSEEN, Column, RawTable, origin, respelled

_READERS = {"numeric": cells.to_number, "boolean": cells.to_boolean, "timestamp": cells.to_seconds}
_FEW_CELLS = 512
_ROWS_AT_ONCE = 2**14


class Encoder:
    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self._readers = [_reader(column) for column in columns]
        self._all_numeric = all(column.kind == "numeric" for column in columns)
        self._coded = np.array([column.kind in ("categorical", "ordinal") for column in columns])
        self._ranged = [(place, *column.range) for place, column in enumerate(columns) if column.range]
        self._places = lru_cache(maxsize=8)(self._find_places)
        self._sequences = [at for at, column in enumerate(columns) if column.channels]
        self._plain = [at for at, column in enumerate(columns) if not column.channels]
        self._others = Encoder([columns[at] for at in self._plain]) if self._sequences and self._plain else None

    def encode(self, raw: RawTable) -> tuple[Array, list[Notice]]:
        """A writable matrix, which may be the caller's own, and a warning for each column with an unseen category."""
        if self._sequences:
            return self._with_sequences(raw)
        names, table, first_row = raw
        if isinstance(table, np.ndarray):
            places = self._places(names, table.shape[1])
            if self._all_numeric:
                values = table if names is None else table[:, places]
                values = np.array(values, np.float64, order="C", copy=None if values.flags.writeable else True)
            elif table.size <= _FEW_CELLS:
                values = self._from_rows(table.tolist(), places, first_row)
            else:
                values = self._from_columns([pa.array(table[:, place]) for place in places], first_row)
        elif isinstance(table, list):
            places = self._places(names, len(table[0]) if table else len(names or self.columns))
            values = self._from_rows(table, places, first_row)
        else:
            places = self._places(names, table.num_columns)
            values = self._from_columns([usable_column(table, place) for place in places], first_row)
        for place, low, high in self._ranged:
            for row in np.flatnonzero(~((values[:, place] >= low) & (values[:, place] <= high)))[:1].tolist():
                value = None if np.isnan(values[row, place]) else float(values[row, place])
                advice = "Leave the row out" if value is None else "Check that the columns are not swapped"
                reason = f"is not from {low:g} to {high:g}, as the metric needs. {advice}, or set another `metric`."
                raise bad_cell(self.columns[place].name, first_row + row, value, reason)
        if len(values) <= _ROWS_AT_ONCE:
            is_fine = not _needs_a_look(values, self._coded)
        else:
            looks = each_piece(
                lambda start, stop: _needs_a_look(values[start:stop], self._coded), len(values), _ROWS_AT_ONCE
            )
            is_fine = not any(looks)
        if is_fine:
            return values, []
        return values, self._review(values, raw, places)

    def _with_sequences(self, raw: RawTable) -> tuple[Array, list[Notice]]:
        names, table, first_row = raw
        columns = [self.columns[at] for at in self._sequences]
        if isinstance(table, pa.Table):
            places = self._places(names, table.num_columns)
            arrays = [usable_column(table, places[at], lists=True) for at in self._sequences]
            others = table.select([places[at] for at in self._plain])
        else:
            rows = table if isinstance(table, list) else table.tolist()
            places = self._places(names, len(rows[0]) if rows else len(names or self.columns))
            lists = [[row[places[at]] for row in rows] for at in self._sequences]
            arrays = [sequences.read_cells(*each, first_row) for each in zip(columns, lists, strict=True)]
            others = [[row[places[at]] for at in self._plain] for row in rows]
        lengths, steps = sequences.encode(columns, arrays, first_row)
        values, notices = np.hstack([np.empty((len(steps), len(self.columns))), steps]), list[Notice]()
        values[:, self._sequences] = lengths
        if self._others:
            values[:, self._plain], notices = self._others.encode(RawTable(None, others, first_row))
        return values, notices

    def _find_places(self, names: tuple[str, ...] | None, width: int) -> Sequence[int]:
        wanted = [column.name for column in self.columns]
        if names is None:
            if width != len(wanted):
                raise InputError(
                    f"The table has {width} unnamed columns, but the model takes {len(wanted)}: "
                    f"{listing(wanted)}. Send just those, in that order, or name the columns."
                )
            return range(width)
        places = {name: place for place, name in enumerate(respelled(names, wanted))}
        absent = [name for name in wanted if name not in places]
        if absent:
            close = nearest(absent[0], places.keys() - set(wanted))
            hint = f"Is {quote(close)} meant?" if close else "Send null where a value is missing."
            raise InputError(f"The table lacks a column that the model needs: {listing(absent)}. {hint}", absent[0])
        return [places[name] for name in wanted]

    def _from_rows(self, rows: list[list[Any]], places: Sequence[int], first_row: int) -> Array:
        values: list[float] = []
        try:
            for row in rows:
                for read, place in zip(self._readers, places, strict=False):
                    values.append(read(row[place]))
        except cells.Unreadable as reason:
            at, column = divmod(len(values), len(self.columns))
            raise bad_cell(self.columns[column].name, first_row + at, row[place], str(reason)) from None
        return np.array(values, np.float64).reshape(len(rows), len(self.columns))

    def _from_columns(self, arrays: list[pa.Array], first_row: int) -> Array:
        values = np.empty((len(arrays[0]), len(arrays)))
        # Eight columns fill a cache line of each row.
        for start in range(0, len(arrays), 8):
            group = range(start, min(start + 8, len(arrays)))
            encoded = [_from_array(self.columns[at], self._readers[at], arrays[at], first_row) for at in group]
            # Read-only views, and always eight, so that one compiled kernel serves.
            eight = tuple((list(map(_read_only, encoded)) * 8)[:8])
            spread(partial(_place_columns, eight, values, start), len(values), _ROWS_AT_ONCE)
        return values

    def _review(self, values: Array, raw: RawTable, places: Sequence[int]) -> list[Notice]:
        def cell(row: int, column: int) -> Any:
            if isinstance(raw.cells, pa.Table):
                return raw.cells.column(places[column])[row].as_py()
            return np.asarray(raw.cells[row], object)[places[column]]

        for row, at in np.argwhere(np.abs(values) > LARGEST)[:1].tolist():
            reason = "is infinite" if np.isinf(values[row, at]) else f"is beyond the limit of {LARGEST:g}"
            advice = "Send a finite number, or null for a missing value."
            raise bad_cell(self.columns[at].name, raw.first_row + row, cell(row, at), f"{reason}. {advice}")
        notices = []
        for at in np.flatnonzero(self._coded).tolist():
            column, rows = self.columns[at], np.flatnonzero(values[:, at] == UNSEEN).tolist()
            if not rows:
                continue
            if column.kind == "ordinal":
                values[rows, at] = np.nan
            message = (
                f"Column {quote(column.name)} has a value that the model does not know: {quote(cell(rows[0], at))}."
            )
            notices.append(Notice("unseen_category", message, column.name, raw.first_row + rows[0], len(rows)))
        return notices


def usable_column(table: pa.Table, place: int, *, lists: bool = False) -> pa.Array:
    field = table.field(place)
    kind = b"list" if cells.is_list(field.type) and not lists else origin(field)
    if kind not in (None, FROM_FILE, MIXED):
        raise InputError(
            f"Column {quote(field.name)} holds {quote((kind or b'').decode(errors='replace'))} values. "
            "Convert it to numbers, text, booleans or timestamps, or leave it out with `features`.",
            field.name,
        )
    column = table.column(place)
    if column.num_chunks == 1:
        return column.chunk(0)
    return (column.cast(pa.large_string()) if cells.is_text(column.type) else column).combine_chunks()


def decode_column(column: Column, values: Array) -> pa.Array:
    """Encoded values as a user would write them."""
    missing = np.isnan(values)
    if column.kind == "numeric":
        return pa.array(values, mask=missing)
    if column.kind == "boolean":
        return pa.array(values == 1, mask=missing)
    known = np.where(missing, 0, values)
    if column.kind == "timestamp":
        moments = np.round(np.clip(known, -6e10, 2.5e11) * 1e6).astype("datetime64[us]")
        return pa.array(np.datetime_as_string(moments, timezone="UTC"), pa.string(), mask=missing)
    codes = known.astype(np.int64).tolist()
    names = [column.categories[code] if 0 <= code < len(column.categories) else None for code in codes]
    return pa.array(np.array(names, object), pa.string(), mask=missing)


def encode_column(column: Column, array: pa.Array, first_row: int = 0) -> Array:
    """One column on its own, read and checked as a feature would be."""
    return Encoder([column]).encode(RawTable(None, pa.table([array], [column.name]), first_row))[0][:, 0]


def _reader(column: Column) -> Callable[[Any], float]:
    if column.kind in _READERS:
        return _READERS[column.kind]
    codes = {cells.plain_name(name): float(code) for code, name in enumerate(column.categories)}
    codes |= {name: float(code) for code, name in enumerate(column.categories)}

    def to_code(value: Any) -> float:
        name = cells.category_name(value)
        if name is None:
            return np.nan
        if name in codes:
            return codes[name]
        if column.kind == "ordinal" and name in cells.MISSING_MARKS:
            return np.nan
        return codes.get(cells.plain_name(name), UNSEEN)

    return to_code


def _from_array(column: Column, read: Callable[[Any], float], array: pa.Array, first_row: int) -> Array:
    if column.kind == "timestamp" and cells.is_text(array.type) and (moments := cells.parse_moments(array)) is not None:
        array = moments
    if column.kind == "timestamp" and cells.is_moment(array.type):
        microseconds = pc.cast(array, pa.timestamp("us", getattr(array.type, "tz", None)), safe=False)
        return _to_floats(microseconds.cast(pa.int64())) / 1e6
    if column.kind in ("numeric", "timestamp"):
        numbers = cells.parse_numbers(array) if cells.is_text(array.type) else array
        if numbers is not None and (pa.types.is_integer(numbers.type) or pa.types.is_floating(numbers.type)):
            floats = _to_floats(numbers)
            if column.kind == "numeric" or cells.is_plausible_seconds(floats).all():
                return floats
    values, places = cells.distinct(array)
    encoded = np.full(len(values), np.nan)
    for place in np.flatnonzero(np.bincount(places)).tolist():
        try:
            encoded[place] = read(values[place])
        except cells.Unreadable as reason:
            row = first_row + int(np.argmax(places == place))
            raise bad_cell(column.name, row, values[place], str(reason)) from None
    return encoded[places]


def _to_floats(array: pa.Array) -> Array:
    floats = array if array.type == pa.float64() else pc.cast(array, pa.float64(), safe=False)
    return floats.to_numpy(zero_copy_only=False)


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


@kernel
def _needs_a_look(values: Array, coded: Array) -> bool:
    found = False
    for value in values.reshape(-1):
        found |= abs(value) > LARGEST
    for column in range(len(coded)):
        if coded[column]:
            for row in range(len(values)):
                found |= values[row, column] == UNSEEN
    return found


@kernel
def _place_columns(columns: tuple[Array, ...], values: Array, first: int, start: int, stop: int) -> None:
    for row in range(start, stop):
        for place in range(min(len(columns), values.shape[1] - first)):
            values[row, first + place] = columns[place][row]
