"""`vicinal keys`."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

import vicinal
from vicinal.cli.connection import connected
from vicinal.cli.options import Json, names
from vicinal.cli.output import print_json, print_table

Db = Annotated[
    str | None, Option(metavar="URL", help="Work on the server's database itself, which needs no key and no server.")
]

keys = typer.Typer(help="Make, list and revoke keys.", no_args_is_help=True, rich_markup_mode=None)


def _manager(client: "vicinal.Client", db: str | None) -> "vicinal.Client":
    return vicinal.Client._on_database(db) if db else client


@keys.command()
@connected
def create(
    client: "vicinal.Client",
    label: Annotated[str, Argument(help="Who will hold it.")],
    can: Annotated[list[str], Option(metavar="A,B", help="Any of predict, rows, train, promote and admin.")],
    models: Annotated[list[str] | None, Option(metavar="A,B", help="Only for these names, such as team-*.")] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Make a key, and print it. The first must be an admin key, and turns authentication on."""
    with _manager(client, db) as manager:
        key = manager.create_key(label, names(can) or (), models=names(models))
    print(f"Key {key.id} is shown only this once.", file=sys.stderr)
    print_json(key) if as_json else print(key.token)


@keys.command("list")
@connected
def list_keys(client: "vicinal.Client", db: Db = None, as_json: Json = False) -> None:
    """List the keys."""
    with _manager(client, db) as manager:
        _print_keys(manager.list_keys(), as_json)


@keys.command()
@connected
def revoke(
    client: "vicinal.Client", id: Annotated[str, Argument(help="The key's id.")], db: Db = None, as_json: Json = False
) -> None:
    """Revoke a key, for good."""
    with _manager(client, db) as manager:
        _print_keys([manager.revoke_key(id)], as_json)


def _print_keys(found: "list[vicinal.Key]", as_json: bool) -> None:
    rows = [(key.id, key.label, key.permissions, key.models or "all", key.created, key.revoked) for key in found]
    print_json(found) if as_json else print_table(("id", "label", "can", "models", "created", "revoked"), rows)
