"""From a caller's table, in any form, to the float64 matrix of a schema."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats import dates
from vicinal_formats.categories import UNSEEN, CategoryIndex, ExactCategoryIndex
from vicinal_formats.format import Format, Unreadable
from vicinal_formats.missing import declared_marks
from vicinal_formats.number_columns import Marks, Shapes, cast_plain
from vicinal_formats.numbers import Ambiguous
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.pacing import with_checkpoints
from vicinal_models.compute.parallel import map_chunks, parallel_for
from vicinal_models.core.errors import DataWarning, InputError, cell_error, closest_name, quote, quote_all
from vicinal_models.core.schema import LARGEST, Column, match_names
from vicinal_models.core.table import RawTable, SequenceBlock, Table
from vicinal_models.data import cells, decimal_marks, sequences
from vicinal_models.data.raw_column import RawColumn

Reader = Callable[[Any], float]

_NO_FORMAT = Format()
_FEW_CELLS = 512
_FEW_ROWS = 16
_ROWS_AT_ONCE = 2**14
# From the year 1 to the end of 9999.
_SECONDS_RANGE = -62_135_596_800, 253_402_300_799.999


class Encoder:
    """Reads every form of table by the columns' formats.

    A table with no names matches by position. If it has `full_width` columns, it is laid out as the training table
    was, target included.
    """

    def __init__(self, columns: Sequence[Column], full_width: int | None = None) -> None:
        self.columns, self.full_width = columns, full_width
        self._formats = [column.format or _NO_FORMAT for column in columns]
        self._readers = [_reader(column) for column in columns]
        self._numeric = [at for at, column in enumerate(columns) if column.kind == "numeric"]
        has_marks = any(format.missing for format in self._formats)
        self._takes_matrix_as_is = len(self._numeric) == len(columns) and not has_marks
        self._coded = np.array([column.kind in ("categorical", "ordinal") for column in columns])
        self._ranged = [(place, *column.range) for place, column in enumerate(columns) if column.range]
        self._places = lru_cache(maxsize=8)(self._find_places)
        self._sequences = [at for at, column in enumerate(columns) if column.channels]
        self._plain = [at for at, column in enumerate(columns) if not column.channels]
        self._others = Encoder([columns[at] for at in self._plain]) if self._sequences and self._plain else None

    def encode(self, raw: RawTable) -> tuple[Table, list[DataWarning]]:
        """Return the typed table, which may share the caller's array, and warnings of unseen categories."""
        if self._sequences:
            return self._with_sequences(raw)
        names, table, first_row = raw
        if isinstance(table, np.ndarray):
            places = self._places(names, table.shape[1])
            if self._takes_matrix_as_is:
                values = table if isinstance(places, range) else table[:, places]
                values = np.array(values, np.float64, order="C", copy=None if values.flags.writeable else True)
            elif table.size <= _FEW_CELLS:
                values = self._from_rows(table.tolist(), places, first_row)
            else:
                values = self._from_columns(
                    [RawColumn("", pa.array(table[:, at]), first_row=first_row) for at in places]
                )
        elif isinstance(table, list):
            places = self._places(names, len(table[0]) if table else len(names or self.columns))
            values = self._from_rows(table, places, first_row)
        else:
            places = self._places(names, table.num_columns)
            values = self._from_columns([RawColumn.of(table, place, first_row) for place in places])
        return Table(self.columns, values), self._check(values, raw, places)

    def encode_columns(self, raws: list[RawColumn]) -> Array:
        """The matrix for one raw column for each of the schema's, in order. Unseen categories get no warning."""
        values = self._from_columns(raws)
        table = pa.table([raw.cells for raw in raws], [column.name for column in self.columns])
        self._check(values, RawTable(None, table, raws[0].first_row), range(len(raws)))
        return values

    def _check(self, values: Array, raw: RawTable, places: Sequence[int]) -> list[DataWarning]:
        first_row = raw.first_row
        for place, low, high in self._ranged:
            for row in np.flatnonzero(~((values[:, place] >= low) & (values[:, place] <= high)))[:1].tolist():
                value = None if np.isnan(values[row, place]) else float(values[row, place])
                advice = "Leave the row out" if value is None else "Check that the columns are not swapped"
                reason = f"is not from {low:g} to {high:g}, as the metric needs. {advice}, or set another `metric`."
                raise cell_error(self.columns[place].name, first_row + row, value, reason)
        if len(values) <= _ROWS_AT_ONCE:
            is_fine = not _needs_a_look(values, self._coded)
        else:
            looks = map_chunks(
                lambda start, stop: _needs_a_look(values[start:stop], self._coded), len(values), _ROWS_AT_ONCE
            )
            is_fine = not any(looks)
        return [] if is_fine else self._review(values, raw, places)

    def _with_sequences(self, raw: RawTable) -> tuple[Table, list[DataWarning]]:
        names, table, first_row = raw
        columns = [self.columns[at] for at in self._sequences]
        if isinstance(table, pa.Table):
            places = self._places(names, table.num_columns)
            arrays = [RawColumn.of(table, places[at], lists=True).cells for at in self._sequences]
            others = table.select([places[at] for at in self._plain])
        else:
            rows = table if isinstance(table, list) else table.tolist()
            places = self._places(names, len(rows[0]) if rows else len(names or self.columns))
            lists = [[row[places[at]] for row in rows] for at in self._sequences]
            arrays = [sequences.read_cells(*each, first_row) for each in zip(columns, lists, strict=True)]
            others = [[row[places[at]] for at in self._plain] for row in rows]
        lengths, steps = sequences.encode(columns, arrays, first_row)
        values = np.empty((len(steps), len(self.columns)))
        values[:, self._sequences] = lengths
        warnings: list[DataWarning] = []
        if self._others:
            plain, warnings = self._others.encode(RawTable(None, others, first_row))
            values[:, self._plain] = plain.values
        channel_columns = np.repeat(self._sequences, [column.channels for column in columns])
        return Table(self.columns, values, (SequenceBlock(steps, channel_columns),)), warnings

    def _find_places(self, names: tuple[str, ...] | None, width: int) -> Sequence[int]:
        wanted = [column.name for column in self.columns]
        if names is None and width == self.full_width != len(wanted):
            names = tuple(f"x{place}" for place in range(width))
        if names is None:
            if width != len(wanted):
                raise InputError(
                    f"The table has {width} unnamed columns, but the model takes {len(wanted)}: "
                    f"{quote_all(wanted)}. Send just those, in that order, or name the columns."
                )
            return range(width)
        places = {name: place for place, name in enumerate(match_names(names, wanted))}
        absent = [name for name in wanted if name not in places]
        if absent:
            close = closest_name(absent[0], places.keys() - set(wanted))
            hint = f"Is {quote(close)} meant?" if close else "Send null where a value is missing."
            raise InputError(f"The table lacks a column that the model needs: {quote_all(absent)}. {hint}", absent[0])
        return [places[name] for name in wanted]

    def _from_rows(
        self, rows: list[list[Any]], places: Sequence[int], first_row: int, settled: list[Reader] | None = None
    ) -> Array:
        values: list[float] = []
        try:
            for row in rows if len(rows) < _FEW_ROWS else with_checkpoints(rows):
                for read, place in zip(settled or self._readers, places, strict=False):
                    values.append(read(row[place]))
        except Unreadable as reason:
            if isinstance(reason, Ambiguous) and settled is None:
                return self._from_rows(rows, places, first_row, self._settled_readers(rows, places))
            at, column = divmod(len(values), len(self.columns))
            raise cell_error(self.columns[column].name, first_row + at, row[place], str(reason)) from None
        return np.array(values, np.float64).reshape(len(rows), len(self.columns))

    def _settled_readers(self, rows: list[list[Any]], places: Sequence[int]) -> list[Reader]:
        """Readers that also take the numbers with two readings, where these rows leave no doubt about them."""
        texts = ({row[places[at]] for row in rows if isinstance(row[places[at]], str)} for at in self._numeric)
        marks = [Marks.of(own) for own in texts]
        decimals = decimal_marks.for_known_columns([self._formats[at] for at in self._numeric], marks, None)
        readers = list(self._readers)
        for at, own, decimal in zip(self._numeric, marks, decimals, strict=True):
            if own.ambiguous:
                format = replace(self._formats[at], decimal=decimal)
                readers[at] = _skipping(format.missing, partial(cells.to_number, format))
        return readers

    def _from_columns(self, raws: list[RawColumn]) -> Array:
        raws = [self._as_declared(at, raw) for at, raw in enumerate(raws)]
        in_text = self._numbers_in_text(raws)

        def encoded(at: int) -> Array:
            return in_text[at]() if at in in_text else _from_array(self.columns[at], self._readers[at], raws[at])

        values = np.empty((len(raws[0].cells), len(raws)))
        # Eight columns fill a cache line of each row.
        for start in range(0, len(raws), 8):
            # Read-only views, and always eight, so that one compiled kernel serves.
            group = [_read_only(encoded(at)) for at in range(start, min(start + 8, len(raws)))]
            parallel_for(partial(_place_columns, tuple((group * 8)[:8]), values, start), len(values), _ROWS_AT_ONCE)
        return values

    def _as_declared(self, at: int, raw: RawColumn) -> RawColumn:
        """Under the schema's name, and without the values that its format takes for missing."""
        if raw.name != self.columns[at].name:
            raw = raw._replace(name=self.columns[at].name)
        return raw.without(self._formats[at].missing)

    def _numbers_in_text(self, raws: list[RawColumn]) -> dict[int, Callable[[], Array]]:
        """For each numeric column that came as text, by its place: a function that reads it."""
        texts = {at: text for at in self._numeric if (text := raws[at].text()) is not None}
        if not texts:
            return {}
        formats = [self._formats[at] for at in self._numeric]
        separator = raws[next(iter(texts))].options.separator
        plain = {at: numbers for at, text in texts.items() if (numbers := cast_plain(text)) is not None}
        readers: dict[int, Callable[[], Array]] = {at: partial(_to_floats, numbers) for at, numbers in plain.items()}
        decimals = {format.decimal for format in formats} | {raws[at].options.decimal for at in texts}
        if len(plain) == len(texts) and "," not in decimals and separator != ";":
            return readers

        shapes = {at: Shapes(text) for at, text in texts.items()}
        marks = [Marks.of(shapes[at].texts if at in shapes else ()) for at in self._numeric]
        settled = decimal_marks.for_known_columns(formats, marks, separator)
        for at, format, own, decimal in zip(self._numeric, formats, marks, settled, strict=True):
            if at in texts and (at not in plain or own.ambiguous):
                format = replace(format, decimal=raws[at].options.decimal or decimal)
                readers[at] = partial(raws[at].read_numbers, shapes[at], format)
        return readers

    def _review(self, values: Array, raw: RawTable, places: Sequence[int]) -> list[DataWarning]:
        def cell(row: int, column: int) -> Any:
            if isinstance(raw.cells, pa.Table):
                return raw.cells.column(places[column])[row].as_py()
            return np.asarray(raw.cells[row], object)[places[column]]

        for row, at in np.argwhere(np.abs(values) > LARGEST)[:1].tolist():
            reason = "is infinite" if np.isinf(values[row, at]) else f"is beyond the limit of {LARGEST:g}"
            advice = "Send a finite number, or null for a missing value."
            raise cell_error(self.columns[at].name, raw.first_row + row, cell(row, at), f"{reason}. {advice}")
        warnings = []
        for at in np.flatnonzero(self._coded).tolist():
            column, rows = self.columns[at], np.flatnonzero(values[:, at] == UNSEEN).tolist()
            if not rows:
                continue
            if column.kind == "ordinal":
                values[rows, at] = np.nan
            message = (
                f"Column {quote(column.name)} has a value that the model does not know: {quote(cell(rows[0], at))}."
            )
            warnings.append(DataWarning("unseen_category", message, column.name, raw.first_row + rows[0], len(rows)))
        return warnings


