"""Every exact metric and both indexes, against SciPy and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from tests.models.algorithms.neighbors.test_search import SHAPES
from tests.support import brute_force
from tests.support.models import fit, neighbors, predict
from vicinal_models.core.errors import InputError

seeds = st.integers(0, 2**32).map(np.random.default_rng)
sizes = st.sampled_from([1, 15, 40, 300, 2000])


def assert_nearest(model, queries, expected, k, radius_of=np.median):
    """Check a search by k and one by radius against `expected`, the distances from each query to every row.

    Near ties may fall either way, so the rows are checked by their distances.
    """
    k = min(k, model.record.rows)
    found = neighbors(model, queries, k)
    np.testing.assert_allclose(found.distances, np.sort(expected)[:, :k], rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(np.take_along_axis(expected, found.ids, 1), found.distances, rtol=1e-7, atol=1e-9)
    radius = float(radius_of(found.distances[:, -1])) * 1.00001 + 1e-7
    within = neighbors(model, queries, 5000, radius=radius)
    assert within.counts.tolist() == (expected <= radius).sum(axis=1).tolist()


@settings(max_examples=150)
@given(
    seeds,
    sizes,
    st.sampled_from([1, 3, 9, 40]),
    st.sampled_from(["normal", "grid"]),
    st.sampled_from(
        [("chebyshev", None), ("manhattan", None), ("minkowski", 3), ("minkowski", 1.5), ("euclidean", None)]
    ),
)
def test_the_minkowski_family_with_column_weights(rng, rows, width, shape, metric):
    name, given_power = metric
    points = SHAPES[shape](rng, (rows, width))
    queries = SHAPES[shape](rng, (7, width))
    weights = rng.integers(0, 4, width)
    weights[0] = 1
    params = {
        "metric": name,
        "scale": "none",
        "column_weights": {f"x{column}": int(weight) for column, weight in enumerate(weights)},
    }
    if given_power is not None:
        params["p"] = given_power
    model = fit(points, None, params=params)
    power = given_power or {"chebyshev": np.inf, "manhattan": 1, "euclidean": 2}[name]
    assert_nearest(model, queries, cdist(queries * weights, points * weights, "minkowski", p=power), 6)


@settings(max_examples=60)
@given(seeds, st.sampled_from([60, 300, 2000]), st.sampled_from([2, 9, 40]), st.sampled_from(["kdtree", "scan"]))
def test_cosine_and_mahalanobis(rng, rows, width, index):
    mixing = (np.eye(width) + rng.normal(size=(width, width)) / width) * 10.0 ** rng.integers(-1, 2, width)
    points, queries = np.split(rng.normal(size=(rows + 7, width)) @ mixing + 3, [rows])
    for metric, options in [("cosine", {}), ("mahalanobis", {"VI": np.linalg.inv(np.cov(points.T))})]:
        model = fit(points, None, params={"metric": metric, "index": index})
        assert_nearest(model, queries, cdist(queries, points, metric, **options), 6)


def test_cosine_distance_of_multiples_and_of_a_zero_row():
    model = fit([[3, 6], [0, 0], [1, 2], [-1, -2]], None, params={"metric": "cosine"})
    found = neighbors(model, [[7, 14]], 4)
    assert found.ids.tolist() == [[0, 2, 1, 3]] and found.distances[0] == pytest.approx([0, 0, 1, 2])


def test_mahalanobis_survives_columns_that_repeat_or_never_vary():
    points = np.random.default_rng(0).normal(size=(50, 2))
    wider = np.column_stack([points, 2 * points[:, 0], np.ones(50)])
    plain, singular = (neighbors(fit(each, None, params={"metric": "mahalanobis"}), each) for each in (points, wider))
    assert singular.distances == pytest.approx(plain.distances, abs=1e-6)


@settings(max_examples=60)
@given(seeds, sizes, st.sampled_from(["kdtree", "scan"]))
def test_haversine(rng, rows, index):
    places = np.column_stack([np.degrees(np.arcsin(rng.uniform(-1, 1, rows + 7))), rng.uniform(-180, 180, rows + 7)])
    places[-3:] = [[90, 20], [0, 180], [10, 350]]
    points, queries = np.split(places, [rows])
    model = fit({"Longitude": points[:, 1], "Latitude": points[:, 0]}, None, params={"index": index})
    expected = haversine_distances(np.radians(queries), np.radians(points)) * 6371.0088
    assert_nearest(model, {"Latitude": queries[:, 0], "Longitude": queries[:, 1]}, expected, 6)


def test_haversine_is_the_default_for_coordinates_and_checks_them(public):
    model = fit(public("geonames_cities"), "target", params={"k": 1})
    assert (model.record.params["metric"], model.record.params["scale"]) == ("haversine", "none")
    assert predict(model, {"lat": [-22.56, 48.85], "lon": [17.08, 2.35]}).tolist() == ["NA", "FR"]
    for row, words in [([151.2, -33.9], "151.2 is not from -90 to 90"), ([None, 1], "None")]:
        with pytest.raises(InputError, match=f"'lat', row 1 .*{words}"):
            predict(model, [[0, 0], row])
    stated = fit([[2.35, 48.85]], None, params={"metric": "haversine", "coordinates": "lon_lat"})
    assert neighbors(stated, [[-0.13, 51.51]]).distances[0, 0] == pytest.approx(344, abs=1)


def gower(frame, queries, weights):
    """Return Gower's distance from each query to each row. It is 1 where they have no column in common."""
    terms = []
    for name in frame:
        known, asked = frame[name].to_numpy()[None], queries[name].to_numpy()[:, None]
        extent = np.ptp(frame[name].dropna()) if name != "colour" else 0
        term = (asked != known) * 1.0 if name == "colour" else np.minimum(abs(asked - known) / (extent or np.inf), 1)
        terms.append(np.where(pd.isna(asked) | pd.isna(known), np.nan, term))
    present = np.tensordot(weights, ~np.isnan(terms), 1)
    return np.divide(
        np.tensordot(weights, np.nan_to_num(terms), 1), present, out=np.ones(present.shape), where=present > 0
    )


