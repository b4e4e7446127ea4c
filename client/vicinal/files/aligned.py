"""Columns that are parted, or lined up, with spaces."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice, pairwise
from pathlib import Path

Split = Callable[[str], list[str]]

_HEAD_LINES = 200
_WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')


def _by_gaps(line: str) -> list[str]:
    return [cell.strip('"') for cell in re.split(r"\s{2,}|\t", line.strip())]


def _by_words(line: str) -> list[str]:
    return [quoted or plain for quoted, plain in _WORD.findall(line)]


def _by_places(lines: Iterable[str]) -> Split:
    """For empty cells: a column starts after two or more places that are blank in every line."""
    filled = 0
    for line in lines:
        filled |= int("0" + re.sub(r"\s", "0", re.sub(r"\S", "1", line[::-1])), 2)
    cuts = [0, *(gap.end() for gap in re.finditer("(?<=1)00+(?=1)", f"{filled:b}"[::-1])), None]
    return lambda line: [line[start:stop].strip() for start, stop in pairwise(cuts)]


def splitter(path: Path, to_beat: int, *, is_asked: bool) -> Split | None:
    """The way to split that gives the most lines the same number of cells, if that is nearly all of them."""
    with path.open(encoding="utf-8-sig") as text:
        lines = list(islice((line.rstrip() for line in text if line.strip()), _HEAD_LINES))

    def regular(split: Split) -> int:
        return max(Counter(width for line in lines if (width := len(split(line))) > 1).values(), default=0)

    best: Split = max((_by_gaps, _by_words), key=regular)
    if regular(best) < len(lines) and regular(_by_places(lines)) == len(lines):
        with path.open(encoding="utf-8-sig") as text:
            best = _by_places(text)
    # One column of text has spaces too, but no figures beside it.
    has_columns = (
        best is not _by_words or len(_by_words(lines[-1])) > 2 or re.search(r"(^|\s)[-+.\d]+(\s|$)", lines[-1])
    )
    return best if is_asked or (has_columns and regular(best) > max(to_beat, 0.8 * len(lines))) else None


def aligned_as_csv(path: Path, split: Split, folder: Path, is_bare_na_missing: bool) -> Path:
    with path.open(encoding="utf-8-sig") as text, (folder / "aligned").open("w", encoding="utf-8", newline="") as copy:
        lines = map(_without_bare_na, text) if is_bare_na_missing else text
        csv.writer(copy, lineterminator="\n").writerows(split(line) if line.strip() else () for line in lines)
    return folder / "aligned"


def _without_bare_na(line: str) -> str:
    return _WORD.sub(lambda word: '""' if word[0] == "NA" else word[0], line)
