"""Evaluate and compare against scikit-learn and SciPy; validation by groups and time; and leaks."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import vicinal
from vicinal_models.core.objective import Objective
from vicinal_models.core.target import Estimate, Target
from vicinal_models.core.task import Classification
from vicinal_models.evaluation.classification_objective import ClassificationObjective
from vicinal_models.evaluation.metrics import assess
from vicinal_models.storage.fingerprints import Fingerprints, hashes_of


def sample(rows, seed, classes=3):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    signal = table.a + table.b + rng.normal(0, 0.7, rows)
    return table.assign(y=np.array(list("pqr"))[np.digitize(signal, [0.5, 1.5][: classes - 1])] if classes else signal)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifiers_figures_are_scikit_learns(client, name, classes):
    client.train(name, sample(400, 0, classes), "y", algorithm="random_forest", params={"trees": 20, "min_rows": 20})
    rows = sample(900, 1, classes)
    found, answer = client.evaluate(name, rows), client.predict(name, rows, probabilities=True)
    scores = answer.probabilities[:, 1] if classes == 2 else answer.probabilities
    assert found.metrics == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(rows.y, answer.values),
            "balanced_accuracy": metrics.balanced_accuracy_score(rows.y, answer.values),
            "macro_f1": metrics.f1_score(rows.y, answer.values, average="macro"),
            "log_loss": metrics.log_loss(rows.y, answer.probabilities),
            "roc_auc": metrics.roc_auc_score(rows.y, scores, multi_class="ovr"),
        },
        rel=0.01 if answer.probabilities.min() == 0 else 1e-9,
    )
    assert np.array_equal(found.confusion, metrics.confusion_matrix(rows.y, answer.values))
    each = np.transpose(metrics.precision_recall_fscore_support(rows.y, answer.values, average=None))
    assert np.allclose([list(own.values()) for own in found.per_class.values()], each)
    wilson = stats.binomtest((rows.y == answer.values).sum(), 900).proportion_ci(method="wilson")
    assert found.intervals["accuracy"] == pytest.approx(wilson) and not found.seen and not found.warnings
    assert found.baseline["accuracy"] == pytest.approx((rows.y == "p").mean())


def test_a_regressors_figures_in_parts_and_from_arrays(local, name):
    training, rows = sample(300, 0, 0).to_numpy(), sample(200_000, 1, 0).to_numpy()
    local.train(name, training[:, :3], training[:, 3], algorithm="linear")
    found, truth, answers = (
        local.evaluate(name, rows[:, :3], rows[:, 3]),
        rows[:, 3],
        local.predict(name, rows[:, :3]).values,
    )
    expected = [metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score]
    assert list(found.metrics.values()) == pytest.approx([each(truth, answers) for each in expected])
    assert found.baseline["rmse"] == pytest.approx(np.sqrt(np.mean((truth - training[:, 3].mean()) ** 2)))


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_intervals_cover_the_truth_about_95_times_in_100(classes):
    def figures(rows, seed):
        rng = np.random.default_rng(seed)
        if not classes:
            signal = rng.normal(size=rows)
            return assess(Objective(), Target(signal + rng.normal(0, 0.5, rows)), Estimate(signal), np.zeros(1))
        probabilities = rng.dirichlet(np.arange(1, classes + 1) / 2, rows)
        truth = (rng.random((rows, 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1).astype(np.int32)
        return assess(
            ClassificationObjective(),
            Target(truth, Classification(range(classes))),
            Estimate(probabilities.argmax(1), probabilities),
            probabilities.mean(0),
        )

    exact, trials = figures(400_000, 0).metrics, [figures(500, seed).intervals for seed in range(1, 401)]
    for metric in trials[0]:
        assert 0.91 < np.mean([each[metric][0] <= exact[metric] <= each[metric][1] for each in trials]) < 0.985, metric


def test_costs_declined_rows_and_unknown_labels(local, name):
    local.train(name, {"x": [0, 0, 1, 1, 2, 2], "y": list("aaabbb")}, "y", params={"k": 2}, costs={"b": {"a": 5}})
    rows = {"x": [0.1, 0.1, 1.1, 2.1, 2.1, 0.1], "Y": ["a", "b", "b", "b", "new", None]}
    found = local.evaluate(name, rows, reject_cost=0.25)
    assert (found.rows, found.classes, found.confusion.tolist()) == (
        5,
        ["a", "b", "new"],
        [[1, 0, 0], [1, 1, 0], [0, 1, 0]],
    )
    assert [found.metrics[each] for each in ("expected_cost", "rejected", "accuracy")] == [6.25 / 5, 0.2, 0.5]
    assert {each.code for each in found.warnings} == {"missing_target", "unknown_label"}
    with pytest.raises(vicinal.InvalidArgument, match="none of the labels 'c'"):
        local.evaluate(name, {"x": [0], "y": ["c"]})


@pytest.mark.parametrize("options", [{"algorithm": "svm", "class_weights": "balanced"}, {"costs": {"p": {"q": 4}}}])
def test_with_no_data_the_figures_are_the_trainings_own(local, name, options):
    model = local.train(name, sample(300, 0), "y", **options)
    assert {key: local.evaluate(model).metrics[key] for key in model.metrics} == pytest.approx(model.metrics)


@pytest.mark.parametrize("algorithm", ["knn", "logistic"])
def test_training_rows_are_noticed_however_they_come(local, name, algorithm, tmp_path):
    old, new = sample(600, 0), sample(600, 1)
    model = local.train(name, old, "y", algorithm=algorithm)
    old[::-1].to_csv(tmp_path / "again.csv", index=False, float_format="%.12g")
    seen = [
        local.evaluate(model, each).seen for each in (tmp_path / "again.csv", old[:5], pd.concat([old[:200], new]), new)
    ]
    assert seen == pytest.approx([1, 1, 0.25, 0], abs=0.01)
    assert local.evaluate(model, old).warnings[0].code == "training_rows"
    if algorithm == "knn":
        assert local.evaluate(local.add_rows(model, new), new).seen == 1


def test_rows_that_repeat_by_chance_are_not_taken_for_training_rows():
    rng = np.random.default_rng(0)
    for levels in (2, 5, 12):
        old, new = rng.integers(0, levels, (2, 800, 3)).astype(float)
        assert [Fingerprints.of(old).fraction_seen(hashes_of(each)) for each in (new, old)] == [0, 1]
    large = rng.normal(size=(300_000, 2))
    assert [Fingerprints.of(large).fraction_seen(hashes_of(each)) for each in (large[:100], large[:100] + 1)] == [1, 0]


def test_compare_is_mcnemars_test_or_the_paired_t_test(local, name):
    for classes, good in [(3, "logistic"), (0, "linear")]:
        training, rows = sample(300, 0, classes), sample(700, 1, classes)
        pair = local.train(name, training, "y", features=["a", "c"]), local.train(name, training, "y", algorithm=good)
        found, answers = local.compare(*pair, rows), [local.predict(each, rows).values for each in pair]
        if classes:
            first, second = (each != rows.y for each in answers)
            expected = stats.binomtest((first & ~second).sum(), (first ^ second).sum())
        else:
            expected = stats.ttest_rel(*((each - rows.y) ** 2 for each in answers))
            assert found.interval == pytest.approx(expected.confidence_interval())
        assert (found.p_value, found.better) == (pytest.approx(expected.pvalue), pair[1].ref)
        assert local.compare(pair[0], pair[0], rows).p_value == 1
        assert "No verdict" in local.compare(*pair, training).verdict and not local.compare(*pair, training).better


def test_groups_are_held_out_whole(local, name):
    """Each patient's label is arbitrary, so only seeing that patient again can give it."""
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(100), 6)
    rows = {"x": rng.normal(size=100)[patient] + rng.normal(0, 1e-4, 600), "y": (patient % 2 > 0), "who": patient}
    assert local.train(name, rows, "y", features=["x"]).metrics["accuracy"] > 0.95
    for options in ({"params": {"k": "auto"}}, {"algorithm": "random_forest"}, {"validation": 0.4}):
        model = local.train(name, rows, "y", group_column="who", **options)
        assert model.metrics["accuracy"] < 0.7 and list(model.schema) == ["x"] and "whole groups" in model.validation
        assert min(model.details.get("k_curve", {"error": [1]})["error"]) > 0.3


