"""From neighbourhoods to answers: the vote for a class, or the mean of a number.

Neighbours are taken one distance at a time until there are k rows, so all that tie with the k-th count.
Within a distance, sums are exact, so nothing depends on the order of the rows.
"""

import math

import numpy as np

from vicinal_models.algorithms.neighbors.repeats import rows_at
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.features.summation import order_free_sum

# A rule of weighting is one of these, or else the bandwidth of a Gaussian.
UNIFORM, BY_DISTANCE = 0.0, -1.0


@inline
def weight_of(distance: float, nearest: float, rule: float) -> float:
    """Relative to the nearest point's: so it cannot vanish, and an exact match takes all of 1 / distance."""
    if rule == UNIFORM or distance == nearest:
        return 1.0
    if rule == BY_DISTANCE:
        return nearest / distance
    return math.exp(-0.5 * ((distance - nearest) / rule) * ((distance + nearest) / rule))


@inline
def _end_of_tie(distances: Array, start: int, stop: int) -> int:
    end = start + 1
    while end < stop and distances[np.uint64(end)] == distances[np.uint64(start)]:
        end += 1
    return end


@inline
def _leader(votes: Array, candidates: Array, count: int, precedence: Array) -> tuple[int, bool]:
    """The candidate with most votes, and whether it alone has that many."""
    leader, alone = candidates[0], True
    for at in range(1, count):
        rival = candidates[at]
        if votes[rival] > votes[leader]:
            leader, alone = rival, True
        elif votes[rival] == votes[leader]:
            leader, alone = rival if precedence[rival] < precedence[leader] else leader, False
    return leader, alone


@kernel
def vote(
    queries: Array,
    starts: Array,
    points: Array,
    distances: Array,
    first_slots: Array,
    classes: Array,
    k: int,
    rule: float,
    precedence: Array,
    winners: Array,
    probabilities: Array,
) -> None:
    """Fill `winners`, and `probabilities` unless it has no rows. `classes` is by point.

    While the vote is tied, the most distant points are dropped. So a tied vote is counted again from the
    nearest point outwards, and the winner is the last of the tied classes to lead alone. If none ever does,
    it is the first by `precedence` of those that lead among the nearest points.
    """
    votes = np.zeros(len(precedence))
    counts, at_distance, voted, tied = np.zeros((4, len(precedence)), np.int64)
    for index in range(len(starts) - 1):
        query, stop = queries[index], starts[index + 1]
        tied_count, winner = 0, -1
        while True:
            start, rows, total, voted_count = starts[index], 0, 0.0, 0
            while rows < k and start < stop:
                weight = weight_of(distances[start], distances[starts[index]], rule)
                if weight == 0:
                    break
                end, rows_before, present = _end_of_tie(distances, start, stop), rows, 0
                for at in range(start, end):
                    label, count = classes[np.uint64(points[at])], rows_at(first_slots, points[at])
                    if counts[label] == 0:
                        at_distance[present] = label
                        present += 1
                    counts[label] += count
                    rows += count
                for label in at_distance[:present]:
                    if votes[label] == 0:
                        voted[voted_count] = label
                        voted_count += 1
                    votes[label] += weight * counts[label]
                    counts[label] = 0
                total, start = total + weight * (rows - rows_before), end
                if tied_count:
                    leader, alone = _leader(votes, tied, tied_count, precedence)
                    if alone or (winner < 0 and votes[leader] > 0):
                        winner = leader
            if winner < 0:
                leader, alone = _leader(votes, voted, voted_count, precedence)
                winner = leader if alone else -1
                for label in voted[:voted_count]:
                    if len(probabilities):
                        probabilities[query, label] = votes[label] / total
                    if votes[label] == votes[leader]:
                        tied[tied_count] = label
                        tied_count += 1
            for label in voted[:voted_count]:
                votes[label] = 0
            if winner >= 0:
                break
        winners[query] = winner


@kernel
def average(
    queries: Array,
    starts: Array,
    points: Array,
    distances: Array,
    first_slots: Array,
    sums: Array,
    k: int,
    rule: float,
    means: Array,
) -> None:
    """Fill `means`. `sums` is by point: the total of its rows' targets."""
    terms = np.empty(starts[-1])
    for index in range(len(starts) - 1):
        start, stop = starts[index], starts[index + 1]
        rows, weighted, total = 0, 0.0, 0.0
        while rows < k and start < stop:
            weight = weight_of(distances[start], distances[starts[index]], rule)
            end, rows_before = _end_of_tie(distances, start, stop), rows
            for at in range(start, end):
                rows += rows_at(first_slots, points[at])
                terms[at] = sums[points[at]]
            weighted += weight * (terms[start] if end == start + 1 else order_free_sum(terms[start:end]))
            total, start = total + weight * (rows - rows_before), end
        means[queries[index]] = weighted / total
