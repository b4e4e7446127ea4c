"""`vicinal train` and `vicinal algorithms`."""

import json
from typing import Annotated, Any

from typer import Option

from vicinal.cli.options import File, Json, Local, Name, Server, Tags, connect, pairs
from vicinal.cli.output import print_json, print_model, print_table
from vicinal.errors import InvalidArgument


def train(
    name: Name,
    file: File,
    target: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")],
    algorithm: Annotated[str, Option(help="`vicinal algorithms` lists them.")] = "knn",
    param: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Such as k=5. Repeat for more.")] = None,
    task: Annotated[str | None, Option(help="classification or regression. [default: by the target]")] = None,
    features: Annotated[
        list[str] | None,
        Option(metavar="A,B,C", help="The columns to learn from. Quote a name with a comma, as in CSV."),
    ] = None,
    column_type: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=TYPE", help="numeric, boolean, categorical, timestamp, or an order such as low<medium<high."
        ),
    ] = None,
    id_column: Annotated[str | None, Option(metavar="COLUMN", help="The column that identifies rows.")] = None,
    validation: Annotated[str, Option(help="auto, none, a held-out fraction, or a number of folds.")] = "auto",
    seed: int = 0,
    alias: Annotated[str | None, Option(help="An alias to move to the new version.")] = None,
    tags: Tags = None,
    detach: Annotated[bool, Option("--detach", help="Print the job's id, and do not wait.")] = False,
    server: Server = None,
    local: Local = None,
    as_json: Json = False,
) -> None:
    """Train a new version of a model from a file."""
    import csv

    if detach and local:
        raise InvalidArgument("--detach needs a server: with --local, nothing would be left to run the job.")
    types = pairs(column_type, "--column-type")
    options = {
        "algorithm": algorithm,
        "params": {key: _typed(value) for key, value in pairs(param, "--param").items()},
        "task": task,
        "features": [name for row in csv.reader(features, skipinitialspace=True) for name in row] if features else None,
        "column_types": {
            column: [value.strip() for value in kind.split("<")] if "<" in kind else kind
            for column, kind in types.items()
        },
        "id_column": id_column,
        "validation": None if validation.lower() == "none" else _typed(validation),
        "seed": seed,
        "alias": alias,
        "tags": pairs(tags, "--tag"),
    }
    with connect(server, local) as client:
        if not detach:
            print_model(client.train(name, file, target, **options), as_json)
            return
        job = client.start_training(name, file, target, **options)  # type: ignore[arg-type]
        print_json(job) if as_json else print(job.id)


def _typed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def algorithms(server: Server = None, local: Local = None, as_json: Json = False) -> None:
    """List the algorithms and their parameters."""
    with connect(server, local) as client:
        found = client.list_algorithms()
    if as_json:
        print_json(found)
        return
    for algorithm in found:
        print(f"{algorithm.name} ({', '.join(algorithm.tasks)}): {algorithm.summary}\n")
        print_table(
            None,
            [("", f"{each.name}={each.default}", each.accepts, each.description) for each in algorithm.params.values()],
        )
        print()
