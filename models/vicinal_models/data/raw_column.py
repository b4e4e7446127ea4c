"""One column of a caller's Arrow table, with what its metadata says about reading it."""

from collections.abc import Collection
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats.format import NO_OPTIONS, Format, ReadOptions, Unreadable
from vicinal_formats.metadata import FROM_FILE, FROM_WORKBOOK, MIXED, as_written, options_of, origin_of
from vicinal_formats.missing import declared_marks
from vicinal_formats.number_columns import Shapes
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, cell_error, quote
from vicinal_models.data import cells

_MOST_EXPANSION = 64


class RawColumn(NamedTuple):
    """Its cells are null where the caller's options declare a value missing."""

    name: str
    cells: pa.Array
    # None for typed values and for text that was sent as such. See `vicinal_formats.metadata`.
    origin: bytes | None = None
    options: ReadOptions = NO_OPTIONS
    # The number of its first row in the caller's whole table.
    first_row: int = 0

    @classmethod
    def of(cls, table: pa.Table, which: int | str, first_row: int = 0, *, lists: bool = False) -> "RawColumn":
        """A column by its place or name. Unless it may hold `lists`, each cell must be one value."""
        field, chunks = table.field(which), table.column(which)
        origin = b"list" if cells.is_list(field.type) and not lists else origin_of(field)
        if origin not in (None, FROM_FILE, FROM_WORKBOOK, MIXED):
            raise InputError(
                f"Column {quote(field.name)} holds {quote((origin or b'').decode(errors='replace'))} values. "
                "Convert it to numbers, text, booleans or timestamps, or leave it out with `features`.",
                field.name,
            )
        try:
            options = options_of(field)
        except ValueError as error:
            raise InputError(f"Column {quote(field.name)}: {error}", field.name) from None
        return cls(field.name, _one_array(chunks), origin, options, first_row).without(options.missing)

    @property
    def is_text(self) -> bool:
        return cells.is_text(self.cells.type)

    def text(self) -> pa.Array | None:
        """The cells as plain text, also if they came dictionary-coded. None if they are of another type."""
        kind = self.cells.type
        if pa.types.is_dictionary(kind) and cells.is_text(kind.value_type):
            return self._expanded()
        return self.cells if self.is_text else None

    def _expanded(self) -> pa.Array:
        """A few bytes of codes can stand for any amount of text."""
        coded = self.cells
        size = pc.sum(pc.binary_length(coded.dictionary).take(coded.indices), min_count=0).as_py()
        if size > max(_MOST_EXPANSION * coded.nbytes, 2**26):
            raise InputError(f"Column {quote(self.name)} expands to {size:,} bytes. Send it as plain text.", self.name)
        return coded.dictionary.cast(pa.large_string()).take(coded.indices)

    def without(self, marks: Collection[str]) -> "RawColumn":
        return self._replace(cells=declared_marks(tuple(marks)).blank(self.cells)) if marks else self

    def as_written(self) -> pa.Array:
        """The cells, for use as text: a typed number among them has its usual spelling."""
        return as_written(self.cells, self.origin)

    def read_numbers(self, shapes: Shapes, format: Format) -> Array:
        """Its text, whose `shapes` are given, as float64."""
        try:
            return shapes.read(format)
        except Unreadable as reason:
            raise self.error(reason.row, reason) from None

    def error(self, row: int, reason: object) -> InputError:
        """An error that quotes the cell of this row."""
        value = self._replace(cells=self.cells[row : row + 1]).as_written()[0].as_py()
        return cell_error(self.name, self.first_row + row, value, str(reason))


def _one_array(chunks: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_decimal(chunks.type) and chunks.type.bit_width < 128:
        # Few of Arrow's kernels take the narrow decimals.
        chunks = chunks.cast(pa.decimal128(chunks.type.precision, chunks.type.scale))
    if chunks.num_chunks == 1:
        return chunks.chunk(0)
    return (chunks.cast(pa.large_string()) if cells.is_text(chunks.type) else chunks).combine_chunks()
