"""Copies of a record stay on one side of every split, and rows that only coincide are left alone."""

import numpy as np
import pandas as pd
import pytest

from tests.support import brute_force
from tests.support.models import fit, raw
from vicinal._data import read_labelled_table
from vicinal_models.evaluation.splitters import early_stopping_split, held_out_folds, training_rows
from vicinal_models.serving.predicting import predict_rows
from vicinal_models.training.prepare import prepare_data
from vicinal_models.training.spec import TrainingSpec


def noise(rows=300, seed=0, classify=True):
    """Make rows whose target is independent of the features, so that only a copy of a row can predict it."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
    return frame.assign(y=rng.integers(0, 2, rows) if classify else rng.normal(size=rows))


def repeated(frame, times):
    """Repeat each row, and shuffle them all."""
    return frame.loc[frame.index.repeat(times)].sample(frac=1, random_state=0).reset_index(drop=True)


def prepare(frame, target="y", **options):
    spec = TrainingSpec(target, **options)
    table, *_ = read_labelled_table(frame, target, None)
    return prepare_data(spec, spec.check(), table)


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "random_forest"},
        {"algorithm": "random_forest", "validation": 0.5},
        {"algorithm": "cart"},
        {"algorithm": "boosting"},
        {"algorithm": "svm", "params": {"gamma": 50}},
        {"params": {"k": 1}},
        {"params": {"k": "auto", "weights": "distance"}},
    ],
    ids=str,
)
@pytest.mark.parametrize("times", [2, 1 + np.arange(300) % 4], ids=["twice", "unevenly"])
def test_copied_coin_flips_score_at_chance(options, times):
    record = fit(repeated(noise(), times), "y", **{"validation": "auto", **options}).record
    assert record.metrics["accuracy"] == pytest.approx(0.5, abs=0.1)
    assert min(record.details.get("k_curve", {"error": [1]})["error"]) > 0.4
    assert record.details.get("cover_hart", {"one_nn_error": 1})["one_nn_error"] > 0.4


def test_copies_may_differ_in_an_id():
    frame = repeated(noise(), 2).assign(customer_id=range(600))
    for options in ({}, {"id_column": "customer_id"}):
        record = fit(frame, "y", algorithm="random_forest", validation="auto", **options).record
        assert record.metrics["accuracy"] < 0.6
        assert "out of bag" in record.validation


@pytest.mark.parametrize("algorithm", ["random_forest", "knn", "cart", "boosting"])
def test_an_interval_from_copied_rows_covers_new_rows_at_its_level(algorithm):
    model = fit(repeated(noise(classify=False), 3), "y", algorithm=algorithm, validation="auto")
    new = noise(4000, seed=1, classify=False)
    bounds = predict_rows(model, raw(new), False, interval=0.9).extras
    assert np.mean((bounds["lower"] <= new.y) & (new.y <= bounds["upper"])) == pytest.approx(0.9, abs=0.04)


def test_calibration_on_copied_noise_gives_no_confident_probabilities():
    model = fit(repeated(noise(), 3), "y", params={"k": 1}, calibrate=True)
    assert predict_rows(model, raw(noise(seed=1)), True).estimate.probabilities.max() < 0.65


def test_a_model_tree_grows_no_branches_on_copied_noise():
    assert fit(repeated(noise(classify=False), 20), "y", algorithm="model_tree").record.details["leaves"] == 1


def test_copies_do_not_make_a_column_look_like_a_leak():
    assert not fit(repeated(noise(60, classify=False), 16), "y").record.warnings


@pytest.mark.parametrize("classify", [True, False])
def test_leave_one_out_also_leaves_out_the_rows_copies(classify):
    frame = noise(40, classify=classify)
    records = np.repeat(np.arange(40), [50, *(1 + np.arange(39) % 5)])
    points = frame.to_numpy()[records, :4]
    targets = frame.y.to_numpy()[records]
    curve = fit(points, targets, params={"k": "auto", "scale": "none"}).record.details["k_curve"]
    combine = brute_force.winner if classify else brute_force.mean
    for k in (1, 4, 30):
        answers = []
        for record, point in zip(records, points, strict=True):
            is_other = records != record
            distances = brute_force.distances(points, point)[is_other]
            answers.append(combine(distances, targets[is_other].tolist(), k, False))
        expected = np.mean(answers != targets) if classify else np.sqrt(np.mean((answers - targets) ** 2))
        assert curve["error"][k - 1] == pytest.approx(expected)


@pytest.mark.parametrize("structure", [{}, {"group_column": "other"}, {"time_column": "other"}], ids=str)
def test_no_split_separates_copies_even_across_groups_or_times(structure):
    frame = repeated(noise(), 2).assign(other=np.random.default_rng(0).integers(0, 50, 600))
    data = prepare(frame, features=list("abcd"), **structure)
    table = data.table
    target = data.target
    splits = [(training_rows(target, part), part) for part in held_out_folds(table, target, 5, 0)[0]]
    for rest, part in [*splits, early_stopping_split(table, target, 0)]:
        assert len(rest) > 50
        assert not set(frame.a[rest]) & set(frame.a[part])
        if "group_column" in structure:
            assert not set(frame.other[rest]) & set(frame.other[part])
        if "time_column" in structure:
            first_seen = frame.groupby("a").other.transform("min")
            assert first_seen[rest].max() < first_seen[part].min()


@pytest.mark.parametrize("option", ["group_column", "time_column"])
@pytest.mark.parametrize("sizes", [(300, 300), (100, 200, 300)], ids=str)
def test_successive_exports_of_one_table_can_be_validated(option, sizes):
    frame = pd.concat([noise()[:size].assign(export=export) for export, size in enumerate(sizes)])
    record = fit(frame, "y", params={"k": 1}, validation="auto", **{option: "export"}).record
    assert record.metrics["accuracy"] == pytest.approx(0.5, abs=0.1)


def test_the_folds_ignore_the_order_of_copies_and_their_units():
    frame = repeated(noise(), 1 + np.arange(300) % 3)
    original = fit(frame, "y", validation=5).record
    changed = fit(frame[::-1].assign(a=frame.a * 1000), "y", validation=5).record
    assert changed.metrics == original.metrics
    assert original.validation == "5-fold cross-validation, with copies kept together"


def test_the_rows_of_an_oversampled_class_are_copies():
    frame = noise()
    frame["y"] = frame.index < 20
    assert prepare(repeated(frame, np.where(frame.y, 14, 1))).target.record_count() == 300


def test_a_coarse_table_that_was_repeated_keeps_its_original_number_of_records():
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (300, 9)), columns=list("abcdefghy"))
    assert prepare(frame).target.records is None
    assert prepare(repeated(frame, 3)).target.record_count() == 300


def test_the_replicates_of_a_design_are_not_copies():
    row = np.arange(600)
    grid = pd.DataFrame({"a": row % 3, "b": row % 4, "c": row % 5})
    shops = pd.DataFrame({"shop": [f"s{index % 75}" for index in row], "y": np.sin(row % 75)})
    for frame in (grid.assign(y=grid.sum(axis=1) % 2), grid.assign(y=np.sin(row % 60)), shops):
        assert prepare(frame).target.records is None


@pytest.mark.parametrize(
    ("data", "columns"),
    [
        ("house_votes", None),
        ("titanic", ["Pclass", "Sex"]),
        ("titanic", ["Pclass", "Sex", "Age"]),
        ("titanic", ["Pclass", "Sex", "Embarked", "SibSp", "Parch"]),
        ("mushroom", slice(8)),
    ],
)
def test_rows_that_coincide_in_coarse_columns_are_not_copies(public, data, columns):
    frame = public(data).to_pandas()
    features = list(frame)[columns] if isinstance(columns, slice) else columns or ()
    assert prepare(frame, "target", features=features).target.records is None


def test_least_squares_counts_records_for_its_penalty_and_its_intervals():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(300, 50))
    targets = points[:, 0] + rng.normal(size=300)

    def bounds(copies):
        rows = np.arange(100).repeat(copies)
        model = fit(points[rows], targets[rows], algorithm="linear", params={"l2": "cv"})
        return np.array(list(predict_rows(model, raw(points[100:]), False, interval=0.9).extras.values()))

    assert bounds(5) == pytest.approx(bounds(1))
