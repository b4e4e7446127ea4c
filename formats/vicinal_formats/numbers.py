"""One number as people and locales write it: 1.234,5 and $(4,500.25), 12.5% and 1,20,000.

Babel and price-parser need to be told the locale, or guess it, and lose signs and per cent. So the grammar is here.
"""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from vicinal_formats.format import DecimalMark, Format, Unreadable
from vicinal_formats.metadata import TYPED_SUFFIX
from vicinal_formats.missing import MISSING_MARKS

PLAIN = r"[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?|(?i:inf|infinity))"
DECIMAL_ADVICE = "For a file or a training, set `decimal` (--decimal) to '.' or ','"

# Full-width forms, narrow spaces, typographic minus signs and apostrophes. NFKC would also turn 10² into 102.
TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {
    ord(wide): ord(plain) for wide, plain in zip("\xa0\u2009\u202f\u3000\u2212\u2013\u2019", "    --'", strict=True)
}

_LONGEST = 80
_CURRENCY_WORDS = ("kr", "zł", "Kč", "Ft", "Rs", "Fr", "lei", "R", "RM", "Rp", "руб", "円", "元")  # noqa: RUF001

is_plain = re.compile(PLAIN).fullmatch
# 1.234 is plain too, but could be a thousand.
_is_plain_beyond_doubt = re.compile(rf"(?![+-]?[1-9][0-9]{{0,2}}\.[0-9]{{3}}$){PLAIN}").fullmatch
_is_unit = re.compile(r"[^0-9+\-(),:;<>=~*]{1,12}").fullmatch
_split = re.compile(
    r"(?P<before>[^0-9]*?)"
    # The point in Rs.100 belongs to the currency.
    r"(?P<digits>(?:(?<![A-Za-z])[.,])?[0-9](?:[0-9.,' ]*[0-9])?\.?)"
    r"(?P<exponent>[eE][+-]?[0-9]+)?"
    r"(?P<after>[^0-9]*)"
).fullmatch
_DIGITS: dict[DecimalMark, re.Pattern[str]] = {
    ".": re.compile(
        r"([0-9]*|[1-9][0-9]{0,2}([, '])[0-9]{3}(?:\2[0-9]{3})*|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})(\.[0-9]*)?"
    ),
    ",": re.compile(r"([0-9]*|[1-9][0-9]{0,2}([. '])[0-9]{3}(?:\2[0-9]{3})*)(,[0-9]+)?"),
}


class Ambiguous(Unreadable):
    """The number has two readings, and its format does not say which is meant."""


class Number(NamedTuple):
    """A number that has been taken apart."""

    # For each decimal mark under which it is valid, the same number in plain form. The digits keep their order.
    readings: dict[DecimalMark, str]
    # With their marks, as written.
    digits: str
    unit: str | None = None
    is_unit_first: bool = False
    # It was a typed number, so it says nothing of how the text beside it is written.
    was_typed: bool = False

    @property
    def ambiguous_mark(self) -> str | None:
        """The mark that could be decimal or between thousands, as in 1,234."""
        if len(set(self.readings.values())) == 1:
            return None
        return "," if "," in self.digits else "."

    @property
    def proven_mark(self) -> DecimalMark | None:
        """The only decimal mark under which it is valid, if there is only one."""
        return next(iter(self.readings)) if len(self.readings) == 1 and not self.was_typed else None

    def grouping(self, decimal: DecimalMark | None) -> str | None:
        """The mark between its thousands, if it has one."""
        mark = self.proven_mark or decimal or "."
        found = _DIGITS[mark].fullmatch(self.digits)
        return re.sub("[0-9]", "", found[1])[:1] or None if found else None


