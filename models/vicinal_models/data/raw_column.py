"""One column of a caller's Arrow table, with what its metadata says about reading it."""

from collections.abc import Collection
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats import arrow_types
from vicinal_formats.format import NO_OPTIONS, Format, ReadOptions, Unreadable
from vicinal_formats.metadata import FROM_FILE, FROM_WORKBOOK, MIXED, as_written, options_of, origin_of
from vicinal_formats.missing import declared_marks
from vicinal_formats.number_columns import Shapes
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, cell_error, quote

# Dictionary-encoded text may expand to this many times its size, or to this many bytes, whichever is more.
_MAX_EXPANSION = 64
_ALWAYS_ALLOWED_BYTES = 2**26


class RawColumn(NamedTuple):
    """A column as the caller sent it, except that the values which its options declare missing are null."""

    name: str
    cells: pa.Array
    # None for typed values, and for text that the caller sent as text. See `vicinal_formats.metadata`.
    origin: bytes | None = None
    options: ReadOptions = NO_OPTIONS
    # The number of its first row in the caller's whole table.
    first_row: int = 0

    @classmethod
    def of(cls, table: pa.Table, key: int | str, first_row: int = 0, *, allow_lists: bool = False) -> RawColumn:
        """Take a table's column by index or by name, and check that its type and options can be read."""
        field = table.field(key)
        if arrow_types.is_list(field.type) and not allow_lists:
            raise _unsupported_type(field.name, "list")
        origin = origin_of(field)
        if origin is not None and origin not in (FROM_FILE, FROM_WORKBOOK, MIXED):
            raise _unsupported_type(field.name, origin.decode(errors="replace"))
        try:
            options = options_of(field)
        except ValueError as error:
            raise InputError(f"Column {quote(field.name)}: {error}", field.name) from None
        column = cls(field.name, _combine_chunks(table.column(key)), origin, options, first_row)
        return column.with_marks_as_null(options.missing)

    @property
    def is_text(self) -> bool:
        """Whether the cells are text that is not dictionary-encoded."""
        return arrow_types.is_text(self.cells.type)

    def text(self) -> pa.Array | None:
        """Return the cells as text, decoding a dictionary if need be. Return None if they are of another type."""
        data_type = self.cells.type
        if pa.types.is_dictionary(data_type) and arrow_types.is_text(data_type.value_type):
            return self._decode_dictionary()
        return self.cells if self.is_text else None

    def _decode_dictionary(self) -> pa.Array:
        dictionary = self.cells.dictionary
        codes = self.cells.indices
        # A few bytes of codes can stand for any amount of text, so its size is checked before it is allocated.
        size = pc.sum(pc.binary_length(dictionary).take(codes), min_count=0).as_py()
        if size > max(_MAX_EXPANSION * self.cells.nbytes, _ALWAYS_ALLOWED_BYTES):
            raise InputError(f"Column {quote(self.name)} expands to {size:,} bytes. Send it as plain text.", self.name)
        return dictionary.cast(pa.large_string()).take(codes)

    def with_cells(self, cells: pa.Array) -> RawColumn:
        """Return the same column with its cells in another form, as after parsing."""
        return self._replace(cells=cells)

    def with_marks_as_null(self, marks: Collection[str]) -> RawColumn:
        """Return the column with null in place of the values that `marks` declares missing."""
        if not marks:
            return self
        return self.with_cells(declared_marks(tuple(marks)).to_null(self.cells))

    def as_written(self) -> pa.Array:
        """Return the cells for use as text, where a typed number among them has its usual spelling."""
        return as_written(self.cells, self.origin)

    def read_numbers(self, shapes: Shapes, format: Format) -> Array:
        """Read the column's text, which `shapes` was made from, as float64."""
        try:
            return shapes.read(format)
        except Unreadable as reason:
            raise self.error(reason.row, reason) from None

    def error(self, row: int, reason: object) -> InputError:
        """Make the error for the cell in this row. `reason` continues a sentence whose subject is its value."""
        value = as_written(self.cells[row : row + 1], self.origin)[0].as_py()
        return cell_error(self.name, self.first_row + row, value, str(reason))


def _unsupported_type(name: str, type_name: str) -> InputError:
    return InputError(
        f"Column {quote(name)} holds {quote(type_name)} values. "
        "Convert it to numbers, text, booleans or timestamps, or leave it out with `features`.",
        name,
    )


def _combine_chunks(chunks: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_decimal(chunks.type) and chunks.type.bit_width < 128:
        # Few of Arrow's compute functions take the narrow decimals.
        chunks = chunks.cast(pa.decimal128(chunks.type.precision, chunks.type.scale))
    if chunks.num_chunks == 1:
        return chunks.chunk(0)
    if arrow_types.is_text(chunks.type):
        # Together, the chunks may overflow 32-bit offsets.
        chunks = chunks.cast(pa.large_string())
    return chunks.combine_chunks()
