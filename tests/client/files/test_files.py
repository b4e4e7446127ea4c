"""A file gives the same table however it was saved, and a faulty or ambiguous one is refused with advice."""

import csv
import gzip
import io
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import vicinal
from tests.support.data import PENGUINS, SHARED, written
from vicinal.files import delimited, parts

CLEAN = PENGUINS.read_text()
ROWS = list(csv.reader(io.StringIO(CLEAN)))
SEX_COLUMN = ROWS[0].index("sex")


def with_missing_marks(in_text, in_numbers):
    """Return the rows with a mark in each empty cell. `sex` is the only text column that has any."""
    marks = [in_text if index == SEX_COLUMN else in_numbers for index in range(len(ROWS[0]))]
    return [[cell or mark for cell, mark in zip(row, marks, strict=True)] for row in ROWS]


SAVED = {
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 50),
    "no last newline": CLEAN.rstrip(),
    "tabs": written(ROWS, delimiter="\t"),
    "semicolons and decimal commas": written(ROWS, delimiter=";").replace(".", ","),
    "quoted decimal commas": written([[cell.replace(".", ",") for cell in row] for row in ROWS]),
    "thousands points": re.sub(r";(\d)(\d{3});", r";\1.\2;", written(ROWS, delimiter=";").replace(".", ",")),
    "all quoted": written(ROWS, quoting=csv.QUOTE_ALL),
    "spaces": CLEAN.replace(",", " , "),
    "title": "Penguins\n\n" + CLEAN,
    "padded title": "Penguins,,,,,,,\n,,,,,,,\n" + CLEAN,
    "blank lines": CLEAN.replace("2008\n", "2008\n\n  \n"),
    "title with an odd quote": '"Palmer" penguins\n' + CLEAN,
    "title with another line end": "Penguins\r\n" + CLEAN,
    "title over two lines": '"Palmer\npenguins"\n' + CLEAN,
    "units": CLEAN.replace("\n", "\n,,mm,mm,mm,g,,\n", 1),
    "dashes for units": CLEAN.replace("\n", "\n,,-,-,-,-,,-\n", 1),
    "marks among text": written([[cell or "NA" for cell in row] for row in ROWS]),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "title with a comma": "Penguins, 2007 to 2009\nExported:,2026-01-01\n\n" + CLEAN,
    "separator line": "sep=;\n" + written(ROWS, delimiter=";"),
    "upper-case header": written([[cell.upper() for cell in ROWS[0]], *ROWS[1:]]),
    "repeated header": written([*ROWS[:99], ROWS[0], *ROWS[99:]]),
    "separator after the header only": CLEAN.replace("\n", ",\n", 1),
    "separator after the data only": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "empty first column": written([["", *row] for row in ROWS]),
    "thousands commas": written([[re.sub(r"^([3-6])(\d{3})$", r"\1,\2", cell) for cell in row] for row in ROWS]),
    "thousands spaces": re.sub(r",([3-6])(\d{3}),", ",\\1\u202f\\2,", CLEAN),
    "currency": re.sub(r",([3-6]\d{3}),", r",$\1.00,", CLEAN),
    "aligned, with missing values": "".join("".join(cell.ljust(20) for cell in row) + "\n" for row in ROWS),
    "single spaces": written(
        with_missing_marks(in_text='""', in_numbers="?"),
        delimiter=" ",
        quotechar="'",
    ),
    "missing marks": written(with_missing_marks(in_text="", in_numbers="NA")),
}


@pytest.mark.slow
@pytest.mark.parametrize("way", SAVED)
def test_each_way_of_saving_a_csv_gives_the_same_model(local, name, file, way):
    clean = local.train(name, PENGUINS, "species")
    assert local.train(name, file(SAVED[way]), "species").data_hash == clean.data_hash
    assert local.neighbors(clean, file(SAVED[way])).to_pandas().equals(local.neighbors(clean, PENGUINS).to_pandas())


def test_parquet_gives_what_csv_does(local, name, tmp_path):
    pd.read_csv(PENGUINS).set_index(pd.Index([f"r{row % 3}" for row in range(344)])).to_parquet(tmp_path / "birds")
    assert (
        local.train(name, tmp_path / "birds", "species").data_hash == local.train(name, PENGUINS, "species").data_hash
    )


@pytest.mark.parametrize(
    ("written_labels", "labels"),
    [
        (["007", "07", "7"], ["007", "07", "7"]),
        (["1", "0", "1"], [1, 0, 1]),
        (["+1", "-1", "+1"], ["+1", "-1", "+1"]),
        (["TRUE", "False", "true"], [True, False, True]),
        (["NA", "FR", "é"], ["NA", "FR", "é"]),
        (["9007199254740993", "1", "1"], [2**53 + 1, 1, 1]),
    ],
    ids=str,
)
def test_labels_come_back_as_written(local, name, file, written_labels, labels):
    path = file(written([("x", "y"), *enumerate(written_labels)]))
    local.train(name, path, "y", params={"k": 1})
    assert list(map(repr, local.predict(name, path).values.tolist())) == list(map(repr, labels))


