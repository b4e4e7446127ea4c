"""This module reads text whose columns are separated, or lined up, with spaces. It rewrites such a file as CSV."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice, pairwise
from pathlib import Path

from vicinal.files.layout import HEAD_ROWS

# A splitter returns the cells of one line.
SplitLine = Callable[[str], list[str]]

# Unless spaces are known to be the separator, more than this fraction of the lines must have one number of cells.
_MIN_REGULAR_FRACTION = 0.8
# A word is a text in quotes, or a run of characters that are not spaces.
_WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')
_has_number = re.compile(r"(^|\s)[-+.\d]+(\s|$)").search


def best_splitter(path: Path) -> SplitLine:
    """Return the way to split the file's lines at spaces that gives the most of them the same number of cells."""
    return _choose_splitter(path, _read_first_lines(path))


def convincing_splitter(path: Path, lines_to_beat: int) -> SplitLine | None:
    """Return the best splitter if it shows that spaces separate the columns, and otherwise None.

    It must give the same number of cells to nearly all of the first lines, and to more than `lines_to_beat` of them.
    """
    lines = _read_first_lines(path)
    split = _choose_splitter(path, lines)
    # One column of text has spaces too, but no numbers beside it.
    last_line = lines[-1]
    if split is _split_into_words and len(split(last_line)) <= 2 and not _has_number(last_line):
        return None
    if _count_regular_lines(lines, split) > max(lines_to_beat, _MIN_REGULAR_FRACTION * len(lines)):
        return split
    return None


def copy_as_csv(path: Path, split: SplitLine, temp_folder: Path, *, is_bare_na_missing: bool) -> Path:
    """Write the file's cells to a CSV file, and return its path. Each line keeps its number, for error messages."""
    target = temp_folder / "aligned"
    with path.open(encoding="utf-8-sig") as text, target.open("w", encoding="utf-8", newline="") as copy:
        lines = map(_blank_bare_na, text) if is_bare_na_missing else text
        rows = (split(line) if line.strip() else () for line in lines)
        csv.writer(copy, lineterminator="\n").writerows(rows)
    return target


def _read_first_lines(path: Path) -> list[str]:
    """Return the file's first lines that are not blank."""
    with path.open(encoding="utf-8-sig") as text:
        filled_lines = (line.rstrip() for line in text if line.strip())
        return list(islice(filled_lines, HEAD_ROWS))


def _choose_splitter(path: Path, lines: list[str]) -> SplitLine:
    """Choose a splitter by the file's first `lines`. Fixed widths win only if they alone fit every one of them."""
    candidates: list[SplitLine] = [_split_at_wide_spaces, _split_into_words]
    best = max(candidates, key=partial(_count_regular_lines, lines))
    if _count_regular_lines(lines, best) == len(lines):
        return best
    if _count_regular_lines(lines, _fixed_width_splitter(lines)) < len(lines):
        return best
    # A later line may have a wider cell, so the cuts are taken from the whole file.
    with path.open(encoding="utf-8-sig") as text:
        return _fixed_width_splitter(text)


def _count_regular_lines(lines: list[str], split: SplitLine) -> int:
    """Count the lines that have the commonest number of cells, other than 1."""
    widths = (len(split(line)) for line in lines)
    line_counts = Counter(width for width in widths if width > 1)
    return max(line_counts.values(), default=0)


def _split_at_wide_spaces(line: str) -> list[str]:
    """Split at each tab and each run of spaces, so that a cell may have single spaces in it."""
    return [cell.strip('"') for cell in re.split(r"\s{2,}|\t", line.strip())]


def _split_into_words(line: str) -> list[str]:
    """Split at every space that is not within quotes."""
    return [quoted or plain for quoted, plain in _WORD.findall(line)]


def _fixed_width_splitter(lines: Iterable[str]) -> SplitLine:
    """Return a function that cuts lines at fixed positions, which is the only way to find empty cells.

    A column starts after two or more positions that are blank in every line.
    """
    occupancy = _occupancy(lines)
    later_starts = [blanks.end() for blanks in re.finditer("(?<=1)00+(?=1)", occupancy)]
    bounds = list(pairwise([0, *later_starts, None]))

    def split(line: str) -> list[str]:
        return [line[start:stop].strip() for start, stop in bounds]

    return split


def _occupancy(lines: Iterable[str]) -> str:
    """Return a digit for each position in a line: "1" if any line has a character there, and "0" if all are blank."""
    # Each line becomes an integer with bit i set for position i, so that one OR merges it with all the others.
    union = 0
    for line in lines:
        characters_as_ones = re.sub(r"\S", "1", line)
        digits = re.sub(r"\s", "0", characters_as_ones)
        # A number's first digit is its highest bit, so the digits are reversed on the way in, and on the way out.
        union |= int("0" + digits[::-1], 2)
    return f"{union:b}"[::-1]


def _blank_bare_na(line: str) -> str:
    """Replace each NA that is not in quotes, which is how R writes a missing value, with an empty cell."""
    return _WORD.sub(lambda word: '""' if word[0] == "NA" else word[0], line)
