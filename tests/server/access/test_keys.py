"""Keys and permissions, on real servers."""

import json
import subprocess
import sys

import grpc
import pytest
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection_pb2

import vicinal
from tests.support.data import ROOT
from tests.support.grpc_client import rows
from tests.support.models import LINE
from tests.support.servers import Server, wait_for
from vicinal.v1 import model_service_pb2 as api
from vicinal.v1.model_service_pb2_grpc import ModelServiceStub
from vicinal_server.access.permissions import ANY_KEY, NO_KEY, PERMISSIONS
from vicinal_server.service.methods import METHODS, SERVICES

HEALTH = {"Check", "List", "Watch", "ServerLive", "ServerReady"}
STANDARD_SERVICES = [
    *health_pb2.DESCRIPTOR.services_by_name.values(),
    *reflection_pb2.DESCRIPTOR.services_by_name.values(),
]
RPCS = [method for service in (*SERVICES, *STANDARD_SERVICES) for method in service.methods]
# The permission of each call that needs a key.
NEEDS = {name: method.permission for name, method in METHODS.items() if method.permission != NO_KEY}
NEEDS["ServerReflectionInfo"] = ANY_KEY


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A server that needs keys. Its `key` is the admin's."""
    folder = tmp_path_factory.mktemp("secured")
    with Server(f"sqlite:///{folder}/vicinal.db", admin_key_file=folder / "key") as server:
        server.key = (folder / "key").read_text()
        assert (folder / "key").stat().st_mode & 0o777 == 0o600
        yield server


@pytest.fixture(scope="module")
def admin(secured):
    with secured.client(token=secured.key) as client:
        yield client


def client_with(server, admin, permissions, **scope):
    """Return a client whose key has these permissions."""
    return server.client(token=admin.create_key("holder", permissions, **scope).token)


def status(server, method, token):
    """Return the status code for an empty request, whether or not the method streams."""
    with grpc.insecure_channel(server.address) as channel:
        rpc = channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
        try:
            next(rpc(iter([b""]), timeout=60, metadata=token and [("authorization", f"Bearer {token}")]))
        except grpc.RpcError as error:
            return error.code().name
    return "OK"


def test_every_rpc_but_health_needs_a_key_with_its_permission(secured, admin):
    assert set(NEEDS) == {method.name for method in RPCS} - HEALTH
    for token in (None, "vk_" + "x" * 43):
        admitted = {method.name for method in RPCS if status(secured, method, token) != "UNAUTHENTICATED"}
        assert admitted == HEALTH
    for permission in PERMISSIONS:
        token = admin.create_key("walker", permission).token
        denied = {method.name for method in RPCS if status(secured, method, token) == "PERMISSION_DENIED"}
        assert denied == {
            name for name, needed in NEEDS.items() if needed != ANY_KEY and permission not in (needed, "admin")
        }


def test_the_docs_have_each_call_in_its_permissions_row():
    lines = (ROOT / "docs/security.md").read_text().splitlines()
    for method, permission in NEEDS.items():
        row_start = "| Any key" if permission == ANY_KEY else f"| `{permission}`"
        (line,) = [line for line in lines if line.startswith(row_start)]
        assert method in line or method == "ServerReflectionInfo"


@pytest.mark.slow
def test_every_way_to_move_an_alias_needs_promote(secured, admin, name):
    admin.train(name, LINE, "y", alias="live")
    with client_with(secured, admin, "train") as trainer:
        for move in (
            lambda: trainer.train(name, LINE, "y", alias="live"),
            lambda: trainer.add_rows(f"{name}@live", LINE),
            lambda: trainer.remove_rows(f"{name}@live", [0]),
            lambda: trainer.set_alias(name, "live"),
            lambda: trainer.delete_model(f"{name}:1", force=True),
        ):
            with pytest.raises(vicinal.PermissionDenied):
                move()
        assert trainer.add_rows(name, LINE).version == 2
    assert [(move.version, move.actor.split()[0]) for move in admin.history(name)] == [(1, "admin")]


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["kmeans_prototypes", "cart", "naive_bayes", "gaussian_mixture"])
def test_details_that_hold_rows_need_the_rows_permission(secured, admin, name, algorithm):
    data = {"x": [424242.0, 424242.0, 424244.0, 424244.0], "y": list("aabb")}
    with client_with(secured, admin, "train") as trainer:
        seen = [
            trainer.train(name, data, "y", algorithm=algorithm),
            trainer.get_model(name),
            *trainer.list_models(name),
        ]
    assert "42424" in repr(admin.get_model(name).details)
    assert not any("42424" in repr(model.details) for model in seen)


