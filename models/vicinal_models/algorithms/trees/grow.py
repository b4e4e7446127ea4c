"""Growing one tree, depth first, with a stack of its own: no depth is too great."""

from typing import Any, NamedTuple

import numpy as np

from vicinal_models.algorithms.trees import cuts
from vicinal_models.algorithms.trees.categories import BY_CODE, Tally, put_in_order, sort_by
from vicinal_models.algorithms.trees.cuts import FEW_ROWS, Node, Room
from vicinal_models.algorithms.trees.form import ANY_NUMBER, CARRIES_ON, KINDS, LEAF, LEFT, NO_RULE, Trees
from vicinal_models.algorithms.trees.ranks import Ranks
from vicinal_models.algorithms.trees.splits import Choice, Rules, choose, gaps_first, is_sampled, read_keys
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.entropy import x_log_x_table
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import sum_of
from vicinal_models.features.binning import count_below

_NODES, _SPLITS, _CATEGORIES, _LEAVES, _ENTRIES, _SETTLED = range(6)


class Grown(NamedTuple):
    trees: Trees
    gains: Array  # for each split, the weighted impurity that it removes
    root_gains: Array  # for each column


class Rows(NamedTuple):
    """The rows in the tree. Each node's lie together, still grouped by class."""

    places: Array
    weights: Array
    targets: Array


class Grower:
    """It keeps its scratch space from tree to tree, and so serves one thread."""

    def __init__(self, ranks: Ranks, rules: Rules, classes: int, *, by_entropy: bool = False) -> None:
        rows, classes = len(ranks.targets), max(classes, 1)
        self._ranks, self._rules = ranks, rules
        self._logs = x_log_x_table(rows) if by_entropy else np.empty(0)
        self._rows, self._spare = (Rows(np.empty(rows + 1, np.int32), *np.empty((2, rows + 1))) for _ in range(2))
        tally = Tally.make(ranks.gaps[ranks.is_category].max(initial=0), classes)
        self._scratch = Room.make(rows + WIDTH, classes, rules.tries), tally
        self._node = np.empty(rows + WIDTH), np.empty(rows), np.empty(classes, np.int64), np.empty(classes)
        self._stack, self._gains = np.empty((rows + 1, 4), np.int64), np.empty(rows)
        lengths = (2 * rows, rows, rows, 4 * rows, rows, rows, rows, rows)
        self._output = Trees._make(map(np.empty, lengths, (*KINDS[:-2], np.float64, np.float64)))
        self._used = np.zeros(_SETTLED + 1, np.int64)

    def progress(self) -> float:
        """Of the tree being grown: the share of the rows that are in leaves."""
        return float(self._used[_SETTLED] / len(self._ranks.targets))

    def grow(self, weights: Array, seed: int) -> Grown:
        """`weights` is for the ranked rows, and 0 leaves one out."""
        while True:
            self._used[:], choice = 0, Choice.make(len(self._ranks.gaps))
            root_gains, random = np.zeros(len(choice.gains)), np.array([seed], np.uint64)
            working = self._rows, self._spare, self._node, (*self._scratch, choice), self._stack, random
            results = self._output, self._gains, root_gains, self._used
            if _grow(self._ranks, weights, self._rules, self._logs, *working, *results):
                break
            self._output = self._output._replace(categories=np.empty(4 * len(self._output.categories), np.int32))
        nodes, splits, categories, leaves, entries, _ = self._used.tolist()
        lengths = (0, 0, leaves, leaves) if self._rules.is_numeric else (leaves, entries, entries, 0)
        parts = zip(self._output, (nodes, splits, splits, categories, *lengths), strict=True)
        return Grown(Trees.of(*(array[:length] for array, length in parts)), self._gains[:splits].copy(), root_gains)


