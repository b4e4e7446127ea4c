"""The marks that stand for a missing value: the usual ones, such as NA, and those that a caller declares."""

import re
from collections.abc import Collection, Iterable
from functools import cache, lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats import arrow_types


def _in_every_case(marks: Iterable[str]) -> frozenset[str]:
    return frozenset(spelling for mark in marks for spelling in (mark, mark.lower(), mark.upper()))


# What programs write for a missing value. These mean missing among categories too, unless NA is a code.
PROGRAM_MARKS = frozenset(["", "NA", "#N/A", "#NA", "<NA>", "NaN", "nan", "-nan", "NaT", "null", "NULL", "\\N"])
# These usually mean missing, or pandas takes them so, but any of them may be a category.
AMBIGUOUS_MARKS = frozenset(["N/A", "n/a", "None", "?"])
# What people type into an empty cell. These are categories in a column that had them in training.
PLACEHOLDER_MARKS = frozenset(["-", "--", "."])
# Among numbers, booleans or dates, all of these mean missing.
MISSING_MARKS = _in_every_case(PROGRAM_MARKS | AMBIGUOUS_MARKS | PLACEHOLDER_MARKS)

_split_numeric_mark = re.compile(r"(?P<whole>-?[0-9]+)(?:[.,](?P<fraction>[0-9]*?)0*)?").fullmatch


def marks_to_null(text: pa.Array) -> pa.Array:
    """Return the text with null in place of each of the `MISSING_MARKS`."""
    return _null_where(pc.is_in(text, _missing_marks_array()), text)


@cache
def _missing_marks_array() -> pa.Array:
    return pa.array(sorted(MISSING_MARKS))


def _null_where(mask: pa.Array, array: pa.Array) -> pa.Array:
    return pc.if_else(mask, None, array) if mask.true_count else array


class DeclaredMarks:
    """The values that a caller has declared missing. -200 also matches -200.0 and -200,0, as text or as a number."""

    def __init__(self, marks: Collection[str]) -> None:
        self._numbers: list[float] = []
        patterns = []
        for mark in marks:
            number = _split_numeric_mark(mark)
            if number is None:
                patterns.append(re.escape(mark))
                continue
            whole, fraction = number.groups("")
            self._numbers.append(float(f"{whole}.{fraction}"))
            if fraction:
                # A typed number with a fraction travels with `metadata.TYPED_SUFFIX`.
                patterns.append(f"{whole}[.,]{fraction}0*(e0)?")
            else:
                patterns.append(f"{whole}([.,]0*)?")
        self._pattern = rf"^\s*(?:{'|'.join(patterns)})\s*$"
        self._match_text = re.compile(self._pattern).match

    def matches(self, value: object) -> bool:
        """Return whether one Python value is a declared mark."""
        if isinstance(value, str):
            return bool(self._match_text(value))
        return not isinstance(value, bool) and value in self._numbers

    def to_null(self, array: pa.Array) -> pa.Array:
        """Return the array with null in place of each declared mark."""
        if not pa.types.is_dictionary(array.type):
            return _null_where(self._mask(array), array)
        is_mark = self._mask(array.dictionary).take(array.indices)
        codes = pc.if_else(is_mark, None, array.indices)
        return pa.DictionaryArray.from_arrays(codes, array.dictionary, ordered=array.type.ordered)

    def _mask(self, array: pa.Array) -> pa.Array:
        if arrow_types.is_text(array.type):
            return pc.match_substring_regex(array, self._pattern)
        if arrow_types.is_number(array.type):
            # A mark such as 0.1 equals a float32 cell only if it is rounded as the cell was.
            float_type = array.type if pa.types.is_float32(array.type) else pa.float64()
            return pc.is_in(array.cast(float_type, safe=False), pa.array(self._numbers, float_type))
        return pa.repeat(False, len(array))


declared_marks = lru_cache(maxsize=32)(DeclaredMarks)
