"""Gradient boosting."""

import lightgbm
import numpy as np
import pytest

from tests.support.models import fit, predict
from tests.support.trees import mixed_table
from vicinal_models.algorithms.trees.boosting import Boosting, BoostingParameters
from vicinal_models.algorithms.trees.boosting_lightgbm import convert_trees
from vicinal_models.core.schema import Column
from vicinal_models.core.table import Table
from vicinal_models.core.task import REGRESSION, Classification


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_converted_trees_match_lightgbm(classes):
    cells, target = mixed_table(3000)
    queries, _ = mixed_table(700, seed=1)
    target = np.digitize(target, [0.5, 1.5][: classes - 1]) if classes else target
    objective = {0: "regression", 2: "binary", 3: "multiclass"}[classes]
    options = {"objective": objective, "num_class": 3 if classes == 3 else 1, "min_data_per_group": 10, "verbosity": -1}
    booster = lightgbm.train(options, lightgbm.Dataset(cells, target, categorical_feature=[2, 3]), 30)
    columns = [Column(name=name, kind="numeric") for name in "ab"]
    columns += [
        Column(name=f"c{count}", kind="categorical", categories=tuple(map(str, range(count)))) for count in (6, 50)
    ]
    trees, _ = convert_trees(booster.dump_model(), columns)
    assert len(trees.categories)
    task = Classification(tuple(range(classes))) if classes else REGRESSION
    ours = Boosting(BoostingParameters(), columns, task, trees.to_state())
    for batch in (queries, queries[:3], queries[~np.isnan(queries).any(axis=1)]):
        estimate = ours.predict(Table(columns, batch), task.has_classes)
        found = estimate.probabilities if task.has_classes else estimate.values
        if classes == 2:
            found = found[:, 1]
        assert found == pytest.approx(booster.predict(batch), abs=1e-9)


def test_boosting_stops_early_and_handles_a_large_target_offset():
    cells, target = mixed_table(2000)
    plain, far = (fit(cells, target + offset, algorithm="boosting") for offset in (0, 1e9))
    curve = plain.record.details["learning_curve"]
    assert 20 < plain.record.params["trees"] < curve["step"][-1] < 2000
    queries, truth = mixed_table(2000, seed=1)
    assert np.std(predict(far, queries) - truth) == pytest.approx(np.std(predict(plain, queries) - truth), rel=0.03)
    assert np.mean(predict(far, queries) - truth) == pytest.approx(1e9, abs=0.1)
