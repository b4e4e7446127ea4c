"""Deciding whether a column of text holds numbers, dates, booleans or categories.

Text that is mostly of one kind has that kind, so that a typo is reported and not learned as a category.
"""

import math
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats import dates, numbers
from vicinal_formats.categories import BOOLEANS, ZERO_PADDED_PATTERN, is_zero_padded
from vicinal_formats.metadata import MIXED
from vicinal_formats.missing import marks_to_null
from vicinal_formats.number_columns import Shapes, cast_plain
from vicinal_formats.numbers import ParsedNumber
from vicinal_models.compute.arrays import Array
from vicinal_models.core.schema import Kind
from vicinal_models.data import cells
from vicinal_models.data.raw_column import RawColumn

# Up to this many distinct numbers may well be codes for categories.
FEW_VALUES = 10
DIGITS_PATTERN = "-?[0-9]*"

_MAX_BOOLEAN_SPELLINGS = 20
_FIRST_ROWS = 16
_SAMPLE_ROWS = 200
# The layouts and separators of dates that version numbers, scores and sort codes have too.
_CODE_LIKE_LAYOUTS = {("NNN", "."), ("NNN", "-"), ("YNN", ".")}

_is_lettered_code = re.compile(r"([A-Za-z]+-?|[A-Za-z] )[0-9]+|[0-9]+[A-Z]+").fullmatch
_is_zero_padded_day = re.compile(r"([0-9]{2}|[0-9]{4})\.[0-9]{2}\.[0-9]{2}").fullmatch


def detect_text_kind(column: RawColumn) -> tuple[Kind, pa.Array]:
    """Return a text column's kind, and its cells as they are by then: parsed, dictionary-encoded, or unchanged."""
    text = column.cells
    plain_numbers = cast_plain(text)
    if plain_numbers is None:
        timestamps = dates.cast_iso(text)
        if timestamps is not None:
            return "timestamp", timestamps
    elif plain_numbers.null_count < len(plain_numbers):
        # Digits that the caller typed as text, or that keep leading zeros, are codes and not quantities.
        is_typed_text = column.origin is None
        if (is_typed_text and _are_all_digits(text)) or _has_zero_padding(text):
            return "categorical", column.as_written()
        return "numeric", plain_numbers

    # Once it is dictionary-encoded here, the text need not be hashed again.
    encoded = column.as_written().dictionary_encode()
    values, row_counts = _count_present_values(encoded)
    if len(values) == 0:
        return "categorical", encoded
    if len(values) <= _MAX_BOOLEAN_SPELLINGS and all(value.lower() in BOOLEANS for value in values.to_pylist()):
        return "boolean", encoded

    # A sample rules most columns out, far more quickly than a look at every value.
    sample = _sample_values(values, row_counts)
    if _is_common(sample, _looks_like_date) and _are_dates(values, row_counts):
        return "timestamp", text
    if _is_common(sample, _looks_like_number) and _are_numbers(values, row_counts, column.origin):
        return "numeric", text
    return "categorical", encoded


def _are_all_digits(text: pa.Array) -> bool:
    def has_only_digits(part: pa.Array) -> bool:
        return bool(pc.all(cells.fullmatch(part, DIGITS_PATTERN), min_count=0).as_py())

    # The first rows rule most columns out.
    return has_only_digits(text[:_FIRST_ROWS]) and has_only_digits(text)


def _has_zero_padding(text: pa.Array) -> bool:
    candidates = text.filter(pc.starts_with(text, "0"))
    return bool(pc.any(cells.fullmatch(candidates, ZERO_PADDED_PATTERN)).as_py())


def _count_present_values(encoded: pa.DictionaryArray) -> tuple[pa.Array, Array]:
    """Return the distinct trimmed values that do not mean missing, and the number of rows that have each."""
    trimmed = marks_to_null(pc.utf8_trim_whitespace(encoded.dictionary)).dictionary_encode()
    codes = trimmed.indices.take(encoded.indices).drop_null().to_numpy()
    return trimmed.dictionary, np.bincount(codes, minlength=len(trimmed.dictionary))


def _sample_values(values: pa.Array, row_counts: Array) -> dict[str, int]:
    """Draw a systematic sample of `_SAMPLE_ROWS` rows, and return how many of them have each value."""
    sampled_rows = (np.arange(_SAMPLE_ROWS) + 0.5) * row_counts.sum() / _SAMPLE_ROWS
    codes, counts = np.unique(np.searchsorted(np.cumsum(row_counts), sampled_rows), return_counts=True)
    return dict(zip(values.take(codes).to_pylist(), counts.tolist(), strict=True))


def _is_common(sample: dict[str, int], test: Callable[[str], bool]) -> bool:
    return sum(count for value, count in sample.items() if test(value)) > _SAMPLE_ROWS / 3


