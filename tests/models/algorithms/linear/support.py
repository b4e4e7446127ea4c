"""What the tests of the linear models share."""

import numpy as np

from tests.support.models import fit


def fit_with(algorithm, data, target, **params):
    """Fit an algorithm with these parameters."""
    return fit(data, target, algorithm=algorithm, params=params)


def noisy_plane(rows=300):
    """Return three numeric columns, and a target that is linear in them with an intercept of 4, plus noise."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(rows, 3))
    return points, 4 + points @ [1, -2, 0.5] + rng.normal(0, 0.3, rows)