@settings(max_examples=100)
@given(seeds, sizes, st.sampled_from([0, 0.05, 0.5]))
@example(np.random.default_rng(2775), 15, 0.5)
def test_gower_with_missing_values(rng, rows, missing_rate):
    frame = pd.DataFrame(
        {
            "age": rng.integers(20, 60, rows + 9) * 1.0,
            "colour": rng.choice(list("rgb"), rows + 9),
            "pay": rng.normal(size=rows + 9),
        }
    )
    frame = frame.mask((rng.random(frame.shape) < missing_rate) & (frame.index > 0)[:, None])
    weights = rng.integers(1, 4, 3)
    model = fit(
        frame[:rows],
        None,
        params={"metric": "gower", "column_weights": dict(zip(frame, weights.tolist(), strict=True))},
    )
    expected = gower(frame[:rows], frame[rows:], weights)
    # A lookup leaves out the rows that are wholly empty, so no radius reaches them.
    is_empty = frame[:rows].isna().all(axis=1).to_numpy()
    expected[:, is_empty] = np.inf
    assert model.record.rows == rows - is_empty.sum()
    assert_nearest(model, frame[rows:], expected, 6)


@pytest.mark.parametrize("scale", ["auto", "none"])
def test_gower_by_hand(scale):
    table = {"age": [40, 40, 20, 60], "colour": ["blue", None, "red", "red"]}
    found = neighbors(fit(table, None, params={"metric": "gower", "scale": scale}), {"age": 30, "colour": "red"}, 4)
    assert dict(zip(found.ids[0], found.distances[0], strict=True)) == {0: 0.625, 1: 0.25, 2: 0.125, 3: 0.375}


