"""The options that every client command has."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import vicinal

Server = Annotated[
    str | None,
    Option(metavar="HOST:PORT", help="The server, or replicas with commas between. [default: localhost:50051]"),
]
Local = Annotated[Path | None, Option(metavar="FOLDER", help="Work without a server, on the registry in a folder.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Ref = Annotated[str, Argument(help="A model: churn, churn:3 or churn@production.")]
Name = Annotated[str, Argument(help="The model's name.")]
File = Annotated[Path, Argument(help="A CSV or Parquet file.")]
Tags = Annotated[list[str] | None, Option("--tag", metavar="KEY=VALUE", help="A tag. Repeat for more.")]


def connect(server: str | None, local: Path | None) -> "vicinal.Client":
    if server and local:
        raise vicinal.InvalidArgument("Both --server and --local are set (perhaps as VICINAL_* variables). Use one.")
    return vicinal.Client.local(local) if local else vicinal.Client(server or "localhost:50051")


def pairs(texts: Iterable[str] | None, option: str) -> dict[str, str]:
    found = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not equals:
            raise vicinal.InvalidArgument(f"{option} takes NAME=VALUE, not {text!r}.")
        found[key.strip()] = value.strip()
    return found
