"""The scaler and its statistics, against NumPy and scikit-learn."""

import math

import numpy as np
import pytest
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from vicinal_models.core.schema import Column
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Classification
from vicinal_models.features.distance_scaling import DistanceScaling
from vicinal_models.features.moments import Moments
from vicinal_models.features.scaling import ColumnStatistics, Scaler

RANDOM = np.random.default_rng(0)
VALUES = RANDOM.normal([0, 1e6, -5], [1, 10, 1e-3], (500, 3))
VALUES[RANDOM.random(VALUES.shape) < 0.1] = np.nan
WEIGHTS = RANDOM.uniform(0.5, 2, 500)
NO_CATEGORIES = np.zeros(3, bool)

with_either_statistics = pytest.mark.parametrize("summarise", [ColumnStatistics.weighted, ColumnStatistics.order_free])


@with_either_statistics
@pytest.mark.parametrize(("scale", "oracle"), [("standard", StandardScaler), ("minmax", MinMaxScaler)])
def test_scaling_is_scikit_learn_s(summarise, scale, oracle):
    scaled = Scaler.fit(summarise(VALUES), NO_CATEGORIES, scale).transform(VALUES)
    assert scaled == pytest.approx(oracle().fit_transform(VALUES), abs=1e-8, nan_ok=True)


def test_weighted_scaling_is_scikit_learn_s():
    statistics = ColumnStatistics.weighted(VALUES, Target(np.zeros(500), weights=WEIGHTS))
    expected = StandardScaler().fit_transform(VALUES, sample_weight=WEIGHTS)
    scaled = Scaler.fit(statistics, NO_CATEGORIES, "standard").transform(VALUES)
    assert scaled == pytest.approx(expected, abs=1e-8, nan_ok=True)


@with_either_statistics
def test_a_shared_scale_is_the_root_of_the_mean_variance(summarise):
    factors = Scaler.fit(summarise(VALUES), NO_CATEGORIES, "shared").factors
    assert factors == pytest.approx([1 / math.sqrt(np.nanvar(VALUES, axis=0).mean())] * 3)


@with_either_statistics
@pytest.mark.parametrize("scale", ["standard", "minmax"])
def test_constant_and_empty_columns_get_a_factor_of_zero(summarise, scale):
    values = np.tile([0.1, np.nan], (7, 1))
    scaler = Scaler.fit(summarise(values), np.zeros(2, bool), scale)
    assert scaler.centres.tolist() == [0.1, 0]
    assert scaler.factors.tolist() == [0, 0]


def test_order_free_statistics_have_the_same_bits_in_any_order():
    shuffled = np.random.default_rng(1).permutation(VALUES)
    assert np.array_equal(ColumnStatistics.order_free(shuffled), ColumnStatistics.order_free(VALUES))


def test_distances_impute_the_mean_and_keep_a_missing_category_apart():
    columns = [Column(name="x", kind="numeric"), Column(name="c", kind="categorical", categories=("p", "q"))]
    values = np.array([[0, 0], [4, 1], [np.nan, np.nan]])
    scaling = DistanceScaling.fit(Table(columns, values), "standard")
    assert scaling.weights.tolist() == [0.5, 1]
    assert scaling.impute(values).tolist() == [[0, 0], [4, 1], [2, -2]]


def test_the_moments_of_classes_merge_and_pool_to_those_of_all_rows():
    labels = np.arange(500, dtype=np.int32) % 3
    target = Target(labels, Classification(range(3)), weights=WEIGHTS)
    first, second = (Moments.of(VALUES[rows], target.take(rows)) for rows in np.split(np.arange(500), [100]))
    pooled = first.merged(second).pooled()
    oracle = StandardScaler().fit(VALUES, sample_weight=WEIGHTS)
    assert pooled.means[0] == pytest.approx(oracle.mean_)
    assert pooled.variances[0] == pytest.approx(oracle.var_)
    assert np.array_equal(pooled.lows[0], np.nanmin(VALUES, axis=0))
    assert np.array_equal(pooled.highs[0], np.nanmax(VALUES, axis=0))
