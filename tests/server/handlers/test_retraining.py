"""Retraining with a version's settings, and how promotion and comparison respect its stored decision rule."""

import inspect
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import vicinal
from tests.server.registry import golden
from tests.support.data import PENGUINS

COSTS = {"bad": {"good": 10}}


def loans(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    is_bad = rng.random(rows) < 1 / (1 + np.exp(2 - 1.5 * x))
    return pd.DataFrame({"x": x, "y": np.where(is_bad, "bad", "good")})


def test_the_spec_has_every_setting_and_retrain_repeats_them(client, name):
    birds = pd.read_csv(PENGUINS).assign(ring=range(344), nest=np.arange(344) // 2, w=2.0)
    settings = {
        "algorithm": "cart",
        "params": {"max_depth": [2, 3]},
        "features": ["island", "bill_length_mm", "year"],
        "column_types": {"year": ["2007", "2008", "2009"], "island": "categorical"},
        "missing": ["-1"],
        "id_column": "ring",
        "weights": "w",
        "class_weights": {"Gentoo": 2},
        "priors": "uniform",
        "costs": {"Chinstrap": {"Adelie": 5}},
        "reject_cost": 0.9,
        "calibrate": True,
        "validation": 3,
        "group_column": "nest",
        "seed": 2**63 + 1,
    }
    first = client.train(name, birds, "species", alias="live", tags={"month": "may"}, **settings)
    assert first.spec.items() >= (settings | {"target": "species", "task": "classification"}).items()
    arguments = set(inspect.signature(client.start_training).parameters)
    assert set(first.spec) == arguments - {"name", "data", "alias", "tags"}

    second = client.retrain(f"{name}@live", birds)
    assert (second.version, second.aliases, second.tags) == (2, [], {})
    assert (second.spec, second.metrics, second.data_hash) == (first.spec, first.metrics, first.data_hash)
    assert client.train(name, birds, **first.spec).spec == first.spec


@pytest.mark.slow
def test_arguments_to_retrain_override_the_stored_settings(local, name, tmp_path):
    local.train(name, loans(100, 0), "y", params={"k": 3, "metric": "manhattan"}, costs=COSTS)
    changed = local.retrain(f"{name}:1", loans(90, 1), params={"k": 7}, alias="live")
    assert (changed.spec["params"], changed.costs, changed.aliases) == (
        {"k": 7, "metric": "manhattan"},
        COSTS,
        ["live"],
    )
    assert local.retrain(f"{name}:1", loans(90, 1), params={"metric": None}).params["metric"] == "euclidean"
    other = local.retrain(f"{name}:1", loans(90, 1), algorithm="logistic", costs=None, name=f"{name}-2")
    assert (other.ref, other.spec["params"], other.costs) == (f"{name}-2:1", {}, None)
    assert local.retrain(other, loans(90, 1), target="x", algorithm="cart").task == "regression"

    updated = local.add_rows(f"{name}@live", loans(5, 2))
    local.export_model(updated, tmp_path / "model")
    assert local.import_model(tmp_path / "model", name).spec == changed.spec


def test_a_files_options_are_settings_too(local, name, file):
    text = "day,x,y\n03/04/2026,-999,a\n05/04/2026,2,b\n06/04/2026,3,b\n"
    first = local.train(name, vicinal.File(file(text), date_order="dmy", missing=[-999]), "y")
    assert local.retrain(name, file(text)).data_hash == first.data_hash
    assert local.retrain(name, vicinal.File(file(text), date_order="mdy")).spec["date_order"] == "mdy"


@pytest.mark.slow
def test_every_version_of_format_1_can_be_retrained(tmp_path):
    shutil.copy(golden.HERE / "format_1" / "vicinal.db", tmp_path)
    with vicinal.Client.local(tmp_path) as client:
        for old in client.list_models():
            if old.algorithm not in ("cnn", "rnn"):
                new = client.retrain(old, golden.birds(), validation=None)
                assert (new.algorithm, new.task, list(new.schema)) == (old.algorithm, old.task, list(old.schema))
                assert (new.id_column, new.keep, new.params) == (old.id_column, old.keep, old.params)


@pytest.mark.parametrize("rule", [{"costs": COSTS}, {"priors": "uniform"}, {"reject_cost": 0.2}], ids=str)
def test_a_move_that_drops_the_decision_rule_needs_force(local, name, rule):
    local.train(name, loans(100, 0), "y", alias="production", **rule)
    with pytest.raises(vicinal.FailedPrecondition, match=f"without the stored `{next(iter(rule))}`.*retrain.*force"):
        local.train(name, loans(100, 1), "y", alias="production")
    assert local.retrain(f"{name}@production", loans(100, 1), alias="production").aliases == ["production"]
    plain = local.train(name, loans(100, 1), "y")
    with pytest.raises(vicinal.FailedPrecondition):
        local.set_alias(plain, "production")
    assert local.set_alias(plain, "production", force=True).version == plain.version


def test_two_versions_are_compared_by_the_costs_that_one_stores(local, name):
    training = loans(2000, 0)
    rows = loans(3000, 1)
    cost_aware, plain = (local.train(name, training, "y", algorithm="logistic", costs=costs) for costs in (COSTS, None))
    answers = [local.predict(each, rows).values for each in (cost_aware, plain)]
    assert np.mean(answers[0] != rows.y) > np.mean(answers[1] != rows.y)
    row_costs = [np.where(each == rows.y, 0, np.where(rows.y == "bad", 10, 1)) for each in answers]
    for pair, order in [((cost_aware, plain), 1), ((plain, cost_aware), -1)]:
        found = local.compare(*pair, rows)
        assert (found.loss, found.better) == ("expected_cost", cost_aware.ref)
        assert found.p_value == pytest.approx(stats.ttest_rel(*row_costs).pvalue)
        costs = [each.metrics["expected_cost"] for each in (found.first, found.second)]
        assert costs[::order] == pytest.approx([each.mean() for each in row_costs])


def test_two_versions_are_compared_by_the_priors_that_one_stores(local, name):
    balanced, plain = (
        local.train(name, loans(2000, 0), "y", algorithm="logistic", priors=each) for each in ("uniform", None)
    )
    assert local.compare(plain, balanced, loans(3000, 1)).better == balanced.ref


def test_versions_with_different_costs_are_compared_only_by_given_ones(local, name):
    same = {"bad": {"good": 10.0, "bad": 0}, "good": {"bad": 1}}
    first, alike, other = (
        local.train(name, loans(200, 0), "y", costs=each) for each in (COSTS, same, {"bad": {"good": 2}})
    )
    assert local.compare(first, alike, loans(100, 1)).difference == 0
    with pytest.raises(vicinal.InvalidArgument, match=r"different `costs`.*Give the `costs`"):
        local.compare(first, other, loans(100, 1))
    assert local.compare(first, other, loans(100, 1), costs=COSTS).difference == 0
