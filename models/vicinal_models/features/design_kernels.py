"""The kernels that impute, scale and one-hot encode a table's rows for `DesignMatrix`.

All take `values`, of (rows, columns) with NaN for missing values, and give the same numbers in different forms. A
scaled number is clipped to LARGEST. They take the fields of a `ColumnLayout` one by one, since Numba needs longer to
receive a named tuple, and these calls are part of every one-row prediction.
"""

from typing import NamedTuple

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import store_column
from vicinal_models.core.schema import LARGEST

_NO_INDICATOR = -1.0


class ColumnLayout(NamedTuple):
    """How each of a table's columns enters the design matrix. `DesignMatrix` describes the fields."""

    centres: Array
    factors: Array
    fills: Array
    widths: Array
    is_category: Array


@inline
def _indicator(code: float, missing_indicators: float) -> float:
    """Return which of its column's indicators a category sets, or a negative number for none.

    `missing_indicators` is 1 if the column's first indicator is for missing values, and otherwise 0.
    """
    if code >= 0:
        return code + missing_indicators
    if code < 0:
        return _NO_INDICATOR
    return missing_indicators - 1


@inline
def _scaled(value: float, centre: float, factor: float, fill: float) -> float:
    scaled = max(-LARGEST, min((value - centre) * factor, LARGEST))
    return fill if np.isnan(value) else scaled


@kernel
def fill_tiles(
    values: Array, centres: Array, factors: Array, fills: Array, widths: Array, is_category: Array, tiles: Array
) -> None:
    """Write the design matrix to `tiles`, of (tiles, features, 16).

    Every cell is written. In the last tile's padding, numbers repeat the tile's first row and indicators are 0.
    """
    for tile in range(len(tiles)):
        first_row = tile * WIDTH
        count = min(WIDTH, len(values) - first_row)
        feature = 0
        for column in range(len(widths)):
            if is_category[column]:
                for offset in range(widths[column]):
                    store_column(tiles, tile, feature + offset, simd.splat(0.0))
                for lane in range(count):
                    indicator = _indicator(values[first_row + lane, column], fills[column])
                    if 0 <= indicator < widths[column]:
                        tiles[tile, feature + int(indicator), lane] = 1
            elif widths[column] > 0:
                raw = simd.load_column(values, first_row, column, count)
                scaled = simd.multiply(simd.subtract(raw, centres[column]), factors[column])
                clipped = simd.minimum(simd.maximum(scaled, -LARGEST), LARGEST)
                is_present = simd.less_equal(raw, np.inf)
                store_column(tiles, tile, feature, simd.where(is_present, clipped, fills[column]))
            feature += widths[column]


@kernel
def make_tiles(
    values: Array, centres: Array, factors: Array, fills: Array, widths: Array, is_category: Array, width: int
) -> Array:
    """Return new tiles of (tiles, width, 16), as `fill_tiles` writes them. `width` is the sum of `widths`."""
    tiles = np.empty(((len(values) + WIDTH - 1) // WIDTH, width, WIDTH))
    fill_tiles(values, centres, factors, fills, widths, is_category, tiles)
    return tiles


@kernel
def fill_numeric_matrix(values: Array, centres: Array, factors: Array, fills: Array, matrix: Array) -> None:
    """Write the design matrix of a table that has only numbers to `matrix`, of (rows, columns) in any precision."""
    for row in range(len(values)):
        for column in range(len(centres)):
            matrix[row, column] = _scaled(values[row, column], centres[column], factors[column], fills[column])


@kernel
def make_sparse(
    values: Array, centres: Array, factors: Array, fills: Array, widths: Array, is_category: Array, starts: Array
) -> tuple[Array, Array]:
    """Return the `indices` and `entries` of `SparseRows`, each of (rows, columns).

    `starts` has each column's first feature. A cell that sets no feature has the entry 0 at the index 0.
    """
    indices = np.zeros((len(values), len(widths)), np.int32)
    entries = np.zeros((len(values), len(widths)))
    for row in range(len(values)):
        for column in range(len(widths)):
            value = values[row, column]
            if is_category[column]:
                indicator = _indicator(value, fills[column])
                if 0 <= indicator < widths[column]:
                    indices[row, column] = starts[column] + int(indicator)
                    entries[row, column] = 1
            elif widths[column] > 0:
                indices[row, column] = starts[column]
                entries[row, column] = _scaled(value, centres[column], factors[column], fills[column])
    return indices, entries
