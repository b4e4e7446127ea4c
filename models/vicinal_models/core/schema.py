"""A model's columns, and how the names in a caller's table are matched to them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from vicinal_formats.format import Format

Kind = Literal["numeric", "boolean", "categorical", "ordinal", "timestamp", "sequence"]

# The largest magnitude of any value. It leaves room to square and sum without overflow.
LARGEST = 1e100


class Column(BaseModel):
    """One feature column of a model, as its version stores it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    kind: Kind
    categories: tuple[str, ...] = ()
    # For a sequence: how many values each step has.
    channels: int = Field(0, ge=0, le=20_000)
    # If set, every row needs a value in this range.
    range: tuple[float, float] | None = None
    # How its values are written. Versions of format 1 have none, and keep their release's rules.
    format: Format | None = None

    @property
    def states(self) -> int | None:
        """The number of values that a discrete column can take, coded from 0. None for a continuous column."""
        if self.kind in ("categorical", "ordinal"):
            return len(self.categories)
        if self.kind == "boolean":
            return 2
        return None


def match_names(names: Sequence[str], wanted: Iterable[str | None]) -> list[str]:
    """Return `names`, respelt to match the `wanted` ones where they differ only in case or spacing.

    A name is respelt only if the wanted one is absent, and no other name could stand for it.
    """
    known = {name for name in wanted if name}
    absent_by_key = {_name_key(name): name for name in sorted(known.difference(names))}
    if not absent_by_key:
        return list(names)
    keys = [None if name in known else _name_key(name) for name in names]
    key_counts = Counter(keys)
    matched = []
    for name, key in zip(names, keys, strict=True):
        if key and key_counts[key] == 1:
            matched.append(absent_by_key.get(key, name))
        else:
            matched.append(name)
    return matched


def _name_key(name: str) -> str:
    """Normalise a name's case and spacing. pandas calls an unnamed column 3, where Vicinal calls it x3."""
    key = " ".join(name.split()).casefold()
    return f"x{key}" if key.isdecimal() else key


def unnamed_width(names: Iterable[str | None]) -> int | None:
    """Count the columns of a table without a header, from some of its generated names (x0, x1, ...) and its last.

    Returns None if any name is not a generated one.
    """
    positions = []
    for name in names:
        if name is None:
            continue
        match = re.fullmatch("x([0-9]{1,5})", _name_key(name))
        if match is None:
            return None
        positions.append(int(match[1]))
    return max(positions) + 1 if positions else None
