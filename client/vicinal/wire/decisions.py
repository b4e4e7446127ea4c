"""This module writes and reads priors, costs and class weights. Their labels travel as text.

The writers raise TypeError or ValueError for a value that does not fit.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from vicinal.v1 import model_service_pb2 as api


def write_decision(message: api.Decision, priors: Any, costs: Any, reject_cost: Any) -> None:
    """Write those parts of a decision rule that are not None."""
    write_by_class(message.priors, priors)
    write_costs(message.costs, costs)
    if reject_cost is not None:
        message.reject_cost = reject_cost


def write_costs(message: api.Costs, costs: Any) -> None:
    """Write a cost matrix, given as `costs[true][decided]`. None writes nothing."""
    if costs is None:
        return
    # An empty matrix must still be sent, since it turns a version's stored costs off.
    message.SetInParent()
    for truth, row in _items_by_label(costs):
        for decided, cost in _items_by_label(row):
            message.entries.add(truth=truth, decided=decided, cost=float(cost))


def write_by_class(message: api.ByClass, given: Any) -> None:
    """Write a number for each class, or the name of a rule such as "balanced". None writes nothing."""
    if isinstance(given, str):
        message.rule = given
    elif given is not None:
        message.SetInParent()
        message.values.update({label: float(number) for label, number in _items_by_label(given)})


def _items_by_label(given: Any) -> list[tuple[str, Any]]:
    """Return a dict's items with their labels as text. A list has the labels 0, 1, 2 and so on."""
    # A data frame's items are its columns, so a cost matrix would be read transposed.
    is_data_frame = hasattr(given, "columns")
    if isinstance(given, str) or not isinstance(given, Iterable) or is_data_frame:
        raise TypeError("it must be a dict by label")
    items = given.items() if hasattr(given, "items") else enumerate(given)
    return [(str(label), value) for label, value in items]


def read_by_class(message: api.ByClass, labels_by_text: Mapping[str, Any]) -> Any:
    """Return a rule's name, a dict by label, or None. `labels_by_text` gives each label its own type again."""
    if message.rule:
        return message.rule
    numbers = {labels_by_text.get(text, text): number for text, number in sorted(message.values.items())}
    return numbers or None


def read_costs(message: api.Costs, labels_by_text: Mapping[str, Any]) -> dict[Any, dict[Any, float]] | None:
    """Return `costs[true][decided]`, or None. `labels_by_text` gives each label its own type again."""
    costs: dict[Any, dict[Any, float]] = {}
    for entry in message.entries:
        truth = labels_by_text.get(entry.truth, entry.truth)
        decided = labels_by_text.get(entry.decided, entry.decided)
        costs.setdefault(truth, {})[decided] = entry.cost
    return costs or None
