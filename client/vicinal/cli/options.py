"""Options that several commands have, and how their text is read."""

import csv
import inspect
import json
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Annotated, Any

from typer import Argument, Option

import vicinal

Json = Annotated[bool, Option("--json", help="Print JSON.")]
Ref = Annotated[str, Argument(help="A model: churn, churn:3 or churn@production.")]
Name = Annotated[str, Argument(help="The model's name.")]
Tags = Annotated[list[str] | None, Option("--tag", metavar="KEY=VALUE", help="A tag. Repeat for more.")]
Priors = Annotated[
    str | None, Option(metavar="LABEL=SHARE,...", help="The class mix to decide for; or uniform, or training.")
]
Costs = Annotated[
    list[str] | None,
    Option("--cost", metavar="TRUE:DECIDED=COST", help="The price of an error, if not 1. Repeat for more; or as JSON."),
]
RejectCost = Annotated[float | None, Option(help="Decline a row where every decision risks more than this.")]


def given_by(
    make: Callable[..., Any], name: str, *, is_optional: bool = False
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """A decorator: the command's parameter `name` gives way to those of `make`, and gets what that makes of them."""
    shared = dict(inspect.signature(make).parameters)
    if is_optional:
        shared[name] = shared[name].replace(default="")

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**options: Any) -> None:
            made = make(**{each: options.pop(each) for each in shared})
            try:
                command(**{name: made}, **options)
            finally:
                if hasattr(made, "close"):
                    made.close()

        own = [each for each in inspect.signature(command).parameters.values() if each.name != name]
        merged = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]
        run.__signature__ = inspect.Signature(merged)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in merged}
        return run

    return decorate


def _file(
    file: Annotated[
        str, Argument(help="CSV and the like, xlsx, Parquet, JSON Lines, ARFF or libsvm; - for standard input.")
    ],
    header: Annotated[bool | None, Option(help="Whether the first row has the names. [default: as it looks]")] = None,
    separator: Annotated[str | None, Option(help="One character, tab or spaces. [default: as it looks]")] = None,
    encoding: Annotated[str | None, Option(help="Such as cp1252 or utf-16. [default: utf-8]")] = None,
    decimal: Annotated[str | None, Option(metavar=".|,", help="The decimal mark, if it is ambiguous.")] = None,
    date_order: Annotated[str | None, Option(metavar="dmy|mdy|ymd", help="If it is ambiguous.")] = None,
    sheet: Annotated[str | None, Option(help="In a spreadsheet that has several.")] = None,
    missing: Annotated[
        list[str] | None, Option(help="A value that means missing, such as -999. Repeat for more.")
    ] = None,
    quoting: Annotated[bool | None, Option(help="Whether quotation marks enclose cells, or are part of them.")] = None,
    first_index: Annotated[int | None, Option(metavar="0|1", help="Where a libsvm file's indexes start.")] = None,
) -> "vicinal.File | None":
    options: dict[str, Any] = dict(locals(), missing=missing or ())
    return vicinal.File(options.pop("file"), **options) if file else None


reading = given_by(_file, "file")
reading_if_given = given_by(_file, "file", is_optional=True)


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
