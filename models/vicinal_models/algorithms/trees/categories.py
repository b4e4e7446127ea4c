"""Putting a node's categories in an order, so that a subset of them can be found as a cut.

For regression or two classes, the order of their means holds the best subset (Breiman et al., 1984).
"""

from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.cuts import NONE, Node, side_score, term
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline
from vicinal_models.compute.simd import lowest_bit

# Orders, besides that by the share of one run.
BEST_SUBSET, BY_CODE = -1, -2
MOST_FOR_SUBSETS = 10


class Tally(NamedTuple):
    """Scratch space by rank. `masses` is all 0 between uses."""

    masses: Array
    sums: Array
    counts: Array
    present: Array  # the ranks that the node has
    table: Array  # (MOST_FOR_SUBSETS + 1, runs)

    @classmethod
    def make(cls, ranks: int, classes: int) -> "Tally":
        places = np.empty(ranks + 1, np.int64), np.empty(ranks + 1, np.int64)
        return cls(np.zeros(ranks + 1), np.empty(ranks + 1), *places, np.empty((MOST_FOR_SUBSETS + 1, classes)))


@inline
def sort_by(items: Array, count: int, values: Array) -> None:
    """Shell's sort of the first items by `values[item]`, and then by the item."""
    gap = 1
    while 3 * gap + 1 < count // 2:
        gap = 3 * gap + 1
    while gap:
        for start in range(gap, count):
            item, at = items[start], start
            while at >= gap:
                other = items[np.uint64(at - gap)]
                own, its = values[np.uint64(item)], values[np.uint64(other)]
                if its < own or (its == own and other < item):
                    break
                items[np.uint64(at)], at = other, at - gap
            items[np.uint64(at)] = item
        gap //= 3


@inline
def put_in_order(keys: Array, node: Node, order: int, tally: Tally) -> tuple[int, float, float]:
    """Turn ranks into places in `tally.present`. Returns their number and, for BY_CODE, the score of parting
    them all and the sum of their weights' terms.
    """
    masses, sums, present, count = tally.masses, tally.sums, tally.present, 0
    for row in range(len(keys)):
        rank = np.uint64(np.int64(keys[row]))
        present[np.uint64(count)] = rank
        count += masses[rank] == 0
        masses[rank] += node.weights[row]
    for rank in present[:count]:
        sums[rank] = 0
    score = spread = 0.0
    if order >= 0:
        for row in range(node.ends[order - 1] if order else 0, node.ends[order]):
            sums[np.uint64(np.int64(keys[np.uint64(row)]))] += node.amounts[np.uint64(row)]
    elif order == BY_CODE:
        score, spread = _score_apart(keys, node, tally, count)
    elif 2 < count <= MOST_FOR_SUBSETS:
        _mark_best_subset(keys, node, tally, count)
    for rank in present[:count]:
        sums[rank], masses[rank] = sums[rank] / masses[rank], 0
    sort_by(present, count, sums)
    for place in range(count):
        sums[present[place]] = place
    for row in range(len(keys)):
        keys[row] = sums[np.uint64(np.int64(keys[row]))]
    return count, score, spread


@inline
def _score_apart(keys: Array, node: Node, tally: Tally, count: int) -> tuple[float, float]:
    """By entropy. As in C4.5, at least two branches must have `min_rows`."""
    score, spread, start, large = 0.0, 0.0, 0, 0
    for rank in tally.present[:count]:
        spread, tally.counts[rank] = spread + term(tally.masses[rank], node), 0
    for stop in node.ends:
        for row in range(start, stop):
            tally.sums[int(keys[row])] += node.amounts[row]
            tally.counts[int(keys[row])] += 1
            large += tally.counts[int(keys[row])] == node.min_rows
        for row in range(start, stop):
            score, tally.sums[int(keys[row])] = score + term(tally.sums[int(keys[row])], node), 0
        start = stop
    return score - spread if large > 1 else NONE, spread


@inline
def _mark_best_subset(keys: Array, node: Node, tally: Tally, count: int) -> None:
    """Try them all, in the order of a Gray code, and leave the best one's members with a mean of -1."""
    table, runs, start = tally.table, len(node.ends), 0
    for place in range(count + 1):
        for run in range(runs):
            table[place, run] = 0
    for place in range(count):
        tally.counts[tally.present[place]] = place
    for run in range(runs):
        for row in range(start, node.ends[run]):
            table[tally.counts[int(keys[row])], run] += node.amounts[row]
        start = node.ends[run]
    best, chosen, members = NONE, 0, 0
    for turn in range(1, 1 << count - 1):
        place = lowest_bit(turn)
        members ^= 1 << place
        on_left = on_right = weight = 0.0
        for run in range(runs):
            table[count, run] += table[place, run] if members >> place & 1 else -table[place, run]
            left = table[count, run]
            on_left, on_right, weight = (
                on_left + term(left, node),
                on_right + term(node.totals[run] - left, node),
                weight + left,
            )
        score = side_score(on_left, weight, node) + side_score(on_right, node.weight - weight, node)
        if score > best:
            best, chosen = score, members
    for place in range(count):
        tally.sums[tally.present[place]] = -tally.masses[tally.present[place]] * (chosen >> place & 1)
