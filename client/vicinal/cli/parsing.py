"""This module parses the text of options into the arguments that the SDK takes."""

import csv
import json
from collections.abc import Iterable
from typing import Any

from vicinal.errors import InvalidArgument


def parse_names(lists: list[str] | None) -> list[str] | None:
    """Return all the names in an option that may be repeated, each time with a line of CSV. None if it is not given."""
    if not lists:
        return None
    return [name for row in csv.reader(lists, skipinitialspace=True) for name in row]


def parse_pairs(texts: Iterable[str] | None, option: str) -> dict[str, str]:
    """Parse texts of the form NAME=VALUE. `option` names their option in an error."""
    pairs = {}
    for text in texts or ():
        key, equals_sign, value = text.partition("=")
        if not equals_sign:
            raise InvalidArgument(f"{option} takes NAME=VALUE, not {text!r}.")
        pairs[key.strip()] = value.strip()
    return pairs


def parse_value(text: str) -> Any:
    """Parse a text as JSON or, failing that, as a list with commas between its values, or as plain text."""
    try:
        return json.loads(text)
    except ValueError:
        if "," in text:
            return [parse_value(item.strip()) for item in text.split(",")]
        return text


def parse_params(texts: list[str] | None) -> dict[str, Any]:
    """Parse the values of --param. A name with a dot, as in column_weights.age=2, sets one entry of a mapping."""
    params: dict[str, Any] = {}
    for key, text in parse_pairs(texts, "--param").items():
        name, dot, entry = key.partition(".")
        if dot:
            if not isinstance(params.get(name), dict):
                params[name] = {}
            params[name][entry] = parse_value(text)
        else:
            params[name] = parse_value(text)
    return params


def parse_column_types(texts: list[str] | None) -> dict[str, str | list[str]]:
    """Parse the values of --column-type. Each gives a type's name, or an ordinal's order such as low<medium<high."""
    return {
        column: [value.strip() for value in text.split("<")] if "<" in text else text
        for column, text in parse_pairs(texts, "--column-type").items()
    }


def parse_by_class(text: str | None, option: str) -> Any:
    """Parse a number for each class: a rule's name, a JSON object, or LABEL=NUMBER,LABEL=NUMBER."""
    if text is None:
        return None
    if _is_json_object(text):
        return _parse_json(text, option)
    if "=" not in text:
        return text
    entries = next(csv.reader([text], skipinitialspace=True))
    return dict(_parse_labelled_number(entry, option, "LABEL=NUMBER") for entry in entries)


def parse_decision(priors: str | None, costs: list[str] | None, reject_cost: float | None) -> dict[str, Any]:
    """Return the SDK's keyword arguments for --priors, --cost and --reject-cost."""
    cost_matrix = _parse_costs(costs) if costs else None
    return {"priors": parse_by_class(priors, "--priors"), "costs": cost_matrix, "reject_cost": reject_cost}


def _parse_costs(texts: list[str]) -> dict[str, Any]:
    costs: dict[str, Any] = {}
    for text in texts:
        if _is_json_object(text):
            costs |= _parse_json(text, "--cost")
            continue
        labels, cost = _parse_labelled_number(text, "--cost", "TRUE:DECIDED=COST")
        if labels.count(":") != 1:
            raise InvalidArgument(
                f"--cost takes TRUE:DECIDED=COST, not {text!r}. "
                'For labels with a colon, write JSON: {"true": {"decided": 5}}.'
            )
        truth, decided = map(str.strip, labels.split(":"))
        costs[truth] = costs.get(truth, {}) | {decided: cost}
    return costs


def _parse_labelled_number(text: str, option: str, form: str) -> tuple[str, float]:
    """Parse LABEL=NUMBER. It splits at the last "=", since a label may itself have one, as <=50K does."""
    label, _, number = text.rpartition("=")
    try:
        return label.strip(), float(number)
    except ValueError:
        raise InvalidArgument(f"{option} takes {form}, not {text!r}.") from None


def _is_json_object(text: str) -> bool:
    return text.lstrip().startswith("{")


def _parse_json(text: str, option: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise InvalidArgument(f"{option} is not valid JSON: {error}.") from None
