"""The scan's float32 matrix product, against NumPy."""

import numpy as np
import pytest

from vicinal_models.algorithms.neighbors.indexes.scan_tile import TILE_POINTS, TILE_QUERIES, multiply_tile
from vicinal_models.compute.jit import kernel


@kernel
def run_multiply_tile(points, queries, thresholds, sums, masks):
    return multiply_tile(points, queries, thresholds, sums, masks)


def as_mask(flags):
    return sum(1 << int(lane) for lane in np.flatnonzero(flags))


@pytest.mark.parametrize("depth", [1, 2, 17, 64])
def test_a_tile_gives_the_sums_and_marks_those_within_each_threshold(depth):
    rng = np.random.default_rng(depth)
    # Small whole numbers make every sum exact, with or without fused multiply-adds.
    points = rng.integers(-9, 10, (depth + 1, TILE_POINTS)).astype(np.float32)
    queries = rng.integers(-9, 10, (depth, TILE_QUERIES)).astype(np.float32)
    expected = points[-1] + queries.T @ points[:-1]
    # These thresholds equal one of their query's sums, which must pass.
    thresholds = expected[:, 0].copy()
    thresholds[1:4] = [-np.inf, np.inf, np.nan]
    sums = np.empty((TILE_QUERIES, TILE_POINTS), np.float32)
    masks = np.empty(TILE_QUERIES, np.int64)

    queries_with_hits = run_multiply_tile(points, queries, thresholds, sums, masks)

    is_within = expected <= thresholds[:, None]
    assert np.array_equal(sums, expected)
    assert masks.tolist() == [as_mask(flags) for flags in is_within]
    assert queries_with_hits == as_mask(is_within.any(axis=1))
