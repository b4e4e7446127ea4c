"""Training, imports and large updates run as queued jobs, each in a worker process.

In the server, `runner.py` claims jobs, and `supervisor.py` watches each through a handle from `worker_handle.py`. In
the worker, `worker.py` receives jobs, and `execution.py` does the work.
"""
