"""The commands for whoever runs a server: `serve`, `health` and `compile`."""

import tempfile
from functools import partial
from typing import Annotated

from typer import Option

import vicinal
from vicinal._server import server_module
from vicinal.cli.connection import Client, with_client
from vicinal.support.settings import DEFAULT_CACHE_FRACTION, DEFAULT_JOB_MEMORY_FRACTION, Settings

_MAX_PORT = 65535

_serving_option = partial(Option, rich_help_panel="Serving")
_job_option = partial(Option, rich_help_panel="Training jobs")
_shutdown_option = partial(Option, rich_help_panel="Shutting down")
_security_option = partial(Option, rich_help_panel="Security")
_monitoring_option = partial(Option, rich_help_panel="Monitoring")


def serve(
    host: Annotated[str, _serving_option(metavar="ADDRESS", help="The address to listen on.")] = Settings.host,
    port: Annotated[
        int,
        _serving_option(metavar="PORT", min=0, max=_MAX_PORT, help="The port to listen on. Give 0 to pick a free one."),
    ] = Settings.port,
    db: Annotated[
        str,
        _serving_option(
            metavar="URL", help="The registry's database: SQLite, or postgresql://user:password@host/database."
        ),
    ] = Settings.db,
    workers: Annotated[
        int, _serving_option(metavar="N", min=1, help="How many serving processes share the port.")
    ] = Settings.workers,
    cache_mb: Annotated[
        float | None,
        _serving_option(
            metavar="MB",
            min=1,
            help="The memory for loaded models, over all serving processes. "
            f"[default: {DEFAULT_CACHE_FRACTION:.0%} of all memory]",
        ),
    ] = Settings.cache_mb,
    max_calls: Annotated[
        int,
        _serving_option(
            metavar="N", min=1, help="How many predictions each process may have in flight. More are refused."
        ),
    ] = Settings.max_calls,
    upload_mb: Annotated[
        float, _serving_option(metavar="MB", min=1, help="The size of the largest table or model file to accept.")
    ] = Settings.upload_mb,
    job_workers: Annotated[
        int, _job_option(metavar="N", min=0, help="How many trainings run at once. With 0, other replicas run them.")
    ] = Settings.job_workers,
    job_memory_mb: Annotated[
        float | None,
        _job_option(
            metavar="MB",
            min=1,
            help=f"The memory that one training may use. [default: {DEFAULT_JOB_MEMORY_FRACTION:.0%} of all memory]",
        ),
    ] = Settings.job_memory_mb,
    job_seconds: Annotated[
        float, _job_option(metavar="SECONDS", min=0, help="How long one training may run.")
    ] = Settings.job_seconds,
    lease_seconds: Annotated[
        float,
        _job_option(
            metavar="SECONDS", min=1, help="How long the job of a server that has died waits before it runs again."
        ),
    ] = Settings.lease_seconds,
    cluster: Annotated[
        str | None, _job_option(metavar="ADDRESS", help="Train on the workers of this Dask scheduler.")
    ] = Settings.cluster,
    drain_seconds: Annotated[
        float,
        _shutdown_option(
            metavar="SECONDS", min=0, help="How long to wait after SIGTERM for running calls and jobs to finish."
        ),
    ] = Settings.drain_seconds,
    drain_delay: Annotated[
        float,
        _shutdown_option(
            metavar="SECONDS",
            min=0,
            help="How long to keep serving after SIGTERM while reporting not ready, for a load balancer to notice.",
        ),
    ] = Settings.drain_delay,
    admin_key_file: Annotated[
        str | None,
        _security_option(
            metavar="FILE", help="If there are no keys yet, take the admin key from this file. It is made if absent."
        ),
    ] = Settings.admin_key_file,
    tls_cert: Annotated[
        str | None, _security_option(metavar="FILE", help="Serve with TLS, using this certificate chain.")
    ] = Settings.tls_cert,
    tls_key: Annotated[
        str | None, _security_option(metavar="FILE", help="The private key of that certificate.")
    ] = Settings.tls_key,
    tls_client_ca: Annotated[
        str | None,
        _security_option(metavar="FILE", help="Admit only clients that have a certificate from this authority."),
    ] = Settings.tls_client_ca,
    metrics_port: Annotated[
        int | None,
        _monitoring_option(
            metavar="PORT",
            min=1,
            max=_MAX_PORT,
            help="Serve Prometheus metrics on this port. Further processes take the next ports.",
        ),
    ] = Settings.metrics_port,
    metrics_host: Annotated[
        str,
        _monitoring_option(metavar="ADDRESS", help="The address to serve the metrics on. Reading them needs no key."),
    ] = Settings.metrics_host,
    otlp_endpoint: Annotated[
        str | None, _monitoring_option(metavar="URL", help="Send OpenTelemetry traces to this collector, by gRPC.")
    ] = Settings.otlp_endpoint,
) -> None:
    """Run the server."""
    # Each parameter is the field of `Settings` that has the same name.
    options = dict(locals())
    server_module("serve").serve(**options)


@with_client
def health(client: Client) -> None:
    """Check that the server is ready, and fail if it is not."""
    if not client.is_ready():
        raise vicinal.Unavailable("The server is not ready, or cannot be reached.")
    print("Ready")


def compile_() -> None:
    """Compile every algorithm ahead of time.

    This takes some minutes, and spares each algorithm's first training the wait.
    """
    with tempfile.TemporaryDirectory(prefix="vicinal-") as folder, vicinal.Client.local(folder) as client:
        for name in server_module("compiling").compile_all(client):
            print(f"Compiled {name}", flush=True)
