"""A mixture of Gaussians for each class. Quadratic and linear discriminant analysis are its simplest cases."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.algorithms.generative import GenerativeClassifier
from vicinal_models.algorithms.prototypes.class_runs import (
    class_starts,
    load_class_starts,
    point_classes,
    point_labels,
    warn_if_fewer,
)
from vicinal_models.algorithms.prototypes.em import MixtureEm, MixtureRows
from vicinal_models.algorithms.prototypes.mixture import (
    Covariance,
    Mixture,
    MixtureDensity,
    TiedMixtureDensity,
    all_variances_above,
    is_matrix,
)
from vicinal_models.algorithms.prototypes.mixture_selection import MixtureParameters, fit_mixtures, max_components
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.tiles import log_sum_exp, rows_per_chunk
from vicinal_models.core.context import Context
from vicinal_models.core.errors import DamagedModel, check_size
from vicinal_models.core.fitted import Fitted, limited_detail
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.data.sampling import rows_by_class
from vicinal_models.features.binning import NO_CUTS, Bins
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.moments import Moments
from vicinal_models.features.user_units import inverse_transform

# A variance within classes that is a smaller fraction of the column's whole variance is taken for rounding error.
_MIN_RELATIVE_VARIANCE = 1e-18


class GaussianMixture(GenerativeClassifier[MixtureParameters]):
    """Models each class as a mixture of Gaussians. One component gives QDA or, with a tied covariance, LDA.

    Each class's mixture is fitted by EM, starting from k-means. Within a component, each discrete column has a table of
    its own. A missing number takes its class's mean in training, and is marginalised out in prediction.

    Reference: Hastie, Tibshirani and Friedman, The Elements of Statistical Learning, 2nd edition, sections 12.7 and
    13.2.3.

    >>> doses = [0.9, 1.0, 1.1, 8.9, 9.0, 9.1, 4.0, 4.1, 4.2, 5.8, 5.9, 6.0]
    >>> table = {"dose": doses, "works": ["no"] * 6 + ["yes"] * 6}
    >>> model = client.train("doses", table, "works", algorithm="gaussian_mixture", params={"components": 2})
    >>> client.predict(model, {"dose": [1.2, 5.0, 8.8]}).values.tolist()
    ['no', 'yes', 'no']
    """

    name = "gaussian_mixture"
    Params = MixtureParameters

    @classmethod
    def fit(cls, params: MixtureParameters, table: Table, target: Target, context: Context) -> Fitted:
        moments = Moments.of(table.values, target)
        scaling = _WithinClassScaling.fit(table.columns, moments)
        bins = _discrete_bins(table.columns)
        _check_size(params, len(scaling.indices(table.columns)), bins, target.class_count)
        classes = _rows_of_classes(table, target, moments, scaling, bins)
        mixtures = fit_mixtures(MixtureEm(params.covariance, bins), params, classes, context)

        counts = [len(mixtures[label].means) if label in mixtures else 0 for label in range(target.class_count)]
        if isinstance(params.components, int):
            warn_if_fewer(counts, params.components, "components", target, context)
        state = {
            "totals": target.class_totals(),
            **scaling._asdict(),
            "starts": class_starts(counts),
            **_concatenate(list(mixtures.values()), params.covariance)._asdict(),
        }
        return Fitted(params, state, {"components": counts})

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        predictor = cls.predictor(fitted, table, target)

        def prototypes() -> list[dict[str, Any]]:
            labels = point_labels(fitted.state["starts"], target)
            weights = np.exp(fitted.state["log_weights"]).tolist()
            return [
                {"class": label, "weight": weight, "row": row}
                for label, weight, row in zip(labels, weights, predictor._typical_rows(), strict=True)
            ]

        cells = len(fitted.state["means"]) * len(table.columns)
        return super().describe(fitted, table, target) | limited_detail("prototypes", cells, prototypes)

    def __init__(self, params: MixtureParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        self._load_priors(state, task.class_count)
        scaling = _WithinClassScaling.load(state, len(columns))
        self._design = scaling.design(columns)
        self._log_factors = np.log(scaling.factors[scaling.indices(columns)])
        self._bins = _discrete_bins(columns)
        mixture = _load_mixture(state, params.covariance, len(self._log_factors), self._bins)
        component_count, width = mixture.means.shape
        self._starts = load_class_starts(state, task.class_count, component_count)
        # With the priors in the weights, the components of all the classes are one mixture.
        log_weights = mixture.log_weights + self.log_priors[point_classes(self._starts)]
        self._mixture = mixture._replace(log_weights=log_weights)
        density_type = TiedMixtureDensity if params.covariance == "tied" else MixtureDensity
        self._density = density_type(self._mixture, self._bins)
        self.chunk_rows = rows_per_chunk(width + component_count)

    def score(self, table: Table) -> Array:
        scores = self._density.scores(self._design.tiles(table.values), self._bins.transform(table.values))
        return log_sum_exp(scores, self._starts)

    def log_joint(self, table: Table) -> Array:
        tiles = self._design.tiles(table.values)
        logs = log_sum_exp(self._density.log_joints(tiles, self._bins.transform(table.values)), self._starts)
        # The scaling's Jacobian, over the columns that are present, makes it a density in the user's units.
        log_jacobians = self._log_factors @ ~np.isnan(tiles)
        return logs + log_jacobians[:, None]

    def _typical_rows(self) -> list[dict[str, Any]]:
        """Return each component as a row in the user's units: its mean, and its likeliest discrete values."""
        rows = inverse_transform(self._design, self._mixture.means)
        for column, start, size in zip(self._bins.columns, self._bins.starts[:-1], self._bins.sizes, strict=True):
            codes = self._mixture.tables[:, start : start + size].argmax(axis=1)
            for row, code in zip(rows, codes, strict=True):
                row[column.name] = column.categories[code] if column.categories else bool(code)
        return rows


