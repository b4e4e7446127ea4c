"""The form of a handler whose call one loaded model answers, and what such handlers share."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

from vicinal.wire.tables import read_table
from vicinal_models.compute.pacing import with_checkpoints
from vicinal_models.core.table import RawTable
from vicinal_server.serving.demand import Demand
from vicinal_server.serving.loaded_model import LoadedModel

# Row numbers in errors stay within a signed 32-bit integer, whatever `first_row` a caller sends.
_FIRST_ROW_MASK = 2**31 - 1


class ModelRpc(NamedTuple):
    """A handler in three steps, so that a server can choose the thread once it knows the model and the likely cost.

    No step may wait for SQL, since each may run on the event loop.
    """

    # Returns a request's model reference, and the registry's revision at or after which to resolve it.
    ref_of: Callable[[Any], tuple[str, int]]
    # Returns what a request asks of its model. It also takes the request's size in bytes.
    demand: Callable[[Any, int], Demand]
    # Returns the reply, which may be shared with other calls and must not be changed. If this is stopped at a
    # checkpoint on the event loop, it runs again on a thread.
    answer: Callable[[Any, LoadedModel], Any]


# The `ref_of` for Vicinal's own requests.
ref_and_revision = attrgetter("ref", "min_revision")


def read_raw_table(request: Any) -> RawTable:
    """Return the rows of a request that has a `table` and a `first_row`."""
    first_row = request.first_row & _FIRST_ROW_MASK
    names, cells = read_table(request.table, first_row, with_checkpoints)
    return RawTable(names, cells, first_row)
