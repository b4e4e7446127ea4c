"""The parts of a naive Bayes model. Each models some of the columns, and adds their log likelihoods."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.algorithms.bayes.families import FAMILIES, Summary, with_logs
from vicinal_models.compute import tiles
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import map_chunks
from vicinal_models.core.errors import InputError, check_size, quote, require
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_indexes, stored_level, stored_numbers
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import evenly_spaced, rows_by_class
from vicinal_models.features.binning import NO_CUTS, Bins, equal_frequency_cuts
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.moments import Moments
from vicinal_models.solvers import densities

# How much less likely than any other class one is, if the value is outside its support.
_IMPOSSIBLE = 700.0
_MOST_VALUES_TO_FIT = 5000
_EXACT_CENTRES = 256


class Setting(NamedTuple):
    columns: Sequence[Column]
    places: list[int]  # of the part's own columns
    kinds: list[str]  # their likelihoods
    classes: int
    smoothing: float
    bins: int


class Part(ABC):
    @classmethod
    @abstractmethod
    def learn(cls, setting: Setting, values: Array, target: Target) -> State: ...

    def __init__(self, setting: Setting, state: State) -> None:
        self.setting = setting

    @abstractmethod
    def add_to(self, logs: Array, values: Array) -> None: ...

    @abstractmethod
    def extended(self, setting: Setting, values: Array, target: Target, class_places: Array) -> State:
        """Its state after more rows."""

    def parameters(self) -> dict[int, dict[str, Any]]:
        """For the columns that have some: by name, a list over the classes."""
        return {}

    def _refuse_rows(self, at: int) -> InputError:
        name = self.setting.columns[self.setting.places[at]].name
        reason = f"The {self.setting.kinds[at]} likelihood of column {quote(name)} needs all its rows at once."
        return InputError(f"{reason} Train again instead.", name)


class _Summarised(Part):
    """Its state is the moments of its columns."""

    @classmethod
    def _summarise(cls, setting: Setting, values: Array, target: Target) -> Moments:
        if 2 * len(setting.places) > values.shape[1]:
            return Moments.of(values, target).select(setting.places)
        return Moments.of(np.take(values, setting.places, axis=1), target)

    @classmethod
    def learn(cls, setting: Setting, values: Array, target: Target) -> State:
        return cls._summarise(setting, values, target)._asdict()

    def __init__(self, setting: Setting, state: State, each_column: int = 1) -> None:
        self.setting, self.moments = setting, Moments.load(state, setting.classes, each_column * len(setting.places))

    def extended(self, setting: Setting, values: Array, target: Target, class_places: Array) -> State:
        return (
            self.moments.with_new_classes(class_places, setting.classes)
            .merged(self._summarise(setting, values, target))
            ._asdict()
        )


class Gaussians(_Summarised):
    """A column that is constant in training says nothing about the class, and is left out."""

    def __init__(self, setting: Setting, state: State) -> None:
        super().__init__(setting, state)
        varying = np.flatnonzero(self.moments.pooled().varies[0])
        self._places, self._usable = np.array(setting.places)[varying], self.moments.select(varying).regularised()
        self._design = DesignMatrix.of_numeric_columns(setting.columns, self._places)
        self._terms = densities.GaussianTerms.of(self._usable.means, self._usable.variances)

    def add_to(self, logs: Array, values: Array) -> None:
        densities.add_gaussian(self._design.tiles(values), *self._terms, logs)

    def parameters(self) -> dict[int, dict[str, Any]]:
        columns = zip(self._places.tolist(), self._usable.means.T, np.sqrt(self._usable.variances.T), strict=True)
        return {place: {"loc": means.tolist(), "scale": scales.tolist()} for place, means, scales in columns}


class Multinomial(_Summarised):
    """All its columns together are the counts of one draw, as of the words in a text."""

    def __init__(self, setting: Setting, state: State) -> None:
        super().__init__(setting, state)
        counts = self.moments.weights * self.moments.means + setting.smoothing
        require((counts > 0).all(), "counts")
        self._logs, self._zeros = np.log(counts / counts.sum(axis=1, keepdims=True)), np.zeros(setting.classes)
        self._design = DesignMatrix.of_numeric_columns(setting.columns, setting.places, fills=0)

    def add_to(self, logs: Array, values: Array) -> None:
        logs += tiles.product(self._design.tiles(values), self._logs, self._zeros)

    def log_orderings(self, values: Array) -> Array:
        """The multinomial coefficient, which is the same for every class."""
        counts, log_gamma = np.maximum(self._design.tiles(values), 0), import_module("scipy.special").gammaln
        return log_gamma(counts.sum(axis=1, keepdims=True) + 1) - log_gamma(counts + 1).sum(axis=1, keepdims=True)

    def parameters(self) -> dict[int, dict[str, Any]]:
        return {
            place: {"p": np.exp(logs).tolist()} for place, logs in zip(self.setting.places, self._logs.T, strict=True)
        }


class Distributions(_Summarised):
    """SciPy's distributions. The state's `fitted` has the arguments of those with no sufficient statistics."""

    @classmethod
    def _summarise(cls, setting: Setting, values: Array, target: Target) -> Moments:
        return Moments.of(with_logs(values[:, setting.places]), target)

    @classmethod
    def learn(cls, setting: Setting, values: Array, target: Target) -> State:
        moments, fitted = cls._summarise(setting, values, target), {}
        for at, place in enumerate(setting.places):
            estimate = FAMILIES[setting.kinds[at]].from_values
            if estimate and (arguments := _arguments(setting.kinds[at], moments, at)) is not None:
                for label, (own, weights) in enumerate(_values_by_class(values[:, place], target)):
                    some = evenly_spaced(np.arange(len(own)), _MOST_VALUES_TO_FIT)
                    if len(own) and np.ptp(own[some]) > 1e-140:
                        arguments[:, label] = estimate(own[some], weights[some])
                fitted[str(at)] = arguments
        return moments._asdict() | {"fitted": fitted}

    def __init__(self, setting: Setting, state: State) -> None:
        super().__init__(setting, state, 3)
        self._arguments: dict[str, dict[int, Array]] = {}
        for at, (place, kind) in enumerate(zip(setting.places, setting.kinds, strict=True)):
            if (arguments := _arguments(kind, self.moments, at)) is not None:
                if FAMILIES[kind].from_values:
                    arguments = stored_numbers(stored_level(state, "fitted"), str(at), *arguments.shape)
                self._arguments.setdefault(kind, {})[place] = arguments
        self._families = [
            (FAMILIES[kind], list(columns), np.stack(list(columns.values()), axis=1))
            for kind, columns in self._arguments.items()
        ]

    def add_to(self, logs: Array, values: Array) -> None:
        for family, places, arguments in self._families:
            own = values[:, places, None]
            each = family.log_density(own, arguments)
            if not (is_possible := np.isfinite(each)).all():
                least = np.min(each, axis=2, where=is_possible, initial=0, keepdims=True)
                each = np.where(np.isnan(own), 0, np.where(is_possible, each, least - _IMPOSSIBLE))
            logs += tiles.from_rows(each.sum(axis=1))

    def extended(self, setting: Setting, values: Array, target: Target, class_places: Array) -> State:
        for at, kind in enumerate(setting.kinds):
            if FAMILIES[kind].from_values:
                raise self._refuse_rows(at)
        return super().extended(setting, values, target, class_places)

    def parameters(self) -> dict[int, dict[str, Any]]:
        return {
            place: dict(zip(FAMILIES[kind].arguments, np.nan_to_num(arguments).tolist(), strict=True))
            for kind, columns in self._arguments.items()
            for place, arguments in columns.items()
        }


def _arguments(kind: str, moments: Moments, at: int) -> Array | None:
    """(arguments, classes), or None for a constant column."""
    own = moments.select(slice(3 * at, 3 * at + 3))
    if not own.pooled().varies[0, 0]:
        return None
    with np.errstate(all="ignore"):
        return np.array(np.broadcast_arrays(*FAMILIES[kind].estimate(Summary.of(own))), np.float64)


def _values_by_class(column: Array, target: Target) -> list[tuple[Array, Array]]:
    """Each class's values, sorted, and their weights."""
    present = np.argsort(column)[: np.count_nonzero(column == column)]
    weights = target.row_weights()
    return [
        (column[present[rows]], weights[present[rows]])
        for rows in rows_by_class(target.values[present], target.class_count)
    ]


