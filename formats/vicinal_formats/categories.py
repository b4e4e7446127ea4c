"""Categories: which spellings are the same one, and which texts are no category but a missing value."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

from vicinal_formats.format import Format, Unreadable
from vicinal_formats.missing import DOUBTFUL_MARKS, MISSING_MARKS, PROGRAM_MARKS
from vicinal_formats.numbers import is_plain

BOOLEANS = {"true": True, "false": False}
ZERO_PADDED = r"0[0-9]+"
A_LIST = "is a list, but a cell of this column holds one value."

# What `CategoryIndex.find` gives for a value that is no known category.
MISSING, UNSEEN = math.nan, -1.0

_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
_is_zero_padded = re.compile(ZERO_PADDED).fullmatch
_is_capital_code = re.compile("[A-Z]{2,5}").fullmatch
_has_word = re.compile("[a-z]{3}| ").search


def category_name(value: Any) -> str | None:
    """The text that stands for a value in a categorical column, so that 2.0 is 2. None if it is missing."""
    if isinstance(value, str):
        return value or None
    if isinstance(value, list):
        raise Unreadable(A_LIST)
    if value is None or value != value:
        return None
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, date):
        return value.isoformat()
    return str(int(value)) if math.isfinite(value) and value == int(value) else str(value)


def plain_name(name: str) -> str:
    """The name that a category would have had if it had come typed: 2.0 is 2, and TRUE is true."""
    if name.lower() in BOOLEANS:
        return name.lower()
    if is_plain(name) and not _is_zero_padded(name) and abs(float(name)) < 2**53:
        return category_name(float(name)) or name
    return unicodedata.normalize("NFC", name)


def fold(name: str, case_sensitive: bool = False) -> str:
    """What all spellings of a category share. They may differ in spacing, width, typography and a final period."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name).translate(_TYPOGRAPHY)
    name = " ".join(name.split())
    if name.endswith(".") and name[-2:-1].isalpha():
        name = name[:-1]
    return name if case_sensitive else name.casefold()


