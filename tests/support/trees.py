"""Tables and a short cut for the tests of trees."""

import numpy as np

from tests.support.models import fit


def fit_tree(data, target, algorithm="cart", **params):
    return fit(data, target, algorithm=algorithm, params=params)


def noisy_table(rows, seed=0):
    """Return four numeric columns and a noisy target. The columns are float32, which is all that scikit-learn keeps."""
    rng = np.random.default_rng(seed)
    points = np.column_stack([rng.normal(size=(rows, 3)), rng.integers(0, 9, rows)]).astype(np.float32)
    return points, np.sin(points[:, 0]) + points[:, 1] * (points[:, 3] > 4) + rng.normal(0, 0.5, rows)


def mixed_table(rows, seed=0):
    """Return two numbers and the codes of 6 and of 50 categories, all with missing values, and a target of them all."""
    rng = np.random.default_rng(seed)
    cells = np.column_stack([rng.normal(size=(rows, 2)), rng.integers(0, 6, rows), rng.integers(0, 50, rows)])
    target = cells[:, 0] * cells[:, 1] + cells[:, 2] % 2 + (cells[:, 3] % 3 == 0) + rng.normal(0, 0.3, rows)
    cells[rng.random(cells.shape) < 0.15] = np.nan
    return cells, target + np.isnan(cells[:, 0])
