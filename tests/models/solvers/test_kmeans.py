"""k-means and the search among centroids, against scikit-learn and SciPy."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from vicinal_models.compute.tiles import from_rows, to_rows
from vicinal_models.solvers.kmeans import kmeans
from vicinal_models.solvers.nearest_centroid import nearest_centroids, negative_distances_to_groups


def by_first_column(centroids):
    return centroids[np.argsort(centroids[:, 0])]


@pytest.mark.parametrize("rows", [301, 9001], ids=["whole", "from a sample"])
def test_weighted_centroids_are_scikit_learn_s(rows):
    points, _ = make_blobs(rows, centers=[[0, 0], [10, 0], [20, 10]], random_state=0)
    weights = np.random.default_rng(0).uniform(0.5, 2, rows)
    centroids = kmeans(from_rows(points), weights, 3, np.random.default_rng(0))
    oracle = KMeans(3, random_state=0).fit(points, sample_weight=weights)
    assert by_first_column(centroids) == pytest.approx(by_first_column(oracle.cluster_centers_))


def test_there_are_no_more_centroids_than_distinct_rows():
    points = np.tile([[1.0], [2.0]], (10, 1))
    centroids = kmeans(from_rows(points), np.ones(20), 5, np.random.default_rng(0))
    assert by_first_column(centroids).tolist() == [[1], [2]]


def test_the_nearest_centroids_are_scipy_s():
    random = np.random.default_rng(0)
    points = random.normal(size=(37, 3))
    centroids = random.normal(size=(7, 3))
    distances = cdist(points, centroids)
    assert np.array_equal(nearest_centroids(from_rows(points), centroids)[:37], distances.argmin(axis=1))
    by_group = negative_distances_to_groups(from_rows(points), centroids, np.array([0, 5, 5, 7], np.int32))
    expected = [distances[:, :5].min(axis=1), np.full(37, np.inf), distances[:, 5:].min(axis=1)]
    assert -to_rows(by_group, 37) == pytest.approx(np.column_stack(expected))
