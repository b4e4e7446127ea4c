"""Numbers as locales write them. What stays ambiguous is left for the server to refuse, if the column is used."""

import pyarrow as pa
import pyarrow.compute as pc

SAMPLE_ROWS = 1000
# Not values, in any case.
MARKS = {"", "?", "-", "--", ".", "na", "n/a", "#n/a", "nan", "null", "none", "inf", "-inf"}

_EXPONENT = "([eE][+-]?[0-9]+)?"
_WITH = {
    ",": rf"^[+-]?([0-9]+|[1-9][0-9]{{0,2}}(\.[0-9]{{3}})+)(,[0-9]+)?{_EXPONENT}$",
    ".": rf"^[+-]?([0-9]*|[1-9][0-9]{{0,2}}(,[0-9]{{3}})+)(\.[0-9]+)?{_EXPONENT}$",
}
_GAP = r"[ '\x{A0}\x{202F}\x{2019}]"
_DIGITS = rf"([0-9.,]+|[0-9]{{1,3}}({_GAP}[0-9]{{3}})+([.,][0-9]+)?){_EXPONENT}"
_DRESSED = rf"^[+\-\x{{2212}}]?([$€£¥] ?)?-?{_DIGITS}({_GAP}?[$€£¥])?$"


def _any(flags: pa.ChunkedArray) -> bool:
    return bool(pc.any(flags).as_py())


def are_numbers(column: pa.ChunkedArray) -> bool:
    for cells in (column[:SAMPLE_ROWS], column):
        if len(values := cells.filter(pc.invert(pc.is_in(pc.ascii_lower(cells), pa.array([*MARKS, None]))))):
            return bool(
                2 * pc.sum(pc.match_substring_regex(pc.utf8_trim(values, "()-"), _DRESSED)).as_py() > len(values)
            )
    return False


def undressed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without spaces between thousands, and without a currency if there is just one. (5) and 5- are -5."""
    if _any(pc.match_substring_regex(column, "^[$€£¥]?[0-9.,]+$")):
        column = pc.replace_substring_regex(column, r"^\(([$€£¥]?[0-9.,]+)\)$|^([0-9]+[.,][0-9.,]+)-$", r"-\1\2")
    currencies = sum(_any(pc.match_substring(column, sign)) for sign in "$€£¥")
    plain = pc.replace_substring_regex(column, _GAP + "|[$€£¥]" * (currencies == 1), "")
    return pc.if_else(pc.match_substring_regex(column, _DRESSED), pc.replace_substring(plain, "\u2212", "-"), column)


def proven_marks(column: pa.ChunkedArray) -> set[str]:
    """The decimal marks under which alone some of its numbers can be read."""
    by_comma, by_point = (pc.match_substring_regex(column, pattern) for pattern in _WITH.values())
    # Points alone prove nothing: 10.100.200.250 is no number.
    only = {
        ",": pc.and_(pc.and_not(by_comma, by_point), pc.match_substring(column, ",")),
        ".": pc.and_not(by_point, by_comma),
    }
    return {mark for mark, flags in only.items() if _any(flags)}


def with_decimal_point(column: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    plain = pc.replace_substring(column, "." if mark == "," else ",", "")
    return pc.if_else(pc.match_substring_regex(column, _WITH[mark]), pc.replace_substring(plain, ",", "."), column)
