"""`vicinal keys` makes, lists and revokes API keys."""

import sys
from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

import vicinal
from vicinal.cli.connection import Client, connection_option, with_client
from vicinal.cli.help import CommandWithSections
from vicinal.cli.options import JsonOption
from vicinal.cli.output import print_json, print_result, print_table
from vicinal.cli.parsing import parse_names

DbOption = Annotated[
    str | None,
    connection_option(metavar="URL", help="Work on the server's database itself, which needs no key and no server."),
]

_permission_option = partial(Option, rich_help_panel="Permissions")

app = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True, rich_markup_mode=None)


@app.command(cls=CommandWithSections)
@with_client
def create(
    client: Client,
    label: Annotated[str, Argument(help="Who will hold the key.")],
    can: Annotated[
        list[str],
        _permission_option(metavar="A,B", help="What the key allows: any of predict, rows, train, promote and admin."),
    ],
    models: Annotated[
        list[str] | None, _permission_option(metavar="A,B", help="Limit the key to these models, such as team-*.")
    ] = None,
    as_json: JsonOption = False,
    db: DbOption = None,
) -> None:
    """Make a key, and print it. The first must be an admin key, and turns authentication on."""
    with _choose_client(client, db) as key_client:
        key = key_client.create_key(label, parse_names(can) or (), models=parse_names(models))
    print(f"Key {key.id} is shown only this once.", file=sys.stderr)
    print_result(key, str(key.token), as_json)


@app.command("list", cls=CommandWithSections)
@with_client
def list_keys(client: Client, as_json: JsonOption = False, db: DbOption = None) -> None:
    """List the keys."""
    with _choose_client(client, db) as key_client:
        _print_keys(key_client.list_keys(), as_json)


@app.command(cls=CommandWithSections)
@with_client
def revoke(
    client: Client,
    id: Annotated[str, Argument(help="The key's id.")],
    as_json: JsonOption = False,
    db: DbOption = None,
) -> None:
    """Revoke a key, for good."""
    with _choose_client(client, db) as key_client:
        _print_keys([key_client.revoke_key(id)], as_json)


def _choose_client(client: Client, db: str | None) -> vicinal.Client:
    """Return a client on the database itself if --db is given, and otherwise the usual one."""
    return vicinal.Client._on_database(db) if db else client


def _print_keys(keys: list[vicinal.Key], as_json: bool) -> None:
    if as_json:
        print_json(keys)
        return
    rows = [(key.id, key.label, key.permissions, key.models or "all", key.created, key.revoked) for key in keys]
    print_table(("id", "label", "can", "models", "created", "revoked"), rows)
