"""This module says which Arrow types the server reads, and what becomes of a column of any other type."""

import pyarrow as pa

from vicinal_formats.metadata import ORIGIN

# A column is its values, with the field that has its name, type and metadata.
ArrowColumn = tuple[pa.Field, pa.Array | pa.ChunkedArray]

_SCALAR_TYPE_TESTS = (
    pa.types.is_floating,
    pa.types.is_integer,
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_boolean,
    pa.types.is_timestamp,
    pa.types.is_date,
    pa.types.is_decimal,
    pa.types.is_null,
)
# A sequence is a list of steps, and a step is one number or a list of channels.
_MAX_SEQUENCE_DEPTH = 2
_MAX_TYPE_NAME_LENGTH = 100


def to_sendable(field: pa.Field, array: pa.Array | pa.ChunkedArray) -> ArrowColumn:
    """Return the column in a type that the server reads."""
    substitute = _substitute_type(field.type)
    if substitute is None:
        return blank_if_unsupported(field, array)
    return field.with_type(substitute), array.cast(substitute)


def _substitute_type(data_type: pa.DataType) -> pa.DataType | None:
    """Return the type to cast a column to, which holds the same values. Return None if no cast is called for."""
    if pa.types.is_string_view(data_type):
        return pa.large_string()
    if pa.types.is_list(data_type) and pa.types.is_null(data_type.value_type):
        # Lists that are all empty show no type of their own.
        return pa.list_(pa.float64())
    if pa.types.is_float16(data_type):
        return pa.float32()
    if pa.types.is_dictionary(data_type) and pa.types.is_string_view(data_type.value_type):
        return pa.dictionary(data_type.index_type, pa.large_string(), data_type.ordered)
    return None


def blank_if_unsupported(field: pa.Field, array: pa.Array | pa.ChunkedArray) -> ArrowColumn:
    """Replace a column of an unsupported type with nulls, and note that type in its metadata.

    The column is not refused here, since it may be one that nothing uses.
    """
    value_type = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    is_scalar = any(is_type(value_type) for is_type in _SCALAR_TYPE_TESTS)
    if is_scalar or _is_sequence(field.type):
        return field, array
    type_name = str(field.type)[:_MAX_TYPE_NAME_LENGTH]
    nulls = pa.Array.from_buffers(pa.null(), len(array), [None])
    return pa.field(field.name, pa.null(), metadata={ORIGIN: type_name}), nulls


def _is_sequence(data_type: pa.DataType, depth: int = 0) -> bool:
    """Tell whether a type is a list of numbers, or a list of such lists.

    Each number takes bytes of its own, so none of these types can declare more than it holds.
    """
    is_list = (
        pa.types.is_list(data_type)
        or pa.types.is_large_list(data_type)
        or (pa.types.is_fixed_size_list(data_type) and data_type.list_size > 0)
    )
    if is_list:
        return depth < _MAX_SEQUENCE_DEPTH and _is_sequence(data_type.value_type, depth + 1)
    is_number = pa.types.is_floating(data_type) or pa.types.is_integer(data_type)
    return depth > 0 and bool(is_number)
