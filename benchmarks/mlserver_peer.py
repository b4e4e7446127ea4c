"""Run by MLServer's own Python: writes a model, its settings and a one-row request into a folder."""

import json
import sys
from importlib import import_module
from pathlib import Path

import joblib
import numpy as np
from mlserver.grpc import dataplane_pb2

folder, batch_size, grpc_port, http_port = Path(sys.argv[1]), *map(int, sys.argv[2:])
data = np.load(folder / "data.npz")
module, kind, options = json.loads(str(data["model"]))
joblib.dump(
    getattr(import_module(f"sklearn.{module}"), kind)(**options).fit(data["points"], data["labels"]),
    folder / "model.joblib",
)
server = {"host": "127.0.0.1", "grpc_port": grpc_port, "http_port": http_port, "parallel_workers": 0}
(folder / "settings.json").write_text(json.dumps(server | {"debug": False, "metrics_endpoint": None}))
model = {"name": "bench", "implementation": "mlserver_sklearn.SKLearnModel", "parameters": {"uri": "model.joblib"}}
if batch_size:
    model |= {"max_batch_size": batch_size, "max_batch_time": 0.002}
(folder / "model-settings.json").write_text(json.dumps(model))
request = dataplane_pb2.ModelInferRequest(model_name="bench")
request.inputs.add(name="x", datatype="FP64", shape=data["query"].shape).contents.fp64_contents.extend(data["query"][0])
(folder / "request.bin").write_bytes(request.SerializeToString())
