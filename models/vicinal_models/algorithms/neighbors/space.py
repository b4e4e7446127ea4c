"""A metric, fitted to the training rows: how rows become the points of an index, and its distances theirs.

Cosine, Mahalanobis and haversine distances are Euclidean ones between transformed rows.
"""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from vicinal_models.algorithms.neighbors import measure
from vicinal_models.algorithms.neighbors.measure import Measure
from vicinal_models.algorithms.neighbors.tangent import smoothed
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.core.errors import InputError, quote, quote_all, require
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_array
from vicinal_models.core.table import Table
from vicinal_models.features.distance_scaling import DistanceScaling
from vicinal_models.features.scaling import Scale

Metric = Literal[
    "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "mahalanobis", "haversine", "gower", "tangent"
]
Coordinates = Literal["lat_lon", "lon_lat"]

EARTH_RADIUS_KM = 6371.0088

_FORMS = {
    "manhattan": measure.ABSOLUTES,
    "chebyshev": measure.GREATEST,
    "minkowski": measure.POWERS,
    "gower": measure.MEAN_OF_PRESENT,
}
_LATITUDE = re.compile(r"(?i)(.*[^a-z])?(decimal)?(lat|latitude)([^a-z].*)?")
_LONGITUDE = re.compile(r"(?i)(.*[^a-z])?(decimal)?(lon|lng|long|longitude)([^a-z].*)?")


def coordinates_by_name(columns: Sequence[Column]) -> Coordinates | None:
    if len(columns) != 2 or any(column.kind != "numeric" for column in columns):
        return None
    first, second = (column.name for column in columns)
    if _LATITUDE.fullmatch(first) and _LONGITUDE.fullmatch(second):
        return "lat_lon"
    return "lon_lat" if _LONGITUDE.fullmatch(first) and _LATITUDE.fullmatch(second) else None


def with_coordinate_ranges(columns: Sequence[Column], order: Coordinates) -> list[Column]:
    ranges = [(-90.0, 90.0), (-180.0, 360.0)][:: 1 if order == "lat_lon" else -1]
    return [column.model_copy(update={"range": each}) for column, each in zip(columns, ranges, strict=True)]


def check_columns(metric: Metric, columns: Sequence[Column]) -> None:
    categorical = [column.name for column in columns if column.kind == "categorical"]
    if categorical and metric in ("cosine", "haversine", "tangent"):
        raise InputError(
            f"The {metric} distance needs numbers, but {quote_all(categorical)} holds categories. "
            "Leave it out with `features`, or use another metric.",
            categorical[0],
        )
    if metric == "haversine" and len(columns) != 2:
        names = quote_all(column.name for column in columns)
        raise InputError(f"The haversine distance takes just a latitude and a longitude, not {names}.")


def settle_scale(scale: Scale, metric: Metric, *, is_lookup: bool, is_image: bool) -> Scale:
    """What "auto" means. A scale that the metric contradicts is refused."""
    inherent: dict[Metric, Scale] = {"haversine": "none", "gower": "minmax", "tangent": "shared"}
    if metric in inherent:
        if scale not in ("auto", "none", inherent[metric]):
            raise InputError(f"The {metric} distance has its own scale, so `scale` cannot be {quote(scale)}.")
        return "none" if (metric, scale) == ("tangent", "none") else inherent[metric]
    if scale != "auto":
        return scale
    return "none" if metric == "cosine" or is_lookup else "shared" if is_image else "standard"


def whitening(table: Table, scaling: DistanceScaling, order: Array) -> Array:
    """The matrix that gives the numeric columns unit covariance. Directions with no spread are left out."""
    numeric = [place for place, column in enumerate(table.columns) if column.kind != "categorical"]
    centred = (scaling.impute(table.values)[order] - scaling.fills)[:, numeric]
    spreads = np.abs(centred).max(axis=0, initial=0)
    units = np.divide(1, spreads, out=np.zeros(len(numeric)), where=spreads > 1e-300)
    centred *= units
    variances, axes = np.linalg.eigh(centred.T @ centred / max(len(centred) - 1, 1))
    kept = variances > 1e-12 * variances.max(initial=0)
    matrix = units[:, None] * axes[:, kept] / np.sqrt(variances[kept])
    return np.ascontiguousarray(matrix) if kept.any() else np.zeros((len(numeric), 1))


