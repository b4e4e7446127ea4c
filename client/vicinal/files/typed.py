"""Parquet and JSON, whose values come with their types."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from vicinal.files.delimited import CELLS_IN_A_PART, duck, in_parts, literal
from vicinal.files.options import File
from vicinal.wire.arrow import mixed_column, sendable, table_of

_PLAIN_JSON = re.compile(r"(BIGINT|DOUBLE|BOOLEAN|VARCHAR)(\[\])*").fullmatch
# Values of several types, or whole numbers that need more than 64 bits.
_MIXED_JSON = ("JSON", "UBIGINT", "HUGEINT")


def _sendable(table: pa.Table) -> pa.Table:
    columns = zip(table.schema, table.columns, strict=True)
    return table_of([sendable(*column) for column in columns if not column[0].name.startswith("__index_level_")])


def parquet(path: Path, whole: bool) -> Iterator[pa.Table]:
    import pyarrow.parquet

    with path.open("rb") as file:
        source = pyarrow.parquet.ParquetFile(file, buffer_size=0 if whole else 2**20, pre_buffer=whole)
        if whole or not source.metadata.num_rows:
            yield _sendable(source.read())
        else:
            for batch in source.iter_batches(max(CELLS_IN_A_PART // len(source.schema_arrow), 1)):
                yield _sendable(pa.table(batch))


def json_lines(path: Path, file: File, whole: bool) -> Iterator[pa.Table]:
    """An absent key is a missing value. Dates stay text, or DuckDB would guess their order."""
    with duck(file) as database:
        options = {"records": "true", "hive_partitioning": False, "compression": "uncompressed"}
        found = database.read_json(
            literal(path), sample_size=-1, map_inference_threshold=-1, field_appearance_threshold=0.0, **options
        )
        kinds = dict(zip(found.columns, map(str, found.types), strict=True))
        mixed = [name for name, kind in kinds.items() if kind in _MIXED_JSON]
        read_as = {name: kind if _PLAIN_JSON(kind) else "VARCHAR" for name, kind in kinds.items()}
        read_as |= dict.fromkeys(mixed, "JSON")
        for table in in_parts(database.read_json(literal(path), columns=read_as, **options), whole):
            for name in mixed:
                values = [text and json.loads(text) for text in table[name].to_pylist()]
                table = table.set_column(table.column_names.index(name), *mixed_column(name, values))
            yield _sendable(table)


def as_integers_if_whole(numbers: pa.Array) -> pa.Array:
    """Spreadsheets and ARFF store 7 as they do 7.5. As a label or an id, it must be the integer that it shows."""
    try:
        return numbers.cast(pa.int64())
    except pa.ArrowInvalid:
        return numbers
