"""`auto`, from end to end. The budgets here are ample, or too small for anything, so that no test depends on speed."""

import numpy as np
import pandas as pd
import pytest

import vicinal
from tests.support.data import PENGUINS
from vicinal_models.algorithms.catalogue import ALGORITHMS

AMPLE = {"algorithm": "auto", "params": {"budget_seconds": 3000}}


@pytest.mark.slow
def test_it_registers_the_winner_and_keeps_the_leaderboard(local, name):
    x = np.random.default_rng(0).normal(size=(3000, 3))
    model = local.train(name, x, x[:, 0] * x[:, 1] + x[:, 2] ** 2, **AMPLE)
    board = model.details["leaderboard"]
    assert model.algorithm == board[0]["algorithm"] == "polynomial" and model.metrics["r2"] > 0.999
    able = {key for key, each in ALGORITHMS.items() if "regression" in each.tasks and not each.extra}
    assert {each["algorithm"] for each in board} == able and all(each["predict_microseconds"] > 0 for each in board)
    assert board[0]["fitted_rows"] > board[-1]["fitted_rows"] and board[0]["judged_rows"] % 2400 == 0


def test_its_metrics_come_from_rows_that_took_no_part_in_the_choice(local, name):
    """Changing only the held-out rows' targets would change a choice that saw them."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=100), "z": rng.normal(size=100), "day": range(100)})
    rows["y"] = np.where(rows.x > 0, "a", "b")
    flipped = rows.assign(y=np.where((rows.x > 0) ^ (rows.day >= 80), "a", "b"))
    options = {"time_column": "day", "costs": {"a": {"b": 3}}, "weights": np.ones(100), **AMPLE}
    one, other = (local.train(name, each, "y", **options) for each in (rows, flipped))
    losses = [
        [(each["algorithm"], each.get("expected_cost")) for each in own.details["leaderboard"]] for own in (one, other)
    ]
    assert losses[0] == losses[1] and losses[0][0][1] < 0.2
    assert one.metrics["accuracy"] + other.metrics["accuracy"] == pytest.approx(1)
    assert "knn" not in dict(losses[0])


def test_too_small_a_budget_still_gives_a_model_and_says_so(local, name):
    model = local.train(name, PENGUINS, "species", algorithm="auto", params={"budget_seconds": 0.001})
    assert model.metrics["accuracy"] > 0.9 and "short_budget" in {each.code for each in model.warnings}
    assert "auto" in {each.name for each in local.list_algorithms()}
    with pytest.raises(vicinal.InvalidArgument, match="give a fraction"):
        local.train(name, PENGUINS, "species", algorithm="auto", validation=5)
