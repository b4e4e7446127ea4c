"""The names of categories, and the rules for which spellings are the same category and which mean missing."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

from vicinal_formats.format import Format, Unreadable
from vicinal_formats.missing import AMBIGUOUS_MARKS, PROGRAM_MARKS
from vicinal_formats.numbers import is_plain

BOOLEANS = {"true": True, "false": False}
ZERO_PADDED_PATTERN = r"0[0-9]+"
LIST_REASON = "is a list, but a cell of this column holds one value."

# The codes of the values that are not among a column's categories.
MISSING = math.nan
UNSEEN = -1.0

is_zero_padded = re.compile(ZERO_PADDED_PATTERN).fullmatch

# Curly quotes and long dashes, to their ASCII forms.
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
_is_upper_case_code = re.compile("[A-Z]{2,5}").fullmatch
_has_word = re.compile("[a-z]{3}| ").search


def category_name(value: Any) -> str | None:
    """Return the text that stands for a value in a categorical column, or None if it is missing. 2.0 gives "2"."""
    if isinstance(value, str):
        return value or None
    if isinstance(value, list):
        raise Unreadable(LIST_REASON)
    # Only NaN differs from itself.
    if value is None or value != value:
        return None
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, date):
        return value.isoformat()
    if math.isfinite(value) and value == int(value):
        return str(int(value))
    return str(value)


def plain_name(name: str) -> str:
    """Return the name that a category would have if it had come as a typed value: 2.0 is 2, and TRUE is true."""
    if name.lower() in BOOLEANS:
        return name.lower()
    if is_plain(name) and not is_zero_padded(name) and abs(float(name)) < 2**53:
        return category_name(float(name)) or name
    return unicodedata.normalize("NFC", name)


def normalise_spelling(name: str, case_sensitive: bool = False) -> str:
    """Return the key that a category's spellings share. They may differ in spacing, typography and a final period."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name).translate(_TYPOGRAPHY)
    name = " ".join(name.split())
    if name.endswith(".") and name[-2:-1].isalpha():
        name = name[:-1]
    return name if case_sensitive else name.casefold()


def spellings_by_category(names: Iterable[str], case_sensitive: bool = False) -> list[list[str]]:
    """Group the names that are spellings of one category, keeping their order."""
    groups = defaultdict(list)
    for name in names:
        groups[normalise_spelling(name, case_sensitive)].append(name)
    return list(groups.values())


class Categories(NamedTuple):
    """The categories that training finds in a column."""

    names: tuple[str, ...]
    format: Format
    # Groups of spellings that were taken for one category, with the chosen spelling first.
    merged: list[list[str]]
    # Groups of categories that differ only in their spelling, but stay apart.
    similar: list[list[str]]


def find_categories(
    row_counts: Mapping[str, int], has_nulls: bool, *, are_labels: bool = False, as_written: bool = False
) -> Categories:
    """Find a text column's categories, from each distinct text and the number of rows that have it.

    A category is named by its commonest spelling. With `as_written`, each spelling is a category of its own.
    """
    marks, missing_as = _find_missing_marks(row_counts, has_nulls, are_labels, as_written)
    names = sorted(name for name in row_counts if name not in marks)
    if as_written:
        given = given_categories(names)
        return given._replace(format=replace(given.format, missing_as=missing_as))

    names.sort(key=lambda name: row_counts[name], reverse=True)
    groups = spellings_by_category(names)
    case_sensitive = _does_case_matter(groups)
    if case_sensitive:
        groups = spellings_by_category(names, case_sensitive=True)
    chosen_names = tuple(sorted(group[0] for group in groups))
    similar = _without_singletons(spellings_by_category(chosen_names)) if case_sensitive else []
    format = Format(missing_as=missing_as, case_sensitive=case_sensitive)
    return Categories(chosen_names, format, merged=_without_singletons(groups), similar=similar)


def given_categories(names: Sequence[str]) -> Categories:
    """Describe categories that were declared or came typed. Each is meant, so none is merged or taken for missing."""
    groups = spellings_by_category(names)
    similar = _without_singletons(groups)
    format = Format(case_sensitive=bool(similar) or _does_case_matter(groups))
    return Categories(tuple(names), format, merged=[], similar=similar)


def _without_singletons(groups: list[list[str]]) -> list[list[str]]:
    return [group for group in groups if len(group) > 1]


def _does_case_matter(groups: list[list[str]]) -> bool:
    """Return whether a column holds codes in which case matters. `groups` has its spellings, grouped ignoring case."""
    clashes = [group for group in _without_singletons(groups) if _differ_in_case(group)]
    if not clashes:
        return _has_mixed_case_codes(groups, min_fraction=0.25)
    # With one or two letters, a and A or Aa and AA may well be meant to differ.
    if all(len(group[0].strip()) <= 2 for group in groups):
        return True
    # The spellings that differ only in case are the best evidence.
    return _has_mixed_case_codes(clashes, min_fraction=0.5)


def _differ_in_case(spellings: list[str]) -> bool:
    return len({normalise_spelling(name, case_sensitive=True) for name in spellings}) > 1


def _has_mixed_case_codes(groups: list[list[str]], min_fraction: float) -> bool:
    count = sum(any(map(_is_mixed_case_code, group)) for group in groups)
    return count > 0 and count >= min_fraction * len(groups)


def _is_mixed_case_code(name: str) -> bool:
    """Return whether a name is like aB3 or mW, and unlike North, NORTH or iPhone."""
    return name not in (name.lower(), name.upper(), name.title(), name.capitalize()) and not _has_word(name)


def _find_missing_marks(
    names: Collection[str], has_nulls: bool, are_labels: bool, as_written: bool
) -> tuple[set[str], str | None]:
    """Return the names that mean missing, and the category that a missing value stands for, if there is one.

    pandas reads NA and None as null, and a file must get the same answers whether or not pandas has read it. So such a
    mark stays a category only if null can stand for it, because nothing else in the column is missing.
    """
    marks = {name for name in names if name.strip() in PROGRAM_MARKS or name.strip() in AMBIGUOUS_MARKS}
    can_null_stand_for_mark = len(marks) == 1 and not has_nulls
    kept = set()
    # A row with no label is left out, so an ambiguous label is better taken for a class.
    if can_null_stand_for_mark or are_labels:
        kept = {name for name in marks if name.strip() in AMBIGUOUS_MARKS or (as_written and name.strip())}
    # Among codes such as FR and DE, NA is Namibia.
    if "NA" in marks and any(_is_upper_case_code(name.strip()) for name in names if name not in marks):
        kept.add("NA")

    missing_as = None
    if kept and can_null_stand_for_mark and not are_labels:
        (missing_as,) = kept
    return marks - kept, missing_as
