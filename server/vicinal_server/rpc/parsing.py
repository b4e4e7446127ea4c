"""Parsing a large request in pieces, with a checkpoint between them.

Protobuf holds the GIL for a whole parse, on any thread, and a large table of plain rows takes a good part of a
second. A message is a run of fields, and merging those a few at a time gives the same result.
"""

from collections.abc import Callable
from typing import Any

from google.protobuf.message import DecodeError

from vicinal.errors import InvalidArgument
from vicinal_models.compute.pacing import checkpoint
from vicinal_server.scheduling.scheduler import MAX_SMALL_REQUEST_BYTES

PIECE_BYTES = MAX_SMALL_REQUEST_BYTES

_MAX_FIELDS_IN_PIECE = 256
# A matrix or Arrow is one field among a few. It is only copied, which no checkpoint could shorten.
_MIN_FIELDS_IN_PIECE = 16
# The levels of messages that are split: a request, its table, and a row.
_MAX_DEPTH = 3

# Protobuf's wire format. A field's tag is its number, followed by three bits for its wire type.
_WIRE_TYPE_BITS = 3
_WIRE_TYPE_MASK = 0b111
_VARINT = 0
_LENGTH_DELIMITED = 2
_BYTES_OF_FIXED_WIRE_TYPES = {1: 8, 5: 4}
_MAX_FIELD_NUMBER = 2**29 - 1
# A varint has seven bits in each byte, the lowest first. The top bit is set in all bytes but the last.
_MAX_VARINT_BYTES = 10
_VARINT_VALUE_MASK = 0x7F
_VARINT_CONTINUES = 0x80


def make_parser(message_class: Any) -> Callable[[bytes], Any]:
    """Return a function that parses one class of request, and raises `InvalidArgument` for bytes that are not one."""

    def parse(data: bytes) -> Any:
        try:
            if len(data) <= PIECE_BYTES:
                return message_class.FromString(data)
            message = message_class()
            _merge_in_pieces(message, memoryview(data), depth=1)
            return message
        except DecodeError:
            raise InvalidArgument(f"The request is not a valid {message_class.DESCRIPTOR.name}.") from None

    return parse


def _merge_in_pieces(message: Any, data: memoryview, depth: int) -> None:
    # The current piece runs from `piece_start` to `field_start`. All before it has been merged.
    piece_start = 0
    field_start = 0
    fields_in_piece = 0
    while (field := _read_field(data, field_start)) is not None:
        number, content_start, end = field
        fields_in_piece += 1
        if end - content_start > PIECE_BYTES and depth < _MAX_DEPTH and _holds_messages(message, number):
            message.MergeFromString(data[piece_start:field_start])
            _merge_in_pieces(_inner_message(message, number), data[content_start:end], depth + 1)
            piece_start = end
        elif fields_in_piece >= _MAX_FIELDS_IN_PIECE or (
            fields_in_piece >= _MIN_FIELDS_IN_PIECE and end - piece_start > PIECE_BYTES
        ):
            checkpoint()
            message.MergeFromString(data[piece_start:end])
            piece_start = end
            fields_in_piece = 0
        field_start = end
    # This includes whatever could not be followed, which is left for protobuf to judge.
    message.MergeFromString(data[piece_start:])


def _read_field(data: memoryview, start: int) -> tuple[int, int, int] | None:
    """Return a field's number, the start of its content, and its end. It is None at the end, or if it is malformed.

    This runs for every row of a large table, so it returns a plain tuple, which is quicker to make.
    """
    try:
        tag, content_start = _read_varint(data, start)
        wire_type = tag & _WIRE_TYPE_MASK
        if wire_type == _LENGTH_DELIMITED:
            length, content_start = _read_varint(data, content_start)
            end = content_start + length
        elif wire_type == _VARINT:
            _, end = _read_varint(data, content_start)
        else:
            end = content_start + _BYTES_OF_FIXED_WIRE_TYPES[wire_type]
    except LookupError:
        return None
    if end > len(data):
        return None
    return tag >> _WIRE_TYPE_BITS, content_start, end


def _read_varint(data: memoryview, start: int) -> tuple[int, int]:
    """Return a varint's value and its end."""
    value = 0
    for index in range(_MAX_VARINT_BYTES):
        byte = data[start + index]
        value |= (byte & _VARINT_VALUE_MASK) << (7 * index)
        if byte < _VARINT_CONTINUES:
            return value, start + index + 1
    raise IndexError("a varint has at most ten bytes")


def _holds_messages(message: Any, number: int) -> bool:
    """Tell whether a field is a message or a list of them. A map is not."""
    if number > _MAX_FIELD_NUMBER:
        return False
    field = message.DESCRIPTOR.fields_by_number.get(number)
    if field is None or field.message_type is None:
        return False
    return not field.message_type.GetOptions().map_entry


def _inner_message(message: Any, number: int) -> Any:
    """Return the message to merge a field's content into: the field itself, or a new item if it is a list."""
    field = getattr(message, message.DESCRIPTOR.fields_by_number[number].name)
    is_list = hasattr(field, "add")
    if is_list:
        return field.add()
    field.SetInParent()
    return field
