"""Arrow and LightGBM import pandas and scikit-learn wherever they are installed, which can take a second."""

import sys
from collections.abc import Collection
from typing import Any


class _Absent:
    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name in self._names:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def do_without(*names: str) -> None:
    """Only for a process that is Vicinal's own. None in `sys.modules` would not do: Arrow takes it for the module."""
    sys.meta_path.insert(0, _Absent(names))
