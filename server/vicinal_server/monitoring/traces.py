"""This module exports an OpenTelemetry span for each call.

OpenTelemetry's own gRPC interceptor is not used, because it copies error messages into spans, and those may quote data.
"""

from collections.abc import Mapping
from typing import Any

from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

# By OpenTelemetry's conventions for gRPC, the other status codes are the caller's errors and not the server's.
_SERVER_ERROR_CODES = {"UNKNOWN", "DEADLINE_EXCEEDED", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS"}


class Traces:
    """This makes the spans of calls, and sends them in batches to the OTLP collector at `endpoint`."""

    def __init__(self, endpoint: str) -> None:
        # OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES are merged last, and so override the default name.
        resource = Resource.create({"service.name": "vicinal"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint)))
        self._tracer = self._provider.get_tracer("vicinal")

    def start_span(self, full_name: str, headers: Mapping[str, Any]) -> trace.Span:
        """Start the span of a call to a method. It joins the caller's trace, if the headers name one."""
        return self._tracer.start_span(
            full_name,
            context=propagate.extract(headers),
            kind=trace.SpanKind.SERVER,
            attributes={"rpc.system.name": "grpc", "rpc.method": full_name},
        )

    def end_span(self, span: trace.Span, model: str, code: str) -> None:
        """End the span of a call that finished with this gRPC status code."""
        span.set_attributes({"vicinal.model": model, "rpc.status_code": code})
        if code in _SERVER_ERROR_CODES:
            span.set_attribute("error.type", code)
            span.set_status(trace.StatusCode.ERROR)
        span.end()
