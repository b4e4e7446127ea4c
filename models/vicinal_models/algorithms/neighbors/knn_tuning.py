"""What k-NN estimates from its own training rows: k, the bandwidth, column weights, and bounds on the Bayes error."""

import math
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.algorithms.neighbors import column_weights
from vicinal_models.algorithms.neighbors.instance_based import InstanceBased
from vicinal_models.algorithms.neighbors.knn_parameters import KnnParameters
from vicinal_models.algorithms.neighbors.leave_one_out import leave_one_out_scores
from vicinal_models.algorithms.neighbors.sampling import canonical_order, canonical_sample
from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.objective import Score, as_curves, best_index
from vicinal_models.core.state import State
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import evenly_spaced
from vicinal_models.evaluation.candidate_scores import score_candidates
from vicinal_models.evaluation.classification_objective import ClassificationObjective

KnnPredictor = InstanceBased[KnnParameters]

_LARGEST_AUTO_K = 30
# Each row that is left out to choose k holds answers for every k, and perhaps for every class.
_MAX_ANSWERS_FOR_K = 2**24
_MIN_ROWS_FOR_K = 1000
_MAX_ROWS_FOR_K = 20_000

_ROWS_FOR_BANDWIDTH = 1000
_BANDWIDTH_NEIGHBOR = 5

_ROWS_FOR_MUTUAL_INFORMATION = 100_000
_ROWS_FOR_WEIGHT_SEARCH = 2000
# The loss over a few k is smoother than that of any one, and so misleads the search less.
_KS_FOR_WEIGHT_SEARCH = (3, 5, 9, 15)

_ROWS_FOR_ERROR_BOUNDS = 2000


class KCurve(NamedTuple):
    """The cross-validated score of each k that was tried."""

    ks: list[int]
    scores: list[Score]
    # The size of the sample.
    rows: int

    def best_k(self) -> int:
        return self.ks[best_index(self.scores)]

    def to_details(self) -> dict[str, Any]:
        return {"k": self.ks, **as_curves(self.scores), "rows": self.rows}


def score_each_k(
    predictor: KnnPredictor, params: KnnParameters, table: Table, target: Target, context: Context
) -> KCurve:
    """Score each k from 1 to 30 under the weights of `params`. The predictor holds the rows of `table`."""
    ks = list(range(1, min(_LARGEST_AUTO_K, len(table) - 1) + 1))
    answers_per_k = target.task.output_count if context.objective.needs_scores else 1
    affordable_rows = _MAX_ANSWERS_FOR_K // (len(ks) * answers_per_k)
    sample = canonical_sample(table, target, min(_MAX_ROWS_FOR_K, max(affordable_rows, _MIN_ROWS_FOR_K)))
    if not target.has_groups_or_times:
        rules = [params.voting_rule(k) for k in ks]
        scores = leave_one_out_scores(predictor, table, target, sample, rules, context.objective)
        return KCurve(ks, scores, len(sample))

    # Leaving out one row would leave its group, or its future, to answer for it.
    candidates = [params.model_copy(update={"k": k}) for k in ks]
    results = score_candidates(type(predictor), candidates, table, target, context)
    score_by_k = {k: result for k, result in zip(ks, results, strict=True) if isinstance(result, Score)}
    return KCurve(list(score_by_k), list(score_by_k.values()), len(sample))


def default_bandwidth(predictor: KnnPredictor, table: Table, target: Target) -> float:
    """Return the median distance from a training row to its fifth neighbour, among those that are above 0."""
    sample = canonical_sample(table, target, _ROWS_FOR_BANDWIDTH)
    points = predictor.space.to_points(table.values[sample])
    # A row's nearest is itself.
    k = min(_BANDWIDTH_NEIGHBOR + 1, len(table))
    distances = predictor.neighbors.nearest(points, k).distances[:, -1]
    usable = distances[(distances > 0) & np.isfinite(distances)]
    return float(np.median(usable)) if len(usable) > 0 else 1.0


def with_learned_column_weights(
    algorithm: type[KnnPredictor], params: KnnParameters, state: State, table: Table, target: Target, context: Context
) -> KnnParameters:
    """Return the parameters with the way to learn the column weights replaced by the weights themselves."""

    def with_weights(weights: Array) -> KnnParameters:
        by_name = {column.name: float(weight) for column, weight in zip(table.columns, weights, strict=True)}
        return params.model_copy(update={"column_weights": by_name})

    order = canonical_order(table, target)
    large_sample = evenly_spaced(order, _ROWS_FOR_MUTUAL_INFORMATION)
    informed_weights = column_weights.by_mutual_information(table.take(large_sample), target.take(large_sample))
    if params.column_weights == "mutual_information" or target.record_count() < 2:
        return with_weights(informed_weights)

    sample = evenly_spaced(order, _ROWS_FOR_WEIGHT_SEARCH)
    sample_table = table.take(sample)
    sample_target = target.take(sample)
    all_rows = np.arange(len(sample))
    ks = sorted({min(k, len(sample) - 1) for k in _KS_FOR_WEIGHT_SEARCH})
    rules = [params.voting_rule(k) for k in ks]

    def loss(weights: Array) -> float:
        trial_params = with_weights(weights).model_copy(update={"index": "kdtree"})
        predictor = algorithm.predictor(Fitted(trial_params, state, {}), sample_table, sample_target)
        scores = leave_one_out_scores(predictor, sample_table, sample_target, all_rows, rules, context.objective)
        return sum(score.loss for score in scores)

    start = min(informed_weights, np.ones(len(informed_weights)), key=loss)
    return with_weights(column_weights.by_coordinate_descent(start, loss, context.report))


def cover_hart_bounds(predictor: KnnPredictor, table: Table, target: Target) -> dict[str, Any]:
    """Estimate the error of 1-NN, and the bounds that it puts on the Bayes error.

    With c classes and a Bayes error of B, the error of 1-NN tends to between B and B (2 - B c / (c - 1)) as the rows
    grow without limit (Cover and Hart, 1967).
    """
    sample = canonical_sample(table, target, _ROWS_FOR_ERROR_BOUNDS)
    one_nn = predictor.rule._replace(k=1)
    (score,) = leave_one_out_scores(predictor, table, target, sample, [one_nn], ClassificationObjective())
    chance_error = (target.class_count - 1) / target.class_count
    return {
        "one_nn_error": score.error,
        "rows": len(sample),
        "lower": chance_error * (1 - math.sqrt(max(1 - score.error / chance_error, 0))),
        "upper": min(score.error, chance_error),
        "asymptotic": True,
    }
