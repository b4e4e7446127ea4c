"""These tests run jobs while clients, workers and servers really die."""

import pytest

import vicinal
from tests.support.models import LINE, slow
from tests.support.servers import Server, has_ended, wait_for
from tests.support.sql import count


def wait_until_under_way(job):
    """Wait until a job's first attempt is well into its training, and return the job."""
    wait_for(lambda: job.refresh().attempts == 1 and job.progress > 0.3)
    assert job.state == "running"
    return job


@pytest.mark.slow
def test_a_job_outlives_its_client_and_is_listed(server, remote, name):
    with server.client() as client:
        job_id = client.start_training(name, **slow(1)).id
    job = remote.get_job(job_id)
    with pytest.raises(vicinal.DeadlineExceeded):
        job.wait(timeout=0)
    assert job.wait().ref == f"{name}:1"
    assert (job.state, job.progress, job.version) == ("succeeded", 1, 1)
    assert job.cancel().state == "succeeded"
    failed = remote.start_training(name, LINE, "absent")
    with pytest.raises(vicinal.InvalidArgument, match="no column 'absent'"):
        failed.wait()
    assert [listed.id for listed in remote.list_jobs(name)] == [failed.id, job_id]
    assert [listed.error.column for listed in remote.list_jobs(name, state="failed")] == ["absent"]
    with pytest.raises(vicinal.NotFound):
        remote.get_job("none")


@pytest.mark.slow
def test_cancelling_stops_a_job_on_another_replica_and_leaves_nothing(db):
    with Server(db, job_workers=1) as worker_host, Server(db, job_workers=0) as front, front.client() as client:
        running = wait_until_under_way(client.start_training("m", **slow(20)))
        (worker,) = worker_host.children()
        queued = client.start_training("m", LINE, "y")
        assert queued.state == "queued"
        assert queued.cancel().state == "cancelled"
        assert running.cancel().state == "cancelled"
        with pytest.raises(vicinal.Cancelled):
            running.wait()
        wait_for(lambda: has_ended(worker) and count(db, "upload_chunks") == 0, 20)
        assert client.train("m", LINE, "y").version == 1


@pytest.mark.slow
def test_a_workers_death_fails_only_its_job(db):
    with Server(db) as server, server.client() as client:
        doomed = wait_until_under_way(client.start_training("doomed", **slow(20)))
        (worker,) = server.children()
        spared = client.start_training("spared", **slow(1))
        worker.kill()
        with pytest.raises(vicinal.Internal, match="worker died"):
            doomed.wait()
        assert spared.wait().ref == "spared:1"
        assert [model.ref for model in client.list_models()] == ["spared:1"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "error", "option"),
    [
        ({"job_seconds": 1}, vicinal.DeadlineExceeded, "--job-seconds"),
        ({"job_memory_mb": 50}, vicinal.ResourceExhausted, "--job-memory-mb"),
    ],
)
def test_a_job_past_a_limit_is_stopped(tmp_path, limit, error, option):
    with Server(f"sqlite:///{tmp_path}/db", **limit) as server, server.client() as client:
        with pytest.raises(error, match=option):
            client.train("m", **slow(20))
        assert not list(client.list_models())
        assert not server.children()


@pytest.mark.slow
def test_another_replica_runs_a_dead_servers_job_once_and_no_worker_lives_on(db):
    with Server(db, lease_seconds=1) as first, first.client() as client:
        job = wait_until_under_way(client.start_training("m", **slow(3)))
        workers = first.children()
        first.kill()
        wait_for(lambda: all(map(has_ended, workers)), 20)
    with Server(db) as second, vicinal.Client([first.address, second.address]) as both:
        job = both.get_job(job.id)
        assert (job.wait().version, job.attempts) == (1, 2)
        assert [model.ref for model in both.list_models()] == ["m:1"]


@pytest.mark.slow
def test_a_frozen_server_that_wakes_cannot_register_the_job_again(db):
    with Server(db, lease_seconds=1) as first, Server(db, job_workers=0) as front, front.client() as client:
        job = wait_until_under_way(client.start_training("m", **slow(3)))
        frozen = first.freeze()
        with Server(db):
            assert (job.wait().version, job.attempts) == (1, 2)
        for process in frozen:
            process.resume()
        wait_for(lambda: job.id in first.log())
        assert [model.ref for model in client.list_models()] == ["m:1"]


@pytest.mark.slow
def test_a_job_gets_three_attempts_and_a_graceful_shutdown_uses_none(db):
    with Server(db, lease_seconds=1, drain_seconds=0) as server, server.client() as client:
        job = wait_until_under_way(client.start_training("m", **slow(20)))
        assert server.stop() == 0
        for attempt in (1, 2, 3):
            server.start()
            wait_for(lambda attempt=attempt: job.refresh().state == "running" and job.attempts == attempt)
            server.kill()
        server.start()
        with pytest.raises(vicinal.Aborted, match="died 3 times"):
            job.wait()
        assert not list(client.list_models())
