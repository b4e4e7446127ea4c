"""Choosing a node's split among the columns."""

from typing import Any, NamedTuple

import numpy as np

from vicinal_models.algorithms.trees import cuts
from vicinal_models.algorithms.trees.categories import BEST_SUBSET, BY_CODE, Tally, put_in_order
from vicinal_models.algorithms.trees.cuts import FEW_ROWS, NONE, Node, Room
from vicinal_models.algorithms.trees.form import LEFT, RIGHT
from vicinal_models.algorithms.trees.ranks import Ranks
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline
from vicinal_models.compute.simd import WIDTH
from vicinal_models.data.sampling import random_index

_MOST_ORDERS = 16
# Past this many categories in a node, a column competes with a handicap.
_FREE_CATEGORIES = 16


class Rules(NamedTuple):
    """How a tree is grown."""

    is_numeric: bool
    tries: int  # how many columns each node draws
    min_rows: int
    max_depth: int
    is_exact: bool = True  # or else columns are compared by a sample of their cuts, and only the winner's refined
    is_multiway: bool = False
    by_ratio: bool = False


class Choice(NamedTuple):
    """For each column: its best gain, that split's own entropy, its cut, and how its keys were arranged.

    A number's arrangement is the side that its missing values take, and a category's is its order.
    """

    gains: Array
    spreads: Array
    cuts: Array
    arrangements: Array
    columns: Array  # shuffled as they are drawn
    # Nodes come from left to right, so a column that was constant in one is so in all that end by this row.
    constant_until: Array

    @classmethod
    def make(cls, width: int) -> "Choice":
        numbers = np.full(width, NONE), np.ones(width), np.empty(width)
        return cls(*numbers, np.empty(width, np.int64), np.arange(width), np.zeros(width, np.int64))


@inline
def _read(ranks: Array, start: int, rows: Array, keys: Array) -> tuple[float, float]:
    low, high = np.int64(2**32), np.int64(0)
    for at in range(len(rows)):
        rank = np.int64(ranks[np.uint64(start + rows[at])])
        keys[at], low, high = rank, min(low, rank), max(high, rank)
    return float(low), float(high)


@inline
def read_keys(ranks: Ranks, column: int, rows: Array, keys: Array) -> tuple[float, float]:
    """Returns the least and the greatest."""
    if ranks.gaps[column] < 2**8:
        return _read(ranks.narrow, ranks.starts[column], rows, keys)
    if ranks.gaps[column] < 2**16:
        return _read(ranks.middling, ranks.starts[column], rows, keys)
    return _read(ranks.wide, ranks.starts[column], rows, keys)


@inline
def gaps_first(keys: Array, gap: float) -> tuple[float, float]:
    high = 0.0
    for at in range(len(keys)):
        keys[at] = 0.0 if keys[at] == gap else keys[at]
        high = max(high, keys[at])
    return 0.0, high


@inline
def is_sampled(rules: Rules, node: Node) -> bool:
    return not rules.is_exact and not len(node.logs) and len(node.weights) > WIDTH


@inline
def _perfect_score(node: Node) -> float:
    """Of a split that leaves no impurity."""
    score = 0.0 if len(node.logs) or node.is_numeric else node.weight
    for row in range(len(node.weights) * node.is_numeric):
        score += node.amounts[row] ** 2 / node.weights[row]
    return score


@inline
def _chance_gain(node: Node) -> float:
    """About what each category gains by fitting noise. Without this, a column of ticket numbers always wins."""
    squares = 0.0
    for weight in node.weights:
        squares += weight**2
    return (_perfect_score(node) - cuts.whole_score(node)) * squares / node.weight**2


