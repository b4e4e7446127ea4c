"""Types, labels, ids and bad input: the rules that all algorithms share."""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support.models import fit, neighbors, predict, raw
from vicinal_models.core.errors import InputError
from vicinal_models.core.schema import Column
from vicinal_models.serving.predicting import predict_rows

ONE = {"k": 1, "scale": "none"}


def kinds(model):
    return {column.name: column.kind for column in model.record.columns}


def warned(model):
    return [(warning.code, warning.column) for warning in model.record.warnings]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, 2, None], "numeric"),
        ([Decimal("1.5"), Decimal(2), None], "numeric"),
        (["1.5", "?", "2"], "numeric"),
        ([1.5, "NA", 2], "numeric"),
        (["10115", "20095", "80331"], "categorical"),
        (["oak", "elm", None], "categorical"),
        (pd.Categorical([1, 2, 3]), "categorical"),
        (pd.Categorical(["s", "l", "s"], ["s", "l"], ordered=True), "ordinal"),
        ([True, False, None], "boolean"),
        ([date(2026, 1, 1), date(2026, 1, 2), None], "timestamp"),
        (["2026-01-01", "2026-01-02T10:00:00+02:00", ""], "timestamp"),
    ],
)
def test_a_column_gets_its_kind(values, kind):
    assert kinds(fit({"x": values}, list("abc"))) == {"x": kind}


@pytest.mark.parametrize(
    ("target", "task"),
    [
        (["a", "b", "c", "d"], "classification"),
        ([True, False, True, True], "classification"),
        ([0, 1, 1, 0], "classification"),
        ([0.0, 1.0, 1.0, None], "classification"),
        ([1.5, 2, 2, 2], "regression"),
        (list(range(0, 600, 3)) * 2, "regression"),
        (list(range(200)), "regression"),
        ([10, 20, 90], None),
        (list(range(30)) * 3, None),
        (list(range(200)) * 3, None),
    ],
)
def test_the_target_decides_the_task_or_asks(target, task):
    table = {"x": np.arange(len(target)) / 7}
    if task:
        assert fit(table, target).record.task == task
    else:
        with pytest.raises(InputError, match="Set `task`"):
            fit(table, target)


def test_rows_with_no_target_are_left_out_and_the_others_keep_their_numbers():
    model = fit({"x": [0, 1, 2, 3], "c": list("pqqq"), "y": [None, "a", "", "b"]}, "y", params=ONE)
    assert (model.record.rows, model.record.warnings[0].rows) == (2, 2)
    assert "2 of 4" in model.record.warnings[0].message
    assert neighbors(model, {"x": [0, 9], "c": ["q", "q"]}).ids.ravel().tolist() == [1, 3]
    assert model.record.columns[1].categories == ("q",)


def test_columns_that_only_identify_rows_are_left_out_unless_named(public):
    titanic = public("titanic")
    assert warned(fit(titanic, "target")) == [("identifier_column", "PassengerId"), ("identifier_column", "Name")]
    assert list(kinds(fit(titanic, "target", features=["Name", "PassengerId"]))) == ["Name", "PassengerId"]


def test_what_only_looks_like_an_id_stays():
    rng = np.random.default_rng(0)
    table = {"paid": rng.choice(9999, 50, replace=False), "store_id": np.arange(50) % 5, "customerid": np.arange(50)}
    assert list(kinds(fit(table, ["a", "b"] * 25))) == ["paid", "store_id"]
    assert list(kinds(fit({key.upper(): own for key, own in table.items()}, ["a", "b"] * 25))) == ["PAID", "STORE_ID"]
    assert list(kinds(fit({"tree": ["oak", "elm", "fir"]}, list("abc")))) == ["tree"]


def test_an_empty_column_is_left_out():
    model = fit({"x": [1, 2], "none": [None, None], "nan": [np.nan] * 2, "blank": ["", ""]}, list("ab"))
    assert warned(model) == [("empty_column", column) for column in ("none", "nan", "blank")]


