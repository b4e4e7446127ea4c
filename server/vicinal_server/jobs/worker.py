"""This module is the main program of a worker process, which runs one job after another for its server.

The server first sends `[database URL, cluster address]`, and then `[job id, owner token]` for each job. The worker
replies with any number of `{"progress": fraction}`, and ends each job with `{"error": ...}`. That is null on success,
and otherwise `[status code, message, column, row]`.
"""

import os
import signal
import time

from vicinal.support.imports import block_imports
from vicinal_server.process.children import Parent
from vicinal_server.process.logs import write_to_stderr

_NICENESS = 10
_PROGRESS_INTERVAL_SECONDS = 0.05


def main() -> None:
    parent = Parent()
    # The server decides when a job stops, even if a service manager signals the whole process group.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(_NICENESS)

    database_url, cluster_address = parent.messages.get()
    if cluster_address is None:
        # Arrow and LightGBM would import these, which is slow. With a cluster they stay allowed, for Dask's sake.
        block_imports("pandas", "sklearn")

    # These imports are slow, so they come after `Parent`, which ends this process if the server dies meanwhile.
    from vicinal_server.core.failures import for_caller
    from vicinal_server.jobs.execution import execute_job
    from vicinal_server.registry.database import Database

    write_to_stderr()
    database = Database(database_url)
    last_report = 0.0

    def report_progress(fraction: float) -> None:
        nonlocal last_report
        if time.monotonic() - last_report > _PROGRESS_INTERVAL_SECONDS:
            parent.send({"progress": fraction})
            last_report = time.monotonic()

    while True:
        job_id, owner = parent.messages.get()
        try:
            execute_job(database, job_id, owner, report_progress, cluster_address)
        except Exception as error:
            failure = for_caller(error)
            parent.send({"error": [failure.code, str(failure), failure.column, failure.row]})
        else:
            parent.send({"error": None})


if __name__ == "__main__":
    main()
