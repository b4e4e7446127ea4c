"""Gradient boosting. `boosting_lightgbm.py` fits the trees, and serving them needs only Vicinal."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import AcceptsWeights, Explainer
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.algorithms.trees.base import MaxDepth, gains_by_column, importance_details
from vicinal_models.algorithms.trees.boosting_lightgbm import PATIENCE, BoostingSettings, LightGbmFitter
from vicinal_models.algorithms.trees.form.stored import LEAF, MAX_THRESHOLD, Trees
from vicinal_models.algorithms.trees.prediction.contributions import path_contributions
from vicinal_models.algorithms.trees.prediction.predictor import TreePredictor
from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import DataWarning, require
from vicinal_models.core.fitted import Fitted, learning_curve
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.evaluation.splitters import early_stopping_split
from vicinal_models.features.binning import Bins, Ties
from vicinal_models.features.target_scaler import TargetScaler

_MAX_BINS = 254
_MAX_ROUNDS = 2000
_ROUNDS_WITHOUT_EARLY_STOPPING = 100


class BoostingParameters(Parameters):
    trees: int | None = Field(
        None, ge=1, le=10_000, description="This many rounds are fitted. By default, early stopping picks up to 2,000."
    )
    learning_rate: float = Field(0.06, gt=0, le=1, description="Each tree's values are multiplied by this.")
    leaves: int = Field(31, ge=2, le=256, description="Each tree has at most this many leaves.")
    max_depth: MaxDepth = None
    min_rows: int | None = Field(
        None,
        ge=1,
        le=2**30,
        description="Each leaf has at least this many rows. The default is 20, or fewer in a small table.",
    )
    l2: float = Field(1, ge=0, le=1e12, description="This is the L2 penalty on the leaves' values.")
    column_share: float = Field(0.5, gt=0, le=1, description="Each split draws this fraction of the columns.")


class Boosting(TiledPredictor[BoostingParameters], AcceptsWeights, Explainer):
    """Many small trees, each fitted to the errors of those before it. Often the most accurate on tables.

    Numbers are binned, and each round grows a tree leaf by leaf on the gradient of the loss; more than two classes get
    a tree each. Unless `trees` is given, early stopping finds the number of rounds, and all the rows are then refitted.

    Reference: Friedman, Greedy Function Approximation: A Gradient Boosting Machine (2001); Ke et al., LightGBM (2017).

    >>> table = {"length": np.arange(40.0), "kind": ["short"] * 20 + ["long"] * 20}
    >>> model = client.train("petals", table, "kind", algorithm="boosting", params={"trees": 20})
    >>> client.predict(model, {"length": [3.0, 35.0]}).values.tolist()
    ['short', 'long']
    """

    name = "boosting"
    tasks = ("classification", "regression")
    Params = BoostingParameters
    details_without_rows = ("importances", "learning_curve")

    @classmethod
    def fit(cls, params: BoostingParameters, table: Table, target: Target, context: Context) -> Fitted:
        """Fit on bin numbers and a standardised target, which float32 can hold whatever the units."""
        min_rows = params.min_rows or max(1, min(20, len(table) // 25))
        params = params.model_copy(update={"min_rows": min_rows})
        bins = Bins.equal_frequency(table, _MAX_BINS, Ties.CAPPED)
        scaler = TargetScaler.fit(target)
        binned = _bin_numbers(table, bins)
        if target.class_count == 1 or not _has_varying_column(binned):
            return Fitted(params, _constant_trees(target, scaler).to_state(), {})

        settings = BoostingSettings(
            learning_rate=params.learning_rate,
            max_leaves=params.leaves,
            max_depth=params.max_depth,
            min_rows=min_rows,
            l2=params.l2,
            column_fraction=params.column_share,
        )
        scaled_target = target._replace(values=scaler.transform(target.values))
        fitter = LightGbmFitter(settings, table.columns, binned, scaled_target)
        details: dict[str, Any] = {}
        rounds = params.trees
        if rounds is None:
            rounds, details = _choose_rounds(fitter, table, target, context)
            params = params.model_copy(update={"trees": rounds})
            context = context.part(0.5, 1)
        trees, gains = fitter.fit(rounds, context)
        details |= importance_details(table.columns, gains_by_column(trees, gains, len(table.columns)))
        return Fitted(params, _in_user_units(trees, bins, scaler).to_state(), details)

    def __init__(self, params: BoostingParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        trees = Trees.load(state, columns, class_count=0)
        trees_per_round = task.class_count if task.class_count > 2 else 1
        require(trees.tree_count % trees_per_round == 0, "trees")
        # Of two classes, the trees give the second's log odds, and the first's score stays 0.
        first_output = 1 if task.class_count == 2 else 0
        self._predictor = TreePredictor(trees, columns, first_output=first_output, trees_per_round=trees_per_round)
        self.chunk_rows = self._predictor.chunk_rows
        self.serial_rows = self._predictor.serial_rows

    def score(self, table: Table) -> Array:
        return self._predictor.sum_trees(table.values)

    def contributions(self, table: Table, labels: Array | None) -> Array:
        outputs = np.zeros(len(table)) if labels is None else labels
        return path_contributions(self._predictor, table.values, outputs)


def _choose_rounds(
    fitter: LightGbmFitter, table: Table, target: Target, context: Context
) -> tuple[int, dict[str, Any]]:
    """Return the number of rounds with the lowest held-out loss, and the learning curve. This is half of a fit."""
    parts = early_stopping_split(table, target, context.seed)
    if parts is None:
        return _ROUNDS_WITHOUT_EARLY_STOPPING, {}
    training_rows, held_out_rows = parts
    losses = fitter.held_out_losses(training_rows, held_out_rows, _MAX_ROUNDS, context.part(0, 0.5))
    rounds = int(np.argmin(losses)) + 1
    if rounds > _MAX_ROUNDS - PATIENCE:
        message = f"Still improving at {_MAX_ROUNDS:,} rounds. Raise `trees`."
        context.warnings.append(DataWarning("not_converged", message))
    return rounds, learning_curve("held_out_loss", losses)


def _bin_numbers(table: Table, bins: Bins) -> Array:
    """Return each cell's bin or category code, as float32 of (rows, columns), with NaN for a missing value."""
    states = bins.transform(table.values)
    binned = states.astype(np.float32)
    binned[states == bins.sizes[:, None]] = np.nan
    return binned.T


