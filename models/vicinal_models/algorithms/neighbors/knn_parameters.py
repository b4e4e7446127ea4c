"""The parameters of k-NN, and which of them go together."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PrivateAttr

from vicinal_models.algorithms.neighbors.case_based import Count, SearchParameters
from vicinal_models.algorithms.neighbors.space import (
    Coordinates,
    Metric,
    check_columns,
    coordinates_by_name,
    settle_scale,
    with_coordinate_ranges,
)
from vicinal_models.core.errors import InputError, quote, suggest
from vicinal_models.core.schema import Column, unnamed_width
from vicinal_models.core.table import Table
from vicinal_models.core.task import TaskName
from vicinal_models.features.distance_scaling import DistanceScaling

Weight = Annotated[float, Field(ge=0, le=1e6)]
Side = Annotated[int, Field(ge=1)]


class KnnParameters(SearchParameters):
    k: Count | Literal["sqrt", "auto", "all"] = Field(
        5, description="How many neighbours answer: sqrt is the root of the row count; auto tries 1 to 30."
    )
    weights: Literal["uniform", "distance", "gaussian"] = Field(
        "uniform", description="Whether neighbours count equally, by 1 / distance, or by a bell curve."
    )
    bandwidth: float | None = Field(
        None, gt=0, description="The bell curve's deviation. Default: the usual distance to the fifth neighbour."
    )
    metric: Literal["auto"] | Metric = Field(
        "auto", description="Auto is haversine for just a latitude and a longitude, and otherwise euclidean."
    )
    p: float | None = Field(None, ge=1, le=16, description="For minkowski, the power. Default: 2.")
    coordinates: Coordinates | None = Field(None, description="For haversine, the order, if the names do not tell.")
    column_weights: dict[str, Weight] | Literal["mutual_information", "cross_validation"] | None = Field(
        None, description="Factors on the columns' scaled differences, by name (default 1), or how to learn them."
    )
    image_shape: tuple[Side, Side] | None = Field(None, description="[height, width], if the columns are pixels.")
    smoothing: float | None = Field(None, ge=0, le=10, description="For tangent, the blur in pixels. Default: 0.75.")
    shortlist: Count | None = Field(
        None, description="For tangent, how many of the Euclidean nearest are measured. Default: 300."
    )
    # Whether `check_spreads` applies. It is not stored, so rows that are added later are not checked.
    _assumes_one_unit: bool = PrivateAttr(False)


_ONLY_FOR = {"p": "minkowski", "coordinates": "haversine", "smoothing": "tangent", "shortlist": "tangent"}
_DEFAULTS = {"p": 2.0, "smoothing": 0.75, "shortlist": 300}
# These add up the columns' differences as they are.
_UNIT_BOUND = ("euclidean", "manhattan", "chebyshev", "minkowski")
_MOST_UNEVEN = 100


def with_metric_settled(
    params: KnnParameters, columns: list[Column], task: TaskName
) -> tuple[KnnParameters, list[Column]]:
    order = params.coordinates or coordinates_by_name(columns)
    is_plain = params.coordinates or (params.scale in ("auto", "none") and params.column_weights is None)
    metric = params.metric if params.metric != "auto" else "haversine" if order and is_plain else "euclidean"
    check_columns(metric, columns)
    _check_together(params, metric, columns, task)
    settled: dict[str, Any] = {"metric": metric}
    for name, default in _DEFAULTS.items():
        if _ONLY_FOR[name] == metric and getattr(params, name) is None:
            settled[name] = default
    if metric == "haversine":
        if order is None:
            raise InputError("Name the columns lat and lon, or set `coordinates` to 'lat_lon' or 'lon_lat'.")
        settled["coordinates"], columns = order, with_coordinate_ranges(columns, order)
    params = params.model_copy(update=settled)
    return _with_lookup_scale(params, metric, columns) if task == "lookup" else params, columns


def _with_lookup_scale(params: KnnParameters, metric: Metric, columns: Sequence[Column]) -> KnnParameters:
    """A lookup keeps the user's units, unless its columns are of different kinds and so share none."""
    is_open = params.scale == "auto" and metric in _UNIT_BOUND and not params.image_shape
    kinds = {column.kind for column in columns}
    if is_open and len(kinds) > 1:
        # The fit standardises, and notes that this was not asked for.
        return params
    settled = params.model_copy(update={"scale": settle_scale(params.scale, metric, is_lookup=True, is_image=False)})
    settled._assumes_one_unit = is_open and kinds <= {"numeric", "timestamp"} and not _is_matrix(columns)
    return settled


