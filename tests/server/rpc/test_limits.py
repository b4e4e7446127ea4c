"""The limits on concurrent calls and on uploads. benchmarks/trials measures their times and memory."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pyarrow as pa
import pytest

import vicinal
from tests.support.models import LINE
from tests.support.servers import Server
from vicinal.v1 import model_service_pb2 as api
from vicinal.v1.model_service_pb2_grpc import ModelServiceStub
from vicinal.wire.arrow import write_ipc
from vicinal_server.messages import model_file


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    """A server with low limits."""
    with Server(f"sqlite:///{tmp_path_factory.mktemp('limited')}/v.db", max_calls=2, upload_mb=8) as server:
        yield server


@pytest.mark.slow
def test_the_sdk_retries_through_an_overload_that_refuses_other_clients(limited):
    points = np.random.default_rng(0).random((5000, 16))

    def predict(client):
        """Return the predictions, or None if the call is refused."""
        try:
            return client.predict("m", points[:500]).values.tolist()
        except vicinal.Overloaded:
            return None

    with limited.client() as retrying, limited.client(retry_seconds=0) as not_retrying, ThreadPoolExecutor(24) as pool:
        retrying.train("m", points, points[:, 0] > 0.5, params={"metric": "manhattan"}, validation=None)
        expected = predict(retrying)
        assert None in list(pool.map(predict, [not_retrying] * 96))
        assert list(pool.map(predict, [retrying] * 48)) == [expected] * 48
        assert retrying.is_ready()


def test_a_burst_within_the_limit_is_answered_without_retries(server, remote, name):
    remote.train(name, LINE, "y")
    request = api.PredictRequest(ref=name, table={"rows": [{"values": [{"number": 0}]}]})
    with grpc.insecure_channel(server.address) as channel:
        predict = ModelServiceStub(channel).Predict
        for _ in range(50):
            predict(request)
        calls = [predict.future(request) for _ in range(95)]
        assert {call.result().predictions[0].value.text for call in calls} == {"low"}


def test_an_upload_is_limited_as_declared_as_sent_and_as_expanded(limited):
    with limited.client() as client, pytest.raises(vicinal.ResourceExhausted, match="--upload-mb"):
        client.train("big", np.zeros((10**6, 2)), np.zeros(10**6))
    nulls = write_ipc(pa.table({"x": pa.Array.from_buffers(pa.null(), 2 * 10**6, [None])}))
    for parts in ([{"table": {"arrow": nulls}}], [{"file": model_file.MAGIC * 2**18}] * 5):
        with grpc.insecure_channel(limited.address) as channel, pytest.raises(grpc.RpcError, match="--upload-mb"):
            ModelServiceStub(channel).Upload(api.UploadRequest(**part) for part in parts)
