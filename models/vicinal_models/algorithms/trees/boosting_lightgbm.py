"""Fitting boosted trees with LightGBM, and converting them to the stored form. No other module knows LightGBM."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.form.stored import LEFT, MAX_THRESHOLD, NO_RULE, RIGHT, Trees
from vicinal_models.algorithms.trees.form.writer import TreeWriter
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import THREADS
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError
from vicinal_models.core.schema import Column
from vicinal_models.core.target import Target
from vicinal_models.features.scaling import categorical_mask

# Early stopping ends after this many rounds with no improvement.
PATIENCE = 30

_MAX_COLUMNS_TO_DRAW_BY_NODE = 100
_MIN_COLUMNS_DRAWN = 3
_MAX_CELLS_FOR_ONE_THREAD = 50_000


class BoostingSettings(NamedTuple):
    """The parameters of `boosting`, other than the rounds, with their defaults resolved."""

    learning_rate: float
    max_leaves: int
    max_depth: int | None
    min_rows: int
    l2: float
    column_fraction: float


class LightGbmFitter:
    """A fitter of boosted trees on one table of bin numbers, which is float32 of (rows, columns)."""

    def __init__(self, settings: BoostingSettings, columns: Sequence[Column], binned: Array, target: Target) -> None:
        self._lightgbm = _import_lightgbm()
        self._settings = settings
        self._columns = columns
        self._binned = binned
        self._target = target

    def fit(self, rounds: int, context: Context) -> tuple[Trees, Array]:
        """Fit on all the rows, and return the trees and their splits' gains. The thresholds are on bin numbers."""
        options = self._options(context.seed)
        callbacks = [_progress_callback(rounds, context)]
        booster = self._lightgbm.train(options, self._dataset(options), rounds, callbacks=callbacks)
        return convert_trees(booster.dump_model(), self._columns)

    def held_out_losses(
        self, training_rows: Array, held_out_rows: Array, max_rounds: int, context: Context
    ) -> list[float]:
        """Fit on some rows until the loss on the others stops falling, and return that loss after each round."""
        options = self._options(context.seed)
        dataset = self._dataset(options)
        history: dict[str, Any] = {}
        callbacks = [
            _progress_callback(max_rounds, context),
            self._lightgbm.early_stopping(PATIENCE, verbose=False, min_delta=1e-5),
            self._lightgbm.record_evaluation(history),
        ]
        training = dataset.subset(np.sort(training_rows))
        held_out = dataset.subset(np.sort(held_out_rows))
        self._lightgbm.train(options, training, max_rounds, valid_sets=[held_out], callbacks=callbacks)
        losses_by_metric = history["valid_0"]
        return next(iter(losses_by_metric.values()))

    def _dataset(self, options: dict[str, Any]) -> Any:
        return self._lightgbm.Dataset(
            self._binned,
            self._target.values,
            weight=self._target.weights,
            categorical_feature=np.flatnonzero(categorical_mask(self._columns)).tolist(),
            params=options,
        )

    def _options(self, seed: int) -> dict[str, Any]:
        settings = self._settings
        rows, column_count = self._binned.shape
        # Drawing once for a whole tree saves time on many columns. With very few, each split sees them all.
        draws_by_node = column_count <= _MAX_COLUMNS_TO_DRAW_BY_NODE
        fraction_option = "feature_fraction_bynode" if draws_by_node else "feature_fraction"
        min_fraction = min(1, _MIN_COLUMNS_DRAWN / column_count)
        return {
            **_objective_options(self._target),
            "learning_rate": settings.learning_rate,
            "num_leaves": settings.max_leaves,
            "max_depth": -1 if settings.max_depth is None else min(settings.max_depth, settings.max_leaves),
            "min_data_in_leaf": settings.min_rows,
            "lambda_l2": settings.l2,
            fraction_option: max(settings.column_fraction, min_fraction),
            "min_data_in_bin": 1,
            "min_data_per_group": min(100, max(1, rows // 25)),
            "cat_smooth": min(10, rows / 100),
            "feature_pre_filter": False,
            "seed": seed % 2**31,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": THREADS if self._binned.size > _MAX_CELLS_FOR_ONE_THREAD else 1,
            "verbosity": -1,
        }


def convert_trees(dump: dict[str, Any], columns: Sequence[Column]) -> tuple[Trees, Array]:
    """Return the trees of a booster's `dump_model()` in the stored form, and their splits' gains."""
    writer = TreeWriter()
    gains = []
    stack = [tree["tree_structure"] for tree in reversed(dump["tree_info"])]
    while stack:
        node = stack.pop()
        if "leaf_value" in node:
            writer.add_value_leaf(node["leaf_value"], node.get("leaf_count", 1))
            continue
        column = node["split_feature"]
        if node["decision_type"] == "==":
            left_codes = {int(code) for code in node["threshold"].split("||")}
            right_codes = set(range(len(columns[column].categories))) - left_codes
            writer.add_categorical_split(column, left_codes, right_codes, RIGHT)
        else:
            writer.add_numeric_split(column, min(node["threshold"], MAX_THRESHOLD), _missing_side(node))
        gains.append(node["split_gain"])
        stack += [node["right_child"], node["left_child"]]
    return writer.finish(), np.array(gains)


def _missing_side(split: dict[str, Any]) -> int:
    # Where LightGBM saw no missing values, it would read one as 0. Having no rule is the better guess.
    if split["missing_type"] == "None":
        return NO_RULE
    return LEFT if split["default_left"] else RIGHT


def _objective_options(target: Target) -> dict[str, Any]:
    if target.class_count > 2:
        return {"objective": "multiclass", "num_class": target.class_count}
    return {"objective": "binary" if target.task.has_classes else "regression", "num_class": 1}


def _progress_callback(rounds: int, context: Context) -> Callable[[Any], None]:
    """Progress is reported on a curve that rises quickly at first, since early stopping seldom uses all its rounds."""
    return lambda state: context.report(1 - math.exp(-5 * state.iteration / rounds))


def _import_lightgbm() -> Any:
    try:
        # It is slow to import, and only training needs it.
        import lightgbm
    except OSError:
        raise InputError(
            "boosting needs the OpenMP library on the server, and LightGBM could not load it. Install it: "
            "`apt-get install libgomp1`, `dnf install libgomp` or `brew install libomp`."
        ) from None
    return lightgbm
