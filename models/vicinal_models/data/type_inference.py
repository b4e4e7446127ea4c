"""Working out each training column's kind, format and categories, and which columns are no features."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats.categories import (
    UNSEEN,
    Categories,
    CategoryIndex,
    category_name,
    find_categories,
    given_categories,
)
from vicinal_formats.missing import MISSING_MARKS
from vicinal_formats.numbers import is_plain
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import DataWarning, InputError, quote, quote_all
from vicinal_models.core.schema import Column, Kind
from vicinal_models.data import cells
from vicinal_models.data.column_formats import TableMarks, date_format, declared_format, number_format
from vicinal_models.data.raw_column import RawColumn
from vicinal_models.data.sequences import channels_of
from vicinal_models.data.spans import check_column_span
from vicinal_models.data.text_kinds import DIGITS, FEW_CODES, kind_of_text

_ROWS_TO_TELL = 20
_NEARLY_ALL = 0.9
_ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|uid|uuid|guid)($|[^a-z]))|[a-z]I[dD]$|^(?i:unnamed: 0|index|rowid|)$")
# Past this, float64 no longer has every whole number.
_EXACT_INTEGERS = 2**53


class Inferred(NamedTuple):
    column: Column
    # For the encoder, which need not parse them again.
    cells: pa.Array
    warnings: list[DataWarning]


def infer_columns(
    table: pa.Table, names: Sequence[str], declared: Mapping[str, Column], rows: Array, marks: TableMarks, chosen: bool
) -> tuple[list[Column], pa.Table, list[DataWarning]]:
    """The features among `names`, and their cells. Names that the caller has `chosen` are all kept.

    Categories come from the `rows` that are trained on.
    """
    places = {name: place for place, name in enumerate(table.column_names)}
    columns, arrays, warnings = [], [], []
    for name in names:
        raw = RawColumn.of(table, places[name], lists=name not in declared or declared[name].kind == "sequence")
        column, array, own_warnings = infer_column(raw, declared.get(name), marks, rows)
        if not chosen and name not in declared and (notice := _no_feature(column, raw, array, len(rows))):
            warnings.append(notice)
            continue
        if column.kind == "numeric":
            _check_integers_stay_apart(raw, array)
        if column.kind in ("numeric", "sequence"):
            check_column_span(column, array, rows)
        warnings += own_warnings
        columns.append(column)
        arrays.append(array)
    if not columns:
        reasons = " ".join(notice.message for notice in warnings[:3])
        raise InputError(f"The table has no column to learn from. {reasons}".strip())
    return columns, pa.table(arrays, [column.name for column in columns]), warnings


def infer_column(raw: RawColumn, declared: Column | None, marks: TableMarks, rows: Array) -> Inferred:
    name = raw.name
    if cells.is_list(raw.cells.type):
        column = Column(name=name, kind="sequence", channels=channels_of(name, raw.cells), format=declared_format(raw))
        return Inferred(column, raw.cells, [])
    kind, array = kind_of(raw) if declared is None else (declared.kind, raw.as_written())
    if kind == "sequence":
        raise InputError(f"Column {quote(name)} is declared a sequence, but its cells are not lists.", name)
    if kind in ("categorical", "ordinal"):
        return _with_categories(raw, kind, array, declared, rows)
    if kind == "numeric":
        format, array = number_format(raw, marks, array)
    elif kind == "timestamp":
        format, array = date_format(raw, array)
    else:
        format = declared_format(raw)
    return Inferred(Column(name=name, kind=kind, format=format), array, [])


def kind_of(raw: RawColumn) -> tuple[Kind, pa.Array]:
    """A column's kind, and its cells, parsed where that was needed to tell."""
    kind = raw.cells.type
    if raw.is_text:
        return kind_of_text(raw)
    if pa.types.is_dictionary(kind):
        return "ordinal" if kind.ordered else "categorical", raw.cells
    if pa.types.is_boolean(kind):
        return "boolean", raw.cells
    return "timestamp" if cells.is_moment(kind) else "numeric", raw.cells


def _with_categories(raw: RawColumn, kind: Kind, array: pa.Array, declared: Column | None, rows: Array) -> Inferred:
    values, places = cells.distinct(array)
    names = [category_name(value) for value in values]
    if kind == "ordinal":
        found = _in_order(raw, names, places, declared.categories if declared else ())
    else:
        counts = Counter[str | None]()
        trained_on = places if len(rows) == len(places) else places[rows]
        for name, count in zip(names, np.bincount(trained_on, minlength=len(names)).tolist(), strict=True):
            counts[name] += count
        present = {name: count for name, count in counts.items() if name is not None and count}
        if raw.is_text:
            found = find_categories(present, counts[None] > 0, as_written=declared is not None)
        else:
            found = given_categories(sorted(present))
    format = replace(found.format, missing=raw.options.missing)
    warnings = spelling_warnings(raw.name, found)
    is_typed_text = raw.is_text and raw.origin is None and declared is None
    if is_typed_text and len(found.names) > FEW_CODES and all(re.fullmatch(DIGITS, name) for name in found.names):
        message = (
            f"Column {quote(raw.name)} has digits sent as text, which are taken as categories. "
            "If they are quantities, declare it numeric."
        )
        warnings.append(DataWarning("digits_as_categories", message, raw.name))
    return Inferred(Column(name=raw.name, kind=kind, categories=found.names, format=format), array, warnings)


