"""This module has what all the report's charts share: their style, their axes, and their form in the page."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from vicinal._text import format_value

BLUE = "#2563a8"

_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    # A fixed salt gives the same SVG every time.
    "svg.hashsalt": "vicinal",
    # A label such as "$5 to $9" is not mathematics.
    "text.parse_math": False,
    "text.usetex": False,
}


class Chart(NamedTuple):
    """A chart in the page. `source` is a data URL that holds its SVG."""

    title: str
    caption: str
    source: str


@contextmanager
def report_style() -> Iterator[None]:
    """Have Matplotlib draw in the report's style within the block."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def new_axes(width: float = 4.6, height: float = 3.5) -> Any:
    """Return the axes of a new figure, whose size is in inches."""
    return Figure((width, height), layout="constrained").subplots()


def to_chart(axes: Any, title: str, caption: str) -> Chart:
    """Render the figure that has these axes as SVG. It has no date, so that the same figure gives the same bytes."""
    svg = io.BytesIO()
    axes.figure.savefig(svg, format="svg", metadata={"Date": None}, dpi=120)
    encoded = base64.b64encode(svg.getvalue()).decode()
    return Chart(title, caption, source=f"data:image/svg+xml;base64,{encoded}")


def shorten(value: Any, max_length: int = 20) -> str:
    """Return a value as a label, cut off with an ellipsis if it is too long."""
    text = format_value(value)
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"
