"""The naive Bayes likelihoods that are fitted from moments: Gaussian, multinomial, and SciPy's distributions."""

from typing import ClassVar, NamedTuple

import numpy as np

from vicinal_models.algorithms.bayes.column_model import (
    ColumnModel,
    ColumnModelSpec,
    ParametersByColumn,
    parameter_by_column,
    values_by_class,
)
from vicinal_models.algorithms.bayes.distributions import (
    COLUMNS_WITH_LOGS,
    DISTRIBUTIONS,
    ClassStatistics,
    ParametricDistribution,
    with_logs,
)
from vicinal_models.compute import tiles
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import require
from vicinal_models.core.state import State, stored_level, stored_numbers
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import evenly_spaced
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.moments import Moments
from vicinal_models.solvers import densities

# A class whose support lacks a value gets a log likelihood so far below that of any class whose support has it.
_OUTSIDE_SUPPORT_PENALTY = 700.0
# A distribution without sufficient statistics is fitted to at most so many of a class's values.
_MAX_VALUES_TO_FIT = 5000
# The squares of a narrower range are too near underflow.
_MIN_RANGE_TO_FIT = 1e-140


class _MomentColumns(ColumnModel):
    """A model whose state is its columns' moments in each class, into which further rows can be merged."""

    # How many columns of moments it keeps for each of its own.
    _moments_per_column: ClassVar[int] = 1

    @classmethod
    def _moments_of(cls, spec: ColumnModelSpec, values: Array, target: Target) -> Moments:
        # Where it has most of the columns, summarising them all is quicker than copying its own.
        if 2 * len(spec.indices) > values.shape[1]:
            return Moments.of(values, target).select(spec.indices)
        return Moments.of(np.take(values, spec.indices, axis=1), target)

    @classmethod
    def fit(cls, spec: ColumnModelSpec, values: Array, target: Target) -> State:
        return cls._moments_of(spec, values, target)._asdict()

    def __init__(self, spec: ColumnModelSpec, state: State) -> None:
        self._spec = spec
        self._moments = Moments.load(state, spec.class_count, self._moments_per_column * len(spec.indices))

    def updated_state(self, spec: ColumnModelSpec, values: Array, target: Target, old_class_indices: Array) -> State:
        old_moments = self._moments.with_new_classes(old_class_indices, spec.class_count)
        return old_moments.merged(self._moments_of(spec, values, target))._asdict()


class GaussianColumns(_MomentColumns):
    """Gaussian likelihoods. A column that is constant in training says nothing about the class, and is left out."""

    state_key = "gaussians"

    def __init__(self, spec: ColumnModelSpec, state: State) -> None:
        super().__init__(spec, state)
        varying = np.flatnonzero(self._moments.pooled().varies[0])
        self._indices = np.array(spec.indices)[varying]
        self._regularised = self._moments.select(varying).regularised()
        self._design = DesignMatrix.of_numeric_columns(spec.columns, self._indices)
        self._terms = densities.GaussianTerms.of(self._regularised.means, self._regularised.variances)

    def add_log_likelihoods(self, values: Array, logs: Array) -> None:
        densities.add_gaussian(self._design.tiles(values), *self._terms, logs)

    def parameters(self) -> ParametersByColumn:
        means = self._regularised.means
        deviations = np.sqrt(self._regularised.variances)
        return {
            index: {"loc": means[:, position].tolist(), "scale": deviations[:, position].tolist()}
            for position, index in enumerate(self._indices.tolist())
        }


class MultinomialColumns(_MomentColumns):
    """A multinomial likelihood. Its columns together are the counts of one draw, such as of the words in a text."""

    state_key = "multinomial"

    def __init__(self, spec: ColumnModelSpec, state: State) -> None:
        super().__init__(spec, state)
        counts = self._moments.weights * self._moments.means + spec.smoothing
        require((counts > 0).all(), "counts")
        self._log_probabilities = np.log(counts / counts.sum(axis=1, keepdims=True))
        self._zero_biases = np.zeros(spec.class_count)
        self._design = DesignMatrix.of_numeric_columns(spec.columns, spec.indices, fills=0)

    def add_log_likelihoods(self, values: Array, logs: Array) -> None:
        """Add them without `log_coefficients`, which is the same for every class."""
        logs += tiles.product(self._design.tiles(values), self._log_probabilities, self._zero_biases)

    def log_coefficients(self, values: Array) -> Array:
        """Return the log of each row's multinomial coefficient, as (tiles, 1, 16)."""
        # SciPy is slow to import, and labels and probabilities do not need it.
        from scipy.special import gammaln

        counts = np.maximum(self._design.tiles(values), 0)
        return gammaln(counts.sum(axis=1, keepdims=True) + 1) - gammaln(counts + 1).sum(axis=1, keepdims=True)

    def parameters(self) -> ParametersByColumn:
        return parameter_by_column("p", self._spec.indices, np.exp(self._log_probabilities).T)