@lru_cache(maxsize=4096)
def _parse(text: str) -> Number | None:
    # In 12.- and 12,- the dash stands for no cents, and is no minus.
    text = re.sub(r"(?<=[0-9])([.,])-+", r"\g<1>0", text.translate(TO_ASCII).strip())
    parts = _split(text)
    if parts is None:
        return _accounting_zero(text)
    before, digits, exponent, after = parts.groups("")
    before, after = before.strip(), after.strip()

    # A minus after a whole number is more often a grade than a sign.
    has_trailing_minus = after.endswith("-") and not digits.isdigit()
    if after.count(")") == before.count("(") == 1:
        sign, before, after = "-", before.replace("(", ""), after.replace(")", "")
    elif has_trailing_minus:
        sign, after = "-", after[:-1]
    else:
        sign = "-" if "-" in before else ""
        before = re.sub("^[+-]|[+-]$", "", before, count=1)
    before, after = before.strip(), after.strip()
    unit = before or after
    if (before and after) or (unit and not _is_unit(unit)) or (exponent and unit == "%"):
        return None

    # An exponent keeps the division by 100 exact.
    scale = "e-2" if unit == "%" else exponent
    readings = {}
    for mark, pattern in _DIGITS.items():
        found = pattern.fullmatch(digits)
        if found and not (exponent and found[2]):
            fraction = (found[3] or "").replace(",", ".")
            readings[mark] = sign + re.sub("[^0-9]", "", found[1]) + fraction + scale
    if not readings:
        return None
    return Number(readings, digits, unit.rstrip(".") or None, bool(before), exponent == TYPED_SUFFIX)


def parse(text: str) -> Number | None:
    """None if the text is no number. Any short word may be its unit: see `is_currency`."""
    if _is_plain_beyond_doubt(text):
        marks: tuple[DecimalMark, ...] = (".",) if "." in text else (".", ",")
        return Number(dict.fromkeys(marks, text), text, was_typed=text.endswith(TYPED_SUFFIX))
    return _parse(text) if len(text) <= _LONGEST else None


def _accounting_zero(text: str) -> Number | None:
    """A spreadsheet's accounting format writes zero as a dash beside the currency."""
    unit = text.replace("-", "", 1).strip()
    if "-" in text and _has_currency_sign(unit):
        return Number({".": "0", ",": "0"}, "0", unit)
    return None


def _has_currency_sign(unit: str) -> bool:
    sign = re.sub("^[A-Z]{1,3}|[A-Z]{1,3}$", "", unit, count=1).strip()
    return len(sign) == 1 and unicodedata.category(sign) == "Sc"


def is_currency(unit: str) -> bool:
    """A sign such as €, R$ or kr, or a code of ISO 4217. Only a server can tell codes: it has Babel."""
    if re.fullmatch("[A-Z]{3}", unit):
        from babel.numbers import is_currency as is_code

        return bool(is_code(unit))
    return unit in _CURRENCY_WORDS or _has_currency_sign(unit)


def in_plain_form(text: str, format: Format) -> str:
    """The number as `float` reads it. If it has just one reading, it need not be written as the format says."""
    text = text.strip()
    if text in MISSING_MARKS:
        return "nan"
    if _is_plain_beyond_doubt(text):
        return text
    number = parse(text)
    if number is None:
        raise not_a_number()
    if number.unit is not None and number.unit != format.unit:
        _check_other_unit(number.unit, format)
    mark = number.ambiguous_mark
    if mark is None:
        return next(iter(number.readings.values()))
    if format.decimal is None:
        raise Ambiguous(
            f"is not a plain number: its {mark!r} could be a decimal mark, or stand between thousands. "
            f"{DECIMAL_ADVICE}. Otherwise send it as a number."
        )
    return number.readings[format.decimal]


def _check_other_unit(unit: str, format: Format) -> None:
    """A column that had no unit may get a currency. With %, it could have had 12.5 or 0.125."""
    if format.unit is not None:
        raise Unreadable(f"is not a plain number, nor in {format.unit} as its column is. Convert it.")
    if unit == "%":
        raise Unreadable("is not a plain number, as the others of its column are. Write it as they are, with no %.")
    if not is_currency(unit):
        raise not_a_number()


def not_a_number() -> Unreadable:
    return Unreadable(
        "is not a number. Correct it, leave it empty if it is missing, or train with the column declared categorical."
    )
