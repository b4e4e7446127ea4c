"""What 1,234 and 1.234 mean, where the number itself allows both readings.

The column's format and the file's separator presume one reading. The numbers around it can confirm that reading, or
cast doubt on it so that the caller is asked. They never choose the other, so a row's answer does not depend on the rows
beside it.
"""

from collections.abc import Sequence

from vicinal_formats.format import DecimalMark, Format
from vicinal_formats.number_columns import Marks


def for_new_column(own: Marks, elsewhere: frozenset[DecimalMark], separator: str | None) -> DecimalMark | None:
    """The decimal mark of a training column in which no number proves one. None if the caller must be asked.

    `elsewhere` has the marks that the training's other columns prove.
    """
    if separator == "," and own.ambiguous == {"."}:
        return "."
    # Files are saved with semicolons in both kinds of locale, so only their numbers can tell which.
    if separator == ";" and len(elsewhere) == 1:
        return next(iter(elsewhere))
    return for_known_columns([Format()], [Marks(elsewhere, own.ambiguous)], separator)[0]


def for_known_columns(
    formats: Sequence[Format], marks: Sequence[Marks], separator: str | None
) -> list[DecimalMark | None]:
    """The decimal mark by which to read each numeric column of a request. None where the caller must be asked."""
    proven = {mark for own in marks for mark in own.proven}
    surprising = {mark for format, own in zip(formats, marks, strict=True) for mark in own.proven - {format.decimal}}
    stored = {format.decimal for format in formats} - {None}
    usual: DecimalMark = "," if separator == ";" or stored == {","} else "."

    def settled(format: Format, own: Marks) -> DecimalMark | None:
        presumed = format.decimal or usual
        familiar = _familiar_marks(format, presumed)
        if presumed == "." and separator == ";" and "," in own.ambiguous - familiar:
            # Among semicolons, a comma that the column has never had is more likely decimal than not.
            return "," if proven == {","} and "." not in own.ambiguous else None
        if (surprising if format.decimal else proven) - {presumed}:
            return None
        return presumed if presumed in proven or own.ambiguous <= familiar else None

    return [settled(format, own) for format, own in zip(formats, marks, strict=True)]


def _familiar_marks(format: Format, presumed: DecimalMark) -> set[str]:
    """The marks that need no confirmation. A column of plain or typed numbers has never had a comma."""
    if format.decimal == "," or (format.decimal and (format.grouping or format.unit)):
        return {".", ","}
    return {"."} if presumed == "." else set()
