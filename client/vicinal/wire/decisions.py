"""The codec for priors, costs and class weights, whose labels travel as text.

The writers raise TypeError or ValueError for a value that does not fit.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from vicinal.v1 import model_service_pb2 as api


def write_decision(message: api.Decision, priors: Any, costs: Any, reject_cost: Any) -> None:
    """Write those parts of a decision rule that are not None."""
    write_by_class(message.priors, priors)
    if costs is not None:
        message.costs.SetInParent()
        for truth, row in _items_by_label(costs):
            for decided, cost in _items_by_label(row):
                message.costs.entries.add(truth=truth, decided=decided, cost=float(cost))
    if reject_cost is not None:
        message.reject_cost = reject_cost


def write_by_class(message: api.ByClass, given: Any) -> None:
    """Write a number for each class, or the name of a rule such as "balanced". None writes nothing."""
    if isinstance(given, str):
        message.rule = given
    elif given is not None:
        message.SetInParent()
        message.values.update({label: float(number) for label, number in _items_by_label(given)})


def _items_by_label(given: Any) -> list[tuple[str, Any]]:
    """Return a dict's items with their labels as text. A list has the labels 0, 1, 2 and so on."""
    is_table = hasattr(given, "columns")
    if isinstance(given, str) or not isinstance(given, Iterable) or is_table:
        raise TypeError("it must be a dict by label")
    items = given.items() if hasattr(given, "items") else enumerate(given)
    return [(str(label), value) for label, value in items]


def read_by_class(message: api.ByClass, labels: Mapping[str, Any]) -> Any:
    """Return a rule's name, a dict by label, or None. `labels` has each class's label by its text."""
    if message.rule:
        return message.rule
    numbers = {labels.get(text, text): number for text, number in sorted(message.values.items())}
    return numbers or None


def read_costs(message: api.Costs, labels: Mapping[str, Any]) -> dict[Any, dict[Any, float]] | None:
    """Return `costs[true][decided]`, or None. `labels` has each class's label by its text."""
    costs: dict[Any, dict[Any, float]] = {}
    for entry in message.entries:
        truth = labels.get(entry.truth, entry.truth)
        decided = labels.get(entry.decided, entry.decided)
        costs.setdefault(truth, {})[decided] = entry.cost
    return costs or None
