"""These tests read the metrics as Prometheus does, and receive the traces as a collector does."""

import os
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

import vicinal
from tests.server.monitoring.scraping import scrape
from tests.support.models import LINE, constant
from tests.support.servers import Server, free_port, wait_for
from vicinal.v1 import model_service_pb2 as api
from vicinal.v1.model_service_pb2_grpc import ModelServiceStub


@pytest.mark.slow
def test_metrics_count_calls_rows_decisions_and_missing_values(tmp_path):
    port = free_port()
    # This label needs escaping in Prometheus's text format.
    odd = 'q"\n{}'
    with Server(f"sqlite:///{tmp_path}/v.db", metrics_port=port) as server, server.client() as client:
        client.train("m", {"x": [0, 1, 8, 9], "tree": ["oak"] * 4, "y": ["a", "a", odd, odd]}, "y", params={"k": 2})
        client.predict("m", {"x": [0, 9, 9], "tree": ["oak", "fir", None]})
        client.predict("m:1", {"x": None, "tree": "oak"}, reject_cost=0.1)
        for ref in ("m", "absent"):
            with pytest.raises(vicinal.VicinalError):
                client.predict(ref, [["bad"]])
        # A call is recorded just after its reply is sent.
        wait_for(lambda: ("vicinal_call_seconds_count", "", "NOT_FOUND", "Predict") in scrape(port))
        samples = scrape(port)
    expected = {
        ("vicinal_call_seconds_count", "OK", "Predict", "m"): 2,
        ("vicinal_call_seconds_count", "INVALID_ARGUMENT", "Predict", "m"): 1,
        ("vicinal_rows_total", "1", "m"): 4,
        ("vicinal_decisions_total", "1", "a", "m"): 1,
        ("vicinal_decisions_total", "1", "m", odd): 2,
        ("vicinal_declined_total", "1", "m"): 1,
        ("vicinal_missing_values_total", "1", "m", "x"): 1,
        ("vicinal_missing_values_total", "1", "m", "tree"): 1,
        ("vicinal_unseen_categories_total", "1", "m", "tree"): 1,
        ("vicinal_cache_versions",): 1,
        ("vicinal_jobs_ended_total", "succeeded"): 1,
        ("vicinal_jobs", "queued"): 0,
        ("vicinal_database_up",): 1,
    }
    assert {key: samples.get(key) for key in expected} == expected
    assert not any("absent" in key for key in samples)


@pytest.mark.slow
def test_a_deletion_on_any_replica_drops_the_models_series(db):
    port = free_port()

    def labels():
        return {label for key in scrape(port) for label in key[1:]}

    with Server(db, metrics_port=port) as server, Server(db) as other, server.client() as client:
        for label in ("first", "second"):
            client.predict(client.train("gone", constant(label), "y"), [[0]])
        client.predict(client.train("kept", constant("third"), "y"), [[0]])
        assert labels() >= {"gone", "first", "second"}
        with other.client() as elsewhere:
            elsewhere.delete_model("gone:1")
        assert labels() & {"first", "second"} == {"second"}
        client.delete_model("gone", all=True)
        wait_for(lambda: "DeleteModel" in labels())
        assert labels() & {"gone", "second", "kept", "third"} == {"kept", "third"}


@pytest.mark.slow
def test_a_stream_of_updates_does_not_multiply_the_series(tmp_path):
    port = free_port()
    with Server(f"sqlite:///{tmp_path}/v.db", metrics_port=port) as server, server.client() as client:
        client.train("m", LINE, "y")
        for _ in range(40):
            client.predict(client.add_rows("m", LINE), [[0]])
        versions = [key[1] for key in scrape(port) if key[0] == "vicinal_rows_total"]
    assert "41" in versions and len(versions) < 25


class SpanCollector(trace_service_pb2_grpc.TraceServiceServicer):
    """This OTLP collector keeps the spans that it receives."""

    def __init__(self):
        self.spans = []
        self.resource = None

    def Export(self, request, context):
        self.resource = request.resource_spans[0].resource
        for resource_spans in request.resource_spans:
            for scope_spans in resource_spans.scope_spans:
                self.spans.extend(scope_spans.spans)
        return trace_service_pb2.ExportTraceServiceResponse()


def attributes(message):
    """Return the attributes of a span or a resource as a dict."""
    return {attribute.key: attribute.value.string_value for attribute in message.attributes}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "service"),
    [
        ({}, "vicinal"),
        ({"OTEL_SERVICE_NAME": "scores"}, "scores"),
        ({"OTEL_RESOURCE_ATTRIBUTES": "service.name=scores"}, "scores"),
    ],
)
def test_a_call_joins_its_callers_trace(tmp_path, variables, service):
    collector = SpanCollector()
    listener = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(collector, listener)
    endpoint = f"http://127.0.0.1:{listener.add_insecure_port('127.0.0.1:0')}"
    listener.start()
    env = os.environ | {"OTEL_BSP_SCHEDULE_DELAY": "50"} | variables
    with Server(f"sqlite:///{tmp_path}/v.db", otlp_endpoint=endpoint, env=env) as server:
        with grpc.insecure_channel(server.address) as channel, pytest.raises(grpc.RpcError):
            parent = [("traceparent", f"00-{'ab' * 16}-{'cd' * 8}-01")]
            ModelServiceStub(channel).Predict(api.PredictRequest(ref="private"), metadata=parent)
        (span,) = wait_for(lambda: collector.spans)
    listener.stop(0)
    method = "vicinal.v1.ModelService/Predict"
    assert (span.name, span.trace_id.hex()) == (method, "ab" * 16)
    assert attributes(collector.resource)["service.name"] == service
    expected = {"rpc.system.name": "grpc", "rpc.method": method, "rpc.status_code": "NOT_FOUND"}
    assert attributes(span).items() >= expected.items()
    # NOT_FOUND is the caller's error.
    assert span.status.code == span.status.STATUS_CODE_UNSET
    assert "private" not in str(span)
