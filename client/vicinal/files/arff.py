"""This module reads Weka's ARFF, with the types that a file's header declares.

The readers of SciPy and liac-arff would not do: they refuse a comment after a value, an instance's weight, and tabs or
dates.
"""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from vicinal.errors import InvalidArgument
from vicinal.files.columns import as_integers_if_whole
from vicinal.files.java_dates import ISO_8601, to_strptime_format
from vicinal.files.options import File
from vicinal.files.parts import rows_per_part
from vicinal.wire.arrow import build_column, build_table, check_width
from vicinal.wire.arrow_types import ArrowColumn
from vicinal_formats.metadata import IS_WEIGHT

_WEIGHT_COLUMN = "instance weight"
# The cells are held as Python objects, which take several times the memory that Arrow's do.
_MEMORY_FACTOR = 4

# As in Weka, spaces and commas both separate values, and % starts a comment.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|%.*|[{}]|[^\s,{}%]+""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_EPOCH = datetime(1970, 1, 1)

# Each line that is not empty, as its number and its tokens.
_Lines = Iterator[tuple[int, list[str]]]


class _Attribute(NamedTuple):
    """An attribute is Weka's word for a column, which the header declares."""

    name: str
    type: pa.DataType
    parse: Callable[[str], Any]
    # The value that a sparse instance has where it says nothing.
    default: Any


class _Instance(NamedTuple):
    """An instance is Weka's word for a row."""

    values: list[Any]
    weight: float


def read_arff(path: Path, file: File, *, whole: bool) -> Iterator[pa.Table]:
    """Yield the file's rows, whole or in parts. Read whole, instances with weights have them as one more column."""
    with path.open(encoding="utf-8-sig") as text:
        lines = _tokenize(text)
        attributes = _read_header(lines, file)
        instances = _read_instances(lines, attributes, file)
        part_rows = None if whole else rows_per_part(_MEMORY_FACTOR * len(attributes))
        part = list(islice(instances, part_rows))
        # Even a file with no instances gives one table, which has its columns.
        while True:
            yield _build_table(attributes, part, with_weights=whole)
            part = list(islice(instances, part_rows))
            if not part:
                break


def _tokenize(text: Iterator[str]) -> _Lines:
    """Split each line into tokens. Comments, and lines that have nothing else, are left out."""
    for number, line in enumerate(text, 1):
        tokens = [token for token in _TOKEN.findall(line) if token[0] != "%"]
        if tokens:
            yield number, tokens


def _read_header(lines: _Lines, file: File) -> list[_Attribute]:
    """Read the lines up to @data, and return the attributes that they declare."""
    attributes = []
    for number, tokens in lines:
        keyword = tokens[0].lower()
        if keyword == "@data":
            break
        if keyword == "@attribute":
            try:
                attributes.append(_parse_attribute(tokens))
            except (ValueError, IndexError) as error:
                raise _line_error(file, number, error) from None
    if not attributes:
        raise InvalidArgument(f"{file} declares no attributes.")
    check_width(len(attributes))
    return attributes


def _read_instances(lines: _Lines, attributes: list[_Attribute], file: File) -> Iterator[_Instance]:
    for number, tokens in lines:
        try:
            instance = _parse_instance(tokens, attributes)
        except (ValueError, IndexError) as error:
            raise _line_error(file, number, error) from None
        yield instance


def _line_error(file: File, number: int, error: Exception) -> InvalidArgument:
    return InvalidArgument(f"Cannot read {file}. Line {number}: {str(error)[:200]}.")


def _unquote(token: str) -> str:
    """Return a token without its quotes, if it has any, and with its backslash escapes resolved."""
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _parse_attribute(tokens: list[str]) -> _Attribute:
    """Parse `@attribute NAME TYPE`. The type may be a list of values in braces, or `date` with a format."""
    if len(tokens) < 3:
        raise ValueError("an attribute needs a name and a type")
    name = _unquote(tokens[1])
    type_name = tokens[2].lower()
    # These are the values of a nominal attribute, or the format of a date.
    details = [_unquote(token) for token in tokens[3:]]
    if type_name == "{":
        return _Attribute(name, pa.dictionary(pa.int32(), pa.string()), str, default=details[0])
    if type_name in ("numeric", "real", "integer"):
        return _Attribute(name, pa.float64(), float, default=0.0)
    if type_name == "string":
        return _Attribute(name, pa.string(), str, default=None)
    if type_name != "date":
        raise ValueError(f"the type {type_name!r} is none of numeric, string, date and a list of values")
    if not details or details[0] == ISO_8601:
        return _Attribute(name, pa.timestamp("us"), datetime.fromisoformat, default=_EPOCH)
    pattern = to_strptime_format(details[0])
    return _Attribute(name, pa.timestamp("us"), lambda text: datetime.strptime(text, pattern), default=_EPOCH)


def _parse_instance(tokens: list[str], attributes: list[_Attribute]) -> _Instance:
    """Parse a dense instance, `a, b, c`, or a sparse one, `{0 a, 2 c}`. Either may end in its weight, as `{5}`."""
    weight = 1.0
    ends_in_weight = len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}"
    if ends_in_weight:
        weight = float(tokens[-2])
        tokens = tokens[:-3]
    if tokens[0] == "{":
        tokens_by_index = _parse_sparse(tokens, len(attributes))
    elif len(tokens) == len(attributes):
        tokens_by_index = dict(enumerate(tokens))
    else:
        raise ValueError(f"it has {len(tokens)} values, not {len(attributes)}. A value with a space needs quotes")
    values = [attribute.default for attribute in attributes]
    for index, token in tokens_by_index.items():
        values[index] = None if token == "?" else attributes[index].parse(_unquote(token))
    return _Instance(values, weight)


def _parse_sparse(tokens: list[str], attribute_count: int) -> dict[int, str]:
    """Return each value's token in a sparse instance, by its attribute's index."""
    if tokens[-1] != "}" or len(tokens) % 2:
        raise ValueError("a sparse instance is pairs of an index and a value, in braces")
    pairs = tokens[1:-1]
    indices = map(int, pairs[0::2])
    tokens_by_index = dict(zip(indices, pairs[1::2], strict=True))
    if not all(0 <= index < attribute_count for index in tokens_by_index):
        raise ValueError(f"an index is not from 0 to {attribute_count - 1}")
    return tokens_by_index


def _build_table(attributes: list[_Attribute], instances: list[_Instance], *, with_weights: bool) -> pa.Table:
    rows = [instance.values for instance in instances]
    columns = [_build_column(attribute, [row[index] for row in rows]) for index, attribute in enumerate(attributes)]
    if with_weights and any(instance.weight != 1 for instance in instances):
        field = pa.field(_WEIGHT_COLUMN, pa.float64(), metadata={IS_WEIGHT: b"true"})
        columns.append((field, pa.array([instance.weight for instance in instances], pa.float64())))
    return build_table(columns)


def _build_column(attribute: _Attribute, values: list[Any]) -> ArrowColumn:
    array = pa.array(values, attribute.type)
    if attribute.type == pa.float64():
        array = as_integers_if_whole(array)
    return build_column(attribute.name, array)
