"""The parameters of k-NN, and which of them go together."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PrivateAttr

from vicinal_models.algorithms.neighbors import voting
from vicinal_models.algorithms.neighbors.metrics.options import (
    CoordinateOrder,
    Metric,
    check_columns,
    coordinate_order_by_name,
    resolve_scale,
    with_coordinate_ranges,
)
from vicinal_models.algorithms.neighbors.metrics.space import MetricOptions
from vicinal_models.algorithms.neighbors.parameters import Count, NeighborParameters
from vicinal_models.algorithms.neighbors.voting import VotingRule
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, quote, require, suggest
from vicinal_models.core.schema import Column, unnamed_width
from vicinal_models.core.table import Table
from vicinal_models.core.task import Lookup, Task
from vicinal_models.features.distance_scaling import DistanceScaling

_ColumnWeight = Annotated[float, Field(ge=0, le=1e6)]
_SideLength = Annotated[int, Field(ge=1)]

# The parameters that only one metric takes, and their defaults for it.
_METRIC_OF_PARAMETER = {"p": "minkowski", "coordinates": "haversine", "smoothing": "tangent", "shortlist": "tangent"}
_METRIC_DEFAULTS = {"p": 2.0, "smoothing": 0.75, "shortlist": 300}
_METRICS_WITHOUT_COLUMN_WEIGHTS = ("mahalanobis", "haversine", "tangent")
# These add up the columns' differences in whatever units the columns have.
_UNIT_DEPENDENT_METRICS = ("euclidean", "manhattan", "chebyshev", "minkowski")
_MAX_DEVIATION_RATIO = 100
_WEIGHTINGS = {"uniform": voting.UNIFORM, "distance": voting.INVERSE_DISTANCE, "gaussian": voting.GAUSSIAN}


class KnnParameters(NeighborParameters):
    """The parameters of `knn`."""

    k: Count | Literal["sqrt", "auto", "all"] = Field(
        5,
        description="How many neighbours answer. With sqrt it is the square root of the number of rows, "
        "and auto tries 1 to 30 by cross-validation.",
    )
    weights: Literal["uniform", "distance", "gaussian"] = Field(
        "uniform", description="Whether neighbours count equally, by 1 / distance, or by a Gaussian kernel."
    )
    bandwidth: float | None = Field(
        None,
        gt=0,
        description="The standard deviation of the Gaussian kernel. "
        "The default is the median distance to the fifth neighbour.",
    )
    metric: Literal["auto"] | Metric = Field(
        "auto",
        description="How distance is measured. Auto is haversine for just a latitude and a longitude, "
        "and otherwise euclidean.",
    )
    p: float | None = Field(None, ge=1, le=16, description="The power of the minkowski distance. The default is 2.")
    coordinates: CoordinateOrder | None = Field(
        None, description="The order of the two columns for the haversine distance, if their names do not show it."
    )
    column_weights: dict[str, _ColumnWeight] | Literal["mutual_information", "cross_validation"] | None = Field(
        None,
        description="Factors on the columns' scaled differences, by name, or a way to learn them. "
        "A column that is not named gets 1.",
    )
    image_shape: tuple[_SideLength, _SideLength] | None = Field(
        None, description="The [height, width] of the image, if the columns are its pixels."
    )
    smoothing: float | None = Field(
        None, ge=0, le=10, description="The blur in pixels for the tangent distance. The default is 0.75."
    )
    shortlist: Count | None = Field(
        None,
        description="How many of the nearest rows by Euclidean distance are measured by the tangent distance. "
        "The default is 300.",
    )
    # Whether `check_deviations` applies. It is not stored, so rows that are added later are not checked.
    _assumes_one_unit: bool = PrivateAttr(False)

    def voting_rule(self, k: int) -> VotingRule:
        """Return the rule by which k neighbours vote under these parameters' weights."""
        return VotingRule(k, _WEIGHTINGS[self.weights], self.bandwidth or 0.0)

    def metric_options(self) -> MetricOptions:
        """Return the metric's settings. The metric and the column weights must have been resolved."""
        require(self.metric != "auto" and not isinstance(self.column_weights, str), "parameters")
        assert self.metric != "auto" and not isinstance(self.column_weights, str)
        return MetricOptions(
            self.metric,
            self.column_weights,
            power=self.p or _METRIC_DEFAULTS["p"],
            coordinates=self.coordinates,
            image_shape=self.image_shape,
            smoothing=self.smoothing or 0.0,
        )


def resolve_metric(params: KnnParameters, columns: list[Column], task: Task) -> tuple[KnnParameters, list[Column]]:
    """Choose the metric, fill in its defaults, and refuse parameters that contradict it or each other."""
    order = params.coordinates or coordinate_order_by_name(columns)
    metric = _choose_metric(params, order)
    check_columns(metric, columns)
    _check_names(params, metric, columns)
    _check_combinations(params, metric, columns, task)

    resolved: dict[str, Any] = {"metric": metric}
    for name, default in _METRIC_DEFAULTS.items():
        if _METRIC_OF_PARAMETER[name] == metric and getattr(params, name) is None:
            resolved[name] = default
    if metric == "haversine":
        if order is None:
            raise InputError("Name the columns lat and lon, or set `coordinates` to 'lat_lon' or 'lon_lat'.")
        resolved["coordinates"] = order
        columns = with_coordinate_ranges(columns, order)
    params = params.model_copy(update=resolved)
    if isinstance(task, Lookup):
        params = _with_lookup_scale(params, metric, columns)
    return params, columns


