"""A model's metrics come from rows that it was not fitted on."""

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support.models import fit


def test_metrics_come_from_held_out_rows_with_scaling_fitted_on_the_others():
    rng = np.random.default_rng(0)
    points = rng.standard_cauchy((20, 3))
    targets = rng.normal(size=20)
    pipeline = make_pipeline(StandardScaler(), KNeighborsRegressor(3))
    errors = cross_val_predict(pipeline, points, targets, cv=LeaveOneOut()) - targets
    metrics = fit(points, targets, params={"k": 3}, validation="auto").record.metrics
    assert metrics["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert metrics["r2"] == pytest.approx(1 - np.mean(errors**2) / targets.var())


@pytest.mark.parametrize("validation", ["auto", 0.3, 4])
def test_noise_scores_at_chance_although_one_neighbour_memorises_every_row(validation):
    rng = np.random.default_rng(0)
    model = fit(rng.normal(size=(3000, 3)), np.sort(rng.integers(0, 2, 3000)), params={"k": 1}, validation=validation)
    assert 0.43 < model.record.metrics["accuracy"] < 0.57
    assert model.record.rows == 3000


def test_a_table_too_small_to_validate_still_trains():
    model = fit({"x": [1, 2]}, list("ab"), params={"k": 2}, validation="auto")
    assert model.record.metrics == {}
    assert [(warning.code, warning.column) for warning in model.record.warnings] == [("not_validated", None)]