class Space:
    """`state` has the `scaling`, and may have a `projection` of the numeric columns."""

    def __init__(
        self,
        columns: Sequence[Column],
        state: State,
        metric: Metric = "euclidean",
        column_weights: Mapping[str, float] | None = None,
        *,
        power: float | None = None,
        coordinates: Coordinates | None = None,
        image: tuple[Sequence[int], float] | None = None,
    ) -> None:
        require(isinstance(state.get("scaling"), dict), "scales")
        self.metric, self._power, self._image = metric, power or 2.0, image
        self.scaling = DistanceScaling.load(state["scaling"], len(columns))
        self._latitude = int(coordinates == "lon_lat")
        self._categorical = np.array([column.kind == "categorical" for column in columns])
        importance = np.array([(column_weights or {}).get(column.name, 1.0) for column in columns])
        self._factors = self.scaling.weights * importance
        self._projection = None
        # Whether a point is just its row, with the gaps filled.
        self.is_plain = metric not in ("cosine", "haversine", "tangent") and "projection" not in state
        # Whether an index's distances need `finish`.
        self.is_indirect = metric in ("cosine", "haversine", "minkowski")

        factors, categorical = self._factors, self._categorical
        if "projection" in state:
            self._projection = stored_array(state, "projection", np.float64, int((~categorical).sum()), None)
            require(self._projection.shape[1] and np.isfinite(self._projection).all(), "axes")
            factors = np.concatenate([np.ones(self._projection.shape[1]), factors[categorical]])
            categorical = np.arange(len(factors)) >= self._projection.shape[1]
        elif metric in ("cosine", "haversine"):
            require(metric == "cosine" or len(columns) == 2, "columns")
            factors, categorical = np.ones(len(columns) + 1), np.zeros(len(columns) + 1, bool)
        self.is_numeric = ~categorical

        # Two categories differ as one-hot vectors do: in two coordinates, each by the column's weight.
        form = _FORMS.get(metric, measure.SQUARES)
        exponent = {measure.SQUARES: 2.0, measure.POWERS: self._power}.get(form, 1.0)
        caps = np.where(
            categorical, (1 if form == measure.GREATEST else 2) * np.where(categorical, factors, 0) ** exponent, np.inf
        )
        weights = np.where(categorical, 2 * factors, factors)
        self.measure = Measure(weights, importance if metric == "gower" else caps, form, self._power)

    def points(self, values: Array) -> Array:
        if self.metric == "gower":
            return values
        values = self.scaling.impute(values)
        if self.is_plain:
            return values
        if self._projection is not None:
            return _projected(values, self.scaling.fills, self._categorical, self._projection)
        if self.metric == "cosine":
            return _directions(values, self._factors)
        if self.metric == "haversine":
            return _on_sphere(values, self._latitude)
        assert self._image is not None
        return smoothed(values, *self._image)

    def finish(self, distances: Array) -> None:
        """Turn an index's distances into this metric's, in place."""
        if self.metric == "cosine":
            np.minimum(distances * distances / 2, 2, out=distances)
        elif self.metric == "haversine":
            np.multiply(np.arcsin(np.minimum(distances / 2, 1)), 2 * EARTH_RADIUS_KM, out=distances)
        elif self.metric == "minkowski":
            np.power(distances, 1 / self._power, out=distances)

    def limit(self, radius: float) -> float:
        """An index's distance that is a little more than `radius` in this metric."""
        if self.metric == "cosine":
            radius = math.sqrt(2 * radius)
        elif self.metric == "haversine":
            radius = 2 * math.sin(min(radius / EARTH_RADIUS_KM, math.pi) / 2)
        elif self.metric == "minkowski":
            radius = radius**self._power if radius < 1e19 else math.inf
        return radius * (1 + 1e-12)


@kernel
def _projected(values: Array, centre: Array, categorical: Array, matrix: Array) -> Array:
    """Row by row, since a matrix product's last bits vary with the batch. Categories follow unchanged."""
    depth = matrix.shape[1]
    points = np.zeros((len(values), depth + len(centre) - len(matrix)))
    for row in range(len(values)):
        numbers = 0
        for column in range(len(centre)):
            if categorical[column]:
                points[row, depth + column - numbers] = values[row, column]
                continue
            offset = values[row, column] - centre[column]
            for axis in range(depth):
                points[row, axis] += offset * matrix[numbers, axis]
            numbers += 1
        for axis in range(depth):
            points[row, axis] = points[row, axis] if abs(points[row, axis]) < 1e150 else 1e150
    return points


@kernel
def _directions(values: Array, factors: Array) -> Array:
    """Unit vectors. A row of zeros points along an axis of its own, at right angles to all others."""
    points = np.zeros((len(values), len(factors) + 1))
    for row in range(len(values)):
        largest, squares = 0.0, 0.0
        for column in range(len(factors)):
            points[row, column] = max(-1e300, min(values[row, column] * factors[column], 1e300))
            largest = max(largest, abs(points[row, column]))
        if largest == 0:
            points[row, -1] = 1
            continue
        # Dividing by the largest first makes multiples of one row come out equal to the bit.
        for column in range(len(factors)):
            points[row, column] /= largest
            squares += points[row, column] ** 2
        for column in range(len(factors)):
            points[row, column] /= math.sqrt(squares)
    return points


@kernel
def _on_sphere(degrees: Array, latitude_column: int) -> Array:
    points = np.empty((len(degrees), 3))
    for row in range(len(degrees)):
        latitude, longitude = degrees[row, latitude_column], degrees[row, 1 - latitude_column]
        longitude = math.radians(longitude - 360 if longitude >= 180 else longitude)
        across = 0.0 if abs(latitude) == 90 else math.cos(math.radians(latitude))
        points[row, 0], points[row, 1] = across * math.cos(longitude), across * math.sin(longitude)
        points[row, 2] = math.sin(math.radians(latitude))
    return points
