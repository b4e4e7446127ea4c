"""This module writes and reads the arrays of a Predict or Neighbors reply.

A reply has the form that its request's table had: plain rows, dense arrays or Arrow. Whatever the form, both ends see
an `Answer`, which is a dict of named arrays with one row for each query. In it, a label is its index in `classes`, and
a rejected row has no valid index. In the answer to a search by radius, the neighbours' arrays are flat, and `counts`
says how many of their entries belong to each query.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from vicinal.v1 import model_service_pb2 as api
from vicinal.v1 import table_pb2
from vicinal.wire.arrow import write_ipc
from vicinal.wire.tables import Cells, Loop
from vicinal.wire.values import Array, read_array, read_value, write_array, write_scalar, write_scalars

Answer = dict[str, Any]
Reply = api.PredictResponse | api.NeighborsResponse

# The arrays that hold class indices, if the model is a classifier.
_LABEL_ARRAYS = ("values", "targets")
_NEIGHBOR_ARRAYS = ("ids", "distances", "targets")
# The arrays of a prediction besides `values` and `ids`. In plain rows, each is a field of the row's `Prediction`.
_OPTIONAL_ARRAYS = ("probabilities", "risk", "rejected", "lower", "upper", "log_likelihoods", "log_evidence")
_UINT8_VALUE_COUNT = 256


def write_answer(reply: Reply, form: Cells, answer: Answer, labels: Sequence[Any], loop: Loop = iter) -> None:
    """Write an answer into a reply, in the same form as the request's cells, `form`.

    `labels` has a classifier's classes, and is empty for any other model.
    """
    if isinstance(form, np.ndarray):
        _write_arrays(reply, answer, len(labels))
    elif not isinstance(form, list):
        _write_arrow(reply, answer, labels)
    elif isinstance(reply, api.PredictResponse):
        # Plain rows are written here, and not in a function of their own, to spare a one-row Predict the call.
        ids = answer.get("ids")
        optional_arrays = [(name, answer[name]) for name in _OPTIONAL_ARRAYS if name in answer]
        for row, value in loop(enumerate(answer["values"].tolist())):
            prediction = reply.predictions.add(**{name: array[row].tolist() for name, array in optional_arrays})
            if labels:
                # A rejected row has a negative index.
                value = labels[value] if value >= 0 else None
            write_scalar(prediction.value, value)
            if ids is not None:
                write_scalar(prediction.id, ids[row])
    else:
        _write_neighbor_rows(reply, answer, len(form), labels, loop)


def _write_arrays(reply: Reply, answer: Answer, class_count: int) -> None:
    """Write dense arrays. Booleans go as bytes, and so do class indices wherever they fit."""
    index_count = class_count
    if "rejected" in answer:
        # A rejected row gets the index after the last class's. Many languages would take -1 for the last class.
        values = np.where(answer["rejected"], np.int32(class_count), answer["values"])
        answer = answer | {"values": values}
        index_count += 1
    indices_fit_in_bytes = 0 < index_count <= _UINT8_VALUE_COUNT
    for name, array in answer.items():
        if array.dtype == bool or (indices_fit_in_bytes and name in _LABEL_ARRAYS):
            array = array.astype(np.uint8)
        write_array(getattr(reply.arrays, name), array)


def _write_arrow(reply: Reply, answer: Answer, labels: Sequence[Any]) -> None:
    """Write an Arrow table that has a column for each array, and a row for each query."""
    columns = {}
    for name, array in answer.items():
        holds_labels = name in _LABEL_ARRAYS and len(labels) > 0
        columns[name] = _to_arrow(array, labels if holds_labels else None)
    if "counts" in answer:
        offsets = pa.array(np.cumsum([0, *answer["counts"]]), pa.int32())
        for name in _NEIGHBOR_ARRAYS:
            if name in columns:
                columns[name] = pa.ListArray.from_arrays(offsets, columns[name])
    reply.arrow = write_ipc(pa.table(columns))


def _to_arrow(array: Any, labels: Sequence[Any] | None) -> pa.Array:
    """Convert one array. With `labels`, it is dictionary-encoded. A matrix's rows become lists."""
    if isinstance(array, pa.Array):
        return array
    data_type = pa.large_string() if array.dtype == object else None
    flat = pa.array(array.ravel(), data_type)
    if labels is not None:
        has_rejected_rows = array.min(initial=0) < 0
        if has_rejected_rows:
            flat = pa.array(array, mask=array < 0)
        flat = pa.DictionaryArray.from_arrays(flat, pa.array(labels), safe=False)
    return flat if array.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, array.shape[1])


