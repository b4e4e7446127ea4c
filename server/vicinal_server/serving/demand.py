"""What a call asks of a model, as far as that decides its cost. It is read from a request without decoding the rows."""

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from vicinal.v1 import table_pb2
from vicinal.wire.arrow import declared_rows

# No call of more rows runs on the event loop.
QUICK_ROWS = 256

# Taking Arrow out of its message copies it, which is not worth doing for a large one.
_PEEKED_BYTES = 2**20


class Demand(NamedTuple):
    """Calls with equal demands on one model cost about the same."""

    # The method, the table's form, and the options that change the work.
    kind: Hashable
    # Both are rounded up to a power of two. `size` is the message's bytes.
    rows: int
    size: int
    # False if the cost depends much on the rows' values, as it does for a radius.
    is_steady: bool


def rounded_up(number: int) -> int:
    return 1 << (max(number, 1) - 1).bit_length()


@lru_cache(maxsize=1024)
def demand_of(kind: Hashable, rows: int, size: int, is_steady: bool = True) -> Demand:
    return Demand(kind, rounded_up(rows), rounded_up(size), is_steady)


def form_and_rows(table: table_pb2.Table, size: int) -> tuple[str, int]:
    """A table's form and its number of rows, in a message of `size` bytes."""
    if shape := table.matrix.shape:
        return "matrix", shape[0]
    if rows := len(table.rows):
        return "rows", rows
    counted = declared_rows(table.arrow) if size <= _PEEKED_BYTES else None
    # Uncounted, it is taken for a batch whose rows are in proportion to its bytes.
    return ("arrow", counted) if counted is not None else ("uncounted arrow", QUICK_ROWS + size)
