"""A tree's rules and Graphviz text."""

import re

import pandas as pd

from tests.support.data import PENGUINS
from tests.support.models import predict
from tests.support.trees import fit_tree, noisy_table


def test_rules_use_the_names_in_the_data_and_agree_with_predictions():
    birds = pd.read_csv(PENGUINS).dropna()
    model = fit_tree(birds, "species")
    covered = 0
    for rule in model.record.details["rules"]:
        conditions, label, count = re.fullmatch(
            r"if (.*) then species = '(\w+)' \(100% of (\d+) rows?\)", rule
        ).groups()
        rows = birds.query(conditions.replace(" = ", " == ").replace("{", "[").replace("}", "]"))
        assert set(predict(model, rows)) == {label} and len(rows) == int(count)
        covered += len(rows)
    assert covered == len(birds)


def test_timestamps_are_shown_as_dates_and_graphviz_labels_are_escaped():
    data = {"t": pd.to_datetime(["2020-01-01", "2020-01-03", None]), 'a"\\N': [1, 1, 1], "y": ['"]&lt;\n', "b", "b"]}
    details = fit_tree(data, "y").record.details
    assert details["rules"][1].startswith("if (t > 2020-01-02T00:00:00.000000Z or missing) then y = 'b'")
    assert r'''label="y = '\"]&amp;lt;\\n'\n100% of 1 row"''' in details["graphviz"]


def test_a_large_tree_shows_its_heaviest_branches():
    details = fit_tree(*noisy_table(3000)).record.details
    assert (details["leaves"], len(details["rules"])) == (3000, 500) and "splits further" in "".join(details["rules"])
