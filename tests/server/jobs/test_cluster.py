"""These tests train on a real Dask cluster."""

import os

import distributed
import numpy as np
import pytest
import trustme

import vicinal
from tests.support.dask_cluster import dask_cluster
from tests.support.models import LINE, slow
from tests.support.servers import Server, wait_for

pytestmark = pytest.mark.slow


def running_tasks(dask):
    """Return how many tasks each Dask worker is running, by its process id."""
    by_address = dask.run(lambda dask_worker: (os.getpid(), len(dask_worker.active_keys)))
    return dict(by_address.values())


def test_a_search_survives_a_killed_worker_and_cancelling_frees_the_other(local, name, tmp_path):
    points = np.random.default_rng(0).normal(size=(6000, 8))
    search = {"algorithm": "random_forest", "params": {"trees": 30, "min_rows": [1, 5, 20]}, "validation": 3}
    training = (name, points, np.sin(points[:, :3].sum(axis=1)) > 0)
    with (
        dask_cluster(2) as (dask, workers),
        Server(f"sqlite:///{tmp_path}/v.db", cluster=dask.scheduler.address) as server,
        server.client() as client,
    ):
        job = client.start_training(*training, **search)
        wait_for(lambda: running_tasks(dask)[workers[0].pid], every=0)
        workers[0].kill()
        on_cluster = job.wait()
        expected = local.train(*training, **search)
        assert on_cluster.params == expected.params
        assert on_cluster.metrics == expected.metrics
        assert on_cluster.details == expected.details
        assert np.array_equal(
            client.predict(name, points + 0.1, probabilities=True).probabilities,
            local.predict(name, points + 0.1, probabilities=True).probabilities,
        )

        with pytest.raises(vicinal.InvalidArgument, match="k is 9"):
            client.train(name, LINE, "y", params={"k": 9})
        endless = slow(30) | {"algorithm": "mlp", "params": {"epochs": 10**5, "early_stopping": False, "hidden": 999}}
        job = client.start_training(name, **endless)
        wait_for(lambda: any(running_tasks(dask).values()))
        job.cancel()
        wait_for(lambda: not any(running_tasks(dask).values()))
        assert client.train(name, LINE, "y", algorithm="auto", params={"budget_seconds": 2}).version == 2


def test_dasks_own_tls_settings_are_used(name, tmp_path):
    ca_file = str(tmp_path / "ca")
    cert_file = str(tmp_path / "pem")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca_file)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(cert_file)
    settings = {"REQUIRE_ENCRYPTION": "True", "TLS__CA_FILE": ca_file}
    settings |= {f"TLS__{role}__CERT": cert_file for role in ("CLIENT", "WORKER", "SCHEDULER")}
    env = os.environ | {f"DASK_DISTRIBUTED__COMM__{key}": value for key, value in settings.items()}
    security = distributed.Security(tls_ca_file=ca_file, tls_client_cert=cert_file)
    with dask_cluster(1, env, "tls", security) as (dask, _):
        options = {"db": f"sqlite:///{tmp_path}/v.db", "cluster": dask.scheduler.address}
        with Server(**options, env=env) as server, server.client() as client:
            assert client.train(name, LINE, "y", validation=None).version == 1
        with Server(**options) as server, server.client() as client, pytest.raises(vicinal.FailedPrecondition):
            client.train(name, LINE, "y")
