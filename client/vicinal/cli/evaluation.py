"""The commands that measure how good a model is: `evaluate`, `compare` and `report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
    with_optional_file,
)
from vicinal.cli.output import print_json, print_result, print_table, print_warnings
from vicinal.cli.parsing import parse_decision, parse_names

TargetOption = Annotated[
    str | None,
    Option(
        metavar="COLUMN",
        help="The column that has the true values. [default: the model's own target]",
        rich_help_panel="Target",
    ),
]

# With more classes than this, the confusion matrix is too wide to print.
_MAX_CONFUSION_CLASSES = 12


@with_client
@with_file
def evaluate(
    client: Client,
    ref: RefArgument,
    file: vicinal.File,
    target: TargetOption = None,
    priors: PriorsOption = None,
    costs: CostsOption = None,
    reject_cost: RejectCostOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a model on labelled rows."""
    evaluation = client.evaluate(ref, file, target, **parse_decision(priors, costs, reject_cost))
    print_warnings(evaluation.warnings)
    if as_json:
        print_json(evaluation)
        return
    _print_metrics(evaluation)
    if evaluation.per_class:
        print()
        _print_classes(evaluation)


@with_client
@with_file
def compare(
    client: Client,
    first: Annotated[str, Argument(help="One version, such as churn:3.")],
    second: Annotated[str, Argument(help="The version to compare it with, such as churn@production.")],
    file: vicinal.File,
    target: TargetOption = None,
    priors: PriorsOption = None,
    costs: CostsOption = None,
    reject_cost: RejectCostOption = None,
    as_json: JsonOption = False,
) -> None:
    """Test whether one version is really better than another.

    It is a paired test of the two on the same labelled rows.
    """
    comparison = client.compare(first, second, file, target, **parse_decision(priors, costs, reject_cost))
    distinct_warnings = dict.fromkeys([*comparison.first.warnings, *comparison.second.warnings])
    print_warnings(distinct_warnings)
    if as_json:
        print_json(vars(comparison) | {"verdict": comparison.verdict})
        return
    for evaluation in (comparison.first, comparison.second):
        _print_metrics(evaluation)
        print()
    low, high = comparison.interval
    difference = f"{comparison.difference:+.4g} (95% from {low:+.4g} to {high:+.4g})"
    print(f"{comparison.loss}, the first's less the second's: {difference}")
    print(comparison.verdict)


@with_client
@with_optional_file
def report(
    client: Client,
    ref: RefArgument,
    file: vicinal.File | None,
    target: TargetOption = None,
    output: Annotated[
        Path | None,
        output_option("--output", "-o", metavar="FILE", help="The file to write. [default: NAME-VERSION.html]"),
    ] = None,
    columns: Annotated[
        list[str] | None, output_option(metavar="A,B", help="The two columns over which to draw the decision regions.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a report on a version, as one HTML page.

    Its scores are on the file, if one is given, and otherwise on the rows that its training held out.
    """
    model = client.get_model(ref)
    output = output or Path(f"{model.name}-{model.version}.html")
    client.report(model, output, data=file, target=target, columns=parse_names(columns))
    print_result({"ref": model.ref, "file": str(output)}, f"Wrote {output}", as_json)


def _print_metrics(evaluation: vicinal.Evaluation) -> None:
    title = f"{evaluation.ref} on {evaluation.rows:,} rows"
    if evaluation.seen:
        title += ": NOT a measure of quality, since it was trained on them"
    print(title)
    print_table(("metric", "value", "95% from", "to", "baseline"), evaluation.figures())


def _print_classes(evaluation: vicinal.Evaluation) -> None:
    """Print each class's scores and, if it fits, its row of the confusion matrix."""
    header = ["class", "precision", "recall", "f1", "rows"]
    rows = [[label, *scores.values()] for label, scores in evaluation.per_class.items()]
    if evaluation.confusion is not None and len(evaluation.classes) <= _MAX_CONFUSION_CLASSES:
        header += [f"as {label}" for label in evaluation.classes]
        for row, counts in zip(rows, evaluation.confusion.tolist(), strict=False):
            row.extend(counts)
    print_table(header, rows)
