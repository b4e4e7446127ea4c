"""Weka's ARFF, with the types that its header declares.

The readers of SciPy and liac-arff refuse a comment after a value, an instance's weight, and tabs or dates.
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
from vicinal.wire.arrow import Column, check_width, column_of, table_of
from vicinal_formats.metadata import IS_WEIGHT

WEIGHT_COLUMN = "instance weight"

# As in Weka, spaces and commas both part values, and % starts a comment.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|%.*|[{}]|[^\s,{}%]+""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_FIELDS = {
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


class _Attribute(NamedTuple):
    name: str
    type: pa.DataType
    read: Callable[[str], Any]
    # What a sparse instance has where it says nothing.
    zero: Any


def read_arff(path: Path, file: File, whole: bool) -> Iterator[pa.Table]:
    """Read whole, a file whose instances have weights has them as one more column."""
    with path.open(encoding="utf-8-sig") as text:
        lines = ((number, tokens) for number, line in enumerate(text, 1) if (tokens := _tokens(line)))
        attributes: list[_Attribute] = []

        def parsed(parse: Callable[..., Any], number: int, *arguments: Any) -> Any:
            try:
                return parse(*arguments)
            except (ValueError, IndexError) as error:
                raise InvalidArgument(f"Cannot read {file}. Line {number}: {str(error)[:200]}.") from None

        for number, tokens in lines:
            if tokens[0].lower() == "@data":
                break
            if tokens[0].lower() == "@attribute":
                attributes.append(parsed(_attribute, number, tokens))
        if not attributes:
            raise InvalidArgument(f"{file} declares no attributes.")
        check_width(len(attributes))
        instances = (parsed(_instance, number, tokens, attributes) for number, tokens in lines)
        size = None if whole else max(CELLS_IN_A_PART // 4 // len(attributes), 1)
        rows = list(islice(instances, size))
        while True:
            columns = [_column(attribute, [row[at] for row in rows]) for at, attribute in enumerate(attributes)]
            if whole and any(row[-1] != 1 for row in rows):
                field = pa.field(WEIGHT_COLUMN, pa.float64(), metadata={IS_WEIGHT: b"true"})
                columns.append((field, pa.array([row[-1] for row in rows], pa.float64())))
            yield table_of(columns)
            if not (rows := list(islice(instances, size))):
                return


def _tokens(line: str) -> list[str]:
    return [token for token in _TOKEN.findall(line) if token[0] != "%"]


def _unquoted(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _attribute(tokens: list[str]) -> _Attribute:
    if len(tokens) < 3:
        raise ValueError("an attribute needs a name and a type")
    name, kind, details = _unquoted(tokens[1]), tokens[2].lower(), [_unquoted(token) for token in tokens[3:]]
    if kind == "{":
        return _Attribute(name, pa.dictionary(pa.int32(), pa.string()), str, details[0])
    if kind in ("numeric", "real", "integer"):
        return _Attribute(name, pa.float64(), float, 0.0)
    if kind == "string":
        return _Attribute(name, pa.string(), str, None)
    if kind != "date":
        raise ValueError(f"the type {kind!r} is none of numeric, string, date and a list of values")
    if not details or details[0] == _ISO_8601:
        return _Attribute(name, pa.timestamp("us"), datetime.fromisoformat, datetime(1970, 1, 1))
    pattern = re.sub(r"'([^']*)'|([A-Za-z])\2*|%", _as_directive, details[0])
    return _Attribute(name, pa.timestamp("us"), lambda text: datetime.strptime(text, pattern), datetime(1970, 1, 1))


def _as_directive(field: re.Match[str]) -> str:
    """A field of Java's SimpleDateFormat, as strptime writes it."""
    if field[2] is None:
        return (field[0] if field[1] is None else field[1] or "'").replace("%", "%%")
    if field[0] not in _JAVA_FIELDS:
        raise ValueError(f"{field[0]!r} cannot be read in a date format. Use one such as {_ISO_8601}")
    return _JAVA_FIELDS[field[0]]


def _instance(tokens: list[str], attributes: list[_Attribute]) -> list[Any]:
    """Its values, and then its weight."""
    weight = 1.0
    if len(tokens) > 3 and (tokens[-3], tokens[-1]) == ("{", "}"):
        tokens, weight = tokens[:-3], float(tokens[-2])
    if tokens[0] == "{":
        if tokens[-1] != "}" or len(tokens) % 2:
            raise ValueError("a sparse instance is pairs of an index and a value, in braces")
        given = dict(zip(map(int, tokens[1:-1:2]), tokens[2:-1:2], strict=True))
        if not all(0 <= place < len(attributes) for place in given):
            raise ValueError(f"an index is not from 0 to {len(attributes) - 1}")
    elif len(tokens) == len(attributes):
        given = dict(enumerate(tokens))
    else:
        raise ValueError(f"it has {len(tokens)} values, not {len(attributes)}. A value with a space needs quotes")
    row = [attribute.zero for attribute in attributes]
    for place, token in given.items():
        row[place] = None if token == "?" else attributes[place].read(_unquoted(token))
    return [*row, weight]


def _column(attribute: _Attribute, values: list[Any]) -> Column:
    array = pa.array(values, attribute.type)
    return column_of(attribute.name, as_integers_if_whole(array) if attribute.type == pa.float64() else array)
