"""The table as plain numbers, for the algorithms that need them: filled, scaled and one-hot, as tiles."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from vicinal_models import lanes
from vicinal_models.encoding import decode_column
from vicinal_models.kernels import Array, aligned, kernel, spread
from vicinal_models.lanes import WIDTH
from vicinal_models.moments import Moments
from vicinal_models.problems import check_size, quote, require
from vicinal_models.scaling import Scale
from vicinal_models.schema import LARGEST, Column, Table, Target
from vicinal_models.scoring import rows_at_once
from vicinal_models.state import State, stored_indexes, stored_level, stored_numbers
from vicinal_models.tiles import as_rows, blocks_for, put

MAX_WIDTH = 50_000
MAX_CELLS = 2**30

ScaleParameter = Annotated[Scale, Field(description="How numeric columns are made comparable. Auto is standard.")]


class View:
    """A number becomes (value - centre) * factor, and a missing one its column's fill, the mean.

    A categorical column of width w becomes w indicators. If training had gaps in it, the first is for a gap.
    An unseen category sets none. A column of width 0 is left out.
    """

    def __init__(self, columns: Sequence[Column], centres: Array, factors: Array, fills: Array, widths: Array) -> None:
        self.columns, self.centres, self.factors, self.fills, self.widths = columns, centres, factors, fills, widths
        self.starts = np.cumsum(widths, dtype=np.int32) - widths
        self.width = int(widths.sum())
        self.is_category = np.array([column.kind == "categorical" for column in columns])
        # For a category, `fills` says whether there is an indicator for a gap.
        self._layout = centres, factors, fills, widths, self.is_category

    @classmethod
    def fit(cls, table: Table, target: Target, scale: Scale, *, centred: bool = False, as_image: bool = False) -> Self:
        """Unscaled numbers stay where they are unless `centred`. An image's pixels share one centre."""
        moments = Moments.of(table.values, target, by_class=False)
        means, lows, highs, varies = moments.means[0], moments.lows[0], moments.highs[0], moments.varies[0]
        is_category = np.array([column.kind == "categorical" for column in table.columns])
        deviations = np.sqrt(moments.variances[0]) * (varies & ~is_category)
        shared = np.full(len(means), np.sqrt(np.mean(deviations**2)))
        units = {"minmax": (highs - lows) * varies, "shared": shared, "none": np.ones(len(means))}.get(
            scale, deviations
        )
        factors = np.divide(1.0, units, out=np.zeros(len(units)), where=units > 0)
        centres = means if centred or scale not in ("none", "minmax") else lows * varies * (scale == "minmax")
        centres = np.full(len(means), centres.mean()) if as_image and scale == "shared" else centres
        fills, widths = (means - centres) * factors, np.ones(len(means), np.int32)
        for place in np.flatnonzero(is_category).tolist():
            fills[place] = np.isnan(table.values[:, place]).any()
            widths[place] = len(table.columns[place].categories) + fills[place]
        widest = table.columns[int(np.argmax(widths))].name
        advice = f"Leave out columns with many categories, such as {quote(widest)}, or use a tree algorithm."
        check_size(widths.sum(), "One row, with a column for each category,", advice, MAX_WIDTH)
        check_size(
            int(widths.sum()) * len(table.values), "The table, with a column for each category,", advice, MAX_CELLS
        )
        return cls(table.columns, centres, factors, fills, widths)

    @classmethod
    def of_numbers(
        cls, columns: Sequence[Column], places: Any, centres: Any = 0.0, factors: Any = 1.0, fill: Any = np.nan
    ) -> Self:
        """Only some numeric columns, which by default keep their gaps."""
        layout, widths = np.zeros((3, len(columns))), np.zeros(len(columns), np.int32)
        layout[0, places], layout[1, places], layout[2], widths[places] = centres, factors, fill, 1
        return cls(columns, layout[0], layout[1], layout[2], widths)

    def to_state(self) -> State:
        return {"centres": self.centres, "factors": self.factors, "fills": self.fills, "widths": self.widths}

    @classmethod
    def load(cls, state: State, columns: Sequence[Column]) -> Self:
        """From the level `view` of an algorithm's state."""
        state = stored_level(state, "view")
        centres, factors, fills = (
            stored_numbers(state, name, len(columns)) for name in ("centres", "factors", "fills")
        )
        view = cls(columns, centres, factors, fills, stored_indexes(state, "widths", MAX_WIDTH + 1, len(columns)))
        require(0 < view.width <= MAX_WIDTH and (view.widths[~view.is_category] == 1).all(), "columns")
        require(np.isin(fills[view.is_category], (0, 1)).all() and (factors >= 0).all(), "columns")
        return view

    def tiles(self, values: Array) -> Array:
        return _tiles(values, *self._layout, self.width)

    def all_tiles(self, values: Array, rows: Array | None = None) -> Array:
        """For a whole table, or some `rows` of it."""
        count = len(values if rows is None else rows)
        tiles = aligned((blocks_for(count), self.width, WIDTH))

        def fill(start: int, stop: int) -> None:
            some = values[start:stop] if rows is None else np.take(values, rows[start:stop], axis=0)
            _fill(some, *self._layout, tiles[start // WIDTH : blocks_for(stop)])

        spread(fill, count, 2 * rows_at_once(self.width))
        return tiles

    def matrix(self, values: Array, kind: type = np.float64) -> Array:
        """Row after row, for what takes one row at a time or goes to BLAS."""
        matrix: Array = np.empty((len(values), self.width), kind)

        def fill(start: int, stop: int) -> None:
            if self.width == len(self.columns) and not self.is_category.any():
                _scale_rows(values[start:stop], self.centres, self.factors, self.fills, matrix[start:stop])
            else:
                matrix[start:stop] = as_rows(self.tiles(values[start:stop]), stop - start)

        spread(fill, len(values), 4 * rows_at_once(self.width))
        return matrix

    def names(self) -> list[str]:
        """Of its own columns."""
        names = []
        for column, fill, width in zip(self.columns, self.fills, self.widths, strict=True):
            if column.kind == "categorical":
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

    def grown(self, columns: Sequence[Column]) -> tuple["View", Array]:
        """With room for the categories that these columns have gained; and the places of its old columns."""
        counts = np.array([len(column.categories) for column in columns]) + self.fills
        widths = np.where(self.is_category, counts, self.widths).astype(np.int32)
        check_size(widths.sum(), "One row, with a column for each category,", "Train again.", MAX_WIDTH)
        view = View(columns, self.centres, self.factors, self.fills, widths)
        return view, np.arange(self.width) + np.repeat(view.starts - self.starts, self.widths)

    def in_user_units(self, points: Array) -> list[dict[str, Any]]:
        """Points of this view as rows. A coded column shows its commonest, or nearest, value."""
        found = {}
        for place, column in enumerate(self.columns):
            if not self.widths[place]:
                continue
            own = points[:, self.starts[place] :][:, : self.widths[place]]
            if column.kind == "categorical":
                values = own.argmax(axis=1) - self.fills[place]
            else:
                values = self.centres[place] + own[:, 0] / (self.factors[place] or np.inf)
                values = values if column.states is None else np.clip(np.round(values), 0, column.states - 1)
            found[column.name] = decode_column(column, values).to_pylist()
        return [{name: values[row] for name, values in found.items()} for row in range(len(points))]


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
                    put(tiles, block, at + indicator, lanes.splat(0.0))
                for lane in range(count):
                    value, has_gap = values[first + lane, column], fills[column]
                    code = value + has_gap if value >= 0 else -1.0 if value < 0 else has_gap - 1
                    if 0 <= code < widths[column]:
                        tiles[block, at + int(code), lane] = 1
            elif widths[column]:
                raw = lanes.load_column(values, first, column, count)
                scaled = lanes.multiply(lanes.subtract(raw, centres[column]), factors[column])
                scaled = lanes.minimum(lanes.maximum(scaled, -LARGEST), LARGEST)
                put(tiles, block, at, lanes.where(lanes.at_most(raw, np.inf), scaled, fills[column]))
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
