"""The table as plain numbers, for the algorithms that need them: filled, scaled and one-hot, as tiles.

A column with many categories never becomes dense indicators. Linear models read it as `SparseRows`, and the other
algorithms read its target encoding.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array, aligned_empty
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.parallel import parallel_for
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import from_rows, product, rows_per_chunk, store_column, tile_count, to_rows
from vicinal_models.core.errors import check_size, require
from vicinal_models.core.schema import LARGEST, Column
from vicinal_models.core.state import State, stored_indexes, stored_level, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.data.encoding import decode_column
from vicinal_models.features.moments import Moments
from vicinal_models.features.scaling import Scale
from vicinal_models.features.sparse_rows import SparseRows
from vicinal_models.features.target_encoding import RESERVED_ROWS, fit_encoding, table_rows

MAX_WIDTH = 50_000
MAX_CELLS = 2**30
MAX_SPARSE_WIDTH = 2**24
# A column has many categories if it has over the first number. So have the largest of those with over the second,
# until the rest of those have no more than the third in all.
_MANY, _SEVERAL, _MOST_IN_ALL = 256, 64, 512

ScaleParameter = Annotated[Scale, Field(description="How numeric columns are made comparable. Auto is standard.")]


def high_cardinality(columns: Sequence[Column]) -> list[int]:
    """The columns with many categories. It ignores the rows, so that every fold agrees with the final fit."""
    counts = {place: len(column.categories) for place, column in enumerate(columns) if column.kind == "categorical"}
    found, total = [], 0
    for place in sorted((place for place in counts if counts[place] > _SEVERAL), key=counts.__getitem__):
        total += counts[place]
        if counts[place] > _MANY or total > _MOST_IN_ALL:
            found.append(place)
    return sorted(found)


class DesignMatrix:
    """A number becomes (value - centre) * factor, and a missing one its column's fill, the mean.

    A categorical column of width w becomes w indicators. If training had gaps in it, the first is for a gap.
    An unseen category sets none. A column of width 0 is left out.
    A column that has `effects` becomes its category's row of that table instead.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        centres: Array,
        factors: Array,
        fills: Array,
        widths: Array,
        effects: dict[int, Array] | None = None,
    ) -> None:
        self.columns, self.centres, self.factors, self.fills, self.widths = columns, centres, factors, fills, widths
        self.starts = np.cumsum(widths, dtype=np.int32) - widths
        self.width = int(widths.sum())
        self.is_category = np.array([column.kind == "categorical" for column in columns])
        # For a category, `fills` says whether there is an indicator for a gap.
        self._layout = centres, factors, fills, widths, self.is_category
        self.effects = effects or {}
        self.sparse_places = [place for place in high_cardinality(columns) if widths[place] and not self.effects]
        # Straight after `fit`: which of its tables of effects each training row takes.
        self._folds = np.empty(0, np.intp)

    @classmethod
    def fit(cls, table: Table, target: Target, scale: Scale, *, centred: bool = False, as_image: bool = False) -> Self:
        """A dense view, in which columns with many categories are target-encoded. Train on its `training_values`."""
        view = cls.one_hot(table, target, scale, centred=centred, as_image=as_image)
        if not view.sparse_places:
            return view
        encoding = fit_encoding(table, target, view.sparse_places, view.dense_part().matrix)
        widths, effects = view.widths.copy(), {}
        for place, tables in zip(view.sparse_places, encoding.effects, strict=True):
            widths[place], effects[place] = tables.shape[2], tables.reshape(-1, tables.shape[2])
        view = cls(table.columns, view.centres, view.factors, view.fills, widths, effects)
        view._check_size(len(table.values))
        view._folds = encoding.folds
        return view

    @classmethod
    def one_hot(
        cls, table: Table, target: Target, scale: Scale, *, centred: bool = False, as_image: bool = False
    ) -> Self:
        """With an indicator for every category. If it has `sparse_places`, read it by `sparse`.

        Unscaled numbers stay where they are unless `centred`. An image's pixels share one centre.
        """
        moments = Moments.of(table.values, target, by_class=False)
        means, lows, highs, varies = moments.means[0], moments.lows[0], moments.highs[0], moments.varies[0]
        is_category = np.array([column.kind == "categorical" for column in table.columns])
        deviations = np.sqrt(moments.variances[0]) * (varies & ~is_category)
        shared = np.full(len(means), np.sqrt(np.mean(deviations**2)))
        units = {"minmax": (highs - lows) * varies, "shared": shared, "none": np.ones(len(means))}.get(
            scale, deviations
        )
        factors = np.divide(1.0, units, out=np.zeros(len(units)), where=units > 0)
        origins = np.where(varies, lows, means) if scale == "minmax" else np.zeros(len(means))
        centres = means if centred or scale not in ("none", "minmax") else origins
        centres = np.full(len(means), centres.mean()) if as_image and scale == "shared" else centres
        fills, widths = (means - centres) * factors, np.ones(len(means), np.int32)
        for place in np.flatnonzero(is_category).tolist():
            fills[place] = np.isnan(table.values[:, place]).any()
            widths[place] = len(table.columns[place].categories) + fills[place]
        view = cls(table.columns, centres, factors, fills, widths)
        view._check_size(len(table.values))
        return view

    def _check_size(self, rows: int) -> None:
        advice, dense_width = "Use fewer columns, or a tree algorithm.", self._dense_width()
        check_size(self.width, "One row, with a column for each category,", advice, MAX_SPARSE_WIDTH)
        check_size(dense_width, "One row, with a column for each category,", advice, MAX_WIDTH)
        check_size(dense_width * rows, "The table, with a column for each category,", advice, MAX_CELLS)

    def _dense_width(self) -> int:
        return self.width - int(self.widths[self.sparse_places].sum())

    def dense_part(self) -> "DesignMatrix":
        """Without the `sparse_places`."""
        widths = self.widths.copy()
        widths[self.sparse_places] = 0
        return DesignMatrix(self.columns, self.centres, self.factors, self.fills, widths)

    def is_sparse_column(self) -> Array:
        """For each of its own columns, whether it is an indicator of one of the `sparse_places`."""
        return np.repeat(np.isin(np.arange(len(self.columns)), self.sparse_places), self.widths)

    def training_values(self, values: Array) -> Array:
        """The rows that it was fitted on, recoded so that each gets effects which do not contain its own target."""
        if not self.effects:
            return values
        values = values.copy()
        for place in self.effects:
            size = self._table_size(place)
            rows = self._folds * size + table_rows(values[:, place], size)
            values[:, place] = np.where(rows == 1, np.nan, rows - RESERVED_ROWS)
        return values

    def _table_size(self, place: int) -> int:
        return len(self.columns[place].categories) + RESERVED_ROWS

    @classmethod
    def of_numbers(
        cls, columns: Sequence[Column], places: Any, centres: Any = 0.0, factors: Any = 1.0, fill: Any = np.nan
    ) -> Self:
        """Only some numeric columns, which by default keep their gaps."""
        layout, widths = np.zeros((3, len(columns))), np.zeros(len(columns), np.int32)
        layout[0, places], layout[1, places], layout[2], widths[places] = centres, factors, fill, 1
        return cls(columns, layout[0], layout[1], layout[2], widths)

    def to_state(self) -> State:
        state: State = {"centres": self.centres, "factors": self.factors, "fills": self.fills, "widths": self.widths}
        if self.effects:
            state["effects"] = {
                str(place): own[: self._table_size(place)].copy() for place, own in self.effects.items()
            }
        return state

    @classmethod
    def load(cls, state: State, columns: Sequence[Column]) -> Self:
        """From the level `view` of an algorithm's state."""
        state = stored_level(state, "view")
        centres, factors, fills = (
            stored_numbers(state, name, len(columns)) for name in ("centres", "factors", "fills")
        )
        widths, effects = stored_indexes(state, "widths", MAX_SPARSE_WIDTH + 1, len(columns)), {}
        tables = stored_level(state, "effects") if "effects" in state else {}
        for place, column in enumerate(columns):
            if str(place) in tables:
                require(column.kind == "categorical", "columns")
                effects[place] = stored_numbers(
                    tables, str(place), len(column.categories) + RESERVED_ROWS, widths[place]
                )
        view = cls(columns, centres, factors, fills, widths, effects)
        require(0 < view.width <= MAX_SPARSE_WIDTH and view._dense_width() <= MAX_WIDTH, "columns")
        require((view.widths[~view.is_category] == 1).all(), "columns")
        require(np.isin(fills[view.is_category], (0, 1)).all() and (factors >= 0).all(), "columns")
        return view

    def tiles(self, values: Array) -> Array:
        tiles = _tiles(values, *self._layout, self.width)
        self._put_effects(values, tiles)
        return tiles

    def _put_effects(self, values: Array, tiles: Array) -> None:
        for place, effects in self.effects.items():
            own = slice(self.starts[place], self.starts[place] + self.widths[place])
            tiles[:, own] = from_rows(effects[table_rows(values[:, place], len(effects))])

    def sparse(self, values: Array) -> SparseRows:
        """The same matrix as `matrix` gives, for a view that has no `effects`."""
        indices, entries = _sparse(values, *self._layout, self.starts)
        return SparseRows(indices, entries, self.width)

    def product(self, values: Array, weights: Array, biases: Array) -> Array:
        """Tiles of matrix @ weights.T + biases."""
        if self.sparse_places:
            return self.sparse(values).product(weights, biases)
        return product(self.tiles(values), weights, biases)

    def all_tiles(self, values: Array, rows: Array | None = None) -> Array:
        """For a whole table, or some `rows` of it."""
        count = len(values if rows is None else rows)
        tiles = aligned_empty((tile_count(count), self.width, WIDTH))

        def fill(start: int, stop: int) -> None:
            some = values[start:stop] if rows is None else np.take(values, rows[start:stop], axis=0)
            own = tiles[start // WIDTH : tile_count(stop)]
            _fill(some, *self._layout, own)
            self._put_effects(some, own)

        parallel_for(fill, count, 2 * rows_per_chunk(self.width))
        return tiles

    def matrix(self, values: Array, kind: type = np.float64) -> Array:
        """Row after row, for what takes one row at a time or goes to BLAS."""
        matrix: Array = np.empty((len(values), self.width), kind)

        def fill(start: int, stop: int) -> None:
            if self.width == len(self.columns) and not self.is_category.any():
                _scale_rows(values[start:stop], self.centres, self.factors, self.fills, matrix[start:stop])
            else:
                matrix[start:stop] = to_rows(self.tiles(values[start:stop]), stop - start)

        parallel_for(fill, len(values), 4 * rows_per_chunk(self.width))
        return matrix

    def names(self) -> list[str]:
        """Of its own columns."""
        names = []
        for place, (column, fill, width) in enumerate(zip(self.columns, self.fills, self.widths, strict=True)):
            if place in self.effects:
                names += [f"effect {number + 1} of {column.name}" for number in range(width)]
            elif column.kind == "categorical":
                gap = [f"{column.name} is missing"] * int(fill)
                names += (gap + [f"{column.name}={category}" for category in column.categories])[:width]
            else:
                names += [column.name] * width
        return names

    def own_units(self) -> tuple[Array, Array]:
        """The centre and the factor of each of its own columns."""
        centres, factors = np.where(self.is_category, 0, self.centres), np.where(self.is_category, 1, self.factors)
        return np.repeat(centres, self.widths), np.repeat(factors, self.widths)

    def equation(self, slopes: Array, intercept: float) -> tuple[dict[str, float], float]:
        """A linear function of this view, as one of the user's own values."""
        centres, factors = self.own_units()
        own = slopes * factors
        return dict(zip(self.names(), own.tolist(), strict=True)), float(intercept - own @ centres)

    def grown(self, columns: Sequence[Column]) -> tuple["DesignMatrix", Array]:
        """With room for the categories that these columns have gained; and the places of its old columns."""
        counts = np.array([len(column.categories) for column in columns]) + self.fills
        widths = np.where(self.is_category, counts, self.widths).astype(np.int32)
        view = DesignMatrix(columns, self.centres, self.factors, self.fills, widths)
        view._check_size(1)
        return view, np.arange(self.width) + np.repeat(view.starts - self.starts, self.widths)

    def in_user_units(self, points: Array) -> list[dict[str, Any]]:
        """Points of this view as rows. A coded column shows its commonest, or nearest, value."""
        found = {}
        for place, column in enumerate(self.columns):
            if not self.widths[place]:
                continue
            own = points[:, self.starts[place] :][:, : self.widths[place]]
            if place in self.effects:
                values = _nearest_rows(self.effects[place][RESERVED_ROWS : self._table_size(place)], own)
            elif column.kind == "categorical":
                values = own.argmax(axis=1) - self.fills[place]
            else:
                values = self.centres[place] + own[:, 0] / (self.factors[place] or np.inf)
                values = values if column.states is None else np.clip(np.round(values), 0, column.states - 1)
            found[column.name] = decode_column(column, values).to_pylist()
        return [{name: values[row] for name, values in found.items()} for row in range(len(points))]


def _nearest_rows(table: Array, points: Array) -> Array:
    halves = np.square(table).sum(axis=1) / 2
    return np.array([np.argmin(halves - table @ point) for point in points], np.float64)


@kernel
def _sparse(
    values: Array, centres: Array, factors: Array, fills: Array, widths: Array, is_category: Array, starts: Array
) -> tuple[Array, Array]:
    indices, entries = np.zeros((len(values), len(widths)), np.int32), np.zeros((len(values), len(widths)))
    for row in range(len(values)):
        for column in range(len(widths)):
            value = values[row, column]
            if is_category[column]:
                has_gap = fills[column]
                code = value + has_gap if value >= 0 else -1.0 if value < 0 else has_gap - 1
                if 0 <= code < widths[column]:
                    indices[row, column], entries[row, column] = starts[column] + int(code), 1
            elif widths[column]:
                scaled = max(-LARGEST, min((value - centres[column]) * factors[column], LARGEST))
                indices[row, column] = starts[column]
                entries[row, column] = scaled if value == value else fills[column]
    return indices, entries


@kernel
def _fill(
    values: Array, centres: Array, factors: Array, fills: Array, widths: Array, is_category: Array, tiles: Array
) -> None:
    for block in range(len(tiles)):
        first, at = block * WIDTH, 0
        count = min(WIDTH, len(values) - first)
        for column in range(len(widths)):
            if is_category[column]:
                for indicator in range(widths[column]):
                    store_column(tiles, block, at + indicator, simd.splat(0.0))
                for lane in range(count):
                    value, has_gap = values[first + lane, column], fills[column]
                    code = value + has_gap if value >= 0 else -1.0 if value < 0 else has_gap - 1
                    if 0 <= code < widths[column]:
                        tiles[block, at + int(code), lane] = 1
            elif widths[column]:
                raw = simd.load_column(values, first, column, count)
                scaled = simd.multiply(simd.subtract(raw, centres[column]), factors[column])
                scaled = simd.minimum(simd.maximum(scaled, -LARGEST), LARGEST)
                store_column(tiles, block, at, simd.where(simd.at_most(raw, np.inf), scaled, fills[column]))
            at += widths[column]


@kernel
def _tiles(
    values: Array, centres: Array, factors: Array, fills: Array, widths: Array, is_category: Array, width: int
) -> Array:
    tiles = np.empty((-(-len(values) // WIDTH), width, WIDTH))
    _fill(values, centres, factors, fills, widths, is_category, tiles)
    return tiles


@kernel
def _scale_rows(values: Array, centres: Array, factors: Array, fills: Array, matrix: Array) -> None:
    for row in range(len(values)):
        for column in range(len(centres)):
            value = values[row, column]
            scaled = max(-LARGEST, min((value - centres[column]) * factors[column], LARGEST))
            matrix[row, column] = scaled if value == value else fills[column]
