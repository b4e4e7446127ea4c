"""Local linear regression, DANN and tangent distance."""

import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power
from scipy.ndimage import gaussian_filter

from tests.support.generated import nested_spheres
from tests.support.models import fit, neighbors, predict
from vicinal_models.algorithms.neighbors.metrics.tangent import RIDGE


def tricube(distances):
    return (1 - (distances / distances[-1]) ** 3) ** 3


def test_local_linear_recovers_a_plane_even_far_outside_it():
    rng = np.random.default_rng(0)
    points, queries = rng.normal(size=(200, 3)) * [1, 1e-4, 50] + 1e3, rng.normal(size=(20, 3)) * [9, 9e-4, 450] + 1e3
    model = fit(points, points @ [2, 3e4, -0.1], algorithm="local_linear")
    assert predict(model, queries) == pytest.approx(queries @ [2, 3e4, -0.1], abs=1e-4)


def test_local_linear_is_weighted_least_squares_within_the_data():
    rng = np.random.default_rng(0)
    points, queries = rng.uniform(0, 6, (2000, 2)), rng.uniform(1, 5, (20, 2))
    targets = np.sin(points[:, 0]) * points[:, 1] + rng.normal(0, 0.05, 2000)
    model = fit(points, targets, algorithm="local_linear", params={"k": 60, "scale": "none"})
    for query, found in zip(queries, predict(model, queries), strict=True):
        distances = np.linalg.norm(points - query, axis=1)
        rows = np.argsort(distances)[:61]
        root = np.sqrt(tricube(distances[rows]))
        design = np.column_stack([np.ones(61), points[rows] - query]) * root[:, None]
        assert found == pytest.approx(np.linalg.lstsq(design, targets[rows] * root)[0][0], abs=1e-3)


NOISE = np.random.default_rng(0).normal(size=(3, 100))
DEGENERATE = {
    "one point": np.zeros((100, 2)),
    "a line": np.outer(NOISE[0], [1, 2]),
    "nearly a line": np.column_stack([NOISE[0], NOISE[0] + 1e-4 * NOISE[1]]),
    "two points": np.repeat([[0.0, 0], [1, 1]], 50, axis=0),
    "too few rows": NOISE[:2, :3].T,
    "one row": NOISE[:2, :1].T,
}


@pytest.mark.parametrize("shape", DEGENERATE)
def test_local_linear_stays_near_the_targets_in_a_degenerate_neighborhood(shape):
    points = DEGENERATE[shape]
    model = fit(points, 10.5 + NOISE[2, : len(points)], algorithm="local_linear")
    assert predict(model, [[0, 0], [0.5, -0.5], [3, 0], [1e6, -1e6], [1e100, 0]]) == pytest.approx(10.5, abs=4)


def test_dann_distances_follow_the_formula():
    points, labels = nested_spheres(np.random.default_rng(0))
    query = np.full(10, 1.2)
    distances = np.linalg.norm(points - query, axis=1)
    rows = np.argsort(distances)[:51]
    near, weights = points[rows], tricube(distances[rows]) / tricube(distances[rows]).sum()
    means = {label: np.average(near, 0, weights * (labels[rows] == label)) for label in (False, True)}
    own_means = np.array([means[label] for label in labels[rows]])
    between = np.cov(own_means.T, aweights=weights, bias=True)
    within = (near - own_means).T @ ((near - own_means) * weights[:, None])
    mean_variance = np.trace(within + between) / 10
    root = fractional_matrix_power(within / mean_variance + 0.01 * np.eye(10), -0.5)
    metric = root @ (root @ (between / mean_variance) @ root + np.eye(10)) @ root
    expected = np.sqrt(np.einsum("ni,ij,nj->n", points - query, metric, points - query))
    found = neighbors(fit(points, labels, algorithm="dann", params={"scale": "none", "within": "full"}), query[None])
    assert found.ids[0].tolist() == np.argsort(expected)[:5].tolist()
    assert found.distances[0] == pytest.approx(np.sort(expected)[:5])


def test_dann_halves_the_error_on_nested_spheres():
    errors = {"knn": 0, "dann": 0}
    for rng in map(np.random.default_rng, range(5)):
        training, (queries, truth) = nested_spheres(rng), nested_spheres(rng, 500)
        for algorithm in errors:
            errors[algorithm] += np.mean(predict(fit(*training, algorithm=algorithm), queries) != truth)
    assert errors["dann"] <= errors["knn"] / 2


def test_dann_finds_the_directions_in_which_classes_differ():
    points = np.random.default_rng(0).normal(size=(2000, 8))
    labels = points[:, 0] - points[:, 1] > 0
    model = fit(points, labels, algorithm="dann", params={"dimensions": 1}, validation="auto")
    assert np.abs(model.record.details["subspace"]["directions"][0]) == pytest.approx([0.71, 0.71] + [0] * 6, abs=0.08)
    assert model.record.metrics["accuracy"] > 0.96


def tangents(image):
    padded = np.pad(image, 1, "edge")
    dy, dx = padded[2:, 1:-1] - padded[:-2, 1:-1], padded[1:-1, 2:] - padded[1:-1, :-2]
    y, x = np.indices(image.shape) - (np.array(image.shape)[:, None, None] - 1) / 2
    return np.reshape(
        [dx, dy, y * dx - x * dy, x * dx + y * dy, x * dx - y * dy, y * dx + x * dy, np.hypot(dx, dy)], (7, -1)
    )


def test_tangent_distance_is_least_squares_between_the_two_planes():
    images = np.random.default_rng(0).random((41, 7, 9))
    params = {"metric": "tangent", "image_shape": [7, 9], "scale": "none", "smoothing": 0.6}
    found = neighbors(fit(images[1:].reshape(40, -1), None, params=params), images[:1].reshape(1, -1), 40)
    query, *stored = (gaussian_filter(image, 0.6, mode="nearest", radius=2) for image in images)
    for row, distance in zip(found.ids[0], found.distances[0], strict=True):
        basis = np.vstack([tangents(query), tangents(stored[row])]).T
        design = np.vstack([basis, np.diag(np.linalg.norm(basis, axis=0) * RIDGE**0.5)])
        residual = np.linalg.lstsq(design, np.append(query - stored[row], np.zeros(14)))[1]
        assert distance == pytest.approx(np.sqrt(residual[0]))


@pytest.mark.slow
def test_tangent_distance_on_the_zip_digits(public):
    training, test = public("zip.train"), public("zip.test")

    def error(**params):
        model = fit(training, "target", params={"k": 1, "image_shape": [16, 16], **params})
        return np.mean(predict(model, test) != test["target"].to_numpy())

    assert error() == pytest.approx(0.0563, abs=0.0001)
    assert error(metric="tangent") <= 0.031
