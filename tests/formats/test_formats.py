"""A column's format: decided from that column, stored in the version, and used by every later call."""

from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import vicinal
from tests.support.data import written
from tests.support.reading import EXACT, as_dates, column_file, read_as, stored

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
def test_numbers_as_people_write_them(local, name, file, texts, values, format):
    model = local.train(name, column_file(file, texts), "y", params=EXACT)
    assert (stored(local, model), model.schema["x"].format) == (values, format)
    assert local.train(name, {"x": texts, "y": model.classes}, "y").schema["x"].format == format
    # Alone, and among so many that they are read in bulk.
    for text, value in zip(texts, values, strict=True):
        for queries in ([{"x": text}], {"x": [text] * 50}, column_file(file, [text])):
            assert local.neighbors(model, queries, k=2).distances[0].tolist() == pytest.approx(
                local.neighbors(model, [{"x": value}], k=2).distances[0].tolist(), abs=0
            )


@pytest.mark.parametrize(
    ("texts", "moments", "pattern"),
    [
        (["2023-01", "2024-12"], ["2023-01-01", "2024-12-01"], "%Y-%m"),
        (["Jan-23", "Dec-99"], ["2023-01-01", "1999-12-01"], "%b-%y"),
        (["March 2023", "Sept 2024"], ["2023-03-01", "2024-09-01"], "%b %Y"),
        (["14JAN2023", "01FEB2023:10:30:00"], ["2023-01-14", "2023-02-01 10:30:00"], "%d%b%Y"),
        (
            ["2026-01-14 10:00:00 UTC", "2026-01-14 10:00:00 +0200"],
            ["2026-01-14 10:00:00", "2026-01-14 08:00:00"],
            None,
        ),
        (["Wed, 14 Jan 2026 10:00:00 GMT", "1st Feb 2026"], ["2026-01-14 10:00:00", "2026-02-01"], "%d %b %Y"),
        (["3/31/26 12:05 AM", "4/3/26 12:05 PM"], ["2026-03-31 00:05:00", "2026-04-03 12:05:00"], "%m/%d/%y"),
        (["25.12.99", "03.04.26", "NA"], ["1999-12-25", "2026-04-03", None], "%d.%m.%y"),
        (["9999-12-31", "0001-01-01"], ["9999-12-31", "0001-01-01"], None),
    ],
    ids=str,
)
def test_dates_as_people_write_them(local, name, file, texts, moments, pattern):
    model = local.train(name, column_file(file, texts), "y", params=EXACT)
    assert (as_dates(stored(local, model)), model.schema["x"].format.get("date_pattern")) == (moments, pattern)
    for text, moment in zip(texts, moments, strict=True):
        found = local.neighbors(model, [{"x": text}, {"x": moment}], k=2).distances
        assert found[0].tolist() == found[1].tolist()


@pytest.mark.parametrize(
    "texts",
    [
        ["1.2.10", "1.14.10", "2.0.11"],
        ["10.14.10", "10.15.11"],
        ["2023.1.4", "2023.10.12"],
        ["2010-11", "2011-12", "2012-13"],
        ["25-50 kW", "125-300 kW", *(f"{power} kW" for power in range(75, 400, 25))],
        [*(f"{rooms} BHK" for rooms in range(1, 12)), *(f"{rooms} Bedroom" for rooms in range(1, 12))],
        ["36 months", "60 months"],
        ["192.168.100.101", "172.116.200.250"],
        ["INV 1001", "INV 1002"],
        ["R12", "R300"],
        ["TOP10", "TOP-100"],
        ["$0-$10", "$10-$50", "$50+"],
        ["10:30", "11:45"],
    ],
    ids=lambda texts: texts[0],
)
def test_what_only_resembles_a_number_or_a_date_is_a_category(local, name, file, texts):
    model = local.train(name, column_file(file, texts * 2), "y")
    assert (model.schema["x"].type, model.schema["x"].categories) == ("categorical", sorted(texts))


