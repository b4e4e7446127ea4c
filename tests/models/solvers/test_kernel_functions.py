"""The kernel functions, against scikit-learn."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import pairwise_kernels

from vicinal_models.compute.tiles import from_rows, to_rows
from vicinal_models.solvers.kernel_functions import KERNEL_KINDS, KernelFunction, KernelPoints, norms_and_diagonal


@pytest.mark.parametrize("name", KERNEL_KINDS)
def test_kernel_values_are_scikit_learn_s(name):
    def oracle(left, right):
        return pairwise_kernels(left, right, name, filter_params=True, gamma=0.3, coef0=1, degree=2)

    random = np.random.default_rng(0)
    rows = random.normal(size=(37, 3))
    points = random.normal(size=(6, 3))
    weights = random.normal(size=(6, 2))
    tiles = from_rows(rows)
    function = KernelFunction(KERNEL_KINDS[name], gamma=0.3, coef0=1.0, degree=2)
    kernel_points = KernelPoints(points, function)
    expected = oracle(rows, points)

    assert to_rows(kernel_points.kernel_matrix(tiles), 37) == pytest.approx(expected)
    assert to_rows(kernel_points.weighted_sums(tiles, weights), 37) == pytest.approx(expected @ weights)
    by_group = kernel_points.weighted_sums(tiles, weights, np.array([0, 0, 1, 1, 1, 1], np.int32), 2)
    expected_by_group = np.hstack([expected[:, :2] @ weights[:2], expected[:, 2:] @ weights[2:]])
    assert to_rows(by_group, 37) == pytest.approx(expected_by_group)
    _, diagonal = norms_and_diagonal(tiles, function)
    assert diagonal[:37] == pytest.approx(np.diag(oracle(rows, rows)))
