"""How a client proves itself, and keeps its key from being overheard."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

import grpc

from vicinal.errors import InvalidArgument
from vicinal.support.tls import read_pem

FilePath = str | os.PathLike[str]

_is_loopback = re.compile(r"(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]+)?|unix:.*").fullmatch


@dataclass(frozen=True)
class Security:
    token: str | None = field(repr=False)
    tls: bool | FilePath
    certificate: tuple[FilePath, FilePath] | None
    plain_token: bool

    @property
    def is_encrypted(self) -> bool:
        return bool(self.tls or self.certificate)

    def metadata(self) -> tuple[tuple[str, str], ...] | None:
        token = (self.token or "").strip()
        if not re.fullmatch("[!-~]*", token):
            raise InvalidArgument("`token` has characters that no key has. Copy it again.")
        return (("authorization", f"Bearer {token}"),) if token else None

    def channel(self, address: str, options: list[tuple[str, Any]]) -> grpc.Channel:
        if self.is_encrypted:
            chain, key = map(read_pem, self.certificate or (None, None))
            authority = None if isinstance(self.tls, bool) else read_pem(self.tls)
            return grpc.secure_channel(address, grpc.ssl_channel_credentials(authority, key, chain), options)
        if _is_loopback(address):
            # A proxy from the environment would take the call off this machine.
            return grpc.insecure_channel(address, [*options, ("grpc.enable_http_proxy", 0)])
        if self.token and not self.plain_token:
            raise InvalidArgument(
                f"The key would reach {address} unencrypted. Set `tls` (--tls) or, on a network that you trust, "
                "`plain_token` (--plain-token)."
            )
        return grpc.insecure_channel(address, options)
