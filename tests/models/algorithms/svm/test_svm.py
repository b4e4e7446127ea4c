import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score, log_loss
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, SVR, OneClassSVM

import vicinal
from tests.support.data import public_arrays
from tests.support.models import assert_damage_is_refused, error_rate, fit, packed, predict, probabilities, raw
from vicinal_models.core.table import Table
from vicinal_models.serving.predicting import predict_rows

KERNELS = [
    {"kernel": "rbf"},
    {"kernel": "linear"},
    {"kernel": "poly", "degree": 2, "coef0": 1},
    {"kernel": "sigmoid", "gamma": 0.02, "coef0": -0.5},
]
CLUSTERING = "support_vector_clustering"


def wavy(rows, seed=0):
    rng = np.random.default_rng(seed)
    points = rng.normal(1, 1, (rows, 4))
    return points, np.sin(2 * points[:, 0]) + points[:, 1] + rng.normal(0, 0.4, rows)


def machine(points, target, weights=None, **params):
    data = {f"x{place}": column for place, column in enumerate(points.T)} | ({} if weights is None else {"w": weights})
    options = {"calibrate": False, "weight_column": None if weights is None else "w"}
    return fit(data, target, algorithm="svm", params={"scale": "none", **params}, **options)


def scores(model, points):
    return model.predictor.predict(Table(model.record.columns, points), True).probabilities


@pytest.mark.parametrize("rows", [300, 3500])
@pytest.mark.parametrize("params", KERNELS, ids=lambda params: params["kernel"])
def test_classification_and_regression_reach_libsvm_s_optimum(params, rows):
    """The larger problem goes in rounds, with shrinking; or, if linear, by coordinate descent."""
    (points, target), queries = wavy(rows), wavy(200, seed=1)[0]
    weights = np.random.default_rng(2).uniform(0.5, 2, rows)
    model, oracle = (
        machine(points, target > 1, weights, c=2, **params),
        SVC(C=2, **params).fit(points, target > 1, weights),
    )
    assert scores(model, queries)[:, 1] == pytest.approx(oracle.decision_function(queries), abs=0.03)
    assert model.record.details["support_vectors"] == pytest.approx(len(oracle.support_), rel=0.02)
    model, oracle = machine(points, target + 50, c=2, epsilon=0.2, **params), SVR(C=2, epsilon=0.2, **params)
    assert predict(model, queries) == pytest.approx(oracle.fit(points, target + 50).predict(queries), abs=0.02)
    assert model.record.details["converged"]


def test_a_hard_problem_with_many_free_vectors():
    (points, target), queries = wavy(2500), wavy(200, seed=1)[0]
    oracle = SVC(C=300, gamma=1.5).fit(points, target > 1)
    found = scores(machine(points, target > 1, c=300, gamma=1.5), queries)[:, 1]
    assert found == pytest.approx(oracle.decision_function(queries), abs=0.03)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_one_against_one_and_against_the_rest(public, kernel):
    (points, labels), (queries, _) = public_arrays("vowel.train"), public_arrays("vowel.test")
    rest = OneVsRestClassifier(SVC(kernel=kernel)).fit(points, labels).decision_function(queries)
    assert scores(machine(points, labels, multiclass="ovr", kernel=kernel), queries) == pytest.approx(rest, abs=0.02)
    leads, pairs = np.full((len(queries), 11, 11), np.inf), np.triu_indices(11, 1)
    leads[:, *pairs] = SVC(kernel=kernel, decision_function_shape="ovo").fit(points, labels).decision_function(queries)
    leads[:, *pairs[::-1]] = -leads[:, *pairs]
    assert scores(machine(points, labels, kernel=kernel), queries) == pytest.approx(leads.min(axis=2), abs=0.02)


def test_zip(public):
    model = fit(public("zip.train"), "target", algorithm="svm", params={"scale": "none", "c": 10})
    assert error_rate(model, public("zip.test")) <= 0.05


@pytest.mark.parametrize("classes", [2, 3])
def test_across_the_boundary_the_label_is_the_most_probable_class(classes):
    points = np.array([[0.0], [1], [4], [5], [6], [9], [10], [13], [14]])[: 3 * classes]
    model, sweep = fit(points, np.arange(3 * classes) // 3, algorithm="svm"), np.linspace(-2, 16, 4001)[:, None]
    labels = predict(model, sweep)
    assert np.array_equal(labels, probabilities(model, sweep).argmax(axis=1)) and len(set(labels)) == classes


def test_an_ill_scaled_polynomial_ends_and_says_whether_it_converged():
    points = np.array([[3, 5e5], [4, 5e5]] * 3)
    record = machine(points, ["A", "B"] * 3, kernel="polynomial", gamma=1).record
    assert record.details["converged"] == ("not_converged" not in [each.code for each in record.warnings])
    assert predict(
        fit(points, ["A", "B"] * 3, algorithm="svm", params={"kernel": "polynomial"}), points[:2]
    ).tolist() == ["A", "B"]


def test_the_bayesian_svm_tunes_itself_and_knows_where_it_is_unsure():
    (points, labels), (queries, truth) = (make_moons(600, noise=0.25, random_state=seed) for seed in (0, 1))
    model = fit(points, labels, algorithm="bayesian_svm")
    assert np.mean(predict(model, queries) == truth) > SVC(C=10).fit(points, labels).score(queries, truth) - 0.015
    assert log_loss(truth, probabilities(model, queries)) < 0.18
    bounds = model.record.details["learning_curve"]["bound"]
    assert (np.diff(bounds) > 0).all()
    for name in ("gamma", "c"):
        for factor in (0.05, 20):
            params = model.record.params | {name: model.record.params[name] * factor}
            assert (
                fit(points, labels, algorithm="bayesian_svm", params=params).record.details["learning_curve"]["bound"][
                    -1
                ]
                < bounds[-1]
            )
    answer = predict_rows(model, raw([[0.0, 1.0], [30.0, 30.0]]), True, interval=0.9)
    widths = answer.extras["upper"] - answer.extras["lower"]
    assert widths[0] < 0.1 and widths[1] > 0.8 and answer.estimate.probabilities[1].max() < 0.7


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
    found = predict(fit(points, None, algorithm=CLUSTERING), points).astype(int)
    assert np.mean(found < 0) <= 0.03 and adjusted_rand_score(truth[found >= 0], found[found >= 0]) > 0.97


def test_outliers_are_those_of_a_one_class_svm():
    points, queries = wavy(500)[0], wavy(2000, seed=1)[0]
    params = {"gamma": 0.3, "outliers": 0.2, "scale": "none"}
    heights = OneClassSVM(gamma=0.3, nu=0.2).fit(points).decision_function(queries)
    found = predict(fit(points, None, algorithm=CLUSTERING, params=params), queries) == -1
    assert np.array_equal(found[np.abs(heights) > 0.01], heights[np.abs(heights) > 0.01] < 0)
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


def test_outliers_in_training_are_no_clusters():
    points = np.vstack([make_blobs(300, centers=[[0, 0], [10, 0]], random_state=0)[0], [[5, 12], [-9, -9]]])
    model = fit(points, None, algorithm=CLUSTERING)
    fresh = predict(model, make_blobs(1000, centers=[[0, 0], [10, 0]], random_state=1)[0])
    assert model.record.classes == [-1, 0, 1] and predict(model, points[-2:]).tolist() == [-1, -1]
    assert np.mean(fresh == -1) < 0.05
