"""Gradient boosting. LightGBM fits it; its trees are then converted, so that serving needs only Vicinal."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import AcceptsWeights, Explainer
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.algorithms.trees.base import MaxDepth, gains_by_column, importances
from vicinal_models.algorithms.trees.contributions import along_paths
from vicinal_models.algorithms.trees.form import ANY_NUMBER, LEAF, LEFT, NO_RULE, RIGHT, Trees, Writer, is_categorical
from vicinal_models.algorithms.trees.walk import Walker
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import THREADS
from vicinal_models.core.context import Context
from vicinal_models.core.errors import DataWarning, InputError, require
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

_BINS = 254
_PATIENCE = 30
_ROUNDS_IF_TOO_FEW_ROWS = 100


class BoostingParameters(Parameters):
    trees: int | None = Field(
        None, ge=1, le=10_000, description="How many rounds. Default: found by early stopping, up to 2,000."
    )
    learning_rate: float = Field(0.06, gt=0, le=1, description="The share of each tree's answer that is kept.")
    leaves: int = Field(31, ge=2, le=256, description="The most in a tree.")
    max_depth: MaxDepth = None
    min_rows: int | None = Field(
        None, ge=1, le=2**30, description="The fewest rows in a leaf. Default: 20, or fewer in a small table."
    )
    l2: float = Field(1, ge=0, le=1e12, description="The penalty on the leaves' values.")
    column_share: float = Field(0.5, gt=0, le=1, description="The share of the columns that each split draws from.")


class Boosting(TiledPredictor[BoostingParameters], AcceptsWeights, Explainer):
    """Many small trees, each fitted to the errors of those before it. Often the most accurate on tables."""

    name = "boosting"
    tasks = ("classification", "regression")
    Params = BoostingParameters
    details_without_rows = ("importances", "learning_curve")

    @classmethod
    def fit(cls, params: BoostingParameters, table: Table, target: Target, context: Context) -> Fitted:
        """LightGBM sees bin numbers and a standardised target, which its float32 holds whatever the units."""
        params = params.model_copy(update={"min_rows": params.min_rows or max(1, min(20, len(table.values) // 25))})
        bins, target_scaler = Bins.equal_frequency(table, _BINS, Ties.CAPPED), TargetScaler.fit(target)
        if target.class_count == 1 or not _can_split(cells := _bin_numbers(table, bins)):
            return Fitted(params, {"trees": _constant(target, target_scaler)._asdict()}, {})
        labelled, details = target._replace(values=target_scaler.transform(target.values)), {}
        if params.trees is None:
            rounds = _ROUNDS_IF_TOO_FEW_ROWS
            if parts := early_stopping_split(table, target, context.seed):
                booster, losses = _boost(params, table.columns, cells, labelled, parts, 2000, context.part(0, 0.5))
                rounds, details = int(np.argmin(losses)) + 1, learning_curve("held_out_loss", losses)
                if rounds > 2000 - _PATIENCE:
                    context.warnings.append(
                        DataWarning("not_converged", "Still improving at 2,000 rounds. Raise `trees`.")
                    )
            params, context = params.model_copy(update={"trees": rounds}), context.part(0.5, 1)
        booster, _ = _boost(params, table.columns, cells, labelled, None, params.trees or 0, context)
        trees, gains = convert(booster.dump_model(), table.columns)
        trees = _in_user_units(trees, bins, target_scaler)
        return Fitted(
            params,
            {"trees": trees._asdict()},
            details | importances(table.columns, gains_by_column(len(table.columns), trees, gains)),
        )

    def __init__(self, params: BoostingParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        classes = task.class_count
        trees, cycle = Trees.load(state, columns, 0), classes if classes > 2 else 1
        require(trees.tree_count % cycle == 0, "trees")
        self._walker = Walker(trees, columns, 0, int(classes == 2), cycle)
        self.chunk_rows, self.serial_rows = self._walker.chunk_rows, self._walker.serial_rows

    def score(self, table: Table) -> Array:
        return self._walker.sums(table.values)

    def contributions(self, table: Table, labels: Array | None) -> Array:
        """Of two classes, the trees answer for the second alone."""
        outputs = np.zeros(len(table.values)) if labels is None else labels - (self.task.class_count == 2)
        return along_paths(
            self._walker.layout, table.values, outputs, self.task.class_count if self.task.class_count > 2 else 1
        )


def _bin_numbers(table: Table, bins: Bins) -> Array:
    states = bins.transform(table.values)
    cells = states.astype(np.float32)
    cells[states == bins.sizes[:, None]] = np.nan
    return cells.T


def _can_split(cells: Array) -> bool:
    return any(np.ptp(np.nan_to_num(column, nan=-1)) for column in cells.T)


def _constant(target: Target, target_scaler: TargetScaler) -> Trees:
    values = np.log(np.maximum(target.class_totals(), 1e-30)) if target.class_count else np.array([target_scaler.mean])
    values = np.diff(values) if target.class_count == 2 else values
    return Trees.of([LEAF] * len(values), [], [], [], [], [], np.ones(len(values)), values)


def _boost(
    params: BoostingParameters,
    columns: Sequence[Column],
    cells: Array,
    target: Target,
    parts: tuple[Array, Array] | None,
    rounds: int,
    context: Context,
) -> tuple[Any, list[float]]:
    """With `parts`, on the first, until the loss on the second stops falling."""
    try:
        import lightgbm
    except OSError:
        raise InputError(
            "boosting needs the OpenMP library on the server, and LightGBM could not load it. Install it: "
            "`apt-get install libgomp1`, `dnf install libgomp` or `brew install libomp`."
        ) from None

    objective = "multiclass" if target.class_count > 2 else "binary" if target.class_count else "regression"
    options = {
        "objective": objective,
        "num_class": target.class_count if target.class_count > 2 else 1,
        "learning_rate": params.learning_rate,
        "num_leaves": params.leaves,
        "max_depth": min(params.max_depth or -1, params.leaves),
        "min_data_in_leaf": params.min_rows,
        "lambda_l2": params.l2,
        # Drawing for a whole tree saves time on many columns. Of very few, every split needs to see all.
        "feature_fraction" if len(columns) > 100 else "feature_fraction_bynode": max(
            params.column_share, min(1, 3 / len(columns))
        ),
        "min_data_in_bin": 1,
        "min_data_per_group": min(100, max(1, len(cells) // 25)),
        "cat_smooth": min(10, len(cells) / 100),
        "feature_pre_filter": False,
        "seed": context.seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": THREADS if cells.size > 50_000 else 1,
        "verbosity": -1,
    }
    categorical = np.flatnonzero(is_categorical(columns)).tolist()
    rows = lightgbm.Dataset(
        cells, target.values, weight=target.weights, categorical_feature=categorical, params=options
    )
    losses: dict[str, Any] = {}
    callbacks: list[Callable[..., Any]] = [lambda turn: context.report(1 - math.exp(-5 * turn.iteration / rounds))]
    if parts is None:
        return lightgbm.train(options, rows, rounds, callbacks=callbacks), []
    fitting, checking = (rows.subset(np.sort(part)) for part in parts)
    callbacks += [lightgbm.early_stopping(_PATIENCE, verbose=False, min_delta=1e-5), lightgbm.record_evaluation(losses)]
    booster = lightgbm.train(options, fitting, rounds, valid_sets=[checking], callbacks=callbacks)
    return booster, next(iter(losses["valid_0"].values()))


def convert(dump: dict[str, Any], columns: Sequence[Column]) -> tuple[Trees, Array]:
    """LightGBM's trees, and their splits' gains. Where it saw no gaps it would read one as 0; here that has no rule."""
    writer, gains = Writer(), []
    stack = [tree["tree_structure"] for tree in reversed(dump["tree_info"])]
    while stack:
        node = stack.pop()
        if "leaf_value" in node:
            writer.value(node["leaf_value"], node.get("leaf_count", 1))
            continue
        column = node["split_feature"]
        if node["decision_type"] == "==":
            left = set(map(int, node["threshold"].split("||")))
            writer.subsets(column, left, set(range(len(columns[column].categories))) - left, RIGHT)
        else:
            missing = NO_RULE if node["missing_type"] == "None" else LEFT if node["default_left"] else RIGHT
            writer.threshold(column, min(node["threshold"], ANY_NUMBER), missing)
        gains.append(node["split_gain"])
        stack += [node["right_child"], node["left_child"]]
    return writer.trees(), np.array(gains)


def _in_user_units(trees: Trees, bins: Bins, target_scaler: TargetScaler) -> Trees:
    tested, thresholds = trees.columns[trees.columns != LEAF], trees.thresholds.copy()
    for place, column in enumerate(bins.columns):
        if column.states is None:
            own, edges = tested == place, np.array([-ANY_NUMBER, *bins.cuts[place], ANY_NUMBER])
            thresholds[own] = edges[np.clip(np.floor(thresholds[own]) + 1, 0, len(edges) - 1).astype(int)]
    values = trees.values * target_scaler.deviation
    leaves_in_first = (int(np.argmax(np.cumsum(np.where(trees.columns == LEAF, 1, -1)) > 0)) + 2) // 2
    values[:leaves_in_first] += target_scaler.mean
    return trees._replace(thresholds=thresholds, values=values)
