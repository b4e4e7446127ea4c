"""The errors and warnings about a caller's data or a stored model, and helpers that word them."""

import difflib
from collections.abc import Iterable
from typing import NamedTuple

# The most numbers in any one array that an algorithm makes for itself.
MAX_TABLE_CELLS = 2**26

_LONGEST_QUOTE = 60
_LONGEST_NAME_COMPARED = 200


class InputError(ValueError):
    """An error in the caller's data or parameters. `row` counts from 0."""

    def __init__(self, message: str, column: str | None = None, row: int | None = None) -> None:
        super().__init__(message)
        self.column = column
        self.row = row


class TooFewRows(InputError):
    """The error for parameters that need more rows than there are."""


class Diverged(InputError):
    """The error for an iterative fit whose loss grew without limit."""

    # Unpickling, as on a cluster, passes the message back in.
    def __init__(self, *_: object) -> None:
        super().__init__("The training diverged, and nothing was registered. Leave `learning_rate` and `scale` out.")


class DamagedModel(ValueError):
    """The error for stored state that no training would have left."""


class NewerFormat(ValueError):
    """The error for a model that a later release has stored."""


class DataWarning(NamedTuple):
    """A warning for the caller. `row` is the first row that it concerns, and `rows` is how many it concerns."""

    code: str
    message: str
    column: str | None = None
    row: int | None = None
    rows: int = 0


def quote(value: object) -> str:
    """Write a caller's value for a message, shortened if it is long."""
    text = repr(value)
    if len(text) <= _LONGEST_QUOTE:
        return text
    closing_mark = text[-1]
    return f"{text[: _LONGEST_QUOTE - 4]}...{closing_mark}"


def quote_all(values: Iterable[object], most: int = 12) -> str:
    """List the first `most` values for a message, and count the rest."""
    values = list(values)
    listed = ", ".join(quote(value) for value in values[:most])
    if len(values) > most:
        return f"{listed} and {len(values) - most} more"
    return listed


def closest_name(name: str, known: Iterable[str]) -> str | None:
    """Find the known name that `name` may be a misspelling of."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.casefold()[:_LONGEST_NAME_COMPARED], by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str]) -> str:
    """Write a sentence that points to the closest known name, or else lists them."""
    known = list(known)
    closest = closest_name(name, known)
    if closest is None:
        return f"There are: {quote_all(known)}."
    return f"Did you mean {quote(closest)}?"


def cell_error(column: str, row: int, value: object, reason: str) -> InputError:
    """Make the error for one bad cell. `reason` continues a sentence whose subject is the value."""
    where = f"Column {quote(column)}, row {row} (counting from 0)"
    return InputError(f"{where}: {quote(value)} {reason}", column, row)


def check_size(cells: float, what: str, advice: str, most: int = MAX_TABLE_CELLS) -> None:
    """Refuse an array that would be too large, before it is allocated."""
    if cells > most:
        raise InputError(f"{what} would take {min(cells, 1e300):,.9g} numbers; the limit is {most:,}. {advice}")


def require(condition: object, what: str) -> None:
    """Check stored state before a kernel, which checks no bounds, relies on it. `what` is a plural noun."""
    if not condition:
        raise DamagedModel(f"its {what} do not fit the rest of it")
