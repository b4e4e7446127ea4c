"""OpenTelemetry spans, one for each call. The library's own interceptor would copy error messages into them."""

from collections.abc import Mapping
from typing import Any

from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

# By OpenTelemetry's conventions for gRPC, the other codes are the caller's errors and not the server's.
_SERVER_ERRORS = {"UNKNOWN", "DEADLINE_EXCEEDED", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS"}


class Traces:
    def __init__(self, endpoint: str) -> None:
        # OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES come last, and so win.
        resource = Resource.create({"service.name": "vicinal"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint)))
        self._tracer = self._provider.get_tracer("vicinal")

    def start(self, name: str, headers: Mapping[str, Any]) -> trace.Span:
        """Start the span of a call to the method with this full name, as in `vicinal.v1.ModelService/Predict`."""
        facts = {"rpc.system.name": "grpc", "rpc.method": name}
        return self._tracer.start_span(name, propagate.extract(headers), trace.SpanKind.SERVER, facts)

    def end(self, span: trace.Span, model: str, code: str) -> None:
        span.set_attributes({"vicinal.model": model, "rpc.status_code": code})
        if code in _SERVER_ERRORS:
            span.set_attribute("error.type", code)
            span.set_status(trace.StatusCode.ERROR)
        span.end()