def spelling_warnings(name: str, found: Categories) -> list[DataWarning]:
    warnings = []
    if found.merged:
        chosen, other, *_ = found.merged[0]
        more = f", as are the spellings of {len(found.merged) - 1:,} more" if len(found.merged) > 1 else ""
        message = (
            f"Column {quote(name)} has both {quote(chosen)} and {quote(other)}, which are taken as one value{more}. "
            "To keep them apart, declare the column categorical."
        )
        warnings.append(DataWarning("merged_values", message, name))
    if found.similar:
        first, second, *_ = found.similar[0]
        message = f"Column {quote(name)} has both {quote(first)} and {quote(second)}, which count as different."
        warnings.append(DataWarning("similar_values", message, name))
    return warnings


def _in_order(raw: RawColumn, names: list[str | None], places: Array, order: Sequence[str]) -> Categories:
    """An ordinal's categories, lowest first. Each cell must be one of them."""
    used = [place for place in np.flatnonzero(np.bincount(places)).tolist() if names[place] is not None]
    if not order and pa.types.is_dictionary(raw.cells.type) and raw.cells.type.ordered:
        order = list(dict.fromkeys(name for name in names if name is not None))
    elif not order:
        present = sorted({names[place] or "" for place in used} - MISSING_MARKS)
        if not all(is_plain(name.strip()) for name in present):
            raise InputError(
                f"Column {quote(raw.name)} is declared ordinal: give the order of {quote_all(present)}.", raw.name
            )
        order = sorted(present, key=float)
    found = given_categories(order)
    index = CategoryIndex(found.names, found.format)
    for place in used:
        if index.find(names[place]) == UNSEEN and names[place] not in MISSING_MARKS:
            raise raw.error(int(np.argmax(places == place)), f"is not in the column's order: {quote_all(order)}.")
    return found


def _no_feature(column: Column, raw: RawColumn, array: pa.Array, rows: int) -> DataWarning | None:
    is_float = pa.types.is_floating(array.type)
    known = len(array) - (pc.is_null(array, nan_is_null=True).true_count if is_float else array.null_count)
    if known == 0 or (column.kind == "categorical" and not column.categories):
        return DataWarning("empty_column", f"Column {quote(column.name)} is empty, and was left out.", column.name)
    named_as_id = bool(_ID_NAME.search(column.name))
    if column.kind == "categorical":
        known = min(known, rows)
        identifies = len(column.categories) >= _NEARLY_ALL * known and known >= (3 if named_as_id else _ROWS_TO_TELL)
    elif column.kind == "numeric" and (named_as_id or column.name.lower().endswith("id")):
        numbers = np.unique(pc.cast(array, pa.float64(), safe=False).drop_null().to_numpy())
        numbers = numbers[~np.isnan(numbers)]
        # "customerid" counts rows off one by one; "paid" does not.
        counts_rows = known >= _ROWS_TO_TELL and numbers[-1] - numbers[0] + 1 == known
        whole = np.array_equal(numbers, np.floor(numbers))
        different = pc.count_distinct(raw.cells).as_py() if _has_huge_integers(raw, array) else len(numbers)
        identifies = whole and different >= _NEARLY_ALL * known and (named_as_id or counts_rows)
    else:
        identifies = False
    if not identifies:
        return None
    message = f"Column {quote(column.name)} only identifies rows, and was left out. To use it, name it in `features`."
    return DataWarning("identifier_column", message, column.name)


def _has_huge_integers(raw: RawColumn, numbers: pa.Array) -> bool:
    """Whether the caller's cells may hold whole numbers that float64 rounds."""
    kind = raw.cells.type
    is_wide = (pa.types.is_integer(kind) or pa.types.is_decimal(kind)) and kind.bit_width >= 64
    if not (is_wide or raw.is_text):
        return False
    return any(abs(extreme or 0) >= _EXACT_INTEGERS for extreme in pc.min_max(numbers).as_py().values())


def _check_integers_stay_apart(raw: RawColumn, numbers: pa.Array) -> None:
    if not _has_huge_integers(raw, numbers):
        return
    first_with: dict[float, int] = {}
    for value in pc.unique(raw.cells).drop_null().to_pylist():
        if not re.fullmatch(r"\s*[+-]?[0-9]{16,100}\s*", str(value)):
            continue
        other = first_with.setdefault(float(value), int(value))
        if other != int(value):
            raise raw.error(
                pc.index(raw.cells, pa.scalar(value, raw.cells.type)).as_py(),
                f"is too large to be told from {other}, since numbers have about 16 digits. "
                "Subtract a constant from the column, or train with it declared categorical.",
            )
