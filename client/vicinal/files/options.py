"""`File` and `ExpectedColumns` hold what the user and the call know about a file before it is read."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from vicinal.errors import InvalidArgument
from vicinal_formats.format import ReadOptions

# The `separator` of a file whose columns are separated, or lined up, with spaces.
SPACES = "spaces"

_SEPARATOR_ALIASES = {"tab": "\t", r"\t": "\t", " ": SPACES}


@dataclass(frozen=True)
class File:
    """A file's path, with options that say how to read it. Any call that takes a path as `data` also takes a `File`.

    The options are worked out from the file's content, so only an ambiguous file needs any. The path "-" stands for
    standard input.

    - `header` says whether the first row has the columns' names.
    - `separator` is the character between cells, or "spaces" for columns that are lined up with spaces.
    - `encoding` is the text's encoding, such as "cp1252". By default, it is UTF-8.
    - `decimal` is the decimal mark: "." or ",".
    - `date_order` is the order of day, month and year in dates: "dmy", "mdy" or "ymd".
    - `sheet` names the sheet to read, in a spreadsheet that has several.
    - `missing` lists further values that stand for a missing value, such as -999.
    - `quoting=False` makes the quotation mark an ordinary character, which encloses nothing.
    - `first_index` says whether the indexes in a libsvm file start at 0 or at 1.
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
        # This raises an error for an option that is not valid.
        read_options(self.decimal, self.date_order, self.missing, self.first_index)
        if self.separator is not None:
            separator = _SEPARATOR_ALIASES.get(self.separator, self.separator)
            if separator != SPACES and len(separator) != 1:
                raise InvalidArgument("`separator` must be one character, 'tab' or 'spaces'.")
            object.__setattr__(self, "separator", separator)

    def __str__(self) -> str:
        return "standard input" if is_standard_input(self) else str(self.path)


def is_standard_input(file: File) -> bool:
    return str(file.path) == "-"


def allows_quoting(file: File) -> bool:
    """Tell whether quotation marks may enclose the file's cells. They may, unless the caller has said otherwise."""
    return file.quoting is not False


def read_options(decimal: Any, date_order: Any, missing: Any, first_index: Any = None) -> ReadOptions:
    """Return a caller's options as `ReadOptions`, or raise `InvalidArgument` for one that is not valid."""
    try:
        return ReadOptions(decimal, date_order, () if missing is None else missing, first_index=first_index)
    except ValueError as error:
        raise InvalidArgument(str(error)) from None


class ExpectedColumns(NamedTuple):
    """What the call that reads a file knows of its columns. This helps to tell a header from data."""

    # The columns that the call's arguments or its model name.
    names: Collection[str] = ()
    # A trained model's columns in order, each with its categories.
    schema: Mapping[str, Collection[str]] = {}
    # The index of the first feature, 0 or 1, if the model was trained on a libsvm file.
    first_index: int | None = None
    # A version in storage format 1 has no column formats. It takes the `verbatim` columns as they are written.
    is_format_1: bool = False
    verbatim: Collection[str] = ()


# The expected columns are passed as a function, since they may cost a call to the server, and only files need them.
GetExpected = Callable[[], ExpectedColumns]


def no_expected_columns() -> ExpectedColumns:
    """Stand in as the `GetExpected` of a call that knows nothing of a file's columns."""
    return ExpectedColumns()


def fold_names(names: Collection[str]) -> set[str]:
    """Return column names in a form that ignores letter case and spacing."""
    return {" ".join(name.split()).casefold() for name in names}
