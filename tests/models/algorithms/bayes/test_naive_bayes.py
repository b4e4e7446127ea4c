"""Naive Bayes, against scikit-learn, SciPy and worked examples."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB

import vicinal
from tests.support.data import PENGUINS, public_arrays
from tests.support.models import assert_damage_is_refused, fit, likelihoods, packed, predict, probabilities, raw
from vicinal_models.core.errors import InputError
from vicinal_models.serving.predicting import predict_rows

# For each likelihood: its distribution, the true arguments of two classes, and those that SciPy's `fit` must hold
# fixed. With None, the model is compared with the true arguments instead.
DISTRIBUTIONS = {
    "gaussian": (stats.norm, [(0, 1), (2, 3)], {}),
    "exponential": (stats.expon, [(0, 1), (0, 4)], {"floc": 0}),
    "lognormal": (stats.lognorm, [(0.9, 0, 1), (1.2, 0, 5)], {"floc": 0}),
    "gamma": (stats.gamma, [(0.4, 0, 1), (2.5, 0, 3)], {"floc": 0}),
    "chi_squared": (stats.chi2, [(3,), (9,)], {"floc": 0, "fscale": 1}),
    "beta": (stats.beta, [(0.5, 0.6), (6, 2)], {"floc": 0, "fscale": 1}),
    "weibull": (stats.weibull_min, [(0.6, 0, 1), (5, 0, 3)], {"floc": 0}),
    "student_t": (stats.t, [(2, 0, 1), (4, 3, 2)], {}),
    "uniform": (stats.uniform, [(0, 1), (0.5, 3)], None),
    "poisson": (stats.poisson, [(2,), (7,)], None),
    "binomial": (stats.binom, [(6, 0.3), (6, 0.8)], None),
    "erlang": (stats.gamma, [(2, 0, 1), (5, 0, 3)], None),
}
UPDATABLE = [name for name in DISTRIBUTIONS if name not in ("weibull", "student_t")] + ["bernoulli", "multinomial"]


def drawn(likelihood, rows=1500):
    """Draw so many rows of each of two classes. A likelihood with no distribution of its own gets Poisson counts."""
    distribution, arguments, _ = DISTRIBUTIONS.get(likelihood, DISTRIBUTIONS["poisson"])
    values = [distribution.rvs(*each, size=rows, random_state=seed) for seed, each in enumerate(arguments)]
    return pd.DataFrame({"x": np.concatenate(values).astype(float), "y": np.repeat(["a", "b"], rows)})


def naive_bayes(data, target="y", likelihood="gaussian", **options):
    return fit(data, target, algorithm="naive_bayes", params={"likelihoods": likelihood}, **options)


def test_gaussian_likelihoods_agree_with_scikit_learn_on_iris(public):
    points, labels = public_arrays("iris")
    model = naive_bayes(points, labels)
    assert np.sum(predict(model, points) != labels) == 6
    assert probabilities(model, points) == pytest.approx(
        GaussianNB().fit(points, labels).predict_proba(points), abs=1e-6
    )


@pytest.mark.parametrize(
    ("likelihood", "oracle"), [("bernoulli", BernoulliNB), ("multinomial", MultinomialNB), (None, CategoricalNB)]
)
def test_counts_agree_with_scikit_learn(likelihood, oracle):
    rng = np.random.default_rng(0)
    labels, weights = rng.integers(0, 3, 9000), 3 * rng.random(9000)
    counts = np.minimum(rng.poisson(rng.random((3, 7))[labels] * 2), 3)
    frame = pd.DataFrame(counts).add_prefix("c").astype(float if likelihood else "category")
    model = naive_bayes(frame.assign(w=weights), labels, likelihood or "gaussian", weight_column="w")
    assert probabilities(model, frame) == pytest.approx(oracle().fit(counts, labels, weights).predict_proba(counts))
    if likelihood == "multinomial":
        word_probabilities = np.exp(MultinomialNB().fit(counts, labels, weights).feature_log_prob_)
        assert likelihoods(model, frame[:1])[0] == pytest.approx(
            stats.multinomial.logpmf(counts[0], counts[0].sum(), word_probabilities)
        )


@pytest.mark.parametrize("likelihood", DISTRIBUTIONS)
def test_each_distribution_is_near_scipy_s_fit_or_the_truth(likelihood):
    data = drawn(likelihood)
    distribution, truths, fixed = DISTRIBUTIONS[likelihood]
    found = likelihoods(naive_bayes(data, likelihood=likelihood), data)
    for label, (_, sample) in enumerate(data.groupby("y")):
        arguments = truths[label] if fixed is None else distribution.fit(sample.x, **fixed)
        expected = getattr(distribution, "logpdf" if hasattr(distribution, "pdf") else "logpmf")(sample.x, *arguments)
        assert np.abs(found[sample.index, label] - expected).mean() < (0.05 if fixed is None else 1e-3)


@pytest.mark.parametrize("likelihood", DISTRIBUTIONS)
def test_the_best_likelihood_is_the_one_that_drew_the_data(likelihood):
    chosen = naive_bayes(drawn(likelihood), likelihood="best").record.details["likelihoods"]["x"]
    assert chosen == likelihood or (likelihood, chosen) == ("erlang", "gamma")


@pytest.mark.parametrize(("rows", "tolerance"), [(200, 1e-9), (5000, 0.01)])
def test_kernel_densities_agree_with_scipy(rows, tolerance):
    data, queries = drawn("gamma", rows), np.linspace(0, 20, 50)
    model = naive_bayes(data, likelihood="kde")
    sample = data.x[data.y == "b"]
    bandwidth = model.record.details["parameters"]["x"]["bandwidth"][1]
    assert bandwidth == pytest.approx(0.9 * min(sample.std(), stats.iqr(sample) / 1.34) * rows**-0.2, rel=0.03)
    expected = stats.gaussian_kde(sample, bandwidth / sample.std()).logpdf(queries)
    assert likelihoods(model, {"x": queries})[:, 1] == pytest.approx(expected, abs=tolerance)


def test_a_histogram_is_a_density():
    data = drawn("gaussian")
    grid, step = np.linspace(data.x.min(), data.x.max(), 100_000, retstep=True)
    densities = np.exp(likelihoods(naive_bayes(data, likelihood="histogram"), {"x": grid}))
    assert densities.sum(axis=0) * step == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("likelihood", [*DISTRIBUTIONS, "kde", "histogram", "bernoulli", "multinomial", "best"])
def test_tiny_or_constant_classes_and_far_queries_get_probabilities(likelihood):
    data = drawn(likelihood, 30)
    odd = pd.DataFrame({"x": [data.x[0], data.x[1], data.x[1], None], "y": ["one", "flat", "flat", "none"]})
    data = pd.concat([data, odd]).assign(same=data.x[0])
    model = naive_bayes(data, likelihood=likelihood)
    queries = {"x": [data.x.iloc[1], None, -1, 0, 0.5, 1e100, -1e100], "same": [3.0] * 7}
    posteriors = probabilities(model, queries)
    assert posteriors.sum(axis=1) == pytest.approx(1) and np.isfinite(likelihoods(model, queries)).all()
    if likelihood not in ("bernoulli", "multinomial"):
        assert posteriors[1] == pytest.approx(np.array([30, 30, 2, 1, 1]) / 64)
    assert_damage_is_refused(*packed(data, "y", algorithm="naive_bayes", params={"likelihoods": likelihood}))


def test_the_variance_floor_is_in_each_column_s_own_units():
    data = {"u": [0.01, 0.02, 0.08, 0.09], "v": [0, 1e9, 0, 1e9], "w": [1.0] * 4, "y": list("AABB")}
    assert probabilities(naive_bayes(data), [{"u": 0.085, "v": 5e8, "w": 1}])[0, 1] > 0.999


def test_probabilities_are_finite_for_two_thousand_features_and_a_far_query():
    rng = np.random.default_rng(0)
    posteriors = probabilities(naive_bayes(rng.normal(size=(40, 2000)), [0, 1] * 20), np.full((1, 2000), 1e3))
    assert np.isfinite(posteriors).all() and posteriors.sum() == pytest.approx(1)


def test_mixed_columns_count_the_prior_once_and_marginalise_missing_values():
    data = pd.DataFrame({"x": [0.0, 1, 2, 4, 6], "tree": ["oak", "oak", "elm", "elm", "elm"], "y": list("AAABB")})
    model = naive_bayes(data)
    joint = np.array([0.6 * stats.norm.pdf(3, 1, (2 / 3) ** 0.5) * 3 / 5, 0.4 * stats.norm.pdf(3, 5, 1) * 1 / 4])
    answer = predict_rows(model, raw([{"x": 3, "tree": "oak"}]), True, likelihoods=True)
    assert answer.estimate.probabilities[0] == pytest.approx(joint / joint.sum())
    assert answer.extras["log_evidence"] == pytest.approx(np.log(joint.sum()))
    for row, rest in [
        ({"x": 3, "tree": None}, "x"),
        ({"x": 3, "tree": "fir"}, "x"),
        ({"x": None, "tree": "oak"}, "tree"),
    ]:
        assert probabilities(model, [row]) == pytest.approx(probabilities(naive_bayes(data[[rest, "y"]]), [row]))


@pytest.mark.parametrize("algorithm", ["naive_bayes", "gaussian_mixture"])
def test_the_evidence_flags_a_row_unlike_any_seen(client, name, algorithm):
    model = client.train(name, PENGUINS, "species", algorithm=algorithm)
    birds = pd.read_csv(PENGUINS)[:3]
    for queries in (birds, birds.to_dict("records")):
        assert (
            client.predict(name, queries, likelihoods=True).log_evidence.min() > model.details["log_evidence"]["lowest"]
        )
    ostrich = client.predict(name, birds.assign(body_mass_g=90_000), likelihoods=True)
    assert ostrich.log_likelihoods.shape == (3, 3)
    assert ostrich.log_evidence.max() < model.details["log_evidence"]["lowest"]


@pytest.mark.parametrize("likelihood", UPDATABLE)
def test_added_rows_equal_a_refit(local, name, likelihood):
    data = drawn(likelihood, 60).assign(
        z=lambda frame: frame.x[::-1].to_numpy(), tree=["oak", "elm", None] * 40, w=[1, 2.5] * 60
    )
    data = data.sample(frac=1, random_state=0).reset_index(drop=True)
    # The added rows bring a new class and a new category.
    data.loc[100:, "y"] = "aa"
    data.loc[110:, "tree"] = "ash"
    data.loc[::9, "x"] = None
    options = {"algorithm": "naive_bayes", "params": {"likelihoods": likelihood}, "weights": "w", "validation": None}
    local.train(name, data[:50], "y", **options)
    local.add_rows(name, data[50:51])
    models = local.add_rows(name, data[51:]), local.train(name, data, "y", **options)
    assert models[0].rows == 120 and models[0].classes == ["a", "aa", "b"]
    updated, refitted = (
        local.predict(each, data, probabilities=True, priors="uniform").probabilities for each in models
    )
    assert updated == pytest.approx(refitted, abs=1e-9)


def test_an_updated_version_is_exported_whole_and_its_parent_stays(client, local, name, tmp_path):
    birds = pd.read_csv(PENGUINS)
    first = client.train(name, birds[:200], "species", algorithm="naive_bayes", alias="live")
    second = client.add_rows(f"{name}@live", birds[200:])
    assert (second.parent, second.ids, len(first.classes), len(second.classes)) == (1, [], 2, 3)
    assert "Chinstrap" not in client.predict(first, birds).values
    client.delete_model(first, force=True)
    client.export_model(f"{name}@live", tmp_path / "model")
    moved = local.import_model(tmp_path / "model", f"{name}-moved")
    assert np.array_equal(local.predict(moved, birds).values, client.predict(second, birds).values)


def test_an_update_that_is_not_possible_is_refused_with_its_reason(local, name):
    data = drawn("weibull", 20)
    for options, message in [
        ({"params": {"likelihoods": "weibull"}}, "weibull likelihood of column 'x' needs all its rows"),
        ({"params": {"likelihoods": "kde"}}, "kde likelihood"),
        ({"params": {"likelihoods": "gamma"}}, "row 1 .* -1.0 is not above 0"),
        ({"weights": "balanced"}, "balanced"),
        ({"algorithm": "aode"}, "cannot take more rows"),
    ]:
        model = local.train(name, data, "y", **{"algorithm": "naive_bayes"} | options)
        with pytest.raises(vicinal.InvalidArgument, match=message):
            local.add_rows(name, {"x": [1.0, -1.0 if "above" in message else 2.0], "y": ["a", "b"]})
        assert local.get_model(name).version == model.version
    with pytest.raises(vicinal.InvalidArgument, match="keeps no rows"):
        local.remove_rows(name, [0])


@pytest.mark.parametrize(
    ("likelihood", "message"),
    [
        ({"x": "poisson"}, r"'x', row 2 \(counting from 0\): 0.5 is not a whole number"),
        ({"X": "gamma"}, "Did you mean 'x'"),
        ({"tree": "gamma"}, "'tree' is categorical"),
        ({"x": "categorical"}, "Declare it categorical"),
        ("normal", "'gaussian'"),
    ],
)
def test_a_likelihood_that_does_not_suit_is_refused(likelihood, message):
    with pytest.raises(InputError, match=message):
        naive_bayes({"x": [1, 2, 0.5], "tree": list("ooe"), "y": [None, "a", "b"]}, likelihood=likelihood)


def test_a_quantity_taken_as_classes_gets_a_warning():
    model = naive_bayes({"x": np.arange(100.0), "y": np.arange(100) * 1.5})
    assert [each.code for each in model.record.warnings] == ["numbers_as_classes"]
