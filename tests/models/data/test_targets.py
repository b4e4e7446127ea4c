"""The target column decides the task, and which rows are trained on."""

import numpy as np
import pytest

from tests.support.models import fit, neighbors
from tests.support.reading import EXACT
from vicinal_models.core.errors import InputError


@pytest.mark.parametrize(
    ("target", "task"),
    [
        (["a", "b", "c", "d"], "classification"),
        ([True, False, True, True], "classification"),
        ([0, 1, 1, 0], "classification"),
        ([0.0, 1.0, 1.0, None], "classification"),
        ([1.5, 2, 2, 2], "regression"),
        (list(range(0, 600, 3)) * 2, "regression"),
        (list(range(200)), "regression"),
        ([10, 20, 90], None),
        (list(range(30)) * 3, None),
        (list(range(200)) * 3, None),
    ],
)
def test_the_task_is_detected_from_the_target_or_the_caller_is_asked(target, task):
    table = {"x": np.arange(len(target)) / 7}
    if task:
        assert fit(table, target).record.task == task
    else:
        with pytest.raises(InputError, match="Set `task`"):
            fit(table, target)


def test_rows_with_no_target_are_left_out_and_the_others_keep_their_numbers():
    model = fit({"x": [0, 1, 2, 3], "c": list("pqqq"), "y": [None, "a", "", "b"]}, "y", params=EXACT)
    assert (model.record.rows, model.record.warnings[0].rows) == (2, 2)
    assert "2 of 4" in model.record.warnings[0].message
    assert neighbors(model, {"x": [0, 9], "c": ["q", "q"]}).ids.ravel().tolist() == [1, 3]
    assert model.record.columns[1].categories == ("q",)
