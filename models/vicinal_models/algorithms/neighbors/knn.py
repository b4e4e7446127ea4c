"""k-nearest neighbours."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from vicinal_models.algorithms.capabilities import MAX_K, ExplainedByEvidence
from vicinal_models.algorithms.neighbors import column_weights, tangent, voting
from vicinal_models.algorithms.neighbors.case_based import CaseBased, LeftOut, fitting_k, settle_index
from vicinal_models.algorithms.neighbors.knn_parameters import KnnParameters, check_spreads, with_metric_settled
from vicinal_models.algorithms.neighbors.space import Space, settle_scale, whitening
from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError, require
from vicinal_models.core.failures import Failure, attempt
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.objective import Objective, Score, as_curves, best_index
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target
from vicinal_models.core.task import Task
from vicinal_models.data.sampling import evenly_spaced, shuffled_order
from vicinal_models.evaluation.classification_objective import ClassificationObjective
from vicinal_models.evaluation.grid_search import GridSearch
from vicinal_models.features.distance_scaling import DistanceScaling

_LARGEST_AUTO_K = 30
# How many rows are left out in turn: to choose k, and for the lesser estimates.
_ROWS_FOR_K, _ROWS_FOR_ESTIMATES = 20_000, 1000
_PROBABILITIES_FOR_K = 2**24


class Knn(CaseBased[KnnParameters], ExplainedByEvidence):
    """The vote, or the mean, of the nearest training rows. The search is exact."""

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
        return with_metric_settled(params, columns, task.name)

    @classmethod
    def check_values(cls, params: KnnParameters, table: Table) -> None:
        check_spreads(params, table)

    @classmethod
    def fit(cls, params: KnnParameters, table: Table, target: Target, context: Context) -> Fitted:
        assert params.metric != "auto"
        needed = {"haversine": 2, "tangent": math.prod(params.image_shape or ())}.get(params.metric)
        if needed not in (None, len(table.columns)):
            raise InputError(f"The {params.metric} distance needs all its columns, so none can be selected.")
        rows, wanted = len(table.values), params.k
        k = fitting_k(params, wanted, rows) if isinstance(wanted, int) else max(1, round(math.sqrt(rows)))
        scale = settle_scale(params.scale, params.metric, is_lookup=False, is_image=bool(params.image_shape))
        scaling = DistanceScaling.fit(table, scale)
        has_own_units = params.metric in ("gower", "mahalanobis")
        state: State = {
            "scaling": scaling._asdict(),
            "scaled_by_default": params.scale == "auto" and scale != "none" and not has_own_units,
        }
        if params.metric == "mahalanobis":
            state["projection"] = whitening(table, scaling, shuffled_order(table.to_matrix(), target.stored_values()))

        learn, weights = params.column_weights, params.weights
        params = params.model_copy(update={"k": min(k, MAX_K), "scale": scale, "weights": "uniform"})
        if isinstance(learn, str):
            params = cls._with_learned_weights(params, state, table, target, context.part(0, 0.8))
        index = settle_index(params, _space(params, table.columns, state), table, k)
        params = params.model_copy(update={"index": index})
        details: dict[str, Any] = {"index": index}

        if wanted == "auto" or (weights == "gaussian" and params.bandwidth is None):
            predictor = cls.predictor(Fitted(params, state, {}), table, target)
            order = shuffled_order(table.to_matrix(), target.stored_values())
            if weights == "gaussian" and params.bandwidth is None:
                bandwidth = predictor._usual_distance(table.values[evenly_spaced(order, _ROWS_FOR_ESTIMATES)])
                params = params.model_copy(update={"bandwidth": bandwidth})
            if wanted == "auto" and target.record_count() > 1:
                predictor.rule = _rule(weights, params.bandwidth)
                ks = list(range(1, min(_LARGEST_AUTO_K, rows - 1) + 1))
                cells_per_row = len(ks) * max(target.class_count if context.objective.needs_scores else 1, 1)
                some = evenly_spaced(
                    order, min(_ROWS_FOR_K, max(_PROBABILITIES_FOR_K // cells_per_row, _ROWS_FOR_ESTIMATES))
                )
                if target.groups is None and target.times is None:
                    scores = predictor._left_out_scores(table, target, some, ks, context.objective)
                else:
                    # Leaving out one row would leave its group, or its future, to answer for it.
                    each_k = [params.model_copy(update={"k": k, "weights": weights}) for k in ks]
                    results = GridSearch(cls, each_k, select_features=False).results(each_k, table, target, context)
                    ks = [k for k, result in zip(ks, results, strict=True) if isinstance(result, Score)]
                    scores = [result for result in results if isinstance(result, Score)]
                params = params.model_copy(update={"k": ks[best_index(scores)]})
                details["k_curve"] = {"k": ks, **as_curves(scores), "rows": len(some)}
        final = {"weights": weights} | ({"k": "all"} if wanted == "all" else {})
        return Fitted(params.model_copy(update=final), state, details)

    @classmethod
    def _with_learned_weights(
        cls, params: KnnParameters, state: State, table: Table, target: Target, context: Context
    ) -> KnnParameters:
        def weighted(weights: Array, **more: Any) -> KnnParameters:
            named = {column.name: float(weight) for column, weight in zip(table.columns, weights, strict=True)}
            return params.model_copy(update={"column_weights": named, **more})

        order = shuffled_order(table.to_matrix(), target.stored_values())
        many = evenly_spaced(order, 100_000)
        weights = column_weights.by_mutual_information(table.take(many), target.take(many))
        if params.column_weights == "cross_validation" and target.record_count() > 1:
            some = evenly_spaced(order, 2 * _ROWS_FOR_ESTIMATES)
            table, target = table.take(some), target.take(some)
            # The mean over a few k is smoother than any one, and so misleads the search less.
            ks = sorted({min(k, len(some) - 1) for k in (3, 5, 9, 15)})

            def left_out_loss(weights: Array) -> float:
                predictor = cls.predictor(Fitted(weighted(weights, index="kdtree"), state, {}), table, target)
                scores = predictor._left_out_scores(table, target, np.arange(len(some)), ks, context.objective)
                return sum(score.loss for score in scores)

            start = min(weights, np.ones(len(weights)), key=left_out_loss)
            weights = column_weights.by_cross_validation(start, left_out_loss, context.report)
        return weighted(weights)

    @classmethod
    def try_candidates(
        cls, candidates: Sequence[KnnParameters], table: Table, target: Target, held_out: Table, context: Context
    ) -> list[Estimate | Failure]:
        """Candidates that differ only in k share one fit and one search."""
        families = defaultdict(list)
        for place, params in enumerate(candidates):
            is_shared = isinstance(params.k, int) and params.k <= len(table.values)
            families[params.model_dump_json(exclude={"k"}) if is_shared else str(place)].append(place)

        def answer_each_k(family: list[KnnParameters], own: Context) -> list[Estimate]:
            predictor = cls.predictor(cls.fit(family[0], table, target, own), table, target)
            return predictor.predict_each_k(
                held_out.values, [int(each.k) for each in family], context.objective.needs_scores
            )

        answers: dict[int, Estimate | Failure] = {}
        for places in families.values():
            family = [candidates[place] for place in places]
            if len(places) == 1:
                (answers[places[0]],) = super().try_candidates(family, table, target, held_out, context.part(0, 0))
            elif isinstance(estimates := attempt(partial(answer_each_k, family), context.part(0, 0)), Failure):
                answers |= dict.fromkeys(places, estimates)
            else:
                answers |= dict(zip(places, estimates, strict=True))
            context.report(len(answers) / len(candidates))
        return [answers[place] for place in range(len(candidates))]

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        """Cover and Hart (1967): with c classes and Bayes error B, the 1-NN error tends to within
        [B, B (2 - B c / (c - 1))] as the rows grow without limit.
        """
        if target.class_count < 2 or target.record_count() < 2:
            return {}
        some = evenly_spaced(shuffled_order(table.to_matrix(), target.stored_values()), 2 * _ROWS_FOR_ESTIMATES)
        predictor = cls.predictor(fitted, table, target)
        error = predictor._left_out_scores(table, target, some, [1], ClassificationObjective())[0].error
        worst = (target.class_count - 1) / target.class_count
        bounds = {"lower": worst * (1 - math.sqrt(max(1 - error / worst, 0))), "upper": min(error, worst)}
        return {"cover_hart": {"one_nn_error": error, "rows": len(some), **bounds, "asymptotic": True}}

    def __init__(self, params: KnnParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        classes = task.class_count
        require(isinstance(params.k, int) or params.k == "all", "parameters")
        require(params.weights != "gaussian" or params.bandwidth, "parameters")
        self.k = params.k if isinstance(params.k, int) else 2**31
        self.rule = _rule(params.weights, params.bandwidth)
        if params.metric == "tangent":
            require(params.shortlist and params.image_shape and math.prod(params.image_shape) == len(columns), "pixels")
            require("projection" not in state and params.k != "all", "parameters")
            self.shortlist, self._image_shape = params.shortlist or 0, params.image_shape or (0, 0)
        self._open(_space(params, columns, state), params.index, classes, state)

    def _measure_again(self, points: Array, candidates: Array, targets: Array) -> Array:
        unit = self.cases.space.measure.weights[0]
        return unit * tangent.distances(points, candidates, *self._image_shape)

    def _left_out_scores(
        self, table: Table, target: Target, rows: Array, ks: Sequence[int], judge: Objective
    ) -> list[Score]:
        """Each k's score on some `rows` of the stored table, each left out in turn with its copies."""
        records, truth = target.record_codes(), target.take(rows)
        left_out = LeftOut(truth.values, np.bincount(records)[records[rows]])
        estimates = self.predict_each_k(table.values[rows], ks, judge.needs_scores, left_out)
        return [judge.score(truth, estimate) for estimate in estimates]

    def _usual_distance(self, values: Array) -> float:
        distances = self.nearest(values, min(6, self.cases.count), as_ids=False).distances[:, -1]
        usable = distances[(distances > 0) & np.isfinite(distances)]
        return float(np.median(usable)) if len(usable) else 1.0


def _rule(weights: str, bandwidth: float | None) -> float:
    return {"uniform": voting.UNIFORM, "distance": voting.BY_DISTANCE}.get(weights, bandwidth or 0.0)


def _space(params: KnnParameters, columns: Sequence[Column], state: State) -> Space:
    require(params.metric != "auto" and not isinstance(params.column_weights, str), "parameters")
    image = (params.image_shape, params.smoothing or 0.0) if params.image_shape else None
    options = {"power": params.p, "coordinates": params.coordinates, "image": image}
    return Space(columns, state, params.metric, params.column_weights, **options)  # type: ignore[arg-type]
