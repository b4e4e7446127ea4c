"""This module sends a Predict or Neighbors query, in parts if its table is large, and joins the replies."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vicinal._cancellation import Cancellation, cancellable
from vicinal._data import InputTable
from vicinal._parts import first_part, smaller_part_size, split_into_parts
from vicinal._progress import progress_bar
from vicinal._records import to_warning
from vicinal._warnings import DataWarning, merge_warnings
from vicinal.errors import InvalidArgument, ResourceExhausted
from vicinal.wire.answers import Answer, Reply, read_answer, read_classes
from vicinal.wire.tables import Cells
from vicinal.wire.values import Array

# Sends one part of a table, as `send_part(ref, cells, first_row)`.
SendPart = Callable[[str, Cells, int], Reply]

# The first part is small: its reply tells which version answers, and how large one row's answer is.
_FIRST_PART_ROWS = 800
_TARGET_REPLY_BYTES = 8 * 2**20
_PARTS_IN_FLIGHT = 2


class QueryResult(NamedTuple):
    """The decoded content of one Predict or Neighbors reply, or of several that were joined."""

    arrays: Answer
    classes: Array | None
    version: int
    warnings: list[DataWarning]
    pandas_index: Any = None

    def with_input(self, source: InputTable) -> QueryResult:
        """Return the result with what only the SDK knows of the rows: their pandas index, and a file's warnings."""
        if source.pandas_index is None and not source.warnings:
            return self
        return self._replace(warnings=[*source.warnings, *self.warnings], pandas_index=source.pandas_index)


def decode_reply(reply: Reply) -> QueryResult:
    classes, class_indices = read_classes(reply)
    warnings = [to_warning(warning) for warning in reply.warnings]
    return QueryResult(read_answer(reply, class_indices), classes, reply.version, warnings)


def query_in_parts(send_part: SendPart, ref: str, source: InputTable) -> QueryResult:
    """Send each part of a table, and return the joined result. One version answers all the parts."""
    cells = source.cells
    # Plain rows are always few.
    is_small = isinstance(cells, list) or len(cells) == 1
    head = cells if is_small else first_part(cells[:_FIRST_PART_ROWS])
    # If the server finds the first part too large, ever fewer rows are tried.
    while True:
        try:
            reply = send_part(ref, head, 0)
            break
        except ResourceExhausted:
            if len(head) <= 1:
                raise
            head = head[: smaller_part_size(len(head))]
        except InvalidArgument as error:
            if error.column is not None and error.column in source.ragged_keys:
                raise source.ragged_error(error.column) from None
            raise
    result = decode_reply(reply)
    # The arrays that are read from plain rows are new. Any others are views of the reply, and are copied.
    if isinstance(cells, list) and head is cells:
        return result
    if len(head) == len(cells):
        return result._replace(arrays=_concatenate([result]))

    max_rows = max(1, _TARGET_REPLY_BYTES * len(head) // reply.ByteSize())
    is_by_radius = "counts" in result.arrays
    if is_by_radius or len(head) < _FIRST_PART_ROWS:
        # Answers for a radius vary in size, and the server limits them by the most that they could have.
        max_rows = min(max_rows, len(head))
    remaining_parts = list(split_into_parts(cells, len(head), max_rows))
    results = [result, *_send_concurrently(send_part, f"{reply.name}:{reply.version}", remaining_parts)]
    warnings = merge_warnings(warning for part in results for warning in part.warnings)
    return QueryResult(_concatenate(results), result.classes, result.version, warnings)


def _send_concurrently(send_part: SendPart, pinned_ref: str, parts: list[tuple[int, Cells]]) -> list[QueryResult]:
    """Send the parts that follow the first, a few at a time, and return their results in order."""
    # If one part fails, or the caller gives up, the parts in flight are cancelled rather than awaited.
    cancellation = Cancellation()

    def query_part(part: tuple[int, Cells]) -> QueryResult:
        first_row, cells = part
        return decode_reply(cancellation.run(partial(send_part, pinned_ref, cells, first_row)))

    results = []
    with (
        ThreadPoolExecutor(_PARTS_IN_FLIGHT) as pool,
        cancellable(cancellation.cancel),
        progress_bar(f"Asking {pinned_ref}") as show_progress,
    ):
        map_parts = pool.map if len(parts) > 1 else map
        for result in map_parts(query_part, parts):
            results.append(result)
            show_progress((1 + len(results)) / (1 + len(parts)))
    return results


def _concatenate(results: list[QueryResult]) -> Answer:
    """Join the results' arrays. A reply's arrays are read-only views, and these are copies that the caller owns."""
    joined = {}
    for name in results[0].arrays:
        arrays = [result.arrays[name] for result in results]
        if name == "ids" and all(array.dtype.kind == "i" for array in arrays):
            # Whatever type of integer a reply has, the caller gets int64.
            joined[name] = np.concatenate(arrays, dtype=np.int64)
        else:
            joined[name] = np.concatenate(arrays)
    return joined