def _has_varying_column(binned: Array) -> bool:
    return any(np.ptp(np.nan_to_num(column, nan=-1)) > 0 for column in binned.T)


def _constant_trees(target: Target, scaler: TargetScaler) -> Trees:
    """Return one round of single leaves, which predict the mean or the classes' frequencies."""
    if target.task.has_classes:
        log_totals = np.log(np.maximum(target.class_totals(), 1e-30))
        values = np.diff(log_totals) if target.class_count == 2 else log_totals
    else:
        values = np.array([scaler.mean])
    return Trees.from_fields(columns=[LEAF] * len(values), weights=np.ones(len(values)), values=values)


def _in_user_units(trees: Trees, bins: Bins, scaler: TargetScaler) -> Trees:
    """Turn thresholds on bin numbers into thresholds on values, and undo the scaling of the target."""
    split_columns = trees.split_columns
    thresholds = trees.thresholds.copy()
    for index, column in enumerate(bins.columns):
        # A discrete column's bin numbers are its values.
        if column.states is None:
            is_on_column = split_columns == index
            edges = np.array([-MAX_THRESHOLD, *bins.cuts[index], MAX_THRESHOLD])
            first_right_bins = np.floor(thresholds[is_on_column]) + 1
            thresholds[is_on_column] = edges[np.clip(first_right_bins, 0, len(edges) - 1).astype(int)]
    values = trees.values * scaler.deviation
    # The trees are summed, so only one of them may add the mean.
    values[: trees.first_tree_leaf_count()] += scaler.mean
    return trees._replace(thresholds=thresholds, values=values)