@inline
def _summarise(rows: Rows, rules: Rules, logs: Array, arrays: Any, runs_of_rows: Array) -> tuple[Node, bool, float]:
    """The node; whether its targets differ; and their mean."""
    _, amounts, ends, totals = arrays
    weights, targets, count = rows.weights, rows.targets, len(rows.places)
    runs, weight, total, differ, first = 0, 0.0, 0.0, False, targets[0]
    if rules.is_numeric:
        for row in range(count):
            weight, total = weight + weights[row], total + weights[row] * (targets[row] - first)
            differ |= targets[row] != first
        shift, total = total / weight, 0.0
        for row in range(count):
            amounts[row] = weights[row] * (targets[row] - first - shift)
            total += amounts[row]
        ends[0], totals[0], runs, first = count, total, 1, first + shift
    else:
        start = 0
        while start < count:
            stop = start + count_below(targets, start, count - start, targets[start] + 0.5)
            ends[runs], totals[runs] = stop, sum_of(weights, start, stop)
            start, runs, weight = stop, runs + 1, weight + totals[runs]
        differ, amounts = runs > 1, weights
    if differ and (len(logs) or (rules.is_exact and count > FEW_ROWS)):
        for run in range(runs):
            for row in range(ends[run - 1] if run else 0, ends[run]):
                runs_of_rows[row] = run
    return (
        Node(amounts, weights, ends[:runs], totals[:runs], weight, rules.is_numeric, rules.min_rows, logs),
        differ,
        first,
    )


@inline
def _partition(rows: Rows, spare: Rows, keys: Array, cut: float) -> tuple[Any, Any, Any]:
    """Keeping their order, with no branch. Returns how many go left, and the keys on either side of the cut."""
    left = right = np.uint64(0)
    under, over = np.int64(-1), np.int64(2**32)
    for at in range(len(keys)):
        place, weight, target, key = rows.places[at], rows.weights[at], rows.targets[at], np.int64(keys[at])
        rows.places[left], rows.weights[left], rows.targets[left] = place, weight, target
        spare.places[right], spare.weights[right], spare.targets[right] = place, weight, target
        goes_left = np.int64(keys[at] <= cut)
        left, right = left + np.uint64(goes_left), right + np.uint64(1 - goes_left)
        under, over = max(under, key | goes_left - 1), min(over, key | goes_left << 32)
    for at in range(np.int64(right)):
        to = left + np.uint64(at)
        rows.places[to], rows.weights[to], rows.targets[to] = spare.places[at], spare.weights[at], spare.targets[at]
    return np.int64(left), under, over


@inline
def _add_leaf(node: Node, targets: Array, mean: float, output: Trees, used: Array) -> None:
    leaf, entry = used[_LEAVES], used[_ENTRIES]
    if node.is_numeric:
        output.values[leaf], output.weights[leaf] = mean, node.weight
    else:
        for run in range(len(node.ends)):
            output.labels[entry + run], output.weights[entry + run] = targets[node.ends[run] - 1], node.totals[run]
        output.sizes[leaf], used[_ENTRIES] = len(node.ends), entry + len(node.ends)
    used[_LEAVES], used[_SETTLED] = leaf + 1, used[_SETTLED] + len(targets)


@inline
def _add_categories(tally: Tally, count: int, cut: float, gap: int, output: Trees, used: Array) -> tuple[int, int]:
    """Returns the side for a missing value, and how many categories have a rule. `tally.sums` has their places."""
    sort_by(tally.present, count, tally.masses)
    missing, first = NO_RULE, used[_CATEGORIES]
    for rank in tally.present[:count]:
        side = int(tally.sums[rank] > cut)
        if rank == gap:
            missing = side
        else:
            output.categories[used[_CATEGORIES]] = 2 * (rank - 1) + side
            used[_CATEGORIES] += 1
    return missing, used[_CATEGORIES] - first


@inline
def _threshold(ranks: Ranks, column: int, under: int, over: int) -> float:
    """Midway, unless no float lies between the two. Missing values are alone on a side only on the right."""
    if over == ranks.gaps[column]:
        return ANY_NUMBER
    if not under:
        return -ANY_NUMBER
    lower, upper = ranks.numbers[ranks.firsts[column] + under], ranks.numbers[ranks.firsts[column] + over]
    middle = lower + (upper - lower) / 2
    return middle if middle < upper else lower


