"""Real `vicinal serve` processes on loopback, for the tests and the benchmarks."""

import json
import signal
import socket
import subprocess
import sys
import tempfile
import time

import psutil

import vicinal
from vicinal_server.registry.database import Database


def free_port():
    """Return a loopback port that was free a moment ago."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=60, every=0.02):
    """Poll `condition`, and return its first true result. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(every)
    return result


def has_ended(process):
    """Tell whether a psutil process has exited, even if nobody has reaped it."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Server:
    """A `vicinal serve` process, which keeps its port over restarts.

    `prefix` goes before its command, and further keyword arguments are the command's options.
    """

    def __init__(self, db, *, wait=True, prefix=(), env=None, **options):
        self.db = db
        self.port = 0
        self.prefix = prefix
        self.env = env
        self.options = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.start(wait)

    def start(self, wait=True):
        command = [*self.prefix, sys.executable, "-m", "vicinal", "serve", f"--db={self.db}", f"--port={self.port}"]
        self.process = subprocess.Popen(
            command + self.options, stdout=subprocess.PIPE, stderr=self._log, text=True, env=self.env
        )
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self):
        with self.process.stdout as output:
            banner = output.readline()
        assert banner, f"the server did not start: {self.log()}"
        self.address = banner.split()[-1]
        self.port = int(self.address.rpartition(":")[2])

    def client(self, **options):
        return vicinal.Client(self.address, **options)

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def events(self):
        """Return the JSON lines of its log."""
        return [json.loads(line) for line in self.log().splitlines() if line.startswith("{")]

    def memory(self):
        """Return the resident bytes of its own process."""
        return psutil.Process(self.process.pid).memory_info().rss

    def freeze(self):
        """Suspend it and its workers, at a moment when it holds no lock on the registry, and return them."""
        processes = [psutil.Process(self.process.pid), *self.children()]
        database = Database(self.db)
        with database.write():
            for process in processes:
                process.suspend()
        database.close()
        return processes

    def log(self):
        self._log.seek(0)
        return self._log.read()

    def stop(self, how=signal.SIGTERM):
        """Send it a signal, and return its exit code."""
        self.process.send_signal(how)
        return self.process.wait(60)

    def kill(self):
        return self.stop(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._log.close()
