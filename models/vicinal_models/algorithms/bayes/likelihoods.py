"""The likelihoods that naive Bayes offers: their names, the model and support of each, and the choice of the best."""

import math
from typing import Literal, get_args

import numpy as np

from vicinal_models.algorithms.bayes.column_model import ColumnModel, ColumnModelSpec
from vicinal_models.algorithms.bayes.discrete_likelihoods import BernoulliColumns, CountedColumns
from vicinal_models.algorithms.bayes.distributions import DISTRIBUTIONS, NOT_NEGATIVE
from vicinal_models.algorithms.bayes.kernel_density import KernelDensityColumns
from vicinal_models.algorithms.bayes.parametric_likelihoods import (
    DistributionColumns,
    GaussianColumns,
    MultinomialColumns,
)
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import tile_count, to_rows
from vicinal_models.core.schema import Column
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target

Likelihood = Literal[
    "gaussian", "categorical", "histogram", "kde", "bernoulli", "binomial", "multinomial", "poisson", "uniform",
    "exponential", "lognormal", "gamma", "erlang", "chi_squared", "beta", "weibull", "student_t", "best",
]  # fmt: skip

COLUMN_MODELS: dict[str, type[ColumnModel]] = {
    **dict.fromkeys(DISTRIBUTIONS, DistributionColumns),
    # The Gaussian is one of the distributions too, but has a quicker model of its own.
    "gaussian": GaussianColumns,
    "categorical": CountedColumns,
    "histogram": CountedColumns,
    "bernoulli": BernoulliColumns,
    "multinomial": MultinomialColumns,
    "kde": KernelDensityColumns,
}

# The supports of the likelihoods that do not allow every number.
SUPPORTS = {name: each.support for name, each in DISTRIBUTIONS.items() if each.support is not None}
SUPPORTS["multinomial"] = NOT_NEGATIVE

# What `best_likelihood` compares. Of two that tie, the earlier wins.
_CANDIDATES = [name for name in get_args(Likelihood) if name in DISTRIBUTIONS or name == "histogram"]


def suits_column(column: Column, likelihood: str) -> bool:
    """Return whether a column of this type can have this likelihood."""
    if column.states is None:
        return likelihood != "categorical"
    if column.kind == "boolean":
        return likelihood in ("categorical", "bernoulli")
    return likelihood == "categorical"


def best_likelihood(column: Table, sample: Array, sample_target: Target, smoothing: float, histogram_bins: int) -> str:
    """Choose the likelihood with the lowest BIC, for a table of one numeric column.

    The candidates are fitted to the rows in `sample`, but the winner's support holds the values of all the rows.
    """
    all_values = column.values[~np.isnan(column.values)]
    values = column.values[sample]
    is_present = ~np.isnan(values[:, 0])
    distinct = np.unique(values[is_present])
    if len(distinct) < 2:
        return "gaussian"
    if np.isin(all_values, (0, 1)).all():
        return "bernoulli"

    class_count = sample_target.class_count
    log_resolution = math.log(np.diff(distinct).min())
    row_weights = sample_target.row_weights()
    weights = np.where(is_present, row_weights / row_weights.mean(), 0.0)

    def bic(likelihood: str) -> float:
        spec = ColumnModelSpec(column.columns, [0], [likelihood], class_count, smoothing, histogram_bins)
        logs = _own_class_log_likelihoods(spec, values, sample_target)
        distribution = DISTRIBUTIONS.get(likelihood)
        if distribution is None or not distribution.is_discrete:
            # A density times the column's resolution is a probability, and so can be compared with that of a count.
            logs = logs + log_resolution
        log_likelihood = weights @ np.minimum(logs, 0)
        free_parameters = distribution.free_parameters if distribution else min(histogram_bins, len(distinct)) - 1
        return free_parameters * class_count * math.log(is_present.sum()) - 2 * log_likelihood

    candidates = [name for name in _CANDIDATES if name not in SUPPORTS or SUPPORTS[name].contains(all_values).all()]
    return min(candidates, key=bic)


def _own_class_log_likelihoods(spec: ColumnModelSpec, values: Array, target: Target) -> Array:
    """Fit one likelihood, and return log p(value | the row's own class) for the same rows."""
    model_type = COLUMN_MODELS[spec.likelihoods[0]]
    model = model_type(spec, model_type.fit(spec, values, target))
    rows = len(values)
    logs = np.zeros((tile_count(rows), spec.class_count, WIDTH))
    model.add_log_likelihoods(values, logs)
    return to_rows(logs, rows)[np.arange(rows), target.values]
