"""This module translates date formats from Java's SimpleDateFormat, which ARFF uses, into those of `strptime`."""

import re

# A date format has quoted text, fields that are a run of one letter, and per cent signs, which strptime needs doubled.
_TOKEN = re.compile(r"'(?P<quoted>[^']*)'|(?P<letter>[A-Za-z])(?P=letter)*|%")
_DIRECTIVES_BY_JAVA_FIELD = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "dd": "%d",
    "d": "%d",
    "D": "%j",
    "HH": "%H",
    "H": "%H",
    "hh": "%I",
    "h": "%I",
    "mm": "%M",
    "m": "%M",
    "ss": "%S",
    "s": "%S",
    "SSS": "%f",
    "a": "%p",
    "EEE": "%a",
    "EEEE": "%A",
    "Z": "%z",
    "X": "%z",
    "XX": "%z",
    "XXX": "%z",
    "z": "%Z",
}
ISO_8601 = "yyyy-MM-dd'T'HH:mm:ss"


def to_strptime_format(java_format: str) -> str:
    """Translate a format such as "yy/MM/dd" into "%y/%m/%d". Raise `ValueError` for a field that has no directive."""
    return _TOKEN.sub(_translate_token, java_format)


def _translate_token(token: re.Match[str]) -> str:
    text = token[0]
    if text == "%":
        return "%%"
    if token["quoted"] is not None:
        # Two quotes with nothing between them stand for one.
        literal = token["quoted"] or "'"
        return literal.replace("%", "%%")
    if text not in _DIRECTIVES_BY_JAVA_FIELD:
        raise ValueError(f"{text!r} cannot be read in a date format. Use one such as {ISO_8601}")
    return _DIRECTIVES_BY_JAVA_FIELD[text]
