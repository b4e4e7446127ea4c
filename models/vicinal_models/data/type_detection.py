"""Detecting each training column's kind and format, and leaving out the columns that are empty or only identifiers."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats import arrow_types
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import DataWarning, InputError, quote
from vicinal_models.core.schema import Column, Kind
from vicinal_models.data import cells
from vicinal_models.data.column_categories import describe_categorical, describe_ordinal
from vicinal_models.data.column_formats import TableMarks, date_format, declared_format, number_format
from vicinal_models.data.precision import check_column_range, check_integers_stay_distinct, may_have_rounded_integers
from vicinal_models.data.raw_column import RawColumn
from vicinal_models.data.sequences import count_channels
from vicinal_models.data.text_kinds import detect_text_kind

# An identifier has a different value in at least this fraction of its rows.
_MIN_DISTINCT_FRACTION = 0.9
# With fewer rows, the values of any column may all differ.
_MIN_ROWS_FOR_IDENTIFIER = 20
_MIN_ROWS_FOR_NAMED_IDENTIFIER = 3

_is_identifier_name = re.compile(
    r"(?i:(^|[^a-z])(id|uid|uuid|guid)($|[^a-z]))"  # customer_id
    r"|[a-z]I[dD]$"  # customerId
    r"|^(?i:unnamed: 0|index|rowid|)$"  # A data frame's index.
).search


class DetectedColumn(NamedTuple):
    """One column's schema, with its cells parsed as far as detection needed, so that the encoder need not repeat it."""

    column: Column
    cells: pa.Array
    warnings: list[DataWarning]


class DetectedFeatures(NamedTuple):
    """The feature columns of a training, with a table of their cells for the encoder."""

    columns: list[Column]
    cells: pa.Table
    warnings: list[DataWarning]


def detect_columns(
    table: pa.Table,
    names: Sequence[str],
    declared: Mapping[str, Column],
    training_rows: Array,
    marks: TableMarks,
    keep_all: bool,
) -> DetectedFeatures:
    """Detect and check the columns with these names. Their categories come from the `training_rows` only.

    An empty column or an identifier is left out, unless it is `declared` or `keep_all` is set.
    """
    positions = {name: position for position, name in enumerate(table.column_names)}
    columns = []
    arrays = []
    warnings = []
    for name in names:
        declaration = declared.get(name)
        allow_lists = declaration is None or declaration.kind == "sequence"
        raw = RawColumn.of(table, positions[name], allow_lists=allow_lists)
        detected = detect_column(raw, declaration, marks, training_rows)
        if not keep_all and declaration is None:
            exclusion = _exclusion_warning(detected, raw, len(training_rows))
            if exclusion is not None:
                warnings.append(exclusion)
                continue
        if detected.column.kind == "numeric":
            check_integers_stay_distinct(raw, detected.cells)
        if detected.column.kind in ("numeric", "sequence"):
            check_column_range(detected.column, detected.cells, training_rows)
        columns.append(detected.column)
        arrays.append(detected.cells)
        warnings += detected.warnings
    if not columns:
        reasons = " ".join(warning.message for warning in warnings[:3])
        raise InputError(f"The table has no column to learn from. {reasons}".strip())
    return DetectedFeatures(columns, pa.table(arrays, [column.name for column in columns]), warnings)


def detect_column(raw: RawColumn, declared: Column | None, marks: TableMarks, training_rows: Array) -> DetectedColumn:
    """Find one column's kind, unless it is `declared`, and then its format and its categories."""
    name = raw.name
    if arrow_types.is_list(raw.cells.type):
        channels = count_channels(name, raw.cells)
        column = Column(name=name, kind="sequence", channels=channels, format=declared_format(raw))
        return DetectedColumn(column, raw.cells, [])

    if declared is None:
        kind, array = _detect_kind(raw)
    else:
        kind = declared.kind
        array = raw.as_written()
    if kind == "sequence":
        raise InputError(f"Column {quote(name)} is declared a sequence, but its cells are not lists.", name)
    if kind in ("categorical", "ordinal"):
        if kind == "ordinal":
            column, warnings = describe_ordinal(raw, array, declared)
        else:
            column, warnings = describe_categorical(raw, array, declared, training_rows)
        return DetectedColumn(column, array, warnings)

    if kind == "numeric":
        format, array = number_format(raw, marks, array)
    elif kind == "timestamp":
        format, array = date_format(raw, array)
    else:
        format = declared_format(raw)
    return DetectedColumn(Column(name=name, kind=kind, format=format), array, [])


def _detect_kind(raw: RawColumn) -> tuple[Kind, pa.Array]:
    """Return a column's kind, and its cells, which are parsed if that was needed to tell."""
    if raw.is_text:
        return detect_text_kind(raw)
    data_type = raw.cells.type
    kind: Kind
    if pa.types.is_dictionary(data_type):
        kind = "ordinal" if data_type.ordered else "categorical"
    elif pa.types.is_boolean(data_type):
        kind = "boolean"
    elif arrow_types.is_date_or_timestamp(data_type):
        kind = "timestamp"
    else:
        kind = "numeric"
    return kind, raw.cells


def _exclusion_warning(detected: DetectedColumn, raw: RawColumn, training_row_count: int) -> DataWarning | None:
    """Return the warning that says why a column is not a feature, or None if it is one."""
    column = detected.column
    present_count = _count_present(detected.cells)
    if present_count == 0 or (column.kind == "categorical" and not column.categories):
        return DataWarning("empty_column", f"Column {quote(column.name)} is empty, and was left out.", column.name)

    if column.kind == "categorical":
        is_identifier = _is_text_identifier(column, min(present_count, training_row_count))
    else:
        is_identifier = column.kind == "numeric" and _is_numeric_identifier(raw, detected.cells, present_count)
    if not is_identifier:
        return None
    message = f"Column {quote(column.name)} only identifies rows, and was left out. To use it, name it in `features`."
    return DataWarning("identifier_column", message, column.name)


def _count_present(array: pa.Array) -> int:
    if pa.types.is_floating(array.type):
        return len(array) - pc.is_null(array, nan_is_null=True).true_count
    return len(array) - array.null_count


def _is_text_identifier(column: Column, present_count: int) -> bool:
    min_rows = _MIN_ROWS_FOR_NAMED_IDENTIFIER if _is_identifier_name(column.name) else _MIN_ROWS_FOR_IDENTIFIER
    return present_count >= min_rows and len(column.categories) >= _MIN_DISTINCT_FRACTION * present_count


def _is_numeric_identifier(raw: RawColumn, numbers: pa.Array, present_count: int) -> bool:
    """Return whether a column is named like an id, and holds whole numbers that nearly all differ."""
    has_identifier_name = bool(_is_identifier_name(raw.name))
    if not has_identifier_name and not raw.name.lower().endswith("id"):
        return False
    values = np.unique(cells.to_floats(numbers.drop_null()))
    values = values[~np.isnan(values)]
    if not np.array_equal(values, np.floor(values)):
        return False
    distinct_count = pc.count_distinct(raw.cells).as_py() if may_have_rounded_integers(raw, numbers) else len(values)
    if distinct_count < _MIN_DISTINCT_FRACTION * present_count:
        return False
    if has_identifier_name:
        return True
    # Of the names that merely end in "id", "customerid" numbers the rows one by one, and "paid" does not.
    return present_count >= _MIN_ROWS_FOR_IDENTIFIER and bool(values[-1] - values[0] + 1 == present_count)
