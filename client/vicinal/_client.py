"""`Client` is the SDK's entry point. This module has how it connects, and `_calls` has its calls."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from vicinal._calls.evaluation import EvaluationMixin
from vicinal._calls.keys import KeyMixin
from vicinal._calls.prediction import PredictionMixin
from vicinal._calls.registry import RegistryMixin
from vicinal._calls.training import TrainingMixin
from vicinal._security import Credentials, FilePath
from vicinal._server import server_module
from vicinal._transport import ClientTransport, GrpcTransport
from vicinal.support.settings import DEFAULT_ADDRESS


class Client(TrainingMixin, EvaluationMixin, PredictionMixin, RegistryMixin, KeyMixin):
    """A connection to one server, or to several replicas of it. Threads may share it, and `with` closes it.

    - `address` is "host:port". For replicas, give several in a list, or with commas between them.
    - `token` is an API key.
    - `tls=True` encrypts the connection. It can also be the file of the certificate authority to trust.
    - `certificate` has the files of a client certificate and of its private key, for mutual TLS.
    - `plain_token=True` allows the key to go to another host without TLS, which is otherwise refused.
    - `timeout` is the number of seconds after which a call gives up.
    - `retry_seconds` is how long a call is retried, on each replica in turn, while none is available. A server that is
      overloaded is retried for longer: with growing pauses, until `timeout`.
    """

    def __init__(
        self,
        address: str | Sequence[str] = DEFAULT_ADDRESS,
        token: str | None = None,
        *,
        tls: bool | FilePath = False,
        certificate: tuple[FilePath, FilePath] | None = None,
        plain_token: bool = False,
        timeout: float | None = 300,
        retry_seconds: float = 10,
    ) -> None:
        entries = address.split(",") if isinstance(address, str) else address
        addresses = [entry.strip() for entry in entries]
        credentials = Credentials(token, tls, certificate, plain_token)
        self._open(GrpcTransport(addresses, credentials, timeout, retry_seconds))

    @classmethod
    def local(cls, folder: FilePath) -> Self:
        """Return a client that needs no server: it runs the same service within this process.

        The registry is kept in `folder`, which is made if it does not exist. This needs the server extra.
        """
        return cls._from_transport(server_module("local").in_folder(Path(folder).expanduser()))

    @classmethod
    def _on_database(cls, url: str) -> Self:
        """Return a client that works on a server's database itself, to manage keys without having one."""
        return cls._from_transport(server_module("local").on_database(url))

    @classmethod
    def _from_transport(cls, transport: ClientTransport) -> Self:
        client = cls.__new__(cls)
        client._open(transport)
        return client

    def is_ready(self) -> bool:
        """Return whether a server answers that it is ready. This needs no key."""
        return self._transport.is_ready()

    def close(self) -> None:
        """Close the connections or, for a local client, stop its service. The client cannot be used afterwards."""
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
