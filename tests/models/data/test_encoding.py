"""The encoder matches a table's columns to the model's, and reads equal values alike in every form."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest

from tests.support.models import fit, neighbors, predict, raw
from tests.support.reading import EXACT
from vicinal_models.core.errors import InputError
from vicinal_models.core.schema import Column
from vicinal_models.serving.predicting import predict_rows


@pytest.mark.parametrize("kind", ["numeric", "categorical", "ordinal"])
def test_a_number_is_the_same_value_in_every_type_and_form(kind):
    model = fit({"x": [1, 2, 3]}, list("abc"), params=EXACT, column_types={"x": Column(name="x", kind=kind)})
    for queries in ([{"x": 2.0}], [{"x": "2"}], [{"x": "2.0"}], {"x": [2.0]}, np.array([[2]]), np.full((600, 1), 2.0)):
        found = neighbors(model, queries)
        assert (found.ids[0, 0], found.distances[0, 0], found.warnings) == (1, 0, [])
    assert not predict_rows(model, raw([{"x": None}]), False).warnings


def test_an_ordinal_is_encoded_by_its_rank():
    size = Column(name="size", kind="ordinal", categories=("S", "M", "L", "XL"))
    model = fit({"size": ["XL", "S", "L"]}, list("abc"), params=EXACT, column_types={"size": size})
    assert neighbors(model, {"size": ["S"]}, 3).distances.tolist() == [[0, 2, 3]]
    with pytest.raises(InputError, match=r"'size', row 1 .*'XXL' is not in the column's order"):
        fit({"size": ["S", "XXL"]}, list("ab"), column_types={"size": size})


def test_a_timestamp_is_the_same_in_every_form_and_time_zone():
    noon = datetime(2026, 3, 1, 12, 0, 0, 250_000, tzinfo=UTC)
    model = fit({"t": [noon, noon + timedelta(days=1)]}, list("ab"), params=EXACT)
    in_other_zone = noon.astimezone(timezone(timedelta(hours=5)))
    for timestamp in (noon, in_other_zone, noon.replace(tzinfo=None), in_other_zone.isoformat(), noon.timestamp()):
        for queries in ([{"t": timestamp}], {"t": [timestamp]}):
            assert neighbors(model, queries, 2).distances.tolist() == [[0, 86400]]


def test_columns_match_by_name_and_unnamed_ones_by_position():
    model = fit({"width": [0, 9], "age": [9, 0]}, ["narrow", "wide"], params=EXACT)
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
    assert [(column.name, column.kind) for column in model.record.columns] == [("x", "numeric")]
    assert neighbors(model, {"x": [0]}, 3).ids.tolist() == [sorted(ids)]
    assert predict_rows(model, raw([{"x": 0, "key": ids[0]}]), False).ids == ids[:1]


def test_the_data_hash_depends_on_the_values_and_not_on_their_types():
    def data_hash(table):
        return fit(table, "y").record.data_hash

    table = {"x": [1, 2], "c": ["p", "q"], "y": ["a", "b"]}
    retyped = pa.table(table | {"x": [1.0, 2.0], "c": pa.array(["p", "q"]).dictionary_encode()})
    assert data_hash(retyped) == data_hash(table)
    assert data_hash(table | {"x": [1, 3]}) != data_hash(table)
