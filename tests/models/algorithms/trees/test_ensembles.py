"""Random forests and boosting."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from tests.support.data import public_arrays
from tests.support.models import error_rate, fit, packed, predict, probabilities
from tests.support.servers import Server
from vicinal_models.algorithms.trees.boosting import Boosting, BoostingParameters, convert
from vicinal_models.core.schema import Column


def mixed(rows, seed=0):
    """Two numbers, a few categories and many, all with gaps; and a target that depends on each."""
    rng = np.random.default_rng(seed)
    cells = np.column_stack([rng.normal(size=(rows, 2)), rng.integers(0, 6, rows), rng.integers(0, 50, rows)])
    target = cells[:, 0] * cells[:, 1] + cells[:, 2] % 2 + (cells[:, 3] % 3 == 0) + rng.normal(0, 0.3, rows)
    cells[rng.random(cells.shape) < 0.15] = np.nan
    return cells, target + np.isnan(cells[:, 0])


@pytest.mark.parametrize(
    ("algorithm", "name", "most"),
    [("random_forest", "spambase", 0.053), ("boosting", "spambase", 0.049), ("boosting", "adult", 0.132)],
)
def test_published_figures(public, algorithm, name, most):
    assert error_rate(fit(public(f"{name}.train"), "target", algorithm=algorithm), public(f"{name}.test")) <= most


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_converted_trees_answer_as_lightgbm_does(classes):
    (cells, target), queries = mixed(3000), mixed(700, seed=1)[0]
    target = np.digitize(target, [0.5, 1.5][: classes - 1]) if classes else target
    objective = {0: "regression", 2: "binary", 3: "multiclass"}[classes]
    options = {"objective": objective, "num_class": 3 if classes == 3 else 1, "min_data_per_group": 10, "verbosity": -1}
    booster = lightgbm.train(options, lightgbm.Dataset(cells, target, categorical_feature=[2, 3]), 30)
    columns = [Column(name=name, kind="numeric") for name in "ab"]
    columns += [
        Column(name=f"c{count}", kind="categorical", categories=tuple(map(str, range(count)))) for count in (6, 50)
    ]
    trees, _ = convert(booster.dump_model(), columns)
    assert len(trees.categories)
    ours = Boosting(BoostingParameters(), columns, classes, {"trees": trees._asdict()})
    for some in (queries, queries[:3], queries[~np.isnan(queries).any(axis=1)]):
        values, shares = ours.predict(some, bool(classes))
        found = values if not classes else shares[:, 1] if classes == 2 else shares
        assert found == pytest.approx(booster.predict(some), abs=1e-9)


def test_boosting_stops_early_and_keeps_any_offset():
    cells, target = mixed(2000)
    plain, far = (fit(cells, target + offset, algorithm="boosting") for offset in (0, 1e9))
    curve = plain.record.details["learning_curve"]
    assert 20 < plain.record.params["trees"] < curve["step"][-1] < 2000
    queries, truth = mixed(2000, seed=1)
    assert np.std(predict(far, queries) - truth) == pytest.approx(np.std(predict(plain, queries) - truth), rel=0.03)
    assert np.mean(predict(far, queries) - truth) == pytest.approx(1e9, abs=0.1)


@pytest.mark.parametrize("algorithm", ["random_forest", "boosting"])
def test_one_seed_gives_one_model_at_any_thread_count(tmp_path, monkeypatch, algorithm):
    (cells, target), found = mixed(20_000), []
    for threads in "14":
        monkeypatch.setenv("VICINAL_THREADS", threads)
        with Server(f"sqlite:///{tmp_path}/{threads}.db") as server, server.client() as client:
            client.train("m", cells, target, algorithm=algorithm, params={"trees": 10}, seed=3, validation=None)
            found.append(client.predict("m", cells).values)
    assert np.array_equal(*found)


@pytest.mark.parametrize("depth", [1, None])
def test_a_forest_finds_the_exact_split_deep_in_a_skewed_column(depth):
    values = np.sort(np.random.default_rng(0).lognormal(0, 3, 100_000))
    labels = np.arange(100_000) >= 99_950
    model = fit({"x": values}, labels, algorithm="random_forest", params={"trees": 21, "max_depth": depth})
    # Most resamples may happen to lack a row right beside the split.
    assert set(np.flatnonzero(predict(model, {"x": values}) != labels)) <= {99_949, 99_950}


def test_a_forest_s_answers_do_not_depend_on_the_batch():
    cells, target = mixed(3000)
    frame = pd.DataFrame(cells).add_prefix("x").astype({"x2": "category", "x3": "category"})
    model = fit(frame, np.digitize(target, [0, 1, 2]), algorithm="random_forest", params={"trees": 20})
    alone = np.vstack([probabilities(model, frame[row : row + 1]) for row in range(150)])
    assert np.array_equal(alone, probabilities(model, frame)[:150])


def test_out_of_bag_error_and_importances_are_near_scikit_learn_s(public):
    """Without the table's copies, which scikit-learn lets answer for each other."""
    points, labels = public_arrays("spambase.train")
    distinct = np.sort(np.unique(points, axis=0, return_index=True)[1])
    points, labels = points[distinct], labels[distinct]
    record = fit(points, labels, algorithm="random_forest", validation="auto").record
    oracle = RandomForestClassifier(oob_score=True, random_state=0).fit(points, labels)
    assert record.validation == f"out of bag, on {len(points)} rows"
    assert record.metrics["accuracy"] == pytest.approx(oracle.oob_score_, abs=0.01)
    assert np.corrcoef(list(record.details["importances"].values()), oracle.feature_importances_)[0, 1] > 0.95
    noise = np.random.default_rng(0).permutation(labels)
    assert fit(points, noise, algorithm="random_forest", validation="auto").record.metrics["accuracy"] < 0.62


