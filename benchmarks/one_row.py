"""One-row Predict over gRPC for each family of algorithms, against MLServer and a bare ONNX Runtime server."""

import os
import re
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import numpy as np
import skl2onnx

from benchmarks.serving import EMPTY, INFER, KEY, PREDICT, calls_per_second, guarded_server, mlserver, running
from benchmarks.timing import row, start_table
from tests.support.data import ROOT, public_arrays
from tests.support.servers import free_port
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import write_table

GAUSSIAN_NB = ("naive_bayes", "GaussianNB", {})
# Where scikit-learn lacks the algorithm, the peer serves a cheaper one.
MODELS = [
    (GAUSSIAN_NB, {"naive_bayes": {}, "aode": {}, "bayes_net": {}, "lvq": {}, "gaussian_mixture": {}}),
    (("ensemble", "RandomForestClassifier", {}), {"random_forest": {}, "boosting": {}}),
    (("svm", "SVC", {}), {"svm": {}}),
    (("linear_model", "LogisticRegression", {}), {"logistic": {}, "mlp": {}}),
]


def onnx_server(folder, peer, points, labels):
    module, kind, options = peer
    model = getattr(import_module(f"sklearn.{module}"), kind)(**options).fit(points, labels)
    converted = skl2onnx.to_onnx(model, points[:1].astype(np.float32), options={"zipmap": False})
    (folder / "model.onnx").write_bytes(converted.SerializeToString())
    address = f"127.0.0.1:{free_port()}"
    return running([sys.executable, "-m", "benchmarks.onnx_server", address, folder / "model.onnx"], address, cwd=ROOT)


def main():
    points, labels = public_arrays("satellite.train")
    labels, query = labels.astype(str).searchsorted(labels.astype(str), sorter=labels.argsort()), points[:1]
    start_table(
        "One-row Predict on satellite, 32 calls in flight",
        "Algorithm",
        "Calls/s",
        "MLServer at its best",
        "Ratio",
        "ONNX server",
        "Ratio",
    )
    with (
        tempfile.TemporaryDirectory() as name,
        guarded_server(name) as server,
        server.client(token=KEY) as client,
    ):
        for peer, ours in MODELS:
            if not re.search(os.environ.get("RACES", ""), " ".join(ours)):
                continue
            loads, folder = {}, Path(name)
            for algorithm, params in ours.items():
                client.train(algorithm, points, labels, algorithm=algorithm, params=params, validation=None)
                request = api.PredictRequest(ref=algorithm)
                write_table(request.table, None, query)
                loads[algorithm] = (server.address, PREDICT, request.SerializeToString())
            with ExitStack() as peers:
                for size in (0, 32):
                    home = folder / f"{peer[1]}-{size}"
                    address = peers.enter_context(mlserver(home, size, peer, points=points, labels=labels, query=query))
                    loads[size] = (address, INFER, (home / "request.bin").read_bytes())
                address = peers.enter_context(onnx_server(folder, peer, points, labels))
                loads["ONNX"] = (address, EMPTY, request.SerializeToString())
                time.sleep(3)  # MLServer listens before its model is loaded
                rounds = [{key: calls_per_second(*load, folder) for key, load in loads.items()} for _ in range(3)]
            rates = {key: statistics.median(each[key] for each in rounds) for key in loads}
            best = max(rates[0], rates[32])
            for algorithm in ours:
                ours, bare = rates[algorithm], rates["ONNX"]
                peers = f"{best:,.0f} ({peer[1]})", f"{ours / best:.1f}x", f"{bare:,.0f}", f"{ours / bare:.1f}x"
                row(algorithm, f"{ours:,.0f}", *peers)
