"""How long a user waits: at the start, and for everyday calls."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.timing import milliseconds, row, start_table, take_turns
from tests.support.data import PENGUINS, public_table
from tests.support.servers import Server


def vicinal(*arguments, **variables):
    command = [sys.executable, "-m", "vicinal", *arguments]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)


def everyday(client):
    """Through the SDK, with the defaults."""
    iris, credit, people, others = map(public_table, ("iris", "credit_g", "adult.train", "adult.test"))
    client.train("credit", credit, "target", algorithm="logistic", costs={"bad": {"good": 5}}, alias="production")
    customer, calls = credit[:1].to_pylist(), {}
    for algorithm in ("knn", "logistic", "random_forest"):
        calls[f"Train `{algorithm}` on iris"] = partial(client.train, "i", iris, "target", algorithm=algorithm)
    calls["Train `knn` on the penguins' file"] = partial(client.train, "p", PENGUINS, "species")
    calls["One credit decision, of 20 mixed columns"] = lambda: [
        client.predict("credit@production", customer) for _ in range(100)
    ]
    for algorithm in ("knn", "logistic", "boosting", "mlp"):
        client.train(algorithm, people, "target", algorithm=algorithm)
        calls[f"Explain 100 rows of adult: `{algorithm}`"] = partial(client.explain, algorithm, others[:100])
    calls["Evaluate `boosting` on adult's 16,281 test rows"] = partial(client.evaluate, "boosting", others)
    calls["Its report"] = partial(client.report, "boosting")
    seconds = take_turns(calls, 7)[0]
    seconds["One credit decision, of 20 mixed columns"] /= 100
    return seconds


def main():
    with tempfile.TemporaryDirectory() as folder, Server(f"sqlite:///{folder}/bench.db") as server:
        with server.client() as client:
            client.train("penguins", PENGUINS, "species")
            seconds = everyday(client)

        def restart():
            with Server(server.db) as another, another.client() as client:
                client.predict("penguins", [["Dream", 40, 18, 190, 3700, None, 2008]])

        def credit():
            with Server(server.db) as another, another.client() as client:
                client.predict("credit@production", public_table("credit_g")[:1])

        waits = {
            "`vicinal --help`": lambda: vicinal("--help"),
            "`vicinal serve`, until it listens": lambda: Server(server.db).kill(),
            "`vicinal serve`, until its first answer": restart,
            "The same, for the quickstart's credit model": credit,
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
