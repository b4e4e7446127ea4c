"""A file that may not fit in memory is read in parts. This module says what a part is, and how large it may be."""

from typing import NamedTuple

import pyarrow as pa

from vicinal._warnings import DataWarning
from vicinal_formats import metadata
from vicinal_formats.format import ReadOptions

CELLS_PER_PART = 2**21


class RecordsPart(NamedTuple):
    """A run of a file's records, with what the reader noticed about them."""

    table: pa.Table
    # False if the file has no header, so that the table's names are made up.
    is_named: bool = True
    warnings: tuple[DataWarning, ...] = ()

    def with_options(self, options: ReadOptions) -> RecordsPart:
        """Return the part with options in its table's metadata, which tell the server how to read its text."""
        return self._replace(table=metadata.with_options(self.table, options))


def rows_per_part(cells_per_row: int) -> int:
    """Return how many rows go in one part. It is at least 1, however wide a row is."""
    return max(CELLS_PER_PART // cells_per_row, 1)
