"""Calls below the SDK: straight to a service, or over gRPC in a way that can be abandoned.

It also has a way to see that a server has stopped working on abandoned calls.
"""

import time

import numpy as np
import psutil
import pyarrow as pa

from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import write_table
from vicinal_server.access.permissions import OWNER
from vicinal_server.service.methods import METHODS

# A server is idle if it uses less than so much processor time in a window. The system counts in ticks of 10 ms, and
# the server's polling takes one now and then.
_WINDOW_SECONDS = 0.2
_IDLE_PROCESSOR_SECONDS = 0.015


def dispatch(service, name, request):
    """Call a `Service` directly, with every permission."""
    return service.dispatcher.dispatch(OWNER, METHODS[name], request)


def method(channel, name):
    """Return a function that starts a gRPC call with one request, and returns the call without waiting."""
    rpc = METHODS[name]
    path = f"/{rpc.full_name}"

    def start(request, timeout=None):
        data = request.SerializeToString()
        if rpc.streams_requests and rpc.streams_replies:
            return channel.stream_stream(path)(iter([data]), timeout)
        if rpc.streams_requests:
            return channel.stream_unary(path).future(iter([data]), timeout)
        return channel.unary_unary(path).future(data, timeout)

    return start


def tensors(name, matrix):
    """Return a ModelInfer request for a matrix of float64."""
    tensor = {"name": "rows", "datatype": "FP64", "shape": matrix.shape}
    return METHODS["ModelInfer"].request_class(model_name=name, inputs=[tensor], raw_input_contents=[matrix.tobytes()])


def evaluation(ref, matrix):
    """Return an Evaluate request for a matrix, in which a row's label says whether its first value is positive."""
    columns = {f"x{index}": np.ascontiguousarray(column) for index, column in enumerate(matrix.T)}
    table = pa.table(columns | {"y": matrix[:, 0] > 0})
    request = api.EvaluateRequest(ref=ref, target="y")
    write_table(request.table, tuple(table.column_names), table)
    return request


def processor_seconds(server):
    times = psutil.Process(server.process.pid).cpu_times()
    return times.user + times.system


def seconds_until_idle(server, max_seconds=30):
    """Return how long it is until a window begins in which the server uses next to no processor time."""
    started = time.perf_counter()
    samples = []
    while time.perf_counter() - started < max_seconds:
        now = time.perf_counter()
        used = processor_seconds(server)
        samples.append((now, used))
        for window_start, used_before in samples:
            if now - window_start >= _WINDOW_SECONDS and used - used_before < _IDLE_PROCESSOR_SECONDS:
                return window_start - started
        time.sleep(0.01)
    raise AssertionError(f"the server is still busy after {max_seconds} s")
