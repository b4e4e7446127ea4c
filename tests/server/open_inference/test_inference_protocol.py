"""The Open Inference Protocol, through an unmodified tritonclient."""

import json

import grpc
import numpy as np
import pandas as pd
import pytest
import tritonclient.grpc as triton
from google.protobuf.unknown_fields import UnknownFieldSet
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.support.data import PENGUINS
from tests.support.models import LINE, constant


@pytest.fixture
def triton_client(server):
    with triton.InferenceServerClient(server.address) as client:
        yield client


def inputs(**arrays):
    return [
        triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
        for name, array in arrays.items()
    ]


def test_health_and_metadata_calls_describe_the_server_and_its_models(triton_client, remote, name):
    remote.train(name, {"x": [0.0, 1], "kind": ["a", "b"], "y": [3, 7]}, "y", task="classification", alias="live")
    assert (
        triton_client.is_server_live()
        and triton_client.is_server_ready()
        and triton_client.get_server_metadata().name == "vicinal"
    )
    assert [triton_client.is_model_ready(name, version) for version in ("", "1", "live", "2")] == [
        True,
        True,
        True,
        False,
    ]
    metadata = triton_client.get_model_metadata(name, "live")
    assert [(each.name, each.datatype, list(each.shape)) for each in (*metadata.inputs, *metadata.outputs)] == [
        ("x", "FP64", [-1]),
        ("kind", "BYTES", [-1]),
        ("prediction", "INT64", [-1]),
        ("probabilities", "FP64", [-1, 2]),
    ]


@pytest.mark.parametrize("count", [1, 344])
def test_a_tensor_for_each_column_gives_what_predict_does(triton_client, remote, name, count):
    birds = pd.read_csv(PENGUINS)
    remote.train(name, birds, "species")
    birds = birds[:count].iloc[:, ::-1]
    columns = {
        key: series.to_numpy() if series.dtype.kind in "if" else series.fillna("").to_numpy(object)
        for key, series in birds.items()
    }
    outputs = [triton.InferRequestedOutput(each) for each in ("prediction", "probabilities")]
    found = triton_client.infer(name, inputs(**columns), outputs=outputs, request_id="7")
    expected = remote.predict(name, birds, probabilities=True)
    assert found.as_numpy("prediction").astype(str).tolist() == expected.values.tolist()
    assert np.array_equal(found.as_numpy("probabilities"), expected.probabilities) and found.get_response().id == "7"


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, np.int8, np.uint64])
def test_a_matrix_may_have_any_name_and_numeric_type(triton_client, remote, name, dtype):
    points = np.random.default_rng(0).integers(0, 9, (150, 3))
    remote.train(name, points, points @ [1, 2, 3.5], algorithm="linear")
    found = triton_client.infer(name, inputs(whatever=points.astype(dtype)), parameters={"interval": 0.9})
    assert np.allclose(found.as_numpy("prediction"), points @ [1, 2, 3.5]) and found.as_numpy("lower").shape == (150,)
    assert np.allclose(triton_client.infer(name, inputs(row=np.ones(3, dtype))).as_numpy("prediction"), [6.5])


def test_an_alias_is_a_version_and_the_reply_names_the_number(triton_client, remote, name):
    remote.train(name, constant("old"), "y", alias="live")
    remote.train(name, constant("new"), "y")
    replies = [triton_client.infer(name, inputs(x=np.zeros(1)), version) for version in ("live", "", "1")]
    assert [(each.as_numpy("prediction")[0], each.get_response().model_version) for each in replies] == [
        (b"old", "1"),
        (b"new", "2"),
        (b"old", "1"),
    ]


def test_a_declined_row_has_no_label_and_warnings_are_returned(triton_client, remote, name):
    remote.train(name, {"x": list("aabb"), "y": [1, 1, 0, 0]}, "y", reject_cost=0.1, params={"k": 2})
    found = triton_client.infer(name, inputs(x=np.array(["a", "new"], object)))
    assert (found.as_numpy("prediction").tolist(), found.as_numpy("rejected").tolist()) == ([b"1", b""], [False, True])
    assert "'new'" in json.loads(found.get_response().parameters["warnings"].string_param)[0]


