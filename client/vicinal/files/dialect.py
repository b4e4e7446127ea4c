"""This module finds a text file's dialect: how it separates its columns, and where its table starts."""

import csv
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from vicinal.errors import InvalidArgument
from vicinal.files.aligned import copy_as_csv, find_splitter
from vicinal.files.layout import HEAD_ROWS, Row, TableLayout, find_layout, is_numeric
from vicinal.files.options import File, GetExpected, fold_names

# Of separators that do equally well, the earlier one wins. The last stands in for a file of one column.
_SEPARATORS = "\t;|,"
# A separator must give half of the rows one width, besides this many that may be titles.
_TITLE_ALLOWANCE = 3
# So many rows must count 1, 2, 3 before their first cells are taken for row names.
_MIN_COUNTED_ROWS = 5

_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*+"')
_starts_with_quoted_words = re.compile(r'("[^"\n]*" )+"[^"\n]*"\n').match
# The letters that R writes without quotes: its special values, and exponents.
_BARE_IN_R = re.compile(r"\b(NA|NaN|Inf|TRUE|FALSE)\b|(?<=[0-9])[eE]")
_LETTERS_OF_BARE_WORDS = "ADEFILNRSTUafn"


class Dialect(NamedTuple):
    """All that is needed to read the cells of a delimited file."""

    # The file to read, which is a copy with commas if the columns were lined up with spaces.
    path: Path
    separator: str
    is_aligned: bool
    layout: TableLayout
    lines_before_data: int
    # R quotes all text, and so writes a missing value as NA with no quotes.
    is_bare_na_missing: bool


class _Head(NamedTuple):
    """A file's first rows that are not empty, as one separator splits them."""

    rows: list[Row]
    # The number of the line that each row ends on.
    last_lines: list[int]
    # The commonest number of cells other than 1, and how many rows have it.
    width: int
    regular_rows: int


def find_dialect(path: Path, start: str, file: File, folder: Path, get_expected: GetExpected) -> Dialect:
    """Work out the dialect of the file at `path`, whose first text is `start`. `folder` is for temporary files."""
    separator, head = _choose_separator(path, file)
    is_from_r = _is_all_text_quoted(start) and file.quoting is not False and not get_expected().is_format_1

    is_aligned = False
    is_guessed = not file.separator
    needs_spaces = file.separator == "spaces" or (is_guessed and bool(_starts_with_quoted_words(start)))
    if needs_spaces or (is_guessed and head.regular_rows < len(head.rows)):
        split = find_splitter(path, head.regular_rows, is_required=needs_spaces)
        # If the first row already has names that the call expects, any spaces are part of those names.
        if split and (needs_spaces or not fold_names(head.rows[0]) <= fold_names(get_expected().names)):
            is_aligned = True
            path = copy_as_csv(path, split, folder, is_from_r)
            separator = ","
            head = _read_head(path, separator, file)

    width = head.width
    may_split_numbers = separator == "," and not is_from_r and not is_aligned
    if file.header is not False and _has_row_names(head.rows, may_split_numbers):
        head.rows[0].insert(0, "")
        width = len(head.rows[0])
    layout = find_layout(head.rows, width, file, get_expected)
    lines_before_data = head.last_lines[layout.rows_above - 1] if layout.rows_above else 0
    return Dialect(path, separator, is_aligned, layout, lines_before_data, is_from_r and not is_aligned)


def _choose_separator(path: Path, file: File) -> tuple[str, _Head]:
    """Return the separator that gives the most rows one width, and the first rows as it splits them."""
    candidates = file.separator or _SEPARATORS
    if file.separator == "spaces":
        candidates = ","
    heads = {separator: _read_head(path, separator, file) for separator in candidates}
    if not any(head.rows for head in heads.values()):
        raise InvalidArgument(f"{file} has no rows.")
    best = max(heads, key=lambda separator: heads[separator].regular_rows)
    head = heads[best]
    if head.regular_rows and 2 * head.regular_rows >= len(head.rows) - _TITLE_ALLOWANCE:
        return best, head
    fallback = candidates[-1]
    return fallback, heads[fallback]._replace(width=1, regular_rows=0)


def _read_head(path: Path, separator: str, file: File) -> _Head:
    rows = []
    last_lines = []
    quote = None if file.quoting is False else '"'
    with path.open(encoding="utf-8-sig", newline="") as text, suppress(csv.Error):
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, quotechar=quote)
        for row in islice((row for row in reader if "".join(row).strip()), HEAD_ROWS):
            rows.append([normalize("NFC", cell.strip()) for cell in row])
            last_lines.append(reader.line_num)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    regular_rows, width = max(((count, width) for width, count in widths.items()), default=(0, 1))
    return _Head(rows, last_lines, width, regular_rows)


def _is_all_text_quoted(start: str) -> bool:
    """Tell whether a file's start has no letters outside quotes but those that R writes there."""
    if not start.startswith('"'):
        return False
    # The start may end in the middle of a quoted cell, or of a bare word.
    unquoted, _, _ = _QUOTED_CELL.sub(" ", start).partition('"')
    unquoted = unquoted.rstrip(_LETTERS_OF_BARE_WORDS)
    return not any(map(str.isalpha, _BARE_IN_R.sub("", unquoted)))


def _has_row_names(rows: list[Row], may_split_numbers: bool) -> bool:
    """Tell whether each record starts with its name, in a column that the header leaves out, as R's write.table has it.

    Among commas, a decimal comma that lacks its quotes would also give each record one cell too many.
    `may_split_numbers` says whether that can be the case here.
    """
    header, *below = rows
    if not below or any(len(row) != len(header) + 1 for row in below) or not any(row[-1] for row in below):
        return False
    names = [row[0] for row in below]
    are_names_distinct = len(set(names)) == len(names) and all(names)
    if not are_names_distinct or any(not cell or cell[0].isdigit() for cell in header):
        return False
    # One cell above two is a title.
    if len(header) == 1:
        return False
    # So is a row that has the header below it.
    if not any(map(is_numeric, below[0])) and any(is_numeric(cell) for row in below[1:] for cell in row):
        return False
    if not may_split_numbers:
        return True
    counts_rows = len(names) >= _MIN_COUNTED_ROWS and names == [str(row) for row in range(1, len(names) + 1)]
    return counts_rows or not any(name.isdigit() for name in names)
