"""How a named tuple is passed to a kernel that runs on every one-row call.

Numba takes almost a microsecond longer to dispatch on a named tuple than on a plain one, and a one-row prediction takes
about ten in all. So such a kernel is given `tuple(named)`, and its first lines put the names back, which costs nothing.
"""

from typing import Any

# A named tuple's fields, in order, as a plain tuple.
Fields = tuple[Any, ...]