@pytest.mark.parametrize("kind", ["numeric", "categorical", "ordinal"])
def test_two_is_two_however_it_is_sent(kind):
    model = fit({"x": [1, 2, 3]}, list("abc"), params=ONE, column_types={"x": Column(name="x", kind=kind)})
    for queries in ([{"x": 2.0}], [{"x": "2"}], [{"x": "2.0"}], {"x": [2.0]}, np.array([[2]]), np.full((600, 1), 2.0)):
        found = neighbors(model, queries)
        assert (found.ids[0, 0], found.distances[0, 0], found.warnings) == (1, 0, [])
    assert not predict_rows(model, raw([{"x": None}]), False).warnings


def test_an_ordinal_is_measured_by_its_order():
    size = Column(name="size", kind="ordinal", categories=("S", "M", "L", "XL"))
    model = fit({"size": ["XL", "S", "L"]}, list("abc"), params=ONE, column_types={"size": size})
    assert neighbors(model, {"size": ["S"]}, 3).distances.tolist() == [[0, 2, 3]]
    with pytest.raises(InputError, match=r"'size', row 1 .*'XXL' is not in the column's order"):
        fit({"size": ["S", "XXL"]}, list("ab"), column_types={"size": size})


def test_one_moment_is_the_same_in_every_spelling():
    noon = datetime(2026, 3, 1, 12, 0, 0, 250_000, tzinfo=UTC)
    model = fit({"t": [noon, noon + timedelta(days=1)]}, list("ab"), params=ONE)
    elsewhere = noon.astimezone(timezone(timedelta(hours=5)))
    for moment in (noon, elsewhere, noon.replace(tzinfo=None), elsewhere.isoformat(), noon.timestamp()):
        for queries in ([{"t": moment}], {"t": [moment]}):
            assert neighbors(model, queries, 2).distances.tolist() == [[0, 86400]]


def test_columns_match_by_name_and_unnamed_ones_by_position():
    model = fit({"width": [0, 9], "age": [9, 0]}, ["narrow", "wide"], params=ONE)
    assert predict(model, [{"age": 1, "note": ["extra"], "width": 8}]).tolist() == ["wide"]
    assert predict(model, [[1, 8]]).tolist() == ["narrow"]
    with pytest.raises(InputError, match=r"lacks .*'width'. Is 'widht' meant"):
        predict(model, [{"age": 1, "widht": 8}])
    assert predict(model, [{"AGE": 1, " Width": 8}]).tolist() == ["wide"]
    assert predict(model, [{"age": 1, "Width": 0, "width": 8}]).tolist() == ["wide"]
    with pytest.raises(InputError, match=r"3 unnamed columns, but the model takes 2"):
        predict(model, np.zeros((1, 3)))


@pytest.mark.parametrize("ids", [[30, 10, 20], ["c", "a", "é"]])
def test_ties_come_in_id_order_and_predict_echoes_ids(ids):
    model = fit({"key": ids, "x": [1, 1, 1]}, list("abc"), id_column="key")
    assert kinds(model) == {"x": "numeric"}
    assert neighbors(model, {"x": [0]}, 3).ids.tolist() == [sorted(ids)]
    assert predict_rows(model, raw([{"x": 0, "key": ids[0]}]), False).ids == ids[:1]


