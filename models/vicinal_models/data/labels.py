"""The class labels of a target column: their types, their spellings, and their codes.

A label keeps its type, so a model that was trained on integers or booleans answers with integers or booleans.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vicinal_formats.categories import BOOLEANS, UNSEEN, normalise_spelling, plain_name
from vicinal_formats.category_index import CategoryIndex
from vicinal_formats.format import Format
from vicinal_formats.missing import MISSING_MARKS, PROGRAM_MARKS
from vicinal_formats.numbers import is_plain
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, quote
from vicinal_models.core.task import Label
from vicinal_models.data import cells
from vicinal_models.data.raw_column import RawColumn

MAX_CLASSES = 10_000

_MAX_INT64_DIGITS = 19


class LabelColumn(NamedTuple):
    """A dictionary-encoded column of labels. Each conversion maps `values` and leaves the rows' codes as they are."""

    raw: RawColumn
    # One for each distinct cell, with None for a missing label. After a conversion, some may be equal.
    values: list[Any]
    # Each row's index in `values`.
    codes: Array

    @classmethod
    def of(cls, raw: RawColumn) -> LabelColumn:
        """Find the distinct labels that a column's rows have."""
        values, codes = cells.distinct(raw.as_written())
        is_used = np.bincount(codes) > 0
        used_count = int(is_used.sum())
        # One of the values may be the missing one.
        if used_count > MAX_CLASSES + 1:
            raise InputError(
                f"The target {quote(raw.name)} has {used_count:,} classes; the limit is {MAX_CLASSES:,}. "
                "If it is a quantity, set `task` to 'regression'.",
                raw.name,
            )
        labels = [_to_label(values[code]) for code in np.flatnonzero(is_used).tolist()]
        rank_among_used = np.cumsum(is_used) - 1
        return cls(raw, labels, rank_among_used[codes])

    def row_counts(self) -> dict[Any, int]:
        """Count the rows that have each label."""
        counts = np.bincount(self.codes).tolist()
        return {label: count for label, count in zip(self.values, counts, strict=True) if label is not None}

    def without_missing_marks(self) -> LabelColumn:
        """Take text such as NA for a missing label, as it is among numbers or booleans."""
        texts = [None if text is None or text.strip() in MISSING_MARKS else text for text in self.values]
        return self._replace(values=texts)

    def parse_booleans(self) -> LabelColumn:
        """Convert text labels that all spell true or false."""
        return self._replace(values=[None if text is None else BOOLEANS[text.strip().lower()] for text in self.values])

    def to_booleans(self, row_values: Array) -> LabelColumn:
        """Convert text labels to booleans, given each row's label as 0 or 1."""
        numbers = self._number_of_each_label(row_values)
        return self._replace(values=[None if number is None else bool(number) for number in numbers])

    def to_numbers(self, row_values: Array, *, keep_spelling: bool) -> LabelColumn:
        """Convert text labels to integers if all are written so, and otherwise to floats, given each row's number.

        With `keep_spelling`, plain numbers stay text if any would not be written back as it came, such as +1 or 1.10.
        """
        texts = [text for text in self.values if text is not None]
        if all(as_integer(text) is not None for text in texts):
            return self._replace(values=[None if text is None else int(text) for text in self.values])
        numbers = self._number_of_each_label(row_values)
        if keep_spelling:
            pairs = zip(self.values, numbers, strict=True)
            are_plain = all(is_plain(text) and float(text) == number for text, number in pairs if text is not None)
            if are_plain and not all(_survives_round_trip(text) for text in texts):
                return self
        return self._replace(values=numbers)

    def _number_of_each_label(self, row_values: Array) -> list[float | None]:
        numbers = np.empty(len(self.values))
        numbers[self.codes] = row_values
        return [None if label is None else number for label, number in zip(self.values, numbers.tolist(), strict=True)]

    def respell(self, classes: Sequence[str], format: Format) -> LabelColumn:
        """Replace each label by the class that it is a spelling of. Spellings of one new label become the first."""
        index = CategoryIndex(classes, format)
        new_labels: dict[str, str] = {}

        def respell_one(label: Any) -> Any:
            if label is None:
                return None
            if not isinstance(label, str):
                # A class 007 comes back from pandas as 7.
                code = index.find(label)
                return label if code == UNSEEN else classes[int(code)]
            if label.strip() in PROGRAM_MARKS and label not in classes:
                return None
            code = index.find_spelling(label)
            if code != UNSEEN:
                return classes[int(code)]
            return new_labels.setdefault(normalise_spelling(label, format.case_sensitive), label)

        return self._replace(values=[respell_one(label) for label in self.values])

    def to_type_of(self, example: Label) -> LabelColumn:
        """Give every label the type of a model's `example` label, or raise an error for one that cannot have it."""
        labels = [_convert_number(label, type(example)) for label in self.values]
        for code, label in enumerate(labels):
            if label is not None and type(label) is not type(example):
                raise self._error(code, f"is not of the type of the model's labels, such as {quote(example)}.")
        return self._replace(values=labels)

    def encode(self) -> tuple[list[Label], Array]:
        """Return the sorted classes, and each row's int32 index among them, which is -1 if it has no label."""
        for code, label in enumerate(self.values):
            overflows_int64 = isinstance(label, int) and not -(2**63) <= label < 2**63
            if overflows_int64 or label in (np.inf, -np.inf):
                raise self._error(code, "is too large for a label. Send it as text.")
        classes = sorted({label for label in self.values if label is not None})
        class_codes = {label: code for code, label in enumerate(classes)}
        class_code_of_value = np.array([class_codes.get(label, -1) for label in self.values], np.int32)
        return classes, class_code_of_value[self.codes]

    def _error(self, code: int, reason: str) -> InputError:
        return self.raw.error(cells.first_true(self.codes == code), reason)


def _to_label(value: Any) -> Label | None:
    """Convert one of Arrow's Python values to a label, or to None if it is null, empty or NaN."""
    if value is None or value == "" or value != value:
        return None
    if isinstance(value, Label):
        return value
    # What is left is a Decimal, which is an integer if its column has no digits after the point.
    return int(value) if value.as_tuple().exponent >= 0 else float(value)


def _survives_round_trip(text: str) -> bool:
    """Return whether a plain number would be written the same again after it was read as a float."""
    number = float(text)
    return text in (str(number), plain_name(text)) and abs(number) < 2**53


def _convert_number(label: Any, wanted_type: type) -> Any:
    """Convert 2 to 2.0 for a model whose labels are floats, and 2.0 to 2 for one whose labels are integers."""
    if wanted_type is float and type(label) is int:
        return float(label)
    if wanted_type is int and type(label) is float and label.is_integer():
        return int(label)
    return label


def as_integer(text: str) -> int | None:
    """Return the 64-bit integer that is written exactly as `text`, or None if there is none."""
    digits = text.removeprefix("-")
    if not (digits.isascii() and digits.isdigit() and len(digits) <= _MAX_INT64_DIGITS):
        return None
    number = int(text)
    return number if str(number) == text and abs(number) < 2**63 else None
