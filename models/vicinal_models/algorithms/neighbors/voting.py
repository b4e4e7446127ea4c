"""From neighbours to answers: the vote for a class, or the mean of a number.

Neighbours are taken one distance at a time until there are k rows, so all that tie with the k-th count.
Within a distance, sums are exact, so nothing depends on the order of the rows.
"""

import math
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.neighbors.fields import Fields
from vicinal_models.algorithms.neighbors.store.neighbor_lists import (
    NeighborLists,
    end_of_tie,
    outcome_at,
    row_count_at,
)
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.features.summation import order_free_sum

# How a neighbour's weight falls with its distance.
UNIFORM = 0
INVERSE_DISTANCE = 1
GAUSSIAN = 2

_NO_CLASS = -1


class VotingRule(NamedTuple):
    """How many neighbours count, and how much each does."""

    k: int
    weighting: int = UNIFORM
    # The standard deviation of the GAUSSIAN weighting.
    bandwidth: float = 0.0


class _Ballot(NamedTuple):
    """Scratch space for one query's vote. Each array is (classes,), and the first two are all zero between votes."""

    # Each class's weighted votes, and its rows at the distance that is being counted.
    votes: Array
    rows_at_distance: Array
    # Lists of classes, so that a vote never has to visit them all: those at that distance, those with any votes, and
    # those that tie for the most.
    present: Array
    voted: Array
    tied: Array


@inline
def _weight(distance: float, nearest: float, rule: VotingRule) -> float:
    """Return a neighbour's weight, relative to the nearest one's.

    So the weights cannot all vanish, and by inverse distance an exact match takes the whole vote.
    """
    if rule.weighting == UNIFORM or distance == nearest:
        return 1.0
    if rule.weighting == INVERSE_DISTANCE:
        return nearest / distance
    return math.exp(-0.5 * ((distance - nearest) / rule.bandwidth) * ((distance + nearest) / rule.bandwidth))


@inline
def _leader(votes: Array, classes: Array, count: int, precedence: Array) -> tuple[int, bool]:
    """Return which of `classes[:count]` has most votes, and then the lowest precedence, and whether it leads alone."""
    leader = classes[0]
    is_alone = True
    for index in range(1, count):
        rival = classes[index]
        if votes[rival] > votes[leader]:
            leader = rival
            is_alone = True
        elif votes[rival] == votes[leader]:
            is_alone = False
            if precedence[rival] < precedence[leader]:
                leader = rival
    return leader, is_alone


@inline
def _add_votes(
    lists: NeighborLists, start: int, end: int, weight: float, ballot: _Ballot, voted_count: int
) -> tuple[int, int]:
    """Add the votes of some entries at one distance. Return their number of rows, and the new length of `voted`."""
    rows = 0
    present_count = 0
    for entry in range(start, end):
        label = outcome_at(lists, entry)
        if ballot.rows_at_distance[label] == 0:
            ballot.present[present_count] = label
            present_count += 1
        entry_rows = row_count_at(lists, entry)
        ballot.rows_at_distance[label] += entry_rows
        rows += entry_rows
    for index in range(present_count):
        label = ballot.present[index]
        if ballot.votes[label] == 0:
            ballot.voted[voted_count] = label
            voted_count += 1
        ballot.votes[label] += weight * ballot.rows_at_distance[label]
        ballot.rows_at_distance[label] = 0
    return rows, voted_count


@inline
def _count_votes(
    lists: NeighborLists, index: int, rule: VotingRule, precedence: Array, ballot: _Ballot, tied_count: int
) -> tuple[float, int, int]:
    """Count one list's votes into `ballot`, from the nearest entry outwards.

    Return the total weight, the length of `voted`, and the winner among `tied[:tied_count]`, if there are any such.
    That is the last of them to lead alone. If none ever does, it is their leader when they first get votes.
    """
    start = lists.starts[index]
    stop = lists.starts[index + 1]
    nearest = lists.distances[start]
    rows = 0
    total = 0.0
    voted_count = 0
    winner = _NO_CLASS
    while rows < rule.k and start < stop:
        weight = _weight(lists.distances[start], nearest, rule)
        if weight == 0:
            break
        end = end_of_tie(lists.distances, start, stop)
        new_rows, voted_count = _add_votes(lists, start, end, weight, ballot, voted_count)
        rows += new_rows
        total += weight * new_rows
        start = end
        if tied_count > 0:
            leader, is_alone = _leader(ballot.votes, ballot.tied, tied_count, precedence)
            if is_alone or (winner == _NO_CLASS and ballot.votes[leader] > 0):
                winner = leader
    return total, voted_count, winner