def test_typed_contents_get_typed_answers_and_errors_name_their_cause(server, triton_client, remote, name):
    remote.train(name, LINE, "y", params={"k": 1})
    with grpc.insecure_channel(server.address) as channel:

        def infer(raw=(), **tensor):
            request = service_pb2.ModelInferRequest(model_name=name, inputs=[tensor], raw_input_contents=raw)
            return service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)

        reply = infer(name="a", datatype="FP32", shape=[2, 1], contents={"fp32_contents": [0, 12]})
        assert list(reply.outputs[0].contents.bytes_contents) == [b"low", b"high"]
        for words, tensor in [
            ("must hold 2 FP64", {"datatype": "FP64", "shape": [2], "raw": [b"short"]}),
            ("UTF-8 texts", {"datatype": "BYTES", "shape": [1], "raw": [b"\xff\xff\xff\xffa"]}),
            ("no datatype", {"datatype": "FP8", "shape": [1]}),
            ("dimensions", {"datatype": "FP64", "shape": [-1, 1]}),
            ("the limit", {"datatype": "BYTES", "shape": [2**40, 2**40]}),
        ]:
            with pytest.raises(grpc.RpcError, match=words):
                infer(name="a", **tensor)
    with pytest.raises(InferenceServerException, match="no output 'scores'"):
        triton_client.infer(name, inputs(x=np.zeros(1)), outputs=[triton.InferRequestedOutput("scores")])


@pytest.mark.parametrize("count", [1, 300])
def test_text_in_a_tensor_is_read_by_its_columns_format(triton_client, remote, name, count):
    table = {"x": ["2.400", "1,5"], "day": ["13/04/2026", "14/04/2026"], "place": ["north", "south"], "y": [7.5, 1]}
    remote.train(name, table, "y", params={"k": 1, "scale": "none", "column_weights": {"day": 0}})
    row = {"x": "2.300", "day": "03/04/2026", "place": "SOUTH"}
    reply = triton_client.infer(name, inputs(**{key: np.array([text] * count, object) for key, text in row.items()}))
    assert reply.as_numpy("prediction").tolist() == [7.5] * count and not reply.get_response().parameters


def test_metadata_has_no_field_that_clients_disagree_on(triton_client, remote, name):
    remote.train(name, LINE, "y")
    metadata = triton_client.get_model_metadata(name)
    # Triton's message ends at field 5. KServe and MLServer each have a field 6, of different types.
    assert not len(UnknownFieldSet(metadata))
    # Field 4 of MLServer's TensorMetadata is a map of parameters, as it is in an InferOutputTensor.
    tensor = service_pb2.ModelInferResponse.InferOutputTensor.FromString(metadata.outputs[0].SerializeToString())
    found = {key: value.string_param for key, value in tensor.parameters.items()}
    assert found == {"algorithm": "knn", "version": "1", "classes": '["high", "low"]'}
    reply = triton_client.infer(name, inputs(x=np.zeros(1)), outputs=[triton.InferRequestedOutput("probabilities")])
    assert reply.get_output("probabilities").parameters["classes"].string_param == found["classes"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"parameters": {"reject_costs": 0.1}}, "'reject_costs' of the request is not supported"),
        ({"parameters": {"reject_cost": True}}, "must be a number"),
        ({"parameters": {"content_type": "base64"}}, "content_type 'base64'"),
        ({"priority": 1}, "'priority'"),
        ({"timeout": 1000}, "'timeout'"),
        ({"sequence_id": 7}, "'sequence_"),
        ({"outputs": [triton.InferRequestedOutput("prediction", class_count=2)]}, "'classification' of output"),
        ({"inputs": [triton.InferInput("x", [1], "FP64").set_shared_memory("region", 8)]}, "of input 'x'"),
    ],
)
def test_a_parameter_that_would_be_ignored_is_refused(triton_client, remote, name, options, words):
    remote.train(name, LINE, "y")
    with pytest.raises(InferenceServerException, match=words):
        triton_client.infer(name, **{"inputs": inputs(x=np.zeros(1))} | options)


def test_the_parameters_that_stock_clients_add_are_accepted(server, remote, name):
    remote.train(name, {"x": [0.0] * 4, "kind": ["a", "b", None, None], "y": list("abcc")}, "y", params={"k": 1})
    number = {"name": "x", "datatype": "FP64", "shape": [2, 1], "contents": {"fp64_contents": [0, 0]}}
    text = {"name": "kind", "datatype": "BYTES", "shape": [2, 1], "contents": {"bytes_contents": [b'"b"', b"null"]}}
    number["parameters"] = {"content_type": {"string_param": "np"}, "binary_data_size": {"int64_param": 16}}
    text["parameters"] = {"content_type": {"string_param": "pd_json"}}
    request = service_pb2.ModelInferRequest(model_name=name, inputs=[number, text])
    request.parameters["content_type"].string_param = "pd"
    request.parameters["triton_enable_empty_final_response"].bool_param = False
    with grpc.insecure_channel(server.address) as channel:
        reply = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)
    expected = remote.predict(name, {"x": [0.0, 0], "kind": ["b", None]}).values.tolist()
    assert [each.decode() for each in reply.outputs[0].contents.bytes_contents] == expected and not reply.parameters