@inline
def _try_column(
    ranks: Ranks, column: int, rows: Array, keys: Array, node: Node, rules: Rules, scratch: Any, random: Array
) -> tuple[float, float]:
    """Note the column's best split in the choice, and return its score and its handicap: -1 if it is constant."""
    room: Room = scratch[0]
    tally: Tally = scratch[1]
    choice: Choice = scratch[2]
    runs, best, turn, turns, count = len(node.ends), NONE, 0, 1, 0
    while turn < turns:
        low, high = read_keys(ranks, column, rows, keys)
        if low == high:
            return NONE, -1.0
        arrangement, score, cut, spread = RIGHT if turn == 0 else LEFT, NONE, 0.0, 0.0
        if ranks.is_category[column]:
            arrangement = BY_CODE if rules.is_multiway else 0
            if runs > 2 and not rules.is_multiway:
                turns = min(runs, _MOST_ORDERS) + 1 if rules.is_exact else 1
                arrangement = turn if rules.is_exact and runs <= _MOST_ORDERS else random_index(random, runs)
                arrangement = BEST_SUBSET if turn == turns - 1 > 0 else arrangement
            count, score, spread = put_in_order(keys, node, arrangement, tally)
            low, high = 0.0, count - 1.0
        elif high == ranks.gaps[column]:
            turns = 2
            low, high = gaps_first(keys, high) if turn else (low, high)
        if arrangement != BY_CODE:
            sampled = is_sampled(rules, node)
            if sampled or ((len(keys) <= FEW_ROWS or high - low <= WIDTH) and not len(node.logs)):
                score, cut = cuts.by_trying(keys, node, low, high, room, sampled)
            else:
                score, cut = cuts.by_sorting(keys, node, low, high, room)
        if score > best:
            if rules.by_ratio and arrangement != BY_CODE:
                left = 0.0
                for at in range(len(keys)):
                    left += node.weights[at] * (keys[at] <= cut)
                spread = cuts.term(left, node) + cuts.term(node.weight - left, node)
            best, choice.cuts[column], choice.arrangements[column] = score, cut, arrangement
            choice.spreads[column] = cuts.term(node.weight, node) - spread
        turn += 1
    excess = 0 if rules.is_multiway else count - _FREE_CATEGORIES
    return best, excess * _chance_gain(node) if excess > 0 else 0.0


@inline
def choose(
    ranks: Ranks, rows: Array, stop: int, keys: Array, node: Node, rules: Rules, scratch: Any, random: Array
) -> int:
    """The column to split by, or -1. More columns than `tries` are drawn only while none of them can split.

    By ratio, as in C4.5, only columns of at least the mean gain compete. Of equals, the first drawn wins.
    """
    choice: Choice = scratch[2]
    columns, whole = choice.columns, cuts.whole_score(node)
    best, winner, drawn, usable, total = NONE, -1, 0, 0, 0.0
    # A small node often has a split that none can beat.
    enough = _perfect_score(node) * (1 - 1e-12) if len(keys) <= FEW_ROWS and not rules.is_multiway else np.inf
    while drawn < len(columns) and (drawn < rules.tries or winner < 0) and best < enough:
        if rules.tries < len(columns) or not rules.is_exact:
            other = drawn + random_index(random, len(columns) - drawn)
            columns[drawn], columns[other] = columns[other], columns[drawn]
        column, drawn = columns[drawn], drawn + 1
        if stop <= choice.constant_until[column]:
            choice.gains[column] = NONE
            continue
        score, handicap = _try_column(ranks, column, rows, keys, node, rules, scratch, random)
        choice.gains[column] = score - whole
        if handicap < 0:
            choice.constant_until[column] = stop
        elif score > NONE:
            usable, total = usable + 1, total + score - whole
            if winner < 0 or score - handicap > best + 1e-13 * abs(best):
                best, winner = score - handicap, column
    if rules.by_ratio:
        best = NONE
        for column in columns[:drawn]:
            ratio = choice.gains[column] / max(choice.spreads[column], 1e-300)
            if choice.gains[column] * usable >= total - 1e-9 * node.weight and ratio > best + 1e-12:
                best, winner = ratio, column
    return winner
