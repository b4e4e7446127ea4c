"""A column's format, which a training decides and its version stores; and the options that can decide it."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]

MAX_MISSING_MARKS = 100


class Unreadable(ValueError):
    """A value does not suit its column. The message follows the value in an error.

    `row` is the value's place in the array that was being read, if there was one.
    """

    row = 0

    def at(self, row: int) -> "Unreadable":
        self.row = row
        return self


@dataclass(frozen=True)
class Format:
    """How a column's values are written. A field is None where the training data did not show it."""

    decimal: DecimalMark | None = None
    # The mark between thousands.
    grouping: str | None = None
    # A currency, "%", or a unit such as "kg".
    unit: str | None = None
    # In the notation of strftime. It describes the dates; `date_order` is what settles an ambiguous one.
    date_pattern: str | None = None
    date_order: DateOrder | None = None
    # Values that mean missing, besides the usual marks.
    missing: tuple[str, ...] = ()
    # The category that a missing value stands for. pandas, for one, turns Namibia's NA into a missing value.
    missing_as: str | None = None
    case_sensitive: bool = False
    # For a column of a libsvm file: the index that the file counts from.
    first_index: Literal[0, 1] | None = None

    def as_dict(self) -> dict[str, Any]:
        """The fields that are set."""
        return {name: value for name, value in vars(self).items() if value != getattr(Format, name)}

    def __str__(self) -> str:
        """In words. It is empty for plain numbers, ISO 8601 dates and ordinary categories."""
        words = []
        if self.decimal == ",":
            words.append("decimal comma")
        if self.grouping:
            words.append(f"{self.grouping!r} between thousands")
        if self.unit:
            words.append("per cent, so 5% is 0.05" if self.unit == "%" else f"in {self.unit}")
        if self.date_pattern or self.date_order:
            words.append(f"dates as {self.date_pattern or self.date_order}")
        if self.missing:
            words.append(f"{', '.join(map(repr, self.missing))} for missing")
        if self.missing_as:
            words.append(f"a missing value is {self.missing_as!r}")
        if self.case_sensitive:
            words.append("letter case matters")
        return ", ".join(words)


@dataclass(frozen=True)
class ReadOptions:
    """What a caller says about a column's text, and what the file that it comes from shows."""

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    missing: tuple[str, ...] = ()
    # The character between the file's columns, which hints at its decimal mark.
    separator: str | None = None
    first_index: Literal[0, 1] | None = None

    def __post_init__(self) -> None:
        """Raises ValueError with a message for the caller."""
        for name, known in [("decimal", (".", ",")), ("date_order", ("dmy", "mdy", "ymd")), ("first_index", (0, 1))]:
            if getattr(self, name) not in (None, *known):
                raise ValueError(f"`{name}` must be one of {', '.join(map(repr, known))}.")
        marks = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
        object.__setattr__(self, "missing", tuple(str(mark).strip() for mark in marks))
        if len(self.missing) > MAX_MISSING_MARKS or any(len(mark) > 100 for mark in self.missing):
            raise ValueError(f"`missing` takes at most {MAX_MISSING_MARKS} values, of up to 100 characters each.")
        if not isinstance(self.separator, str | None):
            raise ValueError("`separator` must be text.")

    def as_dict(self) -> dict[str, Any]:
        """The fields that are set."""
        return {name: value for name, value in asdict(self).items() if value not in (None, ())}


NO_OPTIONS = ReadOptions()
