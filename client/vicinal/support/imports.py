"""This module keeps a process from importing optional packages that it does not need.

Arrow and LightGBM import pandas and scikit-learn wherever those are installed, which can take a second.
"""

import sys
from collections.abc import Collection
from typing import Any


class _BlockingFinder:
    """An import finder that reports some modules as not installed, and leaves the others to the next finder."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name in self._names:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def block_imports(*names: str) -> None:
    """Make every later import of these modules fail. Call it only in a process that is Vicinal's own."""
    # Putting None in `sys.modules` would not do: Arrow takes it for the module.
    sys.meta_path.insert(0, _BlockingFinder(names))
