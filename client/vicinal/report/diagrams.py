"""This module draws a model's structure, from left to right: a decision tree, or a Bayesian network."""

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import numpy as np

from vicinal.report.charts import BLUE, Chart, new_axes, shorten, to_chart

_MAX_NETWORK_NODES = 40
# A network's levels are shifted up and down in turn, so that fewer arrows pass through a node.
_LEVEL_SHIFTS = (0.0, 0.6, 1.2)
_MIN_WIDTH_INCHES = 9.5
_ROW_INCHES = 0.45
# Matplotlib draws higher layers (its zorder) over lower ones.
_UNDER_NODES = 1
_NODE_LAYER = 3
_OVER_NODES = 4
_NODE_BOX = {"boxstyle": "round,pad=0.35", "facecolor": "#eef4fb", "edgecolor": BLUE, "linewidth": 0.7}

# A node's position is its level, from the left, and its height.
_Position = tuple[float, float]


class _OutlineNode(NamedTuple):
    """One entry of a tree's `details["outline"]`."""

    # The index of the parent's entry, which comes earlier. It is None for the root.
    parent: int | None
    condition: str
    prediction: Any
    evidence: Any


class _DiagramStyle(NamedTuple):
    """How a diagram's edges look, and how much width each of its levels needs."""

    arrow_style: str
    curvature: float
    edge_layer: int
    level_inches: float


_TREE_STYLE = _DiagramStyle(arrow_style="-", curvature=0, edge_layer=_UNDER_NODES, level_inches=2.3)
_NETWORK_STYLE = _DiagramStyle(arrow_style="-|>", curvature=0.15, edge_layer=_OVER_NODES, level_inches=1.4)


def plot_tree(outline: Sequence[Sequence[Any]] | None) -> Chart | None:
    """Draw a tree's first levels, or return None if the model has no outline of a tree."""
    if not outline:
        return None
    nodes = [_OutlineNode(*entry) for entry in outline]
    children: list[list[int]] = [[] for _ in nodes]
    for index, node in enumerate(nodes):
        if node.parent is not None and node.parent < index:
            children[node.parent].append(index)
    positions = _lay_out_tree(children)
    labels = [_tree_label(node) for node in nodes]
    edges = [(parent, child) for parent in positions for child in children[parent]]
    axes = _draw_nodes(positions, labels, edges, _TREE_STYLE)
    caption = "The first levels, with each node's condition and prediction. `vicinal rules` prints the tree as rules."
    return to_chart(axes, "The tree", caption)


def _lay_out_tree(children: list[list[int]]) -> dict[int, _Position]:
    """Put each leaf on a row of its own, and each parent midway between its children. Node 0 is the root."""
    positions: dict[int, _Position] = {}
    leaf_count = 0

    def lay_out(index: int, depth: int) -> float:
        """Give positions to a node and all below it, and return the node's height."""
        nonlocal leaf_count
        if children[index]:
            child_heights = [lay_out(child, depth + 1) for child in children[index]]
            height = float(np.mean(child_heights))
        else:
            leaf_count += 1
            height = float(-leaf_count)
        positions[index] = (depth, height)
        return height

    lay_out(0, depth=0)
    return positions


def _tree_label(node: _OutlineNode) -> str:
    condition = shorten(node.condition or "all rows", 36)
    return f"{condition}\n{shorten(node.prediction)} ({shorten(node.evidence, 24)})"


def plot_network(edges: Sequence[Sequence[str]] | None) -> Chart | None:
    """Draw a directed acyclic graph of columns from its (parent, child) pairs, or return None if there are none."""
    if not edges:
        return None
    parents: dict[str, list[str]] = {}
    for parent, child in edges:
        parents.setdefault(child, []).append(parent)
    # Parents come before their children, so a node that is shown has all of its parents shown too.
    names = list(TopologicalSorter(parents).static_order())[:_MAX_NETWORK_NODES]
    indices = {name: index for index, name in enumerate(names)}
    positions = {indices[name]: position for name, position in _lay_out_network(names, parents).items()}
    shown_edges = [(indices[parent], indices[child]) for parent, child in edges if child in indices]
    axes = _draw_nodes(positions, [shorten(name) for name in names], shown_edges, _NETWORK_STYLE)
    caption = f"Each arrow leads from a column to one that depends on it; at most {_MAX_NETWORK_NODES} columns."
    return to_chart(axes, "The network", caption)


def _lay_out_network(names: list[str], parents: Mapping[str, list[str]]) -> dict[str, _Position]:
    """Put each node one level to the right of its deepest parent. `names` is in topological order."""
    depths: dict[str, int] = {}
    levels: dict[int, list[str]] = {}
    for name in names:
        depth = max((depths[parent] + 1 for parent in parents.get(name, ())), default=0)
        depths[name] = depth
        levels.setdefault(depth, []).append(name)
    positions = {}
    for depth, level in levels.items():
        shift = _LEVEL_SHIFTS[depth % len(_LEVEL_SHIFTS)]
        for row, name in enumerate(level):
            positions[name] = (float(depth), len(level) / 2 - row + shift)
    return positions


def _draw_nodes(
    positions: Mapping[int, _Position],
    labels: Sequence[str],
    edges: Sequence[tuple[int, int]],
    style: _DiagramStyle,
) -> Any:
    """Draw a box for each node and a line for each edge, and return the axes."""
    left, bottom = np.min(list(positions.values()), axis=0)
    right, top = np.max(list(positions.values()), axis=0)
    level_count = right + 1
    level_inches = max(style.level_inches, _MIN_WIDTH_INCHES / level_count)
    axes = new_axes(level_inches * level_count, _ROW_INCHES * (top - bottom + 2))
    boxes = {
        index: axes.text(x, y, labels[index], ha="center", va="center", size=7.5, bbox=_NODE_BOX, zorder=_NODE_LAYER)
        for index, (x, y) in positions.items()
    }
    for parent, child in edges:
        arrow = {
            "arrowstyle": style.arrow_style,
            "color": "grey",
            "connectionstyle": f"arc3,rad={style.curvature}",
            "patchA": boxes[parent].get_bbox_patch(),
            "patchB": boxes[child].get_bbox_patch(),
        }
        axes.annotate("", positions[child], positions[parent], arrowprops=arrow, zorder=style.edge_layer)
    axes.set(xlim=(left - 0.5, right + 0.5), ylim=(bottom - 0.6, top + 0.6))
    axes.set_axis_off()
    return axes
