"""Gradient descent on sparse rows takes the same steps as on their dense matrix."""

import numpy as np
import pytest

from vicinal_models.algorithms.linear.sparse_descent import SparseDescent
from vicinal_models.core.target import Target
from vicinal_models.core.task import Classification
from vicinal_models.features.sparse_rows import SparseRows
from vicinal_models.solvers.descent_settings import LOG_LOSS
from vicinal_models.solvers.gradient_descent import GradientDescent
from vicinal_models.solvers.layers import Layers

ROWS = 100
FEATURES = 8
CLASSES = 3


def sparse_and_dense_descents(**options):
    """Set up both descents on one numeric and one categorical column."""
    rng = np.random.default_rng(0)
    indices = np.column_stack([np.zeros(ROWS), rng.integers(1, FEATURES, ROWS)]).astype(np.int32)
    rows = SparseRows(indices, np.column_stack([rng.normal(size=ROWS), np.ones(ROWS)]), FEATURES)
    matrix = rows.to_csr().toarray().astype(np.float32)
    labels = rng.integers(0, CLASSES, ROWS).astype(np.int32)
    target = Target(labels, Classification(range(CLASSES)), weights=rng.uniform(0.5, 2, ROWS))
    sparse = SparseDescent(Layers([FEATURES, CLASSES]), rows, target, LOG_LOSS, **options)
    dense = GradientDescent(Layers([FEATURES, CLASSES]), matrix, target, LOG_LOSS, **options)
    return sparse, dense


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 1, "rate": None, "l2": 2.0},
        {"batch_size": 1, "rate": 0.1, "l2": 0.0, "averaged": True},
        {"batch_size": 7, "rate": None, "l2": 0.0},
        {"batch_size": "all", "rate": None, "l2": 2.0},
    ],
    ids=str,
)
def test_an_epoch_equals_the_dense_one(options):
    sparse, dense = sparse_and_dense_descents(**options)
    order = np.random.default_rng(1).permutation(ROWS)
    for _ in range(2):
        assert sparse.epoch(order) == pytest.approx(dense.epoch(order), rel=1e-5)
    assert sparse.result().parameters == pytest.approx(dense.result().parameters, abs=1e-5)


def test_measuring_the_loss_leaves_the_weights_alone():
    sparse, dense = sparse_and_dense_descents(batch_size=1, rate=0.1, l2=2.0)
    sparse.epoch(np.arange(ROWS))
    dense.epoch(np.arange(ROWS))
    before = sparse.layers.parameters.copy()
    some_rows = np.arange(0, ROWS, 3)
    assert sparse.mean_loss(some_rows) == pytest.approx(dense.mean_loss(some_rows), rel=1e-5)
    assert np.array_equal(sparse.layers.parameters, before)
