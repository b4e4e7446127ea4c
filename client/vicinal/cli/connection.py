"""The options by which a command reaches Vicinal."""

from pathlib import Path
from typing import Annotated

from typer import Option

import vicinal
from vicinal.cli.options import given_by


def connect(
    server: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="The server, or replicas with commas between. [default: localhost:50051]"),
    ] = None,
    local: Annotated[
        Path | None, Option(metavar="FOLDER", help="Work without a server, on the registry in a folder.")
    ] = None,
    token: Annotated[
        str | None, Option(metavar="KEY", help="The key. Set it as VICINAL_TOKEN, which other users cannot see.")
    ] = None,
    tls: Annotated[bool, Option("--tls", help="Encrypt, trusting the usual authorities.")] = False,
    tls_ca: Annotated[Path | None, Option(metavar="FILE", help="Encrypt, trusting this authority.")] = None,
    client_cert: Annotated[Path | None, Option(metavar="FILE", help="For mutual TLS.")] = None,
    client_key: Annotated[Path | None, Option(metavar="FILE", help="[default: in --client-cert]")] = None,
    plain_token: Annotated[bool, Option("--plain-token", help="Send the key unencrypted to another host.")] = False,
) -> "vicinal.Client":
    if server and local:
        raise vicinal.InvalidArgument("Both --server and --local are set (perhaps as VICINAL_* variables). Use one.")
    if local:
        return vicinal.Client.local(local)
    return vicinal.Client(
        server or "localhost:50051",
        token,
        tls=tls_ca or tls,
        certificate=(client_cert, client_key or client_cert) if client_cert else None,
        plain_token=plain_token,
    )


connected = given_by(connect, "client")
