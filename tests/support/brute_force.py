"""k-NN as the docs define it, by brute force. `distance` is always one query's distance to each stored row."""

from collections import Counter
from fractions import Fraction

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

EARTH_RADIUS_KM = 6371.0088


def distances(points, query, weights=1.0, metric="euclidean"):
    """Return a query's Euclidean or Manhattan distance to each point, equal to the bit to that of an index."""
    differences = np.abs((np.asarray(query, float) - points) * weights)
    terms = differences**2 if metric == "euclidean" else differences
    # Unlike `sum`, `cumsum` adds the columns from left to right, as the indexes do.
    total = np.cumsum(terms, axis=1)[:, -1]
    return np.sqrt(total) if metric == "euclidean" else total


def nearest(distance, k):
    """Return the k nearest rows, with ties in row order."""
    return np.argsort(distance, kind="stable")[:k]


def neighbor_weights(distance, k, by_distance):
    """Return the exact weight of each row that counts: the k nearest, and all that tie with the k-th."""
    rows = np.flatnonzero(distance <= np.sort(distance)[k - 1])
    if not by_distance:
        return {row: Fraction(1) for row in rows}
    if distance.min() == 0:
        return {row: Fraction(1) for row in rows if distance[row] == 0}
    return {row: 1 / Fraction(distance[row]) for row in rows}


def count_votes(weights, labels):
    """Return each label's total weight."""
    votes = Counter()
    for row, weight in weights.items():
        votes[labels[row]] += weight
    return votes


def winner(distance, labels, k, by_distance=False):
    """Return the label with most votes. A tie drops the farthest rows, and at last goes to the commonest label."""
    weights = neighbor_weights(distance, k, by_distance)
    votes = count_votes(weights, labels)
    tied = [label for label in votes if votes[label] == max(votes.values())]
    leaders = tied
    while len(leaders) > 1:
        farthest = max(distance[row] for row in weights)
        weights = {row: weight for row, weight in weights.items() if distance[row] < farthest}
        votes = count_votes(weights, labels)
        most_votes = max(votes[label] for label in tied)
        if most_votes == 0:
            break
        leaders = [label for label in tied if votes[label] == most_votes]
    frequency = Counter(labels)
    return min(leaders, key=lambda label: (-frequency[label], label))


def mean(distance, targets, k, by_distance=False):
    """Return the neighbours' weighted mean target, rounded only once."""
    weights = neighbor_weights(distance, k, by_distance)
    weighted_sum = sum(weight * Fraction(targets[row]) for row, weight in weights.items())
    return float(weighted_sum / sum(weights.values()))


def any_distance(points, query, params, trained_on):
    """Return a query's unscaled distance to each point by the metric in `params`. No value may be missing."""
    metric = params["metric"]
    if metric in ("euclidean", "manhattan"):
        return distances(points, query, metric=metric)
    if metric == "gower":
        return np.minimum(np.abs(points - query) / np.ptp(trained_on, axis=0), 1).mean(axis=1)
    if metric == "haversine":
        return haversine_distances(np.radians([query]), np.radians(points))[0] * EARTH_RADIUS_KM
    options = {"mahalanobis": {"VI": np.linalg.inv(np.cov(trained_on.T))}, "minkowski": {"p": params.get("p")}}
    return cdist([query], points, metric, **options.get(metric, {}))[0]
