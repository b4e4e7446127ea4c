"""This module reads JSON Lines, or a JSON array of objects. Each object is a row, and an absent key is missing."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from vicinal.files.columns import to_sendable_table
from vicinal.files.database import connect_duckdb, fetch_tables, literal_path
from vicinal.files.options import File
from vicinal.wire.arrow import mixed_column

_READ_OPTIONS = {"records": "true", "hive_partitioning": False, "compression": "uncompressed"}
# With these, DuckDB looks at every object, and makes a column of every key, however many or rare the keys are.
_INFERENCE_OPTIONS = {"sample_size": -1, "map_inference_threshold": -1, "field_appearance_threshold": 0.0}

# The DuckDB type that leaves each value as its JSON text.
_RAW_JSON = "JSON"
# DuckDB infers these for values of several types, and for whole numbers that an int64 cannot hold.
_MIXED_TYPES = (_RAW_JSON, "UBIGINT", "HUGEINT")
# These are JSON's own scalar types, and lists of them.
_is_plain_type = re.compile(r"(BIGINT|DOUBLE|BOOLEAN|VARCHAR)(\[\])*").fullmatch


def read_json(path: Path, file: File, *, whole: bool) -> Iterator[pa.Table]:
    """Yield a JSON file as one table or, unless `whole`, in parts."""
    with connect_duckdb(file) as database:
        types = _choose_types(database, path)
        mixed_names = [name for name, type_name in types.items() if type_name == _RAW_JSON]
        relation = database.read_json(literal_path(path), columns=types, **_READ_OPTIONS)
        for table in fetch_tables(relation, whole=whole):
            for name in mixed_names:
                table = _decode_mixed_column(table, name)
            yield to_sendable_table(table)


def _choose_types(database: Any, path: Path) -> dict[str, str]:
    """Return the DuckDB type to read each column as, by the column's name."""
    inferred = database.read_json(literal_path(path), **_INFERENCE_OPTIONS, **_READ_OPTIONS)
    types = {}
    for name, inferred_type in zip(inferred.columns, map(str, inferred.types), strict=True):
        if inferred_type in _MIXED_TYPES:
            types[name] = _RAW_JSON
        elif _is_plain_type(inferred_type):
            types[name] = inferred_type
        else:
            # Dates stay text, or DuckDB would guess the order of their day and month.
            types[name] = "VARCHAR"
    return types


def _decode_mixed_column(table: pa.Table, name: str) -> pa.Table:
    """Replace a column of JSON texts with a column of the values that they stand for."""
    values = [json.loads(text) if text else text for text in table[name].to_pylist()]
    field, array = mixed_column(name, values)
    return table.set_column(table.column_names.index(name), field, array)