def test_version_numbers_stay_labels_and_settle_no_date_order(local, name, file):
    path = file("day,y\n03/04/2026,1.2.10\n05/04/2026,1.14.10\n")
    with pytest.raises(vicinal.InvalidArgument, match="--date-order"):
        local.train(name, path, "y")
    assert local.train(name, vicinal.File(path, date_order="dmy"), "y").classes == ["1.14.10", "1.2.10"]


def test_no_other_column_settles_a_date_order(local, name, file):
    with pytest.raises(vicinal.InvalidArgument, match=r"'end'.*--date-order"):
        local.train(name, file("start,end,y\n13/04/2026,03/04/2026,a\n14/04/2026,05/04/2026,b\n"), "y")


@pytest.mark.parametrize("features", [None, ["kg"]])
@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_comma_in_another_column_makes_no_thousands(local, name, tmp_path, kind, features):
    frame = pd.DataFrame({"tags": ["1,2", "3,4"], "kg": [1.125, 2.375], "y": ["a", "b"]})
    path = tmp_path / f"table.{kind}"
    (frame.to_csv if kind == "csv" else frame.to_excel)(path, index=False)
    model = local.train(name, path, "y", features=features)
    assert stored(local, model, "kg") == read_as(local, model, path, "kg") == [1.125, 2.375]


@pytest.mark.parametrize("separator", ["\t", ";", "|"])
def test_an_unused_column_has_no_say(local, name, file, separator):
    path = file(
        written([("tags", "kg", "m", "y"), ("1,2", 1.125, 1.5, "a"), ("3,4", 2.375, 2, "b")], delimiter=separator)
    )
    assert stored(local, local.train(name, path, "y", features=["kg", "m"]), "kg") == [1.125, 2.375]


def test_every_call_and_every_route_reads_by_the_stored_format(client, name, file):
    rows = "2.400\t13/04/2026\t1.000,5\n1,5\t01/02/2026\t7,25\n"
    model = client.train(name, file("x\tday\ty\n" + rows), "y", params=EXACT)
    assert model.target_format == {"decimal": ",", "grouping": "."}
    row = {"x": "2.400", "day": "03/04/2026", "y": "1.000"}
    typed = client.neighbors(model, {"x": 2400, "day": date(2026, 4, 3)}, k=2).distances
    frame = pd.DataFrame([row])
    routes = [row, frame, pl.DataFrame([row]), pa.table(frame), frame.astype("category"), [["2.400", "03/04/2026"]]]
    for data in [*routes, file("x\tday\ty\n2.400\t03/04/2026\t1.000\n")]:
        assert np.array_equal(client.neighbors(model, data, k=2).distances, typed)
        assert client.explain(model, data).neighbors[0][0]["distance"] == typed[0, 0]
    assert client.evaluate(model, frame).metrics["mae"] == 0.5
    added = client.add_rows(model, frame)
    assert [stored(client, added, column)[2] for column in row] == [2400, "2026-04-03T00:00:00.000000Z", 1000]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("trained", [["1.5", "2"], ["1,5", "2"], ["1", "2"], ["1,234.5", "2"], [1.5, 2]], ids=str)
def test_the_rows_beside_one_never_change_its_answer(local, name, file, trained, separator):
    data = (
        column_file(file, trained, delimiter="\t") if isinstance(trained[0], str) else {"x": trained, "y": list("ab")}
    )
    model = local.train(name, data, "y", params=EXACT)
    for text in ("2.400", "2,400"):
        answers = set()
        for beside in ([], ["1,5"], ["1.5"], ["1.234.567"], ["1,234,567"], ["7"], ["1,5", "1.5"]):
            try:
                found = local.neighbors(model, column_file(file, [text, *beside], delimiter=separator), k=1)
                answers.add(found.distances[0, 0])
            except vicinal.InvalidArgument as refusal:
                assert "--decimal" in str(refusal)
        assert len(answers) <= 1


