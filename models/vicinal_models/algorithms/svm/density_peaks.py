"""Splitting rows at the valleys of their density, for clusters that touch and so share one contour.

This is ToMATo, on a nearest-neighbour estimate of the density: Chazal, Guibas, Oudot and Skraba, Persistence-based
clustering in Riemannian manifolds (2013).
"""

import math

import numpy as np

from vicinal_models.compute.arrays import Array

# Each point is linked to this many of its nearest neighbours.
_GRAPH_NEIGHBOURS = 10
# A peak counts if it stands this many standard errors above its saddle. With 3, uniform noise is often split.
_MIN_STANDARD_ERRORS = 4.0

_TINY = np.finfo(float).tiny
_UNASSIGNED = -1


def assign_to_peaks(points: Array, squared_distances: Array) -> Array:
    """Return, for each point, a number for the density peak that it belongs to. The distances are (points, points)."""
    # Equal points would have an infinite density, so only the first of them counts.
    first_copies = np.argmax(squared_distances == 0, axis=1)
    distinct, index_in_distinct = np.unique(first_copies, return_inverse=True)
    k = max(_GRAPH_NEIGHBOURS, math.isqrt(len(distinct)))
    if len(distinct) <= 2 * k:
        return np.zeros(len(points), np.int64)
    squared_distances = squared_distances[np.ix_(distinct, distinct)]
    neighbours = np.argsort(squared_distances, kind="stable")[:, 1 : k + 1]
    log_densities = _log_densities(np.take_along_axis(squared_distances, neighbours, axis=1), points.shape[1])
    # The standard error of a log density from k neighbours is about 1 / sqrt(k).
    min_prominence = _MIN_STANDARD_ERRORS / math.sqrt(k)
    peaks = _climb_and_merge(log_densities, neighbours[:, :_GRAPH_NEIGHBOURS], min_prominence)
    return peaks[index_in_distinct]


def _log_densities(squared_distances: Array, feature_count: int) -> Array:
    """Return each point's log density, up to a constant, from the sorted squared distances to its k neighbours.

    Volume grows with the data's intrinsic dimension, which is often far below the number of features. It is estimated
    as in Levina and Bickel, Maximum likelihood estimation of intrinsic dimension (2004).
    """
    log_distances = np.log(np.maximum(squared_distances, _TINY)) / 2
    log_ratios = log_distances[:, -1:] - log_distances[:, :-1]
    inverse_dimension = float(np.median(log_ratios.mean(axis=1)))
    dimension = 1 / max(inverse_dimension, 1 / feature_count)
    return -dimension * np.log(np.maximum(squared_distances.mean(axis=1), _TINY)) / 2


def _climb_and_merge(log_densities: Array, neighbours: Array, min_prominence: float) -> Array:
    """Return the index of each point's peak. From the densest down, a point joins its nearest denser neighbour.

    A point that links two peaks is their saddle. The lower peak is merged into the higher if it rises less than
    `min_prominence` above the saddle, or has very few points.
    """
    peaks = np.full(len(log_densities), _UNASSIGNED)
    min_size = max(3, len(log_densities) // 100)
    for point in np.argsort(-log_densities, kind="stable").tolist():
        denser = [neighbour for neighbour in neighbours[point].tolist() if peaks[neighbour] != _UNASSIGNED]
        peaks[point] = peaks[denser[0]] if denser else point
        for neighbour in denser[1:]:
            if peaks[neighbour] == peaks[point]:
                continue
            lower, higher = sorted((peaks[neighbour], peaks[point]), key=lambda peak: log_densities[peak])
            in_lower = peaks == lower
            prominence = log_densities[lower] - log_densities[point]
            if prominence < min_prominence or in_lower.sum() < min_size:
                peaks[in_lower] = higher
    return peaks
