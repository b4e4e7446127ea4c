"""Columns of very small numbers are learned from as any others, or refused by name."""

import numpy as np
import pandas as pd
import pytest

from tests.support.models import fit, predict
from vicinal_models.algorithms.catalogue import ALGORITHMS
from vicinal_models.core.errors import InputError

POINTS = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
SUMS = (POINTS.a + POINTS.b).to_numpy()
CASES = [
    (name, task)
    for name, algorithm in ALGORITHMS.items()
    for task in algorithm.tasks
    if task in ("classification", "regression") and not algorithm.extra
]


@pytest.mark.parametrize(("algorithm", "task"), CASES)
def test_numbers_just_within_the_limit_are_learned(algorithm, task):
    points, target = POINTS * 1e-99, SUMS > 0 if task == "classification" else SUMS * 1e-99
    answers = predict(fit(points[:200], target[:200], algorithm=algorithm, task=task), points[200:])
    if task == "classification":
        assert np.mean(answers == target[200:]) > 0.8
    else:
        assert np.mean((answers * 1e99 - SUMS[200:]) ** 2) < 0.25 * SUMS.var()


@pytest.mark.parametrize(
    ("table", "column"),
    [
        (POINTS.assign(b=POINTS.b * 1e-150, y=SUMS > 0), "b"),
        (POINTS.assign(b=(POINTS.b * 1e-310).where(POINTS.a > 0), y=SUMS > 0), "b"),
        (POINTS.assign(b=[f"{value:.3f}e-150" for value in POINTS.b], y=SUMS > 0), "b"),
        (POINTS.assign(b=[1, *POINTS.b[1:] * 1e-150], y=[None, *SUMS[1:]]), "b"),
        (POINTS.assign(b=[[[value, value * 1e-150]] for value in POINTS.b], y=SUMS > 0), "b"),
        (POINTS.assign(y=SUMS * 1e-150), "y"),
    ],
    ids=["feature", "subnormal", "text", "beside an unused row", "channel", "target"],
)
def test_a_column_below_the_limit_is_refused(table, column):
    with pytest.raises(InputError, match=rf"'{column}' differ by at most .* limit of 1e-100") as refusal:
        fit(table, "y")
    assert refusal.value.column == column


def test_a_few_tiny_values_and_tiny_constants_do_no_harm():
    table = POINTS.assign(b=POINTS.b.mask(POINTS.index < 9, POINTS.b * 1e-150), same=1e-150)
    model = fit(table, SUMS > 0, algorithm="logistic")
    assert np.mean(predict(model, table) == (SUMS > 0)) > 0.95
    assert len(predict(model, table * 1e-150)) == len(table)