def test_only_later_rows_are_held_out(local, name):
    days = np.random.default_rng(0).permutation(600) // 2
    rows = {"day": pd.Timestamp("2026-01-01") + pd.to_timedelta(days, "D"), "x": days, "y": days + 0.5}
    assert local.train(name, rows, "y", features=["x"]).metrics["mae"] < 2
    for validation, mae in [(0.2, 30.5), (5, 25.5)]:
        model = local.train(name, rows, "y", time_column="day", validation=validation, params={"k": 1})
        assert model.metrics["mae"] == mae
    with pytest.raises(vicinal.InvalidArgument, match=r"row 1 .*is no time"):
        local.train(name, {"day": [1, None, 3], "x": [1, 2, 3], "y": list("aba")}, "y", time_column="day")


def test_a_column_that_gives_the_target_away_is_named(local, name):
    def named(rows):
        return [each.column for each in local.train(name, rows, "y").warnings if each.code == "leaking_column"]

    rows, amounts = sample(500, 0, 2).sort_values("y"), sample(500, 0, 0)
    assert named(rows.assign(constant=1, few=rows.index % 3)) == named(amounts) == []
    assert named(rows.assign(left_on=rows.a.where(rows.y == "q"), code=rows.y + "!")) == ["left_on", "code"]
    assert named(amounts.assign(with_tax=amounts.y * 1.2)) == ["with_tax"]


@pytest.mark.parametrize(
    "data", ["iris", "penguins", "mushroom", "house_votes", "credit_g", "titanic", "abalone.train"]
)
def test_honest_tables_get_no_leak_warning(local, name, public, data):
    model = local.train(
        name, public(data), "target", algorithm="cart", task="regression" if "abalone" in data else None
    )
    assert "leaking_column" not in {each.code for each in model.warnings}
