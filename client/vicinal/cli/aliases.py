"""`vicinal alias` moves the aliases, such as production, by which callers name a version."""

from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

import vicinal
from vicinal.cli.connection import Client, with_client
from vicinal.cli.help import CommandWithSections
from vicinal.cli.options import JsonOption, NameArgument, RefArgument
from vicinal.cli.output import print_json, print_result, print_table

_check_option = partial(Option, rich_help_panel="Checks")

AliasArgument = Annotated[str, Argument(help="The alias, such as production.")]
ExpectedVersionOption = Annotated[
    int | None,
    _check_option(metavar="VERSION", help="Go on only if the alias is at this version. Give 0 if it must not exist."),
]

app = typer.Typer(
    help="Point a name such as production at a version, or undo that.", no_args_is_help=True, rich_markup_mode=None
)


@app.command("set", cls=CommandWithSections)
@with_client
def set_alias(
    client: Client,
    ref: RefArgument,
    alias: AliasArgument,
    expected: ExpectedVersionOption = None,
    force: Annotated[
        bool,
        _check_option(
            "--force",
            help="Move the alias even if the version would break its callers, or drop their priors or costs.",
        ),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Point an alias at a version."""
    _print_move(client.set_alias(ref, alias, expected=expected, force=force), as_json)


@app.command(cls=CommandWithSections)
@with_client
def rollback(
    client: Client,
    name: NameArgument,
    alias: AliasArgument,
    expected: ExpectedVersionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Undo an alias's last move. Repeat it to go further back."""
    _print_move(client.rollback(name, alias, expected=expected), as_json)


@app.command(cls=CommandWithSections)
@with_client
def remove(
    client: Client,
    name: NameArgument,
    alias: AliasArgument,
    expected: ExpectedVersionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove an alias."""
    _print_move(client.remove_alias(name, alias, expected=expected), as_json)


@app.command(cls=CommandWithSections)
@with_client
def history(client: Client, name: NameArgument, as_json: JsonOption = False) -> None:
    """List the moves of a model's aliases."""
    moves = client.history(name)
    if as_json:
        print_json(moves)
        return
    rows = [(move.time, move.alias, move.action, move.previous, move.version, move.actor) for move in moves]
    print_table(("time", "alias", "action", "from", "to", "by"), rows)


def _print_move(move: vicinal.AliasMove, as_json: bool) -> None:
    state = "is removed" if move.version is None else f"is at version {move.version}"
    before = "" if move.previous is None else f" (it was at {move.previous})"
    print_result(move, f"{move.name}@{move.alias} {state}{before}", as_json)
