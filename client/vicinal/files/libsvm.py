"""The sparse text format of libsvm and SVMlight. scikit-learn reads it too, but the SDK does not depend on that."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from vicinal.errors import InvalidArgument, ResourceExhausted
from vicinal.files.options import Expected, File
from vicinal.wire.arrow import check_width, table_of
from vicinal.wire.values import Array
from vicinal_formats.format import ReadOptions
from vicinal_formats.metadata import FROM_FILE, ORIGIN, with_options

MAX_SPARSE_CELLS = 2**29

_LABEL = r"[-+]?\d[\d.eE+-]*+(?: +qid:\d+)?"
# Comments, and rows that are all zeros, may come before the first pair.
is_libsvm = re.compile(
    rf"(?:[ \t]*+(?:{_LABEL}[ \t]*+)?(?:#.*+)?\n)*+[ \t]*{_LABEL}([ \t]+\d+:[-+.\deE]+){{1,3}}(\s|$)"
).match


def read_libsvm(path: Path, file: File, expected: Expected) -> pa.Table:
    """The label is called `label`, and each feature x and its index. What a line leaves out is 0."""
    labels, counts, pairs = [], [], []
    with path.open(encoding="utf-8-sig") as text:
        for number, line in enumerate(text, 1):
            if not (words := line.partition("#")[0].split()):
                continue
            entries = [word.partition(":")[::2] for word in words[1:] if not word.startswith("qid:")]
            try:
                pairs.append(np.array([(int(index), float(value)) for index, value in entries]).reshape(-1, 2))
            except ValueError:
                raise InvalidArgument(
                    f"Cannot read {file}. Line {number} is not a label, then index:value pairs."
                ) from None
            labels.append(words[0])
            counts.append(len(entries))
    indexes, values = np.concatenate(pairs).T
    # A model's columns are all there, even those that are 0 in every line.
    known = [int(name[1:]) for name in expected.schema if re.fullmatch("x[0-9]+", name)]
    if known and not expected.is_format_1:
        indexes += _shift(indexes, max(known), file, expected)
    used = np.union1d(indexes, known).astype(int)
    check_width(len(used))
    if len(used) * len(labels) > MAX_SPARSE_CELLS:
        raise ResourceExhausted(f"{file} has {len(labels):,} x {len(used):,} cells; the limit is {MAX_SPARSE_CELLS:,}.")
    columns = np.zeros((len(used), len(labels)))
    columns[np.searchsorted(used, indexes), np.repeat(np.arange(len(labels)), counts)] = values
    features = [(pa.field(f"x{at}", pa.float64()), pa.array(column)) for at, column in zip(used, columns, strict=True)]
    table = table_of([(pa.field("label", pa.string(), metadata={ORIGIN: FROM_FILE}), pa.array(labels)), *features])
    return with_options(table, ReadOptions(first_index=0 if 0 in indexes else 1))


def _shift(indexes: Array, last: int, file: File, expected: Expected) -> int:
    """What to add to the file's indexes to get the model's. libsvm counts from 1, and scikit-learn from 0."""
    models_first = expected.first_index or 0
    if file.first_index is not None:
        return models_first - file.first_index
    has_zero, is_one_past = 0 in indexes, indexes.max() == last + 1
    if expected.first_index is None:
        # The model's columns came from an array, so only the file can tell.
        if has_zero or is_one_past:
            return 0 if has_zero else -1
        doubt = "Nothing in it shows whether its indexes count from 0 or from 1"
    elif models_first == 1 and has_zero:
        doubt = "It has the index 0, but the model was trained on a file that seemed to count from 1"
    elif models_first == 0 and is_one_past and not has_zero:
        doubt = "It seems to count from 1, but the model was trained on a file that counted from 0"
    else:
        return 0
    raise InvalidArgument(f"Cannot match {file} to the model's columns. {doubt}. Set `first_index` (--first-index).")
