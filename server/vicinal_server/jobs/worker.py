"""A worker process. It runs one job after another, as its server hands them over."""

import os
import signal
import time

from vicinal.support.imports import block_imports
from vicinal_server.process.children import Parent
from vicinal_server.process.logs import write_to_stderr

_REPORT_SECONDS = 0.05


def main() -> None:
    parent = Parent()
    # The server decides when a job stops, also when a service manager signals the whole group.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(10)

    url, cluster = parent.messages.get()
    if cluster is None:
        block_imports("pandas", "sklearn")

    # These take a while, and a parent that dies meanwhile is already being watched for.
    from vicinal_server.core.failures import for_caller
    from vicinal_server.jobs import work
    from vicinal_server.registry.database import Database

    write_to_stderr()
    database = Database(url)
    reported = 0.0

    def report(fraction: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > _REPORT_SECONDS:
            parent.send({"progress": fraction})
            reported = time.monotonic()

    while True:
        job, owner = parent.messages.get()
        try:
            work.run(database, job, owner, report, cluster)
        except Exception as error:
            failure = for_caller(error)
            parent.send({"error": [failure.code, str(failure), failure.column, failure.row]})
        else:
            parent.send({"error": None})


if __name__ == "__main__":
    main()
