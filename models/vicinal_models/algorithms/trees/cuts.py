"""The best place to cut a node's rows, given a key for each. Keys up to the cut go left.

The rows come in runs: one for each class, whose amounts are the weights; or, for regression, a single run whose
amounts are weighted residuals. A cut's score, less `whole_score`, is the weighted impurity that it removes.
"""

from typing import Any, NamedTuple

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.entropy import x_log_x
from vicinal_models.compute.jit import inline
from vicinal_models.compute.simd import WIDTH

NONE = -np.inf
# Up to here, trying every row's key in vectors is quicker than sorting.
FEW_ROWS = 96

_LANE_NUMBERS = np.arange(float(WIDTH))


class Node(NamedTuple):
    amounts: Array
    weights: Array
    ends: Array  # of the runs
    totals: Array  # of the runs' amounts
    weight: float
    is_numeric: bool
    min_rows: int
    logs: Array  # for entropy, the table of x log x; otherwise empty, for Gini or squared error


class Room(NamedTuple):
    """Scratch space for one thread."""

    cuts: Array
    lefts: Array
    zeros: Array
    ones: Array
    window: Array  # (3, rows)
    window_ends: Array
    sorting: Array  # (2, rows)
    runs: Array
    buckets: Array

    @classmethod
    def make(cls, rows: int, classes: int, tries: int) -> "Room":
        """The fewer columns a node tries, the more cuts it samples in each: a poor choice then costs more."""
        cuts = np.empty(WIDTH * (1 if tries > 4 else 2 if classes > 1 else 3))
        numbers = cuts, np.empty(classes), np.zeros(classes), np.ones(rows), np.empty((3, rows))
        places = np.empty(classes, np.int64), np.empty((2, rows), np.int64), np.empty(rows, np.int32)
        return cls(*numbers, *places, np.empty(2**11, np.int32))


@inline
def term(amount: float, node: Node) -> float:
    return x_log_x(amount, node.logs) if len(node.logs) else amount * amount


@inline
def side_score(terms: float, weight: float, node: Node) -> float:
    """Of one side, from the sum of `term` over its runs."""
    return terms - x_log_x(weight, node.logs) if len(node.logs) else terms / max(weight, 1e-13 * node.weight)


@inline
def whole_score(node: Node) -> float:
    terms = 0.0
    for total in node.totals:
        terms += term(total, node)
    return side_score(terms, node.weight, node)


@inline
def _add_left(sums: Any, key: float, amount: float, cuts: Any) -> Any:
    return simd.where(simd.less_equal(key, cuts), simd.add(sums, amount), sums)


@inline
def _left_sums(keys: Array, amounts: Array, start: int, stop: int, cuts: Any, base: float) -> Any:
    """Two rows at a time, so that neither sum waits for the other."""
    even, odd, row, one = simd.splat(base), simd.splat(0.0), np.uint64(start), np.uint64(1)
    while row + one < np.uint64(stop):
        even = _add_left(even, keys[row], amounts[row], cuts)
        odd = _add_left(odd, keys[row + one], amounts[row + one], cuts)
        row += one + one
    last = np.uint64(max(stop - 1, 0))
    return simd.add(_add_left(even, keys[last] if row < np.uint64(stop) else np.inf, amounts[last], cuts), odd)


@inline
def _left_sums_and_weights(keys: Array, node: Node, cuts: Any, base: float, base_weight: float) -> tuple[Any, Any]:
    sums, weights = simd.splat(base), simd.splat(base_weight)
    for row in range(len(keys)):
        sums = _add_left(sums, keys[row], node.amounts[row], cuts)
        weights = _add_left(weights, keys[row], node.weights[row], cuts)
    return sums, weights


