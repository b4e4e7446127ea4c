"""A column's format, which training decides and the version stores, and the caller's options that can decide it."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]
FirstIndex = Literal[0, 1]

_MAX_MISSING_MARKS = 100
_MAX_MARK_LENGTH = 100


class Unreadable(ValueError):
    """The error for a value that does not suit its column.

    Its message continues a sentence whose subject is the value, as in "is not a number". `row` is the value's index in
    the array that was being read, if there was one.
    """

    row = 0


@dataclass(frozen=True)
class Format:
    """A description of how a column's values are written. A field is None if the training data did not show it."""

    decimal: DecimalMark | None = None
    # The thousands separator.
    grouping: str | None = None
    # A currency, "%", or a unit such as "kg".
    unit: str | None = None
    # In the notation of strftime. It only describes the dates: `date_order` is what resolves an ambiguous one.
    date_pattern: str | None = None
    date_order: DateOrder | None = None
    # Values that mean missing, besides the usual marks.
    missing: tuple[str, ...] = ()
    # The category that a missing value stands for. pandas, for one, turns Namibia's NA into a missing value.
    missing_as: str | None = None
    case_sensitive: bool = False
    # For a column of a libsvm file: the index that the file counts from.
    first_index: FirstIndex | None = None

    def as_dict(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults."""
        return {name: value for name, value in vars(self).items() if value != getattr(Format, name)}

    def __str__(self) -> str:
        """Describe the format in words. Plain numbers, ISO 8601 dates and ordinary categories need none."""
        phrases = []
        if self.decimal == ",":
            phrases.append("decimal comma")
        if self.grouping:
            phrases.append(f"{self.grouping!r} between thousands")
        if self.unit == "%":
            phrases.append("per cent, so 5% is 0.05")
        elif self.unit:
            phrases.append(f"in {self.unit}")
        if self.date_pattern or self.date_order:
            phrases.append(f"dates as {self.date_pattern or self.date_order}")
        if self.missing:
            phrases.append(f"{', '.join(map(repr, self.missing))} for missing")
        if self.missing_as:
            phrases.append(f"a missing value is {self.missing_as!r}")
        if self.case_sensitive:
            phrases.append("letter case matters")
        return ", ".join(phrases)


# What each option that is a choice may be, besides None.
_CHOICES = {"decimal": get_args(DecimalMark), "date_order": get_args(DateOrder), "first_index": get_args(FirstIndex)}


@dataclass(frozen=True)
class ReadOptions:
    """The hints for reading a column's text, which come from the caller and from the column's file."""

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    missing: tuple[str, ...] = ()
    # The character between the file's columns, which hints at its decimal mark.
    separator: str | None = None
    first_index: FirstIndex | None = None

    def __post_init__(self) -> None:
        """Normalise `missing`, and raise ValueError, with a message for the caller, if an option is invalid."""
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise ValueError(f"`{name}` must be one of {', '.join(map(repr, choices))}.")
        given_marks = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
        marks = tuple(str(mark).strip() for mark in given_marks)
        if len(marks) > _MAX_MISSING_MARKS or any(len(mark) > _MAX_MARK_LENGTH for mark in marks):
            raise ValueError(
                f"`missing` takes at most {_MAX_MISSING_MARKS} values, of up to {_MAX_MARK_LENGTH} characters each."
            )
        object.__setattr__(self, "missing", marks)
        if not isinstance(self.separator, str | None):
            raise ValueError("`separator` must be text.")

    def as_dict(self) -> dict[str, Any]:
        """Return the options that are set."""
        return {name: value for name, value in asdict(self).items() if value not in (None, ())}


NO_OPTIONS = ReadOptions()
