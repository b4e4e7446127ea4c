"""Every algorithm, on each table and size, through each interface, beside its fastest peer."""

import os
import pickle
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path

import grpc
import numpy as np
import pyarrow as pa
import pyarrow.parquet
from threadpoolctl import ThreadpoolController

from benchmarks.matrix.peers import ENTRIES, pipeline, predictors
from benchmarks.matrix.tables import TABLES
from benchmarks.timing import row, start_table
from tests.support.models import packed, raw
from tests.support.servers import Server
from vicinal._data import read_labelled_table
from vicinal._parts import split_into_parts
from vicinal.v1 import model_service_pb2 as api
from vicinal.v1.model_service_pb2_grpc import ModelServiceStub
from vicinal.wire.tables import write_table
from vicinal.wire.values import write_map
from vicinal_models.serving.model import Model
from vicinal_models.serving.predicting import predict_rows
from vicinal_models.serving.warming import warm_up
from vicinal_models.storage.record import Manifest
from vicinal_server.process import allocator

BLAS = ThreadpoolController()


def timed(work):
    """Its median seconds, over as many runs as fit in a moment; and its result."""
    times = []
    while sum(times) < 0.06 + 0.5 * (len(times) < 3) and len(times) < 300:
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    # OpenMP threads spin for a while after their work.
    time.sleep(0.02)
    return statistics.median(times) if len(times) > 2 else min(times), result


def with_peak(work):
    """Also the most memory that it adds to this process, in MB."""

    def kilobytes(name):
        return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    allocator.release_free_memory()
    pa.default_memory_pool().release_unused()
    Path("/proc/self/clear_refs").write_text("5")
    before = kilobytes("VmRSS")
    return *timed(work), (kilobytes("VmHWM") - before) / 1024


def ms(seconds):
    return f"{1000 * seconds:,.0f}" if seconds >= 0.01 else f"{1000 * seconds:.2g}"


def against(ours, peers):
    if not peers:
        return [ms(ours), ""]
    name = min(peers, key=peers.get)
    ratio = f"{peers[name] / ours:.{0 if peers[name] > 10 * ours else 1}f}x"
    return [ms(ours), f"{ratio if peers[name] >= ours else f'**{ratio}**'} {name}"]