@inline
def _best_of(
    cuts: Any, keys: Array, node: Node, high: float, room: Room, bases: Array, outside: tuple[float, float, int]
) -> tuple[float, float]:
    """Of sixteen cuts at once, by Gini or squared error. If `keys` are only some of the node's, `bases` has the
    runs' amounts to their left; and `outside` the weight and count to their left, and the node's count.
    """
    on_left = on_right = weight = simd.splat(0.0)
    start = 0
    for run in range(len(node.ends)):
        if node.is_numeric:
            left, weight = _left_sums_and_weights(keys, node, cuts, bases[run], outside[0])
        else:
            left = _left_sums(keys, node.amounts, start, node.ends[run], cuts, bases[run])
            weight = simd.add(weight, left)
        right, start = simd.subtract(node.totals[run], left), node.ends[run]
        on_left, on_right = simd.multiply_add(left, left, on_left), simd.multiply_add(right, right, on_right)
    is_valid = simd.less(cuts, high) & simd.less(0.0, weight)
    if node.min_rows > 1:
        counts = _left_sums(keys, room.ones, 0, start, cuts, outside[1])
        is_valid &= simd.less_equal(float(node.min_rows), counts) & simd.less_equal(
            counts, float(outside[2] - node.min_rows)
        )
    rest = simd.maximum(simd.subtract(node.weight, weight), 1e-13 * node.weight)
    scores = simd.divide(simd.multiply_add(on_left, rest, simd.multiply(on_right, weight)), simd.multiply(weight, rest))
    losses = simd.where(is_valid, simd.subtract(0.0, scores), np.inf)
    least = simd.reduce_min(losses)
    return -least, simd.reduce_min(simd.where(simd.less_equal(losses, least), cuts, np.inf))


@inline
def _own_keys(keys: Array, start: int, high: float) -> Any:
    """Sixteen keys from `start`. Their array has room past its end, and what is read there becomes no cut."""
    return simd.where(simd.less(simd.load(_LANE_NUMBERS, 0), float(len(keys) - start)), simd.load(keys, start), high)


