"""Numbers are read as people and locales write them, and an ambiguous one is refused and never misread."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import vicinal
from tests.support.data import written
from tests.support.reading import EXACT, column_file, stored, values_read

# Each case has the cells, their values, and the format that training should find.
NUMBERS = [
    (["₹100.50", "₹7"], [100.5, 7], {"decimal": ".", "unit": "₹"}),
    (["R$ 100.50", "-R$ 7.00"], [100.5, -7], {"decimal": ".", "unit": "R$"}),
    (["USD 100.50", "USD -7"], [100.5, -7], {"decimal": ".", "unit": "USD"}),
    (["Rs.100", "Rs. 7"], [100, 7], {"unit": "Rs"}),
    (["1.234,50 €", "7 €"], [1234.5, 7], {"decimal": ",", "grouping": ".", "unit": "€"}),
    (["1 234,5 kr", "7 kr"], [1234.5, 7], {"decimal": ",", "grouping": " ", "unit": "kr"}),
    (["CHF 12.\u2013", "CHF 7.50"], [12, 7.5], {"decimal": ".", "unit": "CHF"}),
    (["€ 1.200,-", "€ 5"], [1200, 5], {"decimal": ",", "grouping": ".", "unit": "€"}),
    (["1,20,000", "5,000"], [120000, 5000], {"decimal": ".", "grouping": ","}),
    (["1'234.5", "7"], [1234.5, 7], {"decimal": ".", "grouping": "'"}),
    (["1.234.567", "2.400"], [1234567, 2400], {"decimal": ",", "grouping": "."}),
    ([" $-   ", "$(4,500.25)", "($3.00)"], [0, -4500.25, -3], {"decimal": ".", "grouping": ",", "unit": "$"}),
    (["12.5%", "-0.7 %", "0"], [0.125, -0.007, 0], {"decimal": ".", "unit": "%"}),
    (["\uff11\uff0e\uff15", "\u22122"], [1.5, -2], {"decimal": "."}),
    (["1,5e3", "0,125", "?"], [1500, 0.125, None], {"decimal": ","}),
    ([f"{kg}.5 kg" for kg in range(12)], [kg + 0.5 for kg in range(12)], {"decimal": ".", "unit": "kg"}),
]


@pytest.mark.parametrize(("texts", "values", "format"), NUMBERS, ids=lambda each: str(each)[:20])
def test_numbers_are_read_as_people_write_them(local, name, file, texts, values, format):
    model = local.train(name, column_file(file, texts), "y", params=EXACT)
    assert stored(local, model) == values
    assert model.schema["x"].format == format
    assert local.train(name, {"x": texts, "y": model.classes}, "y").schema["x"].format == format
    for text, value in zip(texts, values, strict=True):
        expected = local.neighbors(model, [{"x": value}], k=2).distances[0].tolist()
        # One row is read cell by cell, and fifty are read by their shape.
        for queries in ([{"x": text}], {"x": [text] * 50}, column_file(file, [text])):
            assert local.neighbors(model, queries, k=2).distances[0].tolist() == pytest.approx(expected, abs=0)


@pytest.mark.parametrize("features", [None, ["kg"]])
@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_comma_in_another_column_does_not_make_a_point_a_thousands_separator(local, name, tmp_path, kind, features):
    frame = pd.DataFrame({"tags": ["1,2", "3,4"], "kg": [1.125, 2.375], "y": ["a", "b"]})
    path = tmp_path / f"table.{kind}"
    write = frame.to_csv if kind == "csv" else frame.to_excel
    write(path, index=False)
    model = local.train(name, path, "y", features=features)
    assert stored(local, model, "kg") == values_read(local, model, path, "kg") == [1.125, 2.375]


@pytest.mark.parametrize("separator", ["\t", ";", "|"])
def test_an_unused_column_does_not_affect_the_decimal_mark(local, name, file, separator):
    rows = [("tags", "kg", "m", "y"), ("1,2", 1.125, 1.5, "a"), ("3,4", 2.375, 2, "b")]
    model = local.train(name, file(written(rows, delimiter=separator)), "y", features=["kg", "m"])
    assert stored(local, model, "kg") == [1.125, 2.375]


@pytest.mark.slow
@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("trained", [["1.5", "2"], ["1,5", "2"], ["1", "2"], ["1,234.5", "2"], [1.5, 2]], ids=str)
def test_other_rows_never_change_how_an_ambiguous_number_is_read(local, name, file, trained, separator):
    is_text = isinstance(trained[0], str)
    data = column_file(file, trained, delimiter="\t") if is_text else {"x": trained, "y": list("ab")}
    model = local.train(name, data, "y", params=EXACT)
    for text in ("2.400", "2,400"):
        answers = set()
        for other_rows in ([], ["1,5"], ["1.5"], ["1.234.567"], ["1,234,567"], ["7"], ["1,5", "1.5"]):
            try:
                found = local.neighbors(model, column_file(file, [text, *other_rows], delimiter=separator), k=1)
                answers.add(found.distances[0, 0])
            except vicinal.InvalidArgument as refusal:
                assert "--decimal" in str(refusal)
        assert len(answers) <= 1


def test_a_file_in_another_locale_is_read_correctly_or_refused(local, name, file):
    model = local.train(name, {"x": ["1.5", "2.25"], "day": ["13/04/2026", "14/04/2026"], "y": list("ab")}, "y")
    assert values_read(local, model, file("x;day;y\n7,5;2026-01-01;a\n1,125;2026-01-01;a\n")) == [7.5, 1.125]
    for text, option in [
        ("x;day\n7,5;2026-01-01\n1.200;2026-01-01\n", "--decimal"),
        ("x;day\n1,125;2026-01-01\n", "--decimal"),
        ("x,day\n1,04/03/2026\n1,04/13/2026\n", "--date-order"),
    ]:
        with pytest.raises(vicinal.InvalidArgument, match=option):
            local.predict(model, file(text))


@pytest.mark.parametrize(
    ("trained", "query"),
    [(["$1.50", "$2"], "€1.50"), (["12.5", "7"], "12.5%"), (["5%", "7%"], "$5"), (["1", "2"], "10k")],
)
def test_a_unit_that_is_not_the_columns_is_refused(local, name, file, trained, query):
    local.train(name, column_file(file, trained), "y")
    for queries in ({"x": query}, column_file(file, [query])):
        with pytest.raises(vicinal.InvalidArgument, match="'x', row 0"):
            local.predict(name, queries)


def test_unquoted_decimal_commas_are_not_taken_for_row_names(local, name, file):
    with pytest.raises(vicinal.InvalidArgument, match="Line 2"):
        local.train(name, file("x,y\n1,5,a\n2,5,b\n7,25,a\n"), "y")


def test_a_target_of_prices_with_a_question_mark_is_a_regression(local, name, file):
    prices = [f"{price:.2f}" for price in np.random.default_rng(0).uniform(5, 500, 200)]
    frame = pd.read_csv(file(written([("x", "y"), *enumerate([*prices, "?"])])))
    model = local.train(name, frame, "y")
    assert (model.task, model.rows, model.rows_left_out) == ("regression", 200, {"no target": 1})
    with pytest.raises(vicinal.InvalidArgument, match="Set `task`"):
        local.train(name, frame[:200], "y")
    assert local.train(name, frame[:200], "y", task="regression").data_hash == model.data_hash


def test_integers_that_float64_cannot_tell_apart_are_refused_or_kept_exact(local, name, file):
    huge = [2**62, 2**62 + 1, 2**62 + 2]
    for data in ({"x": huge, "y": list("abc")}, column_file(file, huge)):
        with pytest.raises(vicinal.InvalidArgument, match=r"'x', row 1 .*too large to be told.*categorical"):
            local.train(name, data, "y")
        model = local.train(name, data, "y", column_types={"x": "categorical"}, params=EXACT)
        assert local.predict(model, {"x": huge}).values.tolist() == model.classes
    model = local.train(name, {"id": huge, "x": [1, 2, 3], "y": huge}, "y", task="classification")
    assert (list(model.schema), model.classes) == (["x"], huge)


@pytest.mark.parametrize(
    "kind", [pa.decimal32(5, 3), pa.decimal64(12, 3), pa.decimal128(20, 3), pa.decimal256(40, 3)], ids=str
)
def test_every_arrow_decimal_is_read(remote, name, kind):
    numbers = pa.array([Decimal("1.125"), Decimal("2.5"), None], kind)
    model = remote.train(name, pa.table({"x": numbers, "z": numbers, "y": numbers}), "y", keep=["z"], params=EXACT)
    assert [stored(remote, model, column) for column in "xzy"] == [[1.125, 2.5]] * 3
    assert remote.predict(model, pa.table({"x": numbers[:2]})).values.tolist() == [1.125, 2.5]


def test_128_bit_integers_from_polars_are_read(local, name):
    wide = pl.Series([1, 2**100, None], dtype=pl.Int128)
    model = local.train(name, pl.DataFrame({"x": wide, "z": wide, "y": list("abc")}), "y", keep=["z"])
    assert (stored(local, model), stored(local, model, "z")) == ([1, 2.0**100, None], ["1", str(2**100), None])