class _FittedDistribution(NamedTuple):
    """All the columns that have one distribution, which one call to SciPy scores together."""

    distribution: ParametricDistribution
    indices: list[int]
    # (arguments, those columns, classes).
    arguments: Array


class DistributionColumns(_MomentColumns):
    """Likelihoods from `DISTRIBUTIONS`. A column that is constant in training is left out.

    Most arguments are worked out from the moments on loading. Those of the distributions that have no sufficient
    statistics are stored in the level `fitted`, by the column's position.
    """

    state_key = "distributions"
    _moments_per_column = COLUMNS_WITH_LOGS

    @classmethod
    def _moments_of(cls, spec: ColumnModelSpec, values: Array, target: Target) -> Moments:
        return Moments.of(with_logs(values[:, spec.indices]), target)

    @classmethod
    def fit(cls, spec: ColumnModelSpec, values: Array, target: Target) -> State:
        moments = cls._moments_of(spec, values, target)
        fitted = {}
        for position, index in enumerate(spec.indices):
            distribution = DISTRIBUTIONS[spec.likelihoods[position]]
            if distribution.from_values is None:
                continue
            arguments = _arguments_from_moments(distribution, moments, position)
            if arguments is None:
                continue
            for label, (class_values, weights) in enumerate(values_by_class(values[:, index], target)):
                sample = evenly_spaced(np.arange(len(class_values)), _MAX_VALUES_TO_FIT)
                if len(sample) and np.ptp(class_values[sample]) > _MIN_RANGE_TO_FIT:
                    arguments[:, label] = distribution.from_values(class_values[sample], weights[sample])
            fitted[str(position)] = arguments
        return moments._asdict() | {"fitted": fitted}

    def __init__(self, spec: ColumnModelSpec, state: State) -> None:
        super().__init__(spec, state)
        # By the distribution's name, and then by the column's index.
        all_arguments: dict[str, dict[int, Array]] = {}
        for position, (index, name) in enumerate(zip(spec.indices, spec.likelihoods, strict=True)):
            arguments = _arguments_from_moments(DISTRIBUTIONS[name], self._moments, position)
            if arguments is None:
                continue
            if DISTRIBUTIONS[name].from_values is not None:
                arguments = stored_numbers(stored_level(state, "fitted"), str(position), *arguments.shape)
            all_arguments.setdefault(name, {})[index] = arguments
        self._fitted = [
            _FittedDistribution(DISTRIBUTIONS[name], list(by_column), np.stack(list(by_column.values()), axis=1))
            for name, by_column in all_arguments.items()
        ]

    def add_log_likelihoods(self, values: Array, logs: Array) -> None:
        for distribution, indices, arguments in self._fitted:
            # Both are (rows, columns, classes), after broadcasting.
            cells = values[:, indices, None]
            log_densities = distribution.log_density(cells, arguments)
            is_in_support = np.isfinite(log_densities)
            if not is_in_support.all():
                lowest = np.min(log_densities, axis=2, where=is_in_support, initial=0, keepdims=True)
                log_densities = np.where(is_in_support, log_densities, lowest - _OUTSIDE_SUPPORT_PENALTY)
                log_densities = np.where(np.isnan(cells), 0, log_densities)
            logs += tiles.from_rows(log_densities.sum(axis=1))

    def updated_state(self, spec: ColumnModelSpec, values: Array, target: Target, old_class_indices: Array) -> State:
        for position, name in enumerate(spec.likelihoods):
            if DISTRIBUTIONS[name].from_values is not None:
                raise spec.not_updatable(position)
        return super().updated_state(spec, values, target, old_class_indices)

    def parameters(self) -> ParametersByColumn:
        parameters = {}
        for distribution, indices, arguments in self._fitted:
            for position, index in enumerate(indices):
                finite_arguments = np.nan_to_num(arguments[:, position]).tolist()
                parameters[index] = dict(zip(distribution.argument_names, finite_arguments, strict=True))
        return parameters


def _arguments_from_moments(distribution: ParametricDistribution, moments: Moments, position: int) -> Array | None:
    """Estimate one column's arguments, as (arguments, classes). Returns None if the column is constant."""
    start = COLUMNS_WITH_LOGS * position
    column_moments = moments.select(slice(start, start + COLUMNS_WITH_LOGS))
    if not column_moments.pooled().varies[0, 0]:
        return None
    with np.errstate(all="ignore"):
        arguments = distribution.from_statistics(ClassStatistics.of(column_moments))
        return np.array(np.broadcast_arrays(*arguments), np.float64)
