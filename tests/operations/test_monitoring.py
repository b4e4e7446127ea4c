"""Metrics as Prometheus reads them, and traces as a collector gets them."""

import os
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

import vicinal
from tests.support.servers import Server, free_port, wait_for
from vicinal.v1 import model_service_pb2 as api
from vicinal.v1.model_service_pb2_grpc import ModelServiceStub


def scraped(port):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as page:
        families = text_string_to_metric_families(page.read().decode())
    return {(each.name, *sorted(each.labels.values())): each.value for family in families for each in family.samples}


def test_metrics_count_calls_rows_decisions_and_gaps(tmp_path):
    port, odd = free_port(), 'q"\n{}'
    with Server(f"sqlite:///{tmp_path}/v.db", metrics_port=port) as server, server.client() as client:
        client.train("m", {"x": [0, 1, 8, 9], "tree": ["oak"] * 4, "y": ["a", "a", odd, odd]}, "y", params={"k": 2})
        client.predict("m", {"x": [0, 9, 9], "tree": ["oak", "fir", None]})
        client.predict("m:1", {"x": None, "tree": "oak"}, reject_cost=0.1)
        for ref in ("m", "absent"):
            with pytest.raises(vicinal.VicinalError):
                client.predict(ref, [["bad"]])
        found = wait_for(
            lambda: ("vicinal_call_seconds_count", "", "NOT_FOUND", "Predict") in scraped(port) and scraped(port)
        )
    expected = {
        ("vicinal_call_seconds_count", "OK", "Predict", "m"): 2,
        ("vicinal_call_seconds_count", "INVALID_ARGUMENT", "Predict", "m"): 1,
        ("vicinal_rows_total", "m"): 4,
        ("vicinal_decisions_total", "a", "m"): 1,
        ("vicinal_decisions_total", "m", odd): 2,
        ("vicinal_declined_total", "m"): 1,
        ("vicinal_missing_values_total", "m", "x"): 1,
        ("vicinal_missing_values_total", "m", "tree"): 1,
        ("vicinal_unseen_categories_total", "m", "tree"): 1,
        ("vicinal_cache_versions",): 1,
        ("vicinal_jobs_ended_total", "succeeded"): 1,
        ("vicinal_jobs", "queued"): 0,
        ("vicinal_database_up",): 1,
    }
    assert {key: found.get(key) for key in expected} == expected
    assert not any("absent" in key for key in found)


class Collector(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self):
        self.spans = []

    def Export(self, request, context):
        self.spans += [span for each in request.resource_spans for scope in each.scope_spans for span in scope.spans]
        return trace_service_pb2.ExportTraceServiceResponse()


def test_a_call_joins_its_callers_trace(tmp_path):
    collector, listener = Collector(), grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(collector, listener)
    endpoint = f"http://127.0.0.1:{listener.add_insecure_port('127.0.0.1:0')}"
    listener.start()
    quick = os.environ | {"OTEL_BSP_SCHEDULE_DELAY": "50"}
    with Server(f"sqlite:///{tmp_path}/v.db", otlp_endpoint=endpoint, env=quick) as server:
        with grpc.insecure_channel(server.address) as channel, pytest.raises(grpc.RpcError):
            parent = [("traceparent", f"00-{'ab' * 16}-{'cd' * 8}-01")]
            ModelServiceStub(channel).Predict(api.PredictRequest(ref="private"), metadata=parent)
        (span,) = wait_for(lambda: collector.spans)
    listener.stop(0)
    assert (span.name, span.trace_id.hex(), span.status.message) == ("Predict", "ab" * 16, "NOT_FOUND")
    assert "private" not in str(span)
