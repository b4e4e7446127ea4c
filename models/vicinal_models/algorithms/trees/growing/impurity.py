"""A node's rows, and the score by which its splits are compared.

A node's rows come in *runs*. A classifier has one run for each class that is present, and a row's weighted target is
its weight. Regression has a single run, and a row's weighted target is its weight times its residual from the mean.

Gini and squared error then share one formula. A side of a split scores `sum(run_sum ** 2) / weight`, over its runs. By
entropy, it scores `sum(x_log_x(run_sum)) - x_log_x(weight)`. A split's *score* is the sum for its sides, which is
scikit-learn's proxy for the improvement. Its *gain*, the weighted impurity that it removes, is its score less the
score of the unsplit node.
"""

from typing import NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.entropy import x_log_x
from vicinal_models.compute.jit import inline

# The score, and the gain, where no split is allowed.
NO_SPLIT = -np.inf
# A side's weight counts as at least this fraction of the node's, since rounding can leave it at 0.
MIN_WEIGHT_FRACTION = 1e-13


class NodeStatistics(NamedTuple):
    """What the search for a cut needs to know of a node."""

    # For each row. `weighted_targets` may be longer than the node.
    weighted_targets: Array
    weights: Array
    # For each run: the row at which it stops, and the sum of its weighted targets.
    run_stops: Array
    run_sums: Array
    total_weight: float
    is_regression: bool
    min_rows: int
    uses_entropy: bool
    x_log_x_table: Array


@inline
def run_start(node: NodeStatistics, run: int) -> int:
    return node.run_stops[run - 1] if run > 0 else 0


@inline
def run_term(run_sum: float, node: NodeStatistics) -> float:
    """Return what one run adds to the sum in a side's score."""
    if node.uses_entropy:
        return x_log_x(run_sum, node.x_log_x_table)
    return run_sum * run_sum


@inline
def side_score(terms: float, weight: float, node: NodeStatistics) -> float:
    """Return the score of one side, from its weight and the sum of its runs' terms."""
    if node.uses_entropy:
        return terms - x_log_x(weight, node.x_log_x_table)
    return terms / max(weight, MIN_WEIGHT_FRACTION * node.total_weight)


@inline
def unsplit_score(node: NodeStatistics) -> float:
    terms = 0.0
    for run_sum in node.run_sums:
        terms += run_term(run_sum, node)
    return side_score(terms, node.total_weight, node)


@inline
def perfect_score(node: NodeStatistics) -> float:
    """Return the score of a split that leaves no impurity."""
    if node.is_regression:
        score = 0.0
        for row in range(len(node.weights)):
            score += node.weighted_targets[row] ** 2 / node.weights[row]
        return score
    return 0.0 if node.uses_entropy else node.total_weight


@inline
def chance_gain(node: NodeStatistics) -> float:
    """Return about what each category gains by fitting noise: the node's impurity over its effective row count."""
    squared_weights = 0.0
    for weight in node.weights:
        squared_weights += weight**2
    return (perfect_score(node) - unsplit_score(node)) * squared_weights / node.total_weight**2