@inline
def _grow_from_stack(
    ranks: Ranks,
    rules: Rules,
    logs: Array,
    everything: Rows,
    spare: Rows,
    arrays: Any,
    scratch: Any,
    stack: Array,
    random: Array,
    output: Trees,
    gains: Array,
    root_gains: Array,
    used: Array,
) -> bool:
    """A stack entry has a node's rows, its depth, and the column of the split of many ways that it may carry on."""
    (room, tally, choice), waiting = scratch, 1
    while waiting:
        waiting -= 1
        start, stop, depth, column = stack[waiting, 0], stack[waiting, 1], stack[waiting, 2], stack[waiting, 3]
        rows = Rows(everything.places[start:stop], everything.weights[start:stop], everything.targets[start:stop])
        (node, differ, mean), keys = _summarise(rows, rules, logs, arrays, room.runs), arrays[0][: stop - start]
        carries_on = column >= 0
        if not carries_on and differ and depth < rules.max_depth and len(keys) >= 2 * rules.min_rows:
            column, depth = choose(ranks, rows.places, stop, keys, node, rules, scratch, random), depth + 1
            for each in range(0 if used[_NODES] else len(root_gains)):
                root_gains[each] = choice.gains[each]
        output.columns[used[_NODES]] = LEAF if column < 0 else column
        used[_NODES] += 1
        if column < 0:
            _add_leaf(node, rows.targets, mean, output, used)
            continue

        low, high = read_keys(ranks, column, rows.places, keys)
        arrangement = BY_CODE if carries_on else choice.arrangements[column]
        gain, cut, gap = 0.0 if carries_on else choice.gains[column], choice.cuts[column], ranks.gaps[column]
        missing, count = arrangement if high == gap else NO_RULE, 0
        if ranks.is_category[column]:
            count = put_in_order(keys, node, arrangement, tally)[0]
            low, high, cut = 0.0, count - 1.0, count // 2 - 1.0 if arrangement == BY_CODE else cut
        elif missing == LEFT:
            low, high = gaps_first(keys, high)
        if is_sampled(rules, node):
            whole = cuts.whole_score(node)
            score, cut = cuts.refined(keys, node, low, high, whole + gain, cut, room)
            gain = score - whole
        left, under, over = _partition(rows, spare, keys, cut)
        split = used[_SPLITS]
        if used[_CATEGORIES] + count > len(output.categories):
            return False
        if count:
            missing, output.thresholds[split] = _add_categories(tally, count, cut, gap, output, used)
        else:
            output.thresholds[split] = _threshold(ranks, column, under, over)
        output.flags[split], gains[split], used[_SPLITS] = missing | CARRIES_ON * carries_on, gain, split + 1
        for first, last, ways in ((start + left, stop, count - count // 2), (start, start + left, count // 2)):
            stack[waiting, 0], stack[waiting, 1], stack[waiting, 2] = first, last, depth
            stack[waiting, 3], waiting = column if arrangement == BY_CODE and ways > 1 else -1, waiting + 1
    return True


@kernel
def _grow(
    ranks: Ranks,
    weights: Array,
    rules: Rules,
    logs: Array,
    rows: Rows,
    spare: Rows,
    arrays: Any,
    scratch: Any,
    stack: Array,
    random: Array,
    output: Trees,
    gains: Array,
    root_gains: Array,
    used: Array,
) -> bool:
    """False if the categories' rules need more room."""
    count = 0
    for row in range(len(weights)):
        rows.places[count], rows.weights[count], rows.targets[count] = row, weights[row], ranks.targets[row]
        count += weights[row] > 0
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = 0, count, 0, -1
    return _grow_from_stack(
        ranks, rules, logs, rows, spare, arrays, scratch, stack, random, output, gains, root_gains, used
    )
