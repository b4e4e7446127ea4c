"""The hashes of rows, which stored fingerprints depend on."""

import numpy as np

from vicinal_models.storage.fingerprints import hashes_of


def test_hashes_are_those_that_stored_versions_hold():
    rows = np.array([[0, 1, -2.5], [np.nan, 1e-60, 1e60], [0.1, np.nan, 1e100]])
    assert hashes_of(rows).tolist() == [230913171, 719678688, 705289388]


def test_a_hash_ignores_padding_the_sign_of_zero_and_digits_beyond_float32():
    assert hashes_of(np.array([[0.0, 0.1]])) == hashes_of(np.array([[-0.0, np.float32(0.1), np.nan]]))


def test_a_hash_depends_on_which_column_has_which_value():
    rows = np.array([[1, 2], [2, 1], [1, np.nan], [np.nan, 1]])
    assert len(set(hashes_of(rows).tolist())) == len(rows)