def _looks_like_date(text: str) -> bool:
    return dates.parse_day(dates.day_of(text)) is not None


def _looks_like_number(text: str) -> bool:
    return numbers.parse(text) is not None


def _are_dates(values: pa.Array, row_counts: Array) -> bool:
    """Return whether a column holds dates. The more it looks like something else, the more must be real days."""
    days, times = dates.split_column(values)
    has_times = bool(pc.any(pc.not_equal(times, "")).as_py())
    encoded_days = days.dictionary_encode()
    row_fractions = np.bincount(encoded_days.indices.to_numpy(), row_counts) / row_counts.sum()

    laid_out_fraction = 0.0
    real_fraction = 0.0
    required_fraction = 0.5
    are_all_real = True
    for text, fraction in zip(encoded_days.dictionary.to_pylist(), row_fractions, strict=True):
        day = dates.parse_day(text)
        if day is None:
            are_all_real = False
            continue
        laid_out_fraction += fraction
        if day.readings and (has_times or not _is_like_version_number(text, day)):
            real_fraction += fraction
        else:
            are_all_real = False
        required_fraction = max(required_fraction, _required_real_fraction(text, day, has_times))
    return are_all_real or (laid_out_fraction > 0.5 and real_fraction >= required_fraction)


def _required_real_fraction(text: str, day: dates.ParsedDay, has_times: bool) -> float:
    """Return the fraction of real days that makes a column with this value one of dates, though others are not real."""
    if len(day.layout) == 2:
        # 2010-11 may be a season, so no fraction is enough.
        return math.inf
    separator = text.strip("0123456789")[0]
    if not has_times and (day.layout, separator) in _CODE_LIKE_LAYOUTS:
        return 0.9
    return 0.5


def _is_like_version_number(text: str, day: dates.ParsedDay) -> bool:
    """Return whether a day with points in it is more likely a version number.

    1.2.10 and 2023.1.4 lack a date's leading zeros. 10.14.10 needs the month first, which nobody writes with points.
    """
    if "." not in text or day.layout not in ("NNN", "YNN"):
        return False
    return not _is_zero_padded_day(text) or set(day.readings) == {"mdy"}


def _are_numbers(values: pa.Array, row_counts: Array, origin: bytes | None) -> bool:
    """Return whether a column holds quantities, and not codes or categories that have digits in them.

    An *amount* is a bare number, a percentage or money. A *measurement* has some other unit after it.
    """
    shapes = Shapes(values)
    parsed = [numbers.parse(shape) for shape in shapes.texts]

    def values_where(test: Callable[[ParsedNumber], bool]) -> Array:
        return np.array([number is not None and test(number) for number in parsed])[shapes.codes]

    has_marks = values_where(lambda number: not number.digits.isdigit())
    is_amount = values_where(_is_amount)
    if not has_marks.any():
        # R12 and TOP10 are codes, though R and TOP are currencies too.
        is_code = np.array([bool(_is_lettered_code(shape)) for shape in shapes.texts])[shapes.codes]
        is_amount &= ~is_code
    is_measurement = values_where(lambda number: not number.is_unit_first) & ~is_amount

    total_rows = row_counts.sum()
    if row_counts[is_measurement].sum() > total_rows / 2:
        # A few values with a unit are categories, such as 36 months and 60 months. So are bands, and mixed units.
        units = {number.unit for number in parsed if number is not None and number.unit}
        has_one_unit = (is_measurement | is_amount).all() and len(units) == 1
        looks_continuous = has_marks.any() and len(values) > total_rows / 2
        return len(values) > FEW_VALUES and bool(has_one_unit or looks_continuous)

    other_rows = total_rows - row_counts[is_amount].sum()
    # A tie goes to the numbers only if the caller sent values of several types.
    if other_rows > total_rows / 2 or (other_rows == total_rows / 2 and origin != MIXED):
        return False
    are_ip_addresses = all(shape.count(".") == 3 for shape in shapes.texts)
    if are_ip_addresses or any(is_zero_padded(shape) for shape in shapes.texts):
        return False
    if other_rows == 0 or has_marks[is_amount].any():
        return True

    # Whole numbers beside much other text are codes, such as 1, 2 and 3+, or ticket numbers.
    has_few_amounts = is_amount.sum() <= FEW_VALUES
    has_many_other_values = (~is_amount).sum() > FEW_VALUES
    has_much_text = other_rows >= max(3, 0.05 * total_rows)
    if has_much_text and (has_few_amounts or has_many_other_values):
        return False
    is_typed_text = origin is None
    return not (is_typed_text and has_few_amounts)


def _is_amount(number: ParsedNumber) -> bool:
    return number.unit is None or number.unit == "%" or numbers.is_currency(number.unit)
