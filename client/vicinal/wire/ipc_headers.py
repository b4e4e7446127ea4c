"""This module reads two facts from the header of an Arrow IPC message, which PyArrow does not tell beforehand.

A header is a flatbuffer, laid out as Arrow's Message.fbs says. A flatbuffer's table starts with the distance back to
its vtable. The vtable has its own size and the table's, in two bytes each, and then each field's offset in the table.
The functions raise `struct.error` for a header that is cut short.
"""

import struct

import pyarrow as pa

# The index of each field in its table.
_MESSAGE_HEADER = 2
_DICTIONARY_BATCH_DATA = 1
_RECORD_BATCH_LENGTH = 0
_RECORD_BATCH_COMPRESSION = 3

# The formats, for `struct`, of a flatbuffer's little-endian integers.
_UINT16 = "<H"
_INT32 = "<i"
_UINT32 = "<I"
_UINT64 = "<Q"

_VTABLE_PREFIX_BYTES = 4
_VTABLE_ENTRY_BYTES = 2
# No field or table starts at position 0, where the buffer has the position of its root.
_ABSENT = 0


def batch_rows(message: pa.ipc.Message) -> int:
    """Return the number of rows that a record batch declares."""
    header = message.metadata.to_pybytes()
    position = _field_position(header, _batch_position(header), _RECORD_BATCH_LENGTH)
    # A flatbuffer leaves out a field that has its default value.
    return 0 if position == _ABSENT else _read_integer(_UINT64, header, position)


def is_compressed(message: pa.ipc.Message) -> bool:
    """Tell whether a message's body is compressed."""
    if message.type not in ("record batch", "dictionary"):
        return False
    header = message.metadata.to_pybytes()
    batch = _batch_position(header)
    if message.type == "dictionary":
        batch = _child_position(header, batch, _DICTIONARY_BATCH_DATA)
    return _child_position(header, batch, _RECORD_BATCH_COMPRESSION) != _ABSENT


def _batch_position(header: bytes) -> int:
    """Return where the table is that describes the message's record batch or dictionary batch."""
    root = _read_integer(_UINT32, header, 0)
    return _child_position(header, root, _MESSAGE_HEADER)


def _field_position(header: bytes, table: int, field: int) -> int:
    """Return where a field of the table at position `table` is, or `_ABSENT`."""
    vtable = table - _read_integer(_INT32, header, table)
    vtable_size = _read_integer(_UINT16, header, vtable)
    entry = _VTABLE_PREFIX_BYTES + _VTABLE_ENTRY_BYTES * field
    if entry >= vtable_size:
        return _ABSENT
    offset = _read_integer(_UINT16, header, vtable + entry)
    return table + offset if offset else _ABSENT


def _child_position(header: bytes, table: int, field: int) -> int:
    """Return where the table is that a field points to, or `_ABSENT`."""
    position = _field_position(header, table, field)
    return _ABSENT if position == _ABSENT else position + _read_integer(_UINT32, header, position)


def _read_integer(struct_format: str, header: bytes, position: int) -> int:
    return struct.unpack_from(struct_format, header, position)[0]
