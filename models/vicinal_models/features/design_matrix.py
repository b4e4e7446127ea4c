"""The design matrix: a table as plain numbers, imputed, scaled and one-hot encoded.

Its own columns are called *features* here, to keep them apart from the table's. A column with many categories never
becomes dense indicators: linear models read it as `SparseRows`, and other algorithms read its target encoding.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from vicinal_models.compute.arrays import Array, aligned_empty
from vicinal_models.compute.parallel import parallel_for
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import from_rows, product, rows_per_chunk, tile_count, to_rows
from vicinal_models.core.errors import check_size, require
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_indexes, stored_level, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.features.cardinality import high_cardinality
from vicinal_models.features.design_kernels import (
    ColumnLayout,
    fill_numeric_matrix,
    fill_tiles,
    make_sparse,
    make_tiles,
)
from vicinal_models.features.scaling import ColumnStatistics, Scale, Scaler, categorical_mask
from vicinal_models.features.sparse_rows import SparseRows
from vicinal_models.features.target_encoding import effect_rows, effect_table_size, fit_target_encoding, fold_codes

MAX_CELLS = 2**30

_MAX_DENSE_WIDTH = 50_000
_MAX_SPARSE_WIDTH = 2**24


class DesignMatrix:
    """The fitted transform from a table's rows to features. Column i gives `widths[i]` of them, from `starts[i]` on.

    - A number becomes (value - centre) * factor, and a missing one becomes its column's fill, the scaled mean.
    - A category sets one indicator, and an unseen category none. The column's fill is 1 if it had missing values in
      training, and its first indicator is then for those. Otherwise its fill is 0.
    - In a target-encoded column, a category becomes its row of that column's table in `effects`.
    - A column of width 0 is left out.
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
        self.columns = columns
        self.centres = centres
        self.factors = factors
        self.fills = fills
        self.widths = widths
        self.effects = effects or {}
        self.starts = np.cumsum(widths, dtype=np.int32) - widths
        self.width = int(widths.sum())
        self.is_category = categorical_mask(columns)
        # The indices of the columns whose indicators are too many to be dense.
        self.sparse_columns: list[int] = []
        if not self.effects:
            self.sparse_columns = [index for index in high_cardinality(columns) if widths[index] > 0]
        self._layout = ColumnLayout(centres, factors, fills, widths, self.is_category)
        # Only straight after `fit`: each training row's fold. `effects` then has the folds' tables after the final one.
        self._folds: Array | None = None

    @classmethod
    def fit(cls, table: Table, target: Target, scale: Scale, *, centred: bool = False, as_image: bool = False) -> Self:
        """Fit a dense design matrix, which target-encodes columns with many categories.

        Pass the training rows through `out_of_fold_values` before transforming them.
        """
        one_hot = cls.one_hot(table, target, scale, centred=centred, as_image=as_image)
        if not one_hot.sparse_columns:
            return one_hot
        encoding = fit_target_encoding(table, target, one_hot.sparse_columns, one_hot.dense_part().matrix)
        widths = one_hot.widths.copy()
        effects = {}
        for index, tables in zip(one_hot.sparse_columns, encoding.effects, strict=True):
            widths[index] = tables.shape[2]
            effects[index] = tables.reshape(-1, tables.shape[2])
        design = cls(table.columns, one_hot.centres, one_hot.factors, one_hot.fills, widths, effects)
        design._check_size(len(table))
        design._folds = encoding.folds
        return design

    @classmethod
    def one_hot(
        cls, table: Table, target: Target, scale: Scale, *, centred: bool = False, as_image: bool = False
    ) -> Self:
        """Fit a design matrix with an indicator for every category. If it has `sparse_columns`, read it by `sparse`.

        `centred` subtracts the mean under any scale. With `as_image`, columns that share a scale also share a centre.
        """
        statistics = ColumnStatistics.weighted(table.values, target)
        is_category = categorical_mask(table.columns)
        scaler = Scaler.fit(statistics, is_category, scale, centred=centred)
        if as_image and scale == "shared":
            scaler = scaler._replace(centres=np.full(len(table.columns), scaler.centres.mean()))
        fills = scaler.transform(statistics.means)
        widths = np.ones(len(table.columns), np.int32)
        for index in np.flatnonzero(is_category).tolist():
            missing_indicators = 1 if np.isnan(table.values[:, index]).any() else 0
            fills[index] = missing_indicators
            widths[index] = len(table.columns[index].categories) + missing_indicators
        design = cls(table.columns, scaler.centres, scaler.factors, fills, widths)
        design._check_size(len(table))
        return design

    @classmethod
    def of_numeric_columns(
        cls,
        columns: Sequence[Column],
        indices: Sequence[int] | Array,
        centres: Array | float = 0.0,
        factors: Array | float = 1.0,
        fills: Array | float = np.nan,
    ) -> Self:
        """Make a design matrix of only some numeric columns. By default it neither scales nor imputes them.

        `centres` and `factors` are for those columns, and `fills` is for all the table's.
        """
        all_centres = np.zeros(len(columns))
        all_factors = np.zeros(len(columns))
        widths = np.zeros(len(columns), np.int32)
        all_centres[indices] = centres
        all_factors[indices] = factors
        widths[indices] = 1
        return cls(columns, all_centres, all_factors, np.full(len(columns), fills, np.float64), widths)

    def to_state(self) -> State:
        """Return the level `view` of an algorithm's state. The folds' effects are only for training, and stay out."""
        state: State = {"centres": self.centres, "factors": self.factors, "fills": self.fills, "widths": self.widths}
        if self.effects:
            state["effects"] = {
                str(index): effects[: effect_table_size(self.columns[index])].copy()
                for index, effects in self.effects.items()
            }
        return state

    @classmethod
    def load(cls, state: State, columns: Sequence[Column]) -> Self:
        """Load it from the level `view` of an algorithm's state."""
        level = stored_level(state, "view")
        centres = stored_numbers(level, "centres", len(columns))
        factors = stored_numbers(level, "factors", len(columns))
        fills = stored_numbers(level, "fills", len(columns))
        widths = stored_indexes(level, "widths", _MAX_SPARSE_WIDTH + 1, len(columns))
        stored_effects = stored_level(level, "effects") if "effects" in level else {}
        effects = {}
        for index, column in enumerate(columns):
            if str(index) in stored_effects:
                require(column.kind == "categorical", "columns")
                effects[index] = stored_numbers(stored_effects, str(index), effect_table_size(column), widths[index])
        design = cls(columns, centres, factors, fills, widths, effects)
        require(0 < design.width <= _MAX_SPARSE_WIDTH and design._dense_width() <= _MAX_DENSE_WIDTH, "columns")
        require((widths[~design.is_category] == 1).all(), "columns")
        require(np.isin(fills[design.is_category], (0, 1)).all() and (factors >= 0).all(), "columns")
        return design

    def dense_part(self) -> DesignMatrix:
        """Return the design matrix without the `sparse_columns`."""
        widths = self.widths.copy()
        widths[self.sparse_columns] = 0
        return DesignMatrix(self.columns, self.centres, self.factors, self.fills, widths)

    def with_new_categories(self, columns: Sequence[Column]) -> tuple[DesignMatrix, Array]:
        """Add indicators for the categories that the columns have gained. Also returns the old features' indices."""
        indicator_counts = np.array([len(column.categories) for column in columns]) + self.fills
        widths = np.where(self.is_category, indicator_counts, self.widths).astype(np.int32)
        grown = DesignMatrix(columns, self.centres, self.factors, self.fills, widths)
        grown._check_size(1)
        shifts = np.repeat(grown.starts - self.starts, self.widths)
        return grown, np.arange(self.width) + shifts

    def features_of(self, index: int) -> slice:
        """Return the features that the column with this index gives."""
        return slice(self.starts[index], self.starts[index] + self.widths[index])

    def is_sparse_feature(self) -> Array:
        """Return whether each feature is an indicator of one of the `sparse_columns`."""
        is_sparse_column = np.isin(np.arange(len(self.columns)), self.sparse_columns)
        return np.repeat(is_sparse_column, self.widths)

    def out_of_fold_values(self, values: Array) -> Array:
        """Recode the rows that it was fitted on, so that each gets effects which were learned without its target."""
        if self._folds is None:
            return values
        recoded = values.copy()
        for index in self.effects:
            recoded[:, index] = fold_codes(values[:, index], self._folds, effect_table_size(self.columns[index]))
        return recoded

    def tiles(self, values: Array) -> Array:
        """Transform one chunk of rows into tiles, on this thread."""
        tiles = make_tiles(values, *self._layout, self.width)
        self._write_effects(values, tiles)
        return tiles

    def parallel_tiles(self, values: Array, rows: Array | None = None) -> Array:
        """Transform a whole table, or the `rows` with these indices, into tiles, on several threads."""
        count = len(values) if rows is None else len(rows)
        tiles = aligned_empty((tile_count(count), self.width, WIDTH))

        def fill_chunk(start: int, stop: int) -> None:
            chunk = values[start:stop] if rows is None else np.take(values, rows[start:stop], axis=0)
            chunk_tiles = tiles[start // WIDTH : tile_count(stop)]
            fill_tiles(chunk, *self._layout, chunk_tiles)
            self._write_effects(chunk, chunk_tiles)

        parallel_for(fill_chunk, count, 2 * rows_per_chunk(self.width))
        return tiles

    def matrix(self, values: Array, dtype: type = np.float64) -> Array:
        """Transform rows into a plain matrix of (rows, features), for BLAS or for code that takes a row at a time."""
        matrix: Array = np.empty((len(values), self.width), dtype)
        is_all_numeric = self.width == len(self.columns) and not self.is_category.any()

        def fill_chunk(start: int, stop: int) -> None:
            if is_all_numeric:
                fill_numeric_matrix(values[start:stop], self.centres, self.factors, self.fills, matrix[start:stop])
            else:
                matrix[start:stop] = to_rows(self.tiles(values[start:stop]), stop - start)

        parallel_for(fill_chunk, len(values), 4 * rows_per_chunk(self.width))
        return matrix

    def sparse(self, values: Array) -> SparseRows:
        """Transform rows into a sparse matrix. This is only for a design matrix without `effects`."""
        indices, entries = make_sparse(values, *self._layout, self.starts)
        return SparseRows(indices, entries, self.width)

    def product(self, values: Array, weights: Array, biases: Array) -> Array:
        """Return tiles of features @ weights.T + biases."""
        if self.sparse_columns:
            return self.sparse(values).product(weights, biases)
        return product(self.tiles(values), weights, biases)

    def _write_effects(self, values: Array, tiles: Array) -> None:
        for index, effects in self.effects.items():
            rows = effect_rows(values[:, index], len(effects))
            tiles[:, self.features_of(index)] = from_rows(effects[rows])

    def _dense_width(self) -> int:
        return self.width - int(self.widths[self.sparse_columns].sum())

    def _check_size(self, rows: int) -> None:
        advice = "Use fewer columns, or a tree algorithm."
        dense_width = self._dense_width()
        check_size(self.width, "One row, with a column for each category,", advice, _MAX_SPARSE_WIDTH)
        check_size(dense_width, "One row, with a column for each category,", advice, _MAX_DENSE_WIDTH)
        check_size(dense_width * rows, "The table, with a column for each category,", advice, MAX_CELLS)
