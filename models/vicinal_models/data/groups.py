"""Rows that belong together, or come in time order, which validation must respect."""

import numpy as np
import pyarrow as pa

from vicinal_formats.categories import category_name
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, quote
from vicinal_models.data import cells
from vicinal_models.data.column_formats import TableMarks
from vicinal_models.data.encoding import encode_column
from vicinal_models.data.labels import Outcomes
from vicinal_models.data.raw_column import RawColumn
from vicinal_models.data.type_inference import infer_column


def with_structure(
    outcomes: Outcomes, data: pa.Table, group: str | None, time: str | None, marks: TableMarks
) -> Outcomes:
    if (name := group if time is None else time) is None:
        return outcomes
    raw, rows = RawColumn.of(data, name), outcomes.known
    values = (_groups(raw) if time is None else _times(raw, rows, marks))[rows]
    if np.isnan(values).any():
        reason = f"is no {'group' if time is None else 'time'}. Every row needs one."
        raise raw.error(int(rows[np.isnan(values)][0]), reason)
    if not np.ptp(values):
        raise InputError(f"Column {quote(name)} has only one value, so it cannot part the rows.", name)
    target = outcomes.target
    return outcomes._replace(target=target._replace(groups=values) if time is None else target._replace(times=values))


def _groups(raw: RawColumn) -> Array:
    """Numbered in sorted order, so that the rows' own order plays no part."""
    values, places = cells.distinct(raw.as_written())
    names = [category_name(value) for value in values]
    codes = {name: code for code, name in enumerate(sorted({name for name in names if name is not None}))}
    return np.array([np.nan if name is None else codes[name] for name in names])[places]


def _times(raw: RawColumn, rows: Array, marks: TableMarks) -> Array:
    column, typed, _ = infer_column(raw, None, marks, rows)
    if column.kind not in ("numeric", "timestamp"):
        raise InputError(f"`time_column` must hold dates or numbers, and {quote(raw.name)} does not.", raw.name)
    return encode_column(column, raw._replace(cells=typed))
