"""Rows are hashed and shuffled by their contents, and the kernels' generator is SplitMix64."""

import numpy as np
import pytest

from vicinal_models.compute.jit import kernel
from vicinal_models.data.sampling import evenly_spaced, random_fraction, rows_by_class, shuffled_order


@kernel
def draw_fraction(state):
    return random_fraction(state)


def test_random_fractions_are_the_top_bits_of_splitmix64():
    state = np.zeros(1, np.uint64)
    for word in (0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F):
        assert draw_fraction(state) == ((word >> 11) + 1) / 2**53


@pytest.mark.parametrize("target_type", [np.int32, np.float64])
def test_the_shuffle_ignores_the_order_of_the_rows_and_their_units(target_type):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 3)).round(2)
    values[::7, 0] = np.nan
    targets = rng.integers(0, 3, 200).astype(target_type)
    order = shuffled_order(values, targets)

    permutation = rng.permutation(200)
    assert np.array_equal(permutation[shuffled_order(values[permutation], targets[permutation])], order)
    assert np.array_equal(shuffled_order(values * 1.8 + 32, targets), order)
    assert not np.array_equal(shuffled_order(values, targets, seed=1), order)


def test_a_class_with_no_rows_gets_an_empty_list():
    assert [rows.tolist() for rows in rows_by_class(np.array([2, 0, 2], np.int32), 4)] == [[1], [], [0, 2], []]


def test_a_systematic_sample_takes_the_middle_of_each_stretch():
    assert evenly_spaced(np.arange(9), 3).tolist() == [1, 4, 7]
    assert evenly_spaced(np.arange(2), 3).tolist() == [0, 1]
