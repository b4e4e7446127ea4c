"""The codec for the arrays of a Predict or Neighbors reply.

A reply has the form that its request's table had: plain rows, dense arrays or Arrow. Whatever the form, both ends see
an `Answer`, which is a dict of named arrays with one row for each query. In it, a label is its index in `classes`, and
a row that was declined has no valid index. An answer for a radius has `counts`, and its neighbours' arrays are flat.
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
_VALUES_IN_A_BYTE = 256


def write_answer(reply: Reply, form: Cells, answer: Answer, labels: Sequence[Any], loop: Loop = iter) -> None:
    """Write an answer into a reply, in the same form as the request's cells, `form`.

    `labels` has a classifier's classes, and is empty for any other model.
    """
    if isinstance(form, np.ndarray):
        _write_arrays(reply, answer, len(labels))
    elif not isinstance(form, list):
        _write_arrow(reply, answer, labels)
    elif isinstance(reply, api.PredictResponse):
        # One row's prediction takes this path, which is why it stands here and not in a function of its own.
        ids = answer.get("ids")
        optional_arrays = [(name, answer[name]) for name in _OPTIONAL_ARRAYS if name in answer]
        for row, value in loop(enumerate(answer["values"].tolist())):
            prediction = reply.predictions.add(**{name: array[row].tolist() for name, array in optional_arrays})
            if labels:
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
        # A declined row gets the index after the last class's. Many languages would take -1 for the last class.
        answer = answer | {"values": np.where(answer["rejected"], np.int32(class_count), answer["values"])}
        index_count += 1
    indices_fit_in_bytes = 0 < index_count <= _VALUES_IN_A_BYTE
    for name, array in answer.items():
        if array.dtype == bool or (indices_fit_in_bytes and name in _LABEL_ARRAYS):
            array = array.astype(np.uint8)
        write_array(getattr(reply.arrays, name), array)


def _write_arrow(reply: Reply, answer: Answer, labels: Sequence[Any]) -> None:
    columns = {name: _to_arrow(array, labels if name in _LABEL_ARRAYS else ()) for name, array in answer.items()}
    if "counts" in answer:
        offsets = pa.array(np.cumsum([0, *answer["counts"]]), pa.int32())
        for name in _NEIGHBOR_ARRAYS:
            if name in columns:
                columns[name] = pa.ListArray.from_arrays(offsets, columns[name])
    reply.arrow = write_ipc(pa.table(columns))


def _to_arrow(array: Any, labels: Sequence[Any]) -> pa.Array:
    """Convert one array. Class indices become a dictionary of the labels, and a matrix's rows become lists."""
    if isinstance(array, pa.Array):
        return array
    flat = pa.array(array.ravel(), pa.large_string() if array.dtype == object else None)
    if labels:
        has_declined_rows = array.min(initial=0) < 0
        if has_declined_rows:
            flat = pa.array(array, mask=array < 0)
        flat = pa.DictionaryArray.from_arrays(flat, pa.array(labels), safe=False)
    return flat if array.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, array.shape[1])


def _write_neighbor_rows(
    reply: api.NeighborsResponse, answer: Answer, query_count: int, labels: Sequence[Any], loop: Loop
) -> None:
    counts = answer["counts"].tolist() if "counts" in answer else [answer["ids"].shape[1]] * query_count
    ids, distances, targets = (np.ravel(answer.get(name, ())) for name in _NEIGHBOR_ARRAYS)
    bounds = pairwise(accumulate(counts, initial=0))
    for query, (start, stop) in loop(enumerate(bounds)):
        neighbors = reply.neighbors.add(distances=distances[start:stop].tolist())
        neighbors.truncated = "truncated" in answer and bool(answer["truncated"][query])
        write_scalars(neighbors.ids, ids[start:stop].tolist())
        query_targets = targets[start:stop].tolist()
        if labels:
            query_targets = [labels[index] for index in query_targets]
        write_scalars(neighbors.targets, query_targets)


def read_classes(reply: Reply) -> tuple[Array | None, dict[Any, int]]:
    """Return a reply's labels, or None if it has none, and each label's index. Both are shared, and read-only."""
    return _parse_classes(reply.classes.SerializeToString())


@lru_cache(maxsize=64)
def _parse_classes(serialized: bytes) -> tuple[Array | None, dict[Any, int]]:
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
        # One row's prediction takes this path, which is why it stands here and not in a function of its own.
        rows = reply.predictions[:]
        if rows:
            values = [read_value(row.value) for row in rows]
            if class_indices:
                # A declined row has no label, and its index is never used.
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
    queries = reply.neighbors[:]
    shape = (len(queries), -1)
    answer = {
        "ids": typed_array([read_value(id) for neighbors in queries for id in neighbors.ids]).reshape(shape),
        "distances": np.array([neighbors.distances[:] for neighbors in queries]),
    }
    targets = [read_value(target) for neighbors in queries for target in neighbors.targets]
    if targets:
        if class_indices:
            targets = [class_indices[target] for target in targets]
        answer["targets"] = np.array(targets).reshape(shape)
    return answer


def _read_arrow(reply: Reply) -> Answer:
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
