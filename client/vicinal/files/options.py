"""What can be said about a file beforehand: by its owner, and by the call that reads it."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

from vicinal.errors import InvalidArgument


@dataclass(frozen=True)
class File:
    """A file, with what settles how to read it. Only an ambiguous file needs any; "-" is standard input.

    `separator` is one character, or "spaces". `decimal` is "." or ",". `date_order` is "dmy", "mdy" or "ymd".
    `missing` lists further values that mean missing, such as -999.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    header: bool | None = None
    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | None = None
    missing: Sequence[str | float] = ()

    def __post_init__(self) -> None:
        for name, known in [("decimal", (".", ",")), ("date_order", ("dmy", "mdy", "ymd"))]:
            if getattr(self, name) not in (None, *known):
                raise InvalidArgument(f"`{name}` must be one of {', '.join(map(repr, known))}.")
        object.__setattr__(
            self, "separator", {"tab": "\t", r"\t": "\t", " ": "spaces"}.get(self.separator or "", self.separator)
        )
        if self.separator not in (None, "spaces") and len(self.separator or "") != 1:
            raise InvalidArgument("`separator` must be one character, 'tab' or 'spaces'.")
        if isinstance(self.missing, str | int | float):
            object.__setattr__(self, "missing", [self.missing])

    def __str__(self) -> str:
        return "standard input" if str(self.path) == "-" else str(self.path)


class Expected(NamedTuple):
    """Columns that the call knows of."""

    names: Collection[str] = ()
    # Those that must stay as they are written: categories and ids.
    verbatim: Collection[str] = ()
    # For a trained model: its columns in order, with their categories; and its target.
    schema: Mapping[str, Collection[str]] = {}
    target: str | None = None


# It may cost a call to the server, so it is asked only where the file leaves a doubt.
Expect = Callable[[], Expected]


def folded(names: Collection[str]) -> set[str]:
    return {name.strip().casefold() for name in names}
