"""The report's diagrams of a model's structure: a decision tree, or a Bayesian network. Both run from left to right."""

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import numpy as np

from vicinal.report.drawing import BLUE, Picture, new_axes, shorten, to_picture

_MAX_NETWORK_NODES = 40
# A network's levels are shifted up and down in turn, so that fewer arrows pass through a node.
_LEVEL_SHIFTS = (0.0, 0.6, 1.2)
_MIN_WIDTH_INCHES = 9.5
_ROW_INCHES = 0.45
_NODE_BOX = {"boxstyle": "round,pad=0.35", "facecolor": "#eef4fb", "edgecolor": BLUE, "linewidth": 0.7}


class _OutlineNode(NamedTuple):
    """One entry of a tree's `details["outline"]`."""

    parent: int
    condition: str
    prediction: Any
    evidence: Any


class _DiagramStyle(NamedTuple):
    arrow_style: str
    curvature: float
    # The nodes are on layer 3.
    link_layer: int
    level_inches: float


_TREE_STYLE = _DiagramStyle(arrow_style="-", curvature=0, link_layer=1, level_inches=2.3)
_NETWORK_STYLE = _DiagramStyle(arrow_style="-|>", curvature=0.15, link_layer=4, level_inches=1.4)


def draw_tree(outline: Sequence[Sequence[Any]] | None) -> Picture | None:
    """Draw a tree's first levels, with each leaf on a row of its own, and each parent midway between its children."""
    if not outline:
        return None
    nodes = [_OutlineNode(*entry) for entry in outline]
    children = [
        [index for index, node in enumerate(nodes) if node.parent == parent and index > parent]
        for parent in range(len(nodes))
    ]
    positions: dict[int, tuple[float, float]] = {}
    leaf_count = 0

    def lay_out(index: int, depth: int) -> float:
        """Give positions to a node and all below it, and return the node's height."""
        nonlocal leaf_count
        if children[index]:
            height = float(np.mean([lay_out(child, depth + 1) for child in children[index]]))
        else:
            leaf_count += 1
            height = float(-leaf_count)
        positions[index] = (depth, height)
        return height

    lay_out(0, depth=0)
    labels = [
        f"{shorten(node.condition or 'all rows', 36)}\n{shorten(node.prediction)} ({shorten(node.evidence, 24)})"
        for node in nodes
    ]
    links = [(parent, child) for parent in positions for child in children[parent]]
    axes = _draw_nodes(positions, labels, links, _TREE_STYLE)
    caption = "Its first levels: each node's condition and answer. `vicinal rules` prints it all."
    return to_picture(axes, "The tree", caption)


def draw_network(edges: Sequence[Sequence[str]] | None) -> Picture | None:
    """Draw a directed acyclic graph of columns, with each column one level to the right of its deepest parent."""
    if not edges:
        return None
    parents: dict[str, list[str]] = {}
    for parent, child in edges:
        parents.setdefault(child, []).append(parent)
    names = list(TopologicalSorter(parents).static_order())[:_MAX_NETWORK_NODES]
    depths: dict[str, int] = {}
    levels: dict[int, list[str]] = {}
    for name in names:
        depths[name] = max((depths[parent] + 1 for parent in parents.get(name, ())), default=0)
        levels.setdefault(depths[name], []).append(name)
    positions = {}
    for depth, level in levels.items():
        shift = _LEVEL_SHIFTS[depth % len(_LEVEL_SHIFTS)]
        for row, name in enumerate(level):
            positions[names.index(name)] = (float(depth), len(level) / 2 - row + shift)
    links = [(names.index(parent), names.index(child)) for parent, child in edges if child in depths]
    axes = _draw_nodes(positions, [shorten(name) for name in names], links, _NETWORK_STYLE)
    caption = f"Each arrow leads from a column to one that depends on it; at most {_MAX_NETWORK_NODES} columns."
    return to_picture(axes, "The network", caption)


def _draw_nodes(
    positions: Mapping[int, tuple[float, float]],
    labels: Sequence[str],
    links: Sequence[tuple[int, int]],
    style: _DiagramStyle,
) -> Any:
    """Draw a box for each node and a line for each link, and return the axes."""
    left, bottom = np.min(list(positions.values()), axis=0)
    right, top = np.max(list(positions.values()), axis=0)
    level_count = right + 1
    level_inches = max(style.level_inches, _MIN_WIDTH_INCHES / level_count)
    axes = new_axes(level_inches * level_count, _ROW_INCHES * (top - bottom + 2))
    boxes = {
        index: axes.text(x, y, labels[index], ha="center", va="center", size=7.5, bbox=_NODE_BOX, zorder=3)
        for index, (x, y) in positions.items()
    }
    for parent, child in links:
        arrow = {
            "arrowstyle": style.arrow_style,
            "color": "grey",
            "connectionstyle": f"arc3,rad={style.curvature}",
            "patchA": boxes[parent].get_bbox_patch(),
            "patchB": boxes[child].get_bbox_patch(),
        }
        axes.annotate("", positions[child], positions[parent], arrowprops=arrow, zorder=style.link_layer)
    axes.set(xlim=(left - 0.5, right + 0.5), ylim=(bottom - 0.6, top + 0.6))
    axes.set_axis_off()
    return axes
