"""The metrics by name, and which columns and scales each can work with."""

import re
from collections.abc import Sequence
from typing import Literal

from vicinal_models.core.errors import InputError, quote, quote_all
from vicinal_models.core.schema import Column
from vicinal_models.features.scaling import Scale

Metric = Literal[
    "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "mahalanobis", "haversine", "gower", "tangent"
]
CoordinateOrder = Literal["lat_lon", "lon_lat"]

_NUMBERS_ONLY = ("cosine", "haversine", "tangent")
_INHERENT_SCALES: dict[Metric, Scale] = {"haversine": "none", "gower": "minmax", "tangent": "shared"}

_LATITUDE_NAME = re.compile(r"(?i)(.*[^a-z])?(decimal)?(lat|latitude)([^a-z].*)?")
_LONGITUDE_NAME = re.compile(r"(?i)(.*[^a-z])?(decimal)?(lon|lng|long|longitude)([^a-z].*)?")
_LATITUDE_RANGE = (-90.0, 90.0)
# Longitudes are written both from -180 to 180 and from 0 to 360.
_LONGITUDE_RANGE = (-180.0, 360.0)


def coordinate_order_by_name(columns: Sequence[Column]) -> CoordinateOrder | None:
    """Return the order of the columns, if their names show that they are just a latitude and a longitude."""
    if len(columns) != 2 or any(column.kind != "numeric" for column in columns):
        return None
    first, second = (column.name for column in columns)
    if _LATITUDE_NAME.fullmatch(first) and _LONGITUDE_NAME.fullmatch(second):
        return "lat_lon"
    if _LONGITUDE_NAME.fullmatch(first) and _LATITUDE_NAME.fullmatch(second):
        return "lon_lat"
    return None


def with_coordinate_ranges(columns: Sequence[Column], order: CoordinateOrder) -> list[Column]:
    """Return the two columns with their valid ranges in degrees, so that other values are refused."""
    ranges = [_LATITUDE_RANGE, _LONGITUDE_RANGE]
    if order == "lon_lat":
        ranges.reverse()
    return [column.model_copy(update={"range": valid}) for column, valid in zip(columns, ranges, strict=True)]


def check_columns(metric: Metric, columns: Sequence[Column]) -> None:
    """Refuse columns that the metric cannot measure."""
    categorical = [column.name for column in columns if column.kind == "categorical"]
    if categorical and metric in _NUMBERS_ONLY:
        raise InputError(
            f"The {metric} distance needs numbers, but {quote_all(categorical)} holds categories. "
            "Leave it out with `features`, or use another metric.",
            categorical[0],
        )
    if metric == "haversine" and len(columns) != 2:
        names = quote_all(column.name for column in columns)
        raise InputError(f"The haversine distance takes just a latitude and a longitude, not {names}.")


def resolve_scale(scale: Scale, metric: Metric, *, is_lookup: bool, is_image: bool) -> Scale:
    """Replace "auto" by what it means for this metric, and refuse a scale that the metric contradicts."""
    if metric == "tangent" and scale == "none":
        return "none"
    if metric in _INHERENT_SCALES:
        if scale not in ("auto", "none", _INHERENT_SCALES[metric]):
            raise InputError(f"The {metric} distance has its own scale, so `scale` cannot be {quote(scale)}.")
        return _INHERENT_SCALES[metric]
    if scale != "auto":
        return scale
    if metric == "cosine" or is_lookup:
        return "none"
    return "shared" if is_image else "standard"
