"""Reading a training's group column or time column, which validation must respect when it splits the rows."""

import numpy as np
import pyarrow as pa

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, quote
from vicinal_models.data import cells
from vicinal_models.data.column_categories import distinct_names
from vicinal_models.data.column_formats import TableMarks
from vicinal_models.data.encoding import encode_column
from vicinal_models.data.outcomes import Outcomes
from vicinal_models.data.raw_column import RawColumn
from vicinal_models.data.type_detection import detect_column


def with_groups_or_times(
    outcomes: Outcomes, data: pa.Table, group_column: str | None, time_column: str | None, marks: TableMarks
) -> Outcomes:
    """Return the outcomes with each row's time or group in their target, if either column is named."""
    rows = outcomes.rows
    if time_column is not None:
        raw = RawColumn.of(data, time_column)
        times = _read_times(raw, rows, marks)[rows]
        _check_can_split(raw, times, rows, "time")
        return outcomes._replace(target=outcomes.target._replace(times=times))
    if group_column is not None:
        raw = RawColumn.of(data, group_column)
        groups = _read_groups(raw)[rows]
        _check_can_split(raw, groups, rows, "group")
        return outcomes._replace(target=outcomes.target._replace(groups=groups))
    return outcomes


def _read_groups(raw: RawColumn) -> Array:
    """Return each row's group number, or NaN. Groups are numbered in sorted order, so the rows' order plays no part."""
    names, codes = distinct_names(raw.as_written())
    sorted_names = sorted({name for name in names if name is not None})
    numbers = {name: number for number, name in enumerate(sorted_names)}
    return np.array([np.nan if name is None else numbers[name] for name in names])[codes]


def _read_times(raw: RawColumn, training_rows: Array, marks: TableMarks) -> Array:
    detected = detect_column(raw, None, marks, training_rows)
    if detected.column.kind not in ("numeric", "timestamp"):
        raise InputError(f"`time_column` must hold dates or numbers, and {quote(raw.name)} does not.", raw.name)
    return encode_column(detected.column, raw.with_cells(detected.cells))


def _check_can_split(raw: RawColumn, values: Array, rows: Array, noun: str) -> None:
    """Refuse a column whose `values`, which are those of `rows`, are missing anywhere or are all the same."""
    is_missing = np.isnan(values)
    if is_missing.any():
        raise raw.error(int(rows[cells.first_true(is_missing)]), f"is no {noun}. Every row needs one.")
    if np.ptp(values) == 0:
        raise InputError(f"Column {quote(raw.name)} has only one value, so it cannot part the rows.", raw.name)
