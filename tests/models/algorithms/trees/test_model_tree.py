"""Model trees."""

import numpy as np
import pandas as pd

from tests.support.models import predict
from tests.support.trees import fit_tree


def test_a_model_tree_finds_a_bend_and_a_change_of_slope():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": rng.uniform(0, 10, 2000), "z": rng.normal(1e6, 1, 2000), "kind": rng.choice(list("abc"), 2000)}
    )
    truth = np.abs(data.x - 4) + (data.z - 1e6) * np.where(data.kind == "b", 3, -1)
    model = fit_tree(data[:1500], (truth + rng.normal(0, 0.05, 2000))[:1500], "model_tree")
    assert np.sqrt(np.mean((predict(model, data[1500:]) - truth[1500:]) ** 2)) < 0.02
    assert model.record.details["leaves"] <= 6


def test_a_linear_target_gives_one_leaf_with_its_equation():
    points = np.random.default_rng(0).normal([5, 100], [1, 20], (300, 2))
    model = fit_tree({"a": points[:, 0], "b": points[:, 1]}, 7 + points @ [2, -0.5], "model_tree")
    assert model.record.details["rules"] == ["target = 7 + 2 * a - 0.5 * b (300 rows)"]
