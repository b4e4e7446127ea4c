"""Every record is accounted for: in training by a count, and in predicting by an answer in its place."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import vicinal
from tests.support.data import SHARED, written
from tests.support.models import LINE
from tests.support.reading import EXACT, as_dates, stored
from vicinal.files import delimited, parts


def workbook(tmp_path, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(tmp_path / "book.xlsx")
    return tmp_path / "book.xlsx"


@pytest.mark.parametrize("file_name", ["wrapped_header.xlsx", "wrapped_header.csv"])
def test_a_line_break_in_a_header_costs_no_row(local, name, public, file_name):
    path = SHARED / "faults" / file_name
    model = local.train(name, path, "c", params=EXACT)
    assert (model.rows, local.predict(name, path).values.tolist()) == (6, ["k1", "k0"] * 3)


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
def test_two_stray_quotes_do_not_swallow_the_rows_between(local, name, file, separator):
    rows = [[str(row), f"part {row % 3}", f"k{row % 2}"] for row in range(20)]
    rows[3][1] = '"big pipe'
    rows[9][1] = 'pipe 8"'
    path = file("".join(separator.join(row) + "\n" for row in [["x", "item", "y"], *rows]))
    with pytest.raises(vicinal.InvalidArgument, match=r"line 5, before 'big pipe.*--no-quoting.*--quoting"):
        local.train(name, path, "y")
    model = local.train(name, vicinal.File(path, quoting=False), "y")
    assert stored(local, model, "item") == [row[1] for row in rows]
    assert local.train(name, vicinal.File(path, quoting=True), "y").rows == 14


def test_the_error_for_a_stray_quote_names_its_line(local, name, file):
    path = file('x\titem\ty\n1\t"big" pipe\ta\n2\tvalve\tb\n')
    with pytest.raises(vicinal.InvalidArgument, match=r"Line 2.*--no-quoting"):
        local.train(name, path, "y")
    assert local.train(name, vicinal.File(path, quoting=False), "y").rows == 2


def test_text_over_several_lines_is_one_cell(local, name, file):
    rows = [(1, "Smith, 1 High St\nLeeds, UK", "a"), (2, "Hello,\nworld", "b"), (3, "x", "a")]
    model = local.train(name, file(written([("x", "note", "y"), *rows])), "y")
    assert stored(local, model, "note") == [row[1] for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        "x,z\n0,0\n,\n12,0\n",
        "0,0\n,\n12,0\n",
        "x,z,w\n0,0,0\n,\n\n12,0,0\n\n",
        "x;z\r\n0;0\r\n ; \r\n12;0",
        'x,z\n0,0\n"",""\n12,0',
    ],
    ids=repr,
)
@pytest.mark.parametrize("in_parts", [False, True])
def test_an_empty_record_gets_an_answer_in_its_place(local, name, file, tmp_path, monkeypatch, text, in_parts):
    if in_parts:
        monkeypatch.setattr(delimited, "_WHOLE_UP_TO_BYTES", 0)
        monkeypatch.setattr(parts, "CELLS_PER_PART", 1)
    local.train(name, {"x": [0, 6, 12], "z": [0, 0, 0], "y": ["low", "mid", "high"]}, "y", params=EXACT)
    (warning,) = local.predict_file(name, file(text), tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").prediction.tolist() == ["low", "mid", "high"]
    assert (warning.code, warning.row, warning.rows) == ("empty_rows", 1, 1)


def test_empty_records_count_at_the_ends_in_one_column_and_in_a_sheet(local, name, file, tmp_path):
    local.train(name, {"x": [0, 6, 12], "y": ["low", "mid", "high"]}, "y", params=EXACT)
    for text, answers in [
        ("x,z\n,\n0,0\n,\n", ["mid", "low", "mid"]),
        ("x\n0\n\n12\n\n\n", ["low", "mid", "high"]),
        ('x\n0\n""\n', ["low", "mid"]),
    ]:
        assert local.predict(name, file(text)).values.tolist() == answers
    sheet = workbook(tmp_path, [["x", "z"], [0, 0], [], [12, 0]])
    assert local.predict(name, sheet).values.tolist() == ["low", "mid", "high"]


def test_a_training_counts_its_rows(client, name, file):
    text = "x,w,y\nkg,,\n1,1,a\n,,\n2,0,a\nx,w,y\n3,1,\n4,1,b\n5,2,a\n"
    model = client.train(name, file(text), "y", weights="w", algorithm="naive_bayes")
    left_out = {"no target": 2, "repeated header": 1, "units": 1, "zero weight": 1}
    assert (model.rows_read, model.rows, model.rows_left_out) == (8, 3, left_out)
    added = client.add_rows(name, file(text))
    assert (added.rows_read, added.rows, added.rows_left_out) == (8, 6, left_out)
    answer = client.predict(name, file(text))
    assert len(answer.values) == 6
    assert [warning.code for warning in answer.warnings] == ["units_row", "repeated_header", "empty_rows"]


def test_a_lookup_leaves_empty_rows_out_and_the_others_keep_their_numbers(local, name, file):
    path = file("x,z\n1,1\n,\n5,5\n")
    for data in (path, pd.read_csv(path)):
        model = local.train(name, data, None)
        assert (model.rows_left_out, local.neighbors(model, [[5, 5]], k=2).ids.tolist()) == ({"empty": 1}, [[2, 0]])


def test_a_first_row_with_a_typo_or_missing_values_is_not_taken_for_units(local, name, file):
    with pytest.raises(vicinal.InvalidArgument, match="'oops' is not a number"):
        local.train(name, file("x,z,y\noops,,c\n1.5,2,a\n3.5,4,b\n"), "y")
    assert local.train(name, file("x,z,y\n-,-,a\n1,2,b\n3,4,b\n"), "y").rows == 3
    assert local.train(name, file("|x|y|\n|---|---|\n|1|a|\n|2|b|\n"), "y").rows_left_out == {"units": 1}
    assert local.train(name, file("size,x,y\nm,,a\ns,1,b\nl,2,b\n"), "y").rows == 3


def test_cells_that_are_merged_down_are_filled(local, name, tmp_path):
    rows = [
        [],
        [None, "region", "x", "y"],
        *([None, region, row, "a"] for row, region in enumerate(["N", None, None, "S", None])),
    ]
    model = local.train(name, workbook(tmp_path, rows, ["B3:B5"]), "y")
    assert stored(local, model, "region") == ["N", "N", "N", "S", None]


@pytest.mark.parametrize(
    "last", [[None, "Total", 6, None], [4, "Grand total:", 6, None], ["Sum", None, 6, None]], ids=str
)
def test_a_row_of_totals_is_refused_wherever_its_label_is(local, name, file, tmp_path, last):
    rows = [["no", "item", "x", "y"], [1, "a", 1, "p"], [2, "b", 2, "q"], [3, "a", 3, "p"], last]
    for path in (workbook(tmp_path, rows), file(written([*rows, [None] * 4]))):
        with pytest.raises(vicinal.InvalidArgument, match="sum up") as caught:
            local.train(name, path, "y")
        assert caught.value.row == 3


def test_a_last_label_called_average_is_not_taken_for_a_total(local, name, file):
    assert local.train(name, file("x,y\n1,Good\n2,Bad\n3,Good\n4,Average\n"), "y").rows == 4


def test_a_workbook_keeps_its_types(local, name, tmp_path):
    day = pd.Timestamp("2026-04-03").to_pydatetime()
    rows = [["day", "ok", "ticket", "key", "y"], [day, True, 17, 1, 1], [day.replace(hour=9), False, "A/5", 2, "3+"]]
    model = local.train(name, workbook(tmp_path, rows), "y", id_column="key", params=EXACT)
    assert [column.type for column in model.schema.values()] == ["timestamp", "boolean", "categorical"]
    assert as_dates(stored(local, model, "day")) == ["2026-04-03", "2026-04-03 09:00:00"]
    assert model.classes == ["1", "3+"]
    assert local.evaluate(model, workbook(tmp_path, rows[:2])).metrics["accuracy"] == 1


ARFF = """% A comment
@relation\t'a table'
@attribute\tx\tnumeric % another
@attribute 'the day' date "yy/MM/dd"
@attribute y {yes, no, 'not sure'}
@data
1,23/01/14,yes % checked
08\t"23/02/16"\t'not sure'
{0 1.125,1 23/03/21,2 no},{3}
{1 ?}
"""


def test_arff_is_read_as_weka_reads_it(local, name, file):
    model = local.train(name, file(ARFF), "y")
    assert (list(model.schema), stored(local, model, "y")) == (["x", "the day"], ["yes", "not sure", "no", "yes"])
    assert stored(local, model) == [1, 8, 1.125, 0]
    assert as_dates(stored(local, model, "the day")) == ["2023-01-14", "2023-02-16", "2023-03-21", None]
    assert "unused_weights" in [warning.code for warning in model.warnings]


def test_an_arff_instance_weight_is_a_row_weight(local, name, file):
    model = local.train(name, file(ARFF), "y", algorithm="naive_bayes")
    priors = local.predict(model, dict.fromkeys(model.schema), probabilities=True).probabilities[0]
    assert (list(model.schema), model.classes[priors.argmax()]) == (["x", "the day"], "no")
    assert len(local.predict(model, file(ARFF)).values) == 4


@pytest.mark.parametrize("line", ["1,23/01/14", "x,23/01/14,yes", "1,2023-01-14,yes", "{7 1}", "1,?,not sure"])
def test_a_faulty_arff_line_is_named(local, name, file, line):
    with pytest.raises(vicinal.InvalidArgument, match="Line 11"):
        local.train(name, file(ARFF + line), "y")


@pytest.mark.parametrize("first_index", [0, 1])
def test_libsvm_from_0_or_1_matches_a_model_trained_on_an_array(local, name, tmp_path, first_index):
    points = np.array([[0, 0, 0], [1.5, 0, 0], [0, 2.5, 0], [0, 0, 3.5]])
    local.train(name, points, list("abcd"), params=EXACT)
    path = tmp_path / "sparse"
    dump_svmlight_file(points, np.zeros(4), str(path), zero_based=not first_index)
    assert local.predict(name, path).values.tolist() == list("abcd")
    dump_svmlight_file(points[2:3], [0], str(path), zero_based=not first_index)
    with pytest.raises(vicinal.InvalidArgument, match=r"from 0 or from 1.*--first-index"):
        local.predict(name, path)
    assert local.predict(name, vicinal.File(path, first_index=first_index)).values.tolist() == ["c"]


def test_libsvm_with_another_first_index_than_in_training_is_refused(local, name, file):
    assert local.train(name, file("0\n1 1:1.5\n2 2:2.5\n"), "label", task="classification", params=EXACT).rows == 3
    assert local.predict(name, file("0 2:2.5\n")).values.tolist() == [2]
    with pytest.raises(vicinal.InvalidArgument, match="--first-index"):
        local.predict(name, file("0 0:1.5\n"))
    assert local.predict(name, vicinal.File(file("0 0:1.5\n"), first_index=0)).values.tolist() == [1]


def test_answers_have_the_index_of_the_frame(client, name):
    frame = pd.DataFrame({"x": np.arange(2000.0), "y": np.arange(2000) / 4}).sample(frac=1, random_state=0)
    client.train(name, frame, "y", params=EXACT)
    assert frame.join(client.predict(name, frame).to_pandas()).eval("y == prediction").all()
    assert client.predict(name, frame.iloc[3]).to_pandas().index.tolist() == [frame.index[3]]
    streamed = client.predict_stream(name, [frame[:3], frame[3:5]])
    assert pd.concat(answer.to_pandas() for answer in streamed).index.equals(frame.index[:5])
    client.train(name, frame, "y", algorithm="linear")
    assert client.explain(name, frame[:4]).to_pandas().index.equals(frame.index[:4])


def test_a_series_with_the_index_in_another_order_is_refused(local, name):
    frame = pd.DataFrame(LINE).assign(w=1.0)
    features = frame[["x"]].sample(frac=1, random_state=1)
    for wrong in (
        lambda: local.train(name, features, frame.y),
        lambda: local.train(name, features, frame[["y"]]),
        lambda: local.train(name, features, frame.y.loc[features.index], weights=frame.w, algorithm="cart"),
        lambda: local.train(name, {"x": features.x, "y": frame.y}, "y"),
    ):
        with pytest.raises(vicinal.InvalidArgument, match=r"another order.*\.loc\[.*to_numpy"):
            wrong()
    for labels in (frame.y.loc[features.index], frame.y.loc[features.index].to_numpy()):
        model = local.train(name, features, labels, params=EXACT)
        assert local.predict(model, frame).values.tolist() == LINE["y"]


@pytest.mark.parametrize("target", [0, 1, 2])
def test_a_frame_with_no_header_is_answered_with_or_without_its_target(local, name, target):
    columns = [[0.0, 9], [5.0, 1]]
    columns.insert(target, ["a", "b"])
    frame = pd.DataFrame(dict(enumerate(columns)))
    features = frame.drop(columns=target)
    for model in (
        local.train(name, frame, target, params=EXACT),
        local.train(name, features, frame[target], params=EXACT),
    ):
        for data in (frame, features, features.to_numpy(), frame.to_numpy().tolist()):
            assert local.predict(model, data).values.tolist() == ["a", "b"]
        assert local.evaluate(model, frame).metrics["accuracy"] == 1
        assert local.evaluate(model, features, frame[target]).metrics["accuracy"] == 1
