"""From neighbourhoods to answers: the vote for a class, or the mean of a number.

Neighbours are taken one distance at a time until there are k rows, so all that tie with the k-th count.
Within a distance, sums are exact, so nothing depends on the order of the rows.
"""

import numpy as np

from vicinal_models.kernels import Array, kernel, step
from vicinal_models.neighbors.index import end_of_tie, slots_of
from vicinal_models.scaling import order_free_sum


@step
def _weight(distance: float, nearest: float, by_distance: bool) -> float:
    """In proportion to 1 / distance, so that an exact match takes the whole vote."""
    return nearest / distance if by_distance and distance != nearest else 1.0


@step
def _end_of_run(classes: Array, start: int, stop: int) -> int:
    """Where the sorted `classes[start:stop]` first differs from its first value."""
    low = start + 1
    while low < stop:
        middle = (low + stop) // 2
        low, stop = (middle + 1, stop) if classes[middle] == classes[start] else (low, middle)
    return low


@step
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
    by_distance: bool,
    precedence: Array,
    winners: Array,
    probabilities: Array,
) -> None:
    """Fill `winners`, and `probabilities` unless it has no rows. `classes` is by slot, sorted in each point.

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
                weight = _weight(distances[start], distances[starts[index]], by_distance)
                if weight == 0:
                    break
                end, rows_before, present = end_of_tie(distances, start, stop), rows, 0
                for at in range(start, end):
                    slot, last = slots_of(first_slots, points[at])
                    rows += last - slot
                    while slot < last:
                        label, run_end = classes[slot], _end_of_run(classes, slot, last)
                        if counts[label] == 0:
                            at_distance[present] = label
                            present += 1
                        counts[label] += run_end - slot
                        slot = run_end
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
    by_distance: bool,
    means: Array,
) -> None:
    """Fill `means`. `sums` is by point: the total of its rows' targets."""
    terms = np.empty(starts[-1])
    for index in range(len(starts) - 1):
        start, stop = starts[index], starts[index + 1]
        rows, weighted, total = 0, 0.0, 0.0
        while rows < k and start < stop:
            weight = _weight(distances[start], distances[starts[index]], by_distance)
            end, rows_before = end_of_tie(distances, start, stop), rows
            for at in range(start, end):
                slot, last = slots_of(first_slots, points[at])
                rows += last - slot
                terms[at] = sums[points[at]]
            weighted += weight * (terms[start] if end == start + 1 else order_free_sum(terms[start:end]))
            total, start = total + weight * (rows - rows_before), end
        means[queries[index]] = weighted / total


@kernel
def _sum_each_point(first_slots: Array, targets: Array) -> Array:
    sums = np.empty(len(first_slots) - 1)
    for point in range(len(sums)):
        sums[point] = order_free_sum(targets[first_slots[point] : first_slots[point + 1]])
    return sums


def ballots(first_slots: Array, targets: Array, classes: int) -> Array:
    """Targets by slot, as `vote` takes them or, where there are no classes, as `average` does."""
    if len(first_slots) == 0:
        return targets
    if not classes:
        return _sum_each_point(first_slots, targets)
    point = np.repeat(np.arange(len(first_slots) - 1), np.diff(first_slots))
    return (np.sort(point * classes + targets) % classes).astype(np.int32)
