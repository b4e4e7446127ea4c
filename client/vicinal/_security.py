"""This module holds a client's credentials, and keeps its key from being overheard."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

import grpc

from vicinal.errors import InvalidArgument
from vicinal.support.tls import read_pem

FilePath = str | os.PathLike[str]

_is_loopback = re.compile(r"(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]+)?|unix:.*").fullmatch
_is_visible_ascii = re.compile("[!-~]*").fullmatch


@dataclass(frozen=True)
class Credentials:
    """The key and the TLS settings of a client. `Client` describes each field."""

    token: str | None = field(repr=False)
    tls: bool | FilePath
    certificate: tuple[FilePath, FilePath] | None
    plain_token: bool

    @property
    def is_encrypted(self) -> bool:
        return bool(self.tls or self.certificate)

    def call_metadata(self) -> tuple[tuple[str, str], ...] | None:
        """Return the gRPC metadata that carries the key, or None if there is no key."""
        token = (self.token or "").strip()
        if not _is_visible_ascii(token):
            raise InvalidArgument("`token` has characters that no key has. Copy it again.")
        return (("authorization", f"Bearer {token}"),) if token else None

    def open_channel(self, address: str, options: list[tuple[str, Any]]) -> grpc.Channel:
        """Open a channel, unless the key would leave this machine unencrypted without the caller's consent."""
        if self.is_encrypted:
            chain_path, key_path = self.certificate or (None, None)
            chain = read_pem(chain_path)
            private_key = read_pem(key_path)
            authority = None if isinstance(self.tls, bool) else read_pem(self.tls)
            return grpc.secure_channel(address, grpc.ssl_channel_credentials(authority, private_key, chain), options)
        if _is_loopback(address):
            # A proxy from the environment would take the call off this machine.
            return grpc.insecure_channel(address, [*options, ("grpc.enable_http_proxy", 0)])
        if self.token and not self.plain_token:
            raise InvalidArgument(
                f"The key would reach {address} unencrypted. Set `tls` (--tls) or, on a network that you trust, "
                "`plain_token` (--plain-token)."
            )
        return grpc.insecure_channel(address, options)
