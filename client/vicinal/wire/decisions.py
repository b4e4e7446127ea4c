"""Priors, costs and class weights, whose labels travel as text."""

from collections.abc import Iterable, Mapping
from typing import Any

from vicinal.v1 import model_service_pb2 as api


def write_decision(message: api.Decision, priors: Any, costs: Any, reject_cost: Any) -> None:
    """Raises TypeError or ValueError for what does not fit."""
    write_by_class(message.priors, priors)
    if costs is not None:
        message.costs.SetInParent()
        for truth, row in _entries(costs):
            for decided, cost in _entries(row):
                message.costs.entries.add(truth=truth, decided=decided, cost=float(cost))
    if reject_cost is not None:
        message.reject_cost = reject_cost


def write_by_class(message: api.ByClass, given: Any) -> None:
    if isinstance(given, str):
        message.rule = given
    elif given is not None:
        message.SetInParent()
        message.values.update({label: float(number) for label, number in _entries(given)})


def _entries(given: Any) -> list[tuple[str, Any]]:
    """A list is indexed by the labels 0, 1, 2 and so on."""
    if isinstance(given, str) or not isinstance(given, Iterable) or hasattr(given, "columns"):
        raise TypeError("it must be a dict by label")
    return [(str(key), value) for key, value in (given.items() if hasattr(given, "items") else enumerate(given))]


def read_by_class(message: api.ByClass, labels: Mapping[str, Any]) -> Any:
    return message.rule or {labels.get(text, text): number for text, number in sorted(message.values.items())} or None


def read_costs(message: api.Costs, labels: Mapping[str, Any]) -> dict[Any, dict[Any, float]] | None:
    costs: dict[Any, dict[Any, float]] = {}
    for entry in message.entries:
        costs.setdefault(labels.get(entry.truth, entry.truth), {})[labels.get(entry.decided, entry.decided)] = (
            entry.cost
        )
    return costs or None
