"""The commands for whoever runs a server."""

import tempfile
from typing import Annotated

from typer import Option

import vicinal
from vicinal._extras import server_module
from vicinal.cli.connection import connected


def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 50051,
    db: Annotated[
        str, Option(metavar="URL", help="SQLite, or postgresql://user:password@host/database.")
    ] = "sqlite:///vicinal.db",
    workers: Annotated[int, Option(min=1, help="Serving processes that share the port.")] = 1,
    cache_mb: Annotated[
        float | None, Option(min=1, help="Memory for loaded models, over all processes. [default: 40% of all]")
    ] = None,
    job_workers: Annotated[int, Option(min=0, help="Trainings at once. With 0, other replicas run them.")] = 2,
    job_memory_mb: Annotated[
        float | None, Option(min=1, help="Memory that one training may use. [default: 50% of all]")
    ] = None,
    job_seconds: Annotated[float, Option(min=0, help="How long one training may run.")] = 21600,
    lease_seconds: Annotated[float, Option(min=1, help="How long a dead server's job waits to run again.")] = 10,
    drain_seconds: Annotated[float, Option(min=0, help="On SIGTERM, how long calls and jobs have to end.")] = 20,
    drain_delay: Annotated[
        float, Option(min=0, help="On SIGTERM, how long to go on serving as not ready, for a load balancer.")
    ] = 0,
    max_calls: Annotated[int, Option(min=1, help="Predictions in flight, in each process. More are refused.")] = 100,
    upload_mb: Annotated[float, Option(min=1, help="The largest table or model file to take in.")] = 16384,
    admin_key_file: Annotated[
        str | None, Option(metavar="FILE", help="If there are no keys: the admin key, which is made if it is absent.")
    ] = None,
    tls_cert: Annotated[str | None, Option(metavar="FILE", help="Serve with TLS: the certificate chain.")] = None,
    tls_key: Annotated[str | None, Option(metavar="FILE", help="Its private key.")] = None,
    tls_client_ca: Annotated[
        str | None, Option(metavar="FILE", help="Admit only clients with a certificate from this authority.")
    ] = None,
    metrics_port: Annotated[
        int | None, Option(min=1, max=65535, help="Serve Prometheus metrics. Further processes take the next ports.")
    ] = None,
    metrics_host: Annotated[str, Option(help="The address for them. They need no key.")] = "127.0.0.1",
    otlp_endpoint: Annotated[
        str | None, Option(metavar="URL", help="Send OpenTelemetry traces there, by gRPC.")
    ] = None,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="Train on this Dask scheduler's workers.")] = None,
) -> None:
    """Run the server."""
    options = dict(locals())
    server_module("serve").serve(**options)


@connected
def health(client: "vicinal.Client") -> None:
    """Fail unless the server is ready."""
    if not client.is_ready():
        raise vicinal.Unavailable("The server is not ready, or cannot be reached.")
    print("Ready")


def compile_() -> None:
    """Compile every algorithm now, so that no first training waits for that. It takes some minutes."""
    with tempfile.TemporaryDirectory(prefix="vicinal-") as folder, vicinal.Client.local(folder) as client:
        for name in server_module("compiling").compile_all(client):
            print(f"Compiled {name}", flush=True)