@inline
def _sample_size(keys: Array, room: Room) -> int:
    return min(len(room.cuts), (1 + len(keys) // 128) * WIDTH)


@inline
def _sample(keys: Array, low: float, high: float, cuts: Array) -> None:
    """Keys from evenly spaced rows, and the two outermost cuts."""
    count = len(cuts) - 2
    stride = len(keys) / count
    for at in range(count):
        cuts[at] = keys[np.uint64(np.int64((at + 0.5) * stride))]
    cuts[count], cuts[count + 1] = low, high - 1


@inline
def by_trying(keys: Array, node: Node, low: float, high: float, room: Room, sampled: bool) -> tuple[float, float]:
    """Every cut, or a sample of them. With few ranks between `low` and `high`, those are all the cuts there are."""
    tried = room.cuts[: _sample_size(keys, room)] if sampled else keys
    best, cut, is_narrow = NONE, 0.0, high - low <= len(tried)
    if sampled and not is_narrow:
        _sample(keys, low, high, tried)
    for start in range(0, int(high - low) if is_narrow else len(tried), WIDTH):
        cuts = simd.add(simd.load(_LANE_NUMBERS, 0), low + start) if is_narrow else _own_keys(tried, start, high)
        score, own = _best_of(cuts, keys, node, high, room, room.zeros, (0.0, 0.0, len(keys)))
        if score > best or (score == best and own < cut):
            best, cut = score, own
    return best, cut


@inline
def refined(
    keys: Array, node: Node, low: float, high: float, best: float, cut: float, room: Room
) -> tuple[float, float]:
    """Close in on the best cut between the two beside the sample's. Each round keeps only the rows between them."""
    tried = room.cuts[: _sample_size(keys, room)]
    if high - low <= len(tried):
        return best, cut
    count, bases, under, over, left_weight, left_count = len(keys), room.lefts, low - 1, high, 0.0, 0.0
    _sample(keys, low, high, tried)
    for other in tried:
        under, over = max(under, other if other < cut else under), min(over, other if other > cut else over)
    window, ends = room.window, room.window_ends[: len(node.ends)]
    for run in range(len(ends)):
        bases[run] = 0
    while True:
        if over - under <= 2:
            return best, cut
        start, kept, passed = np.uint64(0), 0, 0
        for run in range(len(ends)):
            stop, base = np.uint64(node.ends[run]), 0.0
            for row in range(start, stop):
                key, amount, weight = keys[row], node.amounts[row], node.weights[row]
                base, left_weight = base + amount * (key <= under), left_weight + weight * (key <= under)
                window[0, np.uint64(kept)], window[1, np.uint64(kept)], window[2, np.uint64(kept)] = key, amount, weight
                kept, passed = kept + ((under < key) & (key < over)), passed + (key <= under)
            start, ends[run], bases[run] = stop, kept, bases[run] + base
        keys, left_count = window[0, :kept], left_count + passed
        node = Node(window[1], window[2], ends, node.totals, node.weight, node.is_numeric, node.min_rows, node.logs)
        stride = np.ceil((over - under - 1) / WIDTH)
        cuts = simd.multiply_add(simd.load(_LANE_NUMBERS, 0), simd.splat(stride), simd.splat(under + stride))
        cuts = _own_keys(keys, 0, over) if kept <= WIDTH else cuts
        score, own = _best_of(cuts, keys, node, over, room, bases, (left_weight, left_count, count))
        if score >= best:
            best, cut = score, own
        if kept <= WIDTH or stride == 1:
            return best, cut
        under = max(under, -simd.reduce_min(simd.where(simd.less(cuts, cut), simd.subtract(0.0, cuts), np.inf)))
        over = min(over, simd.reduce_min(simd.where(simd.less(cut, cuts), cuts, np.inf)))


@inline
def _sort(keys: Array, low: float, high: float, room: Room) -> Any:
    """A radix sort of the rows above `low`, which in a sparse column are few, each as (key - low) << 32 | row.

    Returns which of `room.sorting` has them, and their count.
    """
    source, target, bits, digit, count = room.sorting[0], room.sorting[1], 1, 4, 0
    for row in range(len(keys)):
        source[np.uint64(count)] = np.int64(keys[row] - low) << 32 | row
        count += keys[row] > low
    while 1 << bits <= high - low:
        bits += 1
    while digit < 11 and 1 << digit < count:
        digit += 1
    passes = -(-bits // digit)
    digit = -(-bits // passes)
    for shift in range(32, 32 + passes * digit, digit):
        mask, total = (1 << digit) - 1, 0
        for bucket in range(mask + 1):
            room.buckets[bucket] = 0
        for row in range(count):
            room.buckets[np.uint64(source[row] >> shift & mask)] += 1
        for bucket in range(mask + 1):
            room.buckets[bucket], total = total, total + room.buckets[bucket]
        for row in range(count):
            own = np.uint64(source[row] >> shift & mask)
            target[np.uint64(room.buckets[own])] = source[row]
            room.buckets[own] += 1
        source, target = target, source
    return passes % 2, count


@inline
def by_sorting(keys: Array, node: Node, low: float, high: float, room: Room) -> tuple[float, float]:
    """Exact, for any impurity. `room.runs` has each row's run. Rows move to the right, from the highest key down."""
    which, count = _sort(keys, low, high, room)
    ordered, rights = room.sorting[which], room.lefts
    best, cut, on_left, on_right, weight = NONE, 0, 0.0, 0.0, 0.0
    for own in range(len(node.totals)):
        rights[own], on_left = 0, on_left + term(node.totals[own], node)
    for moved in range(1, min(count, len(keys) - node.min_rows) + 1):
        entry = ordered[np.uint64(count - moved)]
        row, below = np.uint64(entry & 0xFFFFFFFF), ordered[np.uint64(count - moved - 1)] >> 32 if moved < count else 0
        run = np.uint64(room.runs[row])
        before, total = rights[run], node.totals[run]
        rights[run] = after = before + node.amounts[row]
        on_right += term(after, node) - term(before, node)
        on_left += term(total - after, node) - term(total - before, node)
        weight += node.weights[row]
        if entry >> 32 != below and moved >= node.min_rows:
            score = side_score(on_right, weight, node) + side_score(on_left, node.weight - weight, node)
            if score >= best:
                best, cut = score, below
    return best, cut + low
