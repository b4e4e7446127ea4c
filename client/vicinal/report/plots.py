"""The report's pictures. Each is None where the model has nothing for it."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from vicinal._describing import as_text
from vicinal._evaluations import Evaluation

BLUE = "#2563a8"

_MOST_CLASSES, _MOST_BARS, _MOST_NODES = 30, 12, 40
_CURVES = {"k_curve": "k", "degree_curve": "degree", "learning_curve": "step"}
_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "vicinal",
    # A label such as "$5 to $9" is not mathematics.
    "text.parse_math": False,
    "text.usetex": False,
}


class Picture(NamedTuple):
    title: str
    caption: str
    source: str


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def new_axes(width: float = 4.6, height: float = 3.5) -> Any:
    return Figure((width, height), layout="constrained").subplots()


def finished(axes: Any, title: str, caption: str) -> Picture:
    axes.figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None}, dpi=120)
    return Picture(title, caption, f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}")


def short(value: Any, most: int = 20) -> str:
    text = as_text(value)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def confusion(quality: Evaluation) -> Picture | None:
    if quality.confusion is None:
        return None
    shown = np.sort(np.argsort(-quality.confusion.sum(axis=1), kind="stable")[:_MOST_CLASSES])
    counts, labels, axes = (
        quality.confusion[np.ix_(shown, shown)],
        [short(quality.classes[at]) for at in shown],
        new_axes(),
    )
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.set_xticks(range(len(labels)), labels, rotation=0 if len("".join(labels)) < 40 else 60)
    axes.set(xlabel="decided", ylabel="true", yticks=range(len(labels)), yticklabels=labels)
    for (row, column), count in np.ndenumerate(counts) if len(labels) <= 12 else ():
        axes.text(
            column, row, f"{count:,}", ha="center", va="center", color="white" if shares[row, column] > 0.6 else "black"
        )
    some = f" The {len(shown)} commonest classes are shown." * (len(shown) < len(quality.classes))
    return finished(axes, "Confusion", f"Rows by their true class and the one decided. The diagonal is right.{some}")


def residuals(quality: Evaluation) -> Picture | None:
    if not len(quality.residuals):
        return None
    axes = new_axes()
    axes.scatter(quality.predicted, quality.residuals, s=7, color=BLUE, alpha=0.45, linewidths=0)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(xlabel="predicted", ylabel="true less predicted")
    return finished(axes, "Residuals", "A bend or a funnel is a pattern that the model has missed.")


def calibration(quality: Evaluation) -> Picture | None:
    if not quality.calibration:
        return None
    claimed, observed, rows = (
        np.array([each[name] for each in quality.calibration]) for name in ("claimed", "observed", "rows")
    )
    axes = new_axes()
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8, linestyle="--")
    axes.scatter(claimed, observed, s=12 + 200 * rows / rows.max(), color=BLUE, alpha=0.8, clip_on=False)
    of = short(quality.classes[1]) if len(quality.classes) == 2 else "the likeliest class"
    axes.set(xlabel=f"probability given to {of}", ylabel="how often it was true")
    return finished(axes, "Calibration", "Honest probabilities lie on the diagonal. Larger dots have more rows.")


def curve(details: Mapping[str, Any]) -> Picture | None:
    for name, along in _CURVES.items():
        if len(details.get(name, {}).get(along, ())) > 1:
            axes, steps = new_axes(), details[name][along]
            for label, values in details[name].items():
                if label != along and isinstance(values, list):
                    axes.plot(steps, values, label=short(label.replace("_", " ")))
            axes.set(xlabel="epoch or round" if along == "step" else along)
            axes.legend(frameon=False)
            return finished(
                axes, "Learning curve" if along == "step" else f"Error by {along}", "As measured in training."
            )
    return None


def importances(details: Mapping[str, Any]) -> Picture | None:
    if not (shares := details.get("importances")):
        return None
    names, axes = sorted(shares, key=shares.get)[-_MOST_BARS:], new_axes()
    axes.barh(
        range(len(names)), [shares[name] for name in names], color=BLUE, tick_label=[short(name, 26) for name in names]
    )
    return finished(axes, "Importance", "Each column's share of what the splits gained.")


def tree(outline: Sequence[Sequence[Any]] | None) -> Picture | None:
    if not outline:
        return None
    children = [
        [at for at, node in enumerate(outline) if node[0] == parent and at > parent] for parent in range(len(outline))
    ]
    places: dict[int, tuple[float, float]] = {}
    leaves: list[int] = []

    def place(node: int, depth: int) -> float:
        heights = [place(child, depth + 1) for child in children[node]]
        leaves.extend([node] * (not heights))
        places[node] = depth, float(np.mean(heights or -len(leaves)))
        return places[node][1]

    place(0, 0)
    texts = [
        f"{short(words or 'all rows', 36)}\n{short(answer)} ({short(grounds, 24)})"
        for _, words, answer, grounds in outline
    ]
    axes = _network(places, texts, [(parent, child) for parent in places for child in children[parent]], "-", 0)
    return finished(
        axes, "The tree", "Its first levels: each node's condition and answer. `vicinal rules` prints it all."
    )


def graph(edges: Sequence[Sequence[str]] | None) -> Picture | None:
    if not edges:
        return None
    parents: dict[str, list[str]] = {}
    for parent, child in edges:
        parents.setdefault(child, []).append(parent)
    names, depths = list(TopologicalSorter(parents).static_order())[:_MOST_NODES], dict[str, int]()
    for name in names:
        depths[name] = max((depths[parent] + 1 for parent in parents.get(name, ())), default=0)
    levels = {depth: [name for name in names if depths[name] == depth] for depth in depths.values()}
    places = {
        names.index(name): (float(depth), len(level) / 2 - at + depth % 3 * 0.6)
        for depth, level in levels.items()
        for at, name in enumerate(level)
    }
    links = [(names.index(parent), names.index(child)) for parent, child in edges if child in depths]
    axes = _network(places, [short(name) for name in names], links, "-|>", 0.15)
    return finished(
        axes, "The network", f"Each arrow leads from a column to one that depends on it; at most {_MOST_NODES} columns."
    )


def _network(
    places: Mapping[int, tuple[float, float]],
    texts: Sequence[str],
    links: Sequence[tuple[int, int]],
    head: str,
    bend: float,
) -> Any:
    (left, bottom), (right, top) = np.min(list(places.values()), axis=0), np.max(list(places.values()), axis=0)
    axes = new_axes(max(2.3 if head == "-" else 1.4, 9.5 / (right + 1)) * (right + 1), 0.45 * (top - bottom + 2))
    box = {"boxstyle": "round,pad=0.35", "facecolor": "#eef4fb", "edgecolor": BLUE, "linewidth": 0.7}
    nodes = {
        at: axes.text(*place, texts[at], ha="center", va="center", size=7.5, bbox=box, zorder=3)
        for at, place in places.items()
    }
    for parent, child in links:
        style = {
            "arrowstyle": head,
            "color": "grey",
            "connectionstyle": f"arc3,rad={bend}",
            "patchA": nodes[parent].get_bbox_patch(),
            "patchB": nodes[child].get_bbox_patch(),
        }
        axes.annotate("", places[child], places[parent], arrowprops=style, zorder=4 if bend else 1)
    axes.set(xlim=(left - 0.5, right + 0.5), ylim=(bottom - 0.6, top + 0.6))
    axes.set_axis_off()
    return axes
