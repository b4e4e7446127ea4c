"""The server reports on itself with Prometheus metrics, OpenTelemetry traces, and a log of failed calls."""
