"""Training on Dask."""

import os

import distributed
import numpy as np
import pytest
import trustme

import vicinal
from tests.support.dask_cluster import dask_cluster
from tests.support.models import LINE, slow
from tests.support.servers import Server, wait_for


def running(dask):
    return dask.run(lambda dask_worker: (os.getpid(), len(dask_worker.active_keys))).values()


def test_a_search_survives_a_killed_worker_and_cancelling_frees_the_other(local, name, tmp_path):
    points = np.random.default_rng(0).normal(size=(6000, 8))
    search = {"algorithm": "random_forest", "params": {"trees": 30, "min_rows": [1, 5, 20]}, "validation": 3}
    task = (name, points, np.sin(points[:, :3].sum(axis=1)) > 0)
    with (
        dask_cluster(2) as (dask, workers),
        Server(f"sqlite:///{tmp_path}/v.db", cluster=dask.scheduler.address) as server,
        server.client() as client,
    ):
        job = client.start_training(*task, **search)
        wait_for(lambda: dict(running(dask))[workers[0].pid], every=0)
        workers[0].kill()
        there, here = job.wait(), local.train(*task, **search)
        assert (there.params, there.metrics, there.details) == (here.params, here.metrics, here.details)
        shares = [each.predict(name, points + 0.1, probabilities=True).probabilities for each in (client, local)]
        assert np.array_equal(*shares)

        with pytest.raises(vicinal.InvalidArgument, match="k is 9"):
            client.train(name, LINE, "y", params={"k": 9})
        endless = slow(30) | {"algorithm": "mlp", "params": {"epochs": 10**5, "early_stopping": False, "hidden": 999}}
        job = client.start_training(name, **endless)
        wait_for(lambda: sum(count for _, count in running(dask)))
        job.cancel()
        wait_for(lambda: not sum(count for _, count in running(dask)))
        assert client.train(name, LINE, "y", algorithm="auto", params={"budget_seconds": 2}).version == 2


def test_dasks_own_tls_settings_are_used(name, tmp_path):
    authority, ca, pem = trustme.CA(), str(tmp_path / "ca"), str(tmp_path / "pem")
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    settings = {"REQUIRE_ENCRYPTION": "True", "TLS__CA_FILE": ca}
    settings |= {f"TLS__{role}__CERT": pem for role in ("CLIENT", "WORKER", "SCHEDULER")}
    env = os.environ | {f"DASK_DISTRIBUTED__COMM__{key}": value for key, value in settings.items()}
    with dask_cluster(1, env, "tls", distributed.Security(tls_ca_file=ca, tls_client_cert=pem)) as (dask, _):
        options = {"db": f"sqlite:///{tmp_path}/v.db", "cluster": dask.scheduler.address}
        with Server(**options, env=env) as server, server.client() as client:
            assert client.train(name, LINE, "y", validation=None).version == 1
        with Server(**options) as server, server.client() as client, pytest.raises(vicinal.FailedPrecondition):
            client.train(name, LINE, "y")
