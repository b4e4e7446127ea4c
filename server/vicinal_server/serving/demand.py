"""A call's demand: what it asks of a model, as far as that decides its cost.

It is read from a request without decoding the rows, so that the scheduler can choose a thread before any work is done.
"""

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from vicinal.v1 import table_pb2
from vicinal.wire.arrow import declared_rows

# No call of more rows runs on the event loop.
MAX_EVENT_LOOP_ROWS = 256

# Taking Arrow data out of its message copies it, which is not worth doing for a larger one.
_MAX_PEEKED_BYTES = 2**20


class Demand(NamedTuple):
    """A key under which a model's costs are recorded. Calls with equal demands on one model cost about the same."""

    # The method, the table's form, and the options that change the work.
    kind: Hashable
    # Both are rounded up to a power of two. `size` is the message's bytes.
    rows: int
    size: int
    # False if the cost depends much on the rows' values, as it does for a radius.
    is_predictable: bool


def next_power_of_two(number: int) -> int:
    """Return the smallest power of two that is at least `number`."""
    return 1 << (max(number, 1) - 1).bit_length()


@lru_cache(maxsize=1024)
def demand_of(kind: Hashable, rows: int, size: int, is_predictable: bool = True) -> Demand:
    """Return the demand of a call with so many rows, in a message of `size` bytes."""
    return Demand(kind, next_power_of_two(rows), next_power_of_two(size), is_predictable)


def form_and_rows(table: table_pb2.Table, size: int) -> tuple[str, int]:
    """Return a name for a table's form, and its number of rows. Its message has `size` bytes."""
    if shape := table.matrix.shape:
        return "matrix", shape[0]
    if rows := len(table.rows):
        return "rows", rows
    arrow_rows = declared_rows(table.arrow) if size <= _MAX_PEEKED_BYTES else None
    if arrow_rows is None:
        # It is taken for a batch whose rows are in proportion to its bytes.
        return "uncounted arrow", MAX_EVENT_LOOP_ROWS + size
    return "arrow", arrow_rows
