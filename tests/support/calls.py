"""Raw calls that can be abandoned, and a way to see that a server has stopped working on them."""

import time

import numpy as np
import psutil
import pyarrow as pa
from google.protobuf.message_factory import GetMessageClass

from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import write_table
from vicinal_server.open_inference.protocol import INFERENCE

_WINDOW_SECONDS = 0.2


def method(channel, name):
    """A function that starts a call with one request, and returns it without waiting."""
    service = "inference.GRPCInferenceService" if name == "ModelInfer" else "vicinal.v1.ModelService"
    path = f"/{service}/{name}"

    def start(request, timeout=None):
        data = request.SerializeToString()
        if name == "PredictStream":
            return channel.stream_stream(path)(iter([data]), timeout)
        if name == "Evaluate":
            return channel.stream_unary(path).future(iter([data]), timeout)
        return channel.unary_unary(path).future(data, timeout)

    return start


def tensors(name, matrix):
    kind = GetMessageClass(INFERENCE.methods_by_name["ModelInfer"].input_type)
    tensor = {"name": "rows", "datatype": "FP64", "shape": matrix.shape}
    return kind(model_name=name, inputs=[tensor], raw_input_contents=[matrix.tobytes()])


def evaluation(ref, matrix):
    """For a model that was trained on a matrix, and whose label says whether the first column is positive."""
    columns = {f"x{place}": np.ascontiguousarray(column) for place, column in enumerate(matrix.T)}
    table, request = pa.table(columns | {"y": matrix[:, 0] > 0}), api.EvaluateRequest(ref=ref, target="y")
    write_table(request.table, tuple(table.column_names), table)
    return request


def processor_seconds(server):
    return sum(psutil.Process(server.process.pid).cpu_times()[:2])


def seconds_until_idle(server, most_seconds=30):
    """How long it is until a window begins in which the server uses next to no processor time."""
    started, samples = time.perf_counter(), []
    while time.perf_counter() - started < most_seconds:
        now, used = time.perf_counter(), processor_seconds(server)
        samples.append((now, used))
        for then, before in samples:
            # The system counts in ticks of 10 ms, and the server's polling takes one now and then.
            if now - then >= _WINDOW_SECONDS and used - before < 0.015:
                return then - started
        time.sleep(0.01)
    raise AssertionError(f"the server is still busy after {most_seconds} s")
