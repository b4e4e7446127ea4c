"""The indexes and the votes, against brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import brute_force
from tests.support.models import fit, memory, neighbors, predict, probabilities

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "grid": lambda rng, size: rng.integers(0, 4, size).astype(float),
    "tenths": lambda rng, size: rng.integers(0, 30, size) / 10,
    "duplicates": lambda rng, size: np.arange(5.0 * size[1]).reshape(5, -1)[rng.integers(0, 5, size[0])],
    "offset": lambda rng, size: 1.7e9 + rng.integers(0, 50, size),
    "far clusters": lambda rng, size: rng.integers(0, 2, (size[0], 1)) * 1e12 + rng.normal(size=size) * 1e-3,
    "magnitudes": lambda rng, size: rng.normal(size=size) * 10.0 ** rng.integers(-170, 90, size),
    "sorted": lambda rng, size: np.sort(rng.exponential(size=size), axis=0),
}


@st.composite
def problems(draw, max_rows=5000):
    """Draw a generator, points, queries and parameters. The sizes lie around those of the kd-tree's levels."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows = min(max_rows, draw(st.integers(1, 70) | st.sampled_from([255, 256, 257, 600, 4096, 4097, 5000])))
    width = draw(st.sampled_from([1, 2, 3, 5, 8, 20]))
    shape = SHAPES[draw(st.sampled_from(list(SHAPES)))]
    points = shape(rng, (rows, width))
    queries = np.vstack([shape(rng, (6, width)), points[:2]])
    k = min(rows, draw(st.sampled_from([1, 2, 3, 4, 5, 10, 15, 16, 17, 32, 33, 200])))
    return rng, points, queries, {"k": k, "metric": draw(st.sampled_from(["euclidean", "manhattan"])), "scale": "none"}


@settings(max_examples=400)
@given(problems())
def test_neighbors_equal_brute_force_bit_for_bit(problem):
    _, points, queries, params = problem
    targets = np.arange(len(points)) + 0.5
    found = neighbors(fit(points, targets, params=params), queries)
    for index, query in enumerate(queries):
        distance = brute_force.distances(points, query, metric=params["metric"])
        expected = brute_force.nearest(distance, params["k"])
        assert found.ids[index].tolist() == expected.tolist()
        assert found.distances[index].tolist() == distance[expected].tolist()
        assert found.targets[index].tolist() == targets[expected].tolist()


@settings(max_examples=400)
@given(problems(600), st.booleans(), st.integers(1, 5))
def test_votes_follow_the_tie_rules(problem, by_distance, classes):
    rng, points, queries, params = problem
    labels = rng.choice(list("abcde")[:classes], len(points)).tolist()
    model = fit(points, labels, params=params | {"weights": "distance" if by_distance else "uniform"})
    for query, label, found in zip(queries, predict(model, queries), probabilities(model, queries), strict=True):
        distance = brute_force.distances(points, query, metric=params["metric"])
        votes = brute_force.count_votes(brute_force.neighbor_weights(distance, params["k"], by_distance), labels)
        expected = [float(votes[each] / sum(votes.values())) for each in model.record.classes]
        assert found == pytest.approx(expected, abs=1e-12)
        assert found[model.record.classes.index(label)] == found.max()
        # Weighted votes that tie as fractions need not tie as floats.
        if not by_distance or sum(probability > max(expected) - 1e-9 for probability in expected) == 1:
            assert label == brute_force.winner(distance, labels, params["k"], by_distance)


@settings(max_examples=200)
@given(problems(600), st.booleans())
def test_means_agree_with_brute_force(problem, by_distance):
    rng, points, queries, params = problem
    targets = rng.normal(size=len(points))
    model = fit(points, targets, params=params | {"weights": "distance" if by_distance else "uniform"})
    distances = [brute_force.distances(points, query, metric=params["metric"]) for query in queries]
    expected = [brute_force.mean(distance, targets, params["k"], by_distance) for distance in distances]
    assert predict(model, queries) == pytest.approx(expected, abs=1e-12)


@settings(max_examples=200)
@given(
    problems(), st.sampled_from(["standard", "minmax", "none"]), st.sampled_from(["uniform", "distance"]), st.booleans()
)
def test_answers_do_not_depend_on_row_order_or_batch_size(problem, scale, weights, classify):
    rng, points, queries, params = problem
    if len(points) > 3:
        points[rng.integers(1, len(points), 3), 0] = np.nan
    targets = rng.choice(["a", "b", "c"], len(points)) if classify else rng.normal(size=len(points))
    params |= {"scale": scale, "weights": weights}
    order = rng.permutation(len(points))
    model = fit(points, targets, params=params)
    shuffled = fit(points[order], targets[order], params=params)
    assert predict(model, queries).tolist() == [predict(shuffled, query[None])[0] for query in queries]
    assert np.array_equal(neighbors(model, queries).distances, neighbors(shuffled, queries).distances)
    if classify:
        assert np.array_equal(probabilities(model, queries), probabilities(shuffled, queries))


@pytest.mark.parametrize("shape", ["normal", "grid", "far clusters"])
def test_a_threaded_build_and_batch_agree_with_brute_force(shape):
    rng = np.random.default_rng(0)
    points, queries = SHAPES[shape](rng, (70_000, 7)), SHAPES[shape](rng, (20_000, 7))
    found = neighbors(fit(points, points[:, 0] + 0.5, params={"k": 10, "scale": "none"}), queries)
    for index in range(0, len(queries), 500):
        distance = brute_force.distances(points, queries[index])
        assert found.ids[index].tolist() == brute_force.nearest(distance, 10).tolist()


def test_thousands_of_tied_categories_all_vote_in_little_memory():
    codes = [f"c{code}" for code in range(6000)]
    model = fit({"code": codes}, ["a", "b", "b"] * 2000, features=["code"])
    queries = {"code": ["c3", "new"] * 100}
    assert neighbors(model, queries).ids[:2].tolist() == [[3, 0, 1, 2, 4], [0, 1, 2, 3, 4]]
    assert probabilities(model, queries) == pytest.approx(np.tile([1 / 3, 2 / 3], (200, 1)))
    assert memory(model) < 6000 * 300


@pytest.mark.parametrize("width", [1, 3, 8, 50])
@pytest.mark.parametrize("repeats", [0, 1000])
def test_memory_is_within_twice_the_rows_plus_sixteen_bytes_each(width, repeats):
    points = np.random.default_rng(0).normal(size=(100_000, width))
    points[:repeats] = 0
    assert memory(fit(points, np.arange(len(points)) % 3)) <= 2 * points.nbytes + 16 * len(points)
