"""How long a user waits at the start."""

import os
import subprocess
import sys
import tempfile

from benchmarks.timing import milliseconds, row, start_table, take_turns
from tests.support.data import PENGUINS
from tests.support.servers import Server


def vicinal(*arguments, **variables):
    command = [sys.executable, "-m", "vicinal", *arguments]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)


def main():
    with tempfile.TemporaryDirectory() as folder, Server(f"sqlite:///{folder}/bench.db") as server:
        with server.client() as client:
            client.train("penguins", PENGUINS, "species")
            seconds, _ = take_turns(
                {"Train on the penguins, through the SDK": lambda: client.train("p", PENGUINS, "species")}, 11
            )

        def restart():
            with Server(server.db) as another, another.client() as client:
                client.predict("penguins", [["Dream", 40, 18, 190, 3700, None, 2008]])

        waits = {
            "`vicinal --help`": lambda: vicinal("--help"),
            "`vicinal serve`, until it listens": lambda: Server(server.db).kill(),
            "`vicinal serve`, until its first answer": restart,
            "`vicinal predict` on the penguins": lambda: vicinal(
                "predict", "penguins", PENGUINS, "--server", server.address
            ),
        }
        seconds |= take_turns(waits)[0]
        first = {
            "The first `vicinal demo`, which compiles the kernels": lambda: vicinal("demo", NUMBA_CACHE_DIR=folder)
        }
        seconds |= take_turns(first, 1)[0]
    start_table("Start", "Wait", "Median")
    for name, wait in seconds.items():
        row(name, milliseconds(wait))
