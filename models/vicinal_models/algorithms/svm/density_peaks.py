"""Splitting rows at the valleys of their density, for clusters that touch and so share one contour.

This is persistence-based clustering (Chazal, Guibas, Oudot and Skraba, 2013) on a nearest-neighbour density.
"""

import math

import numpy as np

from vicinal_models.compute.arrays import Array

_LINKS = 10
# A peak counts if it stands this many standard errors above its saddle. With 3, uniform noise is often split.
_SIGNIFICANT = 4.0


def peaks_of(points: Array, gaps: Array) -> Array:
    """For each point, the number of the density peak that it belongs to. `gaps` has their squared distances."""
    # Equal points have an infinite density, so each counts once.
    firsts, places = np.unique(np.argmax(gaps == 0, axis=1), return_inverse=True)
    k = max(_LINKS, math.isqrt(len(firsts)))
    if len(firsts) <= 2 * k:
        return np.zeros(len(points), np.int64)
    gaps = gaps[np.ix_(firsts, firsts)]
    nearest = np.argsort(gaps, kind="stable")[:, 1 : k + 1]
    densities = _log_densities(np.take_along_axis(gaps, nearest, axis=1), points.shape[1])
    # The standard error of a log density from k neighbours is about 1 / sqrt(k).
    return _climbed(densities, nearest[:, :_LINKS], _SIGNIFICANT / math.sqrt(k))[places]


def _log_densities(squares: Array, width: int) -> Array:
    """Up to a constant, from each point's sorted squared distances to its nearest others.

    Volume grows by the data's intrinsic dimension (Levina and Bickel, 2004), often far less than its width.
    """
    logs = np.log(np.maximum(squares, np.finfo(float).tiny)) / 2
    inverse_dimension = float(np.median((logs[:, -1:] - logs[:, :-1]).mean(axis=1)))
    dimension = 1 / max(inverse_dimension, 1 / width)
    return -dimension * np.log(np.maximum(squares.mean(axis=1), np.finfo(float).tiny)) / 2


def _climbed(densities: Array, links: Array, prominence: float) -> Array:
    """Each point's peak. From the densest down, a point joins its nearest denser neighbour.

    A point that links two peaks is their saddle. The lower is merged if it rises less than `prominence` above it.
    """
    peaks, smallest = np.full(len(densities), -1), max(3, len(densities) // 100)
    for point in np.argsort(-densities, kind="stable").tolist():
        denser = [other for other in links[point].tolist() if peaks[other] >= 0]
        peaks[point] = peaks[denser[0]] if denser else point
        for other in denser[1:]:
            if peaks[other] == peaks[point]:
                continue
            lower, higher = sorted((peaks[other], peaks[point]), key=densities.__getitem__)
            in_lower = peaks == lower
            if densities[lower] - densities[point] < prominence or in_lower.sum() < smallest:
                peaks[in_lower] = higher
    return peaks
