"""Every headline figure stands beside what one fixed answer would get, and losing to that is said in words."""

import numpy as np
import pytest

from tests.support.data import PENGUINS


def said(result):
    return [str(warning) for warning in result.warnings if warning.code == "no_better_than_baseline"]


def test_a_model_that_loses_to_always_saying_no_says_so(local, name, public):
    table = public("suite/insurance_lapse")
    model = local.train(name, table[:8000], "target")
    share = np.mean(table[:8000]["target"].to_numpy() == "0")
    assert model.baseline == {"accuracy": pytest.approx(share, abs=1e-3), "roc_auc": 0.5}
    assert model.metrics["accuracy"] < share and "baseline" in repr(model)
    (words,) = said(model)
    assert "does not beat always answering the same class" in words and "auto" in words
    assert said(local.evaluate(model)) == [words] and said(local.evaluate(model, table[8000:12000]))
    assert local.report(model).count("does not beat") == 1 and "(baseline 0.8" in model._repr_html_()


@pytest.mark.parametrize(
    ("target", "options", "names"),
    [
        ("species", {}, {"accuracy"}),
        ("sex", {}, {"accuracy", "roc_auc"}),
        ("sex", {"costs": {"male": {"female": 3}}}, {"accuracy", "roc_auc", "expected_cost"}),
        ("species", {"priors": "uniform"}, {"accuracy", "balanced_accuracy"}),
        ("bill_length_mm", {}, {"rmse", "mae", "r2"}),
    ],
)
def test_each_metric_has_the_baseline_that_evaluate_gives(local, name, target, options, names):
    model = local.train(name, PENGUINS, target, **options)
    held_out = local.evaluate(model)
    assert set(model.metrics) == set(model.baseline) == names and not said(model)
    assert model.metrics == pytest.approx({key: held_out.metrics[key] for key in names}, abs=1e-4)
    assert model.baseline == pytest.approx({key: held_out.baseline[key] for key in names})


def test_a_regression_on_noise_says_so(local, name):
    rng = np.random.default_rng(0)
    (words,) = said(local.train(name, rng.normal(size=(300, 3)), rng.normal(size=300)))
    assert "always answering the mean: its RMSE" in words


def test_a_model_that_gives_up_accuracy_on_purpose_is_judged_by_its_aim(local, name):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 1))
    rare = rng.random(3000) < 1 / (1 + np.exp(3.5 - x[:, 0]))
    for options in ({"weights": "balanced"}, {"priors": "uniform"}, {"costs": {True: {False: 20}}}):
        model = local.train(name, x, rare, algorithm="logistic", **options)
        assert model.metrics["accuracy"] < 0.9 and not said(model) and not said(local.evaluate(model))