def test_a_file_in_another_locale_than_the_training_is_read_or_refused_but_never_misread(local, name, file):
    model = local.train(name, {"x": ["1.5", "2.25"], "day": ["13/04/2026", "14/04/2026"], "y": list("ab")}, "y")
    assert read_as(local, model, file("x;day;y\n7,5;2026-01-01;a\n1,125;2026-01-01;a\n")) == [7.5, 1.125]
    for text, option in [
        ("x;day\n7,5;2026-01-01\n1.200;2026-01-01\n", "--decimal"),
        ("x;day\n1,125;2026-01-01\n", "--decimal"),
        ("x,day\n1,04/03/2026\n1,04/13/2026\n", "--date-order"),
    ]:
        with pytest.raises(vicinal.InvalidArgument, match=option):
            local.predict(model, file(text))


@pytest.mark.parametrize(
    ("trained", "asked"),
    [(["$1.50", "$2"], "€1.50"), (["12.5", "7"], "12.5%"), (["5%", "7%"], "$5"), (["1", "2"], "10k")],
)
def test_another_unit_than_the_columns_is_refused(local, name, file, trained, asked):
    local.train(name, column_file(file, trained), "y")
    for queries in ({"x": asked}, column_file(file, [asked])):
        with pytest.raises(vicinal.InvalidArgument, match="'x', row 0"):
            local.predict(name, queries)


def test_declared_missing_values_are_stored_and_hold_for_every_route(local, name, file):
    path = vicinal.File(file("x,z,y\n-200,1,a\n3,2,b\n5,-200.0,-200\n7,4,a\n"), missing=[-200])
    model = local.train(name, path, "y", params=EXACT)
    assert (model.rows, model.schema["x"].format) == (3, {"missing": ["-200"]})
    expected = local.neighbors(model, [[None, 2]], k=3).distances
    for data in ([[-200, 2]], [["-200,0", 2]], np.array([[-200.0, 2]]), {"x": [-200], "z": [2]}, file("x,z\n-200,2\n")):
        assert np.array_equal(local.neighbors(model, data, k=3).distances, expected)
    assert (
        local.train(name, pd.read_csv(file("x,z,y\n-200,1,a\n3,2,b\n7,4,a\n")), "y", missing=-200).data_hash
        == model.data_hash
    )


@pytest.mark.parametrize(
    ("texts", "categories"),
    [
        (["FR", "NA", "DE"], ["DE", "FR", "NA"]),
        (["gravel", "NA", "paved"], ["gravel", "paved"]),
        (["brick", "None", "stone"], ["None", "brick", "stone"]),
        (["brick", "None", "NA", "", "null"], ["brick"]),
        (["yes", "N/A", "no"], ["N/A", "no", "yes"]),
        (["007", "012", "130"], ["007", "012", "130"]),
    ],
    ids=str,
)
@pytest.mark.parametrize("algorithm", ["knn", "naive_bayes", "cart"])
def test_a_file_and_what_pandas_reads_of_it_get_the_same_answers(local, name, file, texts, categories, algorithm):
    path = file(written([("x", "y"), *((text, f"c{at}") for at, text in enumerate(texts))] + [(texts[0], "c0")] * 5))
    model = local.train(name, path, "y", algorithm=algorithm)
    assert model.schema["x"].categories == categories
    by_file, by_frame = (local.predict(model, data, probabilities=True) for data in (path, pd.read_csv(path)))
    assert np.array_equal(by_file.probabilities, by_frame.probabilities) and not by_frame.warnings