@settings(max_examples=250)
@given(
    seeds,
    st.sampled_from([1, 33, 300, 1500, 3000]),
    st.sampled_from([1, 7, 40, 70, 300]),
    st.sampled_from([*SHAPES, "low rank", "outlier"]),
    st.sampled_from([1, 5, 17, 100]),
)
def test_the_scan_equals_brute_force_bit_for_bit(rng, rows, width, shape, k):
    if shape in SHAPES:
        points = SHAPES[shape](rng, (rows + 14, width))
    else:
        points = (
            rng.integers(-3, 4, (rows + 14, 4)) @ rng.integers(-9, 9, (4, width))
            + (rng.random((rows + 14, width)) < 0.01) * 1.0
        )
        if shape == "outlier":
            points[rng.integers(len(points), size=2)] *= 1e60
    points, queries = points[:rows], np.vstack([points[rows:], points[:1], points[-1:] + 1e40])
    found = neighbors(fit(points, None, params={"index": "scan"}), queries, min(k, rows))
    for ids, distances, query in zip(found.ids, found.distances, queries, strict=True):
        distance = brute_force.distances(points, query)
        assert ids.tolist() == brute_force.nearest(distance, k).tolist()
        assert distances.tolist() == distance[ids].tolist()


@pytest.mark.parametrize(("data", "target"), [("zip.train", "target"), ("adult.test", "target")])
def test_both_indexes_give_the_same_bits_on_real_data(public, data, target):
    table = public(data)
    tree, scan = (
        neighbors(fit(table, target, params={"index": index}), table[:400], 8) for index in ("kdtree", "scan")
    )
    assert np.array_equal(tree.ids, scan.ids) and np.array_equal(tree.distances, scan.distances)


def test_the_index_is_chosen_from_the_data_and_not_from_its_width():
    rng = np.random.default_rng(0)
    noise, curve = rng.normal(size=(30_000, 32)), np.sin(rng.random((30_000, 2)) @ rng.normal(size=(2, 32)))
    assert [fit(points, None).record.details["index"] for points in (noise, curve, noise[:, :3])] == [
        "scan",
        "kdtree",
        "kdtree",
    ]


def test_a_radius_includes_its_edge_and_says_when_the_cap_was_hit():
    model = fit({"x": np.arange(3000) // 2}, None)
    found = neighbors(model, {"x": [1, -9, 700]}, radius=1)
    assert (found.counts.tolist(), found.ids[:6].tolist(), found.warnings) == ([6, 0, 6], [2, 3, 0, 1, 4, 5], [])
    capped = neighbors(model, {"x": [0, 700]}, radius=499)
    assert (capped.counts.tolist(), capped.truncated.tolist()) == ([1000, 1000], [False, True])
    assert [(warning.code, warning.row) for warning in capped.warnings] == [("radius_capped", 1)]


def test_a_radius_needs_units_that_the_user_chose():
    table = {"x": [0, 10], "y": ["a", "b"]}
    with pytest.raises(InputError, match="scaled by default"):
        neighbors(fit(table, "y"), {"x": [1]}, radius=1)
    assert neighbors(fit(table, "y", params={"scale": "standard"}), {"x": [1]}, radius=1).ids.tolist() == [0]


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"metric": "haversine"}, "lat and lon"),
        ({"metric": "haversine", "coordinates": "lat_lon", "scale": "standard"}, "own scale"),
        ({"p": 3}, "for the minkowski"),
        ({"metric": "manhattan", "index": "scan"}, "scan cannot"),
        ({"k": "all"}, "set `weights`"),
        ({"bandwidth": 1}, "gaussian"),
        ({"metric": "tangent"}, "needs `image_shape`"),
        ({"image_shape": [2, 2]}, "4 pixels"),
        ({"column_weights": {"aa": 2}}, "Did you mean 'a'"),
        ({"column_weights": {"a": 0, "b": 0}}, "are 0"),
        ({"metric": "mahalanobis", "column_weights": {"a": 2}}, "takes no"),
        ({"k": []}, "empty list"),
        ({"k": list(range(1, 600)), "metric": ["euclidean", "manhattan"]}, "limit is 1,000"),
    ],
)
def test_contradictory_parameters_are_refused(params, words):
    with pytest.raises(InputError, match=words):
        fit({"a": [1, 2], "b": [3, 5]}, ["p", "q"], params=params)
