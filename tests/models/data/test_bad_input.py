"""Training refuses bad data and bad options with an error that says what is wrong, and where."""

import numpy as np
import pytest

from tests.support.models import fit
from vicinal_models.core.errors import InputError
from vicinal_models.core.schema import Column


@pytest.mark.parametrize(
    ("table", "options", "message", "column", "row"),
    [
        ({"x": [1.0, np.inf]}, {}, "inf is infinite", "x", 1),
        ({"x": [1e200, 1.0]}, {}, r"1e\+200 is beyond", "x", 0),
        ({"x": [1.5, "oops"]}, {}, "'oops' is not a number", "x", 1),
        ({"x": ["a", "b"]}, {"column_types": {"x": Column(name="x", kind="numeric")}}, "'a' is not a number", "x", 0),
        ({"x": ["2026-01-01", "2026-13-01"]}, {}, "'2026-13-01' is not a date", "x", 1),
        ({"x": ["01/02/2024", "03/04/2024"]}, {}, "looks like a date", "x", 0),
        ({"x": ["$1,200", "$900"]}, {}, "not a plain number", "x", 0),
        ({"x": [[1], [2]]}, {}, "holds 'list", "x", None),
        ({"x": [1, 2], "y": [1.5, np.inf]}, {}, "infinite", "y", 1),
        ({"x": [1, 2], "y": [1, "a"]}, {}, "mixes text", "y", 1),
        ({"x": [1, 2], "y": [None, None]}, {}, "No row has a value", "y", None),
        ({"x": [1, 2]}, {"task": "regression"}, "'a' is not a number", "y", 0),
        ({"x": [1, 2], "key": [7, 7]}, {"id_column": "key"}, "also the id of row 0", "key", 1),
        ({"x": [1, 2], "key": [7, None]}, {"id_column": "key"}, "no id", "key", 1),
        ({"width": [1, 2]}, {"features": ["widht"]}, "Did you mean 'width'", "widht", None),
        ({"x": [1, 2]}, {"features": ["x", "y"]}, "is the target", "y", None),
        ({}, {}, "no column to learn from", None, None),
        ({"x": [], "y": []}, {}, "no rows", None, None),
        ({"x": [1, 2]}, {"params": {"weight": "distance"}}, "Did you mean 'weights'", None, None),
        ({"x": [1, 2]}, {"params": {"k": 0}}, "'k' cannot be 0", None, None),
        ({"x": [1, 2]}, {"params": {"k": True}}, "'k' cannot be True", None, None),
        ({"x": [1, 2]}, {"params": {"metric": "euclid"}}, "'euclidean'", None, None),
        ({"x": [1, 2]}, {"algorithm": "KNN"}, "Did you mean 'knn'", None, None),
        ({"x": [1, 2]}, {"validation": 1.5}, "`validation` cannot be 1.5", None, None),
        ({"x": [1, 2]}, {"validation": 3}, "too few rows", None, None),
    ],
)
def test_the_error_names_the_cause_the_column_and_the_row(table, options, message, column, row):
    with pytest.raises(InputError, match=message) as caught:
        fit({"y": ["a", "b"], **table}, "y", **options)
    assert (caught.value.column, caught.value.row) == (column, row)
