"""The grammar of one number as people and locales write it: 1.234,5 and $(4,500.25), 12.5% and 1,20,000.

A number is *plain* if Python's `float` reads it as it stands. A *reading* is its plain form under one decimal mark, so
1,234 has the two readings 1234 and 1.234.

Babel and price-parser cannot do this job: they must be told the locale or guess it, and they lose signs and per cent.
"""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from vicinal_formats.format import DecimalMark, Format, Unreadable
from vicinal_formats.metadata import TYPED_SUFFIX
from vicinal_formats.missing import MISSING_MARKS

PLAIN_PATTERN = r"[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?|(?i:inf|infinity))"
DECIMAL_ADVICE = "For a file or a training, set `decimal` (--decimal) to '.' or ','"

_FULL_WIDTH_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
# Four kinds of space, two minus signs and an apostrophe.
_TYPOGRAPHIC_FORMS = str.maketrans("\xa0\u2009\u202f\u3000\u2212\u2013\u2019", "    --'")
# A table for `str.translate`. Unicode's NFKC would do too much: it turns 10² into 102.
TO_ASCII = _FULL_WIDTH_FORMS | _TYPOGRAPHIC_FORMS

# Longer text is not parsed, which bounds the time that the patterns take and the size of the cache.
_MAX_LENGTH = 80
_CURRENCY_WORDS = ("kr", "zł", "Kč", "Ft", "Rs", "Fr", "lei", "R", "RM", "Rp", "руб", "円", "元")  # noqa: RUF001

is_plain = re.compile(PLAIN_PATTERN).fullmatch
# 1.234 is plain too, but could be a thousand.
_is_plain_and_unambiguous = re.compile(rf"(?![+-]?[1-9][0-9]{{0,2}}\.[0-9]{{3}}$){PLAIN_PATTERN}").fullmatch
_is_unit = re.compile(r"[^0-9+\-(),:;<>=~*]{1,12}").fullmatch
_split_number = re.compile(
    r"(?P<prefix>[^0-9]*?)"
    # The point in Rs.100 belongs to the currency.
    r"(?P<digits>(?:(?<![A-Za-z])[.,])?[0-9](?:[0-9.,' ]*[0-9])?\.?)"
    r"(?P<exponent>[eE][+-]?[0-9]+)?"
    r"(?P<suffix>[^0-9]*)"
).fullmatch
# The valid digits and separators under each decimal mark.
_DIGITS_PATTERNS: dict[DecimalMark, re.Pattern[str]] = {
    ".": re.compile(
        r"(?P<whole>[0-9]*"
        r"|[1-9][0-9]{0,2}(?P<separator>[, '])[0-9]{3}(?:(?P=separator)[0-9]{3})*"
        # India groups by two above the thousands.
        r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})"
        r"(?P<fraction>\.[0-9]*)?"
    ),
    ",": re.compile(
        r"(?P<whole>[0-9]*"
        r"|[1-9][0-9]{0,2}(?P<separator>[. '])[0-9]{3}(?:(?P=separator)[0-9]{3})*)"
        r"(?P<fraction>,[0-9]+)?"
    ),
}


class AmbiguousNumber(Unreadable):
    """The error for a number that has two readings, when its format does not say which is meant."""


class ParsedNumber(NamedTuple):
    """The parts of a number that was written as text."""

    # Its plain form under each decimal mark for which it is valid. The digits keep their order.
    readings: dict[DecimalMark, str]
    # The digits and the marks between them, as written.
    digits: str
    unit: str | None = None
    is_unit_first: bool = False
    # True for a typed number that travelled as text. It says nothing of how the text beside it is written.
    was_typed: bool = False

    @property
    def ambiguous_mark(self) -> str | None:
        """The mark that could be a decimal mark or a thousands separator, as in 1,234. None if there is none."""
        if len(set(self.readings.values())) == 1:
            return None
        return "," if "," in self.digits else "."

    @property
    def proven_mark(self) -> DecimalMark | None:
        """The decimal mark under which the number is valid, if there is only one."""
        if len(self.readings) > 1 or self.was_typed:
            return None
        return next(iter(self.readings))

    def thousands_separator(self, decimal: DecimalMark | None) -> str | None:
        """Return the mark between the thousands, if there is one. `decimal` is the column's decimal mark."""
        match = _DIGITS_PATTERNS[self.proven_mark or decimal or "."].fullmatch(self.digits)
        if match is None:
            return None
        separators = re.sub("[0-9]", "", match["whole"])
        return separators[0] if separators else None


class _Affixes(NamedTuple):
    """The sign of a number, and what else stands before and after its digits."""

    sign: str
    prefix: str
    suffix: str


def parse(text: str) -> ParsedNumber | None:
    """Take a number apart, or return None if the text is not one. Any short word passes as its unit."""
    if _is_plain_and_unambiguous(text):
        valid_marks: tuple[DecimalMark, ...] = (".",) if "." in text else (".", ",")
        return ParsedNumber(dict.fromkeys(valid_marks, text), text, was_typed=text.endswith(TYPED_SUFFIX))
    if len(text) > _MAX_LENGTH:
        return None
    return _parse_formatted(text)


