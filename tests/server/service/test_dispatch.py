"""Dispatch enforces the table by itself, so that no transport can leave a check out."""

import pytest

import vicinal
from tests.support.calls import dispatch
from tests.support.grpc_client import rows
from vicinal.support.settings import Settings
from vicinal.v1 import model_service_pb2 as api
from vicinal_server.access.permissions import ADMIN, PERMISSIONS, PREDICT, Caller
from vicinal_server.service.methods import METHODS, Admission
from vicinal_server.service.service import Service

SCOPED = Caller("team", [ADMIN], models=["mine*"])
NAMES_A_MODEL = [
    (method, field)
    for method in METHODS.values()
    for field in ("ref", "name", "model_name", "against")
    if field in method.request_class.DESCRIPTOR.fields_by_name
]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    service = Service(Settings(f"sqlite:///{tmp_path_factory.mktemp('dispatch')}/v.db", job_workers=0))
    yield service
    service.close()


def send(service, caller, method, **fields):
    """Dispatch one request with these fields, whatever the method's shape."""
    request = method.request_class(**fields)
    if method.streams_requests and method.admission is not Admission.STREAM:
        request = [request]
    return service.dispatcher.dispatch(caller, method, request)


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_a_call_needs_its_permission_and_a_key_that_is_not_revoked(service, method):
    revoked = Caller("gone", [ADMIN])
    revoked.is_revoked = True
    with pytest.raises(vicinal.Unauthenticated):
        send(service, revoked, method)
    if method.permission in PERMISSIONS:
        all_others = set(PERMISSIONS) - {method.permission, ADMIN}
        with pytest.raises(vicinal.PermissionDenied, match=f"{method.name} needs the permission '{method.permission}'"):
            send(service, Caller("other", all_others), method)


@pytest.mark.parametrize(("method", "field"), NAMES_A_MODEL, ids=lambda value: getattr(value, "name", value))
def test_a_scoped_key_cannot_name_another_model(service, method, field):
    with pytest.raises(vicinal.PermissionDenied, match="not for the model 'theirs'"):
        send(service, SCOPED, method, **{field: "theirs"})


def test_a_key_that_is_revoked_during_a_stream_of_requests_ends_it(service):
    caller = Caller("leaving", [ADMIN])

    def parts():
        yield api.UploadRequest(table=rows(["x"], [1]))
        caller.is_revoked = True
        yield api.UploadRequest(table=rows(["x"], [2]))

    with pytest.raises(vicinal.Unauthenticated):
        service.dispatcher.dispatch(caller, METHODS["Upload"], parts())


def test_a_change_is_logged_with_its_key_and_a_read_is_not(service, caplog):
    caplog.set_level("INFO", logger="vicinal")
    request = api.TrainRequest(name="mine", table=rows(["x", "y"], [0, "a"]), target="y")
    job = service.dispatcher.dispatch(SCOPED, METHODS["StartTraining"], request, peer="somewhere")
    assert request.actor == "team (somewhere)"
    dispatch(service, "GetJob", api.JobRequest(id=job.id))
    send(service, Caller("app", [PREDICT]), METHODS["ListModels"])
    logged = [record.facts for record in caplog.records if record.message == "Changed"]
    assert logged == [{"method": "StartTraining", "model": "mine", "key": "team", "id": job.id}]
