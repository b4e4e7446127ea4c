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
from vicinal.files.delimited import CELLS_IN_A_PART
from vicinal.files.options import File
from vicinal.files.typed import as_integers_if_whole
from vicinal.wire.arrow import ArrowColumn, check_width, column_of, table_of
from vicinal_formats.metadata import IS_WEIGHT

_WEIGHT_COLUMN = "instance weight"
# The cells are held as Python objects, which take several times the memory that Arrow's do.
_CELLS_IN_AN_ARFF_PART = CELLS_IN_A_PART // 4

# As in Weka, spaces and commas both separate values, and % starts a comment.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|%.*|[{}]|[^\s,{}%]+""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
# A date format has quoted text, fields that are a run of one letter, and per cent signs, which strptime needs doubled.
_JAVA_DATE_TOKEN = re.compile(r"'(?P<quoted>[^']*)'|(?P<letter>[A-Za-z])(?P=letter)*|%")
_DIRECTIVES_BY_JAVA_FIELD = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "dd": "%d",
    "d": "%d",
    "D": "%j",
    "HH": "%H",
    "H": "%H",
    "hh": "%I",
    "h": "%I",
    "mm": "%M",
    "m": "%M",
    "ss": "%S",
    "s": "%S",
    "SSS": "%f",
    "a": "%p",
    "EEE": "%a",
    "EEEE": "%A",
    "Z": "%z",
    "X": "%z",
    "XX": "%z",
    "XXX": "%z",
    "z": "%Z",
}
_ISO_8601 = "yyyy-MM-dd'T'HH:mm:ss"
_EPOCH = datetime(1970, 1, 1)

# Each line that is not empty, as its number and its tokens.
_Lines = Iterator[tuple[int, list[str]]]


class _Attribute(NamedTuple):
    """A column that the header declares."""

    name: str
    type: pa.DataType
    parse: Callable[[str], Any]
    # The value that a sparse instance has where it says nothing.
    default: Any


class _Instance(NamedTuple):
    """One row."""

    values: list[Any]
    weight: float


def read_arff(path: Path, file: File, whole: bool) -> Iterator[pa.Table]:
    """Yield the file's rows, whole or in parts. Read whole, instances with weights have them as one more column."""
    with path.open(encoding="utf-8-sig") as text:
        lines = _tokenize(text)
        attributes = _read_header(lines, file)
        instances = _read_instances(lines, attributes, file)
        part_rows = None if whole else max(_CELLS_IN_AN_ARFF_PART // len(attributes), 1)
        part = list(islice(instances, part_rows))
        # Even a file with no instances gives one table, which has its columns.
        while True:
            yield _build_table(attributes, part, with_weights=whole)
            part = list(islice(instances, part_rows))
            if not part:
                return


def _tokenize(text: Iterator[str]) -> _Lines:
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
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _parse_attribute(tokens: list[str]) -> _Attribute:
    """Parse `@attribute NAME TYPE`. The type may be a list of values in braces, or `date` with a format."""
    if len(tokens) < 3:
        raise ValueError("an attribute needs a name and a type")
    name = _unquote(tokens[1])
    type_name = tokens[2].lower()
    details = [_unquote(token) for token in tokens[3:]]
    if type_name == "{":
        return _Attribute(name, pa.dictionary(pa.int32(), pa.string()), str, default=details[0])
    if type_name in ("numeric", "real", "integer"):
        return _Attribute(name, pa.float64(), float, default=0.0)
    if type_name == "string":
        return _Attribute(name, pa.string(), str, default=None)
    if type_name != "date":
        raise ValueError(f"the type {type_name!r} is none of numeric, string, date and a list of values")
    if not details or details[0] == _ISO_8601:
        return _Attribute(name, pa.timestamp("us"), datetime.fromisoformat, default=_EPOCH)
    pattern = _JAVA_DATE_TOKEN.sub(_to_strptime, details[0])
    return _Attribute(name, pa.timestamp("us"), lambda text: datetime.strptime(text, pattern), default=_EPOCH)


def _to_strptime(token: re.Match[str]) -> str:
    """Translate one token of Java's SimpleDateFormat into the notation of strptime."""
    if token[0] == "%":
        return "%%"
    if token["quoted"] is not None:
        # Two quotes with nothing between them stand for one.
        return (token["quoted"] or "'").replace("%", "%%")
    if token[0] not in _DIRECTIVES_BY_JAVA_FIELD:
        raise ValueError(f"{token[0]!r} cannot be read in a date format. Use one such as {_ISO_8601}")
    return _DIRECTIVES_BY_JAVA_FIELD[token[0]]


def _parse_instance(tokens: list[str], attributes: list[_Attribute]) -> _Instance:
    """Parse a dense instance, `a, b, c`, or a sparse one, `{0 a, 2 c}`. Either may end in its weight, as `{5}`."""
    weight = 1.0
    if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
        weight = float(tokens[-2])
        tokens = tokens[:-3]
    if tokens[0] == "{":
        if tokens[-1] != "}" or len(tokens) % 2:
            raise ValueError("a sparse instance is pairs of an index and a value, in braces")
        tokens_by_index = dict(zip(map(int, tokens[1:-1:2]), tokens[2:-1:2], strict=True))
        if not all(0 <= index < len(attributes) for index in tokens_by_index):
            raise ValueError(f"an index is not from 0 to {len(attributes) - 1}")
    elif len(tokens) == len(attributes):
        tokens_by_index = dict(enumerate(tokens))
    else:
        raise ValueError(f"it has {len(tokens)} values, not {len(attributes)}. A value with a space needs quotes")
    values = [attribute.default for attribute in attributes]
    for index, token in tokens_by_index.items():
        values[index] = None if token == "?" else attributes[index].parse(_unquote(token))
    return _Instance(values, weight)


def _build_table(attributes: list[_Attribute], instances: list[_Instance], *, with_weights: bool) -> pa.Table:
    rows = [instance.values for instance in instances]
    columns = [_build_column(attribute, [row[index] for row in rows]) for index, attribute in enumerate(attributes)]
    if with_weights and any(instance.weight != 1 for instance in instances):
        field = pa.field(_WEIGHT_COLUMN, pa.float64(), metadata={IS_WEIGHT: b"true"})
        columns.append((field, pa.array([instance.weight for instance in instances], pa.float64())))
    return table_of(columns)


def _build_column(attribute: _Attribute, values: list[Any]) -> ArrowColumn:
    array = pa.array(values, attribute.type)
    if attribute.type == pa.float64():
        array = as_integers_if_whole(array)
    return column_of(attribute.name, array)
