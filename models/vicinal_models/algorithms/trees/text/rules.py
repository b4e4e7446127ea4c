"""A tree for a model's details: as rules, as Graphviz text, and as an outline of its top."""

import heapq
from collections.abc import Callable, Sequence
from typing import Any

from vicinal_models.algorithms.trees.form.stored import Trees
from vicinal_models.algorithms.trees.text.conditions import Condition
from vicinal_models.algorithms.trees.text.readable_tree import ReadableTree, TreeBranch
from vicinal_models.core.schema import Column
from vicinal_models.core.target import Target

_MAX_RULES = 500
_MAX_RULE_DEPTH = 100
_MAX_OUTLINE_NODES = 41
_MAX_OUTLINE_DEPTH = 4

# Graphviz reads escapes and HTML entities in a label, so names and values must not bring any.
_CONTROL_CHARACTERS = dict.fromkeys(map(chr, range(32)), " ")
_GRAPHVIZ_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"} | _CONTROL_CHARACTERS)

# The splits that are shown, with their branches. Any other node that is reached is shown as a leaf.
ExpandedSplits = dict[int, list[TreeBranch]]


def describe_tree(
    stored: Trees, columns: Sequence[Column], target: Target, equation_text: Callable[[int], str] | None = None
) -> dict[str, Any]:
    """Return the details of one tree. A model tree passes `equation_text`, which words a node's prediction."""
    tree = ReadableTree(stored, columns, target.labels)
    expanded = _expand_heaviest(tree)
    rules = []
    graph_lines = ["digraph tree {", "node [shape=box];"]
    # Each pending node comes with the conditions that lead to it, by column.
    stack: list[tuple[int, dict[int, Condition]]] = [(0, {})]
    while stack:
        node, path = stack.pop()
        if node in expanded:
            graph_lines += _graphviz_split(tree, node, expanded[node])
            column = tree.column_index(node)
            for condition, child in reversed(expanded[node]):
                combined = path.get(column, Condition()).intersect(condition)
                stack.append((child, path | {column: combined}))
            continue
        value, support = tree.prediction(node)
        if equation_text is not None:
            value = equation_text(node)
        if not tree.is_leaf(node):
            support += "; splits further"
        outcome = f"{target.name} = {value}"
        rules.append(_rule_text(path, columns, f"{outcome} ({support})"))
        graph_lines.append(f"n{node} [label={_graphviz_label(outcome, support)}, style=rounded];")
    return {
        "rules": rules,
        "graphviz": "\n".join([*graph_lines, "}"]),
        "outline": _outline(tree, expanded),
        "leaves": tree.leaf_count(),
        "depth": tree.depth(),
    }


def _expand_heaviest(tree: ReadableTree) -> ExpandedSplits:
    """Choose the splits to show, from the heaviest down, until there would be too many rules."""
    expanded = {}
    rule_count = 1
    # A heap of (negated weight, node, depth).
    queue = [(0.0, 0, 0)]
    while queue and rule_count < _MAX_RULES:
        _, node, depth = heapq.heappop(queue)
        if tree.is_leaf(node) or depth >= _MAX_RULE_DEPTH:
            continue
        branches = tree.branches(node)
        extra_rules = len(branches) - 1
        if rule_count + extra_rules <= _MAX_RULES:
            expanded[node] = branches
            rule_count += extra_rules
            for branch in branches:
                heapq.heappush(queue, (-tree.weight(branch.child), branch.child, depth + 1))
    return expanded


def _rule_text(path: dict[int, Condition], columns: Sequence[Column], conclusion: str) -> str:
    if not path:
        return conclusion
    conditions = " and ".join(condition.text(columns[index]) for index, condition in path.items())
    return f"if {conditions} then {conclusion}"


def _graphviz_split(tree: ReadableTree, node: int, branches: list[TreeBranch]) -> list[str]:
    """Return the lines for a split's box and for its edges."""
    column = tree.column(node)
    box = f"n{node} [label={_graphviz_label(column.name, tree.rows_text(node))}];"
    edges = [f"n{node} -> n{child} [label={_graphviz_label(condition.text(column))}];" for condition, child in branches]
    return [box, *edges]


def _graphviz_label(*lines: str) -> str:
    text = "\\n".join(line.translate(_GRAPHVIZ_ESCAPES) for line in lines)
    return f'"{text}"'


def _outline(tree: ReadableTree, expanded: ExpandedSplits) -> list[list[Any]]:
    """Return the top of the tree, breadth first. An entry is [its parent's index, condition, prediction, support]."""
    entries: list[list[Any]] = [[None, "", *tree.prediction(0)]]
    # The queue grows while it is read, and each node's index in it is that of its entry.
    queue = [(0, 0)]
    for index, (node, depth) in enumerate(queue):
        branches = expanded.get(node, [])
        if depth < _MAX_OUTLINE_DEPTH and len(queue) + len(branches) <= _MAX_OUTLINE_NODES:
            for condition, child in branches:
                queue.append((child, depth + 1))
                entries.append([index, condition.text(tree.column(node)), *tree.prediction(child)])
    return entries