@pytest.mark.parametrize("separator", [",", " ", "\t"])
@pytest.mark.parametrize("row_names", [False, True])
def test_a_file_from_r(local, name, file, separator, row_names):
    rows = [['"NA"', "1.5", '"yes"'], ['"FR"', "NA", '"no"'], ["NA", "2", '"no"'], ['"FR"', "3", "NA"]]
    rows = [[f'"{at + 1}"', *row] if row_names else row for at, row in enumerate(rows)]
    path = file("".join(separator.join(row) + "\n" for row in [['"place"', '"x"', '"y"'], *rows]))
    model = local.train(name, path, "y")
    assert (list(model.schema), model.classes, model.rows_left_out) == (["place", "x"], ["no", "yes"], {"no target": 1})
    assert (stored(local, model, "place"), stored(local, model)) == (["NA", "FR", None], [1.5, None, 2])


def test_decimal_commas_that_lack_their_quotes_are_not_taken_for_row_names(local, name, file):
    with pytest.raises(vicinal.InvalidArgument, match="Line 2"):
        local.train(name, file("x,y\n1,5,a\n2,5,b\n7,25,a\n"), "y")


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["yes", "NA", "no"], ["no", "yes"]),
        (["None", "mild", "N/A"], ["N/A", "None", "mild"]),
        (["EU", "NA"], ["EU", "NA"]),
    ],
)
def test_a_mark_among_labels(local, name, file, labels, classes):
    path = file(written([("x", "y"), *enumerate(labels)]))
    assert local.train(name, path, "y").classes == classes
    assert local.train(name, path, "y", column_types={"y": "categorical"}).classes == sorted(labels)


@pytest.mark.parametrize("odd", ["North", "NORTH", "\uff4e\uff4f\uff52\uff54\uff48", " north\xa0", "north."])
def test_another_spelling_is_the_same_category_and_the_same_class(local, name, odd):
    clean, dirty = ([first, "north", "north", "south"] for first in ("north", odd))
    expected, model = (local.train(name, {"x": texts, "y": texts}, "y", params=EXACT) for texts in (clean, dirty))
    assert model.data_hash == expected.data_hash
    assert [warning.column for warning in model.warnings if warning.code == "merged_values"] == ["y", "x"]
    assert local.evaluate(expected, {"x": [odd, "South"], "y": [odd, "SOUTH"]}).metrics["accuracy"] == 1
    added = local.add_rows(name, {"X": [odd, "East", "east"], "y": [odd, "East", "east"]})
    assert (added.schema["x"].categories, added.classes) == (["north", "south", "East"], ["East", "north", "south"])


@pytest.mark.parametrize(
    "codes", [["aB3", "Ab3", "xY7"], ["AA", "Aa", "aa"], ["mW", "MW", "kW"], ["a", "A", "b"]], ids=str
)
def test_codes_whose_case_matters_stay_apart(local, name, codes):
    model = local.train(name, {"x": codes, "y": codes}, "y", params=EXACT)
    assert (model.schema["x"].categories, model.schema["x"].format) == (sorted(codes), {"case_sensitive": True})
    assert local.predict(model, {"x": codes}).values.tolist() == codes


def test_a_code_in_another_case_is_unseen(local, name):
    local.train(name, {"x": ["aB3", "xY7"], "y": list("ab")}, "y")
    assert [warning.code for warning in local.predict(name, {"x": "Ab3"}).warnings] == ["unseen_category"]


def test_prices_with_a_question_mark_are_no_classes(local, name, file):
    prices = [f"{price:.2f}" for price in np.random.default_rng(0).uniform(5, 500, 200)]
    frame = pd.read_csv(file(written([("x", "y"), *enumerate([*prices, "?"])])))
    model = local.train(name, frame, "y")
    assert (model.task, model.rows, model.rows_left_out) == ("regression", 200, {"no target": 1})
    with pytest.raises(vicinal.InvalidArgument, match="Set `task`"):
        local.train(name, frame[:200], "y")
    assert local.train(name, frame[:200], "y", task="regression").data_hash == model.data_hash


