"""The Arrow field metadata by which a caller says where a column comes from. See `arrow` in table.proto."""

import json
import math
from dataclasses import replace
from functools import lru_cache

import pyarrow as pa

from vicinal_formats.format import NO_OPTIONS, ReadOptions

# Its value is one of the next three, or else names an Arrow type that could not be sent.
ORIGIN = b"vicinal.origin"
# Text that has no type yet.
FROM_FILE = b"file"
# The same, where some cells were typed numbers: `number_as_text` wrote those.
FROM_WORKBOOK = b"workbook"
# Python values of several types, written in the same way.
MIXED = b"mixed"
# 1.125e0 is no thousand in any locale.
TYPED_SUFFIX = "e0"

# A JSON object with fields of `ReadOptions`.
OPTIONS = b"vicinal.options"

# It marks a column that the file itself gives as the rows' weights.
IS_WEIGHT = b"vicinal.weight"


def origin_of(field: pa.Field) -> bytes | None:
    return (field.metadata or {}).get(ORIGIN)


def as_written(cells: pa.Array, origin: bytes | None) -> pa.Array:
    """The cells, for use as text: a typed number among them has its usual spelling."""
    if origin not in (FROM_WORKBOOK, MIXED) or cells.type not in (pa.string(), pa.large_string()):
        return cells
    import pyarrow.compute as pc

    return pc.replace_substring_regex(cells, rf"^(-?[0-9]+\.[0-9]+){TYPED_SUFFIX}$", r"\1")


def number_as_text(number: float) -> str:
    """A typed number, for a column that travels as text because its other cells are. It has only one reading."""
    if math.isfinite(number) and number == int(number) and abs(number) < 2**63:
        return str(int(number))
    text = repr(number)
    return text + TYPED_SUFFIX if math.isfinite(number) and "e" not in text else text


def options_of(field: pa.Field) -> ReadOptions:
    """Raises ValueError with a message for the caller."""
    text = (field.metadata or {}).get(OPTIONS)
    return NO_OPTIONS if text is None else _parse(text)


@lru_cache(maxsize=32)
def _parse(text: bytes) -> ReadOptions:
    try:
        return ReadOptions(**json.loads(text[: 2**16]))
    except (TypeError, json.JSONDecodeError, UnicodeError, RecursionError):
        raise ValueError(f"{OPTIONS.decode()} must be a JSON object with known options.") from None


def with_options(table: pa.Table, options: ReadOptions) -> pa.Table:
    """The table with these options on every column. They take the place of any that a column already has."""
    if not (given := options.as_dict()):
        return table

    @lru_cache
    def merged(own: ReadOptions) -> str:
        return json.dumps(replace(own, **given).as_dict())

    fields = [
        field.with_metadata((field.metadata or {}) | {OPTIONS: merged(options_of(field))}) for field in table.schema
    ]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))