def test_a_scoped_key_learns_nothing_of_other_models(secured, admin, name, tmp_path):
    for suffix in ("a-secret", "mine1", "mine2", "mind1", "z-secret"):
        job = admin.start_training(f"{name}{suffix}", LINE, "y")
        job.wait()
    admin.export_model(f"{name}z-secret", tmp_path / "file")
    token = admin.create_key("team", "admin", models=[f"{name}mine*"]).token
    with secured.client(token=token) as team:
        assert team.predict(f"{name}mine1:1", [[0]]).values == ["low"]
        assert {each.name for each in (*team.list_models(), *team.list_jobs())} == {f"{name}mine1", f"{name}mine2"}
        for denied in (
            lambda: team.predict(f"{name}mind1", [[0]]),
            lambda: list(team.predict_stream(f"{name}mind1", [[[0]]])),
            lambda: team.get_model(f"{name}mind1:1"),
            lambda: team.export_model(f"{name}mind1", tmp_path / "stolen"),
            lambda: team.import_model(tmp_path / "file"),
            lambda: team.create_key("wider", "admin"),
        ):
            with pytest.raises(vicinal.PermissionDenied):
                denied()
        for absent in (lambda: team.get_job(job.id), lambda: team.predict(f"{name}mine-secret", [[0]])):
            with pytest.raises(vicinal.NotFound) as caught:
                absent()
            assert "Did you mean" not in str(caught.value)
    with grpc.insecure_channel(secured.address) as channel:
        request = api.ListModelsRequest(page_size=2)
        pages = []
        while not pages or request.page_token:
            pages.append(ModelServiceStub(channel).ListModels(request, metadata=[("authorization", f"Bearer {token}")]))
            request.page_token = pages[-1].next_page_token
    assert sum(len(page.models) for page in pages) == 2 and "secret" not in str(pages) and "mind" not in str(pages)


@pytest.mark.slow
def test_a_revoked_key_is_refused_by_every_replica_and_its_streams_end(db):
    with Server(db) as one, Server(db) as other, one.client() as anyone:
        anyone.train("m", LINE, "y")
        with pytest.raises(vicinal.FailedPrecondition, match="must be an admin key"):
            anyone.create_key("first", "predict")
        first = anyone.create_key("first", "admin")
        with one.client(token=first.token) as admin:
            key = admin.create_key("app", "predict")
            with other.client(token=key.token) as app:
                stream = app.predict_stream("m", iter(lambda: [[0]], None))
                assert next(stream).values == ["low"]
                assert admin.revoke_key(key.id).revoked
                with pytest.raises(vicinal.Unauthenticated):
                    wait_for(lambda: not next(stream), every=0)
                with pytest.raises(vicinal.Unauthenticated):
                    app.predict("m", [[0]])
            admin.revoke_key(first.id)
        with pytest.raises(vicinal.Unauthenticated, match="needs a key"):
            anyone.get_model("m")


@pytest.mark.slow
def test_keys_are_stored_hashed_and_can_be_made_directly_in_the_database(tmp_path):
    def keys(*arguments):
        command = [sys.executable, "-m", "vicinal", "keys", *arguments, f"--db=sqlite:///{tmp_path}/v.db"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    token = keys("create", "ops", "--can", "admin")
    assert token.encode() not in (tmp_path / "v.db").read_bytes()
    assert [(key["label"], key["token"]) for key in json.loads(keys("list", "--json"))] == [("ops", None)]
    with Server(f"sqlite:///{tmp_path}/v.db") as server, server.client(token=token) as client:
        assert list(client.list_models()) == []


def test_logs_hold_changes_and_errors_but_no_key_password_or_value(postgres, tmp_path):
    db = postgres.new_database()
    user_info = db.partition("//")[2].partition("@")[0]
    if ":" not in user_info:
        db = db.replace("@", ":s3cr3t@", 1)
    with Server(db, admin_key_file=tmp_path / "key") as server:
        key = (tmp_path / "key").read_text().strip()
        with server.client(token=key) as client, server.client(token="wrong" * 9) as stranger:
            client.train("m", LINE, "y")
            client.set_alias("m", "live")
            made = client.create_key("app", "predict")
            for failing in (
                lambda: client.predict("m", [["private"]]),
                lambda: client.train("m", {"x": [1, 2, 3, "private"], "y": list("abab")}, "y"),
                lambda: client.revoke_key(made.token),
                lambda: stranger.get_model("m"),
            ):
                with pytest.raises(vicinal.VicinalError):
                    failing()
        server.stop()
        password = db.partition("@")[0].rpartition(":")[2]
        assert not [secret for secret in (key, made.token, password, "private", "wrong") if secret in server.log()]
        facts = [(each["message"], each.get("method"), each.get("key"), each.get("code")) for each in server.events()]
    assert ("Changed", "SetAlias", "admin", None) in facts
    assert ("Call failed", "Predict", "admin", "INVALID_ARGUMENT") in facts
    assert ("Call failed", "GetModel", None, "UNAUTHENTICATED") in facts
    assert ("Job failed", None, None, "INVALID_ARGUMENT") in facts


def test_a_raw_caller_cannot_sign_as_another_key(secured, admin, name):
    request = api.TrainRequest(name=name, table=rows(["x", "y"], [0, "a"]), target="y", alias="live", actor="boss")
    token = admin.create_key("intern", ["train", "promote"]).token
    with grpc.insecure_channel(secured.address) as channel:
        ModelServiceStub(channel).Train(request, metadata=[("authorization", f"bearer {token}")])
    assert admin.history(name)[0].actor == "intern (boss)"
