"""Reading a whole column of numbers that are written as text, and finding what it shows of its decimal mark.

Cells that differ only in their digits have the same *shape*: 1.234,5 and 7.654,3 both have the shape 9.999,9. A column
has few shapes, so `numbers.py` parses each shape once, and the only work for each cell is to move its digits.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vicinal_formats import numbers
from vicinal_formats.format import DecimalMark, Format, Unreadable
from vicinal_formats.missing import marks_to_null

Array = NDArray[Any]

_ZERO = ord("0")
_NINE = ord("9")
_COMMA = ord(",")
_POINT = ord(".")

_TRIAL_CELLS = 16
_MIN_CELLS_TO_VECTORISE = 8
_SAMPLE_CELLS = 1000


def try_cast(text: pa.Array, data_type: pa.DataType) -> pa.Array | None:
    """Cast text with Arrow's own parser, taking the usual marks for missing. Return None if any cell fails."""
    try:
        # A cast that fails is slow on a long array, so a few cells are tried first.
        pc.cast(marks_to_null(text[:_TRIAL_CELLS]), data_type)
        return pc.cast(marks_to_null(text), data_type)
    except pa.ArrowInvalid:
        return None


def cast_plain(text: pa.Array) -> pa.Array | None:
    """Return the column as float64 if every cell is a plain number or missing, and otherwise None."""
    return try_cast(text, pa.float64())


class Shapes:
    """A text column grouped by shape. `texts` has the distinct shapes, and `codes` each cell's index among them."""

    def __init__(self, text: pa.Array) -> None:
        self._cells = pc.fill_null(text, "").cast(pa.large_string())
        _, offset_buffer, data_buffer = self._cells.buffers()
        # The array may be a slice of its buffers.
        offsets = np.frombuffer(offset_buffer, np.int64, count=len(text) + 1, offset=8 * self._cells.offset)
        # All the cells in UTF-8. Cell i is `_bytes[_offsets[i] : _offsets[i + 1]]`.
        self._bytes = np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
        self._offsets = offsets - offsets[0]

        shapes = _text_array(self._offsets, self._mask_digits()).dictionary_encode()
        self.texts: list[str] = shapes.dictionary.to_pylist()
        self.codes: Array = shapes.indices.to_numpy()

    def _mask_digits(self) -> Array:
        """Return the bytes with each digit as 9. A leading zero stays: 0.125 has one reading, and 1.125 has two."""
        is_digit = _is_digit(self._bytes)
        is_in_number = is_digit | (self._bytes == _POINT) | (self._bytes == _COMMA)
        # One entry longer than the bytes, since the last offset is their end.
        may_start_number = np.ones(len(self._bytes) + 1, bool)
        may_start_number[1:] = ~is_in_number
        may_start_number[self._offsets] = True
        is_leading_zero = may_start_number[:-1] & (self._bytes == _ZERO)
        return np.where(~is_digit | is_leading_zero, self._bytes, _NINE)

    def first_row_with(self, code: int) -> int:
        """Return the first row that has the shape `texts[code]`."""
        return int(np.argmax(self.codes == code))

    def read(self, format: Format) -> Array:
        """Return the cells as float64, with NaN for a missing value. Raises Unreadable for the first bad cell."""
        plain_shapes = [self._plain_shape(code, format) for code in range(len(self.texts))]
        values = np.empty(len(self.codes))
        for shape, plain_shape, rows in zip(self.texts, plain_shapes, self._rows_by_shape(), strict=False):
            # Digits outside ASCII are not masked, so they cannot be moved as bytes.
            if len(rows) < _MIN_CELLS_TO_VECTORISE or _has_non_ascii_digit(shape):
                cells = self._cells.take(rows).to_pylist()
                values[rows] = [float(numbers.to_plain(cell, format)) for cell in cells]
            else:
                values[rows] = self._read_by_moving_digits(shape, plain_shape, rows)
        return values

    def _plain_shape(self, code: int, format: Format) -> str:
        try:
            return numbers.to_plain(self.texts[code], format)
        except Unreadable as reason:
            reason.row = self.first_row_with(code)
            raise

    def _rows_by_shape(self) -> list[Array]:
        # NumPy sorts narrow integers by radix, which is quicker.
        narrow_codes = self.codes.astype(np.min_scalar_type(len(self.texts)))
        order = np.argsort(narrow_codes, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.codes))[:-1])

    def _read_by_moving_digits(self, shape: str, plain_shape: str, rows: Array) -> Array:
        """Read rows of one shape, by writing each one's digits over those of a copy of the shape's plain form."""
        template = np.frombuffer(plain_shape.encode(), np.uint8)
        sources = np.flatnonzero(_is_digit(np.frombuffer(shape.encode(), np.uint8)))
        destinations = np.flatnonzero(_is_digit(template))
        plain_cells = np.tile(template, (len(rows), 1))
        starts = self._offsets[rows]
        # The plain form may end in digits of its own, as the e-2 that stands for per cent.
        for source, destination in zip(sources, destinations, strict=False):
            plain_cells[:, destination] = self._bytes[starts + source]
        plain_offsets = np.arange(len(rows) + 1) * len(template)
        return _text_array(plain_offsets, plain_cells).cast(pa.float64()).to_numpy()


def _is_digit(utf8: Array) -> Array:
    return (utf8 >= _ZERO) & (utf8 <= _NINE)


def _has_non_ascii_digit(text: str) -> bool:
    return any(character.isdigit() and not character.isascii() for character in text)


def _text_array(offsets: Array, utf8: Array) -> pa.Array:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(utf8))


class Marks(NamedTuple):
    """The evidence that some numbers give about their decimal mark."""

    # The decimal marks that some number proves: 1,5 proves the comma, and so does 1.234.567.
    proven: frozenset[DecimalMark] = frozenset()
    # The marks in the numbers that have two readings: for 1,234 it is the comma.
    ambiguous: frozenset[str] = frozenset()

    @classmethod
    def of(cls, texts: Iterable[str]) -> Marks:
        """Gather the evidence of these texts. Those that are not numbers give none."""
        proven = set()
        ambiguous = set()
        for text in texts:
            number = numbers.parse(text.strip())
            if number is not None:
                proven.add(number.proven_mark)
                ambiguous.add(number.ambiguous_mark)
        return cls(frozenset(filter(None, proven)), frozenset(filter(None, ambiguous)))


def are_mostly_numbers(text: pa.Array) -> bool:
    """Return whether most values are numbers, judging by a sample from the start of the column."""
    sample = marks_to_null(text[:_SAMPLE_CELLS]).drop_null()
    if len(sample) == 0:
        sample = marks_to_null(text).drop_null()[:_SAMPLE_CELLS]
    if len(sample) == 0:
        return False
    shapes = Shapes(sample)
    is_number = np.array([numbers.parse(shape.strip()) is not None for shape in shapes.texts])
    return bool(is_number[shapes.codes].mean() > 0.5)
