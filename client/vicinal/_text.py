"""This module formats values for people to read, in the terminal, the notebook and the report."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any


def format_value(value: Any) -> str:
    """Return a value as one short line. Control characters are spelt out, since a terminal would obey them."""
    if value is None:
        return ""
    if isinstance(value, Mapping):
        return ", ".join(f"{format_value(key)}={format_value(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(f"[{format_value(item)}]" if isinstance(item, list) else format_value(item) for item in value)
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M:%S")
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    text = str(value)
    return text if text.isprintable() else repr(text)[1:-1]
