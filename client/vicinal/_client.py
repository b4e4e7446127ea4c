"""The client: how it connects. Its calls are in `_calls`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from vicinal._calls.asking import AskingCalls
from vicinal._calls.judging import JudgingCalls
from vicinal._calls.registry import RegistryCalls
from vicinal._calls.training import TrainingCalls
from vicinal._extras import server_module
from vicinal._security import FilePath, Security
from vicinal._transport import Remote, Transport


class Client(TrainingCalls, AskingCalls, JudgingCalls, RegistryCalls):
    """A connection to one server or to several replicas. Threads may share it.

    `address` is "host:port", or several in a list or with commas between. A call gives up after `timeout`
    seconds, and is retried on the other replicas for `retry_seconds` while none is available. An overloaded
    server is retried, with growing pauses, until `timeout`.

    `token` is a key. `tls` is True, or the file of the authority to trust; `certificate` has the files of a
    certificate and its key, for mutual TLS. Without TLS, a key goes to another host only with `plain_token`.
    """

    def __init__(
        self,
        address: str | Sequence[str] = "localhost:50051",
        token: str | None = None,
        *,
        tls: bool | FilePath = False,
        certificate: tuple[FilePath, FilePath] | None = None,
        plain_token: bool = False,
        timeout: float | None = 300,
        retry_seconds: float = 10,
    ) -> None:
        addresses = address.split(",") if isinstance(address, str) else address
        security = Security(token, tls, certificate, plain_token)
        self._open(Remote([each.strip() for each in addresses], security, timeout, retry_seconds))

    @classmethod
    def local(cls, folder: FilePath) -> Self:
        """The same service within this process, with its registry in `folder`. It needs the server extra."""
        return cls._with(server_module("local").in_folder(Path(folder).expanduser()))

    @classmethod
    def _on_database(cls, url: str) -> Self:
        return cls._with(server_module("local").on_database(url))

    @classmethod
    def _with(cls, transport: Transport) -> Self:
        client = cls.__new__(cls)
        client._open(transport)
        return client

    def is_ready(self) -> bool:
        """Whether a server answers that it is ready. This needs no key."""
        return self._transport.is_ready()

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