@pytest.mark.parametrize(
    ("table", "options", "words", "column", "row"),
    [
        ({"x": [1.0, np.inf]}, {}, "inf is infinite", "x", 1),
        ({"x": [1e200, 1.0]}, {}, r"1e\+200 is beyond", "x", 0),
        ({"x": [1.5, "oops"]}, {}, "'oops' is not a number", "x", 1),
        ({"x": ["a", "b"]}, {"column_types": {"x": Column(name="x", kind="numeric")}}, "'a' is not a number", "x", 0),
        ({"x": ["2026-01-01", "2026-13-01"]}, {}, "'2026-13-01' is not a date", "x", 1),
        ({"x": ["01/02/2024", "03/04/2024"]}, {}, "looks like a date", "x", 0),
        ({"x": ["$1,200", "$900"]}, {}, "not a plain number", "x", 0),
        ({"x": [[1], [2]]}, {}, "holds 'list", "x", None),
        ({"x": [1, 2], "y": [1.5, np.inf]}, {}, "infinite", "y", 1),
        ({"x": [1, 2], "y": [1, "a"]}, {}, "mixes text", "y", 1),
        ({"x": [1, 2], "y": [None, None]}, {}, "No row has a value", "y", None),
        ({"x": [1, 2]}, {"task": "regression"}, "'a' is not a number", "y", 0),
        ({"x": [1, 2], "key": [7, 7]}, {"id_column": "key"}, "also the id of row 0", "key", 1),
        ({"x": [1, 2], "key": [7, None]}, {"id_column": "key"}, "no id", "key", 1),
        ({"width": [1, 2]}, {"features": ["widht"]}, "Did you mean 'width'", "widht", None),
        ({"x": [1, 2]}, {"features": ["x", "y"]}, "is the target", "y", None),
        ({}, {}, "no column to learn from", None, None),
        ({"x": [], "y": []}, {}, "no rows", None, None),
        ({"x": [1, 2]}, {"params": {"weight": "distance"}}, "Did you mean 'weights'", None, None),
        ({"x": [1, 2]}, {"params": {"k": 0}}, "'k' cannot be 0", None, None),
        ({"x": [1, 2]}, {"params": {"k": True}}, "'k' cannot be True", None, None),
        ({"x": [1, 2]}, {"params": {"metric": "euclid"}}, "'euclidean'", None, None),
        ({"x": [1, 2]}, {"algorithm": "KNN"}, "Did you mean 'knn'", None, None),
        ({"x": [1, 2]}, {"validation": 1.5}, "`validation` cannot be 1.5", None, None),
        ({"x": [1, 2]}, {"validation": 3}, "too few rows", None, None),
    ],
)
def test_bad_input_is_named(table, options, words, column, row):
    with pytest.raises(InputError, match=words) as caught:
        fit({"y": ["a", "b"], **table}, "y", **options)
    assert (caught.value.column, caught.value.row) == (column, row)


def test_metrics_come_from_held_out_rows_with_scaling_fitted_on_the_others():
    rng = np.random.default_rng(0)
    points, targets = rng.standard_cauchy((20, 3)), rng.normal(size=20)
    pipeline = make_pipeline(StandardScaler(), KNeighborsRegressor(3))
    errors = cross_val_predict(pipeline, points, targets, cv=LeaveOneOut()) - targets
    metrics = fit(points, targets, params={"k": 3}, validation="auto").record.metrics
    assert metrics["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert metrics["r2"] == pytest.approx(1 - np.mean(errors**2) / targets.var())


@pytest.mark.parametrize("validation", ["auto", 0.3, 4])
def test_noise_scores_as_noise_though_one_neighbour_recalls_every_row(validation):
    rng = np.random.default_rng(0)
    model = fit(rng.normal(size=(3000, 3)), np.sort(rng.integers(0, 2, 3000)), params={"k": 1}, validation=validation)
    assert 0.43 < model.record.metrics["accuracy"] < 0.57
    assert model.record.rows == 3000


def test_too_few_rows_to_validate_still_train():
    model = fit({"x": [1, 2]}, list("ab"), params={"k": 2}, validation="auto")
    assert (model.record.metrics, warned(model)) == ({}, [("not_validated", None)])


def test_the_data_hash_follows_the_rows_and_not_their_form():
    table = {"x": [1, 2], "c": ["p", "q"], "y": ["a", "b"]}
    same = pa.table(table | {"x": [1.0, 2.0], "c": pa.array(["p", "q"]).dictionary_encode()})
    hashes = [fit(each, "y").record.data_hash for each in (table, same, table | {"x": [1, 3]})]
    assert hashes[0] == hashes[1] != hashes[2]