@lru_cache(maxsize=4096)
def _parse_formatted(text: str) -> ParsedNumber | None:
    text = text.translate(TO_ASCII).strip()
    # In 12.- and 12,- the dash stands for no cents, and is not a minus.
    text = re.sub(r"(?<=[0-9])([.,])-+", r"\g<1>0", text)
    parts = _split_number(text)
    if parts is None:
        return _parse_accounting_zero(text)
    digits = parts["digits"]
    exponent = parts["exponent"] or ""
    affixes = _extract_sign(parts["prefix"].strip(), digits, parts["suffix"].strip())
    if affixes.prefix and affixes.suffix:
        return None
    unit = affixes.prefix or affixes.suffix
    if unit and not _is_unit(unit):
        return None
    if unit == "%" and exponent:
        return None

    # Written as an exponent, the division by 100 adds no rounding error.
    scale = "e-2" if unit == "%" else exponent
    readings = {}
    for mark, pattern in _DIGITS_PATTERNS.items():
        match = pattern.fullmatch(digits)
        if match is None or (exponent and match["separator"]):
            continue
        whole = re.sub("[^0-9]", "", match["whole"])
        fraction = (match["fraction"] or "").replace(",", ".")
        readings[mark] = affixes.sign + whole + fraction + scale
    if not readings:
        return None
    return ParsedNumber(
        readings,
        digits,
        unit=unit.rstrip(".") or None,
        is_unit_first=bool(affixes.prefix),
        was_typed=exponent == TYPED_SUFFIX,
    )


def _extract_sign(prefix: str, digits: str, suffix: str) -> _Affixes:
    """Find a number's sign, which may be brackets as in (5), a trailing minus as in 5.00-, or a leading one."""
    if prefix.count("(") == 1 and suffix.count(")") == 1:
        return _Affixes("-", prefix.replace("(", "").strip(), suffix.replace(")", "").strip())
    # A minus after a whole number is more often a grade than a sign.
    if suffix.endswith("-") and not digits.isdigit():
        return _Affixes("-", prefix, suffix.removesuffix("-").strip())
    sign = "-" if "-" in prefix else ""
    return _Affixes(sign, re.sub("^[+-]|[+-]$", "", prefix, count=1).strip(), suffix)


def _parse_accounting_zero(text: str) -> ParsedNumber | None:
    """Parse the zero of a spreadsheet's accounting format, which is a dash beside the currency."""
    unit = text.replace("-", "", 1).strip()
    if "-" in text and _is_currency_sign(unit):
        return ParsedNumber({".": "0", ",": "0"}, "0", unit)
    return None


def _is_currency_sign(unit: str) -> bool:
    """Return whether the unit is one of Unicode's currency symbols, perhaps with a country's letters as in R$."""
    symbol = re.sub("^[A-Z]{1,3}|[A-Z]{1,3}$", "", unit, count=1).strip()
    return len(symbol) == 1 and unicodedata.category(symbol) == "Sc"


def is_currency(unit: str) -> bool:
    """Return whether the unit is a sign such as €, R$ or kr, or an ISO 4217 code. The SDK must not call this."""
    if re.fullmatch("[A-Z]{3}", unit):
        # Only a server has Babel installed.
        from babel.numbers import is_currency as is_currency_code

        return bool(is_currency_code(unit))
    return unit in _CURRENCY_WORDS or _is_currency_sign(unit)


def to_plain(text: str, format: Format) -> str:
    """Rewrite a number so that `float` reads it, or raise Unreadable. A missing mark becomes "nan".

    A number that has only one reading need not be written as the format says.
    """
    text = text.strip()
    if text in MISSING_MARKS:
        return "nan"
    if _is_plain_and_unambiguous(text):
        return text
    number = parse(text)
    if number is None:
        raise not_a_number()
    if number.unit is not None and number.unit != format.unit:
        _check_unexpected_unit(number.unit, format)
    mark = number.ambiguous_mark
    if mark is None:
        return next(iter(number.readings.values()))
    if format.decimal is None:
        raise AmbiguousNumber(
            f"is not a plain number: its {mark!r} could be a decimal mark, or stand between thousands. "
            f"{DECIMAL_ADVICE}. Otherwise send it as a number."
        )
    return number.readings[format.decimal]


def _check_unexpected_unit(unit: str, format: Format) -> None:
    """Refuse a unit that is not the column's, unless it is a currency and the column had no unit."""
    if format.unit is not None:
        raise Unreadable(f"is not a plain number, nor in {format.unit} as its column is. Convert it.")
    if unit == "%":
        # The training data could have had either 12.5 or 0.125 for 12.5%.
        raise Unreadable("is not a plain number, as the others of its column are. Write it as they are, with no %.")
    if not is_currency(unit):
        raise not_a_number()


def not_a_number() -> Unreadable:
    return Unreadable(
        "is not a number. Correct it, leave it empty if it is missing, or train with the column declared categorical."
    )
