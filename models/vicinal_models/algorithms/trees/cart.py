"""The single trees that the growing engine makes: CART and ID3."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.trees.base import (
    NO_LIMIT,
    MaxDepth,
    MinRows,
    SingleTree,
    gains_by_column,
    importance_details,
)
from vicinal_models.algorithms.trees.form.pruning import prune
from vicinal_models.algorithms.trees.growing.grower import TreeGrower
from vicinal_models.algorithms.trees.growing.output import GrownTree
from vicinal_models.algorithms.trees.growing.ranks import rank_rows
from vicinal_models.algorithms.trees.growing.settings import GrowthSettings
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

_ALPHAS_TRIED = 40
# A smaller table is grown too quickly to be worth a thread that reports progress.
_MIN_CELLS_TO_POLL = 100_000


class TreeParameters(Parameters):
    max_depth: MaxDepth = None
    min_rows: MinRows = 1


class CartParameters(TreeParameters):
    criterion: Literal["gini", "entropy", "squared_error"] | None = Field(
        None, description="Splits lower this impurity. The default is gini, or squared_error for regression."
    )
    pruning: Annotated[float, Field(ge=0)] | Literal["cv"] = Field(
        0.0,
        description="A split must remove this much of the mean impurity to stay. With cv, cross-validation picks it.",
    )


class Id3Parameters(TreeParameters):
    criterion: Literal["gain", "gain_ratio"] = Field(
        "gain", description="Splits are chosen by this. The gain ratio does not favour columns with many values."
    )


class Cart(SingleTree[CartParameters]):
    """One tree of two-way splits: exact thresholds on numbers, and subsets of categories.

    Each node takes the split that lowers the impurity most, and learns a side for missing values if it has any. The
    full tree can then be cut back by minimal cost-complexity pruning: `pruning` is scikit-learn's `ccp_alpha`.

    Reference: Breiman, Friedman, Olshen and Stone, Classification and Regression Trees (1984).

    >>> table = {"length": [1.0, 1.5, 2.0, 4.0, 4.5, 5.0], "kind": ["short"] * 3 + ["long"] * 3}
    >>> model = client.train("petals", table, "kind", algorithm="cart")
    >>> print(*model.details["rules"], sep="\\n")
    if length <= 3 then kind = 'short' (100% of 3 rows)
    if length > 3 then kind = 'long' (100% of 3 rows)
    """

    name = "cart"
    Params = CartParameters

    @classmethod
    def prepare(cls, params: CartParameters, columns: list[Column], task: Task) -> tuple[CartParameters, list[Column]]:
        is_regression = not task.has_classes
        criterion = params.criterion or ("squared_error" if is_regression else "gini")
        if (criterion == "squared_error") != is_regression:
            raise InputError(f"The {criterion} `criterion` is not for {task.name}. Leave it out.")
        return params.model_copy(update={"criterion": criterion}), columns

    @classmethod
    def fit(cls, params: CartParameters, table: Table, target: Target, context: Context) -> Fitted:
        details: dict[str, Any] = {}
        if params.pruning == "cv":
            full = cls._grow_full_tree(params, table, target, context.part(0, 0.2))
            alpha, details = cls._choose_alpha(params, full, table, target, context.part(0.2, 1))
            params = params.model_copy(update={"pruning": alpha})
        else:
            full = cls._grow_full_tree(params, table, target, context.part(0, 1))
            alpha = float(params.pruning)
        tree = full.tree
        gains = full.gains
        if alpha > 0:
            pruned = prune(tree, table.columns, gains, alpha)
            tree = pruned.tree
            gains = gains[pruned.is_split_kept]
        details |= importance_details(table.columns, gains_by_column(tree, gains, len(table.columns)))
        return Fitted(params, tree.to_state(), details)

    @classmethod
    def _grow_full_tree(cls, params: CartParameters, table: Table, target: Target, context: Context) -> GrownTree:
        """Grow an unpruned tree, with its gains in terms of the mean impurity, as `pruning` is."""
        settings = _settings(params, table, target)._replace(uses_entropy=params.criterion == "entropy")
        grown = _grow_tree(settings, table, target, context)
        return grown._replace(gains=grown.gains / target.row_weights().sum())

    @classmethod
    def _choose_alpha(
        cls, params: CartParameters, full: GrownTree, table: Table, target: Target, context: Context
    ) -> tuple[float, dict[str, Any]]:
        """Return the pruning strength with the best cross-validation score, and the scores as details.

        The candidates fall in equal ratios from one that leaves only the root. Of equal scores, the strongest wins.
        """
        gains = full.gains[full.gains > 0]
        if len(gains) == 0:
            return 0.0, {}
        weakest = max(gains.min() / 2, 1e-7 * gains.max())
        alphas = np.geomspace(1.01 * gains.max(), weakest, _ALPHAS_TRIED).tolist()
        fold_rows = selection_folds(table, target, context.seed)
        truth = target.take(np.concatenate(fold_rows))
        folds = iterate_folds(table, target, fold_rows, context.part(0, 0.8))
        trees_and_held_out = [
            (cls._grow_full_tree(params, fold_table, fold_target, fold_context), held_out)
            for fold_table, fold_target, held_out, fold_context in folds
        ]

        def predict_pruned(grown: GrownTree, alpha: float, held_out: Table) -> Estimate:
            tree = prune(grown.tree, table.columns, grown.gains, alpha).tree
            predictor = cls(params, table.columns, target.task, tree.to_state())
            return predictor.predict(held_out, context.objective.needs_scores)

        scores = []
        tick = context.part(0.8, 1).counter(len(alphas))
        for alpha in alphas:
            estimates = [predict_pruned(grown, alpha, held_out) for grown, held_out in trees_and_held_out]
            scores.append(context.objective.score(truth, Estimate.concatenate(estimates)))
            tick()
        return alphas[best_index(scores)], {"pruning_curve": {"pruning": alphas, **as_curves(scores)}}


class Id3(SingleTree[Id3Parameters]):
    """One tree with a branch for each category, chosen by information gain. Numbers split at a threshold.

    Each node takes the column that tells the most about the class. The thresholds and the gain ratio are those of
    ID3's successor, C4.5. The tree is not pruned.

    Reference: Quinlan, Induction of Decision Trees, Machine Learning 1 (1986).

    >>> table = {"sky": ["cloud", "rain", "sun"] * 2, "play": ["yes", "no", "yes"] * 2}
    >>> model = client.train("tennis", table, "play", algorithm="id3")
    >>> print(*model.details["rules"], sep="\\n")
    if sky = 'cloud' then play = 'yes' (100% of 2 rows)
    if sky = 'rain' then play = 'no' (100% of 2 rows)
    if sky = 'sun' then play = 'yes' (100% of 2 rows)
    """

    name = "id3"
    tasks = ("classification",)
    Params = Id3Parameters

    @classmethod
    def fit(cls, params: Id3Parameters, table: Table, target: Target, context: Context) -> Fitted:
        settings = _settings(params, table, target)._replace(
            uses_entropy=True, is_multiway=True, uses_gain_ratio=params.criterion == "gain_ratio"
        )
        grown = _grow_tree(settings, table, target, context)
        bits = (np.maximum(grown.root_gains, 0) / target.row_weights().sum()).tolist()
        details = {"root_gains": {column.name: gain for column, gain in zip(table.columns, bits, strict=True)}}
        details |= importance_details(table.columns, gains_by_column(grown.tree, grown.gains, len(table.columns)))
        return Fitted(params, grown.tree.to_state(), details)


def _settings(params: TreeParameters, table: Table, target: Target) -> GrowthSettings:
    """Return the settings for an exact search of all the columns."""
    return GrowthSettings(
        is_regression=not target.task.has_classes,
        columns_per_split=len(table.columns),
        min_rows=params.min_rows,
        max_depth=params.max_depth or NO_LIMIT,
    )


def _grow_tree(settings: GrowthSettings, table: Table, target: Target, context: Context) -> GrownTree:
    ranked, order = rank_rows(table, target)
    grower = TreeGrower(ranked, settings, target.class_count)
    weights = target.row_weights()[order]
    if table.values.size < _MIN_CELLS_TO_POLL:
        return grower.grow(weights, context.seed)
    return run_with_polling(lambda: grower.grow(weights, context.seed), lambda: context.report(grower.progress()))
