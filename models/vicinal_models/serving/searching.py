"""Finding the nearest stored rows of a loaded model."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vicinal_models.algorithms.capabilities import MAX_K
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import DataWarning, InputError
from vicinal_models.core.table import RawTable
from vicinal_models.data.batches import Batch
from vicinal_models.data.decoding import decode_column
from vicinal_models.serving.model import Model

# The most rows that a radius query gets, unless it gives a k.
DEFAULT_RADIUS_CAP = 1000


class Neighborhoods(NamedTuple):
    """Each query's neighbours, by their names in the API. The arrays are laid out as in `Matches`."""

    ids: Array
    distances: Array
    targets: Array | None
    counts: Array | None
    truncated: Array | None
    rows: pa.Table | None
    warnings: list[DataWarning]


def neighbor_count(model: Model, k: int | None, radius: float | None) -> int:
    """Check a call's `k` and `radius`, and return the most neighbours that one query gets."""
    searchable = model.require_searchable()
    rows = model.record.rows
    if radius is not None and not 0 <= radius < np.inf:
        raise InputError(f"`radius` is {radius}, but must be a finite distance of 0 or more.")
    if k is None:
        default = searchable.default_k() if radius is None else DEFAULT_RADIUS_CAP
        return min(default, rows, MAX_K)
    if radius is None and rows <= MAX_K:
        if not 1 <= k <= rows:
            raise InputError(f"k is {k}, but must be between 1 and the model's {rows} rows.")
    elif not 1 <= k <= MAX_K:
        raise InputError(f"k is {k}, but must be between 1 and {MAX_K:,}.")
    return min(k, rows)


def find_neighbors(
    model: Model, raw: RawTable, k: int | None, radius: float | None = None, rows: bool = False
) -> Neighborhoods:
    """Find each of the caller's rows' neighbours. With `rows`, also return the stored rows themselves."""
    k = neighbor_count(model, k, radius)
    table, warnings = model.encoder.encode(raw)
    matches = model.require_searchable().search(table, k, radius, rows)
    if matches.truncated is not None and matches.truncated.any():
        message = f"More than {k:,} rows lie within the radius, so only the nearest {k:,} are given."
        first_row = raw.first_row + int(np.argmax(matches.truncated))
        warnings.append(DataWarning("radius_capped", message, None, first_row, int(matches.truncated.sum())))
    return Neighborhoods(
        matches.ids,
        matches.distances,
        None if model.record.target is None else matches.targets,
        matches.counts,
        matches.truncated,
        None if matches.rows is None else _decode_rows(model, matches.rows),
        warnings,
    )


def _decode_rows(model: Model, batch: Batch) -> pa.Table:
    """Turn stored rows into the user's own columns: the id, the features, the target and the kept columns."""
    record = model.record
    arrays = {}
    if record.id_column is not None:
        arrays[record.id_column] = batch.ids
    for column, values in zip(record.columns, batch.values.T, strict=True):
        arrays[column.name] = decode_column(column, values)
    if record.target is not None:
        arrays[record.target] = model.task.decode(batch.targets)
    arrays.update(zip(record.keep, batch.kept, strict=True))
    return pa.table(arrays)
