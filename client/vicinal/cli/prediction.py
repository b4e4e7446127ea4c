"""The commands that apply a model to the rows of a file: `predict`, `neighbors` and `explain`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import vicinal
from vicinal.cli.connection import Client, with_client
from vicinal.cli.options import (
    CostsOption,
    JsonOption,
    PriorsOption,
    RefArgument,
    RejectCostOption,
    output_option,
    with_file,
)
from vicinal.cli.output import print_json, print_warnings
from vicinal.cli.parsing import parse_decision, parse_names

_column_option = partial(Option, rich_help_panel="Columns to add")
_search_option = partial(Option, rich_help_panel="Search")


@with_client
@with_file
def predict(
    client: Client,
    ref: RefArgument,
    file: vicinal.File,
    probabilities: Annotated[bool, _column_option("--probabilities", help="Add each class's probability.")] = False,
    interval: Annotated[
        float | None,
        _column_option(
            metavar="LEVEL",
            help="Add the lower and upper bounds of a regression's prediction interval. Give 0.9 for a 90% interval.",
        ),
    ] = None,
    likelihoods: Annotated[
        bool, _column_option("--likelihoods", help="Add a generative model's log likelihoods and log evidence.")
    ] = False,
    carry: Annotated[
        list[str] | None, _column_option(metavar="A,B", help="Copy these input columns to the output, or * for all.")
    ] = None,
    priors: PriorsOption = None,
    costs: CostsOption = None,
    reject_cost: RejectCostOption = None,
    output: Annotated[
        Path | None,
        output_option("--output", "-o", metavar="FILE", help="The file to write. [default: standard output]"),
    ] = None,
    format: Annotated[
        str | None,
        output_option(metavar="csv|parquet|jsonl", help="The output's format. [default: by its suffix, or else csv]"),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Predict each row of a file, of any size.

    For example: vicinal predict birds new.csv --probabilities
    """
    options: dict[str, Any] = {
        "probabilities": probabilities,
        "interval": interval,
        "likelihoods": likelihoods,
        **parse_decision(priors, costs, reject_cost),
    }
    if as_json:
        if carry or output or format:
            raise vicinal.InvalidArgument("--json prints one object. With --carry or --output, use --format jsonl.")
        prediction = client.predict(ref, file, **options)
        print_warnings(prediction.warnings)
        print_json(prediction)
    else:
        destination = output or sys.stdout.buffer
        warnings = client.predict_file(ref, file, destination, carry=parse_names(carry) or (), format=format, **options)
        print_warnings(warnings)


@with_client
@with_file
def neighbors(
    client: Client,
    ref: RefArgument,
    file: vicinal.File,
    k: Annotated[
        int | None,
        _search_option("--k", "-k", metavar="N", help="How many neighbours to find. [default: the model's own k]"),
    ] = None,
    radius: Annotated[
        float | None,
        _search_option(
            metavar="DISTANCE",
            help="Find all the rows within this distance instead, up to --k of them (1,000 by default).",
        ),
    ] = None,
    rows: Annotated[bool, output_option("--rows", help="Add the stored rows' own columns.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Find the stored rows nearest to each row of a file.

    They are printed as CSV, with one line for each neighbour of each row.
    """
    result = client.neighbors(ref, file, k=k, radius=radius, rows=rows)
    print_warnings(result.warnings)
    if as_json:
        fields = ("ids", "distances", "targets", "rows", "truncated", "version", "warnings")
        print_json({name: getattr(result, name) for name in fields})
    else:
        import pyarrow as pa

        from vicinal.files.writing import write_tables

        write_tables([pa.table(result.columns())], sys.stdout.buffer)


@with_client
@with_file
def explain(
    client: Client,
    ref: RefArgument,
    file: vicinal.File,
    top: Annotated[
        int, output_option(metavar="N", min=1, help="How many columns or neighbours to show for each row.")
    ] = 5,
    as_json: JsonOption = False,
) -> None:
    """Say why each row of a file gets its prediction."""
    explanation = client.explain(ref, file)
    print_warnings(explanation.warnings)
    if as_json:
        print_json(explanation)
        return
    for row in range(len(explanation.values)):
        print(f"row {row}: {explanation.in_words(row, top)}")
