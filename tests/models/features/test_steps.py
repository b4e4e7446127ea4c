"""Feature steps, shown with toy steps in front of real algorithms."""

import numpy as np
import pandas as pd
import pytest

from tests.support.models import assert_damage_is_refused, fit, packed, predict, raw
from vicinal_models.algorithms.catalogue import ALGORITHMS
from vicinal_models.algorithms.linear.regression import Linear
from vicinal_models.algorithms.trees.cart import Cart
from vicinal_models.core.errors import NewerFormat
from vicinal_models.core.schema import Column
from vicinal_models.core.state import stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.features.steps import FeatureStep, FittedStep
from vicinal_models.serving.explaining import explain
from vicinal_models.serving.model import Model

ROWS = 200
POINTS = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 2)), columns=["a", "b"])
PARABOLA = (POINTS.a**2 + POINTS.b).to_numpy()
NOISE = np.random.default_rng(1).normal(size=ROWS)


class FromFirstColumn(FeatureStep):
    """A step that appends one column, which it makes from the first."""

    def __init__(self, columns, state):
        self.output_columns = [*columns, Column(name=self.name, kind="numeric")]
        self.sources = np.array([*range(len(columns)), 0])

    def append(self, table, values):
        return Table(self.output_columns, np.column_stack([table.values, values]))


class Square(FromFirstColumn):
    """Appends the squared distance from the training mean."""

    name = "square"

    @classmethod
    def fit(cls, table, target, context):
        return FittedStep({"mean": table.values[:, :1].mean(axis=0)})

    def __init__(self, columns, state):
        super().__init__(columns, state)
        self.mean = stored_numbers(state, "mean", 1)

    def transform(self, table):
        return self.append(table, (table.values[:, 0] - self.mean) ** 2)


class Recall(FromFirstColumn):
    """Appends the target of the training row with the same value, or else 0. It leaks all that it was fitted on."""

    name = "recall"

    @classmethod
    def fit(cls, table, target, context):
        return FittedStep({"keys": table.values[:, 0].copy(), "targets": target.values})

    def __init__(self, columns, state):
        super().__init__(columns, state)
        self.targets = dict(zip(state["keys"], state["targets"], strict=True))

    def transform(self, table):
        return self.append(table, [self.targets.get(key, 0.0) for key in table.values[:, 0]])


class OutOfFoldRecall(Recall):
    """Gives each training row what it would have recalled without that row, which is nothing."""

    @classmethod
    def fit(cls, table, target, context):
        state = super().fit(table, target, context).state
        return FittedStep(state, out_of_fold=cls(table.columns, state).append(table, np.zeros(len(table))))


class Idle(Square):
    """Finds nothing to do."""

    name = "idle"

    @classmethod
    def fit(cls, table, target, context):
        return None


@pytest.fixture
def with_steps(monkeypatch):
    """A function that lists an algorithm behind some steps in the catalogue, and returns its name there."""

    def register(algorithm, *steps):
        class Toy(algorithm):
            """An algorithm with feature steps."""

            name = "toy"
            feature_steps = steps

        monkeypatch.setitem(ALGORITHMS, Toy.name, Toy)
        return Toy.name

    return register


def test_a_step_is_stored_and_applied_to_new_rows(with_steps):
    model = fit(POINTS, PARABOLA, algorithm=with_steps(Linear, Idle, Square))
    assert [column.name for column in model.record.columns] == ["a", "b"]
    assert list(model.record.details["coefficients"]) == ["a", "b", "square"]
    assert list(model.features.state) == ["square"]
    assert predict(model, {"a": [10.0], "b": [3.0]}) == pytest.approx([103])


def test_each_fold_fits_the_step_without_its_held_out_rows(with_steps):
    fitted_rows = []

    class CountingRecall(Recall):
        @classmethod
        def fit(cls, table, target, context):
            fitted_rows.append(len(table))
            return super().fit(table, target, context)

    model = fit(POINTS, NOISE, algorithm=with_steps(Linear, CountingRecall), validation=4)
    assert sorted(fitted_rows) == [150, 150, 150, 150, ROWS]
    assert predict(model, POINTS) == pytest.approx(NOISE)
    assert model.record.metrics["rmse"] > 0.9 * NOISE.std()


def test_a_search_does_not_leak_into_its_held_out_rows(with_steps):
    # A leak would favour no penalty, which copies the recalled target. Without one, the mean is the better guess.
    model = fit(POINTS, NOISE + 5, algorithm=with_steps(Linear, Recall), params={"l2": [0, 1e9]})
    assert model.record.params["l2"] == 1e9


def test_the_algorithm_trains_on_the_out_of_fold_rows_of_a_step(with_steps):
    model = fit(POINTS, NOISE, algorithm=with_steps(Linear, OutOfFoldRecall))
    assert model.record.details["coefficients"]["recall"] == pytest.approx(0)


def test_a_damaged_step_is_refused(with_steps):
    assert_damage_is_refused(*packed(POINTS, PARABOLA, algorithm=with_steps(Linear, Square)))


def test_a_stored_step_that_is_unknown_here_asks_for_an_upgrade(with_steps):
    manifest, segments = packed(POINTS, PARABOLA, algorithm=with_steps(Linear, Square))
    with_steps(Linear)
    with pytest.raises(NewerFormat, match="no feature step 'square'"):
        Model.load(manifest, segments.__getitem__)


@pytest.mark.parametrize(("algorithm", "method"), [(Linear, "evidence"), (Cart, "paths")])
def test_contributions_come_back_in_the_user_s_columns(with_steps, algorithm, method):
    model = fit(POINTS, (POINTS.a**2).to_numpy(), algorithm=with_steps(algorithm, Square))
    explained = explain(model, raw({"a": [2.0, -2.0], "b": [1.0, 0.0]}))
    assert explained.method == method
    assert explained.inputs().column_names == ["a", "b"]
    assert explained.contributions.sum(axis=1) == pytest.approx(explained.answers)
    of_a, of_b, _base = explained.contributions.T
    assert of_a == pytest.approx([3, 3], abs=0.7)
    assert of_b == pytest.approx([0, 0], abs=0.3)
