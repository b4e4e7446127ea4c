"""A mixture of Gaussians for each class, of which QDA and LDA are the simplest."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.generative import GenerativeClassifier
from vicinal_models.algorithms.prototypes import gaussians
from vicinal_models.algorithms.prototypes.em import Covariance, Density, Em, Mixture, Rows, is_above
from vicinal_models.algorithms.prototypes.nearest import class_starts, labels_of, warn_of_fewer
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import parallel_map
from vicinal_models.compute.tiles import rows_per_chunk
from vicinal_models.core.context import Context
from vicinal_models.core.errors import DamagedModel, check_size
from vicinal_models.core.fitted import Fitted, limited_detail
from vicinal_models.core.parameters import Parameters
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

_USUAL_COMPONENTS, _MOST_BY_BIC = 3, 12
_FLOOR, _FLOOR_IF_SINGULAR = 1e-6, 0.05


class MixtureParameters(Parameters):
    components: Annotated[int, Field(ge=1, le=1000)] | Literal["bic"] | None = Field(
        None, description="For each class; bic tries 1 to 12. Default: 3, or fewer for a class with few rows."
    )
    covariance: Covariance = Field("full", description="Tied is one for all the components of all the classes.")
    variance_floor: float | None = Field(
        None,
        ge=1e-12,
        le=1e6,
        description="The least variance in any direction, as a share of that within classes. "
        "Default: 1e-6, or 0.05 where a class's covariance is singular.",
    )


class GaussianMixture(GenerativeClassifier[MixtureParameters]):
    """Each class as a mixture of Gaussians. One component gives QDA or, with a tied covariance, LDA."""

    name = "gaussian_mixture"
    Params = MixtureParameters

    @classmethod
    def fit(cls, params: MixtureParameters, table: Table, target: Target, context: Context) -> Fitted:
        """In units of each column's deviation within classes. Here a missing number takes its class's mean."""
        moments, bins = Moments.of(table.values, target), _bins(table.columns)
        whole, is_number = moments.pooled(), np.array([column.states is None for column in table.columns])
        within = moments.squares.sum(axis=0) / np.maximum(whole.weights[0], 1e-300)
        units = np.sqrt(np.where(within > 1e-18 * whole.variances[0], within, whole.variances[0]))
        factors = np.divide(1, units, out=np.zeros(len(units)), where=whole.varies[0] & is_number)
        places, centres = np.flatnonzero(factors), whole.means[0]
        most = _MOST_BY_BIC if params.components == "bic" else params.components or _USUAL_COMPONENTS
        each_needs = len(places) ** (2 if params.covariance in ("full", "tied") else 1) + int(bins.starts[-1])
        check_size(
            most * target.class_count * each_needs, "The components", "Use diagonal `covariance`, or fewer columns."
        )

        fills, weights = (moments.regularised().means - centres) * factors, target.row_weights()
        groups = {}
        for label, rows in enumerate(rows_by_class(target.values, target.class_count)):
            if len(rows):
                design = DesignMatrix.of_numeric_columns(
                    table.columns, places, centres[places], factors[places], fills[label]
                )
                states = bins.transform(table.values[rows]) if len(bins.sizes) else np.empty((0, len(rows)), np.int32)
                groups[label] = Rows(design.parallel_tiles(table.values, rows), states, weights[rows])
        mixtures = _mixtures(Em(params.covariance, bins), params, groups, context)
        counts = [len(mixtures[label].means) if label in mixtures else 0 for label in range(target.class_count)]
        if isinstance(params.components, int):
            warn_of_fewer(counts, params.components, "components", target, context)
        joined = Mixture(*map(np.concatenate, zip(*mixtures.values(), strict=True)))
        if params.covariance == "tied":
            joined = joined._replace(covariances=joined.covariances[:1].copy())
        layout = {"centres": centres, "factors": factors, "starts": np.cumsum([0, *counts], dtype=np.int32)}
        return Fitted(params, {"totals": target.class_totals(), **layout, **joined._asdict()}, {"components": counts})

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        predictor, state = cls.predictor(fitted, table, target), fitted.state

        def prototypes() -> list[dict[str, Any]]:
            rows, bins = inverse_transform(predictor._design, state["means"]), predictor._bins
            for column, start, size in zip(bins.columns, bins.starts, bins.sizes, strict=False):
                for row, code in zip(rows, state["tables"][:, start : start + size].argmax(axis=1), strict=True):
                    row[column.name] = column.categories[code] if column.categories else bool(code)
            parts = zip(labels_of(state["starts"], target), np.exp(state["log_weights"]).tolist(), rows, strict=True)
            return [{"class": label, "weight": weight, "row": row} for label, weight, row in parts]

        cells = len(state["means"]) * len(table.columns)
        return super().describe(fitted, table, target) | limited_detail("prototypes", cells, prototypes)

    def __init__(self, params: MixtureParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        classes = task.class_count
        self._load_priors(state, classes)
        centres, factors = (stored_numbers(state, name, len(columns)) for name in ("centres", "factors"))
        places = [place for place in np.flatnonzero(factors > 0).tolist() if columns[place].states is None]
        self._design, self._bins = (
            DesignMatrix.of_numeric_columns(columns, places, centres[places], factors[places]),
            _bins(columns),
        )
        means = stored_numbers(state, "means", None, len(places))
        count, width = means.shape
        shape = {"full": (count, width, width), "tied": (1, width, width)}.get(params.covariance, (count, width))
        self._starts = class_starts(state, classes, count)
        self._mixture = mixture = Mixture(
            stored_numbers(state, "log_weights", count) + np.repeat(self.log_priors, np.diff(self._starts)),
            means,
            stored_numbers(state, "covariances", *shape),
            stored_numbers(state, "tables", count, self._bins.starts[-1]),
        )
        if not is_above(mixture.covariances, 0):
            raise DamagedModel("its covariances are not positive")
        self._density, self._log_factors = Density(mixture, self._bins), np.log(factors[places])
        self._linear = None
        if params.covariance == "tied":
            # The quadratic term is the same for every class, so a label needs only the linear ones.
            (whitener,), _ = gaussians.whitening(mixture.covariances)
            whitened = means @ whitener.T
            self._linear = whitened @ whitener, -np.square(whitened).sum(axis=1) / 2
        self.chunk_rows = rows_per_chunk(width + count)

    def score(self, table: Table) -> Array:
        tiles, states, mixture = self._design.tiles(table.values), self._bins.transform(table.values), self._mixture
        if self._linear is None:
            return tiling.log_sum_exp(self._density.log_joints(tiles, states, len(table.values)), self._starts)
        logs = tiling.product(tiles, *self._linear)
        gaussians.mend_gaps(tiles, len(table.values), mixture.means, mixture.covariances, logs)
        return tiling.log_sum_exp(mixture.with_the_rest(logs, states, self._bins), self._starts)

    def log_joint(self, table: Table) -> Array:
        tiles = self._design.tiles(table.values)
        logs = tiling.log_sum_exp(
            self._density.log_joints(tiles, self._bins.transform(table.values), len(table.values)), self._starts
        )
        # A density in the user's units.
        return logs + (self._log_factors @ ~np.isnan(tiles))[:, None]


def _bins(columns: Sequence[Column]) -> Bins:
    coded = [place for place, column in enumerate(columns) if column.states is not None]
    return Bins(columns, coded, [NO_CUTS] * len(coded))


def _mixtures(em: Em, params: MixtureParameters, groups: dict[int, Rows], context: Context) -> dict[int, Mixture]:
    width, is_tied = next(iter(groups.values())).tiles.shape[1], params.covariance == "tied"
    singles = dict(
        zip(groups, parallel_map(lambda rows: em.start(rows, 1, context.random()), list(groups.values())), strict=True)
    )
    floors = _floors(em, singles, {label: len(rows.weights) > width for label, rows in groups.items()})
    floors = dict.fromkeys(floors, params.variance_floor) if params.variance_floor else floors
    rows_for_one = 2 * (width + 1) if params.covariance == "full" else 10
    together = [list(groups)] if is_tied else [[label] for label in groups]
    tick = context.counter(len(together))

    def fit(labels: list[int], count: int) -> list[Mixture]:
        sums = []
        for label in labels:
            supported = max(len(groups[label].weights) // rows_for_one, 1)
            own = count if isinstance(params.components, int) else min(count, supported)
            sums.append(singles[label] if own == 1 else em.start(groups[label], own, context.random(label)))
        return em.run([groups[label] for label in labels], sums, [floors[label] for label in labels])

    def choose(labels: list[int]) -> list[Mixture]:
        """BIC's search ends once two more components in a row have not helped."""
        if params.components != "bic":
            tried, scores = [fit(labels, params.components or _USUAL_COMPONENTS)], [0.0]
        else:
            tried, scores = [], []
            while len(tried) < min(_MOST_BY_BIC, int(np.argmin(scores or [0])) + 3):
                tried.append(fit(labels, len(tried) + 1))
                scores.append(em.bic([groups[label] for label in labels], tried[-1]))
        tick()
        return tried[int(np.argmin(scores))]

    return dict(zip(groups, (mixture for found in parallel_map(choose, together) for mixture in found), strict=True))


def _floors(em: Em, singles: dict[int, Any], has_enough_rows: dict[int, bool]) -> dict[int, float]:
    """Where the columns themselves make a class singular, all the classes get the high floor, so that none gains
    by it. A class that merely has too few rows gets it alone.
    """
    spreads = {label: em.spreads(sums) for label, sums in singles.items()}
    if em.covariance == "tied":
        pooled = np.average(list(spreads.values()), 0, [sums.masses[0] for sums in singles.values()])
        return dict.fromkeys(singles, _FLOOR if is_above(pooled, _FLOOR) else _FLOOR_IF_SINGULAR)
    is_singular = {label: not is_above(own, _FLOOR) for label, own in spreads.items()}
    for_all = any(is_singular[label] and has_enough_rows[label] for label in singles)
    return {label: _FLOOR_IF_SINGULAR if for_all or is_singular[label] else _FLOOR for label in singles}