def _is_matrix(columns: Sequence[Column]) -> bool:
    """A table with no names gets x0, x1 and so on. Names that start from x1 are a user's own."""
    names = [column.name for column in columns]
    return unnamed_width(names) is not None and unnamed_width(names[:1]) == 1


def check_spreads(params: KnnParameters, table: Table) -> None:
    """Refuse an unscaled lookup in which one named column would drown out another, unless the user chose that."""
    if not params._assumes_one_unit:
        return
    names, factors = [column.name for column in table.columns], DistanceScaling.fit(table, "standard").weights
    given = params.column_weights if isinstance(params.column_weights, dict) else {}
    weights = np.array([given.get(name, 1.0) for name in names])
    used = np.flatnonzero((factors > 0) & (weights > 0))
    if len(used) < 2:
        return
    spreads = 1 / factors[used]
    # Column weights may be the user's own scaling.
    if all(each.max() >= _MOST_UNEVEN * each.min() for each in (spreads, spreads * weights[used])):
        wide, narrow = names[used[spreads.argmax()]], names[used[spreads.argmin()]]
        raise InputError(
            f"Column {quote(wide)} has a standard deviation of {spreads.max():.3g} and {quote(narrow)} of "
            f"{spreads.min():.3g}, so {quote(narrow)} would hardly affect which rows are nearest. Set the parameter "
            "`scale`: 'standard' to weigh the columns equally, or 'none' to keep your units.",
            wide,
        )


def _check_together(params: KnnParameters, metric: Metric, columns: Sequence[Column], task: TaskName) -> None:
    names, weights = [column.name for column in columns], params.column_weights
    for name, wanted in _ONLY_FOR.items():
        if getattr(params, name) is not None and metric != wanted:
            raise InputError(f"Parameter {quote(name)} is for the {wanted} distance, but the metric is {metric}.")
    for name in weights if isinstance(weights, dict) else ():
        if name not in names:
            raise InputError(f"`column_weights` names {quote(name)}, which is no feature. {suggest(name, names)}", name)
    pixels = math.prod(params.image_shape or ())
    for is_wrong, message in [
        (params.bandwidth and params.weights != "gaussian", "`bandwidth` is for gaussian `weights`."),
        (params.k == "all" and params.weights == "uniform", "With k='all', set `weights` to 'distance' or 'gaussian'."),
        (params.k == "all" and metric == "tangent", "The tangent distance measures a shortlist, so k cannot be 'all'."),
        (
            weights and metric in ("mahalanobis", "haversine", "tangent"),
            f"The {metric} distance takes no `column_weights`.",
        ),
        (isinstance(weights, dict) and not any(weights.get(name, 1) for name in names), "All `column_weights` are 0."),
        (metric == "tangent" and not params.image_shape, "The tangent distance needs `image_shape`."),
        (
            params.image_shape and pixels != len(columns),
            f"`image_shape` has {pixels} pixels, but there are {len(columns)} features.",
        ),
        (
            task == "lookup" and (params.k in ("auto", "all") or isinstance(weights, str)),
            "With no target, k and `column_weights` must be given as numbers.",
        ),
    ]:
        if is_wrong:
            raise InputError(message)
