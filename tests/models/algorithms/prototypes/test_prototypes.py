"""k-means prototypes, LVQ and Gaussian mixtures, against scikit-learn, SciPy and published error rates."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.mixture import GaussianMixture

from tests.support.data import PENGUINS, public_arrays
from tests.support.models import assert_damage_is_refused, error_rate, fit, likelihoods, packed, predict, probabilities

COVARIANCES = ["full", "tied", "diagonal", "spherical"]


def mixture(data, target, **params):
    return fit(data, target, algorithm="gaussian_mixture", params=params)


def prototypes(model):
    """Return the prototypes in a model's details as a matrix, and their classes."""
    found = model.record.details["prototypes"]
    return np.array([list(each["row"].values()) for each in found]), np.array([each["class"] for each in found])


def clusters(count, rows=400, seed=0):
    """Draw so many rows from each of some well-separated Gaussians in three dimensions."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, 12, (count, 3))
    return np.vstack([centre + rng.normal(size=(rows, 3)) @ rng.normal(size=(3, 3)) for centre in centres])


@pytest.mark.parametrize("rule", ["lvq1", "glvq"])
def test_lvq_on_satellite_beats_its_start(public, rule):
    train, test = public("satellite.train"), public("satellite.test")
    start = error_rate(fit(train, "target", algorithm="kmeans_prototypes", params={"prototypes": 20}), test)
    learned = error_rate(fit(train, "target", algorithm="lvq", params={"prototypes": 20, "rule": rule}), test)
    assert learned <= 0.115 and learned < start


@pytest.mark.parametrize("algorithm", ["kmeans_prototypes", "lvq"])
def test_the_label_is_that_of_the_nearest_prototype_shown(public, algorithm):
    points, labels = public_arrays("vowel.train")
    points = points * np.arange(1, 11) + 1e6
    model = fit(points, labels, algorithm=algorithm, calibrate=False)
    centres, classes = prototypes(model)
    distances = np.square((points[:, None] - centres) / points.std(axis=0)).sum(axis=2)
    assert np.array_equal(predict(model, points), classes[distances.argmin(axis=1)])


@pytest.mark.parametrize("rows", [300, 6000])
def test_kmeans_is_as_tight_as_scikit_learn_s(rows):
    points = clusters(5, rows)
    params = {"prototypes": 12, "scale": "none"}
    inertias = []
    for seed in range(5):
        centres, _ = prototypes(
            fit(points, ["a"] * len(points), algorithm="kmeans_prototypes", params=params, seed=seed)
        )
        inertias.append(np.square(points[:, None] - centres).sum(2).min(1).sum())
    assert np.mean(inertias) < 1.03 * np.mean([KMeans(12, random_state=seed).fit(points).inertia_ for seed in range(5)])


@pytest.mark.parametrize(("algorithm", "count"), [("lvq", "prototypes"), ("gaussian_mixture", "components")])
def test_two_distinct_points_give_two_prototypes_and_a_warning(algorithm, count):
    model = fit({"x": [0.0, 7.0] * 15}, ["a"] * 30, algorithm=algorithm, params={count: 5})
    assert sorted(prototypes(model)[0][:, 0]) == pytest.approx([0, 7])
    assert [each.code for each in model.record.warnings] == [f"fewer_{count}"]


@pytest.mark.parametrize(
    ("algorithm", "count"), [("kmeans_prototypes", "prototypes"), ("gaussian_mixture", "components")]
)
def test_prototypes_are_in_the_user_s_units(algorithm, count):
    birds = pd.read_csv(PENGUINS).dropna()
    gentoo = fit(birds, "species", algorithm=algorithm, params={count: 1}).record.details["prototypes"][2]
    assert (gentoo["class"], gentoo["row"]["island"]) == ("Gentoo", "Biscoe")
    assert gentoo["row"]["body_mass_g"] == pytest.approx(birds.body_mass_g[birds.species == "Gentoo"].mean())


def test_one_component_gives_lda_and_qda_on_vowel(public):
    train, test = public("vowel.train"), public("vowel.test")
    lda, qda = (mixture(train, "target", components=1, covariance=each) for each in ("tied", "full"))
    assert (round(error_rate(lda, test), 3), round(error_rate(qda, test), 3)) == (0.556, 0.528)
    oracle = LinearDiscriminantAnalysis(solver="lsqr").fit(*public_arrays("vowel.train"))
    queries, _ = public_arrays("vowel.test")
    assert probabilities(lda, test) == pytest.approx(oracle.predict_proba(queries), abs=1e-9)


@pytest.mark.parametrize("covariance", ["full", "tied"])
def test_likelihoods_are_scipy_s_with_any_columns_missing(public, covariance):
    points, labels = public_arrays("iris")
    model = mixture(points, labels, components=1, covariance=covariance)
    groups = points.reshape(3, 50, 4)
    matrices = np.array([np.cov(group.T, bias=True) for group in groups])
    if covariance == "tied":
        matrices[:] = matrices.mean(axis=0)
    queries = np.where(np.random.default_rng(0).random((150, 4)) < [0, 0.4, 0.4, 0.4], np.nan, points)
    answers = zip(queries, likelihoods(model, queries), probabilities(model, queries), strict=True)
    for query, logs, posteriors in answers:
        present = np.flatnonzero(~np.isnan(query))
        expected = [
            stats.multivariate_normal.logpdf(query[present], group.mean(0)[present], matrix[present][:, present])
            for group, matrix in zip(groups, matrices, strict=True)
        ]
        assert logs == pytest.approx(expected) and posteriors == pytest.approx(np.exp(logs) / np.exp(logs).sum())


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_em_reaches_scikit_learn_s_likelihood(covariance):
    points = clusters(3)
    points /= points.std(axis=0)
    oracle = GaussianMixture(3, covariance_type=covariance.replace("diagonal", "diag"), random_state=0).fit(points)
    model = mixture(points, ["a"] * len(points), components=3, covariance=covariance)
    assert likelihoods(model, points).mean() == pytest.approx(oracle.score(points), abs=0.01)


def test_bic_finds_each_class_s_number_of_components():
    points = np.vstack([clusters(1), clusters(4, seed=1)])
    labels = ["one"] * 400 + ["poly"] * 1600
    assert mixture(points, labels, components="bic").record.details["components"] == [1, 4]


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_singular_covariances_still_classify(covariance):
    rng = np.random.default_rng(0)
    labels = np.arange(40) % 2
    wide = rng.normal(size=(40, 60)) + labels[:, None]
    for points in (wide, np.column_stack([wide[:, :2] + 9 * labels[:, None]] * 2 + [labels, np.ones(40)])):
        assert np.array_equal(predict(mixture(points, labels, covariance=covariance), points), labels)
    far_apart = np.array([[0], [20001]] * 10, np.float32)
    assert np.isfinite(
        likelihoods(mixture(far_apart, ["a"] * 20, components=2, covariance=covariance), far_apart)
    ).all()
    assert_damage_is_refused(*packed(wide, labels, algorithm="gaussian_mixture", params={"covariance": covariance}))
