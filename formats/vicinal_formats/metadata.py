"""The Arrow field metadata by which a caller says where a column comes from and how to read it.

The comment on `arrow` in table.proto specifies it.
"""

import json
import math
from dataclasses import replace
from functools import lru_cache

import pyarrow as pa

from vicinal_formats.format import NO_OPTIONS, ReadOptions

# The key for a column's origin. Its value is one of the next three, or names an Arrow type that could not be sent.
ORIGIN = b"vicinal.origin"
# The column is text from a file, and has no type yet.
FROM_FILE = b"file"
# The column is text from a workbook. `number_as_text` wrote the cells that were typed numbers.
FROM_WORKBOOK = b"workbook"
# The column had Python values of several types, which were written as a workbook's are.
MIXED = b"mixed"

# The key for a JSON object with fields of `ReadOptions`.
OPTIONS = b"vicinal.options"

# The key that marks a column which the file itself gives as the rows' weights.
IS_WEIGHT = b"vicinal.weight"

# What follows a typed number that travels as text. 1.125 could be a thousand, but no locale reads 1.125e0 so.
TYPED_SUFFIX = "e0"

_MAX_OPTIONS_BYTES = 2**16


def origin_of(field: pa.Field) -> bytes | None:
    """Return a column's origin, or None if it has the type that the caller gave it."""
    return (field.metadata or {}).get(ORIGIN)


def number_as_text(number: float) -> str:
    """Write a typed number unambiguously, for a column that travels as text because its other cells are text."""
    if not math.isfinite(number):
        return repr(number)
    if number == int(number) and abs(number) < 2**63:
        return str(int(number))
    text = repr(number)
    return text if "e" in text else text + TYPED_SUFFIX


def as_written(cells: pa.Array, origin: bytes | None) -> pa.Array:
    """Return the cells for use as text, without the suffix that `number_as_text` gave to typed numbers."""
    if origin not in (FROM_WORKBOOK, MIXED) or cells.type not in (pa.string(), pa.large_string()):
        return cells
    # Arrow's compute module is slow to import, and the SDK imports this module when it starts.
    import pyarrow.compute as pc

    return pc.replace_substring_regex(cells, rf"^(-?[0-9]+\.[0-9]+){TYPED_SUFFIX}$", r"\1")


def options_of(field: pa.Field) -> ReadOptions:
    """Return a column's reading options. Raises ValueError, with a message for the caller, if they are invalid."""
    text = (field.metadata or {}).get(OPTIONS)
    return NO_OPTIONS if text is None else _parse_options(text)


@lru_cache(maxsize=32)
def _parse_options(text: bytes) -> ReadOptions:
    try:
        return ReadOptions(**json.loads(text[:_MAX_OPTIONS_BYTES]))
    except TypeError, json.JSONDecodeError, UnicodeError, RecursionError:
        raise ValueError(f"{OPTIONS.decode()} must be a JSON object with known options.") from None


def with_options(table: pa.Table, options: ReadOptions) -> pa.Table:
    """Return the table with these options on every column. Each one that is set overrides the column's own."""
    overrides = options.as_dict()
    if not overrides:
        return table

    # The columns of a wide table mostly have the same options.
    @lru_cache
    def overridden_json(column_options: ReadOptions) -> str:
        return json.dumps(replace(column_options, **overrides).as_dict())

    fields = []
    for field in table.schema:
        metadata = (field.metadata or {}) | {OPTIONS: overridden_json(options_of(field))}
        fields.append(field.with_metadata(metadata))
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))
