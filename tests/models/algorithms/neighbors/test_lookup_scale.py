"""How a lookup scales columns that are in different units."""

import numpy as np
import pandas as pd
import pytest

import vicinal
from tests.support.models import fit, neighbors
from vicinal_models.core.errors import InputError

RNG = np.random.default_rng(0)
HOMES = pd.DataFrame(
    {
        "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(0, 200, 3000), "D"),
        "bedrooms": RNG.integers(1, 6, 3000),
        "area": RNG.normal(1500, 400, 3000),
        "postcode": RNG.choice([f"N{district}" for district in range(20)], 3000),
    }
)
NUMBERS = HOMES[["bedrooms", "area"]]


def test_mixed_kinds_are_standardised():
    model = fit(HOMES, None)
    nearest = HOMES.iloc[neighbors(model, HOMES, 2).ids[:, 1]].reset_index(drop=True)
    shared = (nearest == HOMES).mean()
    assert model.record.params["scale"] == "standard"
    assert shared.postcode > 0.95 and shared.bedrooms > 0.8 and shared.sold < 0.1
    with pytest.raises(InputError, match="scaled by default"):
        neighbors(model, HOMES, radius=1)


@pytest.mark.parametrize("params", [{}, {"metric": "manhattan"}, {"column_weights": {"area": 2}}])
def test_named_columns_with_uneven_deviations_need_a_scale(local, name, params):
    for table in (NUMBERS, NUMBERS.set_axis(["x1", "area"], axis=1)):
        with pytest.raises(vicinal.InvalidArgument, match=rf"'area' .* '{table.columns[0]}' .*`scale`") as refusal:
            local.train(name, table, None, params=params)
        assert refusal.value.column == "area"
    for scale in ("standard", "none"):
        assert local.train(name, NUMBERS, None, params=params | {"scale": scale}).params["scale"] == scale


@pytest.mark.parametrize(
    ("table", "params"),
    [
        (NUMBERS.to_numpy(), {}),
        (pd.DataFrame(NUMBERS.to_numpy()), {}),
        (NUMBERS.assign(area=NUMBERS.area / 10, floors=1), {}),
        (NUMBERS, {"column_weights": {"area": 0.01}}),
        (NUMBERS, {"metric": "mahalanobis"}),
        (HOMES[["sold"]], {}),
        (HOMES, {"scale": "none"}),
    ],
)
def test_other_lookups_keep_their_units(local, name, table, params):
    assert local.train(name, table, None, params=params).params["scale"] == "none"


def test_added_rows_may_have_uneven_deviations(local, name):
    local.train(name, {"east": [0, 1], "north": [0, 1]}, None)
    assert local.add_rows(name, {"east": [0, 5000], "north": [0, 1]}).rows == 4
