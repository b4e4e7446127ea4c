"""This module reads Parquet, whose columns come with their names and types."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from vicinal.files.columns import to_sendable_table
from vicinal.files.parts import rows_per_part

# Reading in parts goes through a buffer of this size, so that a large row group is never in memory at once.
_BUFFER_BYTES = 2**20
_UNBUFFERED = 0


def read_parquet(path: Path, *, whole: bool) -> Iterator[pa.Table]:
    """Yield a Parquet file as one table or, unless `whole`, in parts."""
    import pyarrow.parquet

    with path.open("rb") as file:
        buffer_size = _UNBUFFERED if whole else _BUFFER_BYTES
        source = pyarrow.parquet.ParquetFile(file, buffer_size=buffer_size, pre_buffer=whole)
        # A file with no rows has no batches, but must still give one table with its columns.
        if whole or source.metadata.num_rows == 0:
            yield to_sendable_table(source.read())
            return
        for batch in source.iter_batches(rows_per_part(len(source.schema_arrow))):
            yield to_sendable_table(pa.table(batch))
