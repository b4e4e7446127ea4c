"""This module reads the sparse text format of libsvm and SVMlight.

scikit-learn reads it too, but the SDK does not depend on scikit-learn.
"""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vicinal.errors import InvalidArgument, ResourceExhausted
from vicinal.files.options import ExpectedColumns, File
from vicinal.wire.arrow import build_table, check_width
from vicinal.wire.values import Array
from vicinal_formats.format import ReadOptions
from vicinal_formats.metadata import FROM_FILE, ORIGIN, with_options

# The table is made dense, so a small file can need much memory.
_MAX_CELLS = 2**29

_LABEL = r"[-+]?\d[\d.eE+-]*+(?: +qid:\d+)?"
_PAIR = r"[ \t]+\d+:[-+.\deE]+"
# Such a line is blank, a comment, or a row that is all zeros.
_LINE_WITHOUT_PAIRS = rf"[ \t]*+(?:{_LABEL}[ \t]*+)?(?:#.*+)?\n"
_STARTS_AS_LIBSVM = re.compile(rf"(?:{_LINE_WITHOUT_PAIRS})*+[ \t]*{_LABEL}(?:{_PAIR}){{1,3}}(?:\s|$)")


class _LibsvmEntries(NamedTuple):
    """A file's content: each line's label, and the row, feature index and value of each pair, in coordinate form."""

    labels: list[str]
    rows: Array
    indices: Array
    values: Array


def is_libsvm(start: str) -> bool:
    """Tell whether a file that begins with this text has a label, and then index:value pairs, on its lines."""
    return _STARTS_AS_LIBSVM.match(start) is not None


def read_libsvm(path: Path, file: File, expected: ExpectedColumns) -> pa.Table:
    """Return the file as a dense table, with the columns `label`, x1, x2 and so on. What a line leaves out is 0."""
    sparse = _parse_lines(path, file)
    row_count = len(sparse.labels)
    indices = sparse.indices
    # A model's columns must all be there, even those that are 0 in every line.
    model_indices = [int(name[1:]) for name in expected.schema if re.fullmatch("x[0-9]+", name)]
    if model_indices and not expected.is_format_1:
        indices = indices + _index_offset(indices, max(model_indices), file, expected)
    used_indices = np.union1d(indices, model_indices).astype(int)
    check_width(len(used_indices))
    if len(used_indices) * row_count > _MAX_CELLS:
        raise ResourceExhausted(f"{file} has {row_count:,} x {len(used_indices):,} cells; the limit is {_MAX_CELLS:,}.")

    features = np.zeros((len(used_indices), row_count))
    features[np.searchsorted(used_indices, indices), sparse.rows] = sparse.values
    columns = [(pa.field("label", pa.string(), metadata={ORIGIN: FROM_FILE}), pa.array(sparse.labels))]
    for index, values in zip(used_indices, features, strict=True):
        columns.append((pa.field(f"x{index}", pa.float64()), pa.array(values)))
    options = ReadOptions(first_index=0 if 0 in indices else 1)
    return with_options(build_table(columns), options)


def _parse_lines(path: Path, file: File) -> _LibsvmEntries:
    """Read every line. Comments, and the query ids of ranking data, are ignored."""
    labels = []
    pairs_by_line = []
    with path.open(encoding="utf-8-sig") as text:
        for number, line in enumerate(text, 1):
            words = line.partition("#")[0].split()
            if not words:
                continue
            entries = [word.partition(":") for word in words[1:] if not word.startswith("qid:")]
            try:
                pairs = [(int(index), float(value)) for index, _, value in entries]
            except ValueError:
                raise InvalidArgument(
                    f"Cannot read {file}. Line {number} is not a label, then index:value pairs."
                ) from None
            labels.append(words[0])
            pairs_by_line.append(np.array(pairs).reshape(-1, 2))
    indices, values = np.concatenate(pairs_by_line).T
    rows = np.repeat(np.arange(len(labels)), [len(line_pairs) for line_pairs in pairs_by_line])
    return _LibsvmEntries(labels, rows, indices, values)


def _index_offset(indices: Array, last_model_index: int, file: File, expected: ExpectedColumns) -> int:
    """Return what to add to the file's indices to get the model's. libsvm counts from 1, and scikit-learn from 0."""
    if file.first_index is not None:
        first_model_index = expected.first_index or 0
        return first_model_index - file.first_index
    has_index_zero = 0 in indices
    ends_one_past_model = indices.max() == last_model_index + 1
    if expected.first_index is None:
        # The model's columns came from an array, so they count from 0, and only the file can tell how it counts.
        if has_index_zero:
            return 0
        if ends_one_past_model:
            return -1
        raise _mismatch_error(file, "Nothing in it shows whether its indexes count from 0 or from 1")
    if expected.first_index == 1 and has_index_zero:
        reason = "It has the index 0, but the model was trained on a file that seemed to count from 1"
        raise _mismatch_error(file, reason)
    if expected.first_index == 0 and ends_one_past_model and not has_index_zero:
        raise _mismatch_error(file, "It seems to count from 1, but the model was trained on a file that counted from 0")
    return 0


def _mismatch_error(file: File, reason: str) -> InvalidArgument:
    return InvalidArgument(f"Cannot match {file} to the model's columns. {reason}. Set `first_index` (--first-index).")
