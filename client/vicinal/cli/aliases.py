"""`vicinal alias` moves the aliases, such as production, by which callers name a version."""

from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

import vicinal
from vicinal.cli.connection import with_client
from vicinal.cli.help import CommandWithSections
from vicinal.cli.options import Json, Name, Ref
from vicinal.cli.output import print_json, print_result, print_table

_check_option = partial(Option, rich_help_panel="Checks")

Alias = Annotated[str, Argument(help="The alias, such as production.")]
ExpectedVersion = Annotated[
    int | None,
    _check_option(metavar="VERSION", help="Go on only if the alias is at this version. Give 0 if it must not exist."),
]

app = typer.Typer(help="Promote a version, roll back, and see who did.", no_args_is_help=True, rich_markup_mode=None)


@app.command("set", cls=CommandWithSections)
@with_client
def set_alias(
    client: "vicinal.Client",
    ref: Ref,
    alias: Alias,
    expected: ExpectedVersion = None,
    force: Annotated[
        bool, _check_option("--force", help="Move the alias even if that breaks callers, or drops priors or costs.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Point an alias at a version."""
    _print_move(client.set_alias(ref, alias, expected=expected, force=force), as_json)


@app.command(cls=CommandWithSections)
@with_client
def rollback(
    client: "vicinal.Client", name: Name, alias: Alias, expected: ExpectedVersion = None, as_json: Json = False
) -> None:
    """Undo an alias's last move. Repeat it to go further back."""
    _print_move(client.rollback(name, alias, expected=expected), as_json)


@app.command(cls=CommandWithSections)
@with_client
def remove(
    client: "vicinal.Client", name: Name, alias: Alias, expected: ExpectedVersion = None, as_json: Json = False
) -> None:
    """Remove an alias."""
    _print_move(client.remove_alias(name, alias, expected=expected), as_json)


@app.command(cls=CommandWithSections)
@with_client
def history(client: "vicinal.Client", name: Name, as_json: Json = False) -> None:
    """List the moves of a model's aliases."""
    moves = client.history(name)
    if as_json:
        print_json(moves)
        return
    rows = [(move.time, move.alias, move.action, move.previous, move.version, move.actor) for move in moves]
    print_table(("time", "alias", "action", "from", "to", "by"), rows)


def _print_move(move: "vicinal.AliasMove", as_json: bool) -> None:
    state = "is removed" if move.version is None else f"is at version {move.version}"
    before = "" if move.previous is None else f" (it was at {move.previous})"
    print_result(move, f"{move.name}@{move.alias} {state}{before}", as_json)
