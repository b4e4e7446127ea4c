"""The choices that come before EM: each class's variance floor, and its number of components."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.prototypes.em import ComponentSums, MixtureEm, MixtureRows
from vicinal_models.algorithms.prototypes.mixture import Covariance, Mixture, all_variances_above
from vicinal_models.compute.parallel import parallel_map
from vicinal_models.core.context import Context
from vicinal_models.core.parameters import Parameters

_DEFAULT_COMPONENTS = 3
_MAX_COMPONENTS_BY_BIC = 12
# The search ends once so many more components in a row have not lowered BIC.
_BIC_PATIENCE = 2
# Unless the user gives the count, a component needs so many rows. One with a full covariance needs 2 * (columns + 1).
_ROWS_PER_COMPONENT = 10
_DEFAULT_FLOOR = 1e-6
_FLOOR_IF_SINGULAR = 0.05


class MixtureParameters(Parameters):
    components: Annotated[int, Field(ge=1, le=1000)] | Literal["bic"] | None = Field(
        None,
        description="Each class gets this many components. With bic, the count is chosen from 1 to 12 by BIC. "
        "The default is 3, or fewer for a class with few rows.",
    )
    covariance: Covariance = Field(
        "full",
        description="This is the form of each component's covariance. "
        "With tied, all the components of all the classes share one.",
    )
    variance_floor: float | None = Field(
        None,
        ge=1e-12,
        le=1e6,
        description="No variance, in any direction, is under this fraction of the variance within classes. "
        "The default is 1e-6, or 0.05 where a class's covariance is singular.",
    )


def max_components(params: MixtureParameters) -> int:
    """Return the most components that a class can get."""
    if params.components == "bic":
        return _MAX_COMPONENTS_BY_BIC
    return params.components or _DEFAULT_COMPONENTS


def fit_mixtures(
    em: MixtureEm, params: MixtureParameters, classes: dict[int, MixtureRows], context: Context
) -> dict[int, Mixture]:
    """Fit a mixture to each class that has rows. Both dicts are by the class's index."""
    single_sums = dict(zip(classes, parallel_map(em.single_component_sums, list(classes.values())), strict=True))
    if params.variance_floor is None:
        floors = _default_floors(em, classes, single_sums)
    else:
        floors = dict.fromkeys(classes, params.variance_floor)
    # The classes of a group are fitted together, and try each number of components together.
    groups = [list(classes)] if params.covariance == "tied" else [[label] for label in classes]
    report_step = context.counter(len(groups))

    def initial_sums(label: int, count: int) -> ComponentSums:
        if not isinstance(params.components, int):
            count = min(count, _supported_components(classes[label], params.covariance))
        if count == 1:
            return single_sums[label]
        return em.initial_sums(classes[label], count, context.random(label))

    def fit_with_count(labels: list[int], count: int) -> list[Mixture]:
        sums = [initial_sums(label, count) for label in labels]
        return em.run([classes[label] for label in labels], sums, [floors[label] for label in labels])

    def fit_by_bic(labels: list[int]) -> list[Mixture]:
        fits = []
        scores = []
        for count in range(1, _MAX_COMPONENTS_BY_BIC + 1):
            fits.append(fit_with_count(labels, count))
            scores.append(em.bic([classes[label] for label in labels], fits[-1]))
            best_count = int(np.argmin(scores)) + 1
            if count - best_count >= _BIC_PATIENCE:
                break
        return fits[best_count - 1]

    def fit_group(labels: list[int]) -> list[Mixture]:
        mixtures = fit_by_bic(labels) if params.components == "bic" else fit_with_count(labels, max_components(params))
        report_step()
        return mixtures

    mixtures = [mixture for group in parallel_map(fit_group, groups) for mixture in group]
    return dict(zip(classes, mixtures, strict=True))


def _supported_components(rows: MixtureRows, covariance: Covariance) -> int:
    """Return the most components that a class has enough rows for."""
    rows_per_component = 2 * (rows.width + 1) if covariance == "full" else _ROWS_PER_COMPONENT
    return max(len(rows.weights) // rows_per_component, 1)


def _default_floors(
    em: MixtureEm, classes: dict[int, MixtureRows], single_sums: dict[int, ComponentSums]
) -> dict[int, float]:
    """Choose each class's variance floor, by whether its covariance as a single Gaussian is singular.

    Where the columns themselves make a class singular, all the classes get the high floor, so that none gains by it. A
    class that merely has too few rows gets it alone.
    """
    covariances = {label: em.sample_covariances(sums) for label, sums in single_sums.items()}
    if em.covariance == "tied":
        masses = [sums.masses[0] for sums in single_sums.values()]
        pooled = np.average(list(covariances.values()), axis=0, weights=masses)
        floor = _DEFAULT_FLOOR if all_variances_above(pooled, _DEFAULT_FLOOR) else _FLOOR_IF_SINGULAR
        return dict.fromkeys(classes, floor)
    singular = {label for label in classes if not all_variances_above(covariances[label], _DEFAULT_FLOOR)}
    if any(len(classes[label].weights) > classes[label].width for label in singular):
        return dict.fromkeys(classes, _FLOOR_IF_SINGULAR)
    return {label: _FLOOR_IF_SINGULAR if label in singular else _DEFAULT_FLOOR for label in classes}
