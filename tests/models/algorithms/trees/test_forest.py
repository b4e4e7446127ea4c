"""Random forests."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from tests.support.data import public_arrays
from tests.support.models import fit, packed, predict, probabilities
from tests.support.trees import mixed_table


@pytest.mark.parametrize("depth", [1, None])
def test_a_forest_finds_the_exact_split_deep_in_a_skewed_column(depth):
    values = np.sort(np.random.default_rng(0).lognormal(0, 3, 100_000))
    labels = np.arange(100_000) >= 99_950
    model = fit({"x": values}, labels, algorithm="random_forest", params={"trees": 21, "max_depth": depth})
    # Most resamples may happen to lack a row right beside the split.
    assert set(np.flatnonzero(predict(model, {"x": values}) != labels)) <= {99_949, 99_950}


def test_answers_do_not_depend_on_the_batch():
    cells, target = mixed_table(3000)
    frame = pd.DataFrame(cells).add_prefix("x").astype({"x2": "category", "x3": "category"})
    model = fit(frame, np.digitize(target, [0, 1, 2]), algorithm="random_forest", params={"trees": 20})
    alone = np.vstack([probabilities(model, frame[row : row + 1]) for row in range(150)])
    assert np.array_equal(alone, probabilities(model, frame)[:150])


def test_out_of_bag_error_and_importances_are_close_to_scikit_learn(public):
    """Duplicate rows are dropped, since scikit-learn lets one copy answer for another."""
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


def test_bagging_matches_scikit_learn_in_a_quarter_of_the_space():
    cells, target = mixed_table(4000)
    queries, truth = mixed_table(4000, seed=1)
    params = {"columns": "all", "min_rows": 5, "trees": 30}
    oracle = RandomForestRegressor(30, min_samples_leaf=5, random_state=0).fit(cells, target)
    ours = predict(fit(cells, target, algorithm="random_forest", params=params), queries)
    assert np.mean((ours - truth) ** 2) < 1.05 * np.mean((oracle.predict(queries) - truth) ** 2)
    manifest, _ = packed(cells, target, algorithm="random_forest", params=params)
    assert manifest.state.total_bytes() < len(pickle.dumps(oracle)) / 4


@pytest.mark.slow
def test_a_forest_reports_progress_and_can_be_cancelled(remote, name):
    cells, target = mixed_table(100_000)
    job = remote.start_training(name, cells, target, algorithm="random_forest", params={"trees": 500})
    seen = set()
    while len(seen) < 3:
        job = remote.get_job(job.id)
        seen.add(job.progress)
        assert job.state in ("queued", "running")
    job.cancel()
    assert remote.get_job(job.id).state == "cancelled" and not list(remote.list_models(name))
