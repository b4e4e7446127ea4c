"""A metric that has been fitted to the training rows."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.neighbors.indexes import measure
from vicinal_models.algorithms.neighbors.indexes.measure import Measure
from vicinal_models.algorithms.neighbors.metrics import transforms
from vicinal_models.algorithms.neighbors.metrics.options import CoordinateOrder, Metric
from vicinal_models.algorithms.neighbors.metrics.tangent import gaussian_blur
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import require
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_array
from vicinal_models.features.distance_scaling import DistanceScaling
from vicinal_models.features.scaling import categorical_mask

EARTH_RADIUS_KM = 6371.0088

# The other metrics are Euclidean distances between points.
_FORMS = {
    "manhattan": measure.SUM_OF_ABSOLUTES,
    "chebyshev": measure.MAXIMUM,
    "minkowski": measure.SUM_OF_POWERS,
    "gower": measure.MEAN_OF_PRESENT,
}
# A larger radius could overflow when it is raised to the highest power allowed.
_LARGEST_MINKOWSKI_RADIUS = 1e19
_RADIUS_MARGIN = 1 + 1e-12


class MetricOptions(NamedTuple):
    """A metric and its settings, as `KnnParameters` describes them."""

    metric: Metric = "euclidean"
    column_weights: Mapping[str, float] | None = None
    power: float = 2.0
    coordinates: CoordinateOrder | None = None
    image_shape: tuple[int, int] | None = None
    smoothing: float = 0.0


EUCLIDEAN = MetricOptions()


class MetricSpace:
    """A fitted metric. It turns rows into the *points* that an index holds, and the index's distances into its own.

    `state` has the `scaling`, and may have a `projection` of the numeric columns.
    """

    def __init__(self, columns: Sequence[Column], state: State, options: MetricOptions = EUCLIDEAN) -> None:
        require(isinstance(state.get("scaling"), dict), "scales")
        self.metric = options.metric
        self.scaling = DistanceScaling.load(state["scaling"], len(columns))
        # Whether a point is just its row, perhaps with the missing values imputed.
        self.points_are_rows = self.metric not in ("cosine", "haversine", "tangent") and "projection" not in state
        # Whether an index's distances differ from the metric's, and so need `convert_distances`.
        self.needs_conversion = self.metric in ("cosine", "haversine", "minkowski")
        self._options = options
        self._is_category = categorical_mask(columns)
        given_weights = options.column_weights or {}
        column_weights = np.array([given_weights.get(column.name, 1.0) for column in columns])
        self._column_factors = self.scaling.weights * column_weights
        self._projection = self._load_projection(state)

        factors, is_category = self._point_axes()
        # For each coordinate of a point.
        self.is_numeric = ~is_category
        self.measure = _make_measure(options, factors, is_category)
        if self.metric == "gower":
            # A difference of the whole range or more counts as the column's weight, and so does a mismatch.
            self.measure = self.measure._replace(caps=column_weights)

    def to_points(self, values: Array) -> Array:
        """Turn rows into points. The result is `values` itself where nothing has to change."""
        if self.metric == "gower":
            return values
        values = self.scaling.impute(values)
        if self.points_are_rows:
            return values
        if self._projection is not None:
            return transforms.project(values, self.scaling.fills, self._is_category, self._projection)
        if self.metric == "cosine":
            return transforms.unit_vectors(values, self._column_factors)
        if self.metric == "haversine":
            latitude_column = 1 if self._options.coordinates == "lon_lat" else 0
            return transforms.on_unit_sphere(values, latitude_column)
        assert self._options.image_shape is not None
        return gaussian_blur(values, self._options.image_shape, self._options.smoothing)

    def convert_distances(self, distances: Array) -> None:
        """Turn an index's distances into this metric's, in place."""
        if self.metric == "cosine":
            np.minimum(distances * distances / 2, 2, out=distances)
        elif self.metric == "haversine":
            np.multiply(np.arcsin(np.minimum(distances / 2, 1)), 2 * EARTH_RADIUS_KM, out=distances)
        elif self.metric == "minkowski":
            np.power(distances, 1 / self._options.power, out=distances)

    def index_limit(self, radius: float) -> float:
        """Return an index's distance that is a little more than `radius` in this metric."""
        if radius == math.inf:
            return math.inf
        if self.metric == "cosine":
            radius = math.sqrt(2 * radius)
        elif self.metric == "haversine":
            radius = 2 * math.sin(min(radius / EARTH_RADIUS_KM, math.pi) / 2)
        elif self.metric == "minkowski":
            radius = radius**self._options.power if radius < _LARGEST_MINKOWSKI_RADIUS else math.inf
        return radius * _RADIUS_MARGIN

    def _load_projection(self, state: State) -> Array | None:
        if "projection" not in state:
            return None
        numeric_count = int((~self._is_category).sum())
        projection = stored_array(state, "projection", np.float64, numeric_count, None)
        require(projection.shape[1] > 0 and np.isfinite(projection).all(), "axes")
        return projection

    def _point_axes(self) -> tuple[Array, Array]:
        """Return, for each coordinate of a point, the factor on its differences and whether it is a category."""
        if self._projection is not None:
            axis_count = self._projection.shape[1]
            factors = np.concatenate([np.ones(axis_count), self._column_factors[self._is_category]])
            return factors, np.arange(len(factors)) >= axis_count
        if self.metric in ("cosine", "haversine"):
            column_count = len(self._is_category)
            require(self.metric == "cosine" or column_count == 2, "columns")
            return np.ones(column_count + 1), np.zeros(column_count + 1, bool)
        return self._column_factors, self._is_category


def _make_measure(options: MetricOptions, factors: Array, is_category: Array) -> Measure:
    """Make the measure in which two categories differ as one-hot vectors do: in two coordinates, each by the factor."""
    form = _FORMS.get(options.metric, measure.SUM_OF_SQUARES)
    exponent = {measure.SUM_OF_SQUARES: 2.0, measure.SUM_OF_POWERS: options.power}.get(form, 1.0)
    coordinates_counted = 1 if form == measure.MAXIMUM else 2
    mismatch_costs = coordinates_counted * np.where(is_category, factors, 0) ** exponent
    # Codes differ by at least 1, so with twice the factor any mismatch reaches its cap.
    weights = np.where(is_category, 2 * factors, factors)
    caps = np.where(is_category, mismatch_costs, np.inf)
    return Measure(weights, caps, form, options.power)
