"""The table of methods agrees with the protos, with itself, and with what the SDK retries."""

import pytest

import vicinal
from tests.support.models import LINE
from vicinal._requests import build_request
from vicinal_server.access.permissions import ANY_KEY, NO_KEY, PERMISSIONS
from vicinal_server.handlers.model_rpc import ModelRpc
from vicinal_server.service.methods import METHODS, SERVICES, Admission, Audit, Idempotence

each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def test_the_table_has_exactly_the_methods_of_the_protos():
    assert sorted(METHODS) == sorted(method.name for service in SERVICES for method in service.methods)


@each_method
def test_a_methods_facts_fit_its_shape(method):
    assert method.permission in (*PERMISSIONS, ANY_KEY, NO_KEY)
    assert (method.permission == NO_KEY) == (method.admission is Admission.PROBE)
    assert isinstance(method.handler, ModelRpc) == (method.admission in (Admission.PREDICTION, Admission.STREAM))
    assert (method.streams_requests and method.streams_replies) == (method.admission is Admission.STREAM)
    if method.admission in (Admission.PROBE, Admission.PREDICTION):
        assert not method.streams_requests and not method.streams_replies
    if method.audit is not Audit.NONE:
        # Only a call with one reply from an ordinary handler is logged.
        assert not method.streams_replies and not isinstance(method.handler, ModelRpc)


def test_every_write_but_an_upload_is_logged():
    writes = {name for name, method in METHODS.items() if method.idempotence is not Idempotence.READ_ONLY}
    assert {name for name, method in METHODS.items() if method.audit is not Audit.NONE} == writes - {"Upload"}


@each_method
def test_the_sdk_gives_a_request_id_to_exactly_the_methods_that_rely_on_one(method):
    request_id = getattr(build_request(method.request_class), "request_id", "")
    assert bool(request_id) == (method.idempotence is Idempotence.REQUEST_ID)


class SendingTwice:
    """A transport that repeats whatever the SDK's retries may repeat, as if each first reply had been lost."""

    def __init__(self, transport):
        self._transport = transport
        self.repeated = set()

    def call(self, method, request):
        return self._twice(self._transport.call, method, request)

    def send(self, method, requests):
        return self._twice(self._transport.send, method, requests)

    def receive(self, method, request, use):
        return self._twice(self._transport.receive, method, request, use)

    def _twice(self, attempt, method, *arguments):
        self.repeated.add(method)
        attempt(method, *arguments)
        return attempt(method, *arguments)


def test_every_write_that_the_sdk_retries_takes_effect_once(tmp_path):
    with vicinal.Client.local(tmp_path) as local:
        transport = SendingTwice(local._transport)
        client = vicinal.Client._from_transport(transport)

        job = client.start_training("m", LINE, "y", validation=None, alias="live")
        assert job.wait().version == 1
        job.cancel()
        assert client.add_rows("m", LINE).version == 2
        assert client.remove_rows("m", [0]).version == 3
        client.export_model("m:1", tmp_path / "model")
        assert client.import_model(tmp_path / "model").version == 4
        assert client.set_tags("m", {"team": "a"}).tags == {"team": "a"}
        assert [job.state for job in client.list_jobs()] == ["succeeded"] * 2

        client.set_alias("m:2", "live", expected=1)
        client.set_alias("m:3", "live", expected=2)
        assert client.rollback("m", "live").version == 2
        client.remove_alias("m", "live")
        assert len(client.history("m")) == 5

        assert client.delete_model("m:2") == [2]
        assert client.set_retention("m", 1) == [1, 3]
        assert [model.version for model in client.list_models()] == [4]

        key = client.create_key("first", "admin")
        client.revoke_key(key.id)
        assert [listed.id for listed in client.list_keys()] == [key.id]

    writes = {name for name, method in METHODS.items() if method.idempotence is not Idempotence.READ_ONLY}
    # The SDK trains by StartTraining, and never calls Train.
    assert writes - transport.repeated == {"Train"}
