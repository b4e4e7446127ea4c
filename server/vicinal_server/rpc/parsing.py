"""Parsing a request in pieces.

Protobuf holds the GIL for a whole parse, on any thread, and a large table of plain rows takes a good part of a
second. A message is a run of fields, and merging those a few at a time gives the same result.
"""

from collections.abc import Callable
from typing import Any

from google.protobuf.message import DecodeError

from vicinal.errors import InvalidArgument
from vicinal_models.compute.pacing import checkpoint

Parse = Callable[[bytes], Any]

PIECE_BYTES = 2**18

_FIELDS_AT_ONCE = 256
# A matrix or Arrow is one field among a few. It is only copied, which no checkpoint could shorten.
_FEW_FIELDS = 16
# A request, its table, and a row.
_DEEPEST = 3
# Protobuf's wire types, and the bytes of those that have a fixed size.
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def parser(kind: Any) -> Parse:
    def parse(data: bytes) -> Any:
        try:
            if len(data) <= PIECE_BYTES:
                return kind.FromString(data)
            message = kind()
            _merge(message, memoryview(data), 1)
            return message
        except DecodeError:
            raise InvalidArgument(f"The request is not a valid {kind.DESCRIPTOR.name}.") from None

    return parse


def _merge(message: Any, data: memoryview, depth: int) -> None:
    merged = start = fields = 0
    while field := _field_at(data, start):
        number, content, end = field
        fields += 1
        if end - content > PIECE_BYTES and depth < _DEEPEST and _holds_messages(message, number):
            message.MergeFromString(data[merged:start])
            _merge(_inner_message(message, number), data[content:end], depth + 1)
            merged = end
        elif fields >= _FIELDS_AT_ONCE or (fields >= _FEW_FIELDS and end - merged > PIECE_BYTES):
            checkpoint()
            message.MergeFromString(data[merged:end])
            merged, fields = end, 0
        start = end
    # Whatever could not be followed is left for protobuf to judge.
    message.MergeFromString(data[merged:])


def _field_at(data: memoryview, start: int) -> tuple[int, int, int] | None:
    """A field's number, and where its content starts and ends. None at the end, or if the field is malformed."""
    try:
        tag, content = _varint(data, start)
        number, wire_type = divmod(tag, 8)
        if wire_type == _DELIMITED:
            length, content = _varint(data, content)
            end = content + length
        elif wire_type == _VARINT:
            end = _varint(data, content)[1]
        else:
            end = content + _FIXED_BYTES[wire_type]
    except LookupError:
        return None
    return (number, content, end) if end <= len(data) else None


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    """A number of seven bits to a byte, and where it ends."""
    number = 0
    for place in range(10):
        byte = data[start + place]
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return number, start + place + 1
    raise IndexError("a varint has at most ten bytes")


def _holds_messages(message: Any, number: int) -> bool:
    field = message.DESCRIPTOR.fields_by_number.get(number) if number < 2**29 else None
    return bool(field and field.message_type and not field.message_type.GetOptions().map_entry)


def _inner_message(message: Any, number: int) -> Any:
    inner = getattr(message, message.DESCRIPTOR.fields_by_number[number].name)
    if hasattr(inner, "add"):
        return inner.add()
    inner.SetInParent()
    return inner
