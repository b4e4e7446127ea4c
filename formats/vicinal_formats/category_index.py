"""Looking up a value among the categories that a model was trained on.

A *code* is a category's index, as a float, or else `MISSING` or `UNSEEN`.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from vicinal_formats.categories import MISSING, UNSEEN, category_name, is_zero_padded, normalise_spelling, plain_name
from vicinal_formats.format import Format
from vicinal_formats.missing import AMBIGUOUS_MARKS, MISSING_MARKS, PLACEHOLDER_MARKS, PROGRAM_MARKS


class CategoryIndex:
    """A lookup from any spelling of a column's categories to their codes."""

    def __init__(self, categories: Sequence[str], format: Format) -> None:
        self._case_sensitive = format.case_sensitive
        self._codes = {name: float(code) for code, name in enumerate(categories)}
        self._missing_code = self._codes.get(format.missing_as or "", MISSING)

    def find(self, value: Any) -> float:
        """Return the code of a Python value, trying the closest matches first. Raises Unreadable for a list."""
        name = category_name(value)
        if name is None:
            return self._missing_code
        if name in self._codes:
            return self._codes[name]
        stripped = name.strip()
        if stripped in self._codes:
            return self._codes[stripped]
        if stripped in PROGRAM_MARKS or stripped in AMBIGUOUS_MARKS:
            return self._missing_code
        code = self.find_spelling(name)
        if code == UNSEEN:
            code = self._codes_by_typed_name.get(_typed_name(name), UNSEEN)
        if code == UNSEEN and stripped in PLACEHOLDER_MARKS:
            return self._missing_code
        return code

    def find_spelling(self, name: str) -> float:
        """Return the code of the category of which `name` is a spelling, or UNSEEN."""
        if name in self._codes:
            return self._codes[name]
        return self._codes_by_spelling.get(normalise_spelling(name, self._case_sensitive), UNSEEN)

    @cached_property
    def _codes_by_spelling(self) -> dict[str, float]:
        return self._codes_by_unique_key([normalise_spelling(name, self._case_sensitive) for name in self._codes])

    @cached_property
    def _codes_by_typed_name(self) -> dict[str, float]:
        return self._codes_by_unique_key([_typed_name(name) for name in self._codes])

    def _codes_by_unique_key(self, keys: list[str]) -> dict[str, float]:
        """Map each category's key to its code, leaving out the keys that several categories share."""
        counts = Counter(keys)
        return {key: code for key, code in zip(keys, self._codes.values(), strict=True) if counts[key] == 1}


def _typed_name(name: str) -> str:
    """Return what is left of a category's name once pandas or a spreadsheet has read it: 007 is 7."""
    name = normalise_spelling(name, case_sensitive=True)
    if is_zero_padded(name):
        name = name.lstrip("0") or "0"
    return plain_name(name)


class ExactCategoryIndex:
    """The lookup for a version in storage format 1, where spellings must match and NA is text like any other."""

    def __init__(self, categories: Sequence[str], is_ordinal: bool) -> None:
        self._is_ordinal = is_ordinal
        # A category's own name takes precedence over another's plain name.
        self._codes = {plain_name(name): float(code) for code, name in enumerate(categories)}
        self._codes |= {name: float(code) for code, name in enumerate(categories)}

    def find(self, value: Any) -> float:
        """Return the code of a Python value. Raises Unreadable for a list."""
        name = category_name(value)
        if name is None:
            return MISSING
        if name in self._codes:
            return self._codes[name]
        if self._is_ordinal and name in MISSING_MARKS:
            return MISSING
        return self._codes.get(plain_name(name), UNSEEN)
