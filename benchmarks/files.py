"""A CSV file of 1 GB: reading it, against DuckDB alone; and the memory that predicting it takes."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv

from benchmarks.timing import milliseconds, row, start_table, take_turns
from tests.support.data import public_table
from tests.support.servers import Server
from vicinal._data import read_data


def write(table, path, size):
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    body = path.read_bytes().partition(b"\n")[2]
    with path.open("ab") as file:
        file.writelines([body] * (size // len(body)))


def peak_of(command):
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    assert not process.returncode
    return time.perf_counter() - started, peak / 2**20


def main():
    points = np.random.default_rng(0).normal(size=(20, 50_000)).round(6)
    numeric = pa.table({f"c{at}": column for at, column in enumerate(points)} | {"target": points[0] > 0})
    duckdb.execute("SET enable_progress_bar = false")
    start_table(
        "A CSV file of 1 GB",
        "Table",
        "Read",
        "DuckDB alone",
        "Its speed",
        "`vicinal predict`",
        "Peak memory, and at 0.1 GB",
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(f"sqlite:///{folder}/v.db") as server,
        server.client() as client,
    ):
        for name, table in [("21 numbers", numeric), ("adult, 15 mixed", public_table("adult.train"))]:
            client.train("m", table, "target", algorithm="logistic")
            runs, path = [], Path(folder, "large.csv")
            for size in (10**8, 10**9):
                write(table, path, size)
                runs.append(
                    peak_of([sys.executable, "-m", "vicinal", "predict", "m", path, "--server", server.address])
                )
            readers = {
                "ours": lambda path=path: len(read_data(path).cells),
                "DuckDB": lambda path=path: len(duckdb.read_csv(path).to_arrow_table()),
            }
            seconds, rows = take_turns(readers, 3)
            assert rows["ours"] == rows["DuckDB"]
            share = f"{seconds['DuckDB'] / seconds['ours']:.0%}"
            row(
                name,
                *map(milliseconds, seconds.values()),
                share,
                f"{runs[1][0]:.0f} s",
                f"{runs[1][1]:.0f} MB, {runs[0][1]:.0f} MB",
            )