class Counts(Part):
    """Smoothed shares of categories, of a histogram's bins, or of "above 0" and "not"."""

    @classmethod
    def learn(cls, setting: Setting, values: Array, target: Target) -> State:
        cuts: list[Array] = []
        log_widths: list[float] = []
        for place, kind in zip(setting.places, setting.kinds, strict=True):
            if kind == "histogram":
                cuts.append(equal_frequency_cuts(values[:, place], setting.bins))
                log_widths += _log_widths(values[:, place], cuts[-1])
            else:
                cuts.append(np.zeros(1) if setting.columns[place].states is None else NO_CUTS)
        bins = Bins(setting.columns, setting.places, cuts)
        return bins.to_state() | {
            "counts": _counts(bins, values, target),
            "log_widths": np.array(log_widths, np.float64),
        }

    def __init__(self, setting: Setting, state: State) -> None:
        self.setting, self._bins = setting, Bins.load(state, setting.columns, setting.places)
        bins = self._bins
        self._counts = stored_numbers(state, "counts", setting.classes, bins.starts[-1])
        require(self._counts.min() >= 0, "counts")
        in_histogram = np.repeat([kind == "histogram" for kind in setting.kinds], bins.sizes + 1)
        in_histogram[bins.starts[1:] - 1] = False
        self._log_widths = stored_numbers(state, "log_widths", int(in_histogram.sum()))
        self._tables = densities.log_probabilities(self._counts, bins, setting.smoothing)
        self._tables[:, in_histogram] -= self._log_widths

    def add_to(self, logs: Array, values: Array) -> None:
        densities.add_categorical(self._bins.transform(values), self._bins.starts, self._tables, logs)

    def extended(self, setting: Setting, values: Array, target: Target, class_places: Array) -> State:
        """A histogram keeps its bins."""
        old, bins = self._bins, Bins(setting.columns, setting.places, self._bins.cuts)
        counts = _counts(bins, values, target)
        for was, now, size in zip(old.starts, bins.starts, old.sizes, strict=False):
            counts[class_places, now : now + size] += self._counts[:, was : was + size]
        return bins.to_state() | {"counts": counts, "log_widths": self._log_widths}


