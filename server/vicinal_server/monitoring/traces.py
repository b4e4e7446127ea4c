"""OpenTelemetry spans, one for each call. The library's own interceptor would copy error messages into them."""

from collections.abc import Mapping
from typing import Any

from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


class Traces:
    def __init__(self, endpoint: str) -> None:
        self._provider = TracerProvider(resource=Resource.create({"service.name": "vicinal"}))
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint)))
        self._tracer = self._provider.get_tracer("vicinal")

    def start(self, method: str, headers: Mapping[str, Any]) -> trace.Span:
        facts = {"rpc.system": "grpc", "rpc.method": method}
        return self._tracer.start_span(method, propagate.extract(headers), trace.SpanKind.SERVER, facts)

    def end(self, span: trace.Span, model: str, code: str) -> None:
        span.set_attributes({"vicinal.model": model, "vicinal.code": code})
        if code != "OK":
            span.set_status(trace.StatusCode.ERROR, code)
        span.end()
