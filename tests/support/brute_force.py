"""k-NN as the docs define it, written for plainness."""

from collections import Counter
from fractions import Fraction

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances


def distances(points, query, weights=1.0, metric="euclidean"):
    gaps = np.abs((np.asarray(query, float) - points) * weights)
    terms = gaps**2 if metric == "euclidean" else gaps
    total = np.cumsum(terms, axis=1)[:, -1]
    return np.sqrt(total) if metric == "euclidean" else total


def nearest(distance, k):
    return np.argsort(distance, kind="stable")[:k]


def voters(distance, k, by_distance):
    """The rows that take part, and their exact weights."""
    rows = np.flatnonzero(distance <= np.sort(distance)[k - 1])
    if by_distance and distance.min() == 0:
        return {row: Fraction(1) for row in rows if distance[row] == 0}
    return {row: 1 / Fraction(distance[row]) if by_distance else Fraction(1) for row in rows}


def tally(ballots, labels):
    votes = Counter()
    for row, weight in ballots.items():
        votes[labels[row]] += weight
    return votes


def winner(distance, labels, k, by_distance=False):
    ballots = voters(distance, k, by_distance)
    votes = tally(ballots, labels)
    tied = leaders = [label for label in votes if votes[label] == max(votes.values())]
    while len(leaders) > 1:
        farthest = max(distance[row] for row in ballots)
        ballots = {row: weight for row, weight in ballots.items() if distance[row] < farthest}
        votes = tally(ballots, labels)
        most = max(votes[label] for label in tied)
        if most == 0:
            break
        leaders = [label for label in tied if votes[label] == most]
    frequency = Counter(labels)
    return min(leaders, key=lambda label: (-frequency[label], label))


def mean(distance, targets, k, by_distance=False):
    ballots = voters(distance, k, by_distance)
    return float(sum(weight * Fraction(targets[row]) for row, weight in ballots.items()) / sum(ballots.values()))


def any_distance(points, query, params, trained_on):
    """By any exact metric, unscaled, for numeric rows with no gaps."""
    metric = params["metric"]
    if metric in ("euclidean", "manhattan"):
        return distances(points, query, metric=metric)
    if metric == "gower":
        return np.minimum(np.abs(points - query) / np.ptp(trained_on, axis=0), 1).mean(axis=1)
    if metric == "haversine":
        return haversine_distances(np.radians([query]), np.radians(points))[0] * 6371.0088
    options = {"mahalanobis": {"VI": np.linalg.inv(np.cov(trained_on.T))}, "minkowski": {"p": params.get("p")}}
    return cdist([query], points, metric, **options.get(metric, {}))[0]
