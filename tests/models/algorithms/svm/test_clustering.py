"""Default support vector clustering, where clusters touch and where there are none."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

from tests.support.models import fit, predict
from vicinal_models.algorithms.svm.density_peaks import assign_to_peaks


def clusters_of(points, queries=None):
    model = fit(points, None, algorithm="support_vector_clustering")
    return predict(model, points if queries is None else queries).astype(int)


def test_land_covers_are_told_apart(public):
    train, test = public("satellite.train"), public("satellite.test")
    found = clusters_of(train.drop(columns="target"), test.drop(columns="target"))
    assert 4 <= found.max() + 1 <= 10 and np.mean(found < 0) < 0.03
    assert adjusted_rand_score(test["target"], found) > 0.5


@pytest.mark.parametrize(
    "data",
    [
        make_blobs(900, centers=[[0, 0], [4.5, 0], [0, 4.5]], random_state=3),
        make_blobs(900, 30, centers=6, cluster_std=4, random_state=3),
        make_blobs(1800, 8, centers=60, cluster_std=0.5, random_state=3),
        make_moons(900, noise=0.09, random_state=3),
    ],
    ids=["touching", "wide", "sixty", "noisy moons"],
)
def test_clusters_that_share_a_contour_are_split(data):
    assert adjusted_rand_score(data[1], clusters_of(data[0])) > 0.85


@pytest.mark.parametrize("width", [2, 10])
@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_noise_is_one_cluster(draw, width):
    assert clusters_of(getattr(np.random.default_rng(3), draw)(size=(1200, width))).max() == 0


def test_copies_of_a_row_make_no_density_peak():
    points = np.random.default_rng(3).normal(size=(100, 2)).repeat(12, axis=0)
    assert len(set(assign_to_peaks(points, cdist(points, points, "sqeuclidean")))) == 1