def test_bagging_and_min_rows_match_scikit_learn_and_store_in_a_quarter_of_the_room():
    (cells, target), (queries, truth) = mixed(4000), mixed(4000, seed=1)
    params = {"columns": "all", "min_rows": 5, "trees": 30}
    oracle = RandomForestRegressor(30, min_samples_leaf=5, random_state=0).fit(cells, target)
    ours = predict(fit(cells, target, algorithm="random_forest", params=params), queries)
    assert np.mean((ours - truth) ** 2) < 1.05 * np.mean((oracle.predict(queries) - truth) ** 2)
    manifest, _ = packed(cells, target, algorithm="random_forest", params=params)
    assert manifest.state.total_bytes() < len(pickle.dumps(oracle)) / 4


@pytest.mark.parametrize("algorithm", ["cart", "random_forest", "boosting"])
def test_balanced_weights_find_the_rare_class_and_priors_undo_them(local, name, algorithm):
    rng = np.random.default_rng(0)
    labels = rng.random(6000) < 0.05
    points = rng.normal(size=(6000, 1)) + 1.5 * labels[:, None]
    local.train(name, points, labels, algorithm=algorithm, params={"max_depth": 2}, weights="balanced")
    assert local.predict(name, points).values[labels].mean() > 0.65
    restored = local.predict(name, points, priors={True: 0.05, False: 0.95}, probabilities=True)
    assert restored.probabilities[:, 1].mean() == pytest.approx(0.05, abs=0.015)


def test_a_forest_reports_progress_and_can_be_cancelled(remote, name):
    cells, target = mixed(100_000)
    job = remote.start_training(name, cells, target, algorithm="random_forest", params={"trees": 500})
    seen = set()
    while len(seen) < 3:
        seen |= {(job := remote.get_job(job.id)).progress}
        assert job.state in ("queued", "running")
    job.cancel()
    assert remote.get_job(job.id).state == "cancelled" and not list(remote.list_models(name))
