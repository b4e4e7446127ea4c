"""This module reads text whose columns are separated, or lined up, with spaces. It rewrites such a file as CSV."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice, pairwise
from pathlib import Path

from vicinal.files.layout import HEAD_ROWS

SplitLine = Callable[[str], list[str]]

# Unless spaces are known to be the separator, more than this fraction of the lines must have one number of cells.
_MIN_REGULAR_FRACTION = 0.8
_WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')
_has_number = re.compile(r"(^|\s)[-+.\d]+(\s|$)").search


def find_splitter(path: Path, lines_to_beat: int, *, is_required: bool) -> SplitLine | None:
    """Return the way to split lines at spaces that gives the most of them the same number of cells.

    Unless `is_required`, return None if that is not nearly all of the lines, or no more than `lines_to_beat`.
    """
    with path.open(encoding="utf-8-sig") as text:
        lines = list(islice((line.rstrip() for line in text if line.strip()), HEAD_ROWS))

    def count_regular_lines(split: SplitLine) -> int:
        widths = (len(split(line)) for line in lines)
        return max(Counter(width for width in widths if width > 1).values(), default=0)

    best: SplitLine = max((_split_at_wide_spaces, _split_into_words), key=count_regular_lines)
    if count_regular_lines(best) < len(lines) and count_regular_lines(_fixed_width_splitter(lines)) == len(lines):
        with path.open(encoding="utf-8-sig") as text:
            best = _fixed_width_splitter(text)
    if is_required:
        return best
    # One column of text has spaces too, but no numbers beside it.
    is_one_column = best is _split_into_words and len(best(lines[-1])) <= 2 and not _has_number(lines[-1])
    is_regular = count_regular_lines(best) > max(lines_to_beat, _MIN_REGULAR_FRACTION * len(lines))
    return best if is_regular and not is_one_column else None


def copy_as_csv(path: Path, split: SplitLine, folder: Path, is_bare_na_missing: bool) -> Path:
    """Write the file's cells to a CSV file in `folder`, line for line, and return its path."""
    target = folder / "aligned"
    with path.open(encoding="utf-8-sig") as text, target.open("w", encoding="utf-8", newline="") as copy:
        lines = map(_blank_bare_na, text) if is_bare_na_missing else text
        csv.writer(copy, lineterminator="\n").writerows(split(line) if line.strip() else () for line in lines)
    return target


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
    # Bit i is set if any line has a character at position i. The first position is the last binary digit.
    filled_mask = 0
    for line in lines:
        digits = re.sub(r"\s", "0", re.sub(r"\S", "1", line))
        filled_mask |= int("0" + digits[::-1], 2)
    filled = f"{filled_mask:b}"[::-1]
    cuts = [0, *(blanks.end() for blanks in re.finditer("(?<=1)00+(?=1)", filled)), None]
    return lambda line: [line[start:stop].strip() for start, stop in pairwise(cuts)]


def _blank_bare_na(line: str) -> str:
    return _WORD.sub(lambda word: '""' if word[0] == "NA" else word[0], line)
