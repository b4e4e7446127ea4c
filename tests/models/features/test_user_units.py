"""Points of a design matrix, shown in the user's own columns and units."""

import pytest

from tests.support.models import fit


@pytest.mark.parametrize("scale", ["standard", "minmax", "shared", "none"])
def test_a_prototype_shows_the_value_of_a_constant_column(scale):
    data = {"x": [0.0, 1.0, 10.0, 11.0], "constant": [7.0] * 4, "y": ["a", "a", "b", "b"]}
    model = fit(data, "y", algorithm="kmeans_prototypes", params={"prototypes": 1, "scale": scale})
    rows = [prototype["row"] for prototype in model.record.details["prototypes"]]
    assert rows == [pytest.approx({"x": 0.5, "constant": 7}), pytest.approx({"x": 10.5, "constant": 7})]