def test_na_is_namibia_among_text_and_missing_among_numbers(local, name, file):
    model = local.train(name, file("country,size,y\nFR,1.5,a\nNA,NA,b\n,?,c\n"), "y")
    assert (model.schema["country"].categories, model.schema["size"].type) == (["FR", "NA"], "numeric")


def test_composed_and_decomposed_accents_are_one_category(local, name, file):
    model = local.train(name, file("x,y\n\u00e9,a\ne\u0301,b\nMale,a\n"), "y")
    assert (model.schema["x"].categories, model.warnings) == (["Male", "\u00e9"], [])
    assert not local.predict(name, {"x": "e\u0301"}).warnings


def test_a_spreadsheets_day_number_is_not_taken_for_seconds(local, name, file):
    local.train(name, file("day,y\n2024-01-03,a\n2024-06-01,b\n"), "y")
    with pytest.raises(vicinal.InvalidArgument, match="'45294' is not a date"):
        local.predict(name, file("day\n45294\n"))


def test_the_model_decides_the_types_when_predicting(local, name, file):
    local.train(
        name, {"code": ["007", "7", "x"], "key": ["01", "1", "b"]}, list("abc"), params={"k": 1}, id_column="key"
    )
    answer = local.predict(name, file("key,code\n1,7\n2,007\n"))
    assert (answer.values.tolist(), answer.ids.tolist()) == (["b", "a"], ["1", "2"])


