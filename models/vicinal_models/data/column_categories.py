"""Finding the categories of a categorical or ordinal training column."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from vicinal_formats.categories import UNSEEN, Categories, category_name, find_categories, given_categories
from vicinal_formats.category_index import CategoryIndex
from vicinal_formats.missing import MISSING_MARKS
from vicinal_formats.numbers import is_plain
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import DataWarning, InputError, quote, quote_all
from vicinal_models.core.schema import Column, Kind
from vicinal_models.data import cells
from vicinal_models.data.raw_column import RawColumn
from vicinal_models.data.text_kinds import DIGITS_PATTERN, FEW_VALUES


def describe_categorical(
    raw: RawColumn, array: pa.Array, declared: Column | None, training_rows: Array
) -> tuple[Column, list[DataWarning]]:
    """Return the schema of a column whose cells are `array`, with the categories that its training rows have."""
    names, codes = distinct_names(array)
    if len(training_rows) < len(codes):
        codes = codes[training_rows]
    # Several values may have one name, as null and "" have.
    row_counts = Counter[str | None]()
    for name, count in zip(names, np.bincount(codes, minlength=len(names)).tolist(), strict=True):
        row_counts[name] += count
    present = {name: count for name, count in row_counts.items() if name is not None and count > 0}
    if raw.is_text:
        categories = find_categories(present, has_nulls=row_counts[None] > 0, as_written=declared is not None)
    else:
        categories = given_categories(sorted(present))

    warnings = spelling_warnings(raw.name, categories)
    is_typed_text = raw.is_text and raw.origin is None
    if is_typed_text and declared is None and _are_many_integers(categories.names):
        message = (
            f"Column {quote(raw.name)} has digits sent as text, which are taken as categories. "
            "If they are quantities, declare it numeric."
        )
        warnings.append(DataWarning("digits_as_categories", message, raw.name))
    return _make_column(raw, "categorical", categories), warnings


def describe_ordinal(raw: RawColumn, array: pa.Array, declared: Column | None) -> tuple[Column, list[DataWarning]]:
    """Return the schema of an ordinal column whose cells are `array`. Each cell must be one of its categories."""
    names, codes = distinct_names(array)
    used_codes = set(cells.used_codes(codes))
    used_names = {code: name for code, name in enumerate(names) if code in used_codes and name is not None}
    order: Sequence[str]
    if declared is not None and declared.categories:
        order = declared.categories
    elif pa.types.is_dictionary(raw.cells.type) and raw.cells.type.ordered:
        order = list(dict.fromkeys(name for name in names if name is not None))
    else:
        order = _numeric_order(raw.name, set(used_names.values()))

    categories = given_categories(order)
    index = CategoryIndex(categories.names, categories.format)
    for code, name in used_names.items():
        if index.find(name) == UNSEEN and name not in MISSING_MARKS:
            raise raw.error(cells.first_true(codes == code), f"is not in the column's order: {quote_all(order)}.")
    return _make_column(raw, "ordinal", categories), spelling_warnings(raw.name, categories)


def distinct_names(array: pa.Array) -> tuple[list[str | None], Array]:
    """Return the category name of each of a column's distinct values, and each row's code among them."""
    values, codes = cells.distinct(array)
    return [category_name(value) for value in values], codes


def spelling_warnings(column_name: str, categories: Categories) -> list[DataWarning]:
    """Warn of spellings that were merged into one category, and of similar ones that were kept apart."""
    warnings = []
    if categories.merged:
        chosen, other = categories.merged[0][:2]
        more_count = len(categories.merged) - 1
        more = f", as are the spellings of {more_count:,} more" if more_count else ""
        message = (
            f"Column {quote(column_name)} has both {quote(chosen)} and {quote(other)}, which are taken as one "
            f"value{more}. To keep them apart, declare the column categorical."
        )
        warnings.append(DataWarning("merged_values", message, column_name))
    if categories.similar:
        first, second = categories.similar[0][:2]
        message = f"Column {quote(column_name)} has both {quote(first)} and {quote(second)}, which count as different."
        warnings.append(DataWarning("similar_values", message, column_name))
    return warnings


def _are_many_integers(names: Sequence[str]) -> bool:
    return len(names) > FEW_VALUES and all(re.fullmatch(DIGITS_PATTERN, name) for name in names)


def _numeric_order(column_name: str, names: set[str]) -> list[str]:
    """Order an ordinal's categories when the caller gave no order, which only numbers allow."""
    present = sorted(names - MISSING_MARKS)
    if not all(is_plain(name.strip()) for name in present):
        raise InputError(
            f"Column {quote(column_name)} is declared ordinal: give the order of {quote_all(present)}.", column_name
        )
    return sorted(present, key=float)


def _make_column(raw: RawColumn, kind: Kind, categories: Categories) -> Column:
    format = replace(categories.format, missing=raw.options.missing)
    return Column(name=raw.name, kind=kind, categories=categories.names, format=format)
