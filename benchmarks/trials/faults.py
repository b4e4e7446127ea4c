"""A database that goes away, replicas that restart, and a disk that fills."""

import subprocess
import tempfile
import time
from contextlib import ExitStack

import numpy as np
import psycopg
import pytest

import vicinal
from benchmarks.trials.load import checked_answer, repeating
from tests.support.models import constant
from tests.support.servers import Server, wait_for


def outage(db, seconds, postgres):
    with Server(db) as server, server.client(retry_seconds=0) as client:
        client.train("m", constant("v1"), "y", alias="live")
        checked_answer(client, "m@live")
        with repeating(*[lambda: checked_answer(client, "m@live")] * 2) as answers:
            postgres.stop()
            before, back_at, refused = sum(answers), time.monotonic() + seconds, 0
            while time.monotonic() < back_at:
                with pytest.raises(vicinal.Unavailable, match="database"):
                    client.train("m", constant("lost"), "y")
                refused += 1
                time.sleep(0.2)
            during = sum(answers) - before
            postgres.start()
            started = time.monotonic()
            with server.client() as patient:
                patient.train("m", constant("v2"), "y", alias="live")
            recovered = time.monotonic() - started
            assert checked_answer(client, "m@live") == 2
    return (
        f"stopped for {seconds} s: {during:,} predictions answered, none failed; {refused} writes got UNAVAILABLE; "
        f"a training succeeded {recovered:.1f} s after its return"
    )


def rolling_restart(db, moves, postgres):
    with ExitStack() as stack:
        servers = [stack.enter_context(Server(db)) for _ in range(2)]
        client = stack.enter_context(vicinal.Client([server.address for server in servers]))
        bystander = stack.enter_context(vicinal.Client([server.address for server in servers]))
        observers = [stack.enter_context(server.client()) for server in servers]
        for version in (1, 2, 3):
            client.train("m", constant(f"v{version}"), "y", alias="live")

        def move(turn):
            version = client.set_alias(f"m:{turn % 3 + 1}", "live").version
            moved = time.monotonic()
            assert checked_answer(client, "m@live") == version
            wait_for(lambda: all(checked_answer(each, "m@live") == version for each in observers), every=0.005)
            return time.monotonic() - moved

        actions = [lambda: checked_answer(bystander, "m@live")] * 2 + [lambda: client.train("n", constant("v"), "y")]
        with repeating(*actions) as calls:
            delays = []
            for turn in range(moves):
                delays.append(move(turn))
                if turn in (moves // 3, 2 * moves // 3):
                    servers.reverse()
                    assert servers[0].stop() == 0
                    servers[0].start()
                    wait_for(lambda: all(checked_answer(each, "m@live") for each in observers))
        assert len(client.history("m")) == 3 + moves
        assert len(list(client.list_models("n"))) == calls[2]
    return (
        f"2 restarts and {moves} moves under {sum(calls[:2]):,} predictions and {calls[2]} trainings: no call failed; "
        f"a move reached both replicas within {max(delays):.2f} s"
    )


def full_disk(db, megabytes, postgres):
    with tempfile.TemporaryDirectory() as disk, ExitStack() as stack:
        if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", disk]).returncode:
            return "not run: it needs the right to mount a small disk"
        stack.callback(subprocess.run, ["umount", "--lazy", disk])
        if db.startswith("sqlite"):
            db = f"sqlite:///{disk}/vicinal.db"
        else:
            subprocess.run(["chown", postgres.user, disk], check=True)
            admin = stack.enter_context(psycopg.connect(postgres.url, autocommit=True))
            admin.execute(f"CREATE TABLESPACE small LOCATION '{disk}'")
            stack.callback(admin.execute, "DROP TABLESPACE small")
            admin.execute("CREATE DATABASE cramped TABLESPACE small")
            stack.callback(admin.execute, "DROP DATABASE cramped WITH (FORCE)")
            db = f"{db.rpartition('/')[0]}/cramped"
        server = stack.enter_context(Server(db))
        client = stack.enter_context(server.client())
        client.train("m", constant("v1"), "y")
        # The smaller table fits, but not beside its model; the larger does not fit at all.
        for share in (0.55, 2):
            points = np.random.default_rng(0).normal(size=(int(share * megabytes * 2**20 / 64), 8))
            with pytest.raises(vicinal.ResourceExhausted, match="disk is full"):
                client.train("large", points, points[:, 0] > 0, validation=None)
        assert [model.ref for model in client.list_models()] == ["m:1"]
        server.kill()
        server.start()
        assert checked_answer(client, "m") == 1
        if db.startswith("postgresql"):
            # PostgreSQL needs some room before it can reclaim any.
            subprocess.run(["mount", "-o", f"remount,size={megabytes + 4}m", disk], check=True)
        client.train("m", constant("v2"), "y")
        assert checked_answer(client, "m") == 2
    return "RESOURCE_EXHAUSTED, naming the disk; nothing registered; other models answer; with room, it trains"
