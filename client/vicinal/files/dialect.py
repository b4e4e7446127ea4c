"""How a text file parts its columns, and where its table starts."""

import csv
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from vicinal.errors import InvalidArgument
from vicinal.files.aligned import aligned_as_csv, splitter
from vicinal.files.layout import HEAD_ROWS, Layout, Row, find_layout, is_figure
from vicinal.files.options import Expect, File, folded

_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_has_quoted_words = re.compile(r'("[^"\n]*" )+"[^"\n]*"\n').match
_BARE_IN_R = re.compile(r"\b(NA|NaN|Inf|TRUE|FALSE)\b|(?<=[0-9])[eE]")


class Dialect(NamedTuple):
    # The file to read, which is a copy with commas if the columns were lined up with spaces.
    path: Path
    separator: str
    is_aligned: bool
    layout: Layout
    lines_before_data: int
    # R quotes all text, and so writes a missing value as NA with no quotes.
    is_bare_na_missing: bool


class _Head(NamedTuple):
    """The first rows that are not empty, and the line that each ends on."""

    rows: list[Row]
    last_lines: list[int]

    def shape(self) -> tuple[int, int]:
        """How many rows have the usual number of cells, and that number."""
        widths = Counter(len(row) for row in self.rows if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 1))


def find_dialect(path: Path, start: str, file: File, folder: Path, expect: Expect) -> Dialect:
    """`start` is the file's first text."""
    candidates = "," if file.separator == "spaces" else file.separator or "\t;|,"
    heads = {each: _head(path, each, file) for each in candidates}
    if not any(head.rows for head in heads.values()):
        raise InvalidArgument(f"{file} has no rows.")
    separator = max(heads, key=lambda each: heads[each].shape()[0])
    count, width = heads[separator].shape()
    if 2 * count < len(heads[separator].rows) - 3 or not count:
        separator, count, width = candidates[-1], 0, 1
    head, is_aligned = heads[separator], False
    is_from_r = _is_all_text_quoted(start) and file.quoting is not False and not expect().is_format_1

    has_spaces = file.separator == "spaces" or (not file.separator and bool(_has_quoted_words(start)))
    if has_spaces or (not file.separator and count < len(head.rows)):
        split = splitter(path, count, is_asked=has_spaces)
        if split and (has_spaces or not folded(head.rows[0]) <= folded(expect().names)):
            path, separator, is_aligned = aligned_as_csv(path, split, folder, is_from_r), ",", True
            head = _head(path, separator, file)
            width = head.shape()[1]
    if file.header is not False and _has_row_names(head.rows, is_from_r or separator != "," or is_aligned):
        head.rows[0].insert(0, "")
        width = len(head.rows[0])
    layout = find_layout(head.rows, width, file, expect)
    lines = head.last_lines[layout.rows_above - 1] if layout.rows_above else 0
    return Dialect(path, separator, is_aligned, layout, lines, is_from_r and not is_aligned)


def _head(path: Path, separator: str, file: File) -> _Head:
    head = _Head([], [])
    quote = None if file.quoting is False else '"'
    with path.open(encoding="utf-8-sig", newline="") as text, suppress(csv.Error):
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, quotechar=quote)
        for row in islice((row for row in reader if "".join(row).strip()), HEAD_ROWS):
            head.rows.append([normalize("NFC", cell.strip()) for cell in row])
            head.last_lines.append(reader.line_num)
    return head


def _is_all_text_quoted(start: str) -> bool:
    if not start.startswith('"'):
        return False
    # The start may end in the middle of a quoted cell.
    bare = _QUOTED.sub(" ", start).partition('"')[0].rstrip("ADEFILNRSTUafn")
    return not any(map(str.isalpha, _BARE_IN_R.sub("", bare)))


def _has_row_names(rows: list[Row], is_no_split_number: bool) -> bool:
    """R's write.table starts each record with its name, and gives that column no name in the header.

    Among commas, a decimal comma that lacks its quotes would also give each record one cell too many.
    """
    header, *below = rows
    if not below or any(len(row) != len(header) + 1 for row in below) or not any(row[-1] for row in below):
        return False
    names = [row[0] for row in below]
    if len(set(names)) < len(names) or not all(names) or any(cell[:1].isdigit() or not cell for cell in header):
        return False
    # One cell above two is a title.
    if len(header) == 1:
        return False
    # So is a row that has the header below it.
    if not any(map(is_figure, below[0])) and any(is_figure(cell) for row in below[1:] for cell in row):
        return False
    counts_rows = len(names) >= 5 and names == [str(row) for row in range(1, len(names) + 1)]
    return is_no_split_number or counts_rows or not any(name.isdigit() for name in names)