class _WithinClassScaling(NamedTuple):
    """Standardisation by each column's deviation within classes. The fields' names are the keys of its stored state."""

    # Both have an entry for each of the table's columns. A discrete or constant column's factor is 0.
    centres: Array
    factors: Array

    @classmethod
    def fit(cls, columns: Sequence[Column], moments: Moments) -> _WithinClassScaling:
        """Fit it to the classes' moments. A column that is constant within each class takes its whole deviation."""
        pooled = moments.pooled()
        whole_variances = pooled.variances[0]
        within_variances = moments.squares.sum(axis=0) / np.maximum(pooled.weights[0], 1e-300)
        varies_within = within_variances > _MIN_RELATIVE_VARIANCE * whole_variances
        deviations = np.sqrt(np.where(varies_within, within_variances, whole_variances))
        is_numeric = np.array([column.states is None for column in columns])
        factors = np.divide(1, deviations, out=np.zeros(len(columns)), where=pooled.varies[0] & is_numeric)
        return cls(pooled.means[0], factors)

    @classmethod
    def load(cls, state: State, column_count: int) -> _WithinClassScaling:
        return cls(stored_numbers(state, "centres", column_count), stored_numbers(state, "factors", column_count))

    def indices(self, columns: Sequence[Column]) -> list[int]:
        """Return the indices of the columns that the Gaussians model: the numeric ones that vary."""
        return [index for index in np.flatnonzero(self.factors > 0).tolist() if columns[index].states is None]

    def design(self, columns: Sequence[Column], fills: Array | float = np.nan) -> DesignMatrix:
        """Make the design matrix of those columns. `fills` are scaled values, for those that are missing."""
        indices = self.indices(columns)
        return DesignMatrix.of_numeric_columns(columns, indices, self.centres[indices], self.factors[indices], fills)


def _discrete_bins(columns: Sequence[Column]) -> Bins:
    indices = [index for index, column in enumerate(columns) if column.states is not None]
    return Bins(columns, indices, [NO_CUTS] * len(indices))


def _check_size(params: MixtureParameters, width: int, bins: Bins, class_count: int) -> None:
    covariance_cells = width**2 if is_matrix(params.covariance) else width
    cells = max_components(params) * class_count * (covariance_cells + int(bins.starts[-1]))
    check_size(cells, "The components", "Use diagonal `covariance`, or fewer columns.")


def _rows_of_classes(
    table: Table, target: Target, moments: Moments, scaling: _WithinClassScaling, bins: Bins
) -> dict[int, MixtureRows]:
    """Split and scale the rows, by the index of each class that has any. A missing number takes its class's mean."""
    class_means = (moments.regularised().means - scaling.centres) * scaling.factors
    weights = target.row_weights()
    classes = {}
    for label, rows in enumerate(rows_by_class(target.values, target.class_count)):
        if not len(rows):
            continue
        tiles = scaling.design(table.columns, class_means[label]).parallel_tiles(table.values, rows)
        # Without discrete columns, the rows need not be copied.
        states = bins.transform(table.values[rows]) if len(bins.sizes) else np.empty((0, len(rows)), np.int32)
        classes[label] = MixtureRows(tiles, states, weights[rows])
    return classes


def _concatenate(mixtures: list[Mixture], covariance: Covariance) -> Mixture:
    """Lay the classes' components end to end. A tied covariance is kept once."""
    joined = Mixture(*(np.concatenate(arrays) for arrays in zip(*mixtures, strict=True)))
    if covariance == "tied":
        return joined._replace(covariances=joined.covariances[:1].copy())
    return joined


def _load_mixture(state: State, covariance: Covariance, width: int, bins: Bins) -> Mixture:
    means = stored_numbers(state, "means", None, width)
    count = len(means)
    if covariance == "full":
        covariances = stored_numbers(state, "covariances", count, width, width)
    elif covariance == "tied":
        covariances = stored_numbers(state, "covariances", 1, width, width)
    else:
        covariances = stored_numbers(state, "covariances", count, width)
    if not all_variances_above(covariances, 0):
        raise DamagedModel("its covariances are not positive")
    log_weights = stored_numbers(state, "log_weights", count)
    return Mixture(log_weights, means, covariances, stored_numbers(state, "tables", count, bins.starts[-1]))
