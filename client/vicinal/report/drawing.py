"""What all the report's pictures share: their style, their axes, and their form in the page."""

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


class Picture(NamedTuple):
    """A picture in the page. `source` is a data URL that holds its SVG."""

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


def to_picture(axes: Any, title: str, caption: str) -> Picture:
    svg = io.BytesIO()
    axes.figure.savefig(svg, format="svg", metadata={"Date": None}, dpi=120)
    return Picture(title, caption, f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}")


def shorten(value: Any, max_length: int = 20) -> str:
    """Return a value as a label, cut off with an ellipsis if it is too long."""
    text = format_value(value)
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"