def spellings_by_category(names: Iterable[str], case_sensitive: bool = False) -> list[list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[fold(name, case_sensitive)].append(name)
    return list(groups.values())


def _is_cased_code(name: str) -> bool:
    """Such as aB3 or mW, but not North, NORTH or iPhone."""
    return name not in (name.lower(), name.upper(), name.title(), name.capitalize()) and not _has_word(name)


def _does_case_matter(groups: list[list[str]]) -> bool:
    """It does in a column of codes. The spellings that differ only in case tell that best."""
    clashes = [group for group in groups if len(group) > 1 and len({fold(name, True) for name in group}) > 1]
    # With one or two letters, a and A or Aa and AA may well be meant to differ.
    if clashes and all(len(group[0].strip()) <= 2 for group in groups):
        return True
    judged = clashes or groups
    codes = sum(any(map(_is_cased_code, group)) for group in judged)
    return codes > 0 and (2 if clashes else 4) * codes >= len(judged)


def _marks_among(
    names: Collection[str], has_gaps: bool, are_labels: bool, as_written: bool
) -> tuple[set[str], str | None]:
    """The names that mean missing; and the category that a missing value stands for, if there is one.

    pandas turns NA and None into a missing value. So such a mark stays a category only where a missing value can
    stand for it, because the column has no other gap. NA among codes always stays: it is Namibia.
    """
    marks = {name for name in names if name.strip() in PROGRAM_MARKS or name.strip() in DOUBTFUL_MARKS}
    is_only_gap = len(marks) == 1 and not has_gaps
    kept = set()
    # Rows with no label are left out, so a label gets the benefit of the doubt.
    if is_only_gap or are_labels:
        kept = {name for name in marks if name.strip() in DOUBTFUL_MARKS or (as_written and name.strip())}
    if "NA" in marks and any(_is_capital_code(name.strip()) for name in names if name not in marks):
        kept.add("NA")
    return marks - kept, min(kept) if kept and is_only_gap and not are_labels else None


class Categories(NamedTuple):
    """The categories that a training finds in a column."""

    names: tuple[str, ...]
    format: Format
    # Groups of spellings that were taken for one category, with the chosen one first.
    merged: list[list[str]]
    # Groups of categories that differ only in their spelling, but stay apart.
    similar: list[list[str]]


def find_categories(
    rows: Mapping[str, int], has_gaps: bool, *, are_labels: bool = False, as_written: bool = False
) -> Categories:
    """From each text of a column, with how many rows have it. A category is named by its commonest spelling.

    With `as_written`, each spelling is a category of its own.
    """
    marks, missing_as = _marks_among(rows, has_gaps, are_labels, as_written)
    names = sorted(name for name in rows if name not in marks)
    if as_written:
        given = given_categories(names)
        return given._replace(format=replace(given.format, missing_as=missing_as))
    names.sort(key=rows.__getitem__, reverse=True)
    groups, similar = spellings_by_category(names), list[list[str]]()
    if case_sensitive := _does_case_matter(groups):
        groups = spellings_by_category(names, case_sensitive=True)
        similar = _several(spellings_by_category(sorted(group[0] for group in groups)))
    format = Format(missing_as=missing_as, case_sensitive=case_sensitive)
    return Categories(tuple(sorted(group[0] for group in groups)), format, _several(groups), similar)


def given_categories(names: Sequence[str]) -> Categories:
    """Categories that came typed as such, or were declared. Each is meant, so none is merged or taken for missing."""
    groups = spellings_by_category(names)
    similar = _several(groups)
    return Categories(tuple(names), Format(case_sensitive=bool(similar) or _does_case_matter(groups)), [], similar)


def _several(groups: list[list[str]]) -> list[list[str]]:
    return [group for group in groups if len(group) > 1]


class CategoryIndex:
    """Finds a value's place among a column's categories."""

    def __init__(self, categories: Sequence[str], format: Format) -> None:
        self._format = format
        self._codes = {name: float(code) for code, name in enumerate(categories)}
        self._missing = self._codes.get(format.missing_as or "", MISSING)

    def find(self, value: Any) -> float:
        """The category's index, MISSING or UNSEEN. Raises Unreadable for a list."""
        name = category_name(value)
        if name is None:
            return self._missing
        if name in self._codes:
            return self._codes[name]
        mark = name.strip()
        if mark in self._codes:
            return self._codes[mark]
        if mark in PROGRAM_MARKS or mark in DOUBTFUL_MARKS:
            return self._missing
        code = self.find_spelling(name)
        if code == UNSEEN:
            code = self._typed_codes.get(_as_typed(name), UNSEEN)
        if code == UNSEEN and mark in ("-", "--", "."):
            return self._missing
        return code

    def find_spelling(self, name: str) -> float:
        """The index of the category of which this is a spelling, or UNSEEN."""
        if name in self._codes:
            return self._codes[name]
        return self._folded_codes.get(fold(name, self._format.case_sensitive), UNSEEN)

    @cached_property
    def _folded_codes(self) -> dict[str, float]:
        return self._unique([fold(name, self._format.case_sensitive) for name in self._codes])

    @cached_property
    def _typed_codes(self) -> dict[str, float]:
        return self._unique([_as_typed(name) for name in self._codes])

    def _unique(self, keys: list[str]) -> dict[str, float]:
        counts = Counter(keys)
        return {key: code for key, code in zip(keys, self._codes.values(), strict=True) if counts[key] == 1}


def _as_typed(name: str) -> str:
    """What is left of a category once pandas or a spreadsheet has read it: 007 is 7."""
    name = fold(name, case_sensitive=True)
    return plain_name((name.lstrip("0") or "0") if _is_zero_padded(name) else name)


class ExactCategoryIndex:
    """The same for a version of format 1, which matches spellings exactly, and where NA is text like any other."""

    def __init__(self, categories: Sequence[str], is_ordinal: bool) -> None:
        self._is_ordinal = is_ordinal
        self._codes = {plain_name(name): float(code) for code, name in enumerate(categories)}
        self._codes |= {name: float(code) for code, name in enumerate(categories)}

    def find(self, value: Any) -> float:
        name = category_name(value)
        if name is None:
            return MISSING
        if name in self._codes:
            return self._codes[name]
        if self._is_ordinal and name in MISSING_MARKS:
            return MISSING
        return self._codes.get(plain_name(name), UNSEEN)