def _write_neighbor_rows(
    reply: api.NeighborsResponse, answer: Answer, query_count: int, labels: Sequence[Any], loop: Loop
) -> None:
    """Write one message for each query, which lists its neighbours."""
    if "counts" in answer:
        counts = answer["counts"].tolist()
    else:
        k = answer["ids"].shape[1]
        counts = [k] * query_count
    ids = np.ravel(answer["ids"])
    distances = np.ravel(answer["distances"])
    targets = np.ravel(answer["targets"]) if "targets" in answer else None
    bounds = pairwise(accumulate(counts, initial=0))
    for query, (start, stop) in loop(enumerate(bounds)):
        neighbors = reply.neighbors.add(distances=distances[start:stop].tolist())
        neighbors.truncated = "truncated" in answer and bool(answer["truncated"][query])
        write_scalars(neighbors.ids, ids[start:stop].tolist())
        if targets is not None:
            query_targets = targets[start:stop].tolist()
            if labels:
                query_targets = [labels[index] for index in query_targets]
            write_scalars(neighbors.targets, query_targets)


def read_classes(reply: Reply) -> tuple[Array | None, dict[Any, int]]:
    """Return a reply's labels, or None if it has none, and each label's index. Both are shared, and read-only."""
    return _parse_classes(reply.classes.SerializeToString())


@lru_cache(maxsize=64)
def _parse_classes(serialized: bytes) -> tuple[Array | None, dict[Any, int]]:
    """Decode a list of labels. Every reply from one model has the same list, so the result is cached by its bytes."""
    labels = [read_value(label) for label in table_pb2.ValueList.FromString(serialized).values]
    if not labels:
        return None, {}
    classes = typed_array(labels)
    classes.flags.writeable = False
    return classes, {label: index for index, label in enumerate(labels)}


def typed_array(values: list[Any]) -> Array:
    """Return an array of booleans, integers or floats if the values all have that one type, and else of objects."""
    types = set(map(type, values))
    is_numeric = len(types) == 1 and types <= {bool, int, float}
    return np.array(values, None if is_numeric else object)


def read_answer(reply: Reply, class_indices: dict[Any, int]) -> Answer:
    """Read the answer in a reply of any form.

    An answer for a radius, or with stored rows, is read only from Arrow, which is how the SDK asks for those.
    """
    if isinstance(reply, api.PredictResponse):
        # Plain rows are read here, and not in a function of their own, to spare a one-row Predict the call.
        rows = reply.predictions[:]
        if rows:
            values = [read_value(row.value) for row in rows]
            if class_indices:
                # A rejected row has no label, and its index is never used.
                values = [class_indices.get(value, 0) for value in values]
            answer = {"values": np.array(values)}
            for field, _ in rows[0].ListFields():
                name = field.name
                if name in _OPTIONAL_ARRAYS:
                    answer[name] = np.array([getattr(row, name) for row in rows])
            if rows[0].HasField("id"):
                answer["ids"] = typed_array([read_value(row.id) for row in rows])
            return answer
    elif reply.neighbors:
        return _read_neighbor_rows(reply, class_indices)
    if reply.HasField("arrays"):
        return {field.name: read_array(array) for field, array in reply.arrays.ListFields()}
    return _read_arrow(reply)


def _read_neighbor_rows(reply: api.NeighborsResponse, class_indices: dict[Any, int]) -> Answer:
    """Read neighbours from plain rows. Each query has the same number of them."""
    queries = reply.neighbors[:]
    shape = (len(queries), -1)
    ids = [read_value(row_id) for neighbors in queries for row_id in neighbors.ids]
    answer = {
        "ids": typed_array(ids).reshape(shape),
        "distances": np.array([neighbors.distances[:] for neighbors in queries]),
    }
    targets = [read_value(target) for neighbors in queries for target in neighbors.targets]
    if targets:
        if class_indices:
            targets = [class_indices[target] for target in targets]
        answer["targets"] = np.array(targets).reshape(shape)
    return answer


def _read_arrow(reply: Reply) -> Answer:
    """Read an answer from Arrow, with the neighbours' stored rows as dicts if the reply has them."""
    table = pa.ipc.open_stream(reply.arrow).read_all()
    answer = {name: _from_arrow(table[name].combine_chunks(), name in _LABEL_ARRAYS) for name in table.column_names}
    if isinstance(reply, api.NeighborsResponse) and reply.HasField("rows"):
        stored_rows = pa.ipc.open_stream(reply.rows.arrow).read_all().to_pylist()
        answer["rows"] = np.array(stored_rows, object).reshape(answer["ids"].shape)
    return answer


def _from_arrow(array: pa.Array, holds_labels: bool) -> Array:
    """Convert one column. Labels become class indices, and lists of different lengths become one flat array."""
    if pa.types.is_fixed_size_list(array.type):
        return _from_arrow(array.values, holds_labels).reshape(len(array), array.type.list_size)
    if pa.types.is_list(array.type):
        return _from_arrow(array.values, holds_labels)
    if pa.types.is_dictionary(array.type):
        array = array.indices.fill_null(0) if holds_labels else array.dictionary_decode()
    if array.null_count:
        return np.array(array.to_pylist(), object)
    return array.to_numpy(zero_copy_only=False)
