"""A whole column of numbers in text: what it shows of its format, and reading it.

Cells that differ only in their digits have the same *shape*, as 1.234,5 and 7.654,3 have 9.999,9. A column has few
shapes, so `numbers.py` takes each shape apart once, and only the digits are moved for each cell.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vicinal_formats import numbers
from vicinal_formats.format import DecimalMark, Format, Unreadable
from vicinal_formats.missing import without_marks

Array = NDArray[Any]

_ZERO, _NINE, _COMMA, _POINT = b"09,."
_FEW_CELLS = 8


def cast_plain(text: pa.Array) -> pa.Array | None:
    """The column as float64, if every cell is a plain number or marked missing."""
    # A failing cast is slow, so a few cells go first.
    for part in (text[:16], text):
        try:
            parsed = pc.cast(without_marks(part), pa.float64())
        except pa.ArrowInvalid:
            return None
    return parsed


class Shapes:
    """A text column, with its distinct shapes in `texts`, and each cell's index among them in `codes`."""

    def __init__(self, text: pa.Array) -> None:
        self._cells = pc.fill_null(text, "").cast(pa.large_string())
        _, offsets, data = self._cells.buffers()
        ends = np.frombuffer(offsets, np.int64, len(text) + 1, 8 * self._cells.offset)
        self._bytes = np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]]
        self._starts = ends - ends[0]

        is_digit = _are_digits(self._bytes)
        # A leading zero stays, since 0.125 has one reading and 1.125 has two.
        is_leading = np.ones(len(self._bytes) + 1, bool)
        is_leading[1:] = ~(is_digit | (self._bytes == _POINT) | (self._bytes == _COMMA))
        is_leading[self._starts] = True
        is_kept = ~is_digit | (is_leading[:-1] & (self._bytes == _ZERO))
        coded = _strings(self._starts, np.where(is_kept, self._bytes, _NINE)).dictionary_encode()
        self.texts: list[str] = coded.dictionary.to_pylist()
        self.codes: Array = coded.indices.to_numpy()

    def read(self, format: Format) -> Array:
        """As float64, with NaN for a missing value. Raises Unreadable for the first bad cell."""
        templates = []
        for code, shape in enumerate(self.texts):
            try:
                templates.append(numbers.in_plain_form(shape, format))
            except Unreadable as reason:
                raise reason.at(int(np.argmax(self.codes == code))) from None
        values = np.empty(len(self.codes))
        # NumPy sorts narrow integers by radix.
        order = np.argsort(self.codes.astype(np.min_scalar_type(len(self.texts))), kind="stable")
        groups = np.split(order, np.cumsum(np.bincount(self.codes))[:-1])
        for shape, template, rows in zip(self.texts, templates, groups, strict=False):
            if len(rows) < _FEW_CELLS or any(each.isdigit() and not each.isascii() for each in shape):
                values[rows] = [
                    float(numbers.in_plain_form(cell, format)) for cell in self._cells.take(rows).to_pylist()
                ]
            else:
                values[rows] = self._filled(shape, template, rows)
        return values

    def _filled(self, shape: str, template: str, rows: Array) -> Array:
        """The numbers of these rows, whose digits take the place of those in their shape's plain form."""
        sources = np.flatnonzero(_are_digits(np.frombuffer(shape.encode(), np.uint8)))
        plain = np.frombuffer(template.encode(), np.uint8)
        cells, starts = np.tile(plain, (len(rows), 1)), self._starts[rows]
        for source, target in zip(sources, np.flatnonzero(_are_digits(plain)), strict=False):
            cells[:, target] = self._bytes[starts + source]
        return _strings(np.arange(len(rows) + 1) * len(plain), cells).cast(pa.float64()).to_numpy()


def _are_digits(codes: Array) -> Array:
    return (codes >= _ZERO) & (codes <= _NINE)


def _strings(offsets: Array, data: Array) -> pa.Array:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))


class Marks(NamedTuple):
    """What some numbers show of their decimal mark."""

    # The decimal marks that some of them prove: 1,5 proves the comma, and so does 1.234.567.
    proven: frozenset[DecimalMark] = frozenset()
    # The marks in those that have two readings: 1,234 has a comma.
    ambiguous: frozenset[str] = frozenset()

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Marks":
        found = [number for text in texts if (number := numbers.parse(text.strip()))]
        proven = (number.proven_mark for number in found)
        ambiguous = (number.ambiguous_mark for number in found)
        return cls(frozenset(filter(None, proven)), frozenset(filter(None, ambiguous)))


def are_mostly_numbers(text: pa.Array) -> bool:
    """By its first thousand values."""
    for part in (text[:1000], text):
        values = without_marks(part).drop_null()[:1000]
        if len(values):
            shapes = Shapes(values)
            is_number = np.array([numbers.parse(shape.strip()) is not None for shape in shapes.texts])
            return bool(is_number[shapes.codes].mean() > 0.5)
    return False
