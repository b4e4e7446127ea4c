"""The arrays of a Predict or Neighbors reply, in the form that its request had.

Both ends see an answer as named arrays with one row per query. In it, a label is its place in `classes`,
and a declined row has no valid place.
An answer for a radius has `counts`, and its neighbours' arrays are flat.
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

LABELLED = ("values", "targets")
PER_NEIGHBOUR = ("ids", "distances", "targets")
# Besides `values` and `ids`. In plain rows, each is a field of the row's Prediction.
_PER_PREDICTION = ("probabilities", "risk", "rejected", "lower", "upper", "log_likelihoods", "log_evidence")


def write_answer(reply: Reply, form: Cells, answer: Answer, labels: Sequence[Any], loop: Loop = iter) -> None:
    if isinstance(form, np.ndarray):
        if "rejected" in answer:
            # Not -1, which many languages would take for the last class.
            answer = answer | {"values": np.where(answer["rejected"], np.int32(len(labels)), answer["values"])}
        places = len(labels) + ("rejected" in answer)
        for name, array in answer.items():
            write_array(getattr(reply.arrays, name), _narrowed(array, places if name in LABELLED else 0))
    elif not isinstance(form, list):
        columns = {name: _to_arrow(array, labels if name in LABELLED else ()) for name, array in answer.items()}
        if "counts" in answer:
            ends = pa.array(np.cumsum([0, *answer["counts"]]), pa.int32())
            columns |= {
                name: pa.ListArray.from_arrays(ends, columns[name]) for name in PER_NEIGHBOUR if name in columns
            }
        reply.arrow = write_ipc(pa.table(columns))
    elif isinstance(reply, api.PredictResponse):
        ids = answer.get("ids")
        others = [(name, answer[name]) for name in _PER_PREDICTION if name in answer]
        for row, value in loop(enumerate(answer["values"].tolist())):
            prediction = reply.predictions.add(**{name: each[row].tolist() for name, each in others})
            write_scalar(prediction.value, value if not labels else labels[value] if value >= 0 else None)
            if ids is not None:
                write_scalar(prediction.id, ids[row])
    else:
        counts = answer["counts"].tolist() if "counts" in answer else [answer["ids"].shape[1]] * len(form)
        ids, distances, targets = (np.ravel(answer.get(name, ())) for name in PER_NEIGHBOUR)
        for query, (start, stop) in loop(enumerate(pairwise(accumulate(counts, initial=0)))):
            found = reply.neighbors.add(distances=distances[start:stop].tolist())
            found.truncated = "truncated" in answer and bool(answer["truncated"][query])
            write_scalars(found.ids, ids[start:stop].tolist())
            own = targets[start:stop].tolist()
            write_scalars(found.targets, [labels[target] for target in own] if labels else own)


def _narrowed(array: Array, classes: int) -> Array:
    return array.astype(np.uint8) if array.dtype == bool or 0 < classes <= 256 else array


def _to_arrow(array: Any, labels: Sequence[Any]) -> pa.Array:
    if isinstance(array, pa.Array):
        return array
    flat = pa.array(array.ravel(), pa.large_string() if array.dtype == object else None)
    if labels:
        if array.min(initial=0) < 0:
            flat = pa.array(array, mask=array < 0)
        flat = pa.DictionaryArray.from_arrays(flat, pa.array(labels), safe=False)
    return flat if array.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, array.shape[1])


def read_classes(reply: Reply) -> tuple[Array | None, dict[Any, int]]:
    """The labels, which are shared and read-only, and each one's place."""
    return _classes(reply.classes.SerializeToString())


@lru_cache(maxsize=64)
def _classes(serialized: bytes) -> tuple[Array | None, dict[Any, int]]:
    labels = [read_value(label) for label in table_pb2.ValueList.FromString(serialized).values]
    if not labels:
        return None, {}
    classes = typed_array(labels)
    classes.flags.writeable = False
    return classes, {label: place for place, label in enumerate(labels)}


def typed_array(values: list[Any]) -> Array:
    kinds = set(map(type, values))
    return np.array(values, None if len(kinds) == 1 and kinds <= {bool, int, float} else object)


def read_answer(reply: Reply, places: dict[Any, int]) -> Answer:
    """The SDK asks for a radius, or for stored rows, in Arrow only."""
    if isinstance(reply, api.PredictResponse) and (rows := reply.predictions[:]):
        values = [read_value(row.value) for row in rows]
        answer = {"values": np.array([places.get(value, 0) for value in values] if places else values)}
        for field, _ in rows[0].ListFields():
            if (name := field.name) in _PER_PREDICTION:
                answer[name] = np.array([getattr(row, name) for row in rows])
        if rows[0].HasField("id"):
            answer["ids"] = typed_array([read_value(row.id) for row in rows])
        return answer
    if isinstance(reply, api.NeighborsResponse) and (lists := reply.neighbors[:]):
        targets = [read_value(target) for found in lists for target in found.targets]
        shape = (len(lists), -1)
        answer = {
            "ids": typed_array([read_value(id) for found in lists for id in found.ids]).reshape(shape),
            "distances": np.array([found.distances[:] for found in lists]),
        }
        if targets:
            answer["targets"] = np.array([places[target] for target in targets] if places else targets).reshape(shape)
        return answer
    if reply.HasField("arrays"):
        return {field.name: read_array(array) for field, array in reply.arrays.ListFields()}
    table = pa.ipc.open_stream(reply.arrow).read_all()
    answer = {name: _from_arrow(table[name].combine_chunks(), name in LABELLED) for name in table.column_names}
    if isinstance(reply, api.NeighborsResponse) and reply.HasField("rows"):
        stored = np.array(pa.ipc.open_stream(reply.rows.arrow).read_all().to_pylist(), object)
        answer["rows"] = stored.reshape(answer["ids"].shape)
    return answer


def _from_arrow(array: pa.Array, labelled: bool) -> Array:
    if pa.types.is_fixed_size_list(array.type):
        return _from_arrow(array.values, labelled).reshape(len(array), array.type.list_size)
    if pa.types.is_list(array.type):
        return _from_arrow(array.values, labelled)
    if pa.types.is_dictionary(array.type):
        array = array.indices.fill_null(0) if labelled else array.dictionary_decode()
    if array.null_count:
        return np.array(array.to_pylist(), object)
    return array.to_numpy(zero_copy_only=False)
