"""`vicinal predict` and `vicinal neighbors`, which print CSV."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import vicinal
from vicinal.cli.connection import connected
from vicinal.cli.options import Costs, Json, Priors, Ref, RejectCost, decision, names, reading
from vicinal.cli.output import print_json, print_warnings


@connected
@reading
def predict(
    client: "vicinal.Client",
    ref: Ref,
    file: "vicinal.File",
    probabilities: Annotated[bool, Option("--probabilities", help="Add each class's probability.")] = False,
    priors: Priors = None,
    costs: Costs = None,
    reject_cost: RejectCost = None,
    interval: Annotated[float | None, Option(help="Such as 0.9: add a regression's lower and upper bounds.")] = None,
    likelihoods: Annotated[bool, Option("--likelihoods", help="Add log likelihoods and the evidence.")] = False,
    carry: Annotated[list[str] | None, Option(metavar="A,B", help="Input columns to copy through; * for all.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="[default: standard output]")] = None,
    format: Annotated[str | None, Option(metavar="csv|parquet|jsonl", help="[default: by the output's name]")] = None,
    as_json: Json = False,
) -> None:
    """Predict each row of a file, of any size."""
    options: dict[str, Any] = decision(priors, costs, reject_cost) | {
        "probabilities": probabilities,
        "interval": interval,
        "likelihoods": likelihoods,
    }
    if not as_json:
        sink = output or sys.stdout.buffer
        print_warnings(client.predict_file(ref, file, sink, carry=names(carry) or (), format=format, **options))
        return
    if carry or output or format:
        raise vicinal.InvalidArgument("--json prints one object. With --carry or --output, use --format jsonl.")
    answer = client.predict(ref, file, **options)
    print_warnings(answer.warnings)
    print_json(answer)


@connected
@reading
def neighbors(
    client: "vicinal.Client",
    ref: Ref,
    file: "vicinal.File",
    k: Annotated[int | None, Option("--k", "-k", help="How many. [default: the model's own]")] = None,
    radius: Annotated[float | None, Option(help="Only rows this near; then at most k, by default 1,000.")] = None,
    rows: Annotated[bool, Option("--rows", help="Add the stored rows' own columns.")] = False,
    as_json: Json = False,
) -> None:
    """List the stored rows nearest to each row of a file, as CSV."""
    found = client.neighbors(ref, file, k=k, radius=radius, rows=rows)
    print_warnings(found.warnings)
    if as_json:
        fields = ("ids", "distances", "targets", "rows", "truncated", "version", "warnings")
        print_json({name: getattr(found, name) for name in fields})
    else:
        import pyarrow as pa

        from vicinal.files.writing import write_tables

        write_tables([pa.table(found.columns())], sys.stdout.buffer)
