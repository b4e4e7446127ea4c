"""Jobs under real deaths: of clients, workers and servers."""

import pytest

import vicinal
from tests.support.models import LINE, slow
from tests.support.servers import Server, has_ended, wait_for
from tests.support.sql import count


def under_way(job, attempt=1):
    wait_for(lambda: job.refresh().attempts == attempt and job.progress > 0.3)
    assert job.state == "running"
    return job


def test_a_job_outlives_its_client_and_is_listed(server, remote, name):
    with server.client() as client:
        job_id = client.start_training(name, **slow(1)).id
    job = remote.get_job(job_id)
    with pytest.raises(vicinal.DeadlineExceeded):
        job.wait(timeout=0)
    assert job.wait().ref == f"{name}:1"
    assert (job.state, job.progress, job.version, job.cancel().state) == ("succeeded", 1, 1, "succeeded")
    failed = remote.start_training(name, LINE, "absent")
    with pytest.raises(vicinal.InvalidArgument, match="no column 'absent'"):
        failed.wait()
    assert [each.id for each in remote.list_jobs(name)] == [failed.id, job_id]
    assert [each.error.column for each in remote.list_jobs(name, state="failed")] == ["absent"]
    with pytest.raises(vicinal.NotFound):
        remote.get_job("none")


def test_cancelling_stops_a_job_on_another_replica_and_leaves_nothing(db):
    with Server(db, job_workers=1) as worker_host, Server(db, job_workers=0) as front, front.client() as client:
        running = under_way(client.start_training("m", **slow(20)))
        (worker,) = worker_host.children()
        queued = client.start_training("m", LINE, "y")
        assert (queued.state, queued.cancel().state, running.cancel().state) == ("queued", "cancelled", "cancelled")
        with pytest.raises(vicinal.Cancelled):
            running.wait()
        wait_for(lambda: has_ended(worker) and count(db, "upload_chunks") == 0, 20)
        assert client.train("m", LINE, "y").version == 1


def test_a_workers_death_fails_only_its_job(db):
    with Server(db) as server, server.client() as client:
        doomed = under_way(client.start_training("doomed", **slow(20)))
        (worker,) = server.children()
        spared = client.start_training("spared", **slow(1))
        worker.kill()
        with pytest.raises(vicinal.Internal, match="worker died"):
            doomed.wait()
        assert [model.ref for model in (spared.wait(), *client.list_models())] == ["spared:1"] * 2


@pytest.mark.parametrize(
    ("limit", "error"),
    [({"job_seconds": 1}, vicinal.DeadlineExceeded), ({"job_memory_mb": 50}, vicinal.ResourceExhausted)],
)
def test_a_job_past_a_limit_is_stopped(tmp_path, limit, error):
    with Server(f"sqlite:///{tmp_path}/db", **limit) as server, server.client() as client:
        with pytest.raises(error, match=next(iter(limit)).replace("_", "-")):
            client.train("m", **slow(20))
        assert not list(client.list_models()) and not server.children()


def test_another_replica_runs_a_dead_servers_job_once_and_no_worker_lives_on(db):
    with Server(db, lease_seconds=1) as first, first.client() as client:
        job, workers = under_way(client.start_training("m", **slow(3))), first.children()
        first.kill()
        wait_for(lambda: all(map(has_ended, workers)), 20)
    with Server(db) as second, vicinal.Client([first.address, second.address]) as both:
        job = both.get_job(job.id)
        assert (job.wait().version, job.attempts) == (1, 2)
        assert [model.ref for model in both.list_models()] == ["m:1"]


def test_a_frozen_server_that_wakes_cannot_register_the_job_again(db):
    with Server(db, lease_seconds=1) as first, Server(db, job_workers=0) as watcher, watcher.client() as client:
        job = under_way(client.start_training("m", **slow(3)))
        frozen = first.freeze()
        with Server(db):
            assert (job.wait().version, job.attempts) == (1, 2)
        for process in frozen:
            process.resume()
        wait_for(lambda: job.id in first.log())
        assert [model.ref for model in client.list_models()] == ["m:1"]


def test_a_job_is_run_again_a_bounded_number_of_times_but_a_drain_does_not_count(db):
    with Server(db, lease_seconds=1, drain_seconds=0) as server, server.client() as client:
        job = under_way(client.start_training("m", **slow(20)))
        assert server.stop() == 0
        for attempt in (1, 2, 3):
            server.start()
            wait_for(lambda attempt=attempt: job.refresh().state == "running" and job.attempts == attempt)
            server.kill()
        server.start()
        with pytest.raises(vicinal.Aborted, match="died 3 times"):
            job.wait()
        assert not list(client.list_models())
