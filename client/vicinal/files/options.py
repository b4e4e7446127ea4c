"""What can be said about a file beforehand: by its owner, and by the call that reads it."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from vicinal.errors import InvalidArgument
from vicinal_formats.format import ReadOptions


@dataclass(frozen=True)
class File:
    """A file, with what settles how to read it. Only an ambiguous file needs any; "-" is standard input.

    `separator` is one character, or "spaces". `decimal` is "." or ",". `date_order` is "dmy", "mdy" or "ymd".
    `missing` lists further values that mean missing, such as -999. With `quoting=False`, a quotation mark is an
    ordinary character. `first_index` is 0 or 1: where a libsvm file's indexes start.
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
    quoting: bool | None = None
    first_index: int | None = None

    def __post_init__(self) -> None:
        read_options(self.decimal, self.date_order, self.missing, self.first_index)
        separator = {"tab": "\t", r"\t": "\t", " ": "spaces"}.get(self.separator or "", self.separator)
        if separator not in (None, "spaces") and len(separator or "") != 1:
            raise InvalidArgument("`separator` must be one character, 'tab' or 'spaces'.")
        object.__setattr__(self, "separator", separator)

    def __str__(self) -> str:
        return "standard input" if str(self.path) == "-" else str(self.path)


def read_options(decimal: Any, date_order: Any, missing: Any, first_index: Any = None) -> ReadOptions:
    try:
        return ReadOptions(decimal, date_order, () if missing is None else missing, first_index=first_index)
    except ValueError as error:
        raise InvalidArgument(str(error)) from None


class Expected(NamedTuple):
    """What the call knows of the file's columns."""

    names: Collection[str] = ()
    # For a trained model: its columns in order, with their categories.
    schema: Mapping[str, Collection[str]] = {}
    # If it was trained on a libsvm file: the index that that file counted from.
    first_index: int | None = None
    # A version of format 1 has no formats. It takes these columns as they are written.
    is_format_1: bool = False
    verbatim: Collection[str] = ()


# It may cost a call to the server, so only files ask it.
Expect = Callable[[], Expected]


def folded(names: Collection[str]) -> set[str]:
    return {" ".join(name.split()).casefold() for name in names}
