"""kill -9 at random moments of training, updating, deleting and moving an alias."""

import random
import time
import uuid
from collections import Counter
from contextlib import suppress

import numpy as np
import psutil

import vicinal
from benchmarks.trials.load import repeating
from tests.support.servers import Server, has_ended, wait_for
from tests.support.sql import sql


class Writer:
    """Makes writes, and keeps what the server has acknowledged. Each model has one label, its token."""

    def __init__(self, client):
        self.client, self.random = client, random.Random(0)
        self.trained, self.perhaps_deleted, self.deleted, self.moves = {}, set(), set(), []
        self.added, self.perhaps_removed, self.removed = set(), set(), set()

    def train(self):
        # The large ones are streamed, and stored in several transactions.
        token, rows = uuid.uuid4().hex[:12], self.random.choice([10, 10, 10, 70_000, 70_000, 200_000])
        points = np.random.default_rng(self.random.getrandbits(32)).normal(size=(rows, 2))
        labels = np.full(rows, token)
        # `delete` may get to the new version before its reply is read.
        with suppress(vicinal.NotFound):
            model = self.client.train("m", points, labels, tags={"token": token, "rows": rows}, validation=None)
            self.trained[model.version] = token

    def delete(self):
        time.sleep(0.02)
        versions = [model.version for model in self.client.list_models("m")]
        if len(versions) > 3:
            version = self.random.choice(versions)
            self.perhaps_deleted.add(version)
            try:
                self.deleted.update(self.client.delete_model(f"m:{version}"))
            except vicinal.FailedPrecondition:
                self.perhaps_deleted.discard(version)

    def move(self):
        time.sleep(0.02)
        with suppress(vicinal.NotFound, vicinal.FailedPrecondition):
            if self.random.random() < 0.3:
                self.moves.append(self.client.rollback("m", "live"))
            elif choices := sorted(self.trained.copy().keys() - self.perhaps_deleted):
                self.moves.append(self.client.set_alias(f"m:{self.random.choice(choices)}", "live"))

    def update(self):
        """Each adds three rows, or removes the three that one added. The retention rule erases behind them."""
        time.sleep(0.02)
        present = sorted(self.added - self.perhaps_removed)
        if len(present) > 20 and self.random.random() < 0.45:
            key = self.random.choice(present)
            self.perhaps_removed.add(key)
            self.client.remove_rows("stream", [key + part for part in range(3)])
            self.removed.add(key)
        else:
            key = 3 * self.random.getrandbits(40)
            ids = [key + part for part in range(3)]
            self.client.add_rows("stream", {"key": ids, "x": ids})
            self.added.add(key)

    def check_updates(self):
        model = self.client.get_model("stream")
        found = self.client.neighbors(model, [[0]], k=model.rows)
        assert np.array_equal(found.ids, found.distances), "a row is not as it was added"
        rows_of = Counter(int(each) // 3 * 3 for each in found.ids[0])
        assert set(rows_of.values()) == {3}, "an update is partial"
        assert self.added - self.perhaps_removed <= rows_of.keys(), "an acknowledged row is lost"
        assert not self.removed & rows_of.keys(), "a removed row is back"

    def check(self):
        self.check_updates()
        models = {model.version: model for model in self.client.list_models("m")}
        assert self.trained.keys() - self.perhaps_deleted <= models.keys(), "an acknowledged version is lost"
        assert not self.deleted & models.keys(), "a deleted version is back"
        assert len({model.tags["token"] for model in models.values()}) == len(models), "a job registered twice"
        for version, model in models.items():
            token = self.trained.get(version, model.tags["token"])
            assert self.client.predict(model, [[0, 0]]).values[0] == token == model.tags["token"]
            assert model.rows == int(model.tags["rows"]), "a version is partial"
        if self.moves:
            history = self.client.history("m")
            remaining = iter(history)
            assert all(move in remaining for move in self.moves), "an acknowledged move is lost"
            assert self.client.predict("m@live", [[0, 0]]).version == history[-1].version


def until_it_dies(action):
    def act():
        with suppress(vicinal.Unavailable):
            return action()
        time.sleep(0.02)

    return act


def kills(db, times, postgres):
    chance = random.Random(1)
    with Server(db, lease_seconds=1) as server:
        with server.client() as client:
            client.train("stream", {"key": [0, 1, 2], "x": [0, 1, 2]}, None, id_column="key")
            client.set_retention("stream", 3)
        writer = Writer(client)
        for _ in range(times):
            with server.client(retry_seconds=0) as writer.client:
                writer.check()
                acknowledged = len(writer.trained)
                with repeating(*map(until_it_dies, (writer.train, writer.update, writer.delete, writer.move))):
                    wait_for(lambda before=acknowledged: len(writer.trained) > before)
                    time.sleep(chance.uniform(0, 0.6))
                    workers = server.children()
                    server.kill()
                    # Half of the time the whole machine is lost.
                    for worker in workers if chance.random() < 0.5 else ():
                        with suppress(psutil.NoSuchProcess):
                            worker.kill()
            wait_for(lambda workers=workers: all(map(has_ended, workers)), 10)
            server.start()
        with server.client() as writer.client:
            wait_for(lambda: all(job.state not in ("queued", "running") for job in writer.client.list_jobs()))
            writer.check()
        server.stop()
        server.start()
        unused = "SELECT 1 FROM vicinal_segments WHERE digest NOT IN (SELECT digest FROM vicinal_version_segments)"
        wait_for(lambda: not sql(db, unused))
    reruns = sql(db, "SELECT count(*) FROM vicinal_jobs WHERE attempts > 1")[0][0]
    return (
        f"{times} kills; {len(writer.trained)} trainings, {len(writer.added) + len(writer.removed):,} updates, "
        f"{len(writer.deleted)} deletions and {len(writer.moves):,} moves acknowledged, none lost; "
        f"no partial version; {reruns} jobs run again"
    )