def decode_column(column: Column, values: Array) -> pa.Array:
    """Encoded values as a user would write them."""
    missing = np.isnan(values)
    if column.kind == "numeric":
        return pa.array(values, mask=missing)
    if column.kind == "boolean":
        return pa.array(values == 1, mask=missing)
    known = np.where(missing, 0, values)
    if column.kind == "timestamp":
        fractions, seconds = np.modf(np.clip(known, *_SECONDS_RANGE))
        moments = (seconds.astype(np.int64) * 10**6 + np.round(fractions * 1e6).astype(np.int64)).view("datetime64[us]")
        return pa.array(np.datetime_as_string(moments, timezone="UTC"), pa.string(), mask=missing)
    codes = known.astype(np.int64).tolist()
    names = [column.categories[code] if 0 <= code < len(column.categories) else None for code in codes]
    return pa.array(np.array(names, object), pa.string(), mask=missing)


def encode_column(column: Column, raw: RawColumn) -> Array:
    """One column on its own, read and checked as a feature would be."""
    return Encoder([column]).encode_columns([raw])[:, 0]


def _reader(column: Column, format: Format | None = None) -> Reader:
    """For single values. A number with two readings raises Ambiguous, since the rest of the request has a say."""
    format = format or column.format or _NO_FORMAT
    read: Reader
    if column.kind == "numeric":
        read = partial(cells.to_number, _undecided(format))
    elif column.kind == "timestamp":
        read = partial(cells.to_seconds, format)
    elif column.kind == "boolean":
        read = cells.to_boolean
    elif column.format is None:
        read = ExactCategoryIndex(column.categories, column.kind == "ordinal").find
    else:
        read = CategoryIndex(column.categories, format).find
    return _skipping(format.missing, read)


