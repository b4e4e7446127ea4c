"""This module reads Parquet and JSON, whose values come with their types."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from vicinal.files.delimited import CELLS_IN_A_PART, connect_duckdb, fetch_tables, literal_path
from vicinal.files.options import File
from vicinal.wire.arrow import mixed_column, table_of, to_sendable

_PARQUET_BUFFER_BYTES = 2**20
# pandas stores an index that has no name in columns whose names start like this.
_PANDAS_INDEX_PREFIX = "__index_level_"

# The types that DuckDB infers for JSON, and that are kept.
_is_plain_json_type = re.compile(r"(BIGINT|DOUBLE|BOOLEAN|VARCHAR)(\[\])*").fullmatch
# Those for values of several types, and for whole numbers that need more than 64 bits.
_MIXED_JSON_TYPES = ("JSON", "UBIGINT", "HUGEINT")


def read_parquet(path: Path, whole: bool) -> Iterator[pa.Table]:
    """Yield a Parquet file as one table or, unless `whole`, in parts."""
    import pyarrow.parquet

    with path.open("rb") as file:
        buffer_size = 0 if whole else _PARQUET_BUFFER_BYTES
        source = pyarrow.parquet.ParquetFile(file, buffer_size=buffer_size, pre_buffer=whole)
        if whole or not source.metadata.num_rows:
            yield _to_sendable_table(source.read())
        else:
            for batch in source.iter_batches(max(CELLS_IN_A_PART // len(source.schema_arrow), 1)):
                yield _to_sendable_table(pa.table(batch))


def read_json(path: Path, file: File, whole: bool) -> Iterator[pa.Table]:
    """Yield JSON Lines, or a JSON array of objects, as one table or in parts. An absent key is a missing value."""
    with connect_duckdb(file) as database:
        options = {"records": "true", "hive_partitioning": False, "compression": "uncompressed"}
        inferred = database.read_json(
            literal_path(path), sample_size=-1, map_inference_threshold=-1, field_appearance_threshold=0.0, **options
        )
        inferred_types = zip(inferred.columns, map(str, inferred.types), strict=True)
        types = {name: _type_to_read(type_name) for name, type_name in inferred_types}
        mixed_names = [name for name, type_name in types.items() if type_name == "JSON"]
        for table in fetch_tables(database.read_json(literal_path(path), columns=types, **options), whole):
            for name in mixed_names:
                values = [json.loads(text) if text else text for text in table[name].to_pylist()]
                field, array = mixed_column(name, values)
                table = table.set_column(table.column_names.index(name), field, array)
            yield _to_sendable_table(table)


def as_integers_if_whole(numbers: pa.Array) -> pa.Array:
    """Return floats as integers if they are all whole.

    Spreadsheets and ARFF store 7 as they do 7.5. As a label or an id, it must be the integer that it shows.
    """
    try:
        return numbers.cast(pa.int64())
    except pa.ArrowInvalid:
        return numbers


def _type_to_read(inferred_type: str) -> str:
    """Return the DuckDB type to read a JSON column as. Dates stay text, or DuckDB would guess their order."""
    if inferred_type in _MIXED_JSON_TYPES:
        return "JSON"
    return inferred_type if _is_plain_json_type(inferred_type) else "VARCHAR"


def _to_sendable_table(table: pa.Table) -> pa.Table:
    columns = zip(table.schema, table.columns, strict=True)
    return table_of(
        [to_sendable(field, array) for field, array in columns if not field.name.startswith(_PANDAS_INDEX_PREFIX)]
    )
