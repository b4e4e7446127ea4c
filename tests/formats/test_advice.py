"""Where a value is ambiguous, the message names the cause and a remedy; and the remedy works."""

import pytest

import vicinal
from tests.support.reading import EXACT, as_dates, column_file, read_as, stored

AMBIGUOUS = [
    (["1,234", "5,678"], "decimal", {".": [1234, 5678], ",": [1.234, 5.678]}),
    (["$1,200", "$900"], "decimal", {".": [1200, 900], ",": [1.2, 900]}),
    (["1.5", "2.125", "3,5"], "decimal", {".": [1.5, 2.125, 3.5], ",": [1.5, 2125, 3.5]}),
    (
        ["03/04/2026", "05/04/2026"],
        "date_order",
        {"dmy": ["2026-04-03", "2026-04-05"], "mdy": ["2026-03-04", "2026-05-04"]},
    ),
    *(
        (
            [day.replace("/", mark) for day in ("23/01/14", "23/02/16")],
            "date_order",
            {"dmy": ["2014-01-23", "2016-02-23"], "ymd": ["2023-01-14", "2023-02-16"]},
        )
        for mark in "/-."
    ),
]


@pytest.mark.parametrize(("texts", "option", "readings"), AMBIGUOUS, ids=lambda each: str(each)[:16])
def test_the_option_that_a_training_asks_for_settles_it_for_good(local, name, file, texts, option, readings):
    path, table = column_file(file, texts), {"x": texts, "y": [f"c{row}" for row in range(len(texts))]}
    for data in (path, table):
        with pytest.raises(vicinal.InvalidArgument, match=f"'x', row .*`{option}` .--{option.replace('_', '-')}"):
            local.train(name, data, "y")
    for value, expected in readings.items():
        by_file = local.train(name, vicinal.File(path, **{option: value}), "y", params=EXACT)
        by_table = local.train(name, table, "y", params=EXACT, **{option: value})
        found = stored(local, by_file)
        assert (as_dates(found) if option == "date_order" else found) == expected
        assert (by_table.data_hash, by_table.schema["x"].format[option]) == (by_file.data_hash, value)
        assert not any(local.neighbors(by_file, {"x": text}, k=1).distances.any() for text in texts)


@pytest.mark.parametrize("separator", [";", "\t"])
def test_thousands_points_beside_decimal_commas(local, name, file, separator):
    """Only semicolons make that sure enough. With tabs, the commas could be a list."""
    path = file("x;z;y\n2.400;1,5;a\n3.100;2,5;b\n".replace(";", separator))
    if separator == "\t":
        with pytest.raises(vicinal.InvalidArgument, match="--decimal"):
            local.train(name, path, "y")
        path = vicinal.File(path, decimal=",")
    assert stored(local, local.train(name, path, "y")) == [2400, 3100]


@pytest.mark.parametrize(
    ("typed", "text", "options", "rewritten"),
    [
        ([1.5, 2], "1,234", {"decimal": "."}, 1234),
        (["2026-01-01", "2026-02-01"], "03/04/2026", {"date_order": "dmy"}, "2026-04-03"),
    ],
)
def test_what_a_prediction_asks_for_works(local, name, file, typed, text, options, rewritten):
    table = {"x": typed, "y": list("ab")}
    with pytest.raises(
        vicinal.InvalidArgument, match=f"For a file or a training, set `{next(iter(options))}`.*Otherwise"
    ):
        local.predict(local.train(name, table, "y"), {"x": text})
    expected = read_as(local, local.train(name, table, "y"), {"x": rewritten, "y": "a"})
    assert read_as(local, local.train(name, table, "y"), vicinal.File(column_file(file, [text]), **options)) == expected
    assert read_as(local, local.train(name, table, "y", **options), {"x": text, "y": "a"}) == expected


@pytest.mark.parametrize(
    "texts", [["1.5", "2.5", "3.o"], ["2026-01-14 10:00 EST", "2026-01-15 10:00 EST"], ["1.5", "2.5", "10k"]], ids=str
)
def test_declaring_a_column_categorical_works_for_a_feature_and_for_the_target(local, name, file, texts):
    path = column_file(file, texts)
    with pytest.raises(vicinal.InvalidArgument, match="declared categorical"):
        local.train(name, path, "y")
    assert stored(local, local.train(name, path, "y", column_types={"x": "categorical"})) == texts
    assert local.train(name, path, "x", column_types={"x": "categorical"}).classes == sorted(texts)


def test_declaring_a_column_categorical_keeps_its_spellings_apart(local, name):
    table = {"x": ["Polish", "polish", "wax"], "y": list("abc")}
    assert "declare the column categorical" in str(local.train(name, table, "y").warnings[0])
    local.train(name, table, "y", column_types={"x": "categorical"}, params=EXACT)
    assert local.predict(name, table).values.tolist() == table["y"]


@pytest.mark.parametrize(
    ("texts", "words", "mended"),
    [(["5%", "7%", "9"], "Add the sign", ["5%", "7%", "9%"]), (["5", "7", "9%"], "with no %", ["5", "7", "9"])],
)
def test_per_cent_on_only_some_numbers(local, name, file, texts, words, mended):
    with pytest.raises(vicinal.InvalidArgument, match=f"row 2 .*{words}"):
        local.train(name, column_file(file, texts), "y")
    assert local.train(name, column_file(file, mended), "y").schema["x"].type == "numeric"


@pytest.mark.parametrize("options", [{"decimal": ";"}, {"date_order": "dym"}, {"missing": range(101)}], ids=str)
def test_a_bad_option_is_named(local, name, options):
    for wrong in (lambda: vicinal.File("any", **options), lambda: local.train(name, [[1, "a"]], 1, **options)):
        with pytest.raises(vicinal.InvalidArgument, match=f"`{next(iter(options))}`"):
            wrong()
