"""TLS, and the rules that keep keys and models from being exposed without it."""

import pytest
import trustme

import vicinal
from tests.support.servers import Server
from vicinal.support.settings import Settings
from vicinal_server.entry_points.serve import resolve_settings
from vicinal_server.entry_points.serving_process import run


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    """A folder of certificates and keys. The stranger's come from another authority."""
    folder = tmp_path_factory.mktemp("pems")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca")
    for name, issuer in [("server", authority), ("client", authority), ("stranger", trustme.CA())]:
        issued = issuer.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(folder / name)
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    return folder


def tls_server(pems, tmp_path, **options):
    return Server(f"sqlite:///{tmp_path}/v.db", tls_cert=pems / "server", tls_key=pems / "server.key", **options)


def can_connect(server, **options):
    with server.client(retry_seconds=0, **options) as client:
        try:
            return list(client.list_models()) == [] and client.is_ready()
        except vicinal.Unavailable:
            return False


def test_tls_needs_a_client_that_trusts_it(pems, tmp_path):
    with tls_server(pems, tmp_path) as server:
        assert [can_connect(server, tls=tls) for tls in (pems / "ca", True, False)] == [True, False, False]


def test_mutual_tls_admits_only_its_own_clients(pems, tmp_path):
    pairs = [(pems / "client", pems / "client.key"), (pems / "stranger", pems / "stranger.key"), None]
    with tls_server(pems, tmp_path, tls_client_ca=pems / "ca") as server:
        assert [can_connect(server, tls=pems / "ca", certificate=pair) for pair in pairs] == [True, False, False]


def test_a_private_key_of_another_certificate_is_named_as_the_cause(pems, tmp_path):
    with pytest.raises(AssertionError, match="Does --tls-key belong"):
        Server(f"sqlite:///{tmp_path}/v.db", tls_cert=pems / "server", tls_key=pems / "client.key")


@pytest.mark.parametrize("address", ["vicinal.invalid:1", "127.0.0.1.invalid:1", "localhost:1,vicinal.invalid:1"])
def test_an_api_key_is_not_sent_to_another_host_unencrypted(address):
    # No call is made, so nothing is looked up or sent.
    with pytest.raises(vicinal.InvalidArgument, match="unencrypted"):
        vicinal.Client(address, "key")
    for allowed in ({"plain_token": True}, {"tls": True}):
        vicinal.Client(address, "key", **allowed).close()


def test_only_loopback_is_served_without_authentication(tmp_path):
    db = f"sqlite:///{tmp_path}/v.db"
    hosts = ("127.0.0.1", "localhost", "0.0.0.0", "::")
    needs = [resolve_settings(Settings(db, host=host)).needs_keys for host in hosts]
    assert needs == [False, False, True, True]
    assert not resolve_settings(Settings(db, host="0.0.0.0", tls_cert="a", tls_key="b", tls_client_ca="c")).needs_keys
    with pytest.raises(vicinal.FailedPrecondition, match="--admin-key-file"):
        run(Settings(db, port=0, needs_keys=True), announce=pytest.fail)
