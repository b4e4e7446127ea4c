"""The commands that read and change the registry."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import vicinal
from vicinal._describing import as_text, quality_of
from vicinal.cli.connection import connected
from vicinal.cli.options import Json, Name, Ref, Tags, pairs
from vicinal.cli.output import print_json, print_model, print_table

Alias = Annotated[str, Argument(help="Such as production.")]
Expected = Annotated[
    int | None, Option(metavar="VERSION", help="Only if the alias is now at this version (0: does not exist).")
]
ModelFile = Annotated[Path, Argument(help="A model file.")]

alias = typer.Typer(help="Promote a version, roll back, and see who did.", no_args_is_help=True, rich_markup_mode=None)


@connected
def models(
    client: "vicinal.Client",
    name: Annotated[str | None, Argument(help="Only this name's versions.")] = None,
    algorithm: Annotated[str | None, Option(help="Only this algorithm's.")] = None,
    task: Annotated[str | None, Option(help="Only this task's.")] = None,
    tags: Tags = None,
    as_json: Json = False,
) -> None:
    """List model versions."""
    found = client.list_models(name, algorithm=algorithm, task=task, tags=pairs(tags, "--tag"))
    if as_json:
        print_json(found)
        return
    print_table(
        ("model", "algorithm", "rows", "quality", "created", "aliases", "tags"),
        [
            (each.ref, each.algorithm, each.rows, quality_of(each), each.created, each.aliases, each.tags)
            for each in found
        ],
    )


@connected
def show(client: "vicinal.Client", ref: Ref, as_json: Json = False) -> None:
    """Describe one version."""
    print_model(client.get_model(ref), as_json)


@connected
def rules(
    client: "vicinal.Client",
    ref: Ref,
    graphviz: Annotated[bool, Option("--graphviz", help="Print Graphviz text instead, for `dot -Tsvg`.")] = False,
    as_json: Json = False,
) -> None:
    """Print a single tree as if-then rules."""
    model = client.get_model(ref)
    if "rules" not in model.details:
        raise vicinal.InvalidArgument(
            f"{model.ref} is a {model.algorithm} model. Only a single tree, such as cart, has rules."
        )
    found = model.details["graphviz" if graphviz else "rules"]
    print_json(found) if as_json else print(*map(as_text, found.split("\n") if graphviz else found), sep="\n")


@connected
def tag(
    client: "vicinal.Client",
    ref: Ref,
    tags: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Tags to set.")] = None,
    remove: Annotated[list[str] | None, Option(metavar="KEY", help="A tag to remove.")] = None,
    as_json: Json = False,
) -> None:
    """Set or remove a version's tags."""
    print_model(client.set_tags(ref, dict.fromkeys(remove or ()) | pairs(tags, "A tag")), as_json)


@connected
def delete(
    client: "vicinal.Client",
    ref: Ref,
    every: Annotated[bool, Option("--all", help="Every version of the name.")] = False,
    force: Annotated[bool, Option("--force", help="Even what an alias points at, or would roll back to.")] = False,
    as_json: Json = False,
) -> None:
    """Delete a version, or all of a name's."""
    _print_deleted(client.delete_model(ref, all=every, force=force), as_json)


@connected
def retention(
    client: "vicinal.Client",
    name: Name,
    keep_last: Annotated[int | None, Option(help="Keep this many, and those that aliases need.")] = None,
    keep_all: Annotated[bool, Option("--keep-all", help="Remove the rule.")] = False,
    as_json: Json = False,
) -> None:
    """Set how many of a name's versions are kept."""
    if keep_all == (keep_last is not None):
        raise vicinal.InvalidArgument("Give either --keep-last N or --keep-all.")
    _print_deleted(client.set_retention(name, keep_last), as_json)


def _print_deleted(versions: list[int], as_json: bool) -> None:
    print_json({"deleted": versions}) if as_json else print(f"Deleted versions: {as_text(versions) or 'none'}")


@connected
def export(client: "vicinal.Client", ref: Ref, file: ModelFile, as_json: Json = False) -> None:
    """Write one version to a file."""
    model = client.get_model(ref)
    client.export_model(model, file)
    print_json({"ref": model.ref, "file": str(file)}) if as_json else print(f"Wrote {model.ref} to {file}")


@connected
def import_(
    client: "vicinal.Client",
    file: ModelFile,
    name: Annotated[str | None, Option(help="[default: the name that it had]")] = None,
    as_json: Json = False,
) -> None:
    """Register an exported file as a new version."""
    print_model(client.import_model(file, name), as_json)


@alias.command("set")
@connected
def set_alias(
    client: "vicinal.Client",
    ref: Ref,
    alias: Alias,
    expected: Expected = None,
    force: Annotated[bool, Option("--force", help="Even if that breaks callers, or drops priors or costs.")] = False,
    as_json: Json = False,
) -> None:
    """Point an alias at a version."""
    _print_move(client.set_alias(ref, alias, expected=expected, force=force), as_json)


@alias.command()
@connected
def rollback(
    client: "vicinal.Client",
    name: Name,
    alias: Alias,
    expected: Expected = None,
    as_json: Json = False,
) -> None:
    """Undo an alias's last move. Repeat to go further back."""
    _print_move(client.rollback(name, alias, expected=expected), as_json)


@alias.command()
@connected
def remove(
    client: "vicinal.Client",
    name: Name,
    alias: Alias,
    expected: Expected = None,
    as_json: Json = False,
) -> None:
    """Remove an alias."""
    _print_move(client.remove_alias(name, alias, expected=expected), as_json)


@alias.command()
@connected
def history(client: "vicinal.Client", name: Name, as_json: Json = False) -> None:
    """List a name's alias moves."""
    moves = client.history(name)
    if as_json:
        print_json(moves)
        return
    print_table(
        ("time", "alias", "action", "from", "to", "by"),
        [(move.time, move.alias, move.action, move.previous, move.version, move.actor) for move in moves],
    )


def _print_move(move: "vicinal.AliasMove", as_json: bool) -> None:
    now = "is removed" if move.version is None else f"is at version {move.version}"
    before = "" if move.previous is None else f" (it was at {move.previous})"
    print_json(move) if as_json else print(f"{move.name}@{move.alias} {now}{before}")