@inline
def _list_tied(ballot: _Ballot, voted_count: int, leader: int) -> int:
    """Fill `tied` with the classes that have as many votes as the leader, and return their number."""
    tied_count = 0
    for label in ballot.voted[:voted_count]:
        if ballot.votes[label] == ballot.votes[leader]:
            ballot.tied[tied_count] = label
            tied_count += 1
    return tied_count


@inline
def _clear_votes(ballot: _Ballot, voted_count: int) -> None:
    for label in ballot.voted[:voted_count]:
        ballot.votes[label] = 0


@kernel
def vote(
    list_fields: Fields,
    rule_fields: Fields,
    precedence: Array,
    winners: Array,
    wants_probabilities: bool,
    probabilities: Array,
) -> None:
    """Write each list's winning class into `winners`, of (queries,), at its query's index.

    If wanted, the fractions of the vote go into `probabilities`, of (queries, classes), which must start as zeros.
    While a vote is tied, the most distant neighbours are dropped. `precedence`, of (classes,), settles what is left.
    """
    lists = NeighborLists(*list_fields)
    rule = VotingRule(*rule_fields)
    class_count = len(precedence)
    integers = np.zeros((4, class_count), np.int64)
    ballot = _Ballot(np.zeros(class_count), integers[0], integers[1], integers[2], integers[3])
    _vote_each(lists, rule, precedence, ballot, winners, wants_probabilities, probabilities)


@inline
def _vote_each(
    lists: NeighborLists,
    rule: VotingRule,
    precedence: Array,
    ballot: _Ballot,
    winners: Array,
    wants_probabilities: bool,
    probabilities: Array,
) -> None:
    """Run the loop of `vote`. It is apart so that using the tuples' arrays costs no reference counts."""
    for index in range(len(lists.queries)):
        query = lists.queries[index]
        total, voted_count, _ = _count_votes(lists, index, rule, precedence, ballot, np.int64(0))
        if wants_probabilities:
            for label in ballot.voted[:voted_count]:
                probabilities[query, label] = ballot.votes[label] / total
        winner, is_alone = _leader(ballot.votes, ballot.voted, voted_count, precedence)
        if not is_alone:
            tied_count = _list_tied(ballot, voted_count, winner)
            _clear_votes(ballot, voted_count)
            _, voted_count, winner = _count_votes(lists, index, rule, precedence, ballot, tied_count)
        _clear_votes(ballot, voted_count)
        winners[query] = winner


@inline
def _weighted_mean(lists: NeighborLists, index: int, rule: VotingRule, sums: Array) -> float:
    """Return the weighted mean of one list's targets. `sums` is scratch space, with one element for each entry."""
    first = lists.starts[index]
    stop = lists.starts[index + 1]
    start = first
    rows = 0
    weighted_sum = 0.0
    total = 0.0
    while rows < rule.k and start < stop:
        weight = _weight(lists.distances[start], lists.distances[first], rule)
        end = end_of_tie(lists.distances, start, stop)
        new_rows = 0
        for entry in range(start, end):
            new_rows += row_count_at(lists, entry)
            sums[entry] = outcome_at(lists, entry)
        sum_at_distance = sums[start] if end == start + 1 else order_free_sum(sums[start:end])
        rows += new_rows
        weighted_sum += weight * sum_at_distance
        total += weight * new_rows
        start = end
    return weighted_sum / total


@kernel
def average(list_fields: Fields, rule_fields: Fields, means: Array) -> None:
    """Write each list's weighted mean target into `means`, of (queries,), at its query's index."""
    lists = NeighborLists(*list_fields)
    rule = VotingRule(*rule_fields)
    queries = lists.queries
    sums = np.empty(lists.starts[len(queries)])
    for index in range(len(queries)):
        means[queries[index]] = _weighted_mean(lists, index, rule, sums)


@kernel
def neighbor_weights(distances: Array, rule: VotingRule) -> Array:
    """Return the weight of each of one query's rows, from their sorted distances. Those that do not count get 0."""
    weights = np.zeros(len(distances))
    for rank in range(len(distances)):
        if rank < rule.k or distances[rank] == distances[rule.k - 1]:
            weights[rank] = _weight(distances[rank], distances[0], rule)
    return weights
