"""When a value is ambiguous, the error names the cause and a remedy, and the remedy works."""

import pytest

import vicinal
from tests.support.reading import EXACT, as_dates, column_file, stored, values_read

# Each case has the cells, the option that resolves them, and their values under each setting of that option.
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
def test_the_option_that_training_asks_for_also_holds_for_later_calls(local, name, file, texts, option, readings):
    path = column_file(file, texts)
    table = {"x": texts, "y": [f"c{row}" for row in range(len(texts))]}
    for data in (path, table):
        with pytest.raises(vicinal.InvalidArgument, match=f"'x', row .*`{option}` .--{option.replace('_', '-')}"):
            local.train(name, data, "y")
    for setting, expected in readings.items():
        from_file = local.train(name, vicinal.File(path, **{option: setting}), "y", params=EXACT)
        from_table = local.train(name, table, "y", params=EXACT, **{option: setting})
        values = stored(local, from_file)
        if option == "date_order":
            values = as_dates(values)
        assert values == expected
        assert from_table.data_hash == from_file.data_hash
        assert from_table.schema["x"].format[option] == setting
        for text in texts:
            assert not local.neighbors(from_file, {"x": text}, k=1).distances.any()


@pytest.mark.parametrize("separator", [";", "\t"])
def test_points_beside_decimal_commas_separate_thousands_only_among_semicolons(local, name, file, separator):
    """With tabs, a cell such as 1,5 could be a list, so the caller is asked."""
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
def test_both_remedies_that_a_prediction_suggests_work(local, name, file, typed, text, options, rewritten):
    def train(**reading_options):
        return local.train(name, {"x": typed, "y": list("ab")}, "y", **reading_options)

    (option,) = options
    with pytest.raises(vicinal.InvalidArgument, match=f"For a file or a training, set `{option}`.*Otherwise"):
        local.predict(train(), {"x": text})
    expected = values_read(local, train(), {"x": rewritten, "y": "a"})
    assert values_read(local, train(), vicinal.File(column_file(file, [text]), **options)) == expected
    assert values_read(local, train(**options), {"x": text, "y": "a"}) == expected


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
    ("texts", "message", "corrected"),
    [(["5%", "7%", "9"], "Add the sign", ["5%", "7%", "9%"]), (["5", "7", "9%"], "with no %", ["5", "7", "9"])],
)
def test_a_per_cent_sign_on_only_some_numbers_is_refused(local, name, file, texts, message, corrected):
    with pytest.raises(vicinal.InvalidArgument, match=f"row 2 .*{message}"):
        local.train(name, column_file(file, texts), "y")
    assert local.train(name, column_file(file, corrected), "y").schema["x"].type == "numeric"


@pytest.mark.parametrize("options", [{"decimal": ";"}, {"date_order": "dym"}, {"missing": range(101)}], ids=str)
def test_the_error_for_a_bad_option_names_it(local, name, options):
    (option,) = options
    with pytest.raises(vicinal.InvalidArgument, match=f"`{option}`"):
        vicinal.File("any", **options)
    with pytest.raises(vicinal.InvalidArgument, match=f"`{option}`"):
        local.train(name, [[1, "a"]], 1, **options)
