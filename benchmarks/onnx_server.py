"""A serving peer, as one would write it by hand: grpc.aio on uvloop around ONNX Runtime, with no checks at all."""

import sys

import numpy as np
import onnxruntime

from benchmarks.empty_server import serve
from vicinal.v1 import model_service_pb2 as api

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[2], options)
wanted, name = [session.get_outputs()[0].name], session.get_inputs()[0].name


async def predict(data, context):
    matrix = api.PredictRequest.FromString(data).table.matrix
    rows = np.frombuffer(matrix.data).reshape(matrix.shape[:]).astype(np.float32)
    (labels,) = session.run(wanted, {name: rows})
    return api.PredictResponse(arrays={"values": {"data": labels.tobytes()}}).SerializeToString()


serve(sys.argv[1], predict)
