"""The marks that stand for a missing value."""

import re
from collections.abc import Collection
from functools import cache, lru_cache

import pyarrow as pa
import pyarrow.compute as pc


def _spellings(*marks: str) -> frozenset[str]:
    return frozenset(spelling for mark in marks for spelling in (mark, mark.lower(), mark.upper()))


# What programs write for a missing value. Among text they mean missing too, unless NA is a code.
PROGRAM_MARKS = frozenset(["", "NA", "#N/A", "#NA", "<NA>", "NaN", "nan", "-nan", "NaT", "null", "NULL", "\\N"])
# Among text, these may be categories. pandas takes them for missing, or they usually are.
DOUBTFUL_MARKS = frozenset(["N/A", "n/a", "None", "?"])
# Among numbers, booleans or dates, all of these mean missing.
MISSING_MARKS = _spellings(*PROGRAM_MARKS, *DOUBTFUL_MARKS, "-", "--", ".")


def without_marks(text: pa.Array) -> pa.Array:
    """The text with null in place of the usual marks."""
    is_mark = pc.is_in(text, _marks())
    return pc.if_else(is_mark, None, text) if is_mark.true_count else text


@cache
def _marks() -> pa.Array:
    return pa.array(sorted(MISSING_MARKS))


class DeclaredMarks:
    """Values that a caller has declared missing. -200 also covers -200.0 and -200,0, as text or as a number."""

    def __init__(self, marks: Collection[str]) -> None:
        self._numbers: list[float] = []
        patterns = []
        for mark in marks:
            number = re.fullmatch(r"(-?[0-9]+)(?:[.,]([0-9]*?)0*)?", mark)
            if number is None:
                patterns.append(re.escape(mark))
                continue
            whole, fraction = number.groups("")
            self._numbers.append(float(f"{whole}.{fraction}"))
            patterns.append(f"{whole}[.,]{fraction}0*(e0)?" if fraction else f"{whole}([.,]0*)?")
        self._pattern = rf"^\s*(?:{'|'.join(patterns)})\s*$"
        self._matches = re.compile(self._pattern).match

    def cover(self, value: object) -> bool:
        if isinstance(value, str):
            return bool(self._matches(value))
        return not isinstance(value, bool) and value in self._numbers

    def blank(self, array: pa.Array) -> pa.Array:
        """The array with null in their place."""
        if pa.types.is_dictionary(array.type):
            is_mark = self._find(array.dictionary).take(array.indices)
            codes = pc.if_else(is_mark, None, array.indices)
            return pa.DictionaryArray.from_arrays(codes, array.dictionary, ordered=array.type.ordered)
        is_mark = self._find(array)
        return pc.if_else(is_mark, None, array) if is_mark.true_count else array

    def _find(self, array: pa.Array) -> pa.Array:
        kind = array.type
        if pa.types.is_string(kind) or pa.types.is_large_string(kind):
            return pc.match_substring_regex(array, self._pattern)
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            floats = kind if pa.types.is_float32(kind) else pa.float64()
            return pc.is_in(array.cast(floats, safe=False), pa.array(self._numbers, floats))
        return pa.repeat(False, len(array))


declared_marks = lru_cache(maxsize=32)(DeclaredMarks)
