"""A column's format is stored in the version, and every later call reads by it."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import vicinal
from tests.support.reading import EXACT, stored


def test_every_call_reads_every_form_of_table_by_the_stored_format(client, name, file):
    rows = "2.400\t13/04/2026\t1.000,5\n1,5\t01/02/2026\t7,25\n"
    model = client.train(name, file("x\tday\ty\n" + rows), "y", params=EXACT)
    assert model.target_format == {"decimal": ",", "grouping": "."}
    row = {"x": "2.400", "day": "03/04/2026", "y": "1.000"}
    expected = client.neighbors(model, {"x": 2400, "day": date(2026, 4, 3)}, k=2).distances
    frame = pd.DataFrame([row])
    forms = [row, frame, pl.DataFrame([row]), pa.table(frame), frame.astype("category"), [["2.400", "03/04/2026"]]]
    for data in [*forms, file("x\tday\ty\n2.400\t03/04/2026\t1.000\n")]:
        assert np.array_equal(client.neighbors(model, data, k=2).distances, expected)
        assert client.explain(model, data).neighbors[0][0]["distance"] == expected[0, 0]
    assert client.evaluate(model, frame).metrics["mae"] == 0.5
    added = client.add_rows(model, frame)
    assert [stored(client, added, column)[2] for column in row] == [2400, "2026-04-03T00:00:00.000000Z", 1000]


def test_typed_values_among_text_are_not_parsed_again(local, name, tmp_path):
    frame = pd.DataFrame({"x": [1.125, "2.400", "1,5"], "code": [1.125, "b", "c"], "y": list("abc")})
    frame.to_excel(tmp_path / "mixed.xlsx", index=False)
    frame.to_json(tmp_path / "mixed.json", orient="records")
    for data in (frame, frame.to_dict("records"), tmp_path / "mixed.xlsx", tmp_path / "mixed.json"):
        model = local.train(name, data, "y", params=EXACT)
        assert (stored(local, model), stored(local, model, "code")) == ([1.125, 2400, 1.5], ["1.125", "b", "c"])
        assert not local.neighbors(model, data, k=1).distances.any()


def test_kept_columns_and_ids_come_back_as_given(local, name, file):
    path = file("x,version,size,key,y\n1,1.10,1.5,1.10,a\n2,1.1,2,1.1,b\n,,,,\n")
    model = local.train(name, path, "y", keep=["version", "size"], id_column="key")
    assert stored(local, model, "key") == ["1.1", "1.10"]
    assert stored(local, model, "version") == ["1.1", "1.10"]
    assert stored(local, model, "size") == [2, 1.5]


def test_an_alias_does_not_move_silently_to_a_version_that_reads_text_differently(local, name):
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
