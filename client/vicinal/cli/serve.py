"""`vicinal serve`."""

from typing import Annotated

from typer import Option

from vicinal._extras import server_module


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
) -> None:
    """Run the server."""
    options = dict(locals())
    server_module("serve").serve(**options)
