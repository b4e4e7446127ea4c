"""Cluster labelling: telling which rows lie within the same contour of a sphere.

Two rows are joined if the line segment between them stays inside the sphere. The contours are the connected components
of that graph.
"""

import numpy as np

from vicinal_models.algorithms.svm.sphere import Sphere
from vicinal_models.compute.arrays import Array

# Each row's segments to this many of its nearest rows are tested. It counts as one of them itself.
_NEIGHBOURS = 6
_POINTS_PER_SEGMENT = 10
# Within a cluster the sphere's surface is rarely far off, so a segment may dip below the threshold by this fraction.
_ALLOWED_DIP = 0.25


def label_clusters(rows: Array, squared_distances: Array, sphere: Sphere, peaks: Array) -> tuple[Array, Array]:
    """Return the *members*, which are the rows that belong to a cluster, and their clusters, numbered from the largest.

    A cluster is the rows that share both a contour and a number in `peaks`. `squared_distances` is (rows, rows).
    """
    scores = sphere.scores(rows)
    # If no row is inside, the best stands in, so that there is always a cluster.
    inside = np.flatnonzero(scores >= min(sphere.threshold, scores.max()))
    members = rows[inside]
    contours = _contours(members, squared_distances[np.ix_(inside, inside)], sphere)
    contour_and_peak = contours * (peaks.max() + 1) + peaks[inside]
    clusters = _numbered_by_size(contour_and_peak)

    # A few rows that stand apart are the ragged edge of a cluster, and not a cluster of their own.
    sizes = np.bincount(clusters)
    min_size = max(3, min(len(members) / 50, sizes[0] / 4))
    is_kept = (sizes[clusters] >= min_size) | (clusters == 0)
    return members[is_kept], clusters[is_kept]


def _contours(rows: Array, squared_distances: Array, sphere: Sphere) -> Array:
    """Return the number of the contour that each row lies within."""
    # SciPy is slow to import, and predicting does not need it.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    starts, ends = _candidate_edges(squared_distances)
    stays_inside = np.ones(len(starts), bool)
    for fraction in np.linspace(0, 1, _POINTS_PER_SEGMENT + 2)[1:-1]:
        points = rows[starts] * fraction + rows[ends] * (1 - fraction)
        stays_inside &= sphere.scores(points) >= sphere.threshold * (1 - _ALLOWED_DIP)
    edges = (starts[stays_inside], ends[stays_inside])
    graph = coo_array((np.ones(stays_inside.sum()), edges), shape=(len(rows), len(rows)))
    _, components = connected_components(graph, directed=False)
    return components


def _candidate_edges(squared_distances: Array) -> tuple[Array, Array]:
    """Return both ends of each edge to test: those of a minimum spanning tree, and each row's to its nearest rows.

    Testing every pair would be too slow.
    """
    # SciPy is slow to import, and predicting does not need it.
    from scipy.sparse.csgraph import minimum_spanning_tree

    # SciPy takes a distance of 0 for a missing edge. Adding to every distance leaves the tree as it is.
    tree = minimum_spanning_tree(squared_distances + 1).tocoo()
    nearest = np.argsort(squared_distances, kind="stable")[:, :_NEIGHBOURS]
    rows = np.arange(len(nearest)).repeat(nearest.shape[1])
    return np.append(tree.row, rows), np.append(tree.col, nearest)


def _numbered_by_size(groups: Array) -> Array:
    """Renumber the groups from 0, with the largest first."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    largest_first = np.argsort(-sizes, kind="stable")
    ranks = np.argsort(largest_first).astype(np.int32)
    return ranks[codes]
