"""The commands that say how good a model is, and why it answers as it does."""

from pathlib import Path
from typing import Annotated

from typer import Option

import vicinal
from vicinal.cli.connection import connected
from vicinal.cli.options import Costs, Json, Priors, Ref, RejectCost, decision, names, reading, reading_if_given
from vicinal.cli.output import print_json, print_table, print_warnings

Target = Annotated[str | None, Option(metavar="COLUMN", help="The true values. [default: the model's own target]")]

_MOST_CLASSES_SHOWN = 12


@connected
@reading
def evaluate(
    client: "vicinal.Client",
    ref: Ref,
    file: "vicinal.File",
    target: Target = None,
    priors: Priors = None,
    costs: Costs = None,
    reject_cost: RejectCost = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled rows."""
    found = client.evaluate(ref, file, target, **decision(priors, costs, reject_cost))
    print_warnings(found.warnings)
    if as_json:
        print_json(found)
        return
    _print_figures(found)
    if found.per_class:
        print()
        decided = (
            found.confusion.tolist()
            if found.confusion is not None and len(found.classes) <= _MOST_CLASSES_SHOWN
            else None
        )
        header = ["class", "precision", "recall", "f1", "rows", *(f"as {label}" for label in found.classes if decided)]
        print_table(
            header,
            [
                [label, *own.values(), *(decided[at] if decided else ())]
                for at, (label, own) in enumerate(found.per_class.items())
            ],
        )


def _print_figures(found: "vicinal.Evaluation") -> None:
    caveat = ": NOT a measure of quality, since it was trained on them" * bool(found.seen)
    print(f"{found.ref} on {found.rows:,} rows{caveat}")
    print_table(("metric", "value", "95% from", "to", "baseline"), found.figures())


@connected
@reading
def compare(
    client: "vicinal.Client",
    first: Ref,
    second: Ref,
    file: "vicinal.File",
    target: Target = None,
    priors: Priors = None,
    costs: Costs = None,
    reject_cost: RejectCost = None,
    as_json: Json = False,
) -> None:
    """Test whether one version is really better than another, on labelled rows."""
    found = client.compare(first, second, file, target, **decision(priors, costs, reject_cost))
    print_warnings(dict.fromkeys([*found.first.warnings, *found.second.warnings]))
    if as_json:
        print_json(vars(found) | {"verdict": found.verdict})
        return
    for each in (found.first, found.second):
        _print_figures(each)
        print()
    low, high = found.interval
    print(f"{found.loss}, the first's less the second's: {found.difference:+.4g} (95% from {low:+.4g} to {high:+.4g})")
    print(found.verdict)


@connected
@reading
def explain(
    client: "vicinal.Client",
    ref: Ref,
    file: "vicinal.File",
    top: Annotated[int, Option(min=1, help="How many columns or neighbours to show for each row.")] = 5,
    as_json: Json = False,
) -> None:
    """Say why each row of a file gets its answer."""
    found = client.explain(ref, file)
    print_warnings(found.warnings)
    if as_json:
        print_json(found)
        return
    for row in range(len(found.values)):
        print(f"row {row}: {found.in_words(row, top)}")


@connected
@reading_if_given
def report(
    client: "vicinal.Client",
    ref: Ref,
    file: "vicinal.File | None",
    output: Annotated[Path | None, Option("--output", "-o", help="[default: NAME-VERSION.html]")] = None,
    target: Target = None,
    columns: Annotated[list[str] | None, Option(metavar="A,B", help="For the decision regions.")] = None,
    as_json: Json = False,
) -> None:
    """Write one HTML page about a version: with its held-out quality, or with its scores on a file."""
    model = client.get_model(ref)
    output = output or Path(f"{model.name}-{model.version}.html")
    client.report(model, output, data=file, target=target, columns=names(columns))
    print_json({"ref": model.ref, "file": str(output)}) if as_json else print(f"Wrote {output}")