def test_typed_values_among_text_are_not_parsed_again(local, name, tmp_path):
    frame = pd.DataFrame({"x": [1.125, "2.400", "1,5"], "code": [1.125, "b", "c"], "y": list("abc")})
    frame.to_excel(tmp_path / "mixed.xlsx", index=False)
    frame.to_json(tmp_path / "mixed.json", orient="records")
    for data in (frame, frame.to_dict("records"), tmp_path / "mixed.xlsx", tmp_path / "mixed.json"):
        model = local.train(name, data, "y", params=EXACT)
        assert (stored(local, model), stored(local, model, "code")) == ([1.125, 2400, 1.5], ["1.125", "b", "c"])
        assert not local.neighbors(model, data, k=1).distances.any()


def test_a_time_after_a_date_keeps_its_hours(local, name):
    moments = [date(2026, 1, 1), datetime(2026, 1, 2, 10, 30)]
    for data in (
        {"x": moments, "y": list("ab")},
        pd.DataFrame({"x": pd.Series(moments, dtype=object), "y": list("ab")}),
    ):
        assert as_dates(stored(local, local.train(name, data, "y"))) == ["2026-01-01", "2026-01-02 10:30:00"]


def test_kept_columns_and_ids_come_back_as_given(local, name, file):
    path = file("x,version,size,key,y\n1,1.10,1.5,1.10,a\n2,1.1,2,1.1,b\n,,,,\n")
    model = local.train(name, path, "y", keep=["version", "size"], id_column="key")
    assert [stored(local, model, column) for column in ("key", "version", "size")] == [["1.1", "1.10"]] * 2 + [[2, 1.5]]


def test_integers_too_large_to_tell_apart_are_refused_or_kept_whole(local, name, file):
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


def test_polars_widest_integers_are_read(local, name):
    wide = pl.Series([1, 2**100, None], dtype=pl.Int128)
    model = local.train(name, pl.DataFrame({"x": wide, "z": wide, "y": list("abc")}), "y", keep=["z"])
    assert (stored(local, model), stored(local, model, "z")) == ([1, 2.0**100, None], ["1", str(2**100), None])


def test_an_alias_does_not_move_silently_to_a_version_that_reads_text_otherwise(local, name):
    table = {"day": ["03/04/2026", "05/04/2026"], "y": list("ab")}
    local.train(name, table, "y", date_order="dmy", alias="live")
    with pytest.raises(vicinal.FailedPrecondition, match="`date_order` of column 'day' changes from 'dmy' to 'mdy'"):
        local.set_alias(local.train(name, table, "y", date_order="mdy"), "live")


def test_a_long_cell_is_refused_quickly(local, name):
    local.train(name, {"x": [1.5, 2], "day": ["13/04/2026", "14/04/2026"], "y": list("ab")}, "y")
    for column in ("x", "day"):
        for text in ("1" * 10**6 + "x", "1," * 10**6, " 1" * 10**6):
            for queries in ({"x": 1, "day": None, column: text}, {"x": [1], "day": [None], column: [text]}):
                with pytest.raises(vicinal.InvalidArgument, match=f"'{column}', row 0"):
                    local.predict(name, queries)


@pytest.mark.parametrize(
    "spelling", ["%d/%m/%Y %H:%M:%S.%f", "%m/%d/%Y %-I:%M:%S %p", "%d.%m.%Y", "%d %b %Y %H:%M +0100"]
)
def test_a_long_column_of_dates_reads_as_pandas_reads_it(local, name, spelling):
    seconds = np.random.default_rng(0).integers(0, 2 * 10**12, 3000) / 1000
    texts = [None, "NA", *pd.to_datetime(seconds, unit="s").strftime(spelling)]
    moments = pd.to_datetime([None, None, *texts[2:]], format=spelling.replace("%-", "%").replace("+0100", "%z"))
    labels = np.arange(len(texts)) % 2
    assert local.train(name, {"x": texts}, labels).data_hash == local.train(name, {"x": moments}, labels).data_hash
