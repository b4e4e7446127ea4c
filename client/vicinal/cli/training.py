"""The commands that make versions, and `vicinal algorithms`."""

import json
from typing import Annotated, Any

from typer import Argument, Option

import vicinal
from vicinal.cli.connection import connected
from vicinal.cli.options import (
    Costs,
    Json,
    Name,
    Priors,
    Ref,
    RejectCost,
    Tags,
    by_class,
    decision,
    names,
    pairs,
    reading,
)
from vicinal.cli.output import print_json, print_model
from vicinal.errors import InvalidArgument


@connected
@reading
def train(
    client: "vicinal.Client",
    name: Name,
    file: "vicinal.File",
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The column to predict: its name, first, last, or its place from 0.")
    ] = None,
    lookup: Annotated[bool, Option("--lookup", help="No target: the model only finds neighbours.")] = False,
    algorithm: Annotated[str, Option(help="auto picks one; `vicinal algorithms` lists them.")] = "knn",
    param: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Such as k=5, or k=1,3,5 to try each. Repeat for more.")
    ] = None,
    task: Annotated[str | None, Option(help="classification or regression. [default: by the target]")] = None,
    features: Annotated[
        list[str] | None,
        Option(metavar="A,B,C", help="The columns to learn from. Quote a name with a comma, as in CSV."),
    ] = None,
    select_features: Annotated[bool, Option("--select-features", help="Use only those that help.")] = False,
    keep: Annotated[list[str] | None, Option(metavar="A,B,C", help="Columns to store, but not to learn from.")] = None,
    column_type: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=TYPE", help="numeric, boolean, categorical, timestamp, or an order such as low<medium<high."
        ),
    ] = None,
    id_column: Annotated[str | None, Option(metavar="COLUMN", help="The column that identifies rows.")] = None,
    weights: Annotated[str | None, Option(metavar="COLUMN", help="The column that has each row's weight.")] = None,
    class_weights: Annotated[str | None, Option(metavar="LABEL=WEIGHT,...", help="Or balanced.")] = None,
    priors: Priors = None,
    costs: Costs = None,
    reject_cost: RejectCost = None,
    calibrate: Annotated[
        bool | None, Option(help="Fit the probabilities to held-out rows. [default: where there are only scores]")
    ] = None,
    validation: Annotated[str, Option(help="auto, none, a held-out fraction, or a number of folds.")] = "auto",
    group_column: Annotated[str | None, Option(metavar="COLUMN", help="Hold out its groups whole.")] = None,
    time_column: Annotated[str | None, Option(metavar="COLUMN", help="Hold out only later rows.")] = None,
    seed: int = 0,
    alias: Annotated[str | None, Option(help="An alias to move to the new version.")] = None,
    tags: Tags = None,
    detach: Annotated[bool, Option("--detach", help="Print the job's id, and do not wait.")] = False,
    as_json: Json = False,
) -> None:
    """Train a new version of a model from a file."""
    if lookup == (target is not None) and (lookup or algorithm == "knn"):
        raise InvalidArgument("Give either --target COLUMN or, for a model that only finds neighbours, --lookup.")
    if detach and client._is_local:
        raise InvalidArgument("--detach needs a server: with --local, nothing would be left to run the job.")
    types = pairs(column_type, "--column-type")
    options = {
        "algorithm": algorithm,
        "params": _params(pairs(param, "--param")),
        "task": task,
        "features": names(features),
        "select_features": select_features,
        "keep": names(keep),
        "column_types": {
            column: [value.strip() for value in kind.split("<")] if "<" in kind else kind
            for column, kind in types.items()
        },
        "id_column": id_column,
        "validation": None if validation.lower() == "none" else _typed(validation),
        "weights": weights,
        "class_weights": by_class(class_weights, "--class-weights"),
        **decision(priors, costs, reject_cost),
        "calibrate": calibrate,
        "group_column": group_column,
        "time_column": time_column,
        "seed": seed,
        "alias": alias,
        "tags": pairs(tags, "--tag"),
    }
    if not detach:
        print_model(client.train(name, file, target, **options), as_json)
        return
    job = client.start_training(name, file, target, **options)
    print_json(job) if as_json else print(job.id)


@connected
@reading
def retrain(
    client: "vicinal.Client",
    ref: Ref,
    file: "vicinal.File",
    algorithm: Annotated[str | None, Option(help="Another algorithm, with its default parameters.")] = None,
    param: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Change one. Repeat for more.")] = None,
    priors: Priors = None,
    costs: Costs = None,
    reject_cost: RejectCost = None,
    group_column: Annotated[str | None, Option(metavar="COLUMN", help="Hold out its groups whole.")] = None,
    time_column: Annotated[str | None, Option(metavar="COLUMN", help="Hold out only later rows.")] = None,
    seed: int | None = None,
    alias: Annotated[str | None, Option(help="An alias to move to the new version.")] = None,
    tags: Tags = None,
    as_json: Json = False,
) -> None:
    """Train a new version from a file, with the settings of an earlier one."""
    changes = {
        "algorithm": algorithm,
        "params": _params(pairs(param, "--param")),
        **decision(priors, costs, reject_cost),
        "group_column": group_column,
        "time_column": time_column,
        "seed": seed,
        "alias": alias,
        "tags": pairs(tags, "--tag"),
    }
    given = {name: value for name, value in changes.items() if value is not None}
    print_model(client.retrain(ref, file, **given), as_json)


def _params(given: dict[str, str]) -> dict[str, Any]:
    """column_weights.age=2 sets one entry of a mapping."""
    params: dict[str, Any] = {}
    for key, text in given.items():
        name, is_entry, entry = key.partition(".")
        others = params[name] if isinstance(params.get(name), dict) else {}
        params[name] = others | {entry: _typed(text)} if is_entry else _typed(text)
    return params


def _typed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return [_typed(each.strip()) for each in text.split(",")] if "," in text else text


@connected
@reading
def add_rows(
    client: "vicinal.Client",
    ref: Ref,
    file: "vicinal.File",
    target: Annotated[str | None, Option(metavar="COLUMN", help="[default: the model's own]")] = None,
    replace: Annotated[bool, Option("--replace", help="A row whose id is stored takes that row's place.")] = False,
    as_json: Json = False,
) -> None:
    """Make a new version with a file's rows added."""
    print_model(client.add_rows(ref, file, target, replace=replace), as_json)


@connected
def remove_rows(
    client: "vicinal.Client",
    ref: Ref,
    ids: Annotated[list[str], Argument(help="The rows' ids.")],
    as_json: Json = False,
) -> None:
    """Make a new version without some rows."""
    print_model(client.remove_rows(ref, ids), as_json)


@connected
def algorithms(client: "vicinal.Client", as_json: Json = False) -> None:
    """List the algorithms and their parameters."""
    found = client.list_algorithms()
    if as_json:
        print_json(found)
        return
    for algorithm in found:
        print(f"{algorithm.name} ({', '.join(algorithm.tasks)}): {algorithm.summary}\n")
        if algorithm.unavailable:
            print(f"  Unavailable: {algorithm.unavailable}\n")
        for each in algorithm.params.values():
            default = "" if each.default is None else f" = {each.default}"
            print(f"  {each.name}{default}  ({each.accepts})\n      {each.description}")
        print()
