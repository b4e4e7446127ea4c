"""Whether a column of text holds numbers, dates, booleans or categories.

Text that is mostly of one kind has that kind, so that a typo is reported and not learned.
"""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats import dates, numbers
from vicinal_formats.categories import BOOLEANS, ZERO_PADDED
from vicinal_formats.metadata import MIXED
from vicinal_formats.missing import without_marks
from vicinal_formats.number_columns import Shapes, cast_plain
from vicinal_models.compute.arrays import Array
from vicinal_models.core.schema import Kind
from vicinal_models.data import cells
from vicinal_models.data.raw_column import RawColumn

FEW_CODES = 10
DIGITS = "-?[0-9]*"

_SAMPLE_ROWS = 200
# Layouts and separators that version numbers, scores and sort codes have too.
_LIKE_CODES = {("NNN", "."), ("NNN", "-"), ("YNN", ".")}
_is_lettered_code = re.compile(r"([A-Za-z]+-?|[A-Za-z] )[0-9]+|[0-9]+[A-Z]+").fullmatch
_is_padded_day = re.compile(r"([0-9]{2}|[0-9]{4})\.[0-9]{2}\.[0-9]{2}").fullmatch


def kind_of_text(column: RawColumn) -> tuple[Kind, pa.Array]:
    """The kind, and the cells in the form that telling it left them in: parsed, dictionary-coded, or as they were."""
    text = column.cells
    plain = cast_plain(text)
    if plain is not None and plain.null_count < len(plain):
        # Digits that the caller typed as text, or that keep leading zeros, are codes and not quantities.
        if (column.origin is None and _are_all_digits(text)) or _has_zero_padding(text):
            return "categorical", column.as_written()
        return "numeric", plain
    if plain is None and (moments := dates.cast_iso(text)) is not None:
        return "timestamp", moments

    # Coded once here, the text need not be hashed again.
    coded = column.as_written().dictionary_encode()
    merged = without_marks(pc.utf8_trim_whitespace(coded.dictionary)).dictionary_encode()
    values = merged.dictionary
    rows = np.bincount(merged.indices.take(coded.indices).drop_null().to_numpy(), minlength=len(values))
    if not len(values):
        return "categorical", coded
    if len(values) <= 2 * FEW_CODES and all(value.lower() in BOOLEANS for value in values.to_pylist()):
        return "boolean", coded

    # A few rows rule most columns out, which is far quicker than looking at every value.
    evenly = np.searchsorted(np.cumsum(rows), (np.arange(_SAMPLE_ROWS) + 0.5) * rows.sum() / _SAMPLE_ROWS)
    sampled, counts = np.unique(evenly, return_counts=True)
    sample = values.take(sampled).to_pylist()

    def are_common(test: Callable[[str], object]) -> bool:
        return 3 * sum(count for value, count in zip(sample, counts, strict=True) if test(value)) > _SAMPLE_ROWS

    if are_common(lambda value: dates.parse_day(dates.day_of(value))) and _are_dates(values, rows):
        return "timestamp", text
    if are_common(numbers.parse) and _are_numbers(values, rows, column.origin):
        return "numeric", text
    return "categorical", coded


def _are_all_digits(text: pa.Array) -> bool:
    return all(pc.all(cells.matches(part, DIGITS)).as_py() is not False for part in (text[:16], text))


def _has_zero_padding(text: pa.Array) -> bool:
    return bool(pc.any(cells.matches(text.filter(pc.starts_with(text, "0")), ZERO_PADDED)).as_py())


def _are_dates(values: pa.Array, rows: Array) -> bool:
    """The more a layout looks like something else, the more of its values must be real days."""
    days, times = dates.split_column(values)
    has_times = bool(pc.any(pc.not_equal(times, "")).as_py())
    coded = days.dictionary_encode()
    shares = np.bincount(coded.indices.to_numpy(), rows) / rows.sum()
    laid_out = real = 0.0
    needed, are_all_real = 0.5, True
    for text, share in zip(coded.dictionary.to_pylist(), shares, strict=True):
        day = dates.parse_day(text)
        if day is None:
            are_all_real = False
            continue
        laid_out += share
        if day.readings and (has_times or not _is_like_a_version(text, day)):
            real += share
        else:
            are_all_real = False
        if len(day.layout) == 2:
            # 2010-11 may be a season.
            needed = np.inf
        elif not has_times and (day.layout, text.strip("0123456789")[0]) in _LIKE_CODES:
            needed = max(needed, 0.9)
    return are_all_real or (laid_out > 0.5 and real >= needed)


def _is_like_a_version(text: str, day: dates.Day) -> bool:
    """1.2.10 and 2023.1.4 lack a date's zeros, and nobody writes the month first with points, as 10.14.10 would."""
    if "." not in text or day.layout not in ("NNN", "YNN"):
        return False
    return not _is_padded_day(text) or set(day.readings) == {"mdy"}


def _are_numbers(values: pa.Array, rows: Array, origin: bytes | None) -> bool:
    shapes = Shapes(values)
    parsed = [numbers.parse(shape) for shape in shapes.texts]

    def having(test: Callable[[numbers.Number], object]) -> Array:
        return np.array([bool(number and test(number)) for number in parsed])[shapes.codes]

    has_marks = having(lambda number: not number.digits.isdigit())
    is_amount = having(lambda number: number.unit in (None, "%") or numbers.is_currency(number.unit))
    if not has_marks.any():
        # R12 and TOP10 are codes, though R and TOP are currencies too.
        is_amount &= ~np.array([bool(_is_lettered_code(shape)) for shape in shapes.texts])[shapes.codes]
    is_measure = having(lambda number: not number.is_unit_first) & ~is_amount
    total = rows.sum()
    if 2 * rows[is_measure].sum() > total:
        # A few values with a unit are categories, such as 36 months and 60 months. So are bands, and mixed units.
        has_one_unit = (is_measure | is_amount).all() and len({each.unit for each in parsed if each and each.unit}) == 1
        are_measurements = has_marks.any() and 2 * len(values) > total
        return len(values) > FEW_CODES and bool(has_one_unit or are_measurements)

    strays = total - rows[is_amount].sum()
    if 2 * strays > total or (2 * strays == total and origin != MIXED):
        return False
    are_addresses = all(shape.count(".") == 3 for shape in shapes.texts)
    if are_addresses or any(re.fullmatch(ZERO_PADDED, shape) for shape in shapes.texts):
        return False
    if not strays or has_marks[is_amount].any():
        return True
    # Whole numbers beside much other text are codes: 1, 2, 3+, or ticket numbers.
    are_few = is_amount.sum() <= FEW_CODES
    has_much_text = strays >= max(3, 0.05 * total)
    if has_much_text and (are_few or (~is_amount).sum() > FEW_CODES):
        return False
    return not (origin is None and are_few)
