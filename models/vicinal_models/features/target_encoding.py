"""Cross-fitted target encoding: a few numbers for each category, in place of an indicator for each.

The numbers are the category's *effects* in an additive model of the target (`random_effects.py`), so what the other
columns explain is not credited to the category. Training rows get effects that were learned without their own fold,
since an algorithm would put too much trust in effects that contain a row's own target.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import TooFewRows
from vicinal_models.core.schema import Column
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import evenly_spaced, shuffled_order
from vicinal_models.evaluation.splitters import held_out_folds, training_rows
from vicinal_models.features.random_effects import Grouping, RandomEffectsModel

# A column's table of effects starts with a row for an unseen category and a row for a missing value.
RESERVED_ROWS = 2
_UNSEEN_ROW = 0
_MISSING_ROW = 1

_MOST_FOLDS = 5
_MOST_OUTPUTS = 16
# How many features of the other columns take part in the additive model, and how many rows choose them.
_MOST_COVARIATES = 48
_ROWS_FOR_CHOOSING = 2000
# In standard deviations.
_LARGEST_COVARIATE = 5
# Effects are multiplied by this, so that a column that sets the target outweighs a few standardised ones that do not.
_GAIN = 2.0

# Turns rows of the table into a matrix of the features of its other columns.
OtherFeatures = Callable[[Array], Array]


class TargetEncoding(NamedTuple):
    """The fitted effects of the encoded columns."""

    # For each column, (fits, rows of its table, effects). The first fit is on all the rows, and is the one to store.
    effects: list[Array]
    # For each training row, the index of the fit that did not see it.
    folds: Array


def effect_table_size(column: Column) -> int:
    """Return the number of rows in a column's table of effects."""
    return len(column.categories) + RESERVED_ROWS


def effect_rows(codes: Array, size: int) -> Array:
    """Return the row of each of a column's values in a table of effects with so many rows."""
    is_known = (codes >= 0) & (codes < size - RESERVED_ROWS)
    reserved_rows = np.where(np.isnan(codes), _MISSING_ROW, _UNSEEN_ROW)
    return np.where(is_known, codes + RESERVED_ROWS, reserved_rows).astype(np.intp)


def fold_codes(codes: Array, folds: Array, size: int) -> Array:
    """Return codes that lead `effect_rows` to each row's own fold, where tables of this size lie end to end."""
    rows = folds * size + effect_rows(codes, size)
    return np.where(rows == _MISSING_ROW, np.nan, rows - RESERVED_ROWS)


def fit_target_encoding(
    table: Table, target: Target, indices: Sequence[int], other_features: OtherFeatures
) -> TargetEncoding:
    """Fit the effects of the categorical columns with these indices."""
    sizes = {index: effect_table_size(table.columns[index]) for index in indices}
    if np.ptp(target.stored_values()) == 0:
        effects = [_random_embedding(size, seed=index) for index, size in sizes.items()]
        return TargetEncoding(effects, np.zeros(len(table), np.intp))

    groupings = [Grouping(effect_rows(table.values[:, index], size), size) for index, size in sizes.items()]
    weights = target.row_weights() / target.row_weights().mean()
    model = RandomEffectsModel(_outputs(target, weights), _covariates(table, target, other_features), groupings)
    final_fit = model.fit(weights)
    if target.groups is not None and any(_is_nested(grouping.codes, target.groups) for grouping in groupings):
        # Folds of whole groups would leave no row a known category, and so nothing to learn from.
        target = target._replace(groups=None)

    # Rows in no fold, which are the earliest of a time series, get the effects of no rows at all.
    fits = [final_fit.effects, [np.zeros_like(effects) for effects in final_fit.effects]]
    folds = np.full(len(table), len(fits) - 1, np.intp)
    for held_out in _held_out_folds(table, target):
        rows = training_rows(target, held_out)
        fold_weights = np.zeros(len(table))
        fold_weights[rows] = weights[rows]
        folds[held_out] = len(fits)
        fits.append(model.fit(fold_weights, final_fit.slopes).effects)
    return TargetEncoding([_GAIN * np.stack(tables) for tables in zip(*fits, strict=True)], folds)


def _random_embedding(size: int, seed: int) -> Array:
    """Make effects without a target: random unit vectors, which are about as far from each other as indicators are."""
    vectors = np.random.default_rng(seed).normal(size=(1, size, _MOST_OUTPUTS))
    vectors /= np.linalg.norm(vectors, axis=2, keepdims=True)
    vectors[:, _UNSEEN_ROW] = 0
    return vectors


def _is_nested(codes: Array, groups: Array) -> bool:
    """Whether most rows have a category that occurs in only one of validation's groups."""
    lowest_groups = np.full(codes.max() + 1, np.inf)
    highest_groups = np.full(codes.max() + 1, -np.inf)
    np.minimum.at(lowest_groups, codes, groups)
    np.maximum.at(highest_groups, codes, groups)
    is_in_one_group = lowest_groups == highest_groups
    return bool(np.mean(is_in_one_group[codes]) > 0.5)


def _held_out_folds(table: Table, target: Target) -> list[Array]:
    """Return the rows of each fold, for as many folds as the table allows."""
    for count in range(_MOST_FOLDS, 1, -1):
        try:
            return held_out_folds(table, target, count, 0)[0]
        except TooFewRows:
            continue
    return []


def _outputs(target: Target, weights: Array) -> Array:
    """Return the standardised target as (rows, outputs): numbers, class indicators, or a random projection of those."""
    if target.class_count == 0:
        outputs = target.values[:, None]
    elif target.class_count == 2:
        outputs = np.eye(2)[target.values, 1:]
    elif target.class_count <= _MOST_OUTPUTS:
        outputs = np.eye(target.class_count)[target.values]
    else:
        outputs = np.random.default_rng(0).normal(size=(target.class_count, _MOST_OUTPUTS))[target.values]
    return _standardised(outputs, weights)


def _standardised(matrix: Array, weights: Array) -> Array:
    centred = matrix - np.average(matrix, 0, weights)
    deviations = np.sqrt(np.average(np.square(centred), 0, weights))
    return np.divide(centred, deviations, out=np.zeros(centred.shape), where=deviations > 0)


def _covariates(table: Table, target: Target, other_features: OtherFeatures) -> Array:
    """Return the other columns' features that correlate most with the target, standardised, the strongest first."""
    rows = evenly_spaced(shuffled_order(table.to_matrix(), target.stored_values()), _ROWS_FOR_CHOOSING)
    weights = target.row_weights()[rows]
    sample = _standardised(other_features(table.values[rows]), weights)
    correlations = (sample.T * weights) @ _outputs(target.take(rows), weights) / weights.sum()
    # Rounded, so that equally strong features keep their order.
    strengths = np.square(correlations).sum(axis=1).round(12)
    chosen = np.argsort(-strengths, kind="stable")[:_MOST_COVARIATES]
    # In chunks, so that the features that were not chosen are never held for all the rows.
    chunks = []
    for start in range(0, len(table), _ROWS_FOR_CHOOSING):
        chunks.append(other_features(table.values[start : start + _ROWS_FOR_CHOOSING])[:, chosen])
    covariates = _standardised(np.vstack(chunks), target.row_weights())
    return np.clip(covariates, -_LARGEST_COVARIATE, _LARGEST_COVARIATE)
