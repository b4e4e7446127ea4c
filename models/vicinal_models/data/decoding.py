"""Turning a typed table's numbers back into the values that a user would write."""

import numpy as np
import pyarrow as pa

from vicinal_models.compute.arrays import Array
from vicinal_models.core.schema import Column

# The start of the year 1 and the end of 9999, in seconds since 1970.
_EARLIEST_SECONDS = -62_135_596_800
_LATEST_SECONDS = 253_402_300_799.999


def decode_column(column: Column, values: Array) -> pa.Array:
    """Return a column's encoded values as numbers, booleans or text. A missing value or unseen category is null."""
    is_missing = np.isnan(values)
    if column.kind == "numeric":
        return pa.array(values, mask=is_missing)
    if column.kind == "boolean":
        return pa.array(values == 1, mask=is_missing)
    # NaN cannot be cast to an integer.
    filled = np.where(is_missing, 0, values)
    texts = _iso_texts(filled) if column.kind == "timestamp" else _category_names(column, filled)
    return pa.array(texts, pa.string(), mask=is_missing)


def _iso_texts(seconds: Array) -> Array:
    # Scaling the fraction apart from the whole seconds keeps the microseconds exact.
    fractions, whole_seconds = np.modf(np.clip(seconds, _EARLIEST_SECONDS, _LATEST_SECONDS))
    microseconds = whole_seconds.astype(np.int64) * 10**6 + np.round(fractions * 1e6).astype(np.int64)
    return np.datetime_as_string(microseconds.view("datetime64[us]"), timezone="UTC")


def _category_names(column: Column, codes: Array) -> Array:
    categories = column.categories
    names = [categories[code] if 0 <= code < len(categories) else None for code in codes.astype(np.int64).tolist()]
    return np.array(names, object)
