"""The commands that list, describe, tag, delete, export and import the registry's versions."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import vicinal
from vicinal._text import format_value
from vicinal.cli.connection import Client, with_client
from vicinal.cli.options import JsonOption, NameArgument, RefArgument, output_option
from vicinal.cli.output import print_json, print_model, print_result, print_table
from vicinal.cli.parsing import parse_pairs

_filter_option = partial(Option, rich_help_panel="Filters")
_deletion_option = partial(Option, rich_help_panel="What to delete")
_retention_option = partial(Option, rich_help_panel="What to keep")


@with_client
def models(
    client: Client,
    name: Annotated[str | None, Argument(help="List only the versions of this model.")] = None,
    algorithm: Annotated[
        str | None, _filter_option(metavar="NAME", help="List only the versions that use this algorithm.")
    ] = None,
    task: Annotated[str | None, _filter_option(metavar="TASK", help="List only the versions for this task.")] = None,
    tags: Annotated[
        list[str] | None,
        _filter_option(
            "--tag", metavar="KEY=VALUE", help="List only the versions that have this tag. Repeat the option for more."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List model versions."""
    from vicinal._model import describe_metrics

    versions = client.list_models(name, algorithm=algorithm, task=task, tags=parse_pairs(tags, "--tag"))
    if as_json:
        print_json(versions)
        return
    rows = [
        (model.ref, model.algorithm, model.rows, describe_metrics(model), model.created, model.aliases, model.tags)
        for model in versions
    ]
    print_table(("model", "algorithm", "rows", "quality", "created", "aliases", "tags"), rows)


@with_client
def show(client: Client, ref: RefArgument, as_json: JsonOption = False) -> None:
    """Describe one version."""
    print_model(client.get_model(ref), as_json)


@with_client
def rules(
    client: Client,
    ref: RefArgument,
    graphviz: Annotated[
        bool, output_option("--graphviz", help="Print Graphviz text instead, for `dot -Tsvg`.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Print a decision tree as if-then rules."""
    model = client.get_model(ref)
    if "rules" not in model.details:
        raise vicinal.InvalidArgument(
            f"{model.ref} is a {model.algorithm} model. Only a single tree, such as cart, has rules."
        )
    if graphviz:
        content = model.details["graphviz"]
        lines = content.split("\n")
    else:
        content = model.details["rules"]
        lines = content
    print_result(content, "\n".join(map(format_value, lines)), as_json)


@with_client
def tag(
    client: Client,
    ref: RefArgument,
    tags: Annotated[list[str] | None, Argument(metavar="KEY=VALUE", help="The tags to set.")] = None,
    remove: Annotated[
        list[str] | None,
        Option(metavar="KEY", help="Remove this tag. Repeat the option for more.", rich_help_panel="Tags"),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Set or remove a version's tags."""
    changes = dict.fromkeys(remove or ()) | parse_pairs(tags, "A tag")
    print_model(client.set_tags(ref, changes), as_json)


@with_client
def delete(
    client: Client,
    ref: RefArgument,
    all_versions: Annotated[bool, _deletion_option("--all", help="Delete every version of the model.")] = False,
    force: Annotated[
        bool, _deletion_option("--force", help="Delete even a version that an alias points at, or would roll back to.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Delete one version of a model, or all of them."""
    _print_deleted(client.delete_model(ref, all=all_versions, force=force), as_json)


@with_client
def retention(
    client: Client,
    name: NameArgument,
    keep_last: Annotated[
        int | None,
        _retention_option(
            metavar="N",
            help="Keep this many of the newest versions, and those that aliases need. The rest are deleted.",
        ),
    ] = None,
    keep_all: Annotated[
        bool, _retention_option("--keep-all", help="Remove the limit, and keep every version.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Set how many of a model's versions are kept."""
    has_limit = keep_last is not None
    has_both = keep_all and has_limit
    lacks_both = not keep_all and not has_limit
    if has_both or lacks_both:
        raise vicinal.InvalidArgument("Give either --keep-last N or --keep-all.")
    _print_deleted(client.set_retention(name, keep_last), as_json)


@with_client
def export(
    client: Client,
    ref: RefArgument,
    file: Annotated[Path, Argument(help="The model file to write.")],
    as_json: JsonOption = False,
) -> None:
    """Write one version to a file, for `vicinal import`."""
    model = client.get_model(ref)
    client.export_model(model, file)
    print_result({"ref": model.ref, "file": str(file)}, f"Wrote {model.ref} to {file}", as_json)


@with_client
def import_(
    client: Client,
    file: Annotated[Path, Argument(help="A model file that `vicinal export` wrote.")],
    name: Annotated[
        str | None,
        Option(
            metavar="MODEL",
            help="The name to register it under. [default: the name that it had]",
            rich_help_panel="Registering",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Register an exported file as a new version."""
    print_model(client.import_model(file, name), as_json)


def _print_deleted(versions: list[int], as_json: bool) -> None:
    print_result({"deleted": versions}, f"Deleted versions: {format_value(versions) or 'none'}", as_json)
