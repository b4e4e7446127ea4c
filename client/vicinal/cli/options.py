"""Options that several commands have, and how their text is read."""

import csv
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import vicinal

Json = Annotated[bool, Option("--json", help="Print JSON.")]
Ref = Annotated[str, Argument(help="A model: churn, churn:3 or churn@production.")]
Name = Annotated[str, Argument(help="The model's name.")]
File = Annotated[Path, Argument(help="A CSV or Parquet file.")]
Tags = Annotated[list[str] | None, Option("--tag", metavar="KEY=VALUE", help="A tag. Repeat for more.")]
Priors = Annotated[
    str | None, Option(metavar="LABEL=SHARE,...", help="The class mix to decide for; or uniform, or training.")
]
Costs = Annotated[
    list[str] | None,
    Option("--cost", metavar="TRUE:DECIDED=COST", help="The price of an error, if not 1. Repeat for more; or as JSON."),
]
RejectCost = Annotated[float | None, Option(help="Decline a row where every decision risks more than this.")]


def names(lists: list[str] | None) -> list[str] | None:
    return [name for row in csv.reader(lists, skipinitialspace=True) for name in row] if lists else None


def pairs(texts: Iterable[str] | None, option: str) -> dict[str, str]:
    found = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not equals:
            raise vicinal.InvalidArgument(f"{option} takes NAME=VALUE, not {text!r}.")
        found[key.strip()] = value.strip()
    return found


def by_class(text: str | None, option: str) -> Any:
    """A rule's name, a JSON object, or LABEL=NUMBER,LABEL=NUMBER."""
    if text is None or text.lstrip().startswith("{"):
        return text and _json(text, option)
    if "=" not in text:
        return text
    return dict(_numbered(each, option, "LABEL=NUMBER") for each in next(csv.reader([text], skipinitialspace=True)))


def decision(priors: str | None, costs: list[str] | None, reject_cost: float | None) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for text in costs or ():
        if text.lstrip().startswith("{"):
            table |= _json(text, "--cost")
            continue
        labels, cost = _numbered(text, "--cost", "TRUE:DECIDED=COST")
        if labels.count(":") != 1:
            raise vicinal.InvalidArgument(
                f"--cost takes TRUE:DECIDED=COST, not {text!r}. "
                'For labels with a colon, write JSON: {"true": {"decided": 5}}.'
            )
        truth, decided = map(str.strip, labels.split(":"))
        table[truth] = table.get(truth, {}) | {decided: cost}
    return {"priors": by_class(priors, "--priors"), "costs": table if costs else None, "reject_cost": reject_cost}


def _numbered(text: str, option: str, form: str) -> tuple[str, float]:
    """A label may itself hold "=", as in <=50K."""
    label, _, number = text.rpartition("=")
    try:
        return label.strip(), float(number)
    except ValueError:
        raise vicinal.InvalidArgument(f"{option} takes {form}, not {text!r}.") from None


def _json(text: str, option: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise vicinal.InvalidArgument(f"{option} is not valid JSON: {error}.") from None
