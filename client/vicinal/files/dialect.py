"""This module finds a text file's dialect: how it separates its columns, and where its table starts."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from vicinal.errors import InvalidArgument
from vicinal.files.aligned import SplitLine, best_splitter, convincing_splitter, copy_as_csv
from vicinal.files.columns import normalize_cell
from vicinal.files.layout import HEAD_ROWS, Row, TableLayout, find_layout, is_numeric
from vicinal.files.options import SPACES, File, GetExpected, allows_quoting, fold_names

# Of separators that do equally well, the earlier one wins. The last stands in for a file of one column.
_SEPARATORS = ("\t", ";", "|", ",")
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
    """A dialect is all that is needed to read the cells of a delimited file."""

    # The file to read, which is a copy with commas if the columns were lined up with spaces.
    path: Path
    separator: str
    is_aligned: bool
    layout: TableLayout
    lines_before_data: int
    # R quotes all text, and so writes a missing value as NA with no quotes.
    is_bare_na_missing: bool


class _FileHead(NamedTuple):
    """A file's first rows that are not empty, as one separator splits them."""

    rows: list[Row]
    # The number of the line that each row ends on.
    last_lines: list[int]
    # The commonest number of cells other than 1, and how many rows have it.
    width: int
    regular_rows: int


def find_dialect(path: Path, start: str, file: File, temp_folder: Path, get_expected: GetExpected) -> Dialect:
    """Work out the dialect of the file at `path`, whose text begins with `start`."""
    separator, head = _choose_separator(path, file)
    is_from_r = _is_all_text_quoted(start) and allows_quoting(file) and not get_expected().is_format_1

    split_at_spaces = _choose_space_splitter(path, start, head, file, get_expected)
    is_aligned = split_at_spaces is not None
    if split_at_spaces is not None:
        path = copy_as_csv(path, split_at_spaces, temp_folder, is_bare_na_missing=is_from_r)
        separator = ","
        head = _read_head(path, separator, file)

    width = head.width
    may_split_numbers = separator == "," and not is_from_r and not is_aligned
    if file.header is not False and _has_row_names(head.rows, may_split_numbers):
        # The column of row names gets an empty name.
        header = head.rows[0]
        header.insert(0, "")
        width = len(header)
    layout = find_layout(head.rows, width, file, get_expected)
    lines_before_data = head.last_lines[layout.rows_above - 1] if layout.rows_above else 0
    # The copy of an aligned file already has empty cells in place of NA.
    is_bare_na_missing = is_from_r and not is_aligned
    return Dialect(path, separator, is_aligned, layout, lines_before_data, is_bare_na_missing)


def _choose_separator(path: Path, file: File) -> tuple[str, _FileHead]:
    """Return the separator that gives the most rows one width, and the first rows as it splits them."""
    candidates: Sequence[str]
    if file.separator == SPACES:
        candidates = [","]
    elif file.separator:
        candidates = [file.separator]
    else:
        candidates = _SEPARATORS
    heads = {separator: _read_head(path, separator, file) for separator in candidates}
    if not any(head.rows for head in heads.values()):
        raise InvalidArgument(f"{file} has no rows.")
    best = max(heads, key=lambda separator: heads[separator].regular_rows)
    head = heads[best]
    if head.regular_rows and 2 * head.regular_rows >= len(head.rows) - _TITLE_ALLOWANCE:
        return best, head
    # No separator fits, so the file has one column.
    fallback = candidates[-1]
    return fallback, heads[fallback]._replace(width=1, regular_rows=0)


def _choose_space_splitter(
    path: Path, start: str, head: _FileHead, file: File, get_expected: GetExpected
) -> SplitLine | None:
    """Return the way to split lines if the file's columns are separated by spaces, and otherwise None."""
    if file.separator == SPACES:
        return best_splitter(path)
    if file.separator:
        return None
    # This is what R's write.table writes by default.
    if _starts_with_quoted_words(start):
        return best_splitter(path)
    if head.regular_rows == len(head.rows):
        return None
    split = convincing_splitter(path, lines_to_beat=head.regular_rows)
    if split is None:
        return None
    # If the first row already has names that the call expects, any spaces are part of those names.
    has_expected_names = fold_names(head.rows[0]) <= fold_names(get_expected().names)
    return None if has_expected_names else split


def _read_head(path: Path, separator: str, file: File) -> _FileHead:
    """Split the file's first rows at this separator."""
    rows = []
    last_lines = []
    quote = '"' if allows_quoting(file) else None
    # A wrong separator can make a cell too long for `csv`. The rows up to there are enough to judge it by.
    with path.open(encoding="utf-8-sig", newline="") as text, suppress(csv.Error):
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, quotechar=quote)
        filled_rows = (row for row in reader if "".join(row).strip())
        for row in islice(filled_rows, HEAD_ROWS):
            rows.append([normalize_cell(cell) for cell in row])
            last_lines.append(reader.line_num)
    row_counts = Counter(len(row) for row in rows if len(row) > 1)
    # Of widths that are equally common, the largest wins.
    width = max(row_counts, key=lambda width: (row_counts[width], width), default=1)
    return _FileHead(rows, last_lines, width, regular_rows=row_counts[width])


def _is_all_text_quoted(start: str) -> bool:
    """Tell whether a file looks as if R wrote it: outside quotes, it has no letters but those of R's special values."""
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
    if not below or any(len(row) != len(header) + 1 for row in below):
        return False
    # If the last cells are all empty, the records merely end in a separator.
    if not any(row[-1] for row in below):
        return False
    row_names = [row[0] for row in below]
    if not all(row_names) or len(set(row_names)) < len(row_names):
        return False
    if any(not cell or cell[0].isdigit() for cell in header):
        return False
    # One cell above two is a title.
    if len(header) == 1:
        return False
    # So is a row that has the real header below it.
    is_second_row_text = not any(map(is_numeric, below[0]))
    if is_second_row_text and any(is_numeric(cell) for row in below[1:] for cell in row):
        return False
    if not may_split_numbers:
        return True
    row_numbers = [str(number) for number in range(1, len(row_names) + 1)]
    if len(row_names) >= _MIN_COUNTED_ROWS and row_names == row_numbers:
        return True
    return not any(name.isdigit() for name in row_names)
