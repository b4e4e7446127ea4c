"""Support vector clustering: the clusters that it finds, and its outliers."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.svm import OneClassSVM

import vicinal
from tests.support.models import assert_damage_is_refused, fit, packed, predict
from vicinal_models.core.errors import InputError

CLUSTERING = "support_vector_clustering"


def clusters_of(points, queries=None):
    """Cluster the points with the defaults, and return the clusters of `queries`, or else of the points."""
    model = fit(points, None, algorithm=CLUSTERING)
    return predict(model, points if queries is None else queries).astype(int)


@pytest.mark.slow
def test_land_covers_are_told_apart(public):
    train = public("satellite.train")
    test = public("satellite.test")
    found = clusters_of(train.drop(columns="target"), test.drop(columns="target"))
    assert 4 <= found.max() + 1 <= 10
    assert np.mean(found < 0) < 0.03
    assert adjusted_rand_score(test["target"], found) > 0.5


@pytest.mark.slow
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
    points, truth = data
    assert adjusted_rand_score(truth, clusters_of(points)) > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("width", [2, 10])
@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_noise_is_one_cluster(draw, width):
    assert clusters_of(getattr(np.random.default_rng(3), draw)(size=(1200, width))).max() == 0


@pytest.mark.parametrize(
    "data",
    [
        make_blobs(600, centers=[[0, 0], [9, 0], [0, 9]], random_state=0),
        make_blobs(3000, 5, centers=4, random_state=1),
        make_moons(500, noise=0.04, random_state=0),
        make_circles(600, noise=0.03, factor=0.35, random_state=0),
    ],
    ids=["blobs", "many", "moons", "rings"],
)
def test_clusters_of_any_shape_with_the_defaults(data):
    points, truth = data
    found = clusters_of(points)
    assert np.mean(found < 0) <= 0.03
    assert adjusted_rand_score(truth[found >= 0], found[found >= 0]) > 0.97


def test_outliers_are_those_of_a_one_class_svm():
    points = np.random.default_rng(0).normal(1, 1, (500, 4))
    queries = np.random.default_rng(1).normal(1, 1, (2000, 4))
    params = {"gamma": 0.3, "outliers": 0.2, "scale": "none"}
    decision_values = OneClassSVM(gamma=0.3, nu=0.2).fit(points).decision_function(queries)
    is_outlier = predict(fit(points, None, algorithm=CLUSTERING, params=params), queries) == -1
    is_clear = np.abs(decision_values) > 0.01
    assert np.array_equal(is_outlier[is_clear], decision_values[is_clear] < 0)
    assert_damage_is_refused(*packed(points, None, algorithm=CLUSTERING))


def test_clustering_through_the_service(client, name):
    points, truth = make_blobs([100, 50], centers=[[0, 0], [20, 20]], random_state=0)
    model = client.train(name, points, None, algorithm=CLUSTERING)
    assert (model.task, model.classes, model.metrics) == ("clustering", [-1, 0, 1], {})
    assert client.predict(name, [[0, 0], [20, 20], [-40, 90], [None, 1e100]]).values.tolist() == [0, 1, -1, -1]
    assert client.predict(client.train(name, [[1.0]] * 3, None, algorithm=CLUSTERING), [[1.0]]).values.tolist() == [0]
    for call, words in [
        (lambda: client.train(name, points, truth, algorithm=CLUSTERING), "takes no target"),
        (lambda: client.train(name, points, None, algorithm="svm"), "Name the column"),
        (lambda: client.predict(model, points, probabilities=True), "clustering model gives no probabilities"),
        (lambda: client.predict(model, points, reject_cost=1), "for classification"),
    ]:
        with pytest.raises(vicinal.InvalidArgument, match=words):
            call()


def test_outliers_in_training_do_not_become_clusters():
    points = np.vstack([make_blobs(300, centers=[[0, 0], [10, 0]], random_state=0)[0], [[5, 12], [-9, -9]]])
    model = fit(points, None, algorithm=CLUSTERING)
    fresh = predict(model, make_blobs(1000, centers=[[0, 0], [10, 0]], random_state=1)[0])
    assert model.record.classes == [-1, 0, 1]
    assert predict(model, points[-2:]).tolist() == [-1, -1]
    assert np.mean(fresh == -1) < 0.05


def test_the_least_c_that_the_error_names_is_accepted():
    """In floating point, 49 times 1 / 49 is less than 1."""
    points = np.random.default_rng(0).normal(size=(49, 2))
    with pytest.raises(InputError, match="at least 1 / 49"):
        fit(points, None, algorithm=CLUSTERING, params={"c": 1 / 50})
    model = fit(points, None, algorithm=CLUSTERING, params={"c": 1 / 49})
    assert model.record.details["converged"]
    assert model.record.details["support_vectors"] == 49
