"""A candidate that fails drops out by name, and compiling is charged to no one."""

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

from tests.support.models import fit
from vicinal._data import read_labelled_table
from vicinal_models.algorithms.catalogue import ALGORITHMS
from vicinal_models.compute import stopwatch
from vicinal_models.core.context import Context
from vicinal_models.core.errors import Diverged
from vicinal_models.training.automl import candidates
from vicinal_models.training.spec import TrainingSpec
from vicinal_models.training.train import train

FEW_ALGORITHMS = ("random_forest", "logistic", "cart", "naive_bayes")


def plane(rows=400):
    points = np.random.default_rng(0).normal(size=(rows, 12))
    return points, points[:, 0] + points[:, 1]


def train_auto(budget=3000):
    points, signal = plane(150)
    return fit(points, signal > 0, algorithm="auto", params={"budget_seconds": budget}).record


def before_each_fit(monkeypatch, algorithm, action):
    original = ALGORITHMS[algorithm].fit

    def patched(params, table, target, context):
        action(params, table)
        return original(params, table, target, context)

    monkeypatch.setattr(ALGORITHMS[algorithm], "fit", patched)


def crash(*_):
    raise ZeroDivisionError("a private value")


def failures(record):
    return [each.message for each in record.warnings if each.code == "candidate_failed"]


@pytest.fixture
def few_candidates(monkeypatch):
    """Leave `auto` with only a few quick algorithms to choose from."""
    all_parameter_sets = candidates._parameter_sets

    def parameter_sets(target):
        return {name: sets for name, sets in all_parameter_sets(target).items() if name in FEW_ALGORITHMS}

    monkeypatch.setattr(candidates, "ALGORITHMS", {name: ALGORITHMS[name] for name in FEW_ALGORITHMS})
    monkeypatch.setattr(candidates, "_parameter_sets", parameter_sets)


@pytest.mark.parametrize("select_features", [False, True])
@pytest.mark.parametrize("rates", [[0.001, 100.0], [100.0, 0.001]])
def test_a_learning_rate_that_diverges_drops_out(rates, select_features):
    options = {"params": {"learning_rate": rates}, "select_features": select_features, "validation": 0.2}
    record = fit(*plane(), algorithm="lms", **options).record
    assert record.params["learning_rate"] == 0.001 and record.metrics["r2"] > 0.9
    assert {"params": {"learning_rate": 100.0}, "error": None, "note": "diverged"} in record.details["candidates"]
    assert failures(record) == ["The candidate learning_rate=100.0 diverged, and dropped out."]


def test_the_job_fails_with_the_cause_if_every_candidate_does():
    with pytest.raises(Diverged):
        fit(*plane(), algorithm="lms", params={"learning_rate": [100.0, 200.0]})


def test_the_runner_up_wins_if_the_best_fails_on_all_the_rows(monkeypatch):
    def crash_at_last(params, table):
        if params.max_depth == 4 and len(table.values) == 400:
            crash()

    before_each_fit(monkeypatch, "cart", crash_at_last)
    record = fit(*plane(), algorithm="cart", params={"max_depth": [1, 2, 4]}).record
    assert record.params["max_depth"] == 2
    assert failures(record) == ["The candidate max_depth=4 failed unexpectedly (ZeroDivisionError), and dropped out."]


@pytest.mark.parametrize("options", [{"params": {"k": [1, 3]}}, {"algorithm": "auto"}], ids=str)
def test_a_cancellation_is_not_taken_for_a_failure(monkeypatch, few_candidates, options):
    fitting = []

    def report(_):
        if fitting:
            fitting.clear()
            raise InterruptedError

    def cancelled_once(params, table, target, context):
        fitting.append(True)
        context.report(0)

    monkeypatch.setattr(ALGORITHMS["knn" if "params" in options else "random_forest"], "fit", cancelled_once)
    table, target, _ = read_labelled_table(*plane(), None)
    with pytest.raises(InterruptedError):
        train(TrainingSpec(target, **options), table, Context(report=report))


@pytest.mark.parametrize("budget", [3000, 1e-9])
def test_auto_goes_on_without_a_candidate_that_crashes(monkeypatch, few_candidates, budget):
    before_each_fit(monkeypatch, "random_forest", crash)
    record = train_auto(budget)
    assert record.algorithm == "logistic" and "private" not in record.model_dump_json()
    assert "random_forest (trees=300) failed unexpectedly (ZeroDivisionError)" in failures(record)[0]


def test_a_leader_that_crashes_in_a_later_round_cannot_win(monkeypatch, few_candidates):
    fits = []

    def crash_later(*_):
        fits.append(True)
        if len(fits) > 5:
            crash()

    before_each_fit(monkeypatch, "logistic", crash_later)
    record = train_auto()
    assert record.algorithm != "logistic" and "logistic failed" in failures(record)[0]


@pytest.mark.slow
def test_compiling_changes_nothing_in_autos_choice(monkeypatch, few_candidates):
    """The clock is simulated: a fit takes an eighth of a second, and each algorithm's first compiles for 64 more."""
    clock, uncompiled = [stopwatch.now() // 1 + 1], set()
    monkeypatch.setattr(stopwatch, "now", lambda: clock[0])
    monkeypatch.setattr(stopwatch._compilations, "_periods", [])
    for name in FEW_ALGORITHMS:

        def take_time(*_, name=name):
            clock[0] += 0.125
            if name in uncompiled:
                uncompiled.remove(name)
                with global_compiler_lock:
                    clock[0] += 64

        before_each_fit(monkeypatch, name, take_time)
    warm = train_auto(budget=120)
    uncompiled.update(FEW_ALGORITHMS)
    cold = train_auto(budget=120)
    assert not uncompiled and not cold.warnings
    assert (cold.algorithm, cold.details) == (warm.algorithm, warm.details)