class Switches(Counts):
    """Bernoulli columns, which need no look-up."""

    def __init__(self, setting: Setting, state: State) -> None:
        super().__init__(setting, state)
        require((self._bins.sizes == 2).all(), "cuts")
        self._design = DesignMatrix.of_numeric_columns(setting.columns, setting.places)
        self._off, self._on = (np.ascontiguousarray(self._tables[:, side::3]) for side in (0, 1))

    def add_to(self, logs: Array, values: Array) -> None:
        densities.add_bernoulli(self._design.tiles(values), self._off, self._on, logs)

    def parameters(self) -> dict[int, dict[str, Any]]:
        return {
            place: {"p": np.exp(logs).tolist()} for place, logs in zip(self.setting.places, self._on.T, strict=True)
        }


def _log_widths(column: Array, cuts: Array) -> list[float]:
    """The outer bins reach half a step past the outermost values, so that whole numbers get equal room."""
    if not len(cuts):
        return [0]
    distinct = np.unique(column[column == column])
    margin = np.diff(distinct).min() / 2
    return np.log(np.maximum(np.diff([distinct[0] - margin, *cuts, distinct[-1] + margin]), 1e-300)).tolist()


def _counts(bins: Bins, values: Array, target: Target) -> Array:
    cells = target.class_count * int(bins.starts[-1])
    check_size(cells, "A count for each class and category", "Leave out columns with many categories.")
    weights = target.row_weights()

    def count(start: int, stop: int) -> Array:
        states = bins.transform(values[start:stop])
        return densities.count_slots(
            states, bins.starts, target.values[start:stop], weights[start:stop], target.class_count
        )

    return np.sum(map_chunks(count, len(values), max(4000, cells)), axis=0)


class KernelDensities(Part):
    """Gaussian kernels of Silverman's bandwidth. Many centres are merged, an eighth of a bandwidth at a time."""

    @classmethod
    def learn(cls, setting: Setting, values: Array, target: Target) -> State:
        moments = Moments.of(np.take(values, setting.places, axis=1), target)
        deviations, varies = np.sqrt(moments.regularised().variances), moments.pooled().varies[0]
        centres, masses, widths = [], [], np.ones((len(setting.places), setting.classes))
        for at, place in enumerate(setting.places):
            groups = _values_by_class(values[:, place], target)
            for label, group in enumerate(groups):
                own = weights = NO_CUTS
                if varies[at]:
                    own, weights = group if len(group[0]) else map(np.concatenate, zip(*groups, strict=True))
                    own, weights, widths[at, label] = _kernels(own, weights, deviations[label, at])
                centres.append(own)
                masses.append(weights)
        starts = np.cumsum([0, *map(len, centres)]).astype(np.int32)
        return {
            "centres": np.concatenate(centres),
            "masses": np.concatenate(masses),
            "starts": starts,
            "widths": widths,
        }

    def __init__(self, setting: Setting, state: State) -> None:
        self.setting, centres = setting, stored_numbers(state, "centres", None)
        masses = stored_numbers(state, "masses", len(centres))
        self._widths = stored_numbers(state, "widths", len(setting.places), setting.classes)
        starts = stored_indexes(state, "starts", len(centres) + 1, self._widths.size + 1)
        require((np.diff(starts) >= 0).all() and (masses > 0).all() and (self._widths > 0).all(), "kernels")
        self._kernels = np.array(setting.places, np.int32), centres, masses, starts, self._widths

    def add_to(self, logs: Array, values: Array) -> None:
        densities.add_kernel_densities(values, *self._kernels, logs)

    def extended(self, setting: Setting, values: Array, target: Target, class_places: Array) -> State:
        raise self._refuse_rows(0)

    def parameters(self) -> dict[int, dict[str, Any]]:
        return {
            place: {"bandwidth": each.tolist()} for place, each in zip(self.setting.places, self._widths, strict=True)
        }


def _kernels(values: Array, weights: Array, deviation: float) -> tuple[Array, Array, float]:
    lower, upper = np.quantile(values, [0.25, 0.75], weights=weights, method="inverted_cdf")
    spread = max(min(deviation, (upper - lower) / 1.34 or deviation), 1e-9 * deviation)
    width = 0.9 * spread * max(weights.sum(), 1) ** -0.2
    cells, groups = np.unique(values, return_inverse=True)
    if len(cells) > _EXACT_CENTRES:
        groups = np.unique(np.floor((values - lower) * 8 / width), return_inverse=True)[1]
    masses = np.bincount(groups, weights)
    return np.bincount(groups, weights * (values - lower)) / masses + lower, masses / masses.sum(), width
