"""Log densities, against SciPy."""

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from vicinal_models.compute.tiles import from_rows, to_rows
from vicinal_models.solvers.densities import GaussianTerms, add_gaussian, add_kernel_densities


def test_gaussians_are_scipy_s_and_skip_missing_values():
    values = np.array([[0.5, 3], [np.nan, -1]])
    means = np.array([[0.0, 1], [2, 3]])
    variances = np.array([[1.0, 4], [9, 0.25]])
    logs = from_rows(np.zeros((2, 2)))
    add_gaussian(from_rows(values), *GaussianTerms.of(means, variances), logs)
    expected = np.nansum(norm.logpdf(values[:, None], means, np.sqrt(variances)), axis=2)
    assert to_rows(logs, 2) == pytest.approx(expected)


def test_a_kernel_density_is_scipy_s_even_far_from_its_centres():
    values = np.array([[-1], [0.4], [1e4], [np.nan]])
    centres = np.array([0.0, 1, 3])
    masses = np.array([0.2, 0.5, 0.3])
    logs = from_rows(np.zeros((4, 1)))
    starts = np.array([0, 3], np.int32)
    add_kernel_densities(values, np.zeros(1, np.int32), centres, masses, starts, np.array([[0.5]]), logs)
    expected = logsumexp(norm.logpdf(values[:3], centres, 0.5), axis=1, b=masses)
    assert to_rows(logs, 4)[:, 0] == pytest.approx([*expected, 0])