@lru_cache
def _undecided(format: Format) -> Format:
    return replace(format, decimal=None)


def _skipping(marks: tuple[str, ...], read: Reader) -> Reader:
    """A reader for which these marks are missing values."""
    if not marks:
        return read
    cover = declared_marks(marks).cover
    return lambda value: read(None if cover(value) else value)


def _from_array(column: Column, read: Reader, raw: RawColumn) -> Array:
    array = raw.cells
    if column.kind == "timestamp":
        format = column.format or _NO_FORMAT
        if raw.options.date_order:
            format = replace(format, date_order=raw.options.date_order)
            read = _reader(column, format)
        if raw.is_text and (moments := dates.cast_dates(array, format.date_order)) is not None:
            array = moments
        elif raw.is_text and (seconds := cast_plain(array)) is not None:
            array = seconds
        if cells.is_moment(array.type):
            microseconds = pc.cast(array, pa.timestamp("us", getattr(array.type, "tz", None)), safe=False)
            return _to_floats(microseconds.cast(pa.int64())) / 1e6
    if column.kind in ("numeric", "timestamp") and (
        pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
    ):
        floats = _to_floats(array)
        if column.kind == "numeric" or cells.is_plausible_seconds(floats).all():
            return floats
    values, places = cells.distinct(raw.as_written())
    encoded = np.full(len(values), np.nan)
    for place in np.flatnonzero(np.bincount(places)).tolist():
        try:
            encoded[place] = read(values[place])
        except Unreadable as reason:
            raise raw.error(int(np.argmax(places == place)), reason) from None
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
