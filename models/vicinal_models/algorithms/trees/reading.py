"""One tree in words: as rules, and as Graphviz text, in the user's own names and units."""

import heapq
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.form import ANY_NUMBER, CARRIES_ON, LEAF, LEFT, RIGHT, Trees, is_categorical
from vicinal_models.algorithms.trees.layout import lay_out
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.pacing import with_checkpoints
from vicinal_models.core.errors import quote_all
from vicinal_models.core.schema import Column
from vicinal_models.core.target import Target
from vicinal_models.data.decoding import decode_column

MAX_RULES = 500
_MOST_LEVELS = 100
_MOST_OUTLINED = 41
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"} | dict.fromkeys(map(chr, range(32)), " "))


class Condition(NamedTuple):
    """On one column: a range of numbers, open below; or a set of codes. It may also admit a missing value."""

    low: float = -ANY_NUMBER
    high: float = ANY_NUMBER
    codes: frozenset[int] | None = None
    missing: bool = True

    def within(self, other: "Condition") -> "Condition":
        codes = other.codes if self.codes is None else self.codes & (other.codes or frozenset())
        return Condition(max(self.low, other.low), min(self.high, other.high), codes, self.missing and other.missing)

    def admits(self, value: float) -> bool:
        if value != value:
            return self.missing
        return self.low < value <= self.high if self.codes is None else value in self.codes

    def words(self, column: Column) -> str:
        name, codes = column.name, self.codes
        if codes is None and column.states is not None:
            codes = frozenset(code for code in range(column.states) if self.low < code <= self.high)
        if not codes if codes is not None else self.low >= self.high:
            return f"{name} is missing"
        if codes is not None:
            values = [(column.categories or (False, True))[code] for code in sorted(codes)]
            words = f"{name} = {values[0]!r}" if len(values) == 1 else f"{name} in {{{quote_all(values, 50)}}}"
        elif self.low > -ANY_NUMBER and self.high < ANY_NUMBER:
            words = f"{_number(column, self.low)} < {name} <= {_number(column, self.high)}"
        elif self.low > -ANY_NUMBER or self.high < ANY_NUMBER:
            is_upper = self.high < ANY_NUMBER
            words = f"{name} <= {_number(column, self.high)}" if is_upper else f"{name} > {_number(column, self.low)}"
        else:
            words = f"{name} is present"
        return f"({words} or missing)" if self.missing else words


def _number(column: Column, value: float) -> str:
    return str(decode_column(column, np.array([value]))[0]) if column.kind == "timestamp" else f"{value:.15g}"


class _Tree:
    """Nodes are numbered as stored."""

    def __init__(self, trees: Trees, columns: Sequence[Column], target: Target) -> None:
        self.trees, self.columns, self.target = trees, columns, target
        self.layout, self._weights = lay_out(trees, columns, target.class_count)
        self._stored = np.argsort(self.layout.preorder)
        is_split = trees.columns != LEAF
        self._splits = np.cumsum(is_split) - 1
        self._ends = np.cumsum(np.where(is_categorical(columns)[trees.columns[is_split]], trees.thresholds, 0)).astype(
            int
        )

    def weight(self, node: int) -> float:
        return float(self._weights[self.layout.preorder[node]])

    def answer(self, node: int) -> tuple[str, str]:
        """What it predicts, and on what grounds."""
        layout, labels, place = self.layout, self.target.labels, self.layout.preorder[node]
        weight = self.weight(node)
        rows = f"{weight:,.10g} {'row' if weight == 1 else 'rows'}"
        if not labels:
            return f"{layout.amounts[place]:.10g}", rows
        if len(labels) > 2:
            own = slice(*layout.spans[place])
            shares = np.bincount(layout.outputs[own], layout.amounts[own]).tolist()
        else:
            shares = [1 - layout.amounts[place], layout.amounts[place]]
        return repr(labels[shares.index(max(shares))]), f"{max(shares):.0%} of {rows}"

    def branches(self, node: int) -> list[tuple[Condition, int]]:
        """With the splits that only carry this one on folded in."""
        split, left = self._splits[node], self.layout.nodes[self.layout.preorder[node], 1] >> 32
        threshold, found = float(self.trees.thresholds[split]), []
        for side in (LEFT, RIGHT):
            condition = Condition(high=threshold) if side == LEFT else Condition(low=threshold)
            if self.columns[self.trees.columns[node]].kind == "categorical":
                rules = self.trees.categories[self._ends[split] - int(threshold) : self._ends[split]]
                condition = Condition(codes=frozenset((rules[rules & 1 == side] >> 1).tolist()))
            condition, child = (
                condition._replace(missing=self.trees.flags[split] & 3 == side),
                self._stored[left + side],
            )
            if self.trees.columns[child] != LEAF and self.trees.flags[self._splits[child]] & CARRIES_ON:
                found += [(condition.within(inner), end) for inner, end in self.branches(child)]
            else:
                found.append((condition, int(child)))
        return found


