"""Deciding what 1,234 and 1.234 mean, where the number itself allows both readings.

The column's format and the file's separator give a *presumed* decimal mark. The surrounding numbers can confirm it, or
contradict it so that the caller is asked. They never choose the other mark, so a row's answer does not depend on the
rows beside it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from vicinal_formats.format import DecimalMark, Format
from vicinal_formats.number_columns import Marks


class _RequestEvidence(NamedTuple):
    """The evidence about decimal marks that all the numeric columns of a request give together."""

    separator: str | None
    # The mark to presume for a column whose format has none.
    default: DecimalMark
    # The marks that some number proves.
    proven: set[DecimalMark]
    # Those that are proven in a column whose format does not have them.
    unexpected: set[DecimalMark]


def resolve_for_training(
    marks: Marks, proven_elsewhere: frozenset[DecimalMark], separator: str | None
) -> DecimalMark | None:
    """Return the decimal mark of a training column in which no number proves one, or None to ask the caller.

    `proven_elsewhere` has the marks that the training's other columns prove.
    """
    if separator == "," and marks.ambiguous == {"."}:
        return "."
    # Files are saved with semicolons in both kinds of locale, so only their numbers can tell which it is.
    if separator == ";" and len(proven_elsewhere) == 1:
        return next(iter(proven_elsewhere))
    (decimal,) = resolve_for_request([Format()], [Marks(proven_elsewhere, marks.ambiguous)], separator)
    return decimal


def resolve_for_request(
    formats: Sequence[Format], column_marks: Sequence[Marks], separator: str | None
) -> list[DecimalMark | None]:
    """Return the decimal mark by which to read each numeric column of a request, or None to ask the caller."""
    proven: set[DecimalMark] = set()
    unexpected: set[DecimalMark] = set()
    for format, marks in zip(formats, column_marks, strict=True):
        proven |= marks.proven
        unexpected.update(mark for mark in marks.proven if mark != format.decimal)
    stored = {format.decimal for format in formats if format.decimal}
    default: DecimalMark = "," if separator == ";" or stored == {","} else "."
    evidence = _RequestEvidence(separator, default, proven, unexpected)
    return [_resolve_column(format, marks, evidence) for format, marks in zip(formats, column_marks, strict=True)]


def _resolve_column(format: Format, marks: Marks, evidence: _RequestEvidence) -> DecimalMark | None:
    presumed = format.decimal or evidence.default
    unfamiliar = marks.ambiguous - _familiar_marks(format, presumed)
    if presumed == "." and evidence.separator == ";" and "," in unfamiliar:
        # Among semicolons, a comma that the column has never had is more likely a decimal mark than not.
        is_comma_confirmed = evidence.proven == {","} and "." not in marks.ambiguous
        return "," if is_comma_confirmed else None

    # A model's columns may have different marks, so only an unexpected one casts doubt on a stored mark.
    relevant = evidence.unexpected if format.decimal else evidence.proven
    is_contradicted = any(mark != presumed for mark in relevant)
    is_unconfirmed = bool(unfamiliar) and presumed not in evidence.proven
    return None if is_contradicted or is_unconfirmed else presumed


def _familiar_marks(format: Format, presumed: DecimalMark) -> set[str]:
    """Return the marks that need no confirmation. A column of plain or typed numbers has never had a comma."""
    was_formatted = format.decimal == "," or (format.decimal and (format.grouping or format.unit))
    if was_formatted:
        return {".", ","}
    return {"."} if presumed == "." else set()
