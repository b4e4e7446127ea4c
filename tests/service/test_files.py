"""Files as people save them."""

import csv
import io
import re

import pandas as pd
import pytest

import vicinal
from tests.support.data import PENGUINS, SHARED

CLEAN = PENGUINS.read_text()
ROWS = list(csv.reader(io.StringIO(CLEAN)))


def written(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return out.getvalue()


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
    "empty rows": CLEAN.replace("2008\n", "2008\n\n,,,,,,,\n  \n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "missing marks": written([[cell or ("" if at == 6 else "NA") for at, cell in enumerate(row)] for row in ROWS]),
}


@pytest.fixture
def file(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "year=1" / "a [*] file.csv"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return save


@pytest.mark.parametrize("way", SAVED)
def test_a_saved_file_gives_what_the_clean_one_does(local, name, file, way):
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


def test_an_accent_is_one_however_it_is_spelt_and_other_near_misses_are_told(local, name, file):
    model = local.train(name, file("x,y\n\u00e9,a\ne\u0301,b\nMale,a\nMALE,b\n"), "y")
    assert model.schema["x"].categories == ["MALE", "Male", "\u00e9"]
    assert [str(warning) for warning in model.warnings] == [
        "Column 'x' has both 'MALE' and 'Male', which count as different."
    ]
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
        ("x,y\n3 Jan 2024,a\n4 Feb 2024,b\n", "looks like a date"),
        ("x,x,y\n1,2,a\n", "Two columns"),
        ("x,y\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_a_faulty_file_names_its_fault(local, name, file, text, words):
    with pytest.raises(vicinal.InvalidArgument, match=words):
        local.train(name, file(text), "y")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused(local, name, file, encoding):
    with pytest.raises(vicinal.InvalidArgument, match="UTF-8"):
        local.train(name, file("x,y\n1,é\n", encoding), "y")


@pytest.mark.parametrize(
    ("file_name", "target", "rows", "numeric"),
    [
        ("winequality-red.csv", "quality", 1599, 11),
        ("titanic-train.csv", "Survived", 891, 5),
        ("adult.head2000.test", "x14", 2000, 6),
        ("breast-cancer-wisconsin.data", "x10", 699, 10),
        ("GunPoint_TRAIN.tsv", "x0", 50, 150),
    ],
)
def test_published_files_train(local, name, public, file_name, target, rows, numeric):
    model = local.train(name, SHARED / "raw" / file_name, target)
    assert (model.rows, sum(column.type == "numeric" for column in model.schema.values())) == (rows, numeric)
