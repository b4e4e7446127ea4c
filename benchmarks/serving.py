"""One-row Predict: throughput against MLServer and an empty handler, and latency through the SDK."""

import json
import os
import re
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc
import numpy as np
from google.protobuf.message_factory import GetMessageClass

from benchmarks.timing import row, start_table
from tests.support.data import ROOT, public_table
from tests.support.servers import Server, free_port
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import write_table
from vicinal_server.open_inference.protocol import INFERENCE

MLSERVER = Path(os.environ.get("MLSERVER_ENV", ROOT / ".venv-mlserver")) / "bin"
PREDICT = "/vicinal.v1.ModelService/Predict"
INFER = "/inference.GRPCInferenceService/ModelInfer"
EMPTY = "/empty.Empty/Call"
KEY = secrets.token_urlsafe(32)


@contextmanager
def running(command, address, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            with grpc.insecure_channel(address, [("grpc.max_reconnect_backoff_ms", 200)]) as channel:
                grpc.channel_ready_future(channel).result(60)
            yield address
        finally:
            process.kill()


def guarded_server(folder):
    """With keys and metrics on."""
    Path(folder, "key").write_text(KEY)
    return Server(f"sqlite:///{folder}/bench.db", admin_key_file=Path(folder, "key"), metrics_port=free_port())


def empty_server():
    address = f"127.0.0.1:{free_port()}"
    return running([sys.executable, "-m", "benchmarks.empty_server", address], address, cwd=ROOT)


def mlserver(folder, batch_size, model=("neighbors", "KNeighborsClassifier", {"algorithm": "kd_tree"}), **data):
    """`model` is a scikit-learn module, class and options."""
    folder.mkdir()
    np.savez(folder / "data.npz", model=json.dumps(model), **data)
    ports = [str(free_port()), str(free_port())]
    script = Path(__file__).with_name("mlserver_peer.py")
    subprocess.run([MLSERVER / "python", script, folder, str(batch_size), *ports], check=True, capture_output=True)
    return running([MLSERVER / "mlserver", "start", folder], f"127.0.0.1:{ports[0]}", cwd=folder)


def h2load_command(address, method, message, folder, options):
    body = folder / "body.bin"
    body.write_bytes(b"\0" + len(message).to_bytes(4, "big") + message)
    headers = ["-H", "content-type: application/grpc", "-H", "te: trailers", "-H", f"authorization: Bearer {KEY}"]
    return ["h2load", *options, "-d", body, *headers, f"http://{address}{method}"]


def calls_per_second(address, method, message, folder, each=8):
    """h2load keeps 4 x `each` calls in flight for two seconds. It sees no gRPC status, so one call checks that."""
    with grpc.insecure_channel(address) as channel:
        channel.unary_unary(method)(message, timeout=30, metadata=[("authorization", f"Bearer {KEY}")])
    command = h2load_command(address, method, message, folder, ["-D", "2", "-c", "4", "-m", str(each)])
    report = subprocess.run(command, check=True, capture_output=True, text=True, timeout=60).stdout
    assert " 0 failed" in report, report
    return float(re.search(r"([\d.]+) req/s", report)[1])


def throughput(server, empty, folder, points, labels):
    query = np.random.default_rng(1).normal(size=(1, 8))
    loads = {}
    for form, cells in [("a matrix", query), ("plain rows", query.tolist())]:
        request = api.PredictRequest(ref="numeric")
        write_table(request.table, None, cells)
        loads[f"Vicinal, {form}"] = (server.address, PREDICT, request.SerializeToString())
    loads["Empty grpc.aio handler"] = (empty, EMPTY, request.SerializeToString())
    with ExitStack() as peers:
        for size in (0, 16, 32):
            home = folder / f"mlserver-{size}"
            address = peers.enter_context(mlserver(home, size, points=points, labels=labels, query=query))
            loads[f"MLServer, max_batch_size {size}"] = (address, INFER, (home / "request.bin").read_bytes())
        same = GetMessageClass(INFERENCE.methods_by_name["ModelInfer"].input_type).FromString(
            (home / "request.bin").read_bytes()
        )
        same.model_name = "numeric"
        loads["Vicinal, Open Inference Protocol"] = (server.address, INFER, same.SerializeToString())
        time.sleep(3)  # MLServer listens before its model is loaded
        rounds = [{name: calls_per_second(*load, folder) for name, load in loads.items()} for _ in range(3)]
    rates = {name: statistics.median(each[name] for each in rounds) for name in loads}
    best_peer = max(rate for name, rate in rates.items() if name.startswith("MLServer"))
    start_table("One-row Predict, 100k x 8, 32 calls in flight", "Server", "Calls/s", "To MLServer", "To empty")
    for name, rate in rates.items():
        row(name, f"{rate:,.0f}", f"{rate / best_peer:.1f}x", f"{rate / rates['Empty grpc.aio handler']:.0%}")


def latency(client, empty):
    queries = np.random.default_rng(2).normal(size=(6000, 1, 8))
    people = public_table("adult.test").drop_columns("target").to_pylist()
    birds = public_table("penguins").drop_columns("target").to_pylist()
    with grpc.insecure_channel(empty) as channel:
        nothing = channel.unary_unary(EMPTY)
        calls = {
            "Empty handler, from a bare channel": lambda turn: nothing(b""),
            "An array; 100k x 8": lambda turn: client.predict("numeric", queries[turn]),
            "A dict of 7 mixed columns; penguins": lambda turn: client.predict("penguins", [birds[turn % 344]]),
            "A dict of 14 mixed columns; adult, 33k rows": lambda turn: client.predict("adult", [people[turn]]),
        }
        times = {name: [] for name in calls}
        for start in range(0, len(queries), 200):
            for name, call in calls.items():
                for turn in range(start, start + 200):
                    started = time.perf_counter()
                    call(turn)
                    times[name].append((time.perf_counter() - started) * 1e6)
    floor = statistics.median(next(iter(times.values())))
    start_table("One-row latency through the SDK", "Call", "Median", "p99", "Median to empty")
    for name, each in times.items():
        median, p99 = np.percentile(each[200:], [50, 99])
        row(name, f"{median:.0f} µs", f"{p99:.0f} µs", f"{median / floor:.2f}x")


def main():
    points = np.random.default_rng(0).normal(size=(100_000, 8))
    labels = (points[:, 0] > 0).astype(int)
    with (
        tempfile.TemporaryDirectory() as folder,
        guarded_server(folder) as server,
        server.client(token=KEY) as client,
        empty_server() as empty,
    ):
        client.train("numeric", points, labels, params={"scale": "none"})
        client.train("penguins", public_table("penguins"), "target")
        client.train("adult", public_table("adult.train"), "target")
        throughput(server, empty, Path(folder), points, labels)
        latency(client, empty)
