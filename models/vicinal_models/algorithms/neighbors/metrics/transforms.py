"""Transforms of rows that make the Mahalanobis, cosine and haversine distances Euclidean ones.

Each works row by row, so a row's point is the same to the bit in any batch. No row has a missing value.
"""

import math

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.core.table import Table
from vicinal_models.features.distance_scaling import DistanceScaling
from vicinal_models.features.scaling import categorical_mask

_SMALLEST_SPREAD = 1e-300
_SMALLEST_RELATIVE_VARIANCE = 1e-12
# Projected coordinates are held to this, so that their squares stay finite.
_LARGEST_COORDINATE = 1e150
_LARGEST_SCALED_VALUE = 1e300


def whitening_matrix(table: Table, scaling: DistanceScaling, order: Array) -> Array:
    """Return the matrix that gives the numeric columns unit covariance. Directions with no variance are left out.

    The rows are summed in `order`, so that the result need not depend on the order in which they came.
    """
    numeric = np.flatnonzero(~categorical_mask(table.columns))
    centred = (scaling.impute(table.values)[order] - scaling.fills)[:, numeric]
    # Columns of very different sizes would make the eigenvalues inexact, so each is first scaled to about 1.
    spreads = np.abs(centred).max(axis=0, initial=0)
    factors = np.divide(1, spreads, out=np.zeros(len(numeric)), where=spreads > _SMALLEST_SPREAD)
    centred *= factors
    variances, axes = np.linalg.eigh(centred.T @ centred / max(len(centred) - 1, 1))
    is_kept = variances > _SMALLEST_RELATIVE_VARIANCE * variances.max(initial=0)
    if not is_kept.any():
        return np.zeros((len(numeric), 1))
    return np.ascontiguousarray(factors[:, None] * axes[:, is_kept] / np.sqrt(variances[is_kept]))


@kernel
def project(values: Array, centre: Array, is_category: Array, matrix: Array) -> Array:
    """Centre the numeric columns of `values`, of (rows, columns), and multiply them by `matrix`, of (those, axes).

    The result is (rows, axes + categorical columns): the categories follow unchanged.
    """
    axis_count = matrix.shape[1]
    points = np.zeros((len(values), axis_count + len(centre) - len(matrix)))
    for row in range(len(values)):
        numbers_seen = 0
        for column in range(len(centre)):
            if is_category[column]:
                points[row, axis_count + column - numbers_seen] = values[row, column]
                continue
            offset = values[row, column] - centre[column]
            for axis in range(axis_count):
                points[row, axis] += offset * matrix[numbers_seen, axis]
            numbers_seen += 1
        for axis in range(axis_count):
            coordinate = points[row, axis]
            points[row, axis] = coordinate if abs(coordinate) < _LARGEST_COORDINATE else _LARGEST_COORDINATE
    return points


@kernel
def unit_vectors(values: Array, factors: Array) -> Array:
    """Return the directions of `values * factors`, as (rows, columns + 1).

    The last axis is for a row of zeros, which is so at right angles to every other row.
    """
    points = np.zeros((len(values), len(factors) + 1))
    for row in range(len(values)):
        largest = 0.0
        for column in range(len(factors)):
            scaled = values[row, column] * factors[column]
            points[row, column] = max(-_LARGEST_SCALED_VALUE, min(scaled, _LARGEST_SCALED_VALUE))
            largest = max(largest, abs(points[row, column]))
        if largest == 0:
            points[row, -1] = 1
            continue
        # Dividing by the largest first makes multiples of one row come out equal to the bit.
        squared_norm = 0.0
        for column in range(len(factors)):
            points[row, column] /= largest
            squared_norm += points[row, column] ** 2
        for column in range(len(factors)):
            points[row, column] /= math.sqrt(squared_norm)
    return points


@kernel
def on_unit_sphere(degrees: Array, latitude_column: int) -> Array:
    """Turn latitudes and longitudes, of (rows, 2), into (rows, 3). Every spelling of one place gives the same point."""
    points = np.empty((len(degrees), 3))
    for row in range(len(degrees)):
        latitude = degrees[row, latitude_column]
        longitude = degrees[row, 1 - latitude_column]
        if longitude >= 180:
            longitude -= 360
        # The cosine of a rounded right angle is not quite 0, which would let the longitude matter at a pole.
        parallel_radius = 0.0 if abs(latitude) == 90 else math.cos(math.radians(latitude))
        points[row, 0] = parallel_radius * math.cos(math.radians(longitude))
        points[row, 1] = parallel_radius * math.sin(math.radians(longitude))
        points[row, 2] = math.sin(math.radians(latitude))
    return points
