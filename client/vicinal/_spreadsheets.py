"""Undoing what spreadsheets and their locales do to the text of a CSV file."""

from pathlib import Path
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from vicinal.errors import InvalidArgument

_COMMA_NUMBER = r"^[+-]?([0-9]+|[1-9][0-9]{0,2}(\.[0-9]{3})+)(,[0-9]+)?([eE][+-]?[0-9]+)?$"
_MAYBE_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2},[0-9]{3}$"
_TOTALS = ("total", "totals", "grand total", "sum", "average")


def _any(flags: pa.ChunkedArray) -> bool:
    return bool(pc.any(flags).as_py())


def tidied(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without outer spaces, and with each accented letter spelt in one way."""
    if not _any(pc.invert(pc.string_is_ascii(column))):
        return pc.ascii_trim_whitespace(column)
    distinct = pc.unique(column)
    tidy = pa.array([text and normalize("NFC", text.strip()) for text in distinct.to_pylist()], column.type)
    return pc.take(tidy, pc.index_in(column, distinct))


def with_decimal_points(columns: list[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
    """Rewrite 1.234,5 as 1234.5, if some number in the file has a comma that cannot be marking thousands."""

    def has_decimal_comma(column: pa.ChunkedArray) -> bool:
        if not any(b"," in chunk.buffers()[2].to_pybytes() for chunk in column.chunks if chunk.buffers()[2]):
            return False
        with_comma = column.filter(pc.match_substring(column, ","))
        numbers = with_comma.filter(pc.match_substring_regex(with_comma, _COMMA_NUMBER))
        return 2 * len(numbers) > len(with_comma) and _any(
            pc.invert(pc.match_substring_regex(numbers, _MAYBE_THOUSANDS))
        )

    def rewritten(column: pa.ChunkedArray) -> pa.ChunkedArray:
        is_number = pc.match_substring_regex(column, _COMMA_NUMBER)
        # Text is left alone, and so is a column with a point that can only be a decimal one.
        if _any(pc.and_not(pc.match_substring_regex(column, r"[0-9]\.[0-9]|[A-Za-z]{5}"), is_number)):
            return column
        return pc.if_else(is_number, pc.replace_substring(pc.replace_substring(column, ".", ""), ",", "."), column)

    # A lone comma among decimal points is a typo, for the server to report, and says nothing of the file.
    if not any(has_decimal_comma(column) and rewritten(column) is not column for column in columns):
        return columns
    return [rewritten(column) for column in columns]


def check_no_totals(table: pa.Table, path: Path) -> None:
    """A last row that sums up the others would be learned from, or predicted, like any of them."""
    if len(table) < 5:
        return
    first = table.column(0)
    label = first[-1].as_py() or ""
    if label.lower().rstrip(":") in _TOTALS and not _any(pc.equal(first[:-1], label)):
        raise InvalidArgument(
            f"The last row of {path} starts with {label!r}, and seems to sum up the others. Delete that row.",
            table.field(0).name,
            len(table) - 1,
        )
