"""k-NN's rules for ties and missing values, and its agreement with scikit-learn."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

from tests.support.models import fit, neighbors, predict, probabilities
from vicinal_models.core.errors import InputError

scalings = pytest.mark.parametrize("scale", ["none", "auto", "minmax"])


def predict_one(xs, ys, query, **params):
    return predict(fit({"x": xs}, ys, params=params), {"x": [query]})[0]


@scalings
def test_equally_near_points_give_one_answer_in_either_order(scale):
    assert (
        predict_one([-2, 2], ["A", "B"], 0, k=1, scale=scale)
        == predict_one([2, -2], ["B", "A"], 0, k=1, scale=scale)
        == "A"
    )


@scalings
def test_a_tied_vote_drops_the_farther_point(scale):
    assert predict_one([1, 5], ["Z", "A"], 2, k=2, scale=scale) == "Z"


@scalings
def test_a_tie_among_the_nearest_goes_to_the_commoner_class(scale):
    assert predict_one([-2, 2, 50], ["A", "B", "B"], 0, k=1, scale=scale) == "B"


@scalings
def test_every_point_tied_with_the_kth_votes(scale):
    assert predict_one([1, 3, -3, 3, 9], ["A", "B", "B", "B", "A"], 0, k=2, scale=scale) == "B"


@scalings
def test_exact_matches_take_the_whole_distance_weight(scale):
    model = fit(
        {"x": [2, 2, 7]}, [10, 20, 90], task="regression", params={"k": 3, "weights": "distance", "scale": scale}
    )
    assert predict(model, {"x": [2]}).tolist() == [15]


@pytest.mark.parametrize("width", [1, 200])
@pytest.mark.parametrize("batch", [1, 100])
def test_a_large_offset_costs_no_precision(width, batch):
    points, queries = np.full((3, width), 1.7e9), np.full((batch, width), 1.7e9)
    points[:, 0] += [0, 3, 40]
    queries[:, 0] += 4
    model = fit(points, ["a", "b", "c"], params={"k": 3, "scale": "none"})
    assert neighbors(model, queries).distances.tolist() == [[1, 4, 36]] * batch


def test_300000_rows_with_three_values_all_vote():
    x = np.arange(300_000) % 3
    model = fit({"x": x}, np.where((x == 1) | (np.arange(300_000) < 30_000), "one", "other"))
    queries = np.tile([[0.1], [1.0]], (50_000, 1))
    assert np.array_equal(probabilities(model, queries), np.tile([[0.1, 0.9], [1, 0]], (50_000, 1)))
    assert neighbors(model, queries).ids[-2:].tolist() == [[0, 3, 6, 9, 12], [1, 4, 7, 10, 13]]


def test_a_k_above_the_row_count_is_refused_and_the_default_shrinks():
    table = {"x": [1, 2, 3, 4], "y": list("abab")}
    with pytest.raises(InputError, match=r"k is 9.* 4 rows"):
        fit(table, "y", params={"k": 9})
    model = fit(table, "y")
    assert model.record.params["k"] == 4
    with pytest.raises(InputError, match=r"k is 9.* 4 rows"):
        neighbors(model, {"x": [1]}, 9)


def test_a_missing_number_is_the_training_mean_and_a_missing_category_is_its_own():
    model = fit({"x": [0, 10, None, 2], "c": ["a", "a", "a", None]}, list("pqrs"), params={"k": 1, "scale": "none"})
    found = neighbors(model, [{"x": 4, "c": "a"}, {"x": None, "c": "a"}, {"x": 2, "c": None}])
    assert found.ids.ravel().tolist() == [2, 2, 3]
    assert found.distances.ravel().tolist() == [0, 0, 0]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(("scale", "scaler"), [("standard", StandardScaler), ("minmax", MinMaxScaler)])
def test_knn_agrees_with_scikit_learn(metric, weights, scale, scaler):
    rng = np.random.default_rng(1)
    points, queries = np.split(rng.normal(size=(2200, 4)) * [1, 100, 0.01, 5] + 30, [2000])
    labels = rng.integers(0, 3, 2000)
    numbers = rng.normal(size=2000)
    params = {"k": 7, "metric": metric, "weights": weights, "scale": scale}
    scaled = scaler().fit(points).transform
    classifier = KNeighborsClassifier(7, weights=weights, metric=metric).fit(scaled(points), labels)
    regressor = KNeighborsRegressor(7, weights=weights, metric=metric).fit(scaled(points), numbers)
    assert probabilities(fit(points, labels, params=params), queries) == pytest.approx(
        classifier.predict_proba(scaled(queries))
    )
    assert predict(fit(points, numbers, params=params), queries) == pytest.approx(regressor.predict(scaled(queries)))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_categories_are_as_far_apart_as_one_hot_vectors(public, metric):
    frame = public("credit_g").to_pandas()
    features = frame.drop(columns="target")
    text = list(features.select_dtypes(exclude="number"))
    encoded = make_column_transformer(
        (OneHotEncoder(sparse_output=False), text), remainder=StandardScaler()
    ).fit_transform(features)
    expected, _ = NearestNeighbors(n_neighbors=6, metric=metric, algorithm="kd_tree").fit(encoded).kneighbors(encoded)
    assert neighbors(fit(frame, "target", params={"metric": metric}), frame, 6).distances == pytest.approx(expected)
