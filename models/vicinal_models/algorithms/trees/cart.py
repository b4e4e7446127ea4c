"""Classification and regression trees (Breiman, Friedman, Olshen and Stone, 1984), and Quinlan's ID3."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.trees.base import NO_LIMIT, MaxDepth, MinRows, SingleTree, gains_by_column, importances
from vicinal_models.algorithms.trees.form import LEAF
from vicinal_models.algorithms.trees.grow import Grower, Grown
from vicinal_models.algorithms.trees.pruning import SPLITS, fates, pruned
from vicinal_models.algorithms.trees.ranks import rank
from vicinal_models.algorithms.trees.splits import Rules
from vicinal_models.compute.parallel import run_with_polling
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.objective import as_curves, best_index
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.schema import Column
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target
from vicinal_models.core.task import Task
from vicinal_models.evaluation.splitters import iterate_folds, selection_folds

_STRENGTHS_TRIED = 40


class TreeParameters(Parameters):
    max_depth: MaxDepth = None
    min_rows: MinRows = 1


class CartParameters(TreeParameters):
    criterion: Literal["gini", "entropy", "squared_error"] | None = Field(
        None, description="The impurity that splits lower. Default: gini, or squared_error for regression."
    )
    pruning: Annotated[float, Field(ge=0)] | Literal["cv"] = Field(
        0.0,
        description="How much of the mean impurity each split must remove to stay; cv picks it by cross-validation.",
    )


class Id3Parameters(TreeParameters):
    criterion: Literal["gain", "gain_ratio"] = Field(
        "gain", description="The ratio does not favour columns with many values."
    )


def _grow(params: TreeParameters, table: Table, target: Target, context: Context, entropy: bool, **more: bool) -> Grown:
    ranks, order = rank(table, target)
    rules = Rules(not target.class_count, len(table.columns), params.min_rows, params.max_depth or NO_LIMIT, **more)
    grower, weights = Grower(ranks, rules, target.class_count, by_entropy=entropy), target.row_weights()[order]
    if table.values.size < 100_000:
        return grower.grow(weights, context.seed)
    return run_with_polling(lambda: grower.grow(weights, context.seed), lambda: context.report(grower.progress()))


class Cart(SingleTree[CartParameters]):
    """One tree of two-way splits: exact thresholds on numbers, and subsets of categories."""

    name = "cart"
    Params = CartParameters

    @classmethod
    def prepare(cls, params: CartParameters, columns: list[Column], task: Task) -> tuple[CartParameters, list[Column]]:
        criterion = params.criterion or ("squared_error" if task.name == "regression" else "gini")
        if (criterion == "squared_error") != (task.name == "regression"):
            raise InputError(f"The {criterion} `criterion` is not for {task.name}. Leave it out.")
        return params.model_copy(update={"criterion": criterion}), columns

    @classmethod
    def fit(cls, params: CartParameters, table: Table, target: Target, context: Context) -> Fitted:
        share = 0.2 if params.pruning == "cv" else 1
        grown = cls._full(params, table, target, context.part(0, share))
        details: dict[str, Any] = {}
        if params.pruning == "cv":
            strength, details = cls._cross_validate(params, grown, table, target, context.part(share, 1))
            params = params.model_copy(update={"pruning": strength})
        trees, gains, _ = grown
        if params.pruning:
            fate = fates(trees.columns, gains, float(params.pruning))
            trees, gains = pruned(trees, table.columns, fate), gains[(fate == SPLITS)[trees.columns != LEAF]]
        return Fitted(
            params,
            {"trees": trees._asdict()},
            details | importances(table.columns, gains_by_column(len(table.columns), trees, gains)),
        )

    @classmethod
    def _full(cls, params: CartParameters, table: Table, target: Target, context: Context) -> Grown:
        grown = _grow(params, table, target, context, params.criterion == "entropy")
        return grown._replace(gains=grown.gains / target.row_weights().sum())

    @classmethod
    def _cross_validate(
        cls, params: CartParameters, grown: Grown, table: Table, target: Target, context: Context
    ) -> tuple[float, dict[str, Any]]:
        """Strengths from one that leaves only the root, down in equal ratios. Of equals, the strongest wins."""
        if not (useful := grown.gains[grown.gains > 0]).size:
            return 0.0, {}
        strengths = np.geomspace(1.01 * useful.max(), max(useful.min() / 2, 1e-7 * useful.max()), _STRENGTHS_TRIED)
        parts = selection_folds(table, target, context.seed)
        truth = target.take(np.concatenate(parts))
        by_fold = [
            (cls._full(params, rest, rest_target, fold), held_out)
            for rest, rest_target, held_out, fold in iterate_folds(table, target, parts, context.part(0, 0.8))
        ]

        def answers(tree: Grown, strength: float, held_out: Table) -> Estimate:
            trees = pruned(tree.trees, table.columns, fates(tree.trees.columns, tree.gains, strength))
            predictor = cls(params, table.columns, target.task, {"trees": trees._asdict()})
            return predictor.predict(held_out, context.objective.needs_scores)

        scores, tick = [], context.part(0.8, 1).counter(len(strengths))
        for strength in strengths.tolist():
            estimate = Estimate.concatenate([answers(tree, strength, held_out) for tree, held_out in by_fold])
            scores.append(context.objective.score(truth, estimate))
            tick()
        curve = {"pruning": strengths.tolist(), **as_curves(scores)}
        return float(strengths[best_index(scores)]), {"pruning_curve": curve}


class Id3(SingleTree[Id3Parameters]):
    """One tree with a branch for each category, chosen by information gain. Numbers split at a threshold."""

    name = "id3"
    tasks = ("classification",)
    Params = Id3Parameters

    @classmethod
    def fit(cls, params: Id3Parameters, table: Table, target: Target, context: Context) -> Fitted:
        by_ratio = params.criterion == "gain_ratio"
        trees, gains, at_root = _grow(params, table, target, context, True, is_multiway=True, by_ratio=by_ratio)
        bits = (np.maximum(at_root, 0) / target.row_weights().sum()).tolist()
        root_gains = {column.name: gain for column, gain in zip(table.columns, bits, strict=True)}
        return Fitted(
            params,
            {"trees": trees._asdict()},
            {"root_gains": root_gains} | importances(table.columns, gains_by_column(len(table.columns), trees, gains)),
        )