def paths(trees: Trees, columns: Sequence[Column], target: Target, values: Array) -> list[dict[str, Any]]:
    """For each row, the conditions that it met on its way down."""
    tree = _Tree(trees, columns, target)

    @cache
    def ways(node: int) -> list[tuple[Condition, int, str]]:
        return [(own, child, own.words(columns[trees.columns[node]])) for own, child in tree.branches(node)]

    found = []
    for row in map(np.ndarray.tolist, with_checkpoints(values)):
        node, path = 0, []
        while (place := trees.columns[node]) != LEAF:
            stop = -1, f"no rule for this {columns[place].name}"
            node, words = next(((child, words) for own, child, words in ways(node) if own.admits(row[place])), stop)
            path.append(words)
            if node < 0:
                break
        found.append({"path": path})
    return found


def _outline(tree: _Tree, opened: dict[int, list[tuple[Condition, int]]]) -> list[list[Any]]:
    """The top of the tree, to draw: each node's parent, the condition that leads to it, and its answer."""
    shown: list[list[Any]] = [[None, "", *tree.answer(0)]]
    nodes = [(0, 0)]
    for place, (node, depth) in enumerate(nodes):
        if node in opened and depth < 4 and len(nodes) + len(opened[node]) <= _MOST_OUTLINED:
            for condition, child in opened[node]:
                nodes.append((child, depth + 1))
                shown.append([place, condition.words(tree.columns[tree.trees.columns[node]]), *tree.answer(child)])
    return shown


def readable(
    trees: Trees, columns: Sequence[Column], target: Target, equation: Callable[[int], str] | None = None
) -> dict[str, Any]:
    """Past MAX_RULES leaves, the heaviest branches are opened first, and the rest are marked as cut short."""
    tree, opened, count = _Tree(trees, columns, target), {}, 1
    queue = [(0.0, 0, 0)]
    while queue:
        _, node, depth = heapq.heappop(queue)
        if trees.columns[node] != LEAF and depth < _MOST_LEVELS and count < MAX_RULES:
            branches = tree.branches(node)
            if count + len(branches) - 1 <= MAX_RULES:
                opened[node], count = branches, count + len(branches) - 1
                for _, child in branches:
                    heapq.heappush(queue, (-tree.weight(child), child, depth + 1))

    rules, graph = [], ["digraph tree {", "node [shape=box];"]
    pending: list[tuple[int, dict[int, Condition]]] = [(0, {})]
    while pending:
        node, path = pending.pop()
        answer, grounds = tree.answer(node)
        if node not in opened:
            grounds += "" if trees.columns[node] == LEAF else "; splits further"
            answer = f"{target.name} = {equation(node) if equation else answer}"
            conditions = " and ".join(condition.words(columns[place]) for place, condition in path.items())
            rules.append(f"if {conditions} then {answer} ({grounds})" if path else f"{answer} ({grounds})")
            graph.append(f"n{node} [label={_quoted(answer, grounds)}, style=rounded];")
            continue
        place = int(trees.columns[node])
        graph.append(f"n{node} [label={_quoted(columns[place].name, grounds.rpartition('of ')[2])}];")
        graph += [f"n{node} -> n{child} [label={_quoted(own.words(columns[place]))}];" for own, child in opened[node]]
        for condition, child in reversed(opened[node]):
            pending.append((child, path | {place: path.get(place, Condition()).within(condition)}))
    leaves = int(np.count_nonzero(trees.columns == LEAF))
    texts = {"rules": rules, "graphviz": "\n".join([*graph, "}"]), "outline": _outline(tree, opened)}
    return texts | {"leaves": leaves, "depth": _depth(*trees[:2])}


def _quoted(*lines: str) -> str:
    """Graphviz reads escapes and entities in a label, so names and values are kept from holding any."""
    return '"' + "\\n".join(line.translate(_ESCAPES) for line in lines) + '"'


@kernel
def _depth(columns: Any, flags: Any) -> int:
    waiting, deepest, split = [0], 0, 0
    for column in columns:
        depth = waiting.pop()
        if column != LEAF:
            depth, split = depth + (not flags[split] & CARRIES_ON), split + 1
            waiting += [depth, depth]
        deepest = max(deepest, depth)
    return deepest