def _choose_metric(params: KnnParameters, order: CoordinateOrder | None) -> Metric:
    if params.metric != "auto":
        return params.metric
    if params.coordinates is not None:
        return "haversine"
    # A user who scales or weights the columns is treating them as ordinary numbers, whatever their names.
    is_unscaled = params.scale in ("auto", "none") and params.column_weights is None
    return "haversine" if order is not None and is_unscaled else "euclidean"


def _with_lookup_scale(params: KnnParameters, metric: Metric, columns: Sequence[Column]) -> KnnParameters:
    """Resolve a lookup's scale. It keeps the user's units, unless its columns are of different kinds and share none."""
    units_matter = params.scale == "auto" and metric in _UNIT_DEPENDENT_METRICS and not params.image_shape
    kinds = {column.kind for column in columns}
    if units_matter and len(kinds) > 1:
        # The fit will standardise, and note that this was not asked for.
        return params
    resolved = params.model_copy(update={"scale": resolve_scale(params.scale, metric, is_lookup=True, is_image=False)})
    resolved._assumes_one_unit = units_matter and kinds <= {"numeric", "timestamp"} and not _is_unnamed_matrix(columns)
    return resolved


def _is_unnamed_matrix(columns: Sequence[Column]) -> bool:
    """Return whether the names are x0, x1 and so on, as a table without names gets. From x1 on, they are a user's."""
    names = [column.name for column in columns]
    return unnamed_width(names) is not None and unnamed_width(names[:1]) == 1


def check_deviations(params: KnnParameters, table: Table) -> None:
    """Refuse an unscaled lookup in which one named column would drown out another, unless the user chose that."""
    if not params._assumes_one_unit:
        return
    names = [column.name for column in table.columns]
    inverse_deviations = DistanceScaling.fit(table, "standard").weights
    given_weights = params.column_weights if isinstance(params.column_weights, dict) else {}
    weights = np.array([given_weights.get(name, 1.0) for name in names])
    used = np.flatnonzero((inverse_deviations > 0) & (weights > 0))
    if len(used) < 2:
        return
    deviations = 1 / inverse_deviations[used]
    # Column weights may be the user's own scaling.
    if _are_uneven(deviations) and _are_uneven(deviations * weights[used]):
        widest = names[used[deviations.argmax()]]
        narrowest = names[used[deviations.argmin()]]
        raise InputError(
            f"Column {quote(widest)} has a standard deviation of {deviations.max():.3g} and {quote(narrowest)} of "
            f"{deviations.min():.3g}, so {quote(narrowest)} would hardly affect which rows are nearest. Set the "
            "parameter `scale`: 'standard' to weigh the columns equally, or 'none' to keep your units.",
            widest,
        )


def _are_uneven(deviations: Array) -> bool:
    return deviations.max() >= _MAX_DEVIATION_RATIO * deviations.min()


def _check_names(params: KnnParameters, metric: Metric, columns: Sequence[Column]) -> None:
    """Refuse a parameter of another metric, and a weight for a column that is not there."""
    for name, its_metric in _METRIC_OF_PARAMETER.items():
        if getattr(params, name) is not None and metric != its_metric:
            raise InputError(f"Parameter {quote(name)} is for the {its_metric} distance, but the metric is {metric}.")
    if isinstance(params.column_weights, dict):
        names = [column.name for column in columns]
        for name in params.column_weights:
            if name not in names:
                message = f"`column_weights` names {quote(name)}, which is no feature. {suggest(name, names)}"
                raise InputError(message, name)


def _check_combinations(params: KnnParameters, metric: Metric, columns: Sequence[Column], task: Task) -> None:
    """Refuse parameters that contradict each other."""
    column_weights = params.column_weights
    if params.bandwidth is not None and params.weights != "gaussian":
        raise InputError("`bandwidth` is for gaussian `weights`.")
    if params.k == "all" and params.weights == "uniform":
        raise InputError("With k='all', set `weights` to 'distance' or 'gaussian'.")
    if params.k == "all" and metric == "tangent":
        raise InputError("The tangent distance measures a shortlist, so k cannot be 'all'.")
    if column_weights and metric in _METRICS_WITHOUT_COLUMN_WEIGHTS:
        raise InputError(f"The {metric} distance takes no `column_weights`.")
    if isinstance(column_weights, dict) and all(column_weights.get(column.name) == 0 for column in columns):
        raise InputError("All `column_weights` are 0.")
    if metric == "tangent" and params.image_shape is None:
        raise InputError("The tangent distance needs `image_shape`.")
    if params.image_shape is not None and math.prod(params.image_shape) != len(columns):
        pixels = math.prod(params.image_shape)
        raise InputError(f"`image_shape` has {pixels} pixels, but there are {len(columns)} features.")
    if isinstance(task, Lookup) and (params.k in ("auto", "all") or isinstance(column_weights, str)):
        raise InputError("With no target, k and `column_weights` must be given as numbers.")
