"""k-nearest neighbours."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from vicinal_models.algorithms.capabilities import MAX_K, ExplainedByEvidence
from vicinal_models.algorithms.neighbors import knn_tuning
from vicinal_models.algorithms.neighbors.instance_based import InstanceBased
from vicinal_models.algorithms.neighbors.knn_parameters import KnnParameters, check_deviations, resolve_metric
from vicinal_models.algorithms.neighbors.leave_one_out import predict_by_each_rule
from vicinal_models.algorithms.neighbors.metrics.options import resolve_scale
from vicinal_models.algorithms.neighbors.metrics.space import MetricSpace
from vicinal_models.algorithms.neighbors.metrics.tangent import TangentReranker
from vicinal_models.algorithms.neighbors.metrics.transforms import whitening_matrix
from vicinal_models.algorithms.neighbors.parameters import resolve_index, resolve_k
from vicinal_models.algorithms.neighbors.sampling import canonical_order
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError, require
from vicinal_models.core.failures import Failure, attempt
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target
from vicinal_models.core.task import Task
from vicinal_models.features.distance_scaling import DistanceScaling
from vicinal_models.features.scaling import Scale

# The k for "all": more than any model has rows.
_EVERY_ROW = 2**31
# These distances are not in the columns' units under any scale, so a radius means the same whichever was chosen.
_UNITLESS_METRICS = ("gower", "mahalanobis")
# The fraction of a fit's progress at which the column weights have been learned.
_COLUMN_WEIGHTS_LEARNED = 0.8


class Knn(InstanceBased[KnnParameters], ExplainedByEvidence):
    """Answers with the vote, or the mean, of the nearest training rows, which it finds exactly.

    The columns are scaled, and the rows are kept under a kd-tree or a scan. Every row that ties with the k-th nearest
    counts too, so no answer depends on the order of the rows. Without a target, the model only looks up neighbours.

    Reference: Cover and Hart, Nearest Neighbor Pattern Classification (1967).

    >>> table = {"length": [1.0, 1.2, 1.4, 4.5, 4.7, 5.1], "kind": ["short"] * 3 + ["long"] * 3}
    >>> model = client.train("petals", table, "kind", algorithm="knn", params={"k": 3})
    >>> client.predict(model, {"length": [1.1, 4.9]}).values.tolist()
    ['short', 'long']
    >>> client.neighbors(model, {"length": [5.0]}).ids.tolist()
    [[5, 4, 3]]
    """

    name = "knn"
    tasks = ("classification", "regression", "lookup")
    Params = KnnParameters
    details_without_rows = ("cover_hart", "index", "k_curve")
    compile_variants = (
        {"index": "scan"},
        {"k": "auto"},
        {"k": "all", "weights": "distance"},
        {"metric": "manhattan"},
        {"metric": "gower"},
    )
    compile_rows = 3200

    @classmethod
    def prepare(cls, params: KnnParameters, columns: list[Column], task: Task) -> tuple[KnnParameters, list[Column]]:
        return resolve_metric(params, columns, task)

    @classmethod
    def check_values(cls, params: KnnParameters, table: Table) -> None:
        check_deviations(params, table)

    @classmethod
    def fit(cls, params: KnnParameters, table: Table, target: Target, context: Context) -> Fitted:
        assert params.metric != "auto"
        _check_has_all_columns(params, table)
        # Until k is tuned, and for "all", the square root of the number of rows stands in.
        k = resolve_k(params, params.k, len(table)) if isinstance(params.k, int) else round(math.sqrt(len(table)))
        scale = resolve_scale(params.scale, params.metric, is_lookup=False, is_image=bool(params.image_shape))
        state = _fit_metric(params, scale, table, target)

        # These parameters can make a predictor at every step. The weighting may lack its bandwidth, so it comes last.
        working = params.model_copy(update={"k": min(k, MAX_K), "scale": scale, "weights": "uniform"})
        if isinstance(params.column_weights, str):
            part = context.part(0, _COLUMN_WEIGHTS_LEARNED)
            working = knn_tuning.with_learned_column_weights(cls, working, state, table, target, part)
        index = resolve_index(working, MetricSpace(table.columns, state, working.metric_options()), table, k)
        working = working.model_copy(update={"index": index})

        resolved = working.model_copy(update={"weights": params.weights})
        details: dict[str, Any] = {"index": index}
        needs_bandwidth = params.weights == "gaussian" and params.bandwidth is None
        needs_k = params.k == "auto" and target.record_count() > 1
        if needs_bandwidth or needs_k:
            predictor = cls.predictor(Fitted(working, state, {}), table, target)
            if needs_bandwidth:
                bandwidth = knn_tuning.default_bandwidth(predictor, table, target)
                resolved = resolved.model_copy(update={"bandwidth": bandwidth})
            if needs_k:
                curve = knn_tuning.score_each_k(predictor, resolved, table, target, context)
                resolved = resolved.model_copy(update={"k": curve.best_k()})
                details["k_curve"] = curve.to_details()
        if params.k == "all":
            resolved = resolved.model_copy(update={"k": "all"})
        return Fitted(resolved, state, details)

    @classmethod
    def try_candidates(
        cls, candidates: Sequence[KnnParameters], table: Table, target: Target, held_out: Table, context: Context
    ) -> list[Estimate | Failure]:
        """Let the candidates that differ only in k share one fit and one search."""

        def predict_for_each_k(family: list[KnnParameters], part: Context) -> list[Estimate]:
            predictor = cls.predictor(cls.fit(family[0], table, target, part), table, target)
            rules = [predictor.rule._replace(k=int(params.k)) for params in family]
            return predict_by_each_rule(predictor, held_out, rules, context.objective.needs_scores)

        result_by_index: dict[int, Estimate | Failure] = {}
        for indices in _group_by_all_but_k(candidates, len(table)):
            family = [candidates[index] for index in indices]
            # Progress is reported by whole families.
            part = context.part(0, 0)
            results: Sequence[Estimate | Failure]
            if len(family) == 1:
                results = super().try_candidates(family, table, target, held_out, part)
            else:
                outcome = attempt(partial(predict_for_each_k, family), part)
                results = [outcome] * len(family) if isinstance(outcome, Failure) else outcome
            result_by_index.update(zip(indices, results, strict=True))
            context.report(len(result_by_index) / len(candidates))
        return [result_by_index[index] for index in range(len(candidates))]

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        if target.class_count < 2 or target.record_count() < 2:
            return {}
        return {"cover_hart": knn_tuning.cover_hart_bounds(cls.predictor(fitted, table, target), table, target)}

    def __init__(self, params: KnnParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        require(isinstance(params.k, int) or params.k == "all", "parameters")
        require(params.weights != "gaussian" or params.bandwidth is not None, "parameters")
        self.rule = params.voting_rule(params.k if isinstance(params.k, int) else _EVERY_ROW)
        space = MetricSpace(columns, state, params.metric_options())
        reranker = _tangent_reranker(params, columns, state, space) if params.metric == "tangent" else None
        self._index_rows(params, task, state, space, reranker)


def _check_has_all_columns(params: KnnParameters, table: Table) -> None:
    """Refuse a subset of the columns, such as feature selection tries, for a metric that needs them all."""
    if params.metric == "haversine":
        needed = 2
    elif params.metric == "tangent":
        needed = math.prod(params.image_shape or ())
    else:
        return
    if len(table.columns) != needed:
        raise InputError(f"The {params.metric} distance needs all its columns, so none can be selected.")


def _fit_metric(params: KnnParameters, scale: Scale, table: Table, target: Target) -> State:
    """Return the state of the `MetricSpace`."""
    scaling = DistanceScaling.fit(table, scale)
    is_scaled_by_default = params.scale == "auto" and scale != "none" and params.metric not in _UNITLESS_METRICS
    state: State = {"scaling": scaling._asdict(), "scaled_by_default": is_scaled_by_default}
    if params.metric == "mahalanobis":
        state["projection"] = whitening_matrix(table, scaling, canonical_order(table, target))
    return state


def _group_by_all_but_k(candidates: Sequence[KnnParameters], rows: int) -> list[list[int]]:
    """Group the indices of candidates that differ only in k. One whose k is no number, or too large, stays alone."""
    groups: dict[str | int, list[int]] = defaultdict(list)
    for index, params in enumerate(candidates):
        can_share = isinstance(params.k, int) and params.k <= rows
        key = params.model_dump_json(exclude={"k"}) if can_share else index
        groups[key].append(index)
    return list(groups.values())


def _tangent_reranker(
    params: KnnParameters, columns: Sequence[Column], state: State, space: MetricSpace
) -> TangentReranker:
    """Validate the stored settings of the tangent distance, and make its reranker."""
    require(params.shortlist and params.image_shape and math.prod(params.image_shape) == len(columns), "pixels")
    require("projection" not in state and params.k != "all", "parameters")
    assert params.shortlist is not None and params.image_shape is not None
    return TangentReranker(params.shortlist, params.image_shape, pixel_weight=space.measure.weights[0])
