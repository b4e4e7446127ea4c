"""Splitting points at the valleys of their density."""

import numpy as np
from scipy.spatial.distance import cdist

from vicinal_models.algorithms.svm.density_peaks import assign_to_peaks


def test_copies_of_a_row_make_no_density_peak():
    points = np.random.default_rng(3).normal(size=(100, 2)).repeat(12, axis=0)
    assert len(set(assign_to_peaks(points, cdist(points, points, "sqeuclidean")))) == 1
