"""Training detects each column's kind, and leaves out the columns that are empty or only identifiers."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from tests.support.models import fit


def kinds_by_name(model):
    return {column.name: column.kind for column in model.record.columns}


def warning_codes_and_columns(model):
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
def test_a_columns_kind_is_detected_from_its_values(values, kind):
    assert kinds_by_name(fit({"x": values}, list("abc"))) == {"x": kind}


def test_identifier_columns_are_left_out_unless_named_as_features(public):
    titanic = public("titanic")
    assert warning_codes_and_columns(fit(titanic, "target")) == [
        ("identifier_column", "PassengerId"),
        ("identifier_column", "Name"),
    ]
    assert list(kinds_by_name(fit(titanic, "target", features=["Name", "PassengerId"]))) == ["Name", "PassengerId"]


def test_a_column_that_only_looks_like_an_identifier_is_kept():
    rng = np.random.default_rng(0)
    table = {"paid": rng.choice(9999, 50, replace=False), "store_id": np.arange(50) % 5, "customerid": np.arange(50)}
    assert list(kinds_by_name(fit(table, ["a", "b"] * 25))) == ["paid", "store_id"]
    upper_case = {column.upper(): values for column, values in table.items()}
    assert list(kinds_by_name(fit(upper_case, ["a", "b"] * 25))) == ["PAID", "STORE_ID"]
    assert list(kinds_by_name(fit({"tree": ["oak", "elm", "fir"]}, list("abc")))) == ["tree"]


def test_an_empty_column_is_left_out():
    model = fit({"x": [1, 2], "none": [None, None], "nan": [np.nan] * 2, "blank": ["", ""]}, list("ab"))
    assert warning_codes_and_columns(model) == [("empty_column", column) for column in ("none", "nan", "blank")]
