"""Limits and overload. benchmarks/trials has their times and memory."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import numpy as np
import pyarrow as pa
import pytest
from google.protobuf.message import DecodeError

import vicinal
from tests.support.models import LINE, packed
from tests.support.servers import Server
from vicinal.v1 import model_service_pb2 as api
from vicinal.v1 import table_pb2
from vicinal.v1.model_service_pb2_grpc import ModelServiceStub
from vicinal.wire.arrow import write_ipc
from vicinal.wire.tables import read_table, write_table
from vicinal_server.messages import model_file


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    with Server(f"sqlite:///{tmp_path_factory.mktemp('narrow')}/v.db", max_calls=2, upload_mb=8) as server:
        yield server


def test_the_sdk_waits_out_an_overload_that_refuses_others(narrow):
    rng = np.random.default_rng(0)
    points = rng.random((5000, 16))

    def ask(client):
        try:
            return client.predict("m", points[:500]).values.tolist()
        except vicinal.Overloaded:
            return None

    with narrow.client() as patient, narrow.client(retry_seconds=0) as hasty, ThreadPoolExecutor(24) as pool:
        patient.train("m", points, points[:, 0] > 0.5, params={"metric": "manhattan"}, validation=None)
        expected = ask(patient)
        assert None in list(pool.map(ask, [hasty] * 96))
        assert list(pool.map(ask, [patient] * 48)) == [expected] * 48
        assert patient.is_ready()


def test_a_burst_within_the_limit_is_answered_without_retries(server, remote, name):
    remote.train(name, LINE, "y")
    request = api.PredictRequest(ref=name, table={"rows": [{"values": [{"number": 0}]}]})
    with grpc.insecure_channel(server.address) as channel:
        predict = ModelServiceStub(channel).Predict
        for _ in range(50):
            predict(request)
        calls = [predict.future(request) for _ in range(95)]
        assert {call.result().predictions[0].value.text for call in calls} == {"low"}


def test_an_upload_is_limited_as_declared_as_sent_and_as_expanded(narrow):
    with narrow.client() as client, pytest.raises(vicinal.ResourceExhausted, match="--upload-mb"):
        client.train("big", np.zeros((10**6, 2)), np.zeros(10**6))
    nulls = write_ipc(pa.table({"x": pa.Array.from_buffers(pa.null(), 2 * 10**6, [None])}))
    for parts in ([{"table": {"arrow": nulls}}], [{"file": model_file.MAGIC * 2**18}] * 5):
        with grpc.insecure_channel(narrow.address) as channel, pytest.raises(grpc.RpcError, match="--upload-mb"):
            ModelServiceStub(channel).Upload(api.UploadRequest(**part) for part in parts)


def mangled(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at, digit = rng.integers(len(data)), rng.choice(list(b"0123456789-"))
        data[at : at + rng.choice([1, 1, 1, 0, 8])] = [rng.choice([0, 127, 255, digit, digit, rng.integers(256)])]
    return data


@pytest.mark.parametrize(
    "cells",
    [
        np.ones((3, 2)),
        [[1.5, "a"], [None, True]],
        pa.table({"s": [[[1.0]], None], "c": pa.array(["a", "b"]).dictionary_encode()}),
        pa.table({"x": [1.5, None], "t": ["é", ""]}),
    ],
    ids=["matrix", "rows", "nested", "plain"],
)
def test_fuzzed_tables_are_read_or_refused(cells):
    message, rng, read = table_pb2.Table(), np.random.default_rng(0), 0
    write_table(message, ("a", "b"), cells)
    for _ in range(4000):
        with suppress(DecodeError, vicinal.InvalidArgument, vicinal.ResourceExhausted):
            _, found = read_table(table_pb2.Table.FromString(bytes(mangled(message.SerializeToString(), rng))))
            read += len(found) > 0
    assert 0 < read < 4000


@pytest.mark.parametrize("algorithm", ["knn", "naive_bayes", "random_forest", "svm", "mlp", "bayes_net", "lvq"])
def test_fuzzed_model_files_are_loaded_or_refused(algorithm):
    """The checksum is made good each time, so that the damage gets past it."""
    manifest, segments = packed(LINE | {"c": list("ababab")}, "y", algorithm=algorithm)
    header, rng, loaded = model_file.Header(name="m", version=1, tags={}), np.random.default_rng(0), 0
    whole = b"".join(model_file.write(header, manifest.to_bytes(), segments.values()))[:-32]
    for turn in range(900):
        body = mangled(whole, rng)
        if turn % 3:
            body = b"".join(model_file.write(header, bytes(mangled(manifest.to_bytes(), rng)), segments.values()))[:-32]
        with suppress(vicinal.InvalidArgument):
            loaded += bool(model_file.read(bytearray(body + hashlib.sha256(body).digest())))
    assert 0 < loaded < 900