def test_a_header_of_numbers_is_told_from_a_first_row(local, name, file):
    years = "2020,2021,y\n1.5,2.5,a\n9.5,9.5,b\n"
    assert list(local.train(name, file(years), "y", params={"k": 1}).schema) == ["2020", "2021"]
    assert local.predict(name, file("2021,2020\n9,9\n")).values.tolist() == ["b"]
    assert local.predict(name, file("1,?\n9,9\n")).values.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x,y\n1,a\n2,b\n3,c,9\n", "Line 4 is .3,c,9"),
        ("x,z,y\n1,2,a\n3,b\n5,6,c\n", "Line 3 is .3,b"),
        ('x,y\n1,"a\n2,b\n3,c\n', "quote"),
        ("x,y\n1.5,a\n2.5,b\n3.o,a\n", r"'x', row 2 .*'3.o'"),
        ("x;y\n1,234;a\n5,678;b\n", "'1,234' is not a plain number"),
        ('x,y\n1.5,a\n2.125,b\n"3,5",a\n', "'3,5' is not a plain number"),
        ("y,x\na,1\nb,2\na,3\nb,4\nTotal,10\n", "sum up"),
        ("x,y\n03/04/2026,a\n05/04/2026,b\n", "'03/04/2026' looks like a date.*--date-order"),
        ("x,y\n13/04/2026,a\n04/13/2026,b\n", "looks like a date"),
        ("x,y\n13/04/2026,a\n14/04/2026,a\n31/04/2026,b\n", "row 2 .*'31/04/2026'"),
        ("x;y\n1.234;a\n5.678;b\n", "'1.234'.*--decimal"),
        ("1o,2,3,c\n4,5,6,b\n7,8,9,a\n", "could be a header or data"),
        ("x,y\n$1.5,a\n€2.5,b\n", "not a plain number"),
        ("x,x,y\n1,2,a\n", "Two columns"),
        ("x,y\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_the_error_for_a_faulty_file_names_the_fault(local, name, file, text, words):
    with pytest.raises(vicinal.InvalidArgument, match=words):
        local.train(name, file(text), "y")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(local, name, file, encoding):
    for rows in (1, 50_000):
        path = file("x,y\n" + "1,a\n" * rows + "2,é\n", encoding)
        with pytest.raises(vicinal.InvalidArgument, match=r"UTF-8.*--encoding"):
            local.train(name, path, "y")
    assert local.train(name, vicinal.File(path, encoding=encoding), "y").classes == ["a", "é"]


@pytest.mark.parametrize(
    ("file_name", "target", "rows", "numeric"),
    [
        ("winequality-red.csv", "quality", 1599, 11),
        ("titanic-train.csv", "Survived", 891, 5),
        ("adult.head2000.test", "last", 2000, 6),
        ("breast-cancer-wisconsin.data", 10, 699, 10),
        ("GunPoint_TRAIN.tsv", "first", 50, 150),
        ("AirQualityUCI.head2000.csv", "C6H6(GT)", 2000, 12),
    ],
)
def test_published_files_train(local, name, public, file_name, target, rows, numeric):
    model = local.train(name, SHARED / "raw" / file_name, target)
    assert (model.rows, sum(column.type == "numeric" for column in model.schema.values())) == (rows, numeric)
    assert local.evaluate(model, SHARED / "raw" / file_name).seen == 1
    assert len(local.predict(model, SHARED / "raw" / file_name).values) == rows


def to_arff(frame):
    """Return a table as ARFF, with a comment, and with one of its values in quotes."""
    lines = ["% Birds", "@relation birds"]
    for key, column in frame.items():
        is_numeric = column.dtype.kind in "if"
        type_name = "numeric" if is_numeric else "{" + ",".join(column.dropna().unique()) + "}"
        lines.append(f"@ATTRIBUTE '{key}' {type_name}")
    data = frame.to_csv(header=False, index=False, na_rep="?").replace("Dream", "'Dream'")
    return "\n".join([*lines, "", "@data", data])


FORMATS = {
    "gzip": lambda frame, path: path.write_bytes(gzip.compress(CLEAN.encode())),
    "json lines": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json array, marked": lambda frame, path: path.write_text(frame.to_json(orient="records", indent=1), "utf-8-sig"),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1, engine="openpyxl"),
    "arff": lambda frame, path: path.write_text(to_arff(frame)),
}


@pytest.mark.parametrize("kind", FORMATS)
def test_other_formats_give_what_csv_does(local, name, tmp_path, kind):
    # The name is the same for every format, since only the content may tell them apart.
    path = tmp_path / "birds.xlsx"
    FORMATS[kind](pd.read_csv(PENGUINS), path)
    clean = local.train(name, PENGUINS, "species")
    assert local.train(name, path, "species").data_hash == clean.data_hash
    assert np.array_equal(local.neighbors(clean, path).distances, local.neighbors(clean, PENGUINS).distances)


def test_libsvm_reads_as_scikit_learn_wrote_it(local, name, file, tmp_path):
    points = np.random.default_rng(0).normal(size=(40, 5)).round(3).clip(0)
    dump_svmlight_file(points, points[:, 0] > 0, str(tmp_path / "sparse"), comment="made for a test")
    local.train(name, tmp_path / "sparse", "first", params={"scale": "none"})
    assert np.allclose(local.neighbors(name, points).distances[:, 0], 0)
    from_file = local.neighbors(name, file("0 1:2.5\n"))
    from_rows = local.neighbors(name, [[0, 2.5, 0, 0, 0]])
    assert np.array_equal(from_file.distances, from_rows.distances)


def test_a_workbook_with_two_tables_asks_which(local, name, tmp_path):
    path = tmp_path / "two.xlsx"
    with pd.ExcelWriter(path) as book:
        for sheet in ("Old", "New"):
            pd.DataFrame({"day": pd.to_datetime(["2026-04-03", "2026-03-04"]), "y": [sheet, "b"]}).to_excel(
                book, sheet_name=sheet, index=False
            )
    with pytest.raises(vicinal.InvalidArgument, match=r"--sheet.*'Old', 'New'"):
        local.train(name, path, "y")
    model = local.train(name, vicinal.File(path, sheet="new"), "y")
    assert (model.classes, model.schema["day"].type) == (["New", "b"], "timestamp")


@pytest.mark.parametrize(
    ("spelling", "options"),
    [
        *((each, {}) for each in ("%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%y %H:%M:%S", "%Y/%m/%d %H:%M")),
        *((each, {}) for each in ("%-d %b %Y %H:%M", "%B %-d, %Y %-I:%M %p", "%d-%b-%y %H:%M", "%Y-%-m-%-d %-H:%M")),
        ("%y-%m-%d %H:%M", {"date_order": "ymd"}),
    ],
)
def test_dates_are_read_in_many_formats(local, name, file, spelling, options):
    moments = pd.to_datetime(["2026-04-03 00:05", "1999-12-25 12:30", "2026-03-04 21:00"])
    clean = local.train(name, {"at": moments, "y": list("aba")}, "y")
    path = file(written([("at", "y"), *zip(moments.strftime(spelling), "aba", strict=True)]))
    assert local.train(name, vicinal.File(path, **options), "y").data_hash == clean.data_hash


def test_options_settle_an_ambiguous_file_when_predicting(local, name, file):
    data = {"at": pd.to_datetime(["2026-04-03", "2026-03-04"]), "x": [1.234, 1234], "y": ["small", "large"]}
    local.train(name, data, "y", params={"k": 1})
    path = file("at;x\n03/04/2026;1,234\n")
    for options, words in [({}, "--date-order"), ({"date_order": "dmy"}, "--decimal")]:
        with pytest.raises(vicinal.InvalidArgument, match=words):
            local.predict(name, vicinal.File(path, **options))
    settled = [vicinal.File(path, date_order=order, decimal=mark) for order, mark in [("dmy", ","), ("mdy", ".")]]
    assert [local.neighbors(name, each, k=1).to_pandas().to_dict("records") for each in settled] == [
        [{"query": 0, "rank": 1, "id": id, "distance": 0, "target": label}] for id, label in enumerate(data["y"])
    ]


def test_categories_stay_as_written_though_they_look_like_numbers_or_dates(local, name, file):
    local.train(name, {"code": ["1,5", "x", "13/04/2026"], "y": list("abc")}, "y", params={"k": 1})
    for cell, label in [("1,5", "a"), ("13/04/2026", "c")]:
        answer = local.predict(name, file(written([("code", "z"), (cell, "2,5")])))
        assert (answer.values.tolist(), answer.warnings) == ([label], [])


def test_a_first_row_of_words_is_data_if_its_values_come_again(local, name, file):
    model = local.train(name, file("sunny,hot,no\nrain,hot,yes\nsunny,mild,no\n"), "last", params={"k": 1})
    assert (model.rows, model.target) == (3, "x2")
    assert local.predict(name, file("rain,hot\n")).values.tolist() == ["yes"]
    assert local.train(name, file("sky,heat,play\nrain,hot,yes\nsunny,hot,no\n"), "last").target == "play"


def test_no_row_or_column_of_missing_values_is_lost(local, name, file):
    local.train(name, {"kind": ["a", "b"], "x": [1.5, 9], "z": [1, 2], "y": ["low", "high"]}, "y", params={"k": 1})
    assert local.predict(name, file("b,,\na,1,\n")).values.tolist() == ["high", "low"]
    assert len(local.predict(name, file("kind;x;z\n" + "a;NA;1\n" * 5 + "b;9,5;2\n")).values) == 6
    local.train(name, {"x": [1.5, 9], "y": ["low", "high"]}, "y", params={"k": 1})
    assert len(local.predict(name, file("x\nNA\n9\n")).values) == 2
    with pytest.raises(vicinal.InvalidArgument, match="'oops' is not a number"):
        local.predict(name, file("x\noops\n9\n"))


def test_negative_numbers_may_have_brackets_or_a_trailing_minus(local, name, file):
    clean = local.train(name, {"x": [-1234.5, 2, -3.5], "y": list("aba")}, "y")
    assert local.train(name, file('x,y\n"(1,234.50)",a\n2,b\n3.5-,a\n'), "y").data_hash == clean.data_hash


def test_the_missing_option_adds_marks_for_missing_values(local, name, file):
    marked = vicinal.File(file("x;z;y\n-200;1,5;a\n3;-200,0;b\n4;2;a\n"), missing=[-200])
    clean = {"x": [None, 3, 4], "z": [1.5, None, 2], "y": list("aba")}
    assert local.train(name, marked, "y").data_hash == local.train(name, clean, "y").data_hash


@pytest.mark.parametrize(
    ("suffix", "read"),
    [("csv", pd.read_csv), ("parquet", pd.read_parquet), ("jsonl", lambda path: pd.read_json(path, lines=True))],
)
def test_a_file_is_predicted_in_parts_in_order_with_its_own_columns(
    local, name, file, tmp_path, monkeypatch, suffix, read
):
    monkeypatch.setattr(delimited, "_WHOLE_UP_TO_BYTES", 0)
    monkeypatch.setattr(parts, "CELLS_PER_PART", 3000)
    local.train(name, {"x": [0, 1], "y": ["=low()", "high"]}, "y", params={"k": 1})
    text = "x,prediction,note\n" + "".join(f"{row % 2},r{row},@{row}\n" for row in range(5000))
    output = tmp_path / f"out.{suffix}"
    local.predict_file(name, file(text), output, carry=["Note", "prediction"], probabilities=True)
    found = read(output)
    # Only CSV escapes what a spreadsheet would run as a formula.
    guard = "'" if suffix == "csv" else ""
    assert list(found) == ["note", "input_prediction", "prediction", "probability_=low()", "probability_high"]
    assert found.prediction.tolist() == [f"{guard}=low()", "high"] * 2500
    assert found.note.tolist() == [f"{guard}@{row}" for row in range(5000)]
    for fault, words in [("oops,r,n", r"row 5000 .*'oops'"), ("1,r", "Line 5002")]:
        with pytest.raises(vicinal.InvalidArgument, match=words):
            local.predict_file(name, file(text + fault), output)
    assert read(output).equals(found)
