"""Rows that belong together, or come in time order, which validation must respect."""

import numpy as np
import pyarrow as pa

from vicinal_models import cells
from vicinal_models.encoding import encode_column, usable_column
from vicinal_models.inference import read_kind
from vicinal_models.kernels import Array
from vicinal_models.labels import Outcomes
from vicinal_models.problems import InputError, bad_cell, quote
from vicinal_models.schema import Column, origin


def with_structure(outcomes: Outcomes, data: pa.Table, group: str | None, time: str | None) -> Outcomes:
    if (name := group if time is None else time) is None:
        return outcomes
    place = data.column_names.index(name)
    array = usable_column(data, place)
    values = (_groups(array) if time is None else _times(name, array, origin(data.field(place))))[outcomes.known]
    for row in outcomes.known[np.isnan(values)][:1].tolist():
        raise bad_cell(
            name, row, array[row].as_py(), f"is no {'group' if time is None else 'time'}. Every row needs one."
        )
    if not np.ptp(values):
        raise InputError(f"Column {quote(name)} has only one value, so it cannot part the rows.", name)
    target = outcomes.target
    return outcomes._replace(target=target._replace(groups=values) if time is None else target._replace(times=values))


def _groups(array: pa.Array) -> Array:
    """Numbered in sorted order, so that the rows' own order plays no part."""
    values, places = cells.distinct(array)
    names = [cells.category_name(value) for value in values]
    codes = {name: code for code, name in enumerate(sorted({name for name in names if name is not None}))}
    return np.array([np.nan if name is None else codes[name] for name in names])[places]


def _times(name: str, array: pa.Array, source: bytes | None) -> Array:
    kind, array = read_kind(name, array, source)
    if kind not in ("numeric", "timestamp"):
        raise InputError(f"`time_column` must hold dates or numbers, and {quote(name)} does not.", name)
    return encode_column(Column(name=name, kind=kind), array)
