"""The service through raw gRPC, as a client in another language uses it."""

import base64

import grpc
import numpy as np
import pyarrow as pa
import pytest
from google.rpc import error_details_pb2, status_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from tests.support.grpc_client import call, rows
from tests.support.models import LINE
from vicinal.v1 import model_service_pb2 as api
from vicinal.v1.model_service_pb2_grpc import ModelServiceStub

TABLE = rows(["x", "y"], [0.0, "low"], [1, "low"], [10.0, "high"], [None, "high"])


@pytest.fixture
def channel(server):
    with grpc.insecure_channel(server.address) as channel:
        yield channel


@pytest.fixture
def model(remote, name):
    return remote.train(name, LINE, "y", params={"k": 1}).name


def matrix(array, **fields):
    return {"matrix": {"shape": list(array.shape), "data": base64.b64encode(array.tobytes()).decode(), **fields}}


def ipc(table, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def arrow(data):
    return {"arrow": base64.b64encode(data).decode()}


def refusal(channel, method, **fields):
    """Make a call that must fail, and return its status code and message."""
    with pytest.raises(grpc.RpcError) as caught:
        call(channel, method, **fields)
    return f"{caught.value.code().name}: {caught.value.details()}"


def test_health_and_reflection_answer(channel):
    for service in ("", "liveness", "readiness", "vicinal.v1.ModelService"):
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
        assert reply.status == reply.SERVING
    reflected = ProtoReflectionDescriptorDatabase(channel).FindFileContainingSymbol("vicinal.v1.ModelService")
    assert {"Train", "Predict"} <= {method.name for method in reflected.service[0].method}


def test_a_reply_comes_in_the_form_of_its_request(channel, name):
    trained = call(channel, "Train", name=name, table=TABLE, target="y", params={"k": {"number": 1}})
    assert (trained.version, trained.params["k"].integer) == (1, 1)
    reply = call(channel, "Predict", ref=name, table=rows(["x"], [9.0]), probabilities=True)
    assert (reply.predictions[0].value.text, list(reply.predictions[0].probabilities)) == ("high", [1, 0])
    reply = call(channel, "Predict", ref=name, table=matrix(np.array([[9.0], [0.0]])))
    assert [reply.classes.values[index].text for index in reply.arrays.values.data] == ["high", "low"]
    reply = call(channel, "Neighbors", ref=name, k=2, table=arrow(ipc(pa.table({"x": [0]}))))
    (found,) = pa.ipc.open_stream(reply.arrow).read_all().to_pylist()
    assert (found["ids"], found["targets"]) == ([0, 1], ["low", "low"])


def test_a_radius_and_stored_rows_come_in_every_form(channel, name):
    call(channel, "Train", name=name, table=TABLE, target="y", params={"scale": {"text": "none"}})
    reply = call(channel, "Neighbors", ref=name, radius=1, k=1, rows=True, table=rows(["x"], [0.25], [99]))
    assert [(len(found.ids), found.truncated) for found in reply.neighbors] == [(1, True), (0, False)]
    assert (list(reply.rows.columns), reply.rows.rows[0].values[1].text) == (["x", "y"], "low")
    arrays = call(channel, "Neighbors", ref=name, radius=1, table=matrix(np.array([[0.25], [99]]))).arrays
    assert np.frombuffer(arrays.counts.data, "<i4").tolist() == [2, 0]
    assert np.frombuffer(arrays.distances.data).tolist() == [0.25, 0.75]


def test_a_matrix_has_columns_named_by_position(channel, name):
    table = matrix(np.array([[0, 0.5], [9, 7.5]], np.float32), type="FLOAT32")
    call(channel, "Train", name=name, table=table, target="x1", params={"k": {"integer": 1}})
    assert call(channel, "Predict", ref=name, table=rows([], [8])).predictions[0].value.number == 7.5


def test_an_upload_in_parts_can_be_trained_on_only_once(channel, name):
    def upload(*tables):
        parts = [api.UploadRequest(table=table) for table in tables]
        return ModelServiceStub(channel).Upload(iter(parts)).upload_id

    upload_id = upload(rows(["x", "y"], [None, "a"]), TABLE)
    assert call(channel, "Train", name=name, upload_id=upload_id, target="y").rows == 5
    assert "NOT_FOUND" in refusal(channel, "Train", name=name, upload_id=upload_id, target="y")
    upload_id = upload(TABLE, rows(["y", "x"], ["a", 1]))
    assert "row 4 has other columns" in refusal(channel, "Train", name=name, upload_id=upload_id, target="y")


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({}, "no rows"),
        (rows(["x"], [{}]), "nothing set"),
        (rows(["x"], [{"map": {}}]), "is a map"),
        (rows(["x"], [1], [1, 2]), "Row 1 (counting from 0) has 2 values"),
        (rows(["x", "x"], [1, 2]), "Two columns"),
        (rows(["x"], [1]) | matrix(np.zeros((1, 1))), "more than one"),
        (matrix(np.zeros(3)), "shape [rows, columns]"),
        (matrix(np.zeros((3, 1), np.float32)), "needs 24 bytes"),
        (matrix(np.zeros((3, 1)), type=9), "FLOAT64 or FLOAT32"),
        (matrix(np.zeros((1, 2))) | {"columns": ["x"]}, "1 are named"),
        (arrow(b"not arrow at all"), "not a valid Arrow"),
        (arrow(ipc(pa.table({"x": np.zeros(10**6)}), compression="zstd")), "uncompressed"),
        (arrow(ipc(pa.table({"x": pa.array(["a"]).dictionary_encode()}), compression="lz4")), "uncompressed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_table_is_refused_with_the_reason(channel, model, name, table, words):
    for refused in (
        refusal(channel, "Predict", ref=model, table=table),
        refusal(channel, "Train", name=name, table=table, target="y"),
    ):
        assert refused.startswith("INVALID_ARGUMENT") and words in refused


def test_a_list_in_a_scalar_column_is_refused(channel, model, name):
    table = rows(["x", "y"], [{"list": {"values": [{"number": 1}]}}, "a"])
    assert "is a list" in refusal(channel, "Predict", ref=model, table=table)
    assert "holds 'list' values" in refusal(channel, "Train", name=name, table=table, target="y")


def test_limits_are_checked_before_memory_is_allocated(channel, model):
    billions = pa.table({"x": pa.Array.from_buffers(pa.null(), 2 * 10**9, [None])})
    assert "RESOURCE_EXHAUSTED" in refusal(channel, "Predict", ref=model, table=arrow(ipc(billions)))
    assert "RESOURCE_EXHAUSTED" in refusal(channel, "Predict", ref=model, table={"matrix": {"shape": [2**31, 0]}})
    many = arrow(ipc(billions.slice(0, 2 * 10**6)))
    assert "The reply would have" in refusal(channel, "Neighbors", ref=model, k=6, table=many)


@pytest.mark.slow
def test_mangled_requests_get_an_answer_or_a_refusal(channel, model):
    table = pa.table({"x": ["1", "22", None], "c": pa.array(["a", "b", "a"]).dictionary_encode(), "l": [[1], [], [2]]})
    good = api.PredictRequest(ref=model, table={"arrow": ipc(table)}).SerializeToString()
    rng = np.random.default_rng(0)
    predict = channel.unary_unary("/vicinal.v1.ModelService/Predict")
    codes = set()
    for _ in range(1500):
        mangled = np.frombuffer(good, np.uint8).copy()
        mangled[rng.integers(len(good), size=2)] = rng.choice([0, 1, 127, 255, rng.integers(256)], 2)
        try:
            predict(mangled.tobytes(), timeout=60)
        except grpc.RpcError as error:
            codes.add(error.code().name)
    assert {"INVALID_ARGUMENT"} <= codes <= {"INVALID_ARGUMENT", "NOT_FOUND", "RESOURCE_EXHAUSTED"}


def test_an_error_has_standard_details(channel, model):
    with pytest.raises(grpc.RpcError) as caught:
        call(channel, "Predict", ref=model, table=rows(["x"], [1], ["é" * 50_000]), first_row=10)
    status = status_pb2.Status.FromString(dict(caught.value.trailing_metadata())["grpc-status-details-bin"])
    info = error_details_pb2.ErrorInfo()
    assert status.details[0].Unpack(info)
    assert (status.code, dict(info.metadata)) == (3, {"column": "x", "row": "11"})


def test_a_write_sent_twice_takes_effect_once(channel, name):
    def twice(method, **fields):
        first, second = (call(channel, method, request_id=f"{name}-{method}", **fields) for _ in range(2))
        assert first == second
        return first

    assert twice("Train", name=name, table=TABLE, target="y", alias="live").version == 1
    for _ in range(2):
        call(channel, "Train", name=name, table=TABLE, target="y", alias="live")
    assert twice("Rollback", name=name, alias="live").version == 2
    assert twice("SetAlias", ref=f"{name}:1", alias="live", expected=2).previous == 2
    assert list(twice("DeleteModel", ref=f"{name}:3").versions) == [3]
    assert "different request" in refusal(channel, "DeleteModel", ref=f"{name}:2", request_id=f"{name}-DeleteModel")
    assert list(twice("AddRows", ref=name, table=TABLE).added_ids) == [4, 5, 6, 7]
    assert twice("RemoveRows", ref=name, ids=[{"integer": 4}]).rows == 7
    assert call(channel, "History", name=name).moves[0].actor.startswith("ipv4:127.0.0.1")


def test_pages_cover_the_list_once_even_while_it_changes(channel, remote, name):
    for _ in range(7):
        remote.train(name, LINE, "y", validation=None)
    seen = []
    token = ""
    while True:
        page = call(channel, "ListModels", name=name, page_size=3, page_token=token)
        seen.append([model.version for model in page.models])
        remote.delete_model(f"{name}:{seen[-1][-1]}")
        token = page.next_page_token
        if not token:
            break
    assert seen == [[1, 2, 3], [4, 5, 6], [7]]
    assert "page_token" in refusal(channel, "ListModels", page_token="junk")
