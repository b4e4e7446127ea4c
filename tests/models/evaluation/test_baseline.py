"""Each headline metric comes with the baseline's, and a model that does not beat the baseline gets a warning."""

import numpy as np
import pytest

from tests.support.data import PENGUINS


def baseline_warnings(result):
    return [str(warning) for warning in result.warnings if warning.code == "no_better_than_baseline"]


def test_a_classifier_that_loses_to_the_majority_class_gets_a_warning(local, name, public):
    table = public("suite/insurance_lapse")
    model = local.train(name, table[:8000], "target")
    majority_rate = np.mean(table[:8000]["target"].to_numpy() == "0")
    assert model.baseline == {"accuracy": pytest.approx(majority_rate, abs=1e-3), "roc_auc": 0.5}
    assert model.metrics["accuracy"] < majority_rate and "baseline" in repr(model)
    (warning,) = baseline_warnings(model)
    assert "does not beat always answering the same class" in warning and "auto" in warning
    assert baseline_warnings(local.evaluate(model)) == [warning]
    assert baseline_warnings(local.evaluate(model, table[8000:12000]))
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
    assert set(model.metrics) == set(model.baseline) == names and not baseline_warnings(model)
    assert model.metrics == pytest.approx({key: held_out.metrics[key] for key in names}, abs=1e-4)
    assert model.baseline == pytest.approx({key: held_out.baseline[key] for key in names})


def test_a_regression_on_noise_gets_a_warning(local, name):
    rng = np.random.default_rng(0)
    (warning,) = baseline_warnings(local.train(name, rng.normal(size=(300, 3)), rng.normal(size=300)))
    assert "always answering the mean: its RMSE" in warning


def test_a_model_that_gives_up_accuracy_on_purpose_is_judged_by_its_primary_metric(local, name):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 1))
    rare = rng.random(3000) < 1 / (1 + np.exp(3.5 - x[:, 0]))
    for options in ({"weights": "balanced"}, {"priors": "uniform"}, {"costs": {True: {False: 20}}}):
        model = local.train(name, x, rare, algorithm="logistic", **options)
        assert model.metrics["accuracy"] < 0.9
        assert not baseline_warnings(model)
        assert not baseline_warnings(local.evaluate(model))