class Case:
    def __init__(self, algorithm, kind, rows):
        self.entry, self.is_mixed = ENTRIES[algorithm], kind == "mixed"
        table, labels, amounts = cached_table(kind, rows)
        truth = amounts if self.entry.task == "regression" else labels
        self.data, self.queries, self.answers = table[:rows], table[rows:], truth[rows:]
        self.truth = None if self.entry.task == "clustering" else truth[:rows]
        self.one = self.queries[:1].to_dict("records") if self.is_mixed else self.queries[:1]
        self.options = {"algorithm": algorithm, "params": self.entry.params, "task": self.entry.task}

    def quality(self, answers):
        if self.entry.task == "regression":
            return 1 - np.mean((np.ravel(answers) - self.answers) ** 2) / self.answers.var()
        return np.mean(np.ravel(answers) == self.answers)

    def in_process(self):
        """Cells for training, memory, one row, a batch, loading and quality."""

        def alone(work):
            with BLAS.limit(limits=1, user_api="blas"):
                return work()

        def train(rows=None):
            truth = None if self.truth is None else self.truth[:rows]
            return packed(self.data[:rows], truth, calibrate=False, **self.options)

        def load():
            model = Model.load(Manifest.parse(stored), segments.__getitem__)
            warm_up(model)
            return model

        train(1000)
        seconds, (manifest, segments), memory = alone(partial(with_peak, train))
        stored, is_past = manifest.to_bytes(), len(self.data) > self.entry.slow_past
        rivals = {
            name: with_peak(
                lambda steps=steps: pipeline(steps, self.entry.encoding, self.is_mixed).fit(self.data, self.truth)
            )
            for name, steps in self.entry.peers.items()
            if not (is_past and name == "scikit-learn")
        }
        fitted = {name: each[1] for name, each in rivals.items()}
        loading, model = alone(partial(timed, load))
        pickles = {name: timed(partial(pickle.loads, pickle.dumps(each)))[0] for name, each in fitted.items()}
        cells = [*against(seconds, {name: each[0] for name, each in rivals.items()})]
        cells.append(" / ".join(f"{each:.0f}" for each in [memory, *sorted(own[2] for own in rivals.values())[:1]]))
        asks = predictors(fitted, self.data)
        for ours, theirs in [(self.one, self.queries[:1]), (self.queries, self.queries)]:
            seconds, found = alone(
                partial(timed, lambda ours=ours: predict_rows(model, raw(ours), False).estimate.values)
            )
            answers = {name: timed(partial(ask, theirs)) for name, ask in asks.items()}
            cells += against(seconds, {name: each[0] for name, each in answers.items()})
        best = sorted(self.quality(each[1]) for each in answers.values())[-1:]
        quality = "" if self.truth is None else " / ".join(f"{each:.3f}" for each in [self.quality(found), *best])
        return [*cells, *against(loading, pickles), quality]

    def remotely(self, server, client, stub, folder):
        """For raw gRPC with ready messages, the SDK and the command line: training, one row and a batch."""
        table, target, _ = read_labelled_table(self.data, self.truth, None)
        uploads = [api.UploadRequest() for _ in split_into_parts(table)]
        for upload, (_, cells) in zip(uploads, split_into_parts(table), strict=True):
            write_table(upload.table, tuple(table.column_names), cells)
        settings = {"name": "m", "target": target, "algorithm": self.options["algorithm"], "task": self.entry.task}

        def train():
            data = (
                {"table": uploads[0].table}
                if len(uploads) == 1
                else {"upload_id": stub.Upload(iter(uploads)).upload_id}
            )
            request = api.TrainRequest(**settings, **data, skip_validation=True, calibrate=False)
            write_map(request.params, self.entry.params)
            stub.Train(request)

        def question(data):
            request = api.PredictRequest(ref="m")
            write_table(request.table, *raw(data)[:2])
            return partial(stub.Predict, request)

        def command(*arguments):
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "vicinal", *arguments, "--server", server.address],
                check=True,
                capture_output=True,
            )
            return time.perf_counter() - started

        files = {
            "all": table,
            "one": read_labelled_table(self.queries[:1], None, None)[0],
            "batch": read_labelled_table(self.queries, None, None)[0],
        }
        for name, content in files.items():
            pyarrow.parquet.write_table(content, folder / name, compression="none", use_dictionary=False)
        flags = [f"--{key}={value}" for key, value in settings.items() if value and key != "name"]
        flags += [f"--param={key}={str(value).lower()}" for key, value in self.entry.params.items()]
        trainings = [
            timed(train)[0],
            timed(lambda: client.train("m", self.data, self.truth, validation=None, calibrate=False, **self.options))[
                0
            ],
        ]
        trainings.append(command("train", "m", folder / "all", *flags, "--validation=none", "--no-calibrate"))
        client.predict("m", self.one)
        asked = [
            [
                timed(question(data))[0],
                timed(partial(client.predict, "m", data))[0],
                command("predict", "m", folder / name),
            ]
            for name, data in [("one", self.one), ("batch", self.queries)]
        ]
        client.delete_model("m", all=True)
        return [" / ".join(map(ms, each)) for each in (trainings, *asked)]


@cache
def cached_table(kind, rows):
    return TABLES[kind](rows)


def main():
    warnings.simplefilter("ignore")
    local = ["Train", "Peer", "MB", "One row", "Peer", "Batch", "Peer", "Load", "Peer", "Quality"]
    start_table("The matrix", "Algorithm", "Table", *local, "Remote train", "Remote row", "Remote batch")
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(f"sqlite:///{folder}/b.db") as server,
        server.client() as client,
        grpc.insecure_channel(server.address, [("grpc.max_receive_message_length", -1)]) as channel,
    ):
        for algorithm, entry in ENTRIES.items():
            for rows, kind in ((rows, kind) for rows in entry.sizes for kind in TABLES):
                if re.search(os.environ.get("RACES", ""), f"{algorithm} {kind} {rows};") and (algorithm, kind) != (
                    "cnn",
                    "mixed",
                ):
                    case = Case(algorithm, kind, rows)
                    row(
                        algorithm,
                        f"{kind}, {rows:,}",
                        *case.in_process(),
                        *case.remotely(server, client, ModelServiceStub(channel), Path(folder)),
                    )
