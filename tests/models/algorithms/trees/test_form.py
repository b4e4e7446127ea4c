"""The stored form, its pruning and its predictor, on trees that no algorithm grew."""

import numpy as np
import pytest

from vicinal_models.algorithms.trees.form.pruning import prune
from vicinal_models.algorithms.trees.form.stored import LEFT, NO_RULE, RIGHT, Trees
from vicinal_models.algorithms.trees.form.writer import TreeWriter
from vicinal_models.algorithms.trees.prediction.contributions import path_contributions
from vicinal_models.algorithms.trees.prediction.predictor import TreePredictor
from vicinal_models.compute.tiles import to_rows
from vicinal_models.core.schema import Column


def columns_with(category_count):
    categories = tuple(map(str, range(category_count)))
    return [Column(name="x", kind="numeric"), Column(name="kind", kind="categorical", categories=categories)]


def two_splits():
    """Return a tree that gives 1 if x <= 0 or missing, and otherwise 2 for category 0 and 6 for category 2."""
    writer = TreeWriter()
    writer.add_numeric_split(0, 0.0, LEFT)
    writer.add_value_leaf(1.0, weight=4)
    writer.add_categorical_split(1, [0], [2], NO_RULE)
    writer.add_value_leaf(2.0, weight=3)
    writer.add_value_leaf(6.0, weight=1)
    return writer.finish()


@pytest.mark.parametrize("category_count", [3, 300], ids=["bitmap", "list"])
@pytest.mark.parametrize("copies", [1, 30], ids=["walked", "swept"])
def test_rows_follow_the_rules_and_stop_where_there_is_none(category_count, copies):
    columns = columns_with(category_count)
    trees = Trees.load(Trees.concatenate([two_splits()] * 2).to_state(), columns, class_count=0)
    rows = np.tile([[0, 2], [np.nan, 2], [1, 0], [1, 2], [1, 1], [1, np.nan]], (copies, 1))
    sums = to_rows(TreePredictor(trees, columns).sum_trees(rows), len(rows))
    assert (sums[:, 0] / 2).tolist() == [1, 1, 2, 6, 3, 3] * copies


def test_each_tree_of_a_round_adds_to_its_own_output():
    writer = TreeWriter()
    for low, high in [(1, 2), (10, 20), (100, 200), (1000, 2000)]:
        writer.add_numeric_split(0, 0.0, RIGHT)
        writer.add_value_leaf(low, weight=1)
        writer.add_value_leaf(high, weight=1)
    predictor = TreePredictor(writer.finish(), columns_with(3), trees_per_round=2)
    sums = predictor.sum_trees(np.array([[-1.0, 0], [1, 0]]))
    assert to_rows(sums, 2).tolist() == [[101, 1010], [202, 2020]]


def test_contributions_are_the_changes_in_value_along_the_path():
    predictor = TreePredictor(two_splits(), columns_with(3))
    contributions = path_contributions(predictor, np.array([[-1.0, 2], [1, 2], [1, 1]]), outputs=np.zeros(3))
    assert contributions.tolist() == [[-1, 0, 2], [1, 3, 2], [1, 0, 2]]


@pytest.mark.parametrize(
    ("gains", "alpha", "leaf_values"),
    [([5, 2], 1, [1, 2, 6]), ([5, 2], 3, [1, 3]), ([5, 2], 6, [2]), ([1, 9], 3, [1, 2, 6])],
)
def test_pruning_keeps_the_subtrees_that_gain_more_than_they_cost(gains, alpha, leaf_values):
    columns = columns_with(3)
    pruned = prune(two_splits(), columns, np.array(gains, float), float(alpha))
    tree = Trees.load(pruned.tree.to_state(), columns, class_count=0)
    assert tree.values.tolist() == leaf_values
    assert tree.weights.sum() == 8
