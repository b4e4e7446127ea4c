"""Errors and warnings about a caller's data, and the wording that they share."""

import difflib
from collections.abc import Iterable
from typing import NamedTuple

# The most numbers in any one table that an algorithm makes for itself.
MAX_TABLE_CELLS = 2**26


class InputError(ValueError):
    """The caller's data or parameters are at fault. Rows count from 0."""

    def __init__(self, message: str, column: str | None = None, row: int | None = None) -> None:
        super().__init__(message)
        self.column = column
        self.row = row


class TooFewRows(InputError):
    """The parameters ask for more rows than there are."""


class Diverged(InputError):
    def __init__(self, *_: object) -> None:
        super().__init__("The training diverged, and nothing was registered. Leave `learning_rate` and `scale` out.")


class DamagedModel(ValueError):
    """Stored state is not what any training would have left."""


class Notice(NamedTuple):
    """A warning. `row` is the first row that it concerns, and `rows` how many it concerns."""

    code: str
    message: str
    column: str | None = None
    row: int | None = None
    rows: int = 0


def quote(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:56]}...{text[-1]}"


def listing(names: Iterable[object], most: int = 12) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(quote(name) for name in names[:most]) + more


def nearest(name: str, known: Iterable[str]) -> str | None:
    by_folded = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(name.casefold()[:200], by_folded, n=1)
    return by_folded[close[0]] if close else None


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that points to the nearest valid name, or else lists them."""
    known = list(known)
    close = nearest(name, known)
    return f"Did you mean {quote(close)}?" if close is not None else f"There are: {listing(known)}."


def bad_cell(column: str, row: int, value: object, reason: str) -> InputError:
    where = f"Column {quote(column)}, row {row} (counting from 0)"
    return InputError(f"{where}: {quote(value)} {reason}", column, row)


def check_size(cells: float, what: str, advice: str, most: int = MAX_TABLE_CELLS) -> None:
    """Refuse a table before it is allocated."""
    if cells > most:
        raise InputError(f"{what} would take {min(cells, 1e300):,.9g} numbers; the limit is {most:,}. {advice}")


def require(condition: object, what: str) -> None:
    """Check stored state before a kernel, which checks no bounds, relies on it."""
    if not condition:
        raise DamagedModel(f"its {what} do not fit the rest of it")
