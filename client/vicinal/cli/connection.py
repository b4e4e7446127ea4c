"""The options by which a command reaches Vicinal. `with_client` gives them to a command, and passes it a `Client`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

import vicinal
from vicinal.cli.options import with_options_of
from vicinal.support.settings import DEFAULT_ADDRESS

# Commands' annotations are read at start-up. This alias is lazy, so `--help` does not import gRPC and Arrow for them.
type Client = vicinal.Client

connection_option = partial(Option, rich_help_panel="Connection")


def _connect(
    server: Annotated[
        str | None,
        connection_option(
            metavar="HOST:PORT",
            help=f"The server's address, or several replicas' with commas between them. [default: {DEFAULT_ADDRESS}]",
        ),
    ] = None,
    local: Annotated[
        Path | None, connection_option(metavar="FOLDER", help="Work without a server, on the registry in this folder.")
    ] = None,
    token: Annotated[
        str | None,
        connection_option(metavar="KEY", help="The API key. Set it as VICINAL_TOKEN, which other users cannot see."),
    ] = None,
    tls: Annotated[
        bool, connection_option("--tls", help="Use TLS, and trust the usual certificate authorities.")
    ] = False,
    tls_ca: Annotated[
        Path | None, connection_option(metavar="FILE", help="Use TLS, and trust this certificate authority.")
    ] = None,
    client_cert: Annotated[
        Path | None, connection_option(metavar="FILE", help="The client's certificate, for mutual TLS.")
    ] = None,
    client_key: Annotated[
        Path | None,
        connection_option(metavar="FILE", help="The private key of that certificate. [default: in --client-cert]"),
    ] = None,
    plain_token: Annotated[
        bool, connection_option("--plain-token", help="Allow the API key to go to another host without TLS.")
    ] = False,
) -> Client:
    if server and local:
        raise vicinal.InvalidArgument("Both --server and --local are set (perhaps as VICINAL_* variables). Use one.")
    if local:
        return vicinal.Client.local(local)
    return vicinal.Client(
        server or DEFAULT_ADDRESS,
        token,
        tls=tls_ca or tls,
        certificate=(client_cert, client_key or client_cert) if client_cert else None,
        plain_token=plain_token,
    )


with_client = with_options_of(_connect, "client")
