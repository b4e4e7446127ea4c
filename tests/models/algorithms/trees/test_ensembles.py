"""What random forests and boosting have in common."""

import numpy as np
import pytest

from tests.support.models import error_rate, fit
from tests.support.servers import Server
from tests.support.trees import mixed_table


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "name", "max_error"),
    [("random_forest", "spambase", 0.053), ("boosting", "spambase", 0.049), ("boosting", "adult", 0.132)],
)
def test_error_rates_reach_the_published_figures(public, algorithm, name, max_error):
    model = fit(public(f"{name}.train"), "target", algorithm=algorithm)
    assert error_rate(model, public(f"{name}.test")) <= max_error


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["random_forest", "boosting"])
def test_one_seed_gives_one_model_at_any_thread_count(tmp_path, monkeypatch, algorithm):
    cells, target = mixed_table(20_000)
    found = []
    for threads in "14":
        monkeypatch.setenv("VICINAL_THREADS", threads)
        with Server(f"sqlite:///{tmp_path}/{threads}.db") as server, server.client() as client:
            client.train("m", cells, target, algorithm=algorithm, params={"trees": 10}, seed=3, validation=None)
            found.append(client.predict("m", cells).values)
    assert np.array_equal(*found)


@pytest.mark.parametrize("algorithm", ["cart", "random_forest", "boosting"])
def test_balanced_weights_find_the_rare_class_and_priors_undo_them(local, name, algorithm):
    rng = np.random.default_rng(0)
    labels = rng.random(6000) < 0.05
    points = rng.normal(size=(6000, 1)) + 1.5 * labels[:, None]
    local.train(name, points, labels, algorithm=algorithm, params={"max_depth": 2}, weights="balanced")
    assert local.predict(name, points).values[labels].mean() > 0.65
    restored = local.predict(name, points, priors={True: 0.05, False: 0.95}, probabilities=True)
    assert restored.probabilities[:, 1].mean() == pytest.approx(0.05, abs=0.015)
