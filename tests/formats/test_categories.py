"""Which text is a category, and which spellings are the same category."""

import pytest

from tests.support.reading import EXACT, column_file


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
def test_text_that_only_resembles_a_number_or_a_date_is_a_category(local, name, file, texts):
    model = local.train(name, column_file(file, texts * 2), "y")
    assert (model.schema["x"].type, model.schema["x"].categories) == ("categorical", sorted(texts))


@pytest.mark.parametrize("variant", ["North", "NORTH", "\uff4e\uff4f\uff52\uff54\uff48", " north\xa0", "north."])
def test_another_spelling_is_the_same_category_and_the_same_class(local, name, variant):
    clean = ["north", "north", "north", "south"]
    dirty = [variant, "north", "north", "south"]
    clean_model = local.train(name, {"x": clean, "y": clean}, "y", params=EXACT)
    dirty_model = local.train(name, {"x": dirty, "y": dirty}, "y", params=EXACT)
    assert dirty_model.data_hash == clean_model.data_hash
    assert [warning.column for warning in dirty_model.warnings if warning.code == "merged_values"] == ["y", "x"]
    assert local.evaluate(clean_model, {"x": [variant, "South"], "y": [variant, "SOUTH"]}).metrics["accuracy"] == 1

    updated = local.add_rows(name, {"X": [variant, "East", "east"], "y": [variant, "East", "east"]})
    assert updated.schema["x"].categories == ["north", "south", "East"]
    assert updated.classes == ["East", "north", "south"]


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
